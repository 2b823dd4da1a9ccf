//! Evicts a Pod that is down at the wrong size. The eviction waits for no rollout and no other replica, since this Pod
//! may be what they are waiting for.
//!
//! A resize cannot cure a Pod that crash-loops on OOM: while its container is down, the Pod's own cgroup keeps the old
//! limit, whatever its status says.

use jiff::SignedDuration;

use super::context::Context;
use super::plan::{Action, PodPlan, PodsPlan, Wait};
use super::state::{Blocker, PodState};
use super::{gates, proof, replace, rescue};
use crate::api::delivery::PodRef;
use crate::index::originals::{enforced, raises_memory_limit};
use crate::model::pod::Pod;
use crate::model::running::RunningPod;
use crate::model::time::{earliest, later_by};
use crate::model::updates::AllowedOperations;
use crate::model::workload::WorkloadKind;
use crate::reconcile::inputs::InputRequest;
use crate::settings::Method;
use crate::sizing::obstacle::ObstacleKind;

/// How long a Pod that is off target may stay unready before it counts as down.
const UNREADY_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);

pub fn evict(
    context: &Context<'_>,
    plan: &mut PodsPlan<'_>,
    wanted_template: Option<&Pod>,
) -> Result<(), InputRequest> {
    let workload = context.workload;
    let may_evict = !workload.kind().is_batch() && workload.allowed_operations() >= AllowedOperations::EvictIfDown;
    if context.hold.is_some() || context.settings.method == Method::Deferred || !may_evict {
        return Ok(());
    }
    let is_broken = plan.may_be_broken_by_size();
    for index in 0..plan.pods.len() {
        let pod = &mut plan.pods[index];
        let Some((replacement, is_due)) = replacement_for_unready(context, pod, wanted_template, is_broken) else {
            continue;
        };
        let is_due = is_due && replacement.sizes() != enforced(pod.pod);
        let down_at = later_by(pod.pod.since.unwrap_or(context.now()), UNREADY_TIMEOUT);
        let cause = if let Some(name) = starved_container(pod.pod, &replacement) {
            format!(
                "container {name} keeps being OOM-killed at its old limit, and \
                 only a new Pod can get the higher one"
            )
        } else if is_due && (down_at <= context.now() || (is_broken && pod.pod.restarts() > 0)) {
            "the Pod is not at the target size, and does not become ready".into()
        } else {
            pod.recheck = earliest(pod.recheck, is_due.then_some(down_at));
            continue;
        };
        pod.state = PodState::Down(cause);
        pod.restart = None;
        if let Err(wait) = evict_one(context, plan, index, &replacement)? {
            plan.pods[index].block(wait);
        }
    }
    Ok(())
}

/// Finds what would replace an unready Pod, and whether the apply method would replace it anyway.
fn replacement_for_unready(
    context: &Context<'_>,
    plan: &PodPlan<'_>,
    wanted_template: Option<&Pod>,
    is_broken: bool,
) -> Option<(Pod, bool)> {
    let workload = context.workload;
    if plan.pod.ready || plan.step.is_some() || plan.state.is_down() {
        return None;
    }
    match wanted_template {
        None if plan.state != PodState::Outgoing => {
            let is_not_running = matches!(plan.state, PodState::ContainerDown(_) | PodState::Unscheduled);
            let cannot_resize = is_not_running && context.falls_back(ObstacleKind::NotApplied);
            Some((proof::replacement_for(context, plan.pod), cannot_resize || replace::is_candidate(context, plan)))
        }
        // A StatefulSet is the only controller that waits for a broken Pod to be ready before it rolls a patch out.
        Some(wanted) if *workload.kind() == WorkloadKind::StatefulSet && *wanted == workload.object.template => {
            let replacement = plan.pod.spec.with_sizes(&workload.defaulted(wanted).sizes());
            Some((replacement, context.target.in_template && is_broken))
        }
        _ => None,
    }
}

fn evict_one(
    context: &Context<'_>,
    plan: &mut PodsPlan<'_>,
    index: usize,
    replacement: &Pod,
) -> Result<Result<(), Wait>, InputRequest> {
    let pod = plan.pods[index].pod;
    if let Err(wait) = check(context, plan, pod, replacement) {
        return Ok(Err(wait));
    }
    let evicted = PodRef::from_pod(pod);
    let outcome = gates::precheck(context, plan, Some(&evicted))?;
    if outcome.is_ok() {
        rescue::record(context, plan, index, Action::Evict(evicted));
    }
    Ok(outcome)
}

fn check(context: &Context<'_>, plan: &mut PodsPlan<'_>, pod: &RunningPod, replacement: &Pod) -> Result<(), Wait> {
    gates::pod_may_stop(pod, context.now())?;
    if plan.delivery.rescues > context.workload.replicas().max(1) {
        plan.delivery.breaker = Some("snug evicted Pods that were down, and they came back no better".into());
    }
    gates::any_disruption(context, plan)?;
    if plan.has_unseen_disruption() {
        return Err(Blocker::EarlierDisruption.into());
    }
    gates::target_has_propagated(context, plan)?;
    let recheck = later_by(context.now(), proof::ROOM_RECHECK_INTERVAL);
    proof::would_fit(context, pod, replacement).map_err(|no_room| no_room.until(recheck))
}

/// Names a container that is down after an OOM kill, not for the first time, and would get a higher limit.
fn starved_container<'a>(pod: &'a RunningPod, replacement: &Pod) -> Option<&'a String> {
    let sizes = enforced(pod);
    let down = pod.statuses.iter().filter(|status| status.is_down_by_oom() && status.restarts > 0);
    down.map(|status| &status.name).find(|&name| {
        let before_and_after = sizes.get(name).zip(replacement.container(name));
        before_and_after.is_some_and(|(before, after)| raises_memory_limit(before, &after.resources))
    })
}
