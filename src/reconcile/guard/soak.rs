//! Tries decreases on one Pod, in place, before any other gets them.

use jiff::Timestamp;

use super::Analysis;
use super::decreases::{self, describe, is_above, is_in};
use crate::api::delivery::PodRef;
use crate::api::guard::{Decrease, Soak};
use crate::api::target::Target;
use crate::index::originals::{self, steady};
use crate::model::constraints::Constraints;
use crate::model::event::Event;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Sizes;
use crate::model::running::RunningPod;
use crate::model::time::{later_by, stored};
use crate::reconcile::pods::circuit_breaker::PATIENCE;
use crate::sizing::in_place::InPlace;
use crate::sizing::size;

pub enum SoakResult {
    /// Or there is no Pod to try them on.
    Passed,
    Going(Reason),
    Failed(String),
}

/// A Pod, and as much of the decreases as it can take with no restart.
struct Candidate<'a> {
    pod: &'a RunningPod,
    has: Sizes,
    reach: Sizes,
}

impl Candidate<'_> {
    fn has_arrived(&self, decreases: &[Decrease]) -> bool {
        let lacks = |decrease: &Decrease| {
            self.reach.get(&decrease.container).is_some_and(|reach| is_above(decrease, &self.has, reach))
        };
        self.pod.is_confirmed() && !decreases.iter().any(lacks)
    }
}

impl<'a> Analysis<'a> {
    /// `trial` is the target with the cuts in it.
    pub(super) fn soak(&mut self, decreases: &[Decrease], trial: &Target, constraints: &Constraints<'_>) -> SoakResult {
        let (workload, settings, closed) = (self.workload, &self.resolved.settings, self.closed());
        let (asked, earlier) = (self.is_asked(), self.record.soak.take());
        let is_possible =
            workload.method(settings.method).resizes() && !trial.in_template && !workload.kind().is_batch();
        if decreases.is_empty() || !is_possible || settings.guard.soak.is_zero() {
            return closed.map_or(SoakResult::Passed, SoakResult::Going);
        }
        let candidates = self.candidates(decreases, trial, constraints);
        let may_come = earlier.as_ref().is_some_and(|soak| {
            workload.replicas() > 0 && (soak.canary.is_some() || self.now < later_by(soak.since.0, PATIENCE))
        });
        let is_needed = self.is_recovering()
            || candidates.iter().any(|own| decreases.iter().any(|decrease| is_above(decrease, &own.has, &decrease.to)));
        if !may_come && (candidates.is_empty() || (earlier.is_none() && !is_needed)) {
            return closed.map_or(SoakResult::Passed, SoakResult::Going);
        }

        let mut soak = Soak { asked, ..self.continued(earlier, decreases, &candidates) };
        let canary = candidates.iter().find(|own| soak.canary.as_ref().is_some_and(|canary| canary.uid == own.pod.uid));
        let progress = match canary {
            Some(canary) => self.follow(&mut soak, canary, trial, closed),
            None => {
                self.look_again(later_by(soak.since.0, PATIENCE));
                SoakResult::Going(Code::Soaking.because("it waits for a settled, ready Pod to be its canary"))
            }
        };
        self.record.soak = matches!(progress, SoakResult::Going(_)).then_some(soak);
        progress
    }

