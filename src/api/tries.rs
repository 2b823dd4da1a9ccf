//! The count of tries that bounds a write. It is stored beside what it counts: in a Sizing, or on a Pod.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tries {
    /// Identifies what the tries are for. Another goal starts the count afresh.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub goal: String,
    #[schemars(with = "i64")]
    pub count: u32,
    /// The time of the last try.
    pub at: Time,
    /// Who or what was in the way of the last try.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
}
