//! Keeps a pause or a resume through a rollback. `kubectl rollout undo` replaces a Deployment's annotations with those that
//! its ReplicaSet had copied, so each ReplicaSet has to hold the request too.

use futures::future::join_all;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use kube::api::{ListParams, Patch, PatchParams};
use kube::core::Selector;
use kube::{Api, Client, ResourceExt};
use serde_json::{Map, Value, json};

use crate::cluster::call;
use crate::cluster::raw::Raw;

/// Sets or removes these annotations on a Deployment's ReplicaSets.
pub(super) async fn annotate(
    client: &Client,
    deployment: &Raw,
    manager: &str,
    annotations: &Map<String, Value>,
) -> anyhow::Result<()> {
    let deployment: Deployment = serde_json::from_str(deployment.json())?;
    let api = Api::<ReplicaSet>::namespaced(client.clone(), &deployment.namespace().unwrap_or_default());
    let selector = Selector::try_from(deployment.spec.selector)?;
    let listed = call("list ReplicaSets", api.list_metadata(&ListParams::default().labels_from(&selector))).await?;
    let params = PatchParams { field_manager: Some(manager.into()), ..PatchParams::default() };
    let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
    let outdated = listed.iter().filter(|revision| {
        let is_own =
            revision.owner_references().iter().any(|owner| Some(&owner.uid) == deployment.metadata.uid.as_ref());
        let differs =
            |(key, value): (&String, &Value)| revision.annotations().get(key).map(String::as_str) != value.as_str();
        is_own && annotations.iter().any(differs)
    });
    let patches = outdated.map(async |revision| {
        call("annotate a ReplicaSet", api.patch_metadata(&revision.name_any(), &params, &patch)).await.map(drop)
    });
    Ok(join_all(patches).await.into_iter().collect::<Result<(), _>>()?)
}
