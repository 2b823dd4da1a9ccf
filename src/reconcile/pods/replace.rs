//! Picks the next Pod to disrupt and the gentlest way to do it, and says what holds the others back.

use jiff::{SignedDuration, Timestamp};

use super::context::Context;
use super::plan::{Action, PlannedDisruption, PodPlan, PodsPlan, Wait};
use super::state::{Blocker, PodState};
use super::{circuit_breaker, gates, proof};
use crate::api::delivery::{DisruptionKind, PodRef};
use crate::api::pod_records::Attempt;
use crate::index::originals;
use crate::model::resources::Resource;
use crate::model::running::RunningPod;
use crate::model::time::{later_by, stored};
use crate::model::updates::{AllowedOperations, Strategy};
use crate::reconcile::inputs::InputRequest;
use crate::settings::Method;
use crate::sizing::obstacle::ObstacleKind;

/// The longest that a restart and another workload's disruption wait for each other.
const RESTART_TURN_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// How often to look again at a wait for room or for another workload, whose end requeues nothing.
const RECHECK_INTERVAL: SignedDuration = SignedDuration::from_secs(5);

/// Disrupts the first Pod that needs it and passes every gate.
pub fn next_pod(context: &Context<'_>, plan: &mut PodsPlan<'_>) -> Result<(), InputRequest> {
    let queue: Vec<usize> = (0..plan.pods.len()).filter(|&index| is_candidate(context, &plan.pods[index])).collect();
    let mut workload_wait = gates::routine_disruption(context, plan, false).err();
    for index in queue {
        let checked = match (choose_disruption(context, plan, &plan.pods[index]), &workload_wait) {
            // A Pod's own lasting blocker is reported in place of the workload's temporary wait.
            (Err(blocker), _) => Err(blocker.into()),
            (Ok(_), Some(wait)) => Err(wait.clone()),
            (Ok(kind), None) => check_pod(context, plan, plan.pods[index].pod, kind).map(|()| kind),
        };
        let kind = match checked {
            Ok(kind) => kind,
            Err(wait) => {
                plan.pods[index].block(wait);
                continue;
            }
        };
        let stopped_pod = (kind != DisruptionKind::Roll).then(|| PodRef::from_pod(plan.pods[index].pod));
        match gates::precheck(context, plan, stopped_pod.as_ref())? {
            Ok(()) => {
                circuit_breaker::record(plan, kind, stopped_pod, context.workload.object, context.now());
                disrupt(plan, index, kind, context.now());
                workload_wait = Some(Blocker::EarlierDisruption.into());
            }
            Err(wait) => {
                plan.pods[index].block(wait.clone());
                workload_wait = Some(wait);
            }
        }
    }
    Ok(())
}

/// Whether the apply method calls for a disruption of this Pod.
pub fn is_candidate(context: &Context<'_>, pod: &PodPlan<'_>) -> bool {
    let needs_replacement = matches!(pod.state, PodState::NeedsReplacement(_)) || falls_back(context, pod);
    context.hold.is_none() && (needs_replacement || pod.restart.is_some())
}

fn falls_back(context: &Context<'_>, pod: &PodPlan<'_>) -> bool {
    pod.state.obstacle().is_some_and(|obstacle| {
        context.falls_back(obstacle.kind)
            && !(obstacle.kind == ObstacleKind::NoRoomOnNode && is_urgent_raise(context, pod.pod))
    })
}

/// Whether the resize that has found no room is to spare a Pod that is under load, which stopping it would not.
fn is_urgent_raise(context: &Context<'_>, pod: &RunningPod) -> bool {
    let failure = originals::record_on::<Attempt>(pod).ok().flatten().and_then(|attempt| attempt.failure);
    let is_for_memory = failure.is_some_and(|failure| failure.resource() == Some(Resource::Memory));
    (context.target.raises_at_once && !is_for_memory) || context.is_ahead_of_a_kill()
}

