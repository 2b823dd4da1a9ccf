//! Replaces a Pod that is down at a size that has done harm, where a resize has not cured it. Such a Pod serves nobody
//! and no controller would replace it, so no hold, open breaker or disruption budget stops this. Its replacement must be better off and must fit, and
//! rescues are counted, rate-limited and made one at a time.

use super::context::Context;
use super::plan::{Action, PlannedDisruption, PodPlan, PodsPlan, Wait};
use super::state::{Blocker, Hold, PodState};
use super::{circuit_breaker, gates, proof, relief};
use crate::api::delivery::{DisruptionKind, PodRef};
use crate::index::originals;
use crate::model::container_status::Creation;
use crate::model::pod::{Pod, Role};
use crate::model::running::RunningPod;
use crate::model::start;
use crate::model::time::later_by;
use crate::model::updates::AllowedOperations;
use crate::model::workload::WorkloadKind;
use crate::reconcile::inputs::{InputRequest, PrecheckFailure};

/// Rescues stop once each replica has had this many for one target, since something else must then be sizing its Pods.
const MAX_RESCUES_PER_REPLICA: u32 = 3;

pub fn next_pod(context: &Context<'_>, plan: &mut PodsPlan<'_>) -> Result<(), InputRequest> {
    if context.workload.allowed_operations() < AllowedOperations::EvictIfDown {
        return Ok(());
    }
    evict_one_for_a_recount(context, plan);
    for index in 0..plan.pods.len() {
        let pod = plan.pods[index].pod;
        let Some(cause) = why_down(context, &plan.pods[index]) else { continue };
        let Some(replacement) = better_replacement(context, pod) else { continue };
        plan.pods[index].state = PodState::Down(cause.into());
        plan.pods[index].restart = None;
        let outcome = match check(context, plan, pod, &replacement) {
            Ok(()) => end(context, plan, index)?,
            Err(wait) => Err(wait),
        };
        if let Err(wait) = outcome {
            plan.pods[index].block(wait);
        }
    }
    Ok(())
}

/// A quota is recounted when a Pod is deleted or its containers' status changes, and a Pod with no node has no such
/// status. So where those give quota back, one of them is left to be evicted after the others are resized.
fn evict_one_for_a_recount(context: &Context<'_>, plan: &mut PodsPlan<'_>) {
    if !context.target.budget.as_ref().is_some_and(|budget| budget.reclaims) {
        return;
    }
    let is_owed = |pod: &RunningPod| {
        pod.node.is_none() && relief::owed(context, pod).is_some() && better_replacement(context, pod).is_some()
    };
    if let Some(first) = plan.pods.iter_mut().find(|plan| is_owed(plan.pod)) {
        *first = PodPlan::new(first.pod, PodState::Unscheduled);
    }
}

/// Says why the Pod has to be replaced, if it is down and no resize is on its way to it.
fn why_down(context: &Context<'_>, plan: &PodPlan<'_>) -> Option<&'static str> {
    let pod = plan.pod;
    if pod.ready || plan.step.is_some() || plan.state == PodState::RateLimited {
        return None;
    }
    if pod.node.is_none() {
        return relief::owed(context, pod)
            .map(|_| "the Pod has no node, and still asks for a size that snug has taken back");
    }
    let is_stuck = pod.statuses.iter().any(|status| {
        let has_floor = context.guard.floors.iter().any(|floor| floor.container == status.name);
        let never_runs = status.creation == Some(Creation::Refused)
            || start::fails_at(pod, status, u32::MAX).is_some_and(|at| at <= context.now());
        has_floor
            && ((status.is_down() && status.restarts > 0)
                || (never_runs && !matches!(plan.state, PodState::Resizing(_))))
    });
    let has_old_heap = || {
        let replacement = proof::replacement_for(context, pod);
        let has_old_ceiling = pod.spec.containers.iter().zip(&replacement.containers).any(|(now, then)| {
            now.launch.tunables.iter().zip(&then.launch.tunables).any(|(now, then)| now.value() < then.value())
        });
        has_old_ceiling || (!pod.spec.heaps().is_empty() && pod.spec.heaps() != replacement.heaps())
    };
    let has_failed_init = || {
        let original = originals::before_snug(pod, context.workload.object);
        let mut inits = original.containers.iter().zip(&pod.spec.containers).filter(|(_, now)| now.role == Role::Init);
        inits.any(|(before, now)| {
            context
                .guard
                .floors
                .iter()
                .any(|floor| floor.container == now.name && floor.bars(&before.resources, &now.resources))
        })
    };
    (is_stuck && (relief::may_be_below_a_floor(context, pod) || has_old_heap() || has_failed_init()))
        .then_some("the Pod is down at a size that snug has taken back, and only a new Pod can get a working size")
}

