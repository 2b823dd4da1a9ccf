//! A Sizing's record of what snug has disrupted. It is written before each disruption, so a new leader repeats none.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sizing::PolicyInEffect;
use crate::model::running::RunningPod;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    /// The id of the target that running Pods are brought to. Empty for the baseline.
    pub target: String,
    pub since: Time,
    /// The one disruption whose outcome is not known yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<Disruption>,
    /// Evictions in a row whose replacement came back off target.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub misses: u32,
    /// Pods that were already down when they were evicted for this target.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(with = "i64")]
    pub rescues: u32,
    /// Why the breaker is open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub breaker: Option<String>,
    /// Every Pod has been at this target.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reached: bool,
    /// The template has held this target.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub patched: bool,
    /// How often snug has patched the template again after someone changed it back, and when it last did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repatched: Option<Repatched>,
    /// Present while Pods go back to the baseline because their policy is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removal: Option<Removal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disruption {
    pub kind: DisruptionKind,
    pub at: Time,
    /// The id of the target that it was for.
    pub target: String,
    /// For an eviction or a restart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodRef>,
    /// The workload's generation before it.
    pub generation: i64,
    /// How many Pods were off target before it.
    #[schemars(with = "i64")]
    pub off_target: usize,
    /// Its effect has been seen in the cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub begun: bool,
    /// Why the API server turned it down.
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
pub struct Repatched {
    #[schemars(with = "i64")]
    pub count: u32,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Removal {
    pub policy: PolicyInEffect,
    /// When snug gives up. Each disruption moves it on.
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
