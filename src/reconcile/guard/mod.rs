//! Stands between an approved target and the one in force, so that no decrease reaches every Pod on trust.
//!
//! ```text
//! approved ─► cuts ─► holds ─► soak (one Pod) ─► in force, and watched
//!                       ▲        │ harm            │ harm
//!                       └────────┴── back-off ◄────┘
//! ```
//!
//! The target in force is always the approved one, less the cuts that have not got through.

mod decreases;
mod harm;
mod holds;
mod soak;

use jiff::Timestamp;

use self::harm::{ObservedPods, Verdict};
use self::soak::SoakResult;
use super::pods::circuit_breaker::PATIENCE;
use crate::api::guard::{Decrease, Guard};
use crate::api::target::Target;
use crate::index::{IndexedWorkload, permission};
use crate::model::constraints::Constraints;
use crate::model::event::Event;
use crate::model::reason::{Code, Reason};
use crate::model::time::{earliest, later_by, stored};
use crate::settings::Resolved;
use crate::sizing::quota;

/// Of one resource of one container. A further cut joins the last.
const MAX_WATCHED: usize = 4;

#[derive(Default)]
pub struct Guarded {
    /// What every Pod but the canary is given.
    pub target: Option<Target>,
    /// What the canary is.
    pub trial: Option<Target>,
    pub record: Guard,
    /// Each decrease that is withheld or watched.
    pub reasons: Vec<Reason>,
    pub news: Vec<Event>,
    pub recheck: Option<Timestamp>,
}

struct Analysis<'a> {
    workload: &'a IndexedWorkload<'a>,
    resolved: &'a Resolved<'a>,
    observed: ObservedPods<'a>,
    record: Guard,
    reasons: Vec<Reason>,
    news: Vec<Event>,
    recheck: Option<Timestamp>,
    now: Timestamp,
}

pub fn evaluate(
    workload: &IndexedWorkload<'_>,
    resolved: &Resolved<'_>,
    approved: Option<&Target>,
    now: Timestamp,
) -> Guarded {
    let record = workload.guard().cloned().unwrap_or_default();
    let observed =
        ObservedPods::of(workload, &resolved.settings, &record, workload.guard_signals().and_then(Result::ok), now);
    let mut analysis =
        Analysis { workload, resolved, observed, record, reasons: Vec::new(), news: Vec::new(), recheck: None, now };
    analysis.age_back_offs();
    analysis.follow_raises();
    let is_suspended = permission::suspension(workload, &resolved.settings).is_some();
    let (target, trial) = match (approved.filter(|_| !is_suspended), workload.constraints()) {
        (Some(approved), Ok(constraints)) => {
            let (target, trial) = analysis.steer(approved, &constraints);
            (Some(target), trial)
        }
        (Some(_), Err(_)) => (workload.last_target().cloned(), None),
        (None, _) => {
            let Guard { back_offs, raises, .. } = analysis.record;
            analysis.record = Guard { back_offs, raises, ..Guard::default() };
            (approved.and(workload.last_target()).cloned(), None)
        }
    };
    let Analysis { mut record, reasons, news, recheck, .. } = analysis;
    record.approved = approved.filter(|&approved| Some(approved) != target.as_ref()).cloned();
    Guarded { target, trial, record, reasons, news, recheck }
}

