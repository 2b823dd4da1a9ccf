//! The bodies of the writes to a workload's template.

use serde_json::{Value, json};

use super::patches::pod_spec;
use crate::api::pod_records::{Originals, PodRecord};
use crate::model::resources::Field;
use crate::model::updates::RESTARTED_AT;
use crate::model::workload::{WorkloadKind, WorkloadRef};
use crate::reconcile::pods::TemplatePatch;

/// Restarts a workload as `kubectl rollout restart` does, or an Argo Rollout in its own way.
pub fn restart(workload: &WorkloadRef, resource_version: &str, restarted_at: &str) -> Value {
    if workload.kind == WorkloadKind::Rollout {
        return json!({"metadata": {"resourceVersion": resource_version}, "spec": {"restartAt": restarted_at}});
    }
    with_template(workload, resource_version, json!({"metadata": {"annotations": {RESTARTED_AT: restarted_at}}}))
}

/// Makes the configuration for a server-side apply, which cannot remove an amount.
pub fn apply(workload: &WorkloadRef, resource_version: &str, patch: &TemplatePatch) -> Value {
    with_template(workload, resource_version, template(patch, false))
}

/// Makes a strategic merge patch that both sets and removes amounts.
pub fn with_removals(workload: &WorkloadRef, resource_version: &str, patch: &TemplatePatch) -> Value {
    with_template(workload, resource_version, template(patch, true))
}

fn template(patch: &TemplatePatch, with_removals: bool) -> Value {
    let containers = patch.containers.iter().map(|container| {
        let mut resources = json!(container.set);
        if with_removals {
            for Field(side, resource) in &container.remove {
                resources[side.key()][resource.name()] = Value::Null;
            }
        }
        (container.role, &container.name, resources)
    });
    let record = patch.record.as_ref().map(Originals::encode);
    json!({"metadata": {"annotations": {Originals::KEY: record}}, "spec": pod_spec(containers)})
}

fn with_template(WorkloadRef { kind, name }: &WorkloadRef, resource_version: &str, template: Value) -> Value {
    let spec = match kind {
        WorkloadKind::CronJob => json!({"jobTemplate": {"spec": {"template": template}}}),
        _ => json!({"template": template}),
    };
    let metadata = json!({"name": name, "resourceVersion": resource_version});
    json!({"apiVersion": kind.api_version(), "kind": kind, "metadata": metadata, "spec": spec})
}
