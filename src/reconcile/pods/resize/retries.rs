//! Bounds the resizes of a Pod whose last one failed, had no effect or was undone. They are counted on the Pod.

use jiff::{SignedDuration, Timestamp};

use crate::api::pod_records::{Attempt, Failure, Originals};
use crate::index::originals;
use crate::index::outside_resizes::is_undoing;
use crate::model::resources::differences;
use crate::model::running::RunningPod;
use crate::model::time::later_by;
use crate::reconcile::backoff::{self, NextTry, RESIZE};
use crate::reconcile::pods::context::Context;
use crate::reconcile::pods::failure;
use crate::reconcile::pods::plan::{PodPlan, Step};
use crate::reconcile::pods::state::PodState;

/// The least time for which a resize stays undone, unless the goal changes. Whoever undid it may be a person with a script.
const UNDONE_RETRY_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
/// How long the watch may show a Pod's record without the resize that follows it.
const SEND_TIMEOUT: SignedDuration = SignedDuration::from_secs(3);

/// What became of the Pod's last resize.
enum Setback<'a> {
    Failed(&'a Failure),
    /// The resize is on record and not in the spec. It may never have been sent.
    NoEffect(&'a Attempt),
    Undone {
        by: &'a str,
        at: Option<Timestamp>,
    },
}

/// Counts the resize in `plan` if it answers a setback, or holds it back.
pub fn bound<'a>(
    context: &Context<'_>,
    mut plan: PodPlan<'a>,
    record: &Originals,
    attempt: Option<&Attempt>,
) -> PodPlan<'a> {
    let (pod, now) = (plan.pod, context.now());
    let Some(Step::Resize { originals, .. }) = plan.step.as_mut().or(plan.restart.as_mut()) else { return plan };
    let tries = record.tries.as_ref().filter(|tries| tries.goal == context.goal);
    let Some(setback) = find(context, pod, record, attempt) else {
        originals.tries = tries.cloned();
        return plan;
    };
    let rest_ends = match setback {
        Setback::Undone { at: Some(at), .. } if (context.goal_since..=now).contains(&at) => {
            Some(later_by(at, UNDONE_RETRY_INTERVAL))
        }
        _ => None,
    };
    let retry_at = match RESIZE.next_try(tries, &pod.uid, now) {
        NextTry::GivenUp => None,
        next if let Some(due) = next.time().max(rest_ends).filter(|&due| now < due) => Some(due),
        _ => {
            originals.tries = Some(backoff::tried(tries, context.goal, now));
            return plan;
        }
    };
    let given_up =
        if retry_at.is_none() { format!("; snug has given up after {} retries", RESIZE.most) } else { String::new() };
    let state = match setback {
        Setback::NoEffect(attempt) if (attempt.at..later_by(attempt.at, SEND_TIMEOUT)).contains(&now) => {
            let state = PodState::Resizing("its spec does not show the resize yet".into());
            return PodPlan { recheck: Some(later_by(attempt.at, SEND_TIMEOUT)), ..PodPlan::new(pod, state) };
        }
        Setback::NoEffect(_) => PodState::Contested(format!(
            "its resize was accepted and had no effect, so an admission webhook on pods/resize may be changing it{given_up}"
        )),
        Setback::Undone { by, .. } => PodState::Contested(format!("{by:.100} has undone its resize{given_up}")),
        Setback::Failed(failure) => {
            let obstacle = failure::obstacle(failure);
            PodState::Obstructed(obstacle.kind.because(format!("{}{given_up}", failure.message)))
        }
    };
    PodPlan { deadline: retry_at, recheck: retry_at, ..PodPlan::new(pod, state) }
}

fn find<'a>(
    context: &Context<'_>,
    pod: &'a RunningPod,
    record: &Originals,
    attempt: Option<&'a Attempt>,
) -> Option<Setback<'a>> {
    let steady = originals::steady(pod).sizes();
    let by_hand = context.workload.resizes_by_hand(pod);
    let last_set = attempt.filter(|attempt| attempt.failure.is_none()).map_or(&record.applied, |attempt| &attempt.to);
    let current = if attempt.is_some_and(|attempt| attempt.failure.is_none()) { pod.spec.sizes() } else { steady };
    let is_changed = differences(last_set, &current).any(|change| {
        change.from.is_some()
            && !by_hand
                .iter()
                .any(|resize| resize.owner.container == *change.container && resize.owner.field == change.field)
    });
    let undoer = pod.outside_resizes.iter().find(|resize| is_undoing(pod, resize));
    match (attempt, undoer) {
        (Some(Attempt { failure: Some(failure), .. }), _) => Some(Setback::Failed(failure)),
        _ if !is_changed => None,
        (_, Some(resize)) => Some(Setback::Undone { by: &resize.owner.manager, at: Some(resize.at) }),
        (Some(attempt), None) => Some(Setback::NoEffect(attempt)),
        (None, None) => Some(Setback::Undone { by: "someone", at: None }),
    }
}
