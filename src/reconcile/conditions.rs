//! Writes the conditions of snug's objects.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::model::reason::Reason;

pub struct Conditions<'a> {
    pub previous: &'a [Condition],
    pub generation: i64,
    pub now: Timestamp,
}

impl Conditions<'_> {
    /// Makes a condition that is true for `Ok` and false for `Err`. It keeps its time while its status stays the same.
    pub fn make(&self, kind: &str, outcome: &Result<Reason, Reason>) -> Condition {
        let (status, reason) = match outcome {
            Ok(reason) => ("True", reason),
            Err(reason) => ("False", reason),
        };
        let unchanged = self.previous.iter().find(|before| before.type_ == kind && before.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.code.to_string(),
            message: reason.message.clone(),
            observed_generation: Some(self.generation),
            last_transition_time: unchanged.map_or(Time(self.now), |before| before.last_transition_time.clone()),
        }
    }
}
