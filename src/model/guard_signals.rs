//! What Prometheus says of a workload while a decrease of it is guarded.

use std::collections::BTreeSet;

use jiff::Timestamp;

/// What to ask.
#[derive(Clone, Debug, PartialEq)]
pub struct GuardQuery {
    /// When the oldest of its decreases began.
    pub since: Timestamp,
    /// Only a lower CPU limit can cause throttling.
    pub about_throttling: bool,
    pub condition: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GuardSignals {
    pub query: GuardQuery,
    /// Just before the decrease, and now.
    pub answer: Result<[Flags; 2], String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flags {
    /// Pods and containers.
    pub throttled: BTreeSet<(String, String)>,
    /// The Pods for which the policy's condition holds. An empty name is the workload as a whole.
    pub alarmed: BTreeSet<String>,
}
