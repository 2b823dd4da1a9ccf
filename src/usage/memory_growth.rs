//! Keeps in the store which containers are about to reach a memory limit: from their kubelets, and from Prometheus where
//! one cannot be read.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use tokio::time::sleep;
use tracing::debug;

use super::kubelets::{Kubelets, SWEEP_INTERVAL};
use super::prometheus::Prometheus;
use crate::api::metric_profile::DEFAULT_PROFILE;
use crate::cluster::store::Store;
use crate::formats::prometheus::Series;
use crate::formats::promql::Variable;
use crate::index::{CachedObject, IndexedWorkload, ObjectKey, watched_limits};
use crate::model::limited_container::LimitedContainer;
use crate::model::memory_growth::Growth;
use crate::model::resources::Resource;
use crate::model::usage::Summary;

pub struct MemoryWatch<'a> {
    pub store: &'a Store,
    pub kubelets: &'a Kubelets,
    pub prometheus: Option<&'a Prometheus>,
}

/// A container, and when it had how many bytes of RSS.
type Reading = (LimitedContainer, Timestamp, f64);

impl MemoryWatch<'_> {
    pub async fn run(&self) {
        let mut growth = Growth::default();
        loop {
            tokio::join!(self.sweep(&mut growth), sleep(SWEEP_INTERVAL));
        }
    }

    async fn sweep(&self, growth: &mut Growth) {
        let mut by_node = BTreeMap::<String, Vec<LimitedContainer>>::new();
        let add = |workload: &IndexedWorkload<'_>| {
            for container in watched_limits::list(workload, Resource::Memory, Timestamp::now()) {
                by_node.entry(container.node.clone()).or_default().push(container);
            }
        };
        self.store.visit_workloads(add).await;
        let addresses = self.store.index().cluster.nodes.kubelets(by_node.keys().map(String::as_str));
        let found = parking_lot::Mutex::new((by_node, Vec::new()));
        let visit = |node: &str, summary: Result<Summary, String>| {
            let (Ok(summary), (unread, readings)) = (summary, &mut *found.lock()) else { return };
            readings.extend(unread.remove(node).into_iter().flatten().filter_map(|container| {
                let (_, reading) = summary
                    .readings
                    .get(&container.pod_uid)?
                    .iter()
                    .find(|(name, _)| *name == container.name_in_spec)?;
                Some((container, reading.at, reading.parts.rss?))
            }));
        };
        self.kubelets.sweep(addresses, visit).await;
        let (unread, mut readings) = found.into_inner();
        let mut by_namespace = BTreeMap::<String, Vec<LimitedContainer>>::new();
        for container in unread.into_values().flatten() {
            by_namespace.entry(container.workload.namespace.clone()).or_default().push(container);
        }
        for (namespace, containers) in by_namespace {
            readings.extend(self.ask_prometheus(&namespace, containers).await.into_iter().flatten());
        }
        self.store.record(&ObjectKey::of_cluster(""), CachedObject::NearLimit(growth.advance(readings)));
    }

    async fn ask_prometheus(&self, namespace: &str, containers: Vec<LimitedContainer>) -> Option<Vec<Reading>> {
        let profile = self.store.index().cluster.metric_profile(DEFAULT_PROFILE).ok()?.clone();
        profile.0.get(&Variable::RssPeak)?;
        let answer = self.prometheus?.latest(&profile, Variable::RssPeak, namespace).await;
        let series = answer.inspect_err(|error| debug!(error = error.to_string(), "memory is unknown")).ok()?;
        let each = series.iter().filter_map(|Series { labels, points }| {
            Some((labels.get("pod").zip(labels.get("container"))?, *points.last()?))
        });
        let latest: HashMap<_, _> = each.collect();
        let readings = containers.into_iter().filter_map(|container| {
            let (at, rss) = *latest.get(&(&container.pod, &container.name_in_spec))?;
            Some((container, Timestamp::from_second(at).ok()?, rss))
        });
        Some(readings.collect())
    }
}