/// Chooses how the Pod would be disrupted, going only by what does not change from moment to moment.
fn choose_disruption(context: &Context<'_>, plan: &PodsPlan<'_>, pod: &PodPlan<'_>) -> Result<DisruptionKind, Blocker> {
    let Context { workload, settings, .. } = context;
    if workload.kind().is_batch() {
        return Err(Blocker::BatchPod);
    }
    gates::pod_may_stop(pod.pod, context.now())?;
    let is_only_pod = workload.object.replicas <= 1;
    let may_stop = !is_only_pod || settings.allow_downtime;
    let only_pod =
        || Blocker::WouldCauseDowntime("it is the workload's only Pod, and a second cannot be started first".into());
    if pod.restart.is_some() && may_stop {
        return Ok(DisruptionKind::Restart);
    }
    if pod.restart.is_some() && !falls_back(context, pod) {
        return Err(only_pod());
    }

    let prefers_roll =
        context.method() == Method::Immediate && workload.allowed_operations() >= AllowedOperations::Restart;
    if !prefers_roll && !is_only_pod {
        return Ok(DisruptionKind::Evict);
    }
    let roll = || gates::every_pod_may_stop(plan, context.now()).map(|()| DisruptionKind::Roll);
    match (can_roll(context), gates::rollout_keeps_a_pod(context)) {
        (Ok(()), Ok(())) => roll(),
        (Err(blocker), _) if prefers_roll => Err(blocker),
        (Ok(()), Err(downtime)) if !settings.allow_downtime => Err(downtime),
        (Ok(()), Err(_)) if prefers_roll && gates::claim_in_the_way_of_a_surge(context).is_none() => roll(),
        _ if may_stop => Ok(DisruptionKind::Evict),
        _ => Err(only_pod()),
    }
}

/// Checks that a rollout restart would replace every Pod.
fn can_roll(context: &Context<'_>) -> Result<(), Blocker> {
    if context.workload.allowed_operations() < AllowedOperations::Restart {
        return Err(Blocker::CannotRoll(
            "a rollout needs a change to the template, which snug may not make for this workload",
        ));
    }
    match context.workload.object.updates.strategy {
        Strategy::OnDelete => {
            Err(Blocker::CannotRoll("the workload's controller does not replace Pods for a new template"))
        }
        Strategy::Rolling { partition: 1.., .. } => {
            Err(Blocker::CannotRoll("the partition in the workload's update strategy keeps some Pods out of a rollout"))
        }
        Strategy::Rolling { .. } | Strategy::Recreate => Ok(()),
    }
}

/// Checks that the workload can spare the Pod now, and that the disruption would do any good.
fn check_pod(context: &Context<'_>, plan: &PodsPlan<'_>, pod: &RunningPod, kind: DisruptionKind) -> Result<(), Wait> {
    gates::all_replicas_available(context, plan)?;
    let now = context.now();
    let recheck_soon = |blocker: Blocker| blocker.until(later_by(now, RECHECK_INTERVAL));
    // A PodDisruptionBudget can span workloads, and learns of a restart only once the Pod is unready.
    let mut elsewhere = context.workload.neighbours().filter_map(|other| other.delivery()?.pending.as_ref());
    if elsewhere.any(|other| {
        [kind, other.kind].contains(&DisruptionKind::Restart) && now < later_by(other.at.0, RESTART_TURN_TIMEOUT)
    }) {
        return Err(recheck_soon(Blocker::RestartInNamespace));
    }
    if kind == DisruptionKind::Restart {
        return Ok(());
    }
    let replacement = proof::would_differ(context, pod)?;
    let fit = if kind == DisruptionKind::Roll {
        proof::rollout_would_fit(context, plan, |pod| proof::replacement_for(context, pod))
    } else {
        proof::would_fit(context, pod, &replacement)
    };
    fit.map_err(recheck_soon)
}

fn disrupt(plan: &mut PodsPlan<'_>, index: usize, kind: DisruptionKind, now: Timestamp) {
    let pod = &mut plan.pods[index];
    let cause = pod.state.clone();
    pod.state = PodState::BeingDisrupted(cause.clone().into());
    let action = match kind {
        DisruptionKind::Restart => {
            pod.step = pod.restart.take();
            return;
        }
        DisruptionKind::Roll => Action::Roll { restarted_at: stored(now).0.to_string() },
        _ => Action::Evict(PodRef::from_pod(pod.pod)),
    };
    plan.disruption = Some(PlannedDisruption { action, pod: Some(pod.pod.name.clone()), cause });
}
