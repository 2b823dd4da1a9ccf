//! Pairs what the guard needs from Prometheus with the answer that the index holds.

use jiff::Timestamp;

use super::workload::IndexedWorkload;
use crate::model::guard_signals::{Alarms, GuardQuery};

impl<'a> IndexedWorkload<'a> {
    /// What Prometheus should be asked about the workload's decreases now.
    pub fn guard_query(&self) -> Option<GuardQuery> {
        let guard = self.guard()?;
        let since = guard.decreases().map(|decrease| decrease.at.0).min()?;
        Some(GuardQuery { since, condition: self.policy()?.condition.clone()? })
    }

    /// Prometheus's answer to the current [`Self::guard_query`], once there is one.
    pub fn guard_signals(&self) -> Option<Result<&'a [Alarms; 2], &'a String>> {
        let query = self.guard_query()?;
        Some(self.cluster.signals.get(&self.id()).filter(|signals| signals.query == query)?.answer.as_ref())
    }

    pub fn guard_signals_read_at(&self) -> Option<Timestamp> {
        Some(self.cluster.signals.get(&self.id())?.read_at)
    }
}
