//! Watches the decreases that are in force, and reverts them all if any does harm.

use jiff::{SignedDuration, Timestamp};

use super::analysis::Analysis;
use super::harm::Harm;
use super::{decreases, holds};
use crate::api::guard::{Decrease, Guard};
use crate::api::target::Target;
use crate::model::event::Event;
use crate::model::reason::Code;
use crate::model::resources::Sizes;
use crate::model::time::{earliest, later_by, stored};

/// The most decreases watched for each container and resource. Further ones are merged into the newest.
const MAX_WATCHED: usize = 4;

/// Returns the last good target, which is `last` unless a decrease in it has done harm.
pub fn last_good(analysis: &mut Analysis<'_>, last: Target) -> Target {
    end_finished_revert(analysis);
    let Guard { watched, dormant, soak, .. } = &mut analysis.record;
    let length = analysis.resolved.settings.guard.watch;
    let has_ended = |decrease: &mut Decrease| watch_ends(decrease, length).is_some_and(|end| end <= analysis.now);
    for ended in watched.extract_if(.., has_ended) {
        dormant.retain(|earlier| !earlier.is_of(&ended.container, ended.resource));
        dormant.push(ended);
    }
    for decrease in watched.iter_mut().chain(soak.iter_mut().flat_map(|soak| &mut soak.decreases)) {
        analysis.observed.note_symptoms_elsewhere(decrease);
    }

    let harm = analysis.observed.harm(&analysis.record);
    analysis.record.suspicion = None;
    match harm {
        Harm::None => last,
        Harm::Suspected { suspicion, recheck } => {
            analysis.record.suspicion = Some(suspicion);
            analysis.recheck_at(recheck);
            last
        }
        Harm::Done(cause) => {
            let all: Vec<Decrease> = analysis.record.decreases().cloned().collect();
            revert(analysis, &all, &cause);
            decreases::without(&last, std::mem::take(&mut analysis.record.watched).iter())
        }
    }
}

/// A revert is over once every Pod is back, or its back-off has ended.
fn end_finished_revert(analysis: &mut Analysis<'_>) {
    let Guard { back_offs, reverting, .. } = &mut analysis.record;
    let back_off_ends = back_offs.iter().map(|back_off| back_off.until.0).max().filter(|&until| analysis.now < until);
    // The tally is the last reconcile's, and knows nothing of a revert that this one has begun.
    let was_reverting = analysis.workload.guard().is_some_and(|guard| guard.reverting) && analysis.changes.is_empty();
    let pods_are_back = was_reverting && analysis.workload.tally().is_some_and(|pods| pods.at_target >= pods.total);
    *reverting &= back_off_ends.is_some() && !pods_are_back;
    if *reverting {
        analysis.recheck = earliest(analysis.recheck, back_off_ends);
    }
}

pub fn revert(analysis: &mut Analysis<'_>, decreases: &[Decrease], cause: &str) {
    for decrease in decreases {
        let harmful = analysis.observed.largest_with(decrease);
        holds::back_off(analysis, &decrease.container, decrease.resource, harmful, cause);
        holds::give_up_on_limit(analysis, decrease, cause);
    }
    analysis.record.soak = None;
    analysis.begin_recovery();
    let message = format!("{cause}, so this decrease is reverted: {}", decreases::describe(decreases));
    analysis.record_change(Event::warning(Code::Reverted.because(message)));
}

/// Starts to watch a decrease that has come into force.
pub fn begin(analysis: &mut Analysis<'_>, mut decrease: Decrease) {
    let watched = &mut analysis.record.watched;
    let is_like = |other: &Decrease| other.is_of(&decrease.container, decrease.resource);
    let is_full = watched.iter().filter(|other| is_like(other)).count() >= MAX_WATCHED;
    if let Some(newest) = watched.iter().rposition(is_like).filter(|&newest| is_full || watched[newest].pods == 0) {
        let Decrease { from, good, .. } = watched.remove(newest);
        decrease = Decrease { from, good, ..decrease };
    }
    analysis.observed.note_earlier_symptoms(&mut decrease);
    watched.push(decrease);
}

/// Brings the watch up to date with the sizes that are now in force, and with the Pods that have taken them.
pub fn update(analysis: &mut Analysis<'_>, in_force: &Sizes) {
    analysis.record.watched.retain(|decrease| decreases::is_below(decrease, in_force));
    analysis.record.dormant.retain(|decrease| decreases::is_below(decrease, in_force));
    resume_dormant(analysis);

    let length = analysis.resolved.settings.guard.watch;
    let mut watched = std::mem::take(&mut analysis.record.watched);
    if !length.is_positive() {
        watched.clear();
    }
    for decrease in &mut watched {
        let pods = analysis.observed.count_with(decrease);
        if pods > decrease.pods {
            decrease.pods = pods;
            decrease.spread = Some(stored(analysis.now));
        }
        if let Some(end) = watch_ends(decrease, length) {
            let message = format!(
                "{} is watched until {end}, and is reverted if it causes an OOM kill, a restart or lost readiness",
                decreases::describe([&*decrease])
            );
            analysis.reasons.push(Code::Watching.because(message));
            analysis.recheck_at(end);
            analysis.recheck = earliest(analysis.recheck, analysis.observed.next_start_deadline());
        }
    }
    analysis.record.watched = watched;
    if let Some(Err(_)) = analysis.workload.guard_signals() {
        analysis.reasons.extend(analysis.unknown_condition().map(|why| Code::GuardConditionUnknown.because(why)));
    }
}

/// A watch runs from when its decrease last reached another Pod.
fn watch_ends(decrease: &Decrease, length: SignedDuration) -> Option<Timestamp> {
    Some(later_by(decrease.spread.as_ref()?.0, length))
}

/// Watches a dormant decrease afresh once another Pod has it, and forgets one that no Pod is left to get.
fn resume_dormant(analysis: &mut Analysis<'_>) {
    for decrease in std::mem::take(&mut analysis.record.dormant) {
        if analysis.record.watched.iter().any(|later| later.is_of(&decrease.container, decrease.resource)) {
            continue;
        }
        if analysis.observed.count_with(&decrease) > decrease.pods {
            begin(analysis, Decrease { at: stored(analysis.now), background: Default::default(), ..decrease });
        } else if analysis.observed.has_yet_to_reach(&decrease) || decrease.pods < analysis.workload.replicas() as usize
        {
            analysis.record.dormant.push(decrease);
        }
    }
}
