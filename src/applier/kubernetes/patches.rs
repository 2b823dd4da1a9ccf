//! The bodies of the writes to Pods, and of the one that gives up snug's fields.

use std::collections::BTreeMap;

use kube::api::{DeleteParams, EvictParams, PostParams, Preconditions};
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::api::delivery::PodRef;
use crate::api::keys::MANAGER;
use crate::applier::backend::PodPrecondition;
use crate::cluster::post_params;
use crate::model::pod::{Pod, Role};
use crate::model::resources::Sizes;

pub fn annotate(pod: PodPrecondition<'_>, records: &BTreeMap<&str, Option<String>>) -> Value {
    let mut metadata = preconditions(pod);
    metadata["annotations"] = json!(records);
    json!({"metadata": metadata})
}

pub fn resize(pod: PodPrecondition<'_>, spec: &Pod, sizes: &Sizes) -> Value {
    let changed = spec.containers.iter().filter_map(|container| {
        let resources = sizes.get(&container.name).filter(|&resources| *resources != container.resources)?;
        Some((container.role, container.name_in_spec(), json!(resources)))
    });
    json!({"metadata": preconditions(pod), "spec": pod_spec(changed)})
}

fn preconditions(pod: PodPrecondition<'_>) -> Value {
    let mut metadata = json!({"uid": pod.uid});
    if let Some(version) = pod.resource_version {
        metadata["resourceVersion"] = version.into();
    }
    metadata
}

/// Makes a Pod spec with just these containers' resources. They must come in the spec's order, because the API server
/// refuses to reorder containers.
pub fn pod_spec<'a>(containers: impl Iterator<Item = (Role, &'a String, Value)>) -> Value {
    let mut lists: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for (role, name, resources) in containers {
        let list = if role == Role::Regular { "containers" } else { "initContainers" };
        lists.entry(list).or_default().push(json!({"name": name, "resources": resources}));
    }
    json!(lists)
}

/// Names the Pod's UID in an eviction, because a StatefulSet's Pod names recur.
pub fn eviction(pod: &PodRef, dry_run: bool) -> EvictParams {
    let only = Preconditions { uid: Some(pod.uid.clone()), resource_version: None };
    EvictParams {
        delete_options: Some(DeleteParams { dry_run, ..DeleteParams::default() }.preconditions(only)),
        post_options: PostParams { dry_run, ..post_params() },
    }
}

pub fn expire(pod: &PodRef) -> Value {
    json!({"metadata": {"uid": pod.uid}, "spec": {"activeDeadlineSeconds": 1}})
}

pub fn release_fields(stored: &ObjectMeta, resource_version: &str) -> Value {
    let managers = stored.managed_fields.iter().flatten();
    let others: Vec<_> = managers.filter(|entry| entry.manager.as_deref() != Some(MANAGER)).collect();
    json!({"metadata": {"resourceVersion": resource_version, "managedFields": others}})
}
