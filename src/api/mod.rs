//! snug's own objects and annotations. What is stored through these types must stay readable.

#![expect(clippy::duplicated_attributes, reason = "printer columns repeat their types")]

pub mod delivery;
pub mod guard;
pub mod keys;
pub mod metric_profile;
pub mod pod_records;
pub mod policy;
pub mod recommendation;
pub mod recommendation_policy;
#[cfg(test)]
mod released_tests;
pub mod reliability;
pub mod scale_point;
pub mod sizing;
pub mod target;
pub mod usage_history;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::CustomResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::workload::{Identity, WorkloadKind, WorkloadRef};

pub fn crds() -> [CustomResourceDefinition; 6] {
    [
        policy::AutoscalingPolicy::crd(),
        metric_profile::MetricProfile::crd(),
        recommendation::Recommendation::crd(),
        recommendation_policy::RecommendationPolicy::crd(),
        sizing::Sizing::crd(),
        usage_history::UsageHistory::crd(),
    ]
}

/// Makes an object go when its workload does.
pub fn owned_by(workload: &Identity) -> Option<Vec<OwnerReference>> {
    let Identity { reference: WorkloadRef { kind, name }, uid } = workload;
    Some(vec![OwnerReference {
        api_version: kind.api_version().into(),
        kind: kind.to_string(),
        name: name.clone(),
        uid: uid.clone(),
        controller: Some(true),
        block_owner_deletion: None,
    }])
}

/// A workload in the same namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.kind in ['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'Job', 'CronJob', 'Rollout', 'ReplicationController'] || (has(self.apiVersion) && self.apiVersion.contains('.'))",
    "message": "name a Deployment or the like, or another controller with its whole apiVersion",
}]))]
pub struct TargetRef {
    /// It may be left out for Kubernetes' own kinds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub api_version: Option<String>,
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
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
