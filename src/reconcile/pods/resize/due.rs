//! Works out what a running Pod is due, leaving aside any resize that it has had.

use crate::api::pod_records::Boost;
use crate::api::target::Target;
use crate::index::OwnPod;
use crate::index::originals::{self, raises_memory_limit};
use crate::model::heap::Heap;
use crate::model::pod::{Container, Pod};
use crate::model::quantity::Quantity;
use crate::model::reason::Code;
use crate::model::resources::{Field, Resource, Resources, Sizes, describe_changes};
use crate::model::running::RunningPod;
use crate::model::workload::WorkloadKind;
use crate::reconcile::pods::context::Context;
use crate::reconcile::pods::relief;
use crate::reconcile::pods::state::PodState;
use crate::settings::Method;
use crate::sizing::in_place::{InPlace, keeping};
use crate::sizing::obstacle::{Obstacle, ObstacleKind};
use crate::sizing::size;

pub enum Due {
    Resize(Sizes),
    /// A resize that restarts a container, and the obstacle that says so.
    Restart(Sizes, Obstacle),
    Stay(PodState),
}

/// Also returns the Pod that the answer leads to, which a memory limit may keep it short of.
pub fn find(context: &Context<'_>, own: OwnPod<'_>, original: &Pod, boost: Option<&Boost>) -> (Due, Option<Pod>) {
    if let Some(step) = relief::next_step(context, own.pod, &in_place(context, own.pod)) {
        let sizes = step.sizes();
        let due = if sizes == own.pod.spec.sizes() {
            Due::Stay(state_at_right_spec(own.pod))
        } else if relief::within_quota(context, &own.pod.spec, &step) != step {
            let why = "going back to the template's size needs more than the Pod's ResourceQuota has left";
            Due::Stay(PodState::ShortOfQuota(Code::QuotaHeadroom.because(why)))
        } else {
            Due::Resize(sizes)
        };
        return (due, Some(step));
    }
    let by_hand = context.workload.resizes_by_hand(own.pod);
    let left_alone = by_hand.first().map(|resize| PodState::ResizedByHand(resize.owner.manager.clone()));
    match (wanted(context, own, original, boost), left_alone) {
        (Err(state), Some(left_alone))
            if context.target.is_baseline() && state.has_arrived() && !is_as_created(context, own.pod) =>
        {
            (Due::Stay(left_alone), None)
        }
        // A Pod with its owner's values in its spec is restored, whether or not it can run.
        (Err(PodState::Unscheduled), _) if context.target.is_baseline() => (Due::Stay(PodState::AtTarget), None),
        (Err(state), _) => (Due::Stay(state), None),
        (Ok(wanted), None) => (way_to(context, own.pod, &wanted), Some(wanted)),
        // The other resource is still sized, but only in place, since a replacement would lose the resize by hand.
        (Ok(wanted), Some(left_alone)) => {
            let resources = by_hand.iter().map(|resize| resize.owner.field.1);
            let fields: Vec<Field> = resources.flat_map(|resource| [resource.request(), resource.limit()]).collect();
            let wanted = keeping(&wanted, &fields, &own.pod.spec);
            match way_to(context, own.pod, &wanted) {
                resize @ Due::Resize(_) => (resize, Some(wanted)),
                _ => (Due::Stay(left_alone), None),
            }
        }
    }
}

fn is_as_created(context: &Context<'_>, pod: &RunningPod) -> bool {
    originals::as_created(pod, context.workload.object).sizes() == originals::steady(pod).sizes()
}

/// The rules for resizing this Pod with no restart.
pub fn in_place<'a>(context: &Context<'a>, pod: &RunningPod) -> InPlace<'a> {
    let rules = InPlace::without_restart(context.workload.resize_support(), context.constraints);
    InPlace { usage: context.usage_of(pod), target: pod.node.as_ref().map(|_| context.target), ..rules }
}

/// The state of a Pod whose spec is what it should be.
pub fn state_at_right_spec(pod: &RunningPod) -> PodState {
    if originals::boost_on(pod).is_some() {
        PodState::Boosted
    } else if pod.node.is_none() && pod.statuses.is_empty() {
        PodState::Unscheduled
    } else if pod.is_confirmed() {
        PodState::AtTarget
    } else {
        PodState::Resizing("its status does not show the resources in its spec yet".into())
    }
}

