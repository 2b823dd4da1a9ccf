//! The gates that a disruption must pass. Each returns the [`Blocker`] that holds it back.
//!
//! A new gate goes in [`pod_may_stop`] if it is about one Pod, and in [`any_disruption`] if it is about the workload.
//! A gate that a crash-looping Pod may skip goes in [`routine_disruption`]. Each gate's `Blocker` is declared in
//! `state` and worded in `status::reasons`.

use jiff::{SignedDuration, Timestamp};

use super::circuit_breaker;
use super::context::Context;
use super::plan::{PodPlan, PodsPlan, Wait};
use super::state::{Blocker, PodState};
use crate::api::delivery::PodRef;
use crate::model::running::RunningPod;
use crate::model::time::later_by;
use crate::model::updates::Strategy;
use crate::reconcile::backoff::NextTry;
use crate::reconcile::inputs::InputRequest;
use crate::sizing::obstacle::ObstacleKind;

/// How long every webhook replica is given to learn of a new target. Stored times drop up to a second of it.
const TARGET_PROPAGATION_DELAY: SignedDuration = SignedDuration::from_secs(3);

/// Checks what holds back every disruption of running Pods, even the eviction of a crash-looping one.
pub fn any_disruption(context: &Context<'_>, plan: &PodsPlan<'_>) -> Result<(), Wait> {
    if let Some(why) = &plan.delivery.breaker {
        return Err(Blocker::BreakerOpen(why.clone()).into());
    }
    no_setback(context, plan)?;
    if context.workload.object.updates.paused {
        return Err(Blocker::RolloutPaused(context.workload.kind().clone()).into());
    }
    Ok(())
}

pub fn no_setback(context: &Context<'_>, plan: &PodsPlan<'_>) -> Result<(), Wait> {
    circuit_breaker::check_setbacks(&plan.delivery, context.workload.object, context.now())
}

/// Checks that snug is not replacing the same Pods over and over.
pub fn no_repetition(context: &Context<'_>, plan: &PodsPlan<'_>) -> Result<(), Wait> {
    match circuit_breaker::next_replacement(plan, context.workload.object, context.now()) {
        NextTry::Now => Ok(()),
        NextTry::At(due) => Err(Blocker::ReplacedBefore(due).until(due)),
        NextTry::GivenUp => {
            Err(Blocker::BreakerOpen("replacing Pods has not kept them at the target size".into()).into())
        }
    }
}

/// Checks that it is this disruption's turn. `supersedes` lets it replace a rollout that has broken the workload.
pub fn routine_disruption(context: &Context<'_>, plan: &PodsPlan<'_>, supersedes: bool) -> Result<(), Wait> {
    any_disruption(context, plan)?;
    let delivery = &plan.delivery;
    if delivery.pending.as_ref().is_some_and(|pending| !supersedes || pending.target == delivery.target) {
        return Err(Blocker::EarlierDisruption.into());
    }
    no_repetition(context, plan)?;
    if context.workload.object.updates.under_way && !supersedes {
        return Err(Blocker::RolloutUnderWay.into());
    }
    let goes_first = |pod: &PodPlan<'_>| {
        pod.step.is_some() || matches!(pod.state, PodState::Resizing(_)) || pod.state.waits_for_a_limiter()
    };
    if plan.pods.iter().any(goes_first) {
        return Err(Blocker::ResizesFirst.into());
    }
    target_has_propagated(context, plan)
}

pub fn target_has_propagated(context: &Context<'_>, plan: &PodsPlan<'_>) -> Result<(), Wait> {
    let propagated = later_by(plan.delivery.since.0, TARGET_PROPAGATION_DELAY);
    if context.now() < propagated { Err(Blocker::TargetIsNew.until(propagated)) } else { Ok(()) }
}