/// Finds what would replace the Pod, unless that would be owed relief too.
fn better_replacement(context: &Context<'_>, pod: &RunningPod) -> Option<Pod> {
    let workload = context.workload;
    let original = workload.defaulted(&originals::before_snug(pod, workload.object));
    let is_sized = !matches!(context.hold, Some(Hold::Suspended(_) | Hold::ReliefOnly(_)))
        && (!context.target.in_template || context.target.bridging);
    // A ReplicaSet or a Job keeps the template that it was made with, and snug may have patched that.
    let is_outgoing = workload.pods().iter().any(|own| own.outgoing && own.pod.uid == pod.uid);
    let keeps_its_template =
        workload.kind().is_batch() || (is_outgoing && *workload.kind() == WorkloadKind::Deployment);
    let replacement = if is_sized {
        proof::replacement_for(context, pod)
    } else if workload.object.record.is_none() && !context.target.in_template {
        original.clone()
    } else if keeps_its_template || relief::is_owed_to_template(context) {
        return None;
    } else {
        pod.spec.with_sizes(&workload.defaulted(&workload.object.template).sizes())
    };
    (relief::above_floors(context, &original, &replacement) == replacement).then_some(replacement)
}

fn check(context: &Context<'_>, plan: &PodsPlan<'_>, pod: &RunningPod, replacement: &Pod) -> Result<(), Wait> {
    if plan.delivery.rescues >= context.workload.replicas().max(1).saturating_mul(MAX_RESCUES_PER_REPLICA) {
        return Err(
            Blocker::BreakerOpen("snug evicted Pods that were down, and they came back no better".into()).into()
        );
    }
    gates::no_setback(context, plan)?;
    if plan.has_unseen_disruption() {
        return Err(Blocker::EarlierDisruption.into());
    }
    if pod.node.is_none()
        && plan.pods.iter().any(|other| other.resizes_to().is_some() || other.state == PodState::RateLimited)
    {
        return Err(Blocker::ResizesFirst.into());
    }
    gates::target_has_propagated(context, plan)?;
    // A Pod with no node has nothing to lose.
    if pod.node.is_none() {
        return Ok(());
    }
    let recheck = later_by(context.now(), proof::ROOM_RECHECK_INTERVAL);
    proof::rescue_would_fit(context, pod, replacement).map_err(|no_room| no_room.until(recheck))
}

fn end(context: &Context<'_>, plan: &mut PodsPlan<'_>, index: usize) -> Result<Result<(), Wait>, InputRequest> {
    let pod = PodRef::from_pod(plan.pods[index].pod);
    let action = match gates::precheck(context, plan, Some(&pod))? {
        // With no webhook, the replacement gets its template.
        Ok(()) | Err(Wait { blocker: Blocker::Precheck(PrecheckFailure::WebhookUnreachable(_)), .. }) => {
            Action::Evict(pod.clone())
        }
        // A budget counts ready Pods, so it loses nothing by this one.
        Err(Wait { blocker: Blocker::Precheck(PrecheckFailure::DisruptionBudget), .. }) => Action::Expire(pod.clone()),
        Err(wait) => return Ok(Err(wait)),
    };
    record(context, plan, index, action);
    Ok(Ok(()))
}

/// Puts the end of a Pod that is down on record, and plans it.
pub fn record(context: &Context<'_>, plan: &mut PodsPlan<'_>, index: usize, action: Action) {
    let pod = PodRef::from_pod(plan.pods[index].pod);
    plan.disrupts = true;
    plan.delivery.rescues += 1;
    circuit_breaker::record(plan, DisruptionKind::Rescue, Some(pod.clone()), context.workload.object, context.now());
    plan.disruption = Some(PlannedDisruption { action, pod: Some(pod.name), cause: plan.pods[index].state.clone() });
}
