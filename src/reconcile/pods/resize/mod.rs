//! Brings one running Pod to its target in place: the next step, and the Pod's state meanwhile.
//!
//! A resize is recorded on the Pod, then sent, then confirmed from the Pod's status or withdrawn at its deadline. Each
//! of those steps follows from the Pod alone, so a new leader can pick up anywhere.

mod due;
mod retries;

use jiff::{SignedDuration, Timestamp};

pub use self::due::state_at_right_spec;
use self::due::{Due, in_place};
use super::context::Context;
use super::failure;
use super::plan::{PodPlan, Step};
use super::state::PodState;
use crate::api::pod_records::{Attempt, Failure, FailureKind, Originals};
use crate::index::OwnPod;
use crate::index::originals::{self, raises_memory_limit, record_on};
use crate::model::pod::Pod;
use crate::model::resources::{Resource, Sizes, describe_changes, differences};
use crate::model::running::{Progress, RunningPod};
use crate::model::time::{earlier_by, later_by};
use crate::model::updates::Ownership;
use crate::sizing::in_place::{InPlace, keeping, memory_in_use, tightens_memory};

/// The longest that the container runtime may keep failing a resize. It tries again every few seconds.
const RUNTIME_ERROR_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);
/// How often to look at whether a node has gained room for a resize that it could not take.
const ROOM_RECHECK_INTERVAL: SignedDuration = SignedDuration::from_mins(5);

pub fn plan_pod<'a>(context: &Context<'_>, own: OwnPod<'a>) -> PodPlan<'a> {
    let pod = own.pod;
    let (record, attempt) = match (originals::so_far(pod, context.workload.object), record_on::<Attempt>(pod)) {
        (Ok(record), Ok(attempt)) => (record, attempt),
        (Err(error), _) | (_, Err(error)) => return PodPlan::new(pod, PodState::Unreadable(error.to_string())),
    };
    let boost = originals::boost_on(pod);
    let current = pod.spec.sizes();
    let original = originals::of_running(&originals::unboosted(&pod.spec, boost.as_ref()), &record, context.target);
    let step = |from: Sizes, to: Sizes| resize_step(context, pod, &record, &original, from, to);
    let resize = |from: Sizes, to: Sizes| {
        PodPlan::new(pod, PodState::Resizing(describe_changes(&pod.spec.sizes(), &to))).with_step(step(from, to))
    };

    let (due, wanted) = due::find(context, own, &original, boost.as_ref());
    let plan = match (attempt.clone(), due) {
        // The first three arms are for a resize that is in the Pod's spec.
        (Some(attempt), due) if attempt.to == current && pod.is_confirmed() => {
            let state = match due {
                Due::Stay(state) => state,
                Due::Resize(_) | Due::Restart(..) => {
                    PodState::Resizing("one resize is done, and a further one follows".into())
                }
            };
            let originals = confirmed(record.clone(), &attempt, pod);
            PodPlan::new(pod, state).with_step(Step::Confirm { originals, attempt })
        }
        (Some(attempt), Due::Resize(to))
            if attempt.to == current && attempt.part_of.as_ref().is_none_or(|whole| whole.to != to) =>
        {
            resize(attempt.from, to)
        }
        (Some(attempt), _) if attempt.to == current => await_or_withdraw(context, pod, attempt),

        (Some(ref whole), Due::Resize(to) | Due::Restart(to, _))
            if let Some(failure) =
                whole.failure.as_ref().filter(|failure| whole.to == to && context.now() < failure.retry_at) =>
        {
            match other_part_of(context, pod, &to, failure) {
                Some(part) if whole.part_of.is_none() => as_part_of(resize(current, part), whole.clone()),
                _ => PodPlan::new(pod, failed(failure)).with_deadline(failure.retry_at),
            }
        }
        // A part that has failed too waits out the back-off of the whole.
        (Some(Attempt { failure: Some(failure), part_of: Some(whole), .. }), Due::Resize(to) | Due::Restart(to, _))
            if whole.to == to && context.now() < failure.retry_at =>
        {
            PodPlan::new(pod, failed(&failure)).with_deadline(failure.retry_at)
        }
        // The scheduler counts a deferred resize as made, so one that is bound to fail again would only keep Pods out.
        (Some(Attempt { to: tried, failure: Some(failure), .. }), Due::Resize(to))
            if tried == to && failure.kind == FailureKind::NoRoom && !node_has_room(context, pod, &to) =>
        {
            PodPlan {
                recheck: Some(later_by(context.now(), ROOM_RECHECK_INTERVAL)),
                ..PodPlan::new(pod, failed(&failure))
            }
        }
        (_, Due::Resize(to)) => resize(current, to),
        (_, Due::Restart(to, obstacle)) => {
            PodPlan { restart: Some(step(current, to)), ..PodPlan::new(pod, PodState::Obstructed(obstacle)) }
        }
        // A failed attempt is kept until the Pod has arrived, so that a passing hold cannot cut its back-off short.
        (Some(attempt), Due::Stay(state)) if attempt.failure.is_none() || state.has_arrived() => {
            PodPlan::new(pod, state).with_step(Step::Forget { originals: record.clone() })
        }
        (_, Due::Stay(state)) => PodPlan::new(pod, state),
    };
    let pairs = || pod.spec.containers.iter().zip(wanted.iter().flat_map(|wanted| &wanted.containers));
    let needs_usage = pairs().any(|(now, then)| tightens_memory(now, then));
    let is_too_large = pairs().any(|(now, then)| memory_in_use(now, then, context.usage_of(pod)).is_some());
    PodPlan { needs_usage, is_too_large, ..retries::bound(context, plan, &record, attempt.as_ref()) }
}

