//! Reads how much memory a workload's Pods use now, before a limit is lowered on them.

use std::collections::{BTreeSet, HashMap};

use kube::Client;

use super::embedded::from_metrics_api;
use super::kubelets::Kubelets;
use super::prometheus::Prometheus;
use crate::api::metric_profile::DEFAULT_PROFILE;
use crate::cluster::store::Store;
use crate::formats::prometheus::Series;
use crate::formats::promql::Variable;
use crate::model::resources::{Amounts, Resource};
use crate::model::usage::Usage;
use crate::model::workload::WorkloadId;

pub struct MemoryInUse<'a> {
    pub client: &'a Client,
    pub store: &'a Store,
    pub kubelets: &'a Kubelets,
    pub prometheus: Option<&'a Prometheus>,
}

/// A Pod's name, one of its containers, and the bytes that this uses.
type Reading = (String, String, f64);

impl MemoryInUse<'_> {
    /// Asks the kubelets. Where one cannot be read, Prometheus or else metrics.k8s.io stands in.
    pub async fn read(&self, id: &WorkloadId, nodes: &BTreeSet<String>) -> Usage {
        let addresses = self.store.index().cluster.nodes.kubelets(nodes.iter().map(String::as_str));
        let mut usage = self.kubelets.usage(addresses.into_values().collect()).await;
        let unread: HashMap<String, String> = {
            let index = self.store.index();
            let pods = index.workload(id).map(|workload| workload.pods()).unwrap_or_default();
            let asked =
                pods.iter().map(|own| own.pod).filter(|pod| pod.node.as_ref().is_some_and(|node| nodes.contains(node)));
            asked.filter(|pod| !usage.contains_key(&pod.uid)).map(|pod| (pod.name.clone(), pod.uid.clone())).collect()
        };
        if unread.is_empty() {
            return usage;
        }
        let readings = match self.prometheus {
            Some(prometheus) => self.ask_prometheus(prometheus, &id.namespace).await,
            None => self.ask_metrics_api(&id.namespace).await,
        };
        for (pod, container, bytes) in readings.into_iter().flatten() {
            if let Some(uid) = unread.get(&pod) {
                let used = Amounts { cpu: None, memory: Some(Resource::Memory.rounded(bytes)) };
                usage.entry(uid.clone()).or_default().insert(container, used);
            }
        }
        usage
    }

    async fn ask_prometheus(&self, prometheus: &Prometheus, namespace: &str) -> Option<Vec<Reading>> {
        let profile = self.store.index().cluster.metric_profile(DEFAULT_PROFILE).ok()?.clone();
        let all = prometheus.latest(&profile, Variable::Memory, namespace).await.ok()?;
        let read = |Series { labels, points }: Series| {
            Some((labels.get("pod")?.clone(), labels.get("container")?.clone(), points.last()?.1))
        };
        Some(all.into_iter().filter_map(read).collect())
    }

    async fn ask_metrics_api(&self, namespace: &str) -> Option<Vec<Reading>> {
        let pods = from_metrics_api(self.client, Some(namespace)).await?;
        let each = pods.iter().flat_map(|((_, pod), containers)| {
            containers.iter().filter_map(|(container, reading)| Some((pod.clone(), container.clone(), reading.memory?)))
        });
        Some(each.collect())
    }
}
