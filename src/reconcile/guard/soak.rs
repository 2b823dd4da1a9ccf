//! Tries decreases on one Pod, in place, before any other gets them.

use jiff::{SignedDuration, Timestamp};

use super::analysis::Analysis;
use super::decreases::{describe, is_above, is_in, without};
use crate::api::delivery::PodRef;
use crate::api::guard::{Decrease, Soak};
use crate::api::pod_records::{Attempt, Failure};
use crate::api::target::Target;
use crate::index::originals::{self, steady};
use crate::index::{IndexedWorkload, OwnPod};
use crate::model::constraints::Constraints;
use crate::model::event::Event;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Sizes;
use crate::model::running::{PodVersion, RunningPod, Unschedulable};
use crate::model::time::{later_by, stored};
use crate::model::workload::Workload;
use crate::sizing::in_place::{InPlace, keeping};
use crate::sizing::{lasting_size, size};

/// The least time that a canary is given to take its size, or to come to use less than its new limit.
const CANARY_RESIZE_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// Once this many canaries could not be resized, no Pod is taken to be able to.
const MAX_UNABLE: usize = 3;
/// A canary whose resize has had no effect this often, or has been undone, is given up for another.
const MAX_CANARY_TRIES: u32 = 4;
/// How long after its creation a workload that has never run counts as new.
const NEW_WORKLOAD_AGE: SignedDuration = SignedDuration::from_mins(10);

pub enum SoakResult {
    /// The canary took no harm, or the decreases cannot be tried on a Pod.
    Passed,
    /// There is no soak, and the settings let no decrease pass now.
    Closed(Reason),
    UnderWay {
        /// The canary's UID, once there is one.
        canary: Option<String>,
        progress: String,
    },
    /// The canary uses more memory than its new limit would hold.
    TooLarge(String),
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
        self.pod.node.is_some() && self.pod.is_confirmed() && !decreases.iter().any(lacks)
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
    let mut unable = earlier.as_ref().map(|soak| soak.unable.clone()).unwrap_or_default();
    let mut candidates = candidates(analysis, decreases, trial, constraints);
    let canary = earlier.as_ref().and_then(|soak| soak.canary.as_ref());
    let is_stuck = |pod: &RunningPod| {
        let tries =
            originals::saved_on(pod).tries.filter(|tries| earlier.as_ref().is_some_and(|s| s.since <= tries.at));
        tries.is_some_and(|tries| tries.count >= MAX_CANARY_TRIES && failure_on(pod).is_none())
            || (failure_on(pod).is_some() && candidates.iter().all(|one| one.pod.uid != pod.uid))
    };
    let canary = workload.pods().into_iter().find(|own| canary.is_some_and(|canary| canary.uid == own.pod.uid));
    unable.extend(canary.filter(|own| is_stuck(own.pod)).map(|own| own.pod.uid.clone()));
    candidates.retain(|candidate| !unable.contains(&candidate.pod.uid));
    let is_needed = if candidates.is_empty() {
        canary_may_come(workload, decreases, trial, constraints) && (earlier.is_some() || !is_new(workload, now))
    } else {
        let is_above =
            |one: &Candidate<'_>| decreases.iter().any(|decrease| is_above(decrease, &one.has, &decrease.to));
        let has_run = || !is_new(workload, now) || candidates.iter().any(|one| one.pod.node.is_some());
        earlier.is_some() || analysis.is_recovering() || (candidates.iter().any(is_above) && has_run())
    };
    if !is_needed || unable.len() >= MAX_UNABLE {
        return closed.map_or(SoakResult::Passed, SoakResult::Closed);
    }

    let mut soak = Soak { asked, unable, ..continue_or_begin(analysis, earlier, decreases, &candidates) };
    let result = match candidates.iter().find(|candidate| candidate.is_canary_of(&soak)) {
        Some(canary) => follow_canary(analysis, &mut soak, canary, trial, closed),
        None => {
            analysis.recheck_at(analysis.observed.recovered_at);
            SoakResult::UnderWay {
                canary: None,
                progress: "snug waits for a settled, ready Pod to try the smaller size on".into(),
            }
        }
    };
    if let SoakResult::UnderWay { .. } = result {
        analysis.record.soak = Some(soak);
    }
    result
}

/// Whether the workload has only just been made and has not run, so that its first Pods need not wait for a soak. A
/// manifest has no creation time.
fn is_new(workload: &IndexedWorkload<'_>, now: Timestamp) -> bool {
    let Workload { created, updates, has_ready_pods, .. } = workload.object;
    created
        .is_none_or(|created| now < later_by(created, NEW_WORKLOAD_AGE) && updates.generation <= 1 && !has_ready_pods)
}

/// Whether a workload with no candidate only lacks the Pods, as when it is scaled to zero or between two revisions.
fn canary_may_come(
    workload: &IndexedWorkload<'_>,
    decreases: &[Decrease],
    trial: &Target,
    constraints: &Constraints<'_>,
) -> bool {
    let is_present = |own: &OwnPod<'_>| {
        !own.outgoing && !own.pod.terminating && own.pod.node.is_some() && workload.resizes_by_hand(own.pod).is_empty()
    };
    let original = workload.representative_pod();
    let before = lasting_size(&original, &without(trial, decreases.iter()), constraints);
    let reachable =
        in_place(workload, trial, constraints).toward(&before, &lasting_size(&original, trial, constraints));
    !workload.pods().iter().any(is_present) && decreases.iter().any(|decrease| is_in(decrease, &reachable))
}

