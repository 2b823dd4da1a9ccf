//! Fetches a Pod's owner that the index does not hold yet. This is the only API call that admission may make.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use moka::future::Cache;
use tokio::time::timeout;

use crate::cluster::raw::Raw;
use crate::index::{Kind, Owner};
use crate::model::is_object_name;
use crate::model::workload::OwnerRef;
use crate::telemetry::metrics::Metrics;

/// The longest that an admission waits for an owner.
pub const LOOKUP_TIMEOUT: Duration = Duration::from_millis(200);
/// How long a fetched owner is kept. An entry only bridges the gap until the watch catches up.
const CACHE_TTL: Duration = Duration::from_secs(30);

pub struct OwnerLookup {
    client: Client,
    metrics: Arc<Metrics>,
    /// The owners fetched lately, by namespace and UID.
    found: Cache<(String, String), Arc<Owner>>,
}

impl OwnerLookup {
    pub fn new(client: Client, metrics: Arc<Metrics>) -> Self {
        Self { client, metrics, found: Cache::builder().max_capacity(1000).time_to_live(CACHE_TTL).build() }
    }

    /// Fetches an owner. Pods that arrive together share one call. A miss is not remembered.
    pub async fn fetch(&self, namespace: &str, owner: &OwnerRef) -> Option<Arc<Owner>> {
        let shared = self.found.optionally_get_with((namespace.into(), owner.uid.clone()), async {
            let found = self.get(namespace, owner).await;
            self.metrics.owner_lookups.count([if found.is_some() { "found" } else { "missing" }]);
            found.map(Arc::new)
        });
        timeout(LOOKUP_TIMEOUT, shared)
            .await
            .inspect_err(|_| self.metrics.owner_lookups.count(["timeout"]))
            .ok()
            .flatten()
    }

    async fn get(&self, namespace: &str, OwnerRef { reference, uid }: &OwnerRef) -> Option<Owner> {
        // Both names come from the request and go into a URL path.
        if !is_object_name(namespace) || !is_object_name(&reference.name) {
            return None;
        }
        let object = Raw::api(&self.client, &Kind::Owner(reference.kind.clone()), Some(namespace))
            .get(&reference.name)
            .await
            .ok()?;
        Owner::read(&reference.kind, object.json()).ok()?.filter(|owner| owner.uid() == uid)
    }
}
