//! Tries decreases on one Pod, in place, before any other gets them.

use jiff::{SignedDuration, Timestamp};

use super::analysis::Analysis;
use super::decreases::{describe, is_above, is_in};
use crate::api::delivery::PodRef;
use crate::api::guard::{Decrease, Soak};
use crate::api::target::Target;
use crate::index::IndexedWorkload;
use crate::index::originals::{self, steady};
use crate::model::constraints::Constraints;
use crate::model::event::Event;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Sizes;
use crate::model::running::RunningPod;
use crate::model::time::{later_by, stored};
use crate::sizing::in_place::InPlace;
use crate::sizing::size;

/// How long a soak waits for a Pod that could be its canary, before the decreases pass untried.
const CANARY_WAIT_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// The least time that a canary is given to take its size.
const CANARY_RESIZE_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);

pub enum SoakResult {
    /// The canary took no harm, or there is no Pod to try the decreases on.
    Passed,
    /// There is no soak, and the settings let no decrease pass now.
    Closed(Reason),
    UnderWay {
        /// The canary's UID, once there is one.
        canary: Option<String>,
        progress: String,
    },
    Failed(String),
}

/// A Pod that could be the canary.
struct Candidate<'a> {
    pod: &'a RunningPod,
    has: Sizes,
    /// The Pod's sizes with as much of the decreases as it can take with no restart.
    reachable: Sizes,
}

impl Candidate<'_> {
    fn has_arrived(&self, decreases: &[Decrease]) -> bool {
        let lacks = |decrease: &Decrease| {
            self.reachable.get(&decrease.container).is_some_and(|reachable| is_above(decrease, &self.has, reachable))
        };
        self.pod.is_confirmed() && !decreases.iter().any(lacks)
    }

    fn is_canary_of(&self, soak: &Soak) -> bool {
        soak.canary.as_ref().is_some_and(|canary| canary.uid == self.pod.uid)
    }
}

/// Begins, continues or ends the soak. `trial` is the target with the decreases in it.
pub fn run(
    analysis: &mut Analysis<'_>,
    decreases: &[Decrease],
    trial: &Target,
    constraints: &Constraints<'_>,
) -> SoakResult {
    let Analysis { workload, resolved, now, .. } = *analysis;
    let settings = &resolved.settings;
    let closed = analysis.closed();
    let asked = analysis.is_requested();
    let earlier = analysis.record.soak.take();
    let is_possible = workload.method(settings.method).resizes() && !trial.in_template && !workload.kind().is_batch();
    if decreases.is_empty() || !is_possible || settings.guard.soak.is_zero() {
        return closed.map_or(SoakResult::Passed, SoakResult::Closed);
    }
    let candidates = candidates(analysis, decreases, trial, constraints);
    let canary_may_come = earlier.as_ref().is_some_and(|soak| {
        workload.replicas() > 0 && (soak.canary.is_some() || now < later_by(soak.since.0, CANARY_WAIT_TIMEOUT))
    });
    let is_needed = analysis.is_recovering()
        || candidates.iter().any(|pod| decreases.iter().any(|decrease| is_above(decrease, &pod.has, &decrease.to)));
    if !canary_may_come && (candidates.is_empty() || (earlier.is_none() && !is_needed)) {
        return closed.map_or(SoakResult::Passed, SoakResult::Closed);
    }

    let mut soak = Soak { asked, ..continue_or_begin(analysis, earlier, decreases, &candidates) };
    let result = match candidates.iter().find(|candidate| candidate.is_canary_of(&soak)) {
        Some(canary) => follow_canary(analysis, &mut soak, canary, trial, closed),
        None => {
            analysis.recheck_at(later_by(soak.since.0, CANARY_WAIT_TIMEOUT));
            SoakResult::UnderWay { canary: None, progress: "it waits for a settled, ready Pod to be its canary".into() }
        }
    };
    if let SoakResult::UnderWay { .. } = result {
        analysis.record.soak = Some(soak);
    }
    result
}

/// Lists the Pods that could be the canary, best first. Older Pods are preferred, since a scale-down removes the
/// newest.
fn candidates<'a>(
    analysis: &Analysis<'a>,
    decreases: &[Decrease],
    trial: &Target,
    constraints: &Constraints<'_>,
) -> Vec<Candidate<'a>> {
    let workload = analysis.workload;
    let in_place = InPlace::without_restart(workload.resize_support(), constraints);
    let pods = workload.pods().into_iter().filter(|own| !own.outgoing).map(|own| own.pod);
    let each = pods.filter(|pod| !pod.terminating && pod.node.is_some()).filter_map(|pod| {
        let steady = steady(pod);
        let original = originals::of_running(&steady, &originals::so_far(pod, workload.object).ok()?, trial);
        let reachable = in_place.toward(&steady, &size(&original, trial, constraints, Some(&steady)).pod?);
        let would_show_any = decreases.iter().any(|decrease| is_in(decrease, &reachable));
        would_show_any.then(|| Candidate { pod, has: steady.sizes(), reachable })
    });
    let mut all: Vec<_> = each.collect();
    all.sort_by_cached_key(|Candidate { pod, has, .. }| {
        let is_well = decreases.iter().all(|decrease| analysis.observed.is_well(pod, decrease));
        (!is_well, !decreases.iter().any(|decrease| is_in(decrease, has)), pod.protected_by.is_some(), pod.created)
    });
    all
}

