//! A reason in the form in which a status stores it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::reason::Reason;

/// A reason as stored. Its code is a plain string, so that any version can read any other's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    pub reason: String,
    pub message: String,
}

impl From<&Reason> for Note {
    fn from(reason: &Reason) -> Self {
        Self { reason: reason.code.to_string(), message: reason.message.clone() }
    }
}

impl std::fmt::Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.reason, self.message)
    }
}
