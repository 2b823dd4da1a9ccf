//! What snug tells users once, as a Kubernetes Event.

use super::reason::Reason;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Whether the Event's type is Warning, and not Normal.
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn normal(Reason { code, message }: Reason) -> Self {
        Self { warning: false, reason: code.to_string(), message }
    }

    pub fn warning(reason: Reason) -> Self {
        Self { warning: true, ..Self::normal(reason) }
    }
}
