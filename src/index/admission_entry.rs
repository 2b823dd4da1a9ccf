//! What admission needs of a workload's settings, kept from one Pod to the next until the workload changes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::model::reason::Reason;
use crate::model::workload::WorkloadRef;
use crate::settings::Settings;

#[derive(Debug, Default, PartialEq)]
pub struct AdmissionEntry {
    /// Why new Pods are left as they are.
    pub suspension: Option<Reason>,
    /// Why a workload with no target on record gets none.
    pub no_target: Option<Reason>,
    /// The settings of its startup boosts, or why there are none just now. Unset where boosts are off.
    pub boost: Option<Result<Box<Settings>, Reason>>,
}

/// An entry, with the time for which it holds.
type DatedEntry = (Range<Timestamp>, Arc<AdmissionEntry>);

/// A namespace's entries.
#[derive(Default)]
pub struct Admissions(Mutex<HashMap<WorkloadRef, DatedEntry>>);

impl Admissions {
    pub(super) fn outdate(&mut self, workload: &WorkloadRef) {
        self.0.get_mut().remove(workload);
    }

    pub(super) fn consult(
        &self,
        workload: &WorkloadRef,
        now: Timestamp,
        compile: impl Fn() -> (AdmissionEntry, Option<Timestamp>),
    ) -> Arc<AdmissionEntry> {
        if let Some((_, entry)) = self.0.lock().get(workload).filter(|(valid, _)| valid.contains(&now)) {
            #[cfg(test)]
            assert_eq!(**entry, compile().0);
            return entry.clone();
        }
        let (entry, until) = compile();
        let entry = Arc::new(entry);
        self.0.lock().insert(workload.clone(), (now..until.unwrap_or(Timestamp::MAX), entry.clone()));
        entry
    }
}
