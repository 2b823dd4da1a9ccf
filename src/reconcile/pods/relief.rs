//! Relief: takes a Pod off a size that has done harm, under every method and past every hold. It only ever moves a Pod
//! back toward what it arrived with.

use std::cmp::Ordering;

use super::context::Context;
use crate::api::pod_records::Attempt;
use crate::api::target::Target;
use crate::index::originals;
use crate::model::limit_range::LimitRange;
use crate::model::pod::{Pod, Qos};
use crate::model::quantity::Quantity;
use crate::model::resources::{Amounts, Field, Resource, Resources, Side};
use crate::model::running::RunningPod;
use crate::sizing::in_place::{InPlace, keeping};
use crate::sizing::lasting_size;

/// Returns the Pod with each resource that is below a floor at its original again.
pub fn above_floors(context: &Context<'_>, original: &Pod, pod: &Pod) -> Pod {
    let mut pod = pod.clone();
    for (container, original) in pod.containers.iter_mut().zip(&original.containers) {
        for floor in context.guard.floors.iter().filter(|floor| floor.container == original.name) {
            if floor.bars(&original.resources, &container.resources) {
                for field in [floor.resource.request(), floor.resource.limit()] {
                    if field.exceeds(original.resources[field], container.resources[field]) {
                        container.resources[field] = original.resources[field];
                    }
                }
            }
        }
    }
    pod
}

/// Returns the Pod without the increases that a quota reclaims, or that there is no room for on `node` or, with none, on
/// any node.
pub fn within_room(context: &Context<'_>, original: &Pod, pod: &Pod, node: Option<&String>) -> Pod {
    let Context { target, constraints, guard, .. } = context;
    let makes_way = |resource: Resource, node: &String| {
        guard.no_room.iter().any(|record| record.resource == resource && record.nodes.contains(node))
    };
    let for_new_pods = room_for_new_pods(context);
    let room =
        Amounts::from_fn(
            |resource| {
                if node.is_none_or(|node| makes_way(resource, node)) { for_new_pods[resource] } else { None }
            },
        );
    let reclaimed = target.budget.as_ref().filter(|budget| budget.reclaims).map(|budget| budget.ceiling);
    let is_short =
        |resource: Resource| reclaimed.is_some_and(|ceiling| ceiling.has(resource)) || room[resource].is_some();
    let mut pod = pod.clone();
    if !Resource::ALL.into_iter().any(is_short) {
        return pod;
    }
    // A limit takes no room on a node, so a running Pod keeps its raise unless something ties that to the request.
    let is_guaranteed = pod.qos() == Qos::Guaranteed;
    let is_kept = |Field(side, resource): Field| {
        let has_ratio = |range: &&LimitRange| range.container.ratio[resource].or(range.pod.ratio[resource]).is_some();
        let is_tied = is_guaranteed || constraints.limit_ranges.iter().any(has_ratio);
        side == Side::Limit && node.is_some() && !is_tied && !reclaimed.is_some_and(|ceiling| ceiling.has(resource))
    };
    let allowed = lasting_size(original, &Target { room, ..(*target).clone() }, constraints);
    for ((container, original), allowed) in pod.containers.iter_mut().zip(&original.containers).zip(&allowed.containers)
    {
        for field in Field::ALL.into_iter().filter(|&field| is_short(field.1) && !is_kept(field)) {
            // An unset amount counts as less than any other.
            let most = original.resources[field].max(allowed.resources[field]);
            if container.resources[field].is_some() && field.exceeds(container.resources[field], most) {
                container.resources[field] = most;
            }
        }
    }
    pod
}

/// A workload that has lost its target still has no room for an increase that is backed out.
fn room_for_new_pods(context: &Context<'_>) -> Amounts {
    let backed_out = |resource| context.guard.backed_out(resource, context.now()).map(|_| Quantity::ZERO);
    Amounts::from_fn(backed_out).or(context.target.room)
}

/// Returns the Pod's spec with all the relief that it is owed, if it is owed any. That starts from what the Pod is sure
/// to have, so that no relief waits behind a raise that its node has deferred.
pub fn owed(context: &Context<'_>, pod: &RunningPod) -> Option<Relief> {
    let Context { guard, target, .. } = context;
    if guard.floors.is_empty()
        && room_for_new_pods(context).is_empty()
        && !target.budget.as_ref().is_some_and(|budget| budget.reclaims)
    {
        return None;
    }
    let original = originals::before_snug(pod, context.workload.object);
    let assured = assured(pod);
    let unlifted = without_lifted_limits(context, pod, &original, assured.clone());
    let raised = above_floors(context, &original, &unlifted);
    if raised != unlifted {
        return Some(Relief { from: assured, to: raised });
    }
    let lowered = within_room(context, &original, &pod.spec, pod.node.as_ref());
    (lowered != *pod.spec && originals::boost_on(pod).is_none())
        .then(|| Relief { from: Pod::clone(&pod.spec), to: lowered })
}

