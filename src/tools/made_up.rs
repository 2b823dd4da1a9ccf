//! Puts in an index what a file of usage only implies: the workload, and the Recommendation that snug would write.

use std::collections::BTreeMap;

use serde_json::json;

use crate::api::keys::SYSTEM_NAMESPACES;
use crate::api::recommendation::{RecommendationSpec, computed_name};
use crate::api::sizing::{SizingStatus, sizing_name};
use crate::api::{TargetRef, owned_by};
use crate::index::{CachedObject, Index, Kind, ObjectKey};
use crate::model::intervals::Subject;
use crate::model::resources::Sizes;
use crate::model::workload::{CLASS_SEPARATOR, WorkloadId, WorkloadKind, WorkloadRef};

/// Names the workload that stands for a subject. A node class is a DaemonSet of its own, and a kind that Kubernetes
/// lacks is a Deployment.
pub fn id_for(subject: &Subject) -> WorkloadId {
    let is_usable = !subject.namespace.is_empty() && !SYSTEM_NAMESPACES.contains(&subject.namespace.as_str());
    let kind = subject
        .workload()
        .map(|workload| workload.kind)
        .filter(|kind| kind.is_built_in() || *kind == WorkloadKind::Group);
    let name = subject.name.replace(CLASS_SEPARATOR, ".");
    WorkloadId {
        namespace: if is_usable { &subject.namespace } else { "default" }.into(),
        workload: WorkloadRef { kind: kind.unwrap_or(WorkloadKind::Deployment), name },
    }
}

pub fn record_workload(
    index: &mut Index,
    id: &WorkloadId,
    baseline: &Sizes,
    replicas: u32,
    annotations: &BTreeMap<String, &str>,
) -> Result<(), String> {
    let WorkloadRef { kind, name } = id.workload.clone();
    let containers: Vec<_> =
        baseline.iter().map(|(name, resources)| json!({"name": name, "resources": resources})).collect();
    let spec = json!({"replicas": replicas, "template": {"spec": {"containers": containers}}});
    let spec = if kind == WorkloadKind::CronJob { json!({"jobTemplate": {"spec": spec}}) } else { spec };
    let metadata = json!({"name": name, "uid": id.workload.to_string(), "annotations": annotations});
    if kind != WorkloadKind::Group {
        return record(index, id, &name, &Kind::Owner(kind), &json!({"metadata": metadata, "spec": spec}));
    }
    let earlier = index.workload(id).and_then(|group| group.status().cloned()).unwrap_or_default();
    let status = SizingStatus { baseline: baseline.clone(), ..earlier };
    let sizing = json!({"metadata": metadata, "spec": {"targetRef": TargetRef::from(&id.workload)}, "status": status});
    record(index, id, &sizing_name(&id.workload), &Kind::Sizing, &sizing)
}

/// Records a Recommendation as the recommender's own.
pub fn record_recommendation(
    index: &mut Index,
    id: &WorkloadId,
    spec: &RecommendationSpec,
    generation: i64,
) -> Result<(), String> {
    let name = computed_name(&id.workload);
    let owners = index.workload(id).and_then(|workload| workload.owner_of_records()).as_ref().and_then(owned_by);
    let object = json!({"metadata": {"name": name, "generation": generation, "ownerReferences": owners}, "spec": spec});
    record(index, id, &name, &Kind::Recommendation, &object)
}

fn record(
    index: &mut Index,
    id: &WorkloadId,
    name: &str,
    kind: &Kind,
    object: &serde_json::Value,
) -> Result<(), String> {
    let cached = CachedObject::read(kind, &object.to_string())?;
    index.record(&ObjectKey { namespace: id.namespace.clone(), name: name.into() }, cached);
    Ok(())
}