fn resize_step(
    context: &Context<'_>,
    pod: &RunningPod,
    record: &Originals,
    original: &Pod,
    from: Sizes,
    to: Sizes,
) -> Step {
    let mut originals = Originals {
        containers: original.sizes(),
        target: record.target.clone().filter(|id| *id == context.target.id),
        written: None,
        highest: originals::highest_limits(&pod.spec),
        ..record.clone()
    };
    // An amount that is left as someone resized it is still no part of the baseline.
    for Ownership { container, field, .. } in context.workload.resizes_by_hand(pod).into_iter().map(|one| &one.owner) {
        if let Some((original, saved)) = originals.containers.get_mut(container).zip(record.containers.get(container)) {
            original[*field] = saved[*field];
        }
    }
    // The exits so far were at the old size, and the guard must not hold them against a lower one.
    for change in differences(&pod.spec.sizes(), &to) {
        let restarts = pod.restarts_of(change.container);
        if restarts > 0 && change.field != Resource::Cpu.request() && change.field.exceeds(change.from, change.to) {
            originals.restarted.insert(change.container.clone(), restarts);
        }
    }
    let attempt = Attempt {
        restarting: originals::restarts_after(pod, &to),
        from,
        to,
        at: context.now(),
        restarts: pod.down().is_none().then(|| pod.restarts()),
        failure: None,
        part_of: None,
    };
    Step::Resize { originals, attempt }
}

fn failed(failure: &Failure) -> PodState {
    PodState::Obstructed(failure::obstacle(failure))
}

/// Finds the part of a resize that is still worth sending, where it failed over one resource.
fn other_part_of(context: &Context<'_>, pod: &RunningPod, tried: &Sizes, failure: &Failure) -> Option<Sizes> {
    let resource = failure.resource()?;
    let rest = keeping(&pod.spec.with_sizes(tried), &[resource.request(), resource.limit()], &pod.spec);
    let part = in_place(context, pod).toward(&pod.spec, &rest);
    (part != pod.spec.sizes() && part != *tried).then_some(part)
}

fn node_has_room(context: &Context<'_>, pod: &RunningPod, to: &Sizes) -> bool {
    let nodes = context.workload.nodes();
    let [wanted, held] = [&pod.spec.with_sizes(to), &pod.spec].map(|pod| pod.footprint().requests);
    let node = pod.node.as_ref().and_then(|name| nodes.all().get(name));
    node.is_none_or(|node| nodes.occupancy.has_room(node, wanted, held))
}

fn as_part_of(mut plan: PodPlan<'_>, whole: Attempt) -> PodPlan<'_> {
    if let Some(Step::Resize { attempt, .. }) = &mut plan.step {
        attempt.part_of = Some(whole.into());
    }
    plan
}

/// Waits for the kubelet to apply a resize, and takes the resize back at its deadline.
fn await_or_withdraw<'a>(context: &Context<'_>, pod: &'a RunningPod, mut attempt: Attempt) -> PodPlan<'a> {
    // A Pod that has never started shows nothing, and must not lose its baseline again for that.
    if context.target.is_baseline() && pod.starting && attempt.failure.is_none() {
        return PodPlan::new(pod, PodState::AtTarget);
    }
    let now = context.now();
    let deadline = deadline(attempt.at, &pod.progress, context.settings.resize_timeout);
    let was_recorded = attempt.failure.is_some();
    let so_far = failure::from_progress(&pod.progress, now);
    if !was_recorded && now < deadline {
        return PodPlan::new(pod, PodState::Resizing(so_far.message)).with_deadline(deadline);
    }
    let failure = attempt.failure.get_or_insert(so_far);
    let plan = PodPlan::new(pod, failed(failure));
    // A resize that the node never took on restarted nothing, and nor does taking it back.
    let way_back = InPlace {
        usage: None,
        target: None,
        may_restart: failure.kind == FailureKind::NoRoom,
        ..in_place(context, pod)
    };
    let back = way_back.toward(&pod.spec, &pod.spec.with_sizes(&attempt.from));
    let back = (back != attempt.to).then_some(back);
    if was_recorded && back.is_none() { plan } else { plan.with_step(Step::Withdraw { attempt, back }) }
}

fn deadline(sent: Timestamp, progress: &Progress, timeout: SignedDuration) -> Timestamp {
    match progress {
        // An infeasible resize is given up at once, whatever the clock of the leader that sent it said.
        Progress::Infeasible(_) => earlier_by(sent, timeout),
        Progress::Error(_) => later_by(sent, timeout.min(RUNTIME_ERROR_TIMEOUT)),
        // A deferred resize waits on other Pods, so it gets the whole timeout.
        _ => later_by(sent, timeout),
    }
}

/// Notes whether a raise of memory is known to have reached the Pod's cgroup, which takes every container to have run
/// right through it.
fn confirmed(mut record: Originals, attempt: &Attempt, pod: &RunningPod) -> Originals {
    if attempt.from.iter().any(|(name, from)| attempt.to.get(name).is_some_and(|to| raises_memory_limit(from, to))) {
        let ran_through = attempt.restarts == Some(pod.restarts()) && pod.down().is_none();
        let mut lowest = attempt.from.clone();
        for (name, earlier) in record.enforced.take().into_iter().flatten() {
            if lowest.get(&name).is_none_or(|from| !raises_memory_limit(from, &earlier)) {
                lowest.insert(name, earlier);
            }
        }
        record.enforced = (!ran_through).then_some(lowest);
    }
    record
}

#[cfg(test)]
mod tests;
