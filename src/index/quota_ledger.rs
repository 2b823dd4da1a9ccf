//! What a namespace's workloads claim of each quota, summed once and then kept up one workload at a time.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use crate::model::quantity::Quantity;
use crate::model::resources::{Field, Resources};
use crate::model::workload::WorkloadRef;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Claim {
    /// What the workload's Pods hold, or are expected to.
    pub held: Resources,
    /// The part of what its Pods hold that snug has added.
    pub increases: Resources,
    /// What a Pod that it lacks would need at its template's size.
    pub missing_pod: Resources,
}

#[derive(Debug, Default)]
pub struct Ledger {
    claims: BTreeMap<WorkloadRef, Claim>,
    held: Resources,
    pub increases: Resources,
    missing_pods: [BTreeMap<Quantity, usize>; Field::ALL.len()],
    outdated: BTreeSet<WorkloadRef>,
}

/// A ledger for each quota that has been asked about, by its name and by whether Pods were in sight.
#[derive(Default)]
pub struct Ledgers(Mutex<BTreeMap<(String, bool), Ledger>>);

impl Ledgers {
    pub(super) fn outdate(&self, workload: &WorkloadRef) {
        let mut all = self.0.lock();
        all.values_mut().for_each(|ledger| _ = ledger.outdated.insert(workload.clone()));
        // A ledger that nobody reads must not grow with every Job that comes and goes.
        all.retain(|_, ledger| ledger.outdated.len() <= ledger.claims.len());
    }

    /// Brings a ledger up to date and reads it. `claim` gives nothing for a workload that is gone.
    pub(super) fn consult<'w, T>(
        &self,
        key: (String, bool),
        workloads: impl Iterator<Item = &'w WorkloadRef> + Clone,
        claim: impl Fn(&WorkloadRef) -> Option<Claim>,
        read: impl FnOnce(&Ledger) -> T,
    ) -> T {
        let mut all = self.0.lock();
        // The ledger is out of the map while it changes, so that a panic leaves none half done.
        let fresh = || Ledger { outdated: workloads.clone().cloned().collect(), ..Ledger::default() };
        let mut ledger = all.remove(&key).unwrap_or_else(fresh);
        for workload in std::mem::take(&mut ledger.outdated) {
            ledger.enter(claim(&workload), workload);
        }
        #[cfg(test)]
        assert_eq!(ledger.claims, workloads.filter_map(|one| Some((one.clone(), claim(one)?))).collect());
        read(all.entry(key).or_insert(ledger))
    }
}

impl Ledger {
    pub fn held_by_others(&self, workload: &WorkloadRef, field: Field) -> Quantity {
        self.held.or_zero(field) - self.claims.get(workload).map(|own| own.held.or_zero(field)).unwrap_or_default()
    }

    /// The least that any missing Pod needs, among those that need more than `headroom`.
    pub fn least_need_above(&self, field: Field, headroom: Quantity) -> Option<Quantity> {
        let (_, needs) = Field::ALL.into_iter().zip(&self.missing_pods).find(|(other, _)| *other == field)?;
        needs.range(headroom..).map(|(&need, _)| need).find(|&need| need > headroom)
    }

    fn enter(&mut self, claim: Option<Claim>, workload: WorkloadRef) {
        let before = self.claims.remove(&workload).unwrap_or_default();
        self.claims.extend(claim.map(|claim| (workload, claim)));
        let after = claim.unwrap_or_default();
        let moved = |sum: Resources, from: Resources, to: Resources| {
            Resources::from_fn(|field| Some(sum.or_zero(field) - from.or_zero(field) + to.or_zero(field)))
        };
        self.held = moved(self.held, before.held, after.held);
        self.increases = moved(self.increases, before.increases, after.increases);
        for (field, needs) in Field::ALL.into_iter().zip(&mut self.missing_pods) {
            if let Some(need) = before.missing_pod[field]
                && let Some(count) = needs.remove(&need).filter(|&count| count > 1)
            {
                needs.insert(need, count - 1);
            }
            if let Some(need) = after.missing_pod[field] {
                *needs.entry(need).or_default() += 1;
            }
        }
    }
}