    /// Best first. A scale-down removes the newest Pods.
    fn candidates(&self, decreases: &[Decrease], trial: &Target, constraints: &Constraints<'_>) -> Vec<Candidate<'a>> {
        let resizer = InPlace { support: self.workload.resize_support(), constraints, usage: None, may_restart: false };
        let pods = self.workload.pods().into_iter().filter(|own| !own.outgoing).map(|own| own.pod);
        let each = pods.filter(|pod| !pod.terminating && pod.node.is_some()).filter_map(|pod| {
            let steady = steady(pod);
            let original = originals::of_running(&steady, &originals::so_far(pod, self.workload.object).ok()?, trial);
            let reach = resizer.toward(&steady, &size(&original, trial, constraints, Some(&steady)).pod?);
            decreases.iter().any(|decrease| is_in(decrease, &reach)).then(|| Candidate {
                pod,
                has: steady.sizes(),
                reach,
            })
        });
        let mut all: Vec<_> = each.collect();
        all.sort_by_cached_key(|Candidate { pod, has, .. }| {
            let is_well = decreases.iter().all(|decrease| self.observed.is_well(pod, decrease));
            (!is_well, !decreases.iter().any(|decrease| is_in(decrease, has)), pod.protected_by.is_some(), pod.created)
        });
        all
    }

    /// A soak goes on while it has its canary, and nothing falls below what that is being tried with.
    fn continued(&mut self, earlier: Option<Soak>, decreases: &[Decrease], candidates: &[Candidate<'_>]) -> Soak {
        let canary = earlier.as_ref().and_then(|soak| soak.canary.as_ref());
        let kept = candidates.iter().find(|own| canary.is_some_and(|canary| canary.uid == own.pod.uid));
        let carried = decreases.iter().map(|decrease| {
            let tried = earlier.as_ref()?.decreases.iter().find(|tried| decrease.is_within(tried))?;
            Some(Decrease { at: tried.at.clone(), background: tried.background.clone(), ..decrease.clone() })
        });
        let carried: Option<Vec<Decrease>> = carried.collect();

        let delivery = self.workload.delivery();
        let is_busy = self.is_recovering() || delivery.is_some_and(|delivery| delivery.pending.is_some());
        let is_fit = |own: &&Candidate<'_>| own.pod.ready && !is_busy && originals::boost_on(own.pod).is_none();
        let picked = kept.or_else(|| candidates.iter().find(is_fit));
        match (earlier, carried) {
            (Some(soak), Some(decreases)) if kept.is_some() || (picked.is_none() && soak.canary.is_none()) => {
                Soak { decreases, ..soak }
            }
            _ => {
                let canary = picked.map(|own| PodRef::from_pod(own.pod));
                let told = |pod: &PodRef| format!("Pod {} goes first with {}", pod.name, describe(decreases));
                self.news.extend(canary.iter().map(|pod| Event::normal(Code::CanaryStarted.because(told(pod)))));
                let mut decreases = decreases.to_vec();
                decreases.iter_mut().for_each(|decrease| self.observed.admit(decrease));
                Soak { decreases, canary, since: stored(self.now), began: None, asked: false }
            }
        }
    }

    fn follow(
        &mut self,
        soak: &mut Soak,
        canary: &Candidate<'_>,
        trial: &Target,
        closed: Option<Reason>,
    ) -> SoakResult {
        let (settings, name) = (&self.resolved.settings, &canary.pod.name);
        let going = |rest: String| SoakResult::Going(Code::Soaking.because(format!("Pod {name} is the canary{rest}")));
        if soak.began.is_none() && canary.has_arrived(&soak.decreases) {
            soak.began = Some(stored(self.now));
        }
        let due = match &soak.began {
            Some(began) => later_by(began.0, settings.guard.soak),
            None => later_by(soak.since.0, PATIENCE.max(settings.resize_timeout)),
        };
        self.look_again(due);
        match (&soak.began, self.now < due) {
            (None, true) => going(", and is being resized".into()),
            (None, false) => SoakResult::Failed(self.shortfall(name, due)),
            (Some(_), true) => going(format!(" until {due}")),
            _ if !canary.pod.ready || self.record.suspicion.is_some() => going(", and is not well yet".into()),
            _ if let Some(doubt) = self.unknown_condition().filter(|_| self.is_own(trial)) => {
                going(format!("; {doubt}"))
            }
            _ if let Some(closed) = closed => going(format!(", and has passed, but {}", closed.message)),
            _ => {
                let message =
                    format!("Pod {name} took no harm, so every Pod gets {}", decreases::describe(&soak.decreases));
                self.news.push(Event::normal(Code::CanaryPassed.because(message)));
                SoakResult::Passed
            }
        }
    }

    fn shortfall(&self, canary: &str, due: Timestamp) -> String {
        let mut notes = self.workload.tally().into_iter().flat_map(|pods| &pods.off_target);
        let why = notes.find(|pod| pod.name == canary).map(|pod| format!(" ({})", pod.note.reason)).unwrap_or_default();
        format!("Pod {canary} had not taken the size by {due}{why}")
    }
}
