//! Keeps each node's CPU pressure in the store: from its kubelet, and from Prometheus where there is one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::sleep;
use tracing::debug;

use super::kubelets::{Kubelets, SWEEP_INTERVAL};
use super::prometheus::Prometheus;
use crate::api::metric_profile::DEFAULT_PROFILE;
use crate::cluster::store::Store;
use crate::formats::prometheus::Series;
use crate::formats::promql::Variable;
use crate::index::{CachedObject, IndexedWorkload, ObjectKey};
use crate::model::quiet_nodes::QuietNodes;
use crate::model::resources::{Amounts, Resource};
use crate::model::usage::{Pressure, Stall, Summary, Usage};

/// How often to check for a first kubelet while there is none to read.
const IDLE_INTERVAL: Duration = Duration::from_secs(3);

pub struct PressureWatch {
    pub store: Arc<Store>,
    pub kubelets: Arc<Kubelets>,
    pub prometheus: Option<Arc<Prometheus>>,
}

impl PressureWatch {
    /// Sweeps the kubelets for ever. A sweep uses what Prometheus said during the sweep before, so it never waits for
    /// it.
    pub async fn run(self) {
        let mut stalls = HashMap::new();
        let quiet = Mutex::new(QuietNodes::default());
        loop {
            let kubelets = self.store.index().watched_kubelets();
            let interval = if kubelets.is_empty() { IDLE_INTERVAL } else { SWEEP_INTERVAL };
            let mut urgent = self.nodes_with_cpu_bump_ups().await;
            urgent.extend(stalls.keys().cloned());
            let due = quiet.lock().due(&kubelets, &urgent, Timestamp::now());
            (stalls, ..) = tokio::join!(self.stalls(&kubelets), self.sweep(due, &stalls, &quiet), sleep(interval));
        }
    }

    async fn nodes_with_cpu_bump_ups(&self) -> HashSet<String> {
        let (mut nodes, now) = (HashSet::new(), Timestamp::now());
        let add = |workload: &IndexedWorkload<'_>| {
            if workload.resolve(now).settings.bump_up(Resource::Cpu).is_some() {
                nodes.extend(workload.pods().iter().filter_map(|own| own.pod.node.clone()));
            }
        };
        self.store.visit_workloads(add).await;
        nodes
    }

    async fn sweep(
        &self,
        kubelets: BTreeMap<String, String>,
        stalls: &HashMap<String, f64>,
        quiet: &Mutex<QuietNodes>,
    ) {
        let threshold = self.store.index().cluster.config.settings.pressure_percent;
        let record = |node: &str, mut summary: Summary| {
            let mut is_busy = summary.is_busy(self.store.index().cluster.nodes.allocatable_cpu(node));
            if let Some(&stall) =
                stalls.get(node).filter(|&&stall| summary.cpu_stall.is_none_or(|own| own.last_minute < stall))
            {
                summary.cpu_stall = Some(Stall { last_10_seconds: stall, last_minute: stall });
                // The built-in query leaves out the nodes that are not busy.
                is_busy.get_or_insert(true);
            }
            let pressure = summary.pressure(threshold, is_busy, Timestamp::now());
            let is_calm = pressure.as_ref().is_none_or(|pressure| *pressure == Pressure::Calm);
            if is_calm && is_busy != Some(true) {
                quiet.lock().note(node, Timestamp::now());
            }
            self.store.record(&ObjectKey::of_cluster(node), CachedObject::Pressure(pressure));
        };
        // Prometheus also supplies the usage of a node that is under pressure and whose kubelet cannot be read.
        let unread = Mutex::new(Vec::new());
        let visit = |node: &str, summary: Result<Summary, String>| match summary {
            Err(_) if stalls.get(node).is_some_and(|&stall| stall >= threshold.into()) => {
                unread.lock().push(node.to_owned())
            }
            summary => record(node, summary.unwrap_or_default()),
        };
        self.kubelets.sweep(kubelets, visit).await;
        for node in unread.into_inner() {
            record(&node, Summary { pods: self.usage_on(&node).await, ..Summary::default() });
        }
    }

    /// Reads each node's CPU stall from Prometheus. Exporters name a node in different labels, or by its address.
    async fn stalls(&self, kubelets: &BTreeMap<String, String>) -> HashMap<String, f64> {
        let host = |address: &String| address.rsplit_once(':').map_or(address.as_str(), |(host, _)| host).to_owned();
        let nodes: HashMap<String, &String> =
            kubelets.iter().flat_map(|(node, address)| [(host(address), node), (node.clone(), node)]).collect();
        let series = if nodes.is_empty() { Vec::new() } else { self.latest(Variable::NodePressure, "").await };
        let each = series.into_iter().filter_map(|Series { labels, points }| {
            let names = ["node", "nodename", "kubernetes_io_hostname", "instance"]
                .into_iter()
                .filter_map(|label| labels.get(label));
            let node = names.into_iter().find_map(|name| nodes.get(&host(name)))?;
            Some(((*node).clone(), points.last()?.1))
        });
        each.collect()
    }

    /// Reads from Prometheus the CPU usage of the workloads' Pods on one node.
    async fn usage_on(&self, node: &str) -> Usage {
        let mut uids: BTreeMap<String, HashMap<String, String>> = BTreeMap::new();
        for workload in self.store.index().workloads() {
            for own in workload.pods().into_iter().filter(|own| own.pod.node.as_deref() == Some(node)) {
                uids.entry(workload.namespace_name().to_owned())
                    .or_default()
                    .insert(own.pod.name.clone(), own.pod.uid.clone());
            }
        }
        let mut usage = Usage::new();
        for (namespace, uids) in uids {
            for Series { labels, points } in self.latest(Variable::Cpu, &namespace).await {
                let uid = labels.get("pod").and_then(|pod| uids.get(pod));
                if let (Some(uid), Some(container), Some(&(_, cores))) = (uid, labels.get("container"), points.last()) {
                    let used = Amounts { cpu: Some(Resource::Cpu.rounded(cores)), memory: None };
                    usage.entry(uid.clone()).or_default().insert(container.clone(), used);
                }
            }
        }
        usage
    }

    /// Reads a variable's latest values. A failure only leaves the pressure unknown, since the recommender reports it.
    async fn latest(&self, variable: Variable, namespace: &str) -> Vec<Series> {
        let profile = self.store.index().cluster.metric_profile(DEFAULT_PROFILE).cloned();
        let (Some(prometheus), Ok(profile)) = (&self.prometheus, profile) else { return Vec::new() };
        let answer = prometheus.latest(&profile, variable, namespace).await;
        answer.inspect_err(|error| debug!(error = error.to_string(), "pressure is unknown")).unwrap_or_default()
    }
}
