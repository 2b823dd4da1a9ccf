//! Finds a cluster's own Prometheus, and reaches it through the API server.

use futures::future::join_all;
use k8s_openapi::api::core::v1::Service;
use kube::api::ListParams;
use kube::{Api, Client};

use super::endpoint::Endpoint;
use super::prometheus::Prometheus;
use crate::cluster::{CallError, call};
use crate::formats::kubernetes::query_services::query_services;

/// Where to look, for someone who may not list the Services of every namespace.
const USUAL_NAMESPACES: [&str; 4] = ["monitoring", "observability", "prometheus", "openshift-monitoring"];
const MAX_CANDIDATES: usize = 10;

/// Returns the likeliest server that has containers' usage. The error says what was tried.
pub async fn find(client: &Client, cluster: Option<&(String, String)>) -> Result<Prometheus, String> {
    let services = list_services(client).await.map_err(|error| error.to_string())?;
    let mut tried = Vec::new();
    for service in query_services(&services).iter().take(MAX_CANDIDATES) {
        let prometheus = Prometheus::new(Endpoint::through_api_server(client.clone(), service), cluster.cloned());
        match prometheus.has_usage().await {
            Ok(true) => return Ok(prometheus),
            Ok(false) => tried.push(format!("{service} has no containers' usage of the last hour")),
            Err(error) => tried.push(format!("{service}: {error}")),
        }
    }
    Err(if tried.is_empty() { "no Service looks like a Prometheus".into() } else { tried.join("; ") })
}

async fn list_services(client: &Client) -> Result<Vec<Service>, CallError> {
    let list = async |api: Api<Service>| Ok(call("list Services", api.list(&ListParams::default())).await?.items);
    let everywhere: Result<_, CallError> = list(Api::all(client.clone())).await;
    match everywhere {
        Err(error) if error.is_forbidden() => {
            let each = USUAL_NAMESPACES.into_iter().map(|name| list(Api::namespaced(client.clone(), name)));
            let readable: Vec<_> = join_all(each).await.into_iter().flatten().collect();
            if readable.is_empty() { Err(error) } else { Ok(readable.concat()) }
        }
        listed => listed,
    }
}