/// A soak goes on while it has its canary, and no decrease goes below what the canary is being tried with.
fn continue_or_begin(
    analysis: &mut Analysis<'_>,
    earlier: Option<Soak>,
    decreases: &[Decrease],
    candidates: &[Candidate<'_>],
) -> Soak {
    let kept = candidates.iter().find(|candidate| earlier.as_ref().is_some_and(|soak| candidate.is_canary_of(soak)));
    let carried = decreases.iter().map(|decrease| {
        let tried = earlier.as_ref()?.decreases.iter().find(|tried| decrease.is_within(tried))?;
        Some(Decrease { at: tried.at.clone(), background: tried.background.clone(), ..decrease.clone() })
    });
    let carried: Option<Vec<Decrease>> = carried.collect();

    let is_disrupted = analysis.workload.delivery().is_some_and(|delivery| delivery.pending.is_some());
    let is_busy = analysis.is_recovering() || is_disrupted;
    let is_fit = |Candidate { pod, .. }: &&Candidate<'_>| pod.ready && !is_busy && originals::boost_on(pod).is_none();
    let picked = kept.or_else(|| candidates.iter().find(is_fit));
    if let Some((soak, decreases)) = earlier.zip(carried)
        && (kept.is_some() || (picked.is_none() && soak.canary.is_none()))
    {
        return Soak { decreases, ..soak };
    }
    let canary = picked.map(|candidate| PodRef::from_pod(candidate.pod));
    if let Some(pod) = &canary {
        let message = format!("Pod {} goes first with {}", pod.name, describe(decreases));
        analysis.events.push(Event::normal(Code::CanaryStarted.because(message)));
    }
    let mut decreases = decreases.to_vec();
    decreases.iter_mut().for_each(|decrease| analysis.observed.note_earlier_symptoms(decrease));
    Soak { decreases, canary, since: stored(analysis.now), began: None, asked: false }
}

fn follow_canary(
    analysis: &mut Analysis<'_>,
    soak: &mut Soak,
    canary: &Candidate<'_>,
    trial: &Target,
    closed: Option<Reason>,
) -> SoakResult {
    let Analysis { workload, resolved, now, .. } = *analysis;
    let name = &canary.pod.name;
    let under_way = |rest: &str| SoakResult::UnderWay {
        canary: Some(canary.pod.uid.clone()),
        progress: format!("Pod {name} is the canary{rest}"),
    };
    if soak.began.is_none() && canary.has_arrived(&soak.decreases) {
        soak.began = Some(stored(now));
    }
    let Some(began) = &soak.began else {
        let deadline = later_by(soak.since.0, CANARY_RESIZE_TIMEOUT.max(resolved.settings.resize_timeout));
        analysis.recheck_at(deadline);
        return if now < deadline {
            under_way(", and is being resized")
        } else {
            SoakResult::Failed(describe_missed_deadline(workload, name, deadline))
        };
    };
    let ends = later_by(began.0, resolved.settings.guard.soak);
    analysis.recheck_at(ends);
    if now < ends {
        return under_way(&format!(" until {ends}"));
    }
    if !canary.pod.ready || analysis.record.suspicion.is_some() {
        return under_way(", and is not well yet");
    }
    // Only snug's own Recommendations wait for a guard condition that cannot be read.
    let is_own = workload.recommendation_named(&trial.recommendation.name).is_some_and(|found| found.is_own);
    if is_own && let Some(unknown) = analysis.unknown_condition() {
        return under_way(&format!("; {unknown}"));
    }
    if let Some(closed) = closed {
        return under_way(&format!(", and has passed, but {}", closed.message));
    }
    let message = format!("Pod {name} took no harm, so every Pod gets {}", describe(&soak.decreases));
    analysis.record_change(Event::normal(Code::CanaryPassed.because(message)));
    SoakResult::Passed
}

fn describe_missed_deadline(workload: &IndexedWorkload<'_>, canary: &str, deadline: Timestamp) -> String {
    let mut off_target = workload.tally().into_iter().flat_map(|pods| &pods.off_target);
    let why =
        off_target.find(|pod| pod.name == canary).map(|pod| format!(" ({})", pod.note.reason)).unwrap_or_default();
    format!("Pod {canary} had not taken the size by {deadline}{why}")
}
