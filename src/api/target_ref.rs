//! How snug's objects name their workload.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::workload::{OwnerRef, WorkloadKind, WorkloadRef};

/// A workload in the same namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.kind in ['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'Job', 'CronJob', 'Rollout', 'ReplicationController'] || (has(self.apiVersion) && self.apiVersion.contains('.'))",
    "message": "name a Deployment or the like, or another controller with its whole apiVersion",
}]))]
pub struct TargetRef {
    /// The workload's API version, which may be left out for Kubernetes' own kinds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub api_version: Option<String>,
    /// The workload's kind, such as `Deployment`.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// The workload's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

impl TargetRef {
    pub fn api_version(&self) -> &str {
        self.api_version.as_deref().unwrap_or_default()
    }

    pub fn kind(&self) -> WorkloadKind {
        WorkloadKind::named(self.api_version(), &self.kind)
    }
}

impl From<&WorkloadRef> for TargetRef {
    fn from(WorkloadRef { kind, name }: &WorkloadRef) -> Self {
        Self { api_version: Some(kind.api_version().into()), kind: kind.to_string(), name: name.clone() }
    }
}

impl From<&TargetRef> for WorkloadRef {
    fn from(target: &TargetRef) -> Self {
        Self { kind: target.kind(), name: target.name.clone() }
    }
}

/// Returns the owner reference that has an object garbage-collected with its workload. A group has no object to name.
pub fn owned_by(workload: &OwnerRef) -> Option<Vec<OwnerReference>> {
    let OwnerRef { reference: WorkloadRef { kind, name }, uid } = workload.whole();
    if kind == WorkloadKind::Group {
        return None;
    }
    Some(vec![OwnerReference {
        api_version: kind.api_version().into(),
        kind: kind.to_string(),
        name,
        uid,
        controller: Some(true),
        block_owner_deletion: None,
    }])
}