/// Returns the Pod as it should be, or the state of a Pod that is to stay as it is.
fn wanted(context: &Context<'_>, own: OwnPod<'_>, original: &Pod, boost: Option<&Boost>) -> Result<Pod, PodState> {
    let OwnPod { pod, outgoing } = own;
    if outgoing {
        return Err(PodState::Outgoing);
    }
    let steady = originals::unboosted(&pod.spec, boost);
    let mut sized = size(original, context.target, context.constraints, Some(&steady));
    let safe = |sized: Pod| {
        relief::within_room(context, original, &relief::above_floors(context, original, &sized), pod.node.as_ref())
    };
    let wanted = match sized.pod.map(safe) {
        Some(wanted) if steady.differs_from(&wanted) => wanted,
        _ if has_no_named_container(context.target, pod)
            && let Some(why) = sized.reasons.pop() =>
        {
            return Err(PodState::MissingContainers(why));
        }
        None if let Some(why) = sized.reasons.pop() => return Err(PodState::Unsizable(why)),
        _ if let Some(why) = &sized.quota_headroom => {
            return Err(PodState::ShortOfQuota(why.clone()));
        }
        _ => return Err(state_at_right_spec(pod)),
    };
    let wanted = if *context.workload.kind() == WorkloadKind::Group { only_raises(&steady, &wanted) } else { wanted };
    if !steady.differs_from(&wanted) {
        return Err(PodState::RunKeepsItsSize);
    }
    let has_drifted =
        steady.containers.iter().zip(&wanted.containers).any(|(now, then)| has_drifted(context, now, then));
    if !has_drifted && context.target.request.is_none() {
        return Err(PodState::WithinThreshold);
    }
    if let Some(hold) = context.hold {
        return Err(PodState::Held(hold.clone()));
    }
    match context.method() {
        Method::Deferred => Err(PodState::Deferred),
        Method::Recreate if boost.is_some() => Err(PodState::AwaitingBoostEnd),
        // The boost could never end if that made the Pod Guaranteed.
        _ if boost.is_some() => with_raised_memory(&pod.spec, &wanted)
            .filter(|raised| originals::unboosted(raised, boost).qos() == steady.qos())
            .ok_or(PodState::AwaitingBoostEnd),
        _ => Ok(wanted),
    }
}

/// Takes only the raises from a change, because a run that is cut may never finish.
fn only_raises(current: &Pod, wanted: &Pod) -> Pod {
    let mut pod = current.clone();
    for (now, then) in pod.containers.iter_mut().zip(&wanted.containers) {
        let is_raise = |field: Field| {
            then.resources[field].is_some() && field.exceeds(then.resources[field], now.resources[field])
        };
        now.resources =
            Resources::from_fn(|field| if is_raise(field) { then.resources[field] } else { now.resources[field] });
    }
    pod
}

fn has_no_named_container(target: &Target, pod: &RunningPod) -> bool {
    !target.containers.is_empty() && pod.spec.long_running().all(|c| !target.containers.contains_key(&c.name))
}

/// Whether a container is further from what it should be than the drift thresholds allow, or is under a bump-up or its load.
fn has_drifted(context: &Context<'_>, now: &Container, then: &Container) -> bool {
    let drift = context.settings.drift;
    let is_far = |size: fn(Heap) -> Quantity| drift.memory.is_exceeded(now.heap().map(size), then.heap().map(size));
    let is_held_back = now
        .short_ceilings(then)
        .any(|(has, next)| drift[has.kind.resource()].is_exceeded(Some(has.value()), Some(next.value())));
    if is_held_back || (now.changes_heap(then) && (is_far(|heap| heap.xms) || is_far(|heap| heap.xmx))) {
        return true;
    }
    let floor = context.target.floors.get(&now.name).copied().unwrap_or_default();
    Field::ALL.into_iter().any(|field| {
        let is_under_floor = now.resources[field].zip(floor[field]).is_some_and(|(has, least)| has < least);
        let follows_load = context.target.raises_at_once
            && field == Resource::Cpu.request()
            && then.resources[field] > now.resources[field];
        is_under_floor || follows_load || drift[field.1].is_exceeded(now.resources[field], then.resources[field])
    })
}