fn in_place<'a>(workload: &IndexedWorkload<'_>, trial: &'a Target, constraints: &'a Constraints<'a>) -> InPlace<'a> {
    InPlace { target: Some(trial), ..InPlace::without_restart(workload.resize_support(), constraints) }
}

/// Finds why the Pod's last resize failed, even while a part of that resize is under way.
fn failure_on(pod: &RunningPod) -> Option<Failure> {
    let attempt = originals::record_on::<Attempt>(pod).ok()??;
    attempt.failure.or_else(|| attempt.part_of?.failure)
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
    let in_place = in_place(workload, trial, constraints);
    let pods = workload.pods().into_iter().filter(|own| !own.outgoing).map(|own| own.pod);
    let each = pods.filter(|pod| !pod.terminating && workload.resizes_by_hand(pod).is_empty()).filter_map(|pod| {
        let steady = steady(pod);
        let original = originals::of_running(&steady, &originals::so_far(pod, workload.object).ok()?, trial);
        let mut wanted = size(&original, trial, constraints, Some(&steady)).pod?;
        // What a node cannot do is no harm. The Pod shows the rest, as when page cache is in the way of a lower limit.
        if let Some(failure) = failure_on(pod).filter(|failure| analysis.now < failure.retry_at) {
            let resource = failure.resource()?;
            wanted = keeping(&wanted, &[resource.request(), resource.limit()], &steady);
        }
        let reachable = in_place.toward(&steady, &wanted);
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
    let is_fit = |Candidate { pod, .. }: &&Candidate<'_>| {
        // A Pod that no node has room for may be waiting for this very decrease.
        let is_only_hope = pod.unschedulable.is_some_and(Unschedulable::is_for_room)
            && candidates.iter().all(|other| other.pod.node.is_none());
        (pod.ready || is_only_hope) && !is_busy && originals::boost_on(pod).is_none()
    };
    let picked = kept.or_else(|| candidates.iter().find(is_fit));
    if let Some((soak, decreases)) = earlier.zip(carried)
        && (kept.is_some() || (picked.is_none() && soak.canary.is_none()))
    {
        return Soak { decreases, ..soak };
    }
    let canary = picked.map(|candidate| PodRef::from_pod(candidate.pod));
    if let Some(pod) = &canary {
        let message =
            format!("Pod {} tries a decrease before any other Pod gets it: {}", pod.name, describe(decreases));
        analysis.events.push(Event::normal(Code::CanaryStarted.because(message)));
    }
    let mut decreases = decreases.to_vec();
    decreases.iter_mut().for_each(|decrease| analysis.observed.note_earlier_symptoms(decrease));
    Soak { decreases, canary, since: stored(analysis.now), began: None, ends: None, asked: false, unable: Vec::new() }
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
        progress: format!("Pod {name} is trying the smaller size{rest}"),
    };
    if canary.has_arrived(&soak.decreases) {
        soak.began.get_or_insert(stored(now));
    } else if !canary.pod.outside_resizes.is_empty() {
        // A canary whose resize has been undone has shown nothing since.
        (soak.began, soak.ends) = (None, None);
    }
    let Some(began) = &soak.began else {
        let deadline = later_by(soak.since.0, CANARY_RESIZE_TIMEOUT.max(resolved.settings.resize_timeout));
        analysis.recheck_at(deadline);
        let is_too_large = workload.delivery().is_some_and(|delivery| delivery.canary_is_too_large);
        return if is_too_large && deadline <= now {
            SoakResult::TooLarge(format!("Pod {name} used too much memory for the new limit (MemoryInUse)"))
        } else {
            under_way(", and is being resized")
        };
    };
    // The canary shows nothing while its symptoms are put down to a failure.
    let ends = later_by(began.0.max(analysis.observed.explained_until), resolved.settings.guard.soak);
    soak.ends = Some(stored(ends));
    analysis.recheck_at(ends);
    if now < ends {
        return under_way(&format!(" until {ends}"));
    }
    if !canary.pod.ready || analysis.record.suspicion.is_some() {
        return under_way(", and is not healthy yet");
    }
    // Only snug's own Recommendations wait for a guard condition that cannot be read.
    let is_own = workload.recommendation_named(&trial.recommendation.name).is_some_and(|found| found.is_own);
    if is_own && let Some(unknown) = analysis.unknown_condition() {
        return under_way(&format!("; {unknown}"));
    }
    if let Some(closed) = closed {
        return under_way(&format!(", and has passed, but {}", closed.message));
    }
    let message =
        format!("Pod {name} stayed healthy at the smaller size, so every Pod gets it: {}", describe(&soak.decreases));
    analysis.record_change(Event::normal(Code::CanaryPassed.because(message)));
    analysis.passed_canary = Some(PodVersion::from(canary.pod));
    SoakResult::Passed
}
