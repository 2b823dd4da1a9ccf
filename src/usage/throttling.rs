//! Keeps in the store which containers are throttled under a CPU limit that snug has lowered: from their kubelets, and
//! from Prometheus where there is one.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::sleep;
use tracing::debug;

use super::kubelets::{Kubelets, SWEEP_INTERVAL};
use super::prometheus::Prometheus;
use crate::cluster::store::Store;
use crate::formats::prometheus::Series;
use crate::formats::promql::HEAVY_THROTTLING;
use crate::index::{CachedObject, ObjectKey, watched_limits};
use crate::model::limited_container::LimitedContainer;
use crate::model::resources::Resource;
use crate::model::throttling::Streaks;
use crate::model::usage::Summary;

pub struct ThrottleWatch<'a> {
    pub store: &'a Store,
    pub kubelets: &'a Kubelets,
    pub prometheus: Option<&'a Prometheus>,
}

impl ThrottleWatch<'_> {
    pub async fn run(&self) {
        let mut streaks = Streaks::default();
        loop {
            tokio::join!(self.sweep(&mut streaks), sleep(SWEEP_INTERVAL));
        }
    }

    async fn sweep(&self, streaks: &mut Streaks) {
        let (mut limited, now) = (Vec::new(), Timestamp::now());
        self.store.visit_workloads(|workload| limited.extend(watched_limits::list(workload, Resource::Cpu, now))).await;
        let (held_back, flagged) = tokio::join!(self.held_back(&limited), self.flagged(&limited));
        let mut throttled = streaks.advance(held_back, Timestamp::now());
        throttled.extend(flagged);
        self.store.record(&ObjectKey::of_cluster(""), CachedObject::Throttled(throttled));
    }

    /// Lists the containers that their kubelets show held back at this moment.
    async fn held_back(&self, limited: &[LimitedContainer]) -> Vec<LimitedContainer> {
        let mut by_node = BTreeMap::<&str, Vec<&LimitedContainer>>::new();
        limited.iter().for_each(|container| by_node.entry(&container.node).or_default().push(container));
        let addresses = self.store.index().cluster.nodes.kubelets(by_node.keys().copied());
        let found = Mutex::new(Vec::new());
        let visit = |node: &str, summary: Result<Summary, String>| {
            let summary = summary.unwrap_or_default();
            let is_busy = summary.is_busy(self.store.index().cluster.nodes.allocatable_cpu(node));
            let on_node = by_node.get(node).into_iter().flatten().copied();
            found.lock().extend(on_node.filter(|container| container.is_held_back(&summary, is_busy)).cloned());
        };
        self.kubelets.sweep(addresses, visit).await;
        found.into_inner()
    }

    /// Lists the containers that Prometheus shows heavily throttled, with one query for each namespace.
    async fn flagged(&self, limited: &[LimitedContainer]) -> Vec<LimitedContainer> {
        let Some(prometheus) = self.prometheus else { return Vec::new() };
        let mut flagged = Vec::new();
        for group in limited.chunk_by(|a, b| a.workload.namespace == b.workload.namespace) {
            let Some(first) = group.first() else { continue };
            let answer = prometheus.query_workload(&first.workload, HEAVY_THROTTLING, None).await;
            let series = answer.inspect_err(|error| debug!(error = error.to_string(), "throttling is unknown"));
            let series = series.unwrap_or_default();
            let names: BTreeSet<_> = series
                .iter()
                .filter_map(|Series { labels, .. }| labels.get("pod").zip(labels.get("container")))
                .collect();
            flagged.extend(
                group.iter().filter(|container| names.contains(&(&container.pod, &container.name_in_spec))).cloned(),
            );
        }
        flagged
    }
}
