//! Asks the API server what it serves: in-place resizes, and custom workload kinds.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use kube::core::ApiResource;
use kube::discovery::Scope;
use tokio::time::sleep;
use tracing::warn;

use super::raw::resource_of;
use super::store::Store;
use super::{CallError, call};
use crate::index::{CachedObject, Kind, ObjectKey};
use crate::model::resize_support::ResizeSupport;
use crate::model::workload::WorkloadKind;

pub const REDISCOVERY_INTERVAL: Duration = Duration::from_secs(300);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// Repeats discovery for ever, because a cluster can be upgraded under a running snug.
pub async fn rediscover(client: Client, store: Arc<Store>) {
    loop {
        sleep(REDISCOVERY_INTERVAL).await;
        discover(&client, &store).await;
    }
}

/// Records in the store whether Pods can be resized, retrying until the API server answers.
pub async fn discover(client: &Client, store: &Store) {
    loop {
        match resize_support(client).await {
            Ok(support) => return store.record(&ObjectKey::of_cluster(""), CachedObject::Support(support)),
            Err(error) => warn!(error = error.to_string(), "cannot tell whether Pods can be resized"),
        }
        sleep(RETRY_INTERVAL).await;
    }
}

/// Finds the resource that serves a kind, in whichever version the cluster prefers.
pub async fn locate(client: &Client, kind: &WorkloadKind) -> Result<ApiResource, String> {
    if !kind.is_custom() {
        return Ok(resource_of(&Kind::Owner(kind.clone())));
    }
    let group = call("look up an API group", kube::discovery::group(client, kind.group())).await;
    let mut served = group.map_err(|error| error.to_string())?.resources_by_stability().into_iter();
    let found =
        served.find(|(resource, capabilities)| resource.kind == kind.name() && capabilities.scope == Scope::Namespaced);
    found.map(|(resource, _)| resource).ok_or_else(|| format!("{} has no namespaced kind {kind}", kind.group()))
}

pub async fn resize_support(client: &Client) -> Result<ResizeSupport, CallError> {
    let version = call("read the cluster's version", client.apiserver_version()).await?;
    let core = call("list the cluster's resources", client.list_core_api_resources("v1")).await?;
    Ok(ResizeSupport {
        served: core.resources.iter().any(|resource| resource.name == "pods/resize"),
        // Managed clusters report versions such as "33+".
        minor: version.minor.trim_end_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or_default(),
    })
}