/// Chooses between a resize, a resize with a restart, and staying, for a Pod that is not as it should be.
fn way_to(context: &Context<'_>, pod: &RunningPod, wanted: &Pod) -> Due {
    let current = &pod.spec;
    let rules = in_place(context, pod);
    let obstacle = rules.obstacle(current, wanted);
    let method = context.method();
    if method == Method::Recreate {
        return Due::Stay(match obstacle {
            Some(obstacle) if matches!(obstacle.kind, ObstacleKind::MemoryInUse | ObstacleKind::HeapDrift) => {
                PodState::Obstructed(obstacle)
            }
            Some(obstacle) if obstacle.kind == ObstacleKind::RuntimeCeiling && current.sizes() == wanted.sizes() => {
                PodState::Obstructed(obstacle)
            }
            _ => PodState::NeedsReplacement(describe_changes(&current.sizes(), &wanted.sizes())),
        });
    }
    let reachable = if context.guard.reverting {
        let lifted = relief::with_limits_lifted(context, pod, wanted.clone());
        relief::first_step(&rules, pod, &relief::assured(pod), &lifted)
            .map_or_else(|| rules.toward(current, &lifted), |step| step.sizes())
    } else if context.is_ahead_of_a_kill() && lacks_a_bumped_limit(context.target, current) {
        // The limit goes first, since the request may have to wait for room on the node.
        let first = relief::first_step(&rules, pod, &relief::assured(pod), wanted);
        first.map_or_else(|| rules.toward(current, wanted), |step| step.sizes())
    } else {
        rules.toward(current, wanted)
    };
    let can_move = reachable != current.sizes();
    match obstacle {
        Some(obstacle) if !can_move && (obstacle.kind != ObstacleKind::RestartRequired || method == Method::Hybrid) => {
            Due::Stay(PodState::Obstructed(obstacle))
        }
        // A Pod may never start, and a restore does not wait for that.
        _ if can_move && pod.starting && context.target.is_baseline() => Due::Resize(reachable),
        _ if let Some(down) = container_down(pod, wanted) => Due::Stay(PodState::ContainerDown(down.clone())),
        _ if can_move => Due::Resize(reachable),
        Some(obstacle) => Due::Restart(wanted.sizes(), obstacle),
        None => {
            let obstacle = ObstacleKind::LimitRange
                .because("the resize has to be made in parts, and no part of the change is valid on its own");
            Due::Stay(PodState::Obstructed(obstacle))
        }
    }
}

fn lacks_a_bumped_limit(target: &Target, pod: &Pod) -> bool {
    pod.containers.iter().any(|Container { name, resources, .. }| {
        target
            .floors
            .get(name)
            .is_some_and(|floor| floor.limits.memory.is_some() && raises_memory_limit(resources, floor))
    })
}

/// Takes only the raises of memory limits from a change, because a boosted Pod cannot wait for those.
fn with_raised_memory(current: &Pod, wanted: &Pod) -> Option<Pod> {
    let mut pod = current.clone();
    for (now, then) in pod.containers.iter_mut().zip(&wanted.containers) {
        if raises_memory_limit(&now.resources, &then.resources) {
            // An unset request counts as less than any other.
            now.resources.requests.memory = now.resources.requests.memory.max(then.resources.requests.memory);
            now.resources.limits.memory = then.resources.limits.memory;
        }
    }
    (pod != *current).then_some(pod)
}

/// Names a container that a resize should wait for. A resize misses the Pod's own cgroup while a container is down, and
/// then misleads: <https://github.com/kubernetes/kubernetes/issues/138760>. More memory after an OOM kill is sent
/// anyway.
fn container_down<'a>(pod: &'a RunningPod, wanted: &Pod) -> Option<&'a String> {
    let answers_a_kill = pod.spec.containers.iter().zip(&wanted.containers).any(|(now, then)| {
        let gains = raises_memory_limit(&now.resources, &then.resources)
            || then.resources.requests.memory > now.resources.requests.memory;
        gains && pod.status(&now.name).is_some_and(|status| status.is_down_by_oom())
    });
    if answers_a_kill { None } else { pod.down().map(|status| &status.name) }
}
