//! What Prometheus says of a workload while a decrease of it is guarded.

use std::collections::BTreeSet;

use jiff::Timestamp;

/// The questions to put to Prometheus about one workload.
#[derive(Clone, Debug, PartialEq)]
pub struct GuardQuery {
    /// The time at which the workload's oldest guarded decrease began.
    pub since: Timestamp,
    /// Whether to ask about throttling, which only a lower CPU limit can cause.
    pub about_throttling: bool,
    pub condition: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GuardSignals {
    pub query: GuardQuery,
    /// The flags just before the decrease and the flags now, or why Prometheus could not give them.
    pub answer: Result<[Flags; 2], String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flags {
    /// The Pod name and container name of each container that is heavily throttled.
    pub throttled: BTreeSet<(String, String)>,
    /// The Pods for which the policy's condition holds. An empty name is the workload as a whole.
    pub alarmed: BTreeSet<String>,
}
