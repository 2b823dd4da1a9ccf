//! What keeps a decrease from being tried at all: a back-off, an owner's raise, or the time of day.

use jiff::SignedDuration;

use super::Analysis;
use crate::api::guard::{BackOff, Decrease, Raise};
use crate::api::target::Target;
use crate::model::history::RETENTION;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Field, Resources};
use crate::model::time::{doubling, later_by, stored};

const FIRST_BACK_OFF: SignedDuration = SignedDuration::from_hours(6);
const LONGEST_BACK_OFF: SignedDuration = SignedDuration::from_hours(7 * 24);
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Analysis<'_> {
    pub(super) fn hold(&mut self, decrease: &Decrease, approved: &Target) -> Option<Reason> {
        self.backing_off(decrease)
            .or_else(|| self.recovering())
            .or_else(|| self.under_a_raise(decrease, approved))
            .or_else(|| {
                let mut tried =
                    self.record.soak.iter().filter(|_| self.observed.has_canary()).flat_map(|soak| &soak.decreases);
                let is_begun = tried.any(|tried| decrease.is_within(tried));
                self.closed().filter(|_| !is_begun)
            })
    }

    /// Why no decrease begins or passes unasked.
    pub(super) fn closed(&self) -> Option<Reason> {
        let unasked = self.resolved.manual().or_else(|| self.resolved.increases_only.clone());
        self.resolved.errors.first().cloned().or(unasked.filter(|_| !self.is_asked()))
    }

    pub(super) fn is_asked(&self) -> bool {
        self.workload.open_request().is_some() || self.record.soak.as_ref().is_some_and(|soak| soak.asked)
    }

    pub(super) fn is_recovering(&self) -> bool {
        self.record.reverting && self.now < self.observed.recovered
    }

    /// Or a size just above the one that did harm would call the revert off.
    fn recovering(&mut self) -> Option<Reason> {
        (self.is_recovering() && !self.is_asked()).then(|| {
            self.look_again(self.observed.recovered);
            Code::BackingOff.because("Pods are on their way back from a decrease that did harm")
        })
    }

    pub(super) fn back_off(&mut self, decrease: &Decrease, cause: &str) {
        let (all, harmful) = (&mut self.record.back_offs, self.observed.largest(decrease));
        let earlier = all.extract_if(.., |other| decrease.is_of(&other.container, other.resource)).next();
        let (at, mut size) = (stored(self.now), Resources::default());
        // Two cuts of one resource that are reverted together are one strike.
        let strikes = earlier.as_ref().map_or(1, |earlier| earlier.strikes.saturating_add((earlier.at != at).into()));
        let barred =
            earlier.filter(|earlier| self.now < earlier.until.0).map(|earlier| earlier.size).unwrap_or_default();
        for field in Field::ALL {
            size[field] =
                barred[field].max(harmful[field].filter(|_| decrease.lowered().any(|lowered| lowered == field)));
        }
        let length = doubling(FIRST_BACK_OFF, strikes).min(LONGEST_BACK_OFF);
        let (container, until) = (decrease.container.clone(), stored(later_by(self.now, length)));
        all.push(BackOff { container, resource: decrease.resource, size, cause: cause.into(), at, until, strikes });
    }

    /// `snug apply` ends every back-off, and leaves its strikes.
    pub(super) fn age_back_offs(&mut self) {
        self.record.back_offs.retain(|back_off| self.now < later_by(back_off.until.0, FORGOTTEN_AFTER));
        for back_off in self.record.back_offs.iter_mut().filter(|_| self.workload.open_request().is_some()) {
            back_off.until = back_off.until.clone().min(stored(self.now));
        }
    }

    fn backing_off(&mut self, decrease: &Decrease) -> Option<Reason> {
        let BackOff { size, cause, until, .. } = self.record.back_offs.iter().find(|back_off| {
            decrease.is_of(&back_off.container, back_off.resource)
                && self.now < back_off.until.0
                && decrease
                    .lowered()
                    .any(|field| decrease.to[field].is_some() && decrease.to[field] <= back_off.size[field])
        })?;
        let message =
            format!("it was reverted when {cause}; {size} or less waits until {}, or for snug apply", until.0);
        self.look_again(until.0);
        Some(Code::BackingOff.because(message))
    }

    pub(super) fn follow_raises(&mut self) {
        let (workload, settings) = (self.workload, &self.resolved.settings);
        let (baseline, raises) = (workload.baseline().sizes(), &mut self.record.raises);
        for (name, asked) in &baseline {
            let Some(before) = workload.status().and_then(|status| status.baseline.get(name)) else { continue };
            let earlier = raises.extract_if(.., |raise| raise.container == *name).next();
            let rises = |field: Field| asked[field].is_some() && field.exceeds(asked[field], before[field]);
            let stays = |field: Field| earlier.as_ref().is_some_and(|earlier| earlier.to[field].is_some());
            let to = Resources::from_fn(|field| asked[field].filter(|_| rises(field) || stays(field)));
            let is_running = || workload.pods().iter().any(|own| !own.outgoing && own.pod.ready);
            // At the edit itself, the Pods may not be known as outgoing yet.
            let running = earlier
                .filter(|_| !Field::ALL.into_iter().any(rises))
                .and_then(|earlier| earlier.running.or_else(|| is_running().then(|| stored(self.now))));
            raises.extend((!to.is_empty()).then(|| Raise { container: name.clone(), to, running }));
        }
        raises.retain(|raise| {
            baseline.contains_key(&raise.container)
                && settings.guard.release_hold.is_positive()
                && raise.learned_at(settings.guard.release_hold).is_none_or(|time| self.now < later_by(time, RETENTION))
        });
    }

    fn under_a_raise(&mut self, decrease: &Decrease, approved: &Target) -> Option<Reason> {
        let (workload, settings) = (self.workload, &self.resolved.settings);
        let own = workload
            .recommendation_named(&approved.recommendation.name)
            .filter(|recommendation| recommendation.is_own)?;
        let seen = own.made.filter(|_| own.origin == approved.recommendation);
        self.record
            .raises
            .retain(|raise| raise.learned_at(settings.guard.release_hold).is_none_or(|time| seen < Some(time)));
        let raise = self.record.raises.iter().find(|raise| raise.container == decrease.container)?;
        let field =
            decrease.lowered().find(|&field| decrease.to[field].is_some() && decrease.to[field] < raise.to[field])?;
        Some(Code::AwaitingReleaseUsage.because(format!(
            "its owner raised the {field} to {}, and that release's usage has not been seen for guard.release-hold, {:#}",
            field.show(raise.to[field]),
            settings.guard.release_hold
        )))
    }
}
