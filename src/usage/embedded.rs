//! Reads usage where there is no Prometheus: from metrics.k8s.io where the cluster has it, else from the kubelets.

use std::collections::{BTreeMap, HashMap};

use axum::http::Request;
use kube::Client;
use parking_lot::Mutex;

use super::kubelets::Kubelets;
use crate::cluster::call;
use crate::formats::kubernetes::pod_metrics::read_pod_metrics;
use crate::model::running::RunningPod;
use crate::model::usage::{PodReadings, Summary};

/// The readings of all running Pods at one time.
pub enum Sweep {
    /// Holds each Pod's readings by namespace and name.
    MetricsApi(HashMap<(String, String), PodReadings>),
    /// Holds each Pod's readings by node, and then by Pod UID.
    Kubelets(HashMap<String, Result<HashMap<String, PodReadings>, String>>),
}

impl Sweep {
    pub async fn read(client: &Client, kubelets: &Kubelets, addresses: BTreeMap<String, String>) -> Self {
        match from_metrics_api(client, None).await {
            Some(pods) => Self::MetricsApi(pods),
            None => Self::from_kubelets(kubelets, addresses).await,
        }
    }

    pub async fn from_kubelets(kubelets: &Kubelets, addresses: BTreeMap<String, String>) -> Self {
        let nodes = Mutex::new(HashMap::new());
        let keep = |node: &str, summary: Result<Summary, String>| {
            _ = nodes.lock().insert(node.into(), summary.map(|summary| summary.readings))
        };
        kubelets.sweep(addresses, keep).await;
        Self::Kubelets(nodes.into_inner())
    }

    pub fn source(&self) -> &'static str {
        match self {
            Self::MetricsApi(_) => "metrics.k8s.io",
            Self::Kubelets(_) => "the kubelet",
        }
    }

    /// Returns a Pod's readings if there are any, or the reason that its node could not be read.
    pub fn readings(&self, namespace: &str, pod: &RunningPod) -> Result<Option<&PodReadings>, &String> {
        match self {
            Self::MetricsApi(pods) => Ok(pods.get(&(namespace.into(), pod.name.clone()))),
            Self::Kubelets(nodes) => match pod.node.as_ref().and_then(|node| nodes.get(node)) {
                Some(read) => Ok(read.as_ref()?.get(&pod.uid)),
                None => Ok(None),
            },
        }
    }
}

/// Kubernetes 1.37 adds `v1`, which has the same fields. Every server so far still has the older one.
const METRICS_VERSIONS: [&str; 2] = ["v1beta1", "v1"];

/// Returns `None` if metrics.k8s.io fails or lists no Pods at all. An empty list means that the metrics server cannot
/// read the kubelets, which snug may still be able to do.
pub async fn from_metrics_api(
    client: &Client,
    namespace: Option<&str>,
) -> Option<HashMap<(String, String), PodReadings>> {
    let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    for version in METRICS_VERSIONS {
        let request = Request::get(format!("/apis/metrics.k8s.io/{version}{scope}/pods")).body(Vec::new()).ok()?;
        match call("list PodMetrics", client.request_text(request)).await {
            Err(error) if error.code == Some(404) => {}
            json => return read_pod_metrics(&json.ok()?).ok().filter(|pods| !pods.is_empty()),
        }
    }
    None
}
