//! Reads `/stats/summary` straight from kubelets. Going through the API server would take `nodes/proxy`,
//! which also allows running commands in any container.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Request;
use futures::StreamExt;
use kube::{Client, Config};
use moka::future::Cache;
use tokio::time::timeout;
use tracing::warn;

use crate::cluster::call;
use crate::formats::kubernetes::summary::read_summary;
use crate::model::usage::{Summary, Usage};
use crate::telemetry::metrics::Metrics;

/// About as often as a kubelet measures.
pub const SWEEP_EVERY: Duration = Duration::from_secs(15);
const DEADLINE: Duration = Duration::from_secs(3);
const AT_ONCE: usize = 64;

pub struct Kubelets {
    /// The cluster's CA and credentials.
    config: Config,
    metrics: Arc<Metrics>,
    /// By address, so that workloads on one node share a request.
    recent: Cache<String, Arc<Summary>>,
    /// So that one that is down is not waited for at every pass.
    down: Cache<String, ()>,
    /// So that it is not logged at every sweep.
    logged: Cache<String, ()>,
}

impl Kubelets {
    pub fn new(mut config: Config, insecure_tls: bool, metrics: Arc<Metrics>) -> Self {
        (config.accept_invalid_certs, config.tls_server_name) = (insecure_tls, None);
        if insecure_tls {
            // Or every read would load the system's authorities, only to ignore them.
            config.root_cert.get_or_insert_default();
        }
        let recent = Cache::builder().max_capacity(1000).time_to_live(Duration::from_secs(1)).build();
        let [down, logged] = [30, 3600]
            .map(|seconds| Cache::builder().max_capacity(10_000).time_to_live(Duration::from_secs(seconds)).build());
        Self { config, metrics, recent, down, logged }
    }

    /// The Pods of a kubelet that does not answer are left out.
    pub async fn usage(&self, addresses: Vec<String>) -> Usage {
        let read = |address: String| async move {
            // One dropped connection must not lift the check on memory in use.
            for _ in (0..2).take_while(|_| !self.down.contains_key(&address)) {
                if let Ok(summary) = self.summary(&address).await {
                    return Some(summary);
                }
            }
            self.down.get_with(address, async {}).await;
            None
        };
        let reads = futures::stream::iter(addresses).map(read).buffer_unordered(AT_ONCE);
        reads.collect::<Vec<_>>().await.into_iter().flatten().flat_map(|summary| summary.pods).collect()
    }

    /// Gives each node's summary to `take` as it arrives, so that a slow one delays no other.
    pub async fn sweep(
        &self,
        addresses: BTreeMap<String, String>,
        take: impl Fn(&str, Result<Summary, String>) + Sync,
    ) {
        let read = |(node, address): (String, String)| {
            let take = &take;
            async move { take(&node, self.summary(&address).await) }
        };
        futures::stream::iter(addresses).for_each_concurrent(AT_ONCE, read).await;
    }

    async fn summary(&self, address: &str) -> Result<Summary, String> {
        let read = self.recent.try_get_with_by_ref(address, self.read(address)).await;
        read.map(Arc::unwrap_or_clone).map_err(Arc::unwrap_or_clone)
    }

    async fn read(&self, address: &str) -> Result<Arc<Summary>, String> {
        let read =
            timeout(DEADLINE, self.fetch(address)).await.unwrap_or_else(|_| Err("it did not answer in time".into()));
        self.metrics.kubelet_reads.count([if read.is_ok() { "read" } else { "failed" }]);
        let recommendation = |error: &String| {
            if error.contains("certificate") { "; a self-signed kubelet needs --kubelet-insecure-tls" } else { "" }
        };
        let read = read.map_err(|error| format!("{error}{}", recommendation(&error)));
        match &read {
            Ok(_) => self.down.invalidate(address).await,
            Err(error) => {
                self.logged.get_with_by_ref(address, async { warn!(address, error, "usage is unknown") }).await
            }
        }
        read.map(Arc::new)
    }

    async fn fetch(&self, address: &str) -> Result<Summary, String> {
        let mut config = self.config.clone();
        config.cluster_url = format!("https://{address}").parse().map_err(|_| "its node's address is no host name")?;
        let client = Client::try_from(config).map_err(|error| error.to_string())?;
        let request = Request::get("/stats/summary?only_cpu_and_memory=true")
            .body(Vec::new())
            .map_err(|error| error.to_string())?;
        read_summary(
            &call("read a kubelet's summary", client.request_text(request)).await.map_err(|error| error.to_string())?,
        )
    }
}
