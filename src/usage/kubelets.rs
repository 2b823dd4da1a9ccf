//! Reads `/stats/summary` and `/configz` straight from kubelets. Going through the API server would take
//! `nodes/proxy`, which also allows running commands in any container.

use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use moka::policy::EvictionPolicy;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tower::{BoxError, ServiceBuilder};

use axum::http::Request;
use futures::StreamExt;
use kube::{Client, Config};
use moka::future::Cache;
use tokio::time::timeout;
use tracing::warn;

use crate::cluster::call;
use crate::formats::kubernetes::summary::{read_pins_cores, read_summary};
use crate::model::usage::{Summary, Usage};
use crate::telemetry::metrics::Metrics;

/// How often all kubelets are read, which is about as often as a kubelet measures.
pub const SWEEP_INTERVAL: Duration = Duration::from_secs(15);
const READ_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a summary is reused.
const SUMMARY_TTL: Duration = Duration::from_secs(1);
/// How long [`Kubelets::usage`] skips a kubelet that did not answer.
const DOWN_TTL: Duration = Duration::from_secs(30);
/// The least time between two log lines about one kubelet.
const LOG_INTERVAL: Duration = Duration::from_hours(1);
/// How often [`Kubelets::usage`] tries a kubelet. One dropped connection must not lift the check on memory in use.
const ATTEMPTS: usize = 2;
/// Each open connection keeps its buffers, so kubelets beyond this many get a new one for each read.
const MAX_OPEN_CONNECTIONS: u64 = 500;
/// Left to itself, a connection's buffer grows to the size of a summary and stays so.
const READ_BUFFER_BYTES: usize = 16 << 10;
/// An expired summary is dropped only at a later read, so this bounds what is held between sweeps.
const MAX_RECENT_SUMMARIES: u64 = 16;
pub const MAX_CONCURRENT_READS: usize = 64;

pub struct Kubelets {
    /// The cluster's CA and credentials.
    config: Config,
    metrics: Arc<Metrics>,
    /// A client for each address, so that a sweep takes no new TLS handshake.
    clients: Cache<String, Client>,
    /// Recent summaries by address, so that workloads on one node share a request.
    recent: Cache<String, Arc<Summary>>,
    /// The kubelets that did not answer, so that reconciles do not each wait for them.
    down: Cache<String, ()>,
    /// The kubelets whose failure has been logged, so that sweeps do not each log it again.
    logged: Cache<String, ()>,
}

impl Kubelets {
    pub fn new(mut config: Config, insecure_tls: bool, metrics: Arc<Metrics>) -> Self {
        config.accept_invalid_certs = insecure_tls;
        config.tls_server_name = None;
        if insecure_tls {
            // An empty list keeps each read from loading the system's authorities, only to ignore them.
            config.root_cert.get_or_insert_default();
        }
        let recent = Cache::builder().max_capacity(MAX_RECENT_SUMMARIES).eviction_policy(EvictionPolicy::lru());
        let recent = recent.time_to_live(SUMMARY_TTL).build();
        let addresses = |ttl| Cache::builder().max_capacity(10_000).time_to_live(ttl).build();
        let clients = Cache::builder().max_capacity(MAX_OPEN_CONNECTIONS).time_to_idle(4 * SWEEP_INTERVAL).build();
        Self { config, metrics, clients, recent, down: addresses(DOWN_TTL), logged: addresses(LOG_INTERVAL) }
    }

    /// Reads the usage of all Pods on these kubelets. The Pods of a kubelet that does not answer are left out.
    pub async fn usage(&self, addresses: Vec<String>) -> Usage {
        let read = |address: String| async move {
            for _ in 0..ATTEMPTS {
                if self.down.contains_key(&address) {
                    break;
                }
                if let Ok(summary) = self.summary(&address).await {
                    return Some(summary);
                }
            }
            self.down.get_with(address, async {}).await;
            None
        };
        let reads = futures::stream::iter(addresses).map(read).buffer_unordered(MAX_CONCURRENT_READS);
        reads.collect::<Vec<_>>().await.into_iter().flatten().flat_map(|summary| summary.pods).collect()
    }

    /// Gives each node's summary to `visit` as it arrives, so that a slow kubelet delays no other.
    pub async fn sweep(
        &self,
        addresses: BTreeMap<String, String>,
        visit: impl Fn(&str, Result<Summary, String>) + Sync,
    ) {
        let read = |(node, address): (String, String)| {
            let visit = &visit;
            async move { visit(&node, self.summary(&address).await) }
        };
        futures::stream::iter(addresses).for_each_concurrent(MAX_CONCURRENT_READS, read).await;
    }

    /// Whether the kubelet gives whole cores to containers for their own use.
    pub async fn pins_cores(&self, address: &str) -> Result<bool, String> {
        read_pins_cores(&self.fetch(address, "/configz").await?)
    }

    async fn summary(&self, address: &str) -> Result<Summary, String> {
        let read = self.recent.try_get_with_by_ref(address, self.read(address)).await;
        read.map(Arc::unwrap_or_clone).map_err(Arc::unwrap_or_clone)
    }

    async fn read(&self, address: &str) -> Result<Arc<Summary>, String> {
        let answer = self.fetch(address, "/stats/summary?only_cpu_and_memory=true").await;
        let read = answer.and_then(|json| read_summary(&json));
        self.metrics.kubelet_reads.count([if read.is_ok() { "read" } else { "failed" }]);
        let hint = |error: &String| {
            if error.contains("certificate") { "; a self-signed kubelet needs --kubelet-insecure-tls" } else { "" }
        };
        let read = read.map_err(|error| format!("{error}{}", hint(&error)));
        match &read {
            Ok(_) => self.down.invalidate(address).await,
            Err(error) => {
                self.logged.get_with_by_ref(address, async { warn!(address, error, "usage is unknown") }).await
            }
        }
        read.map(Arc::new)
    }

    async fn fetch(&self, address: &str, path: &str) -> Result<String, String> {
        let client = self.clients.try_get_with_by_ref(address, async { self.connect(address) }).await;
        let client = client.map_err(Arc::unwrap_or_clone)?;
        let request = Request::get(path).body(Vec::new()).map_err(|error| error.to_string())?;
        let answer = timeout(READ_TIMEOUT, call("read a kubelet", client.request_text(request))).await;
        if !matches!(answer, Ok(Ok(_))) {
            self.clients.invalidate(address).await;
        }
        answer.map_err(|_| "it did not answer in time")?.map_err(|error| error.to_string())
    }

    fn connect(&self, address: &str) -> Result<Client, String> {
        let mut config = self.config.clone();
        config.cluster_url = format!("https://{address}").parse().map_err(|_| "its node's address is no host name")?;
        direct_client(&config).map_err(|error| error.to_string())
    }
}

/// Makes a client that uses no proxy, since one that leads to the API server is no way to the nodes.
fn direct_client(config: &Config) -> kube::Result<Client> {
    let connection = legacy::Client::builder(TokioExecutor::new())
        .http1_max_buf_size(READ_BUFFER_BYTES)
        .pool_max_idle_per_host(1)
        .build(config.rustls_https_connector()?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(connection);
    Ok(Client::new(service, &config.default_namespace))
}