impl Analysis<'_> {
    /// The target in force, and the canary's.
    fn steer(&mut self, approved: &Target, constraints: &Constraints<'_>) -> (Target, Option<Target>) {
        let (workload, last) = (self.workload, self.workload.last_target());
        let good = self.judge(Target { floors: approved.floors.clone(), ..last.cloned().unwrap_or_default() });
        let representative_pod = workload.representative_pod();
        let [from, to] =
            [&good, approved].map(|target| decreases::sizes_under(target, &representative_pod, constraints));

        let (mut withheld, mut free) = (Vec::new(), Vec::new());
        for decrease in decreases::between(&good, &from, &to, self.now) {
            match self.hold(&decrease, approved) {
                Some(why) => self.withhold(vec![decrease], &why, &mut withheld),
                None => free.push(decrease),
            }
        }
        let trial = decreases::without(approved, withheld.iter());
        match self.soak(&free, &trial, constraints) {
            SoakResult::Passed => free.into_iter().for_each(|decrease| self.watch(decrease)),
            SoakResult::Going(why) => self.withhold(free, &why, &mut withheld),
            SoakResult::Failed(cause) => {
                self.revert(&free, &cause);
                self.withhold(free, &Code::BackingOff.because(cause), &mut withheld);
            }
        }

        let mut target = approved.clone();
        if !withheld.is_empty() {
            target = decreases::without(approved, withheld.iter());
            target.budget =
                quota::allot(workload, &representative_pod, &target, last.and_then(|last| last.budget.as_ref()));
        }
        let in_force = decreases::sizes_under(&target, &representative_pod, constraints);
        self.record.watched.retain(|decrease| decreases::is_below(decrease, &in_force));
        self.record.dormant.retain(|decrease| decreases::is_below(decrease, &in_force));
        self.rouse();
        self.keep_watch();
        (target, self.record.soak.is_some().then_some(trial))
    }

    fn withhold(&mut self, decreases: Vec<Decrease>, why: &Reason, withheld: &mut Vec<Decrease>) {
        if !decreases.is_empty() {
            self.reasons.push(why.code.because(format!(
                "{} is withheld: {}",
                decreases::describe(&decreases),
                why.message
            )));
        }
        withheld.extend(decreases);
    }

    /// Returns the last good target, which is `last` unless a decrease in it has done harm.
    fn judge(&mut self, last: Target) -> Target {
        let Guard { watched, dormant, soak, back_offs, reverting, .. } = &mut self.record;
        let tally = self.workload.tally();
        let barred_until = back_offs.iter().map(|back_off| back_off.until.0).max().filter(|&until| self.now < until);
        *reverting &= barred_until.is_some() && tally.is_none_or(|pods| pods.at_target < pods.total);
        self.recheck = earliest(self.recheck, barred_until.filter(|_| *reverting));
        let ends =
            |decrease: &Decrease| Some(later_by(decrease.spread.as_ref()?.0, self.resolved.settings.guard.watch));
        for over in watched.extract_if(.., |decrease| ends(decrease).is_some_and(|end| end <= self.now)) {
            dormant.retain(|earlier| !earlier.is_of(&over.container, over.resource));
            dormant.push(over);
        }
        watched
            .iter_mut()
            .chain(soak.iter_mut().flat_map(|soak| &mut soak.decreases))
            .for_each(|decrease| self.observed.follow(decrease));

        let verdict = self.observed.verdict(&self.record);
        self.record.suspicion = None;
        match verdict {
            Verdict::Clear => last,
            Verdict::Suspect(suspicion, due) => {
                self.record.suspicion = Some(suspicion);
                self.look_again(due);
                last
            }
            Verdict::Harm(cause) => {
                let all: Vec<Decrease> = self.record.decreases().cloned().collect();
                self.revert(&all, &cause);
                decreases::without(&last, std::mem::take(&mut self.record.watched).iter())
            }
        }
    }

    fn revert(&mut self, decreases: &[Decrease], cause: &str) {
        decreases.iter().for_each(|decrease| self.back_off(decrease, cause));
        (self.record.soak, self.record.reverting) = (None, true);
        self.observed.recovered = later_by(self.now, PATIENCE);
        let message = format!("{cause}, so this is reverted: {}", decreases::describe(decreases));
        self.news.push(Event::warning(Code::Reverted.because(message)));
    }

    fn watch(&mut self, mut decrease: Decrease) {
        let watched = &mut self.record.watched;
        let is_like = |other: &Decrease| other.is_of(&decrease.container, decrease.resource);
        let is_full = watched.iter().filter(|other| is_like(other)).count() >= MAX_WATCHED;
        if let Some(index) = watched.iter().rposition(is_like).filter(|&index| is_full || watched[index].pods == 0) {
            let Decrease { from, good, .. } = watched.remove(index);
            decrease = Decrease { from, good, ..decrease };
        }
        self.observed.admit(&mut decrease);
        watched.push(decrease);
    }

    /// Watches a dormant cut afresh once another Pod has it, and forgets one that no other is left to get.
    fn rouse(&mut self) {
        for decrease in std::mem::take(&mut self.record.dormant) {
            match self.record.watched.iter().any(|later| later.is_of(&decrease.container, decrease.resource)) {
                true => {}
                false if self.observed.changed(&decrease) > decrease.pods => {
                    self.watch(Decrease { at: stored(self.now), background: Default::default(), ..decrease })
                }
                false
                    if self.observed.has_yet_to_reach(&decrease)
                        || decrease.pods < self.workload.replicas() as usize =>
                {
                    self.record.dormant.push(decrease)
                }
                false => {}
            }
        }
    }

    fn keep_watch(&mut self) {
        let (length, mut watched) = (self.resolved.settings.guard.watch, std::mem::take(&mut self.record.watched));
        watched.retain(|_| length.is_positive());
        for decrease in &mut watched {
            let changed = self.observed.changed(decrease);
            if changed > decrease.pods {
                (decrease.pods, decrease.spread) = (changed, Some(stored(self.now)));
            }
            if let Some(end) = decrease.spread.as_ref().map(|spread| later_by(spread.0, length)) {
                self.reasons.push(
                    Code::Watching.because(format!("{} is watched until {end}", decreases::describe([&*decrease]))),
                );
                self.look_again(end);
                self.recheck = earliest(self.recheck, self.observed.next_deadline());
            }
        }
        self.record.watched = watched;
        if let Some(Err(_)) = self.workload.guard_signals() {
            self.reasons.extend(self.unknown_condition().map(|doubt| Code::GuardConditionUnknown.because(doubt)));
        }
    }

    fn unknown_condition(&self) -> Option<String> {
        self.resolved.policy?.condition.as_ref()?;
        match self.workload.guard_signals() {
            Some(Ok(_)) => None,
            Some(Err(problem)) => Some(format!("the policy's guard condition is unknown, because {problem}")),
            None => Some("the policy's guard condition has not been read yet".into()),
        }
    }

    fn is_own(&self, target: &Target) -> bool {
        self.workload
            .recommendation_named(&target.recommendation.name)
            .is_some_and(|recommendation| recommendation.is_own)
    }

    fn look_again(&mut self, time: Timestamp) {
        self.recheck = earliest(self.recheck, Some(time).filter(|&time| time > self.now));
    }
}

#[cfg(test)]
mod tests;
