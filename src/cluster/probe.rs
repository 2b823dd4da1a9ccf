//! Asks the API server whether the webhook mutates, with a Pod that is never stored.

use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::{CallError, call, post_params};
use crate::api::keys::PROBE;

/// Creates a Pod as a dry run in snug's namespace, and looks for the webhook's mark on it.
pub async fn is_mutating(client: &Client, own_namespace: &str) -> Result<bool, CallError> {
    let api = Api::<Pod>::namespaced(client.clone(), own_namespace);
    let dry_run = PostParams { dry_run: true, ..post_params() };
    let admitted = call("create the probe Pod as a dry run", api.create(&dry_run, &probe_pod())).await?;
    Ok(admitted.annotations().contains_key(PROBE))
}

/// Builds a Pod that meets the restricted Pod Security profile, and sets the amounts that a quota may demand.
fn probe_pod() -> Pod {
    let amounts = json!({"cpu": "10m", "memory": "16Mi"});
    let pod = json!({
        "metadata": {"name": "snug-probe", "labels": {PROBE: "true"}},
        "spec": {
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "probe",
                "image": "snug:probe",
                "resources": {"requests": amounts, "limits": amounts},
                "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    });
    serde_json::from_value(pod).unwrap_or_default()
}
