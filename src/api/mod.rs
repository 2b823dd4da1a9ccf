//! snug's own objects and annotations. What is stored through these types must stay readable.

#![expect(clippy::duplicated_attributes, reason = "printer columns repeat their types")]

pub mod actions;
pub mod delivery;
pub mod forecast;
pub mod guard;
pub mod keys;
pub mod metric_profile;
mod note;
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
mod target_ref;
pub mod tries;
pub mod usage_history;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use self::target_ref::{TargetRef, owned_by};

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
