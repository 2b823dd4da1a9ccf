//! What admission needs of a workload's settings, kept from one Pod to the next until the workload changes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::workload::IndexedWorkload;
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

pub(super) type Admissions = Mutex<HashMap<WorkloadRef, (Range<Timestamp>, Arc<AdmissionEntry>)>>;

impl IndexedWorkload<'_> {
    /// Returns the workload's entry. `compile` makes it if need be, and says when time alone may change it.
    pub fn admission_entry(
        &self,
        now: Timestamp,
        compile: impl Fn() -> (AdmissionEntry, Option<Timestamp>),
    ) -> Arc<AdmissionEntry> {
        let all = &self.namespace.admissions;
        // A workload that was fetched for one Pod is not in the index, and nothing would outdate its entry.
        let indexed = self.namespace.owners.named(self.reference());
        let is_indexed = indexed.is_some_and(|entry| std::ptr::eq(&entry.workload, self.object));
        if let Some((_, entry)) = all.lock().get(self.reference()).filter(|(valid, _)| valid.contains(&now))
            && is_indexed
        {
            #[cfg(test)]
            assert_eq!(**entry, compile().0);
            return entry.clone();
        }
        let (entry, until) = compile();
        let entry = Arc::new(entry);
        if is_indexed {
            all.lock().insert(self.reference().clone(), (now..until.unwrap_or(Timestamp::MAX), entry.clone()));
        }
        entry
    }
}
