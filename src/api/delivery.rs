//! A Sizing's record of what snug has disrupted. snug writes it before each disruption, so a new leader repeats none.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::policy::PolicyInEffect;
use super::tries::Tries;
use crate::model::running::RunningPod;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    /// The id of the target that running Pods are brought to. It is empty for the baseline.
    pub target: String,
    pub since: Time,
    /// The one disruption whose outcome is not known yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<Disruption>,
    /// The number of evictions in a row whose replacement came back off target.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub misses: u32,
    /// The number of Pods that were already down when they were evicted for this target.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub rescues: u32,
    /// The reason why the circuit breaker is open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub breaker: Option<String>,
    /// True while the canary uses too much memory for the limit that is on trial.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub canary_is_too_large: bool,
    /// True once every Pod has been at this target.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reached: bool,
    /// True once the template has held this target.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub patched: bool,
    /// How often snug has patched the template again after someone changed it back, and when it last did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repatched: Option<Tries>,
    /// How many Pods snug has replaced for this target. A rollout counts as every replica.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Tries>,
    /// The disruptions in a row that were refused or had no effect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setbacks: Option<Tries>,
    /// The resizes by hand that `snug apply` has overruled, each as a Pod's UID and the time of the resize.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overruled: Vec<String>,
    /// Present while Pods go back to the baseline because their policy is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removal: Option<Removal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disruption {
    pub kind: DisruptionKind,
    pub at: Time,
    /// The id of the target that the disruption was for.
    pub target: String,
    /// The Pod that was evicted or restarted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodRef>,
    /// The workload's generation before the disruption.
    pub generation: i64,
    /// The number of Pods that were off target before the disruption.
    #[schemars(with = "i64")]
    pub off_target: usize,
    /// True once the disruption's effect has been seen in the cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub begun: bool,
    /// The API server's reason for refusing the disruption.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DisruptionKind {
    Evict,
    // A resize that restarts a container.
    Restart,
    // The eviction of a Pod that is already down.
    Rescue,
    Roll,
    Patch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodRef {
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Removal {
    pub policy: PolicyInEffect,
    /// The time at which snug gives up. Each disruption postpones it.
    pub until: Time,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl PodRef {
    pub fn from_pod(pod: &RunningPod) -> Self {
        Self { name: pod.name.clone(), uid: pod.uid.clone() }
    }
}