pub fn all_replicas_available(context: &Context<'_>, plan: &PodsPlan<'_>) -> Result<(), Wait> {
    let workload = context.workload.object;
    let min_ready = workload.updates.min_ready;
    let ready: Vec<&RunningPod> = plan.running_pods().filter(|pod| pod.ready).collect();
    let last_available_at = ready.iter().filter_map(|pod| pod.since).max().map(|since| later_by(since, min_ready));
    let not_before = last_available_at.filter(|&time| min_ready.is_positive() && context.now() < time);
    if ready.len() >= (workload.replicas as usize).max(plan.pods.len()) && not_before.is_none() {
        return Ok(());
    }
    Err(Wait { blocker: Blocker::ReplicasUnavailable, recheck: not_before })
}

/// Checks one Pod that a disruption of any kind would stop.
pub fn pod_may_stop(pod: &RunningPod, now: Timestamp) -> Result<(), Blocker> {
    match pod.protected_by {
        Some(annotation) if pod.protected_until.is_none_or(|until| now < until) => {
            Err(Blocker::Protected { pod: pod.name.clone(), annotation })
        }
        _ => Ok(()),
    }
}

/// Checks every Pod, because a rollout stops them all.
pub fn every_pod_may_stop(plan: &PodsPlan<'_>, now: Timestamp) -> Result<(), Blocker> {
    plan.running_pods().try_for_each(|pod| pod_may_stop(pod, now))?;
    memory_fits_every_pod(plan)
}

pub fn memory_fits_every_pod(plan: &PodsPlan<'_>) -> Result<(), Blocker> {
    let mut obstacles = plan.pods.iter().filter_map(|pod| pod.state.obstacle());
    match obstacles.find(|obstacle| obstacle.kind == ObstacleKind::MemoryInUse) {
        Some(in_use) => Err(Blocker::MemoryInUse(in_use.clone())),
        None => Ok(()),
    }
}

/// Checks that a rollout would leave the workload a ready Pod throughout.
pub fn rollout_keeps_a_pod(context: &Context<'_>) -> Result<(), Blocker> {
    let workload = context.workload.object;
    let why = match workload.updates.strategy {
        Strategy::Recreate => "the workload's update strategy, Recreate, stops every Pod first".into(),
        Strategy::Rolling { max_unavailable, .. } if max_unavailable >= workload.replicas => {
            "the workload's maxUnavailable lets a rollout stop its only ready Pods first".into()
        }
        _ if let Some(claim) = claim_in_the_way_of_a_surge(context) => {
            format!("a surge Pod on another node could not mount {claim}")
        }
        _ => return Ok(()),
    };
    Err(Blocker::WouldCauseDowntime(why))
}

pub fn claim_in_the_way_of_a_surge<'a>(context: &Context<'a>) -> Option<&'a String> {
    if context.must_surge() { context.workload.exclusive_claim() } else { None }
}

/// The most pre-checks that one reconcile asks for.
const MAX_PRECHECKS: usize = 3;

/// The last gate, and the only one that takes calls: the limiter, the webhook and any PodDisruptionBudget. The outer
/// error asks the applier to make those calls. A disruption that passes has to be made, since it spends a token.
pub fn precheck(
    context: &Context<'_>,
    plan: &mut PodsPlan<'_>,
    pod: Option<&PodRef>,
) -> Result<Result<(), Wait>, InputRequest> {
    let made = &context.inputs.prechecks;
    // A workload's Pods share their budget, so once a few have been refused, the last speaks for the rest.
    let for_the_rest = made.get(MAX_PRECHECKS - 1).filter(|last| last.outcome.is_err());
    let known = made.iter().find(|precheck| precheck.pod.as_ref() == pod).or(for_the_rest);
    let outcome = known.ok_or_else(|| InputRequest::Precheck(pod.cloned()))?.outcome.clone();
    plan.disrupts = outcome.is_ok();
    Ok(outcome.map_err(|failed| Blocker::Precheck(failed.cause).until(failed.retry_at)))
}
