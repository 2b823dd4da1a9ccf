//! A Sizing's record of OOM kills and CPU pressure, and of the bump-ups that answer them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::resources::{Resource, Resources};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reliability {
    #[schemars(with = "i64")]
    pub oom_kills: u64,
    #[schemars(with = "i64")]
    pub cpu_pressure_events: u64,
    /// The last 20 OOM kills and the last 20 pressure events, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<Incident>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bump_ups: Vec<BumpUp>,
    /// The kills that Pods' statuses still show, so that none is counted twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub counted: Vec<String>,
    /// The episodes of pressure that have been counted and have not ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub episodes: Vec<Episode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Incident {
    pub at: Time,
    /// The resource is `memory` for an OOM kill, and `cpu` for pressure.
    pub resource: Resource,
    pub pod: String,
    pub container: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Episode {
    pub node: String,
    pub container: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BumpUp {
    pub container: String,
    pub resource: Resource,
    /// The least that the container gets.
    pub size: Resources,
    /// The size before the first bump-up, which sets the ceiling.
    pub first: Resources,
    /// The time at which `size` last rose.
    pub raised_at: Time,
    pub until: Time,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub at_ceiling: bool,
    /// True if it answers memory that came near its limit, and no kill.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub before_kill: bool,
}
