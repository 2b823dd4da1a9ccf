//! The record of what people have asked of snug.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Apply,
    Pause,
    Resume,
    Restore,
    Off,
    On,
}

/// Who last made a request with the commands or the console.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Requester {
    /// The user, as the API server names them.
    #[schemars(length(max = 253))]
    pub user: String,
    /// When the request was made.
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Action {
    pub at: Time,
    /// One of `apply`, `pause`, `resume`, `restore`, `off` and `on`.
    pub verb: String,
    /// Who asked. Absent where someone edited an object, and did not use snug's commands or console.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

impl Action {
    pub fn verb(&self) -> Option<Verb> {
        self.verb.parse().ok()
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let did = match self.verb() {
            Some(Verb::Apply) => "asked for the Recommendation to be applied",
            Some(Verb::Pause) => "paused the workload",
            Some(Verb::Resume) => "resumed the workload",
            Some(Verb::Restore) => "asked for the workload to be restored",
            Some(Verb::Off) => "switched snug off",
            Some(Verb::On) => "switched snug on",
            None => &self.verb,
        };
        write!(f, "{} {did}", self.by.as_deref().unwrap_or("an edit outside snug's commands"))
    }
}
