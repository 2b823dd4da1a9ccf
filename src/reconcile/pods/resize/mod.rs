//! Brings one running Pod to its target in place: the next step, and the Pod's state meanwhile.
//!
//! A resize is recorded on the Pod, then sent, then confirmed from the Pod's status or withdrawn at its deadline. Each
//! of those steps follows from the Pod alone, so a new leader can pick up anywhere.

mod due;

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
use crate::model::resources::{Resource, Sizes, describe_changes};
use crate::model::running::{Progress, RunningPod};
use crate::model::time::{earlier_by, later_by};
use crate::sizing::in_place::{InPlace, keeping};

/// The longest that the container runtime may keep failing a resize. It tries again every few seconds.
const RUNTIME_ERROR_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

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
        PodPlan::new(pod, PodState::Resizing(describe_changes(&from, &to))).with_step(step(from, to))
    };

    let (due, needs_usage) = due::find(context, own, &original, boost.as_ref());
    let plan = match (attempt, due) {
        // The first three arms are for a resize that is in the Pod's spec.
        (Some(attempt), due) if attempt.to == current && pod.is_confirmed() => {
            let state = match due {
                Due::Stay(state) => state,
                Due::Resize(_) | Due::Restart(..) => PodState::Resizing("a further resize follows the last".into()),
            };
            let originals = confirmed(record.clone(), &attempt, pod);
            PodPlan::new(pod, state).with_step(Step::Confirm { originals, attempt })
        }
        (Some(attempt), Due::Resize(to)) if attempt.to == current => resize(attempt.from, to),
        (Some(attempt), _) if attempt.to == current => await_or_withdraw(context, pod, attempt),

        (Some(Attempt { to: tried, failure: Some(failure), .. }), Due::Resize(to) | Due::Restart(to, _))
            if tried == to && context.now() < failure.retry_at =>
        {
            match cpu_part_of(context, pod, &tried, &failure) {
                Some(cpu_part) => resize(current, cpu_part),
                None => PodPlan::new(pod, failed(&failure)).with_deadline(failure.retry_at),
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
    PodPlan { needs_usage, ..plan }
}

fn resize_step(
    context: &Context<'_>,
    pod: &RunningPod,
    record: &Originals,
    original: &Pod,
    from: Sizes,
    to: Sizes,
) -> Step {
    let originals = Originals {
        containers: original.sizes(),
        target: record.target.clone().filter(|id| *id == context.target.id),
        written: None,
        highest: originals::highest_limits(&pod.spec),
        ..record.clone()
    };
    let attempt = Attempt {
        restarting: originals::restarts_after(pod, &to),
        from,
        to,
        at: context.now(),
        restarts: pod.down().is_none().then(|| pod.restarts()),
        failure: None,
    };
    Step::Resize { originals, attempt }
}

fn failed(failure: &Failure) -> PodState {
    PodState::Obstructed(failure::obstacle(failure))
}

/// Finds the CPU part of a resize that failed over its memory, which is still worth sending.
fn cpu_part_of(context: &Context<'_>, pod: &RunningPod, tried: &Sizes, failure: &Failure) -> Option<Sizes> {
    if !failure::is_about_memory(failure) {
        return None;
    }
    let memory = [Resource::Memory.request(), Resource::Memory.limit()];
    let cpu_part = in_place(context, pod).toward(&pod.spec, &keeping(&pod.spec.with_sizes(tried), &memory, &pod.spec));
    (cpu_part != pod.spec.sizes() && cpu_part != *tried).then_some(cpu_part)
}

/// Waits for the kubelet to apply a resize, and takes the resize back at its deadline.
fn await_or_withdraw<'a>(context: &Context<'_>, pod: &'a RunningPod, mut attempt: Attempt) -> PodPlan<'a> {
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
    let way_back = InPlace { usage: None, may_restart: failure.kind == FailureKind::NoRoom, ..in_place(context, pod) };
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
        record.enforced = (!ran_through).then(|| record.enforced.take().unwrap_or_else(|| attempt.from.clone()));
    }
    record
}

#[cfg(test)]
mod tests;