pub struct Relief {
    pub from: Pod,
    pub to: Pod,
}

/// Whether the Pod's cgroup may still have a size that is below a floor, whatever its spec says.
pub fn may_be_below_a_floor(context: &Context<'_>, pod: &RunningPod) -> bool {
    if context.guard.floors.is_empty() {
        return false;
    }
    let enforced = pod.spec.with_sizes(&originals::enforced(pod));
    above_floors(context, &originals::before_snug(pod, context.workload.object), &enforced) != enforced
}

/// Whether the workload's template has been patched to a size that has done harm.
pub fn is_owed_to_template(context: &Context<'_>) -> bool {
    let workload = context.workload;
    if workload.object.record.is_none() {
        return false;
    }
    let [baseline, template] = [workload.baseline(), workload.defaulted(&workload.object.template)];
    within_room(context, &baseline, &above_floors(context, &baseline, &template), None) != template
}

/// The lower of the Pod's spec and what it had before a resize that is not confirmed.
pub fn assured(pod: &RunningPod) -> Pod {
    let attempt = originals::record_on::<Attempt>(pod).ok().flatten();
    let Some(Attempt { from, .. }) = attempt.filter(|attempt| attempt.to == pod.spec.sizes() && !pod.is_confirmed())
    else {
        return Pod::clone(&pod.spec);
    };
    let mut assured = Pod::clone(&pod.spec);
    for container in &mut assured.containers {
        let (Some(before), now) = (from.get(&container.name), container.resources) else { continue };
        // A running Pod can lose no request or limit, so an amount that the resize added stays.
        container.resources = Resources::from_fn(|field| now[field].map(|amount| amount.within(None, before[field])));
    }
    assured
}

/// Finds what the Pod's spec should be next, if it is owed relief that a resize can give.
pub fn next_step(context: &Context<'_>, pod: &RunningPod, in_place: &InPlace<'_>) -> Option<Pod> {
    // A Pod that is not ready loses nothing by a restart.
    let in_place = InPlace { may_restart: !pod.ready, target: None, ..*in_place };
    let Some(Relief { from, to }) = owed(context, pod) else { return cgroup_repair(context, pod, &in_place) };
    let mut to = with_limits_lifted(context, pod, with_requests_emptied(pod, to));
    // More CPU would not reach the Pod's own cgroup while the container is down, and nothing would show that.
    for (then, now) in to.containers.iter_mut().zip(&from.containers) {
        let is_down = pod.status(&now.name).is_some_and(|status| !status.running);
        if is_down && then.resources.limits.cpu > now.resources.limits.cpu {
            then.resources.copy(Resource::Cpu, &now.resources);
        }
    }
    // A Pod that has failed takes what a quota has left, and the others wait until there is enough.
    let part = (pod.restarts() > 0 || !pod.ready).then(|| within_quota(context, &pod.spec, &to));
    part.and_then(|part| first_step(&in_place, pod, &from, &part)).or_else(|| first_step(&in_place, pod, &from, &to))
}

/// Trims the raises from `current` to `wanted` to what the namespace's quotas have left.
pub fn within_quota(context: &Context<'_>, current: &Pod, wanted: &Pod) -> Pod {
    let quotas = || context.constraints.quotas.iter().filter(|quota| quota.covers(current));
    let mut left = Resources::from_fn(|field| quotas().filter_map(|quota| quota.headroom(field)).min());
    let mut trimmed = wanted.clone();
    for (then, now) in trimmed.containers.iter_mut().zip(&current.containers) {
        let (then, now) = (&mut then.resources, now.resources);
        for field in Field::ALL {
            let (Some(amount), Some(has), Some(spare)) = (then[field], now[field], left[field]) else { continue };
            let amount = amount.min(has + spare.round_down(field.1.step()));
            (then[field], left[field]) = (Some(amount), Some(spare - (amount - has)));
        }
        for resource in Resource::ALL {
            let Some((request, limit)) = then.requests[resource].zip(then.limits[resource]) else { continue };
            then.requests[resource] = Some(request.min(limit));
            if current.qos() == Qos::Guaranteed {
                then.limits[resource] = then.requests[resource];
            }
        }
    }
    trimmed
}

