//! What Prometheus says of a policy's guard condition, while a decrease of a workload is guarded.

use std::collections::BTreeSet;

use jiff::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub struct GuardQuery {
    /// The time at which the workload's oldest guarded decrease began.
    pub since: Timestamp,
    pub condition: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GuardSignals {
    pub query: GuardQuery,
    /// The alarms just before the decrease and the alarms now, or why Prometheus could not give them.
    pub answer: Result<[Alarms; 2], String>,
    /// When Prometheus was last asked, to the minute.
    pub read_at: Timestamp,
}

/// The Pods for which the condition holds. An empty name is the workload as a whole.
pub type Alarms = BTreeSet<String>;
