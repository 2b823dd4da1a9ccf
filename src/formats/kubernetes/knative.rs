//! What Knative Serving puts on its objects.

use std::collections::BTreeSet;

use super::Metadata;
use crate::model::pod::{Pod, Role};
use crate::model::selector::Labels;
use crate::model::workload::{OwnerRef, WorkloadKind, WorkloadRef};

pub const QUEUE_PROXY: &str = "queue-proxy";

pub const PREFIX: &str = "autoscaling.knative.dev/";

pub fn annotations(metadata: &Metadata<'_>) -> Labels {
    let ours = metadata.all_annotations().filter(|(key, _)| key.starts_with(PREFIX));
    ours.map(|(key, value)| (key.into(), value.into())).collect()
}

pub fn is_revision(owner: &OwnerRef) -> bool {
    let kind = &owner.reference.kind;
    (kind.group(), kind.name()) == (WorkloadKind::Service.group(), "Revision")
}

/// Returns the Service that a Revision's Deployment or Pod says it belongs to.
pub fn service_of(metadata: &Metadata<'_>) -> Option<OwnerRef> {
    let [name, uid] =
        ["serving.knative.dev/service", "serving.knative.dev/serviceUID"].map(|key| metadata.labels.get(key));
    Some(OwnerRef { reference: WorkloadRef { kind: WorkloadKind::Service, name: name?.into() }, uid: uid?.into() })
}

/// Gives containers with no name the one that their Pods will have.
pub fn name_containers(pod: &mut Pod) {
    let taken: BTreeSet<String> = pod.containers.iter().map(|container| container.name.clone()).collect();
    let count = pod.containers.iter().filter(|container| container.role == Role::Regular).count();
    let numbered = (0..).map(|number: u32| format!("user-container-{number}"));
    let names = (count == 1).then(|| "user-container".into()).into_iter().chain(numbered);
    let unnamed = pod.containers.iter_mut().filter(|c| c.role == Role::Regular && c.name.is_empty());
    unnamed.zip(names.filter(|name| !taken.contains(name))).for_each(|(container, name)| container.name = name);
}