/// Lowers a memory limit by one step and raises it again, where relief was sent while the container was down and it has
/// been killed since. Any resize of a running container sets its Pod's own cgroup afresh.
fn cgroup_repair(context: &Context<'_>, pod: &RunningPod, in_place: &InPlace<'_>) -> Option<Pod> {
    let floor = context.guard.floors.iter().find(|floor| {
        let last_run = pod.status(&floor.container).and_then(|status| status.last_exit?.started);
        floor.resource == Resource::Memory && last_run.is_some_and(|began| began > floor.at.0)
    })?;
    let is_in_doubt = originals::enforced(pod) != originals::steady(pod).sizes();
    if pod.down().is_some() || !is_in_doubt || !may_be_below_a_floor(context, pod) {
        return None;
    }
    if let Some(attempt) = originals::record_on::<Attempt>(pod).ok()? {
        return attempt.failure.is_none().then(|| Pod::clone(&pod.spec));
    }
    let original = originals::before_snug(pod, context.workload.object).container(&floor.container)?.resources;
    let mut next = Pod::clone(&pod.spec);
    let resources = &mut next.containers.iter_mut().find(|container| container.name == floor.container)?.resources;
    let limit = resources.limits.memory?;
    // Only a raise shows that the cgroup has been set, so a limit that is above its original goes a step further up.
    let moved = match limit.cmp(&original.limits.memory?) {
        Ordering::Less => original.limits.memory?,
        Ordering::Equal => limit - Resource::Memory.step(),
        Ordering::Greater => limit + Resource::Memory.step(),
    };
    resources.limits.memory = Some(moved);
    resources.requests.memory = resources.requests.memory.map(|request| if request == limit { moved } else { request });
    (InPlace { may_restart: false, ..*in_place }.toward(&pod.spec, &next) == next.sizes()).then_some(next)
}

/// A Pod cannot lose a request in place, so one that an increase added is lowered to a single step.
fn with_requests_emptied(pod: &RunningPod, mut wanted: Pod) -> Pod {
    for (then, now) in wanted.containers.iter_mut().zip(&pod.spec.containers) {
        let emptied = |resource: Resource| Some(now.resources.requests[resource]?.min(resource.step()));
        then.resources.requests = then.resources.requests.or(Amounts::from_fn(emptied));
    }
    wanted
}

/// A running Pod cannot lose a limit, so a limit that a decrease added is raised to all that the node has.
pub fn with_limits_lifted(context: &Context<'_>, pod: &RunningPod, mut wanted: Pod) -> Pod {
    let Some(node) = pod.node.as_ref().and_then(|node| context.constraints.nodes.get(node)) else { return wanted };
    for (then, now) in wanted.containers.iter_mut().zip(&pod.spec.containers) {
        let lifted = |resource| Some(now.resources.limits[resource]?.within(node.allocatable[resource], None));
        then.resources.limits = then.resources.limits.or(Amounts::from_fn(lifted));
    }
    wanted
}

/// A limit that has been lifted counts as none, which no floor bars.
fn without_lifted_limits(context: &Context<'_>, pod: &RunningPod, original: &Pod, mut now: Pod) -> Pod {
    let Some(node) = pod.node.as_ref().and_then(|node| context.constraints.nodes.get(node)) else { return now };
    for (now, original) in now.containers.iter_mut().zip(&original.containers) {
        for resource in Resource::ALL.into_iter().filter(|&resource| original.resources.limits[resource].is_none()) {
            now.resources.limits[resource].take_if(|limit| Some(*limit) == node.allocatable[resource]);
        }
    }
    now
}

/// Takes the first part of the way from `from` to `to` that a resize can make. Limits come first, since they take no
/// room on the node, and then one resource at a time, so that memory does not wait for CPU.
pub fn first_step(in_place: &InPlace<'_>, pod: &RunningPod, from: &Pod, to: &Pod) -> Option<Pod> {
    let [cpu_request, memory_request, cpu_limit, memory_limit] = Field::ALL;
    let held_back: [&[Field]; 3] =
        [&[cpu_request, memory_request], &[cpu_request, cpu_limit], &[memory_request, memory_limit]];
    let mut steps =
        held_back.into_iter().map(|fields| from.with_sizes(&in_place.toward(from, &keeping(to, fields, from))));
    // `from` leaves out a raise that is not confirmed, and so may be of another class than the Pod is.
    steps.find(|step| step != from && step.qos() == pod.spec.qos())
}
