//! Pairs what the guard needs from Prometheus with the answer that the index holds.

use super::workload::IndexedWorkload;
use crate::api::guard::Decrease;
use crate::model::guard_signals::{Flags, GuardQuery};
use crate::model::resources::Resource;

impl<'a> IndexedWorkload<'a> {
    /// What Prometheus should be asked about the workload's decreases now.
    pub fn guard_query(&self) -> Option<GuardQuery> {
        let guard = self.guard()?;
        let since = guard.decreases().map(|decrease| decrease.at.0).min()?;
        let about_throttling =
            guard.decreases().flat_map(Decrease::lowered).any(|field| field == Resource::Cpu.limit());
        let condition = self.policy().and_then(|policy| policy.condition.clone());
        (about_throttling || condition.is_some()).then_some(GuardQuery { since, about_throttling, condition })
    }

    /// Prometheus's answer to the current [`Self::guard_query`], once there is one.
    pub fn guard_signals(&self) -> Option<Result<&'a [Flags; 2], &'a String>> {
        let query = self.guard_query()?;
        Some(self.cluster.signals.get(&self.id()).filter(|signals| signals.query == query)?.answer.as_ref())
    }
}
