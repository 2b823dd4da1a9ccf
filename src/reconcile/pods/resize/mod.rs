//! Brings one running Pod to its target in place: the next step, and the state to show meanwhile.
//!
//! A resize is recorded on the Pod, then sent, then confirmed from the Pod's status or withdrawn at
//! its deadline. Each of those follows from the Pod alone, so a new leader can pick up anywhere.

use jiff::{SignedDuration, Timestamp};

use super::{PodPlan, Rollout};
use crate::api::pod_records::{Attempt, Boost, Failure, FailureKind, Originals};
use crate::index::OwnPod;
use crate::index::originals::{self, raises_memory_limit, record_on};
use crate::model::heap::Heap;
use crate::model::pod::Pod;
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Amounts, Field, Resource, Sizes, describe_changes};
use crate::model::running::{Progress, RunningPod};
use crate::model::time::{earlier_by, later_by};
use crate::settings::Method;
use crate::sizing::in_place::{InPlace, tightens_memory, without};
use crate::sizing::size;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Save both records, then resize to `attempt.to`.
    Resize { originals: Originals, attempt: Attempt },
    /// Save the failed attempt, then resize to `back`, if any way back is open.
    Withdraw { attempt: Attempt, back: Option<Sizes> },
    /// Save what snug has now set, and forget the attempt.
    Confirm { originals: Originals, attempt: Attempt },
    /// The same, for an attempt that is of no more use.
    Forget { originals: Originals },
}

/// What a Pod is due, leaving aside any resize that it has had.
enum Due {
    Resize(Sizes),
    /// A resize that restarts a container, and the reason that says so.
    Restart(Sizes, Reason),
    Stay(Reason),
}

impl<'a> Rollout<'a> {
    pub(super) fn outlook(&self, own: OwnPod<'a>) -> PodPlan<'a> {
        let pod = own.pod;
        let (record, attempt) = match (originals::so_far(pod, self.workload.object), record_on::<Attempt>(pod)) {
            (Ok(record), Ok(attempt)) => (record, attempt),
            (Err(error), _) | (_, Err(error)) => return PodPlan::of(pod, Code::Unreadable.because(error.to_string())),
        };
        let boost = originals::boost_on(pod);
        let (current, now) = (pod.spec.sizes(), self.findings.now);
        let original = originals::of_running(&originals::unboosted(&pod.spec, boost.as_ref()), &record, self.target);
        let step_to = |to: Sizes, from: Sizes| {
            let target = record.target.clone().filter(|id| *id == self.target.id);
            let (containers, highest) = (original.sizes(), originals::highest_limits(&pod.spec));
            Step::Resize {
                originals: Originals { containers, target, written: None, highest, ..record.clone() },
                attempt: Attempt {
                    restarting: originals::restarts_after(pod, &to),
                    from,
                    to,
                    at: now,
                    restarts: pod.down().is_none().then(|| pod.restarts()),
                    failure: None,
                },
            }
        };
        let resize = |to: Sizes, from: Sizes| {
            PodPlan::of(pod, Code::Resizing.because(describe_changes(&from, &to))).doing(step_to(to, from))
        };

        let (due, needs_usage) = self.due(own, &original, boost.as_ref());
        let outlook = match (attempt, due) {
            (Some(attempt), due) if attempt.to == current && pod.is_confirmed() => {
                let state = match due {
                    Due::Stay(state) => state,
                    _ => Code::Resizing.because("a further resize follows the last"),
                };
                PodPlan::of(pod, state)
                    .doing(Step::Confirm { originals: confirmed(record.clone(), &attempt, pod), attempt })
            }
            (Some(attempt), Due::Resize(to)) if attempt.to == current => resize(to, attempt.from),
            (Some(attempt), _) if attempt.to == current => self.await_or_withdraw(pod, attempt),
            (Some(Attempt { to: tried, failure: Some(failure), .. }), Due::Resize(to) | Due::Restart(to, _))
                if tried == to && now < failure.retry_at =>
            {
                let memory = [Resource::Memory.request(), Resource::Memory.limit()];
                let cpu_part =
                    self.resizer(pod, false).toward(&pod.spec, &without(&pod.spec.with_sizes(&to), &memory, &pod.spec));
                match failure.is_about_memory() && cpu_part != current && cpu_part != tried {
                    true => resize(cpu_part, current),
                    false => PodPlan::of(pod, failure.reason()).until(failure.retry_at, "the resize is tried again at"),
                }
            }
            (_, Due::Resize(to)) => resize(to, current),
            (_, Due::Restart(to, state)) => PodPlan { restart: Some(step_to(to, current)), ..PodPlan::of(pod, state) },
            // A hold that passes, such as a restarting container, must not cut a back-off short.
            (Some(attempt), Due::Stay(state)) if attempt.failure.is_none() || state.code.is_arrival() => {
                PodPlan::of(pod, state).doing(Step::Forget { originals: record.clone() })
            }
            (_, Due::Stay(state)) => PodPlan::of(pod, state),
        };
        PodPlan { needs_usage, ..outlook }
    }

    /// A running Pod cannot lose a limit, so a revert raises one that it added to all that the node has.
    fn with_limits_lifted(&self, pod: &RunningPod, mut wanted: Pod) -> Pod {
        let node = pod.node.as_ref().and_then(|node| self.constraints.nodes.get(node));
        let Some(node) = node.filter(|_| self.workload.guard().is_some_and(|guard| guard.reverting)) else {
            return wanted;
        };
        for (then, now) in wanted.containers.iter_mut().zip(&pod.spec.containers) {
            let lifted = Amounts::from_fn(|resource| {
                now.resources.limits[resource].and(now.resources.limits[resource].max(node.allocatable[resource]))
            });
            then.resources.limits = then.resources.limits.or(lifted);
        }
        wanted
    }

    /// With whether it depends on how much memory is in use.
    fn due(&self, OwnPod { pod, outgoing }: OwnPod<'_>, original: &Pod, boost: Option<&Boost>) -> (Due, bool) {
        let wanted = match self.wanted(pod, outgoing, original, boost) {
            Ok(wanted) => wanted,
            Err(state) => return (Due::Stay(state), false),
        };
        let (current, gentle) = (&pod.spec, self.resizer(pod, false));
        let needs_usage =
            current.containers.iter().zip(&wanted.containers).any(|(now, then)| tightens_memory(now, then));
        let in_place = self.with_limits_lifted(pod, wanted.clone());
        let reachable =
            |resizer: InPlace<'_>| Some(resizer.toward(current, &in_place)).filter(|to| *to != current.sizes());
        let obstacle = gentle.obstacle(current, &wanted);

        let due = match (self.method(), obstacle) {
            (Method::Recreate, Some(obstacle)) if matches!(obstacle.code, Code::MemoryInUse | Code::JVMHeapDrift) => {
                Due::Stay(obstacle)
            }
            (Method::Recreate, _) => {
                Due::Stay(Code::Replacing.because(describe_changes(&current.sizes(), &wanted.sizes())))
            }
            (method, obstacle) => match (reachable(gentle), obstacle) {
                (None, Some(obstacle)) if obstacle.code != Code::RestartRequired || method == Method::Hybrid => {
                    Due::Stay(obstacle)
                }
                _ if let Some(down) = not_running(pod, &wanted) => Due::Stay(down),
                (Some(to), _) => Due::Resize(to),
                (None, Some(obstacle)) => Due::Restart(wanted.sizes(), obstacle),
                (None, None) => Due::Stay(Code::LimitRange.because("no part of the change is valid on its own")),
            },
        };
        (due, needs_usage)
    }

    /// The Pod as it should be, or the state of one that is to stay as it is.
    fn wanted(&self, pod: &RunningPod, outgoing: bool, original: &Pod, boost: Option<&Boost>) -> Result<Pod, Reason> {
        if outgoing {
            return Err(outgoing_revision());
        }
        let steady = originals::unboosted(&pod.spec, boost);
        let sized = size(original, self.target, self.constraints, Some(&steady));
        let Some(wanted) = sized.pod.clone().filter(|wanted| steady.differs_from(wanted)) else {
            let named = &self.target.containers;
            let is_missed = !named.is_empty() && pod.spec.long_running().all(|c| !named.contains_key(&c.name));
            let short = sized
                .reasons
                .into_iter()
                .rfind(|reason| sized.pod.is_none() || is_missed || reason.code == Code::QuotaHeadroom);
            return Err(short.unwrap_or_else(|| arrival(pod)));
        };
        let drifts = steady.containers.iter().zip(&wanted.containers).any(|(now, then)| {
            let heaps = [now.heap(), then.heap()];
            let is_far = |size: fn(Heap) -> Quantity| {
                self.settings.drift.memory.is_exceeded(heaps[0].map(size), heaps[1].map(size))
            };
            let heap_drifts = now.changes_heap(then) && (is_far(|heap| heap.xms) || is_far(|heap| heap.xmx));
            heap_drifts
                || Field::ALL.into_iter().any(|field| {
                    let is_under_floor = self
                        .target
                        .floors
                        .get(&now.name)
                        .is_some_and(|floor| now.resources[field].is_some() && floor[field] > now.resources[field]);
                    is_under_floor
                        || self.settings.drift[field.1].is_exceeded(now.resources[field], then.resources[field])
                })
        });
        if !drifts && self.target.request.is_none() {
            return Err(Code::WithinThreshold.because("it is within the drift thresholds of the target"));
        }
        if let Some(hold) = self.hold {
            return Err(hold.clone());
        }
        match self.method() {
            Method::Deferred => Err(Code::Deferred.because("its apply method leaves running Pods alone")),
            Method::Recreate if boost.is_some() => Err(awaiting_boost_end()),
            _ if boost.is_some() => with_raised_memory(&pod.spec, &wanted).ok_or_else(awaiting_boost_end),
            _ => Ok(wanted),
        }
    }

    fn resizer(&self, pod: &RunningPod, may_restart: bool) -> InPlace<'a> {
        let usage = self.findings.usage.as_ref().and_then(|usage| usage.get(&pod.uid));
        InPlace { support: self.workload.resize_support(), constraints: self.constraints, usage, may_restart }
    }

    fn await_or_withdraw(&self, pod: &'a RunningPod, mut attempt: Attempt) -> PodPlan<'a> {
        let now = self.findings.now;
        let deadline = deadline(attempt.at, &pod.progress, self.settings.resize_timeout);
        let (recorded, failure) = (attempt.failure.is_some(), Failure::of_progress(&pod.progress, now));
        if !recorded && now < deadline {
            return PodPlan::of(pod, Code::Resizing.because(failure.message)).until(deadline, "waiting until");
        }
        let failure = attempt.failure.get_or_insert(failure);
        let outlook = PodPlan::of(pod, failure.reason());
        // What the node never took on restarted nothing, and nor does taking it back.
        let resizer = InPlace { usage: None, ..self.resizer(pod, failure.kind == FailureKind::NoRoom) };
        match Some(resizer.toward(&pod.spec, &pod.spec.with_sizes(&attempt.from))).filter(|back| *back != attempt.to) {
            None if recorded => outlook,
            back => outlook.doing(Step::Withdraw { attempt, back }),
        }
    }
}

/// A deferred resize waits on other Pods, so it gets the whole timeout. An error is retried every few seconds.
fn deadline(sent: Timestamp, progress: &Progress, timeout: SignedDuration) -> Timestamp {
    match progress {
        // In the past, whatever the clock of the leader that sent it said.
        Progress::Infeasible(_) => earlier_by(sent, timeout),
        Progress::Error(_) => later_by(sent, timeout.min(SignedDuration::from_mins(2))),
        _ => later_by(sent, timeout),
    }
}

pub fn outgoing_revision() -> Reason {
    Code::OutgoingRevision.because("it is of an earlier revision than the template")
}

/// The state of a Pod whose spec is right.
pub fn arrival(pod: &RunningPod) -> Reason {
    if originals::boost_on(pod).is_some() {
        Code::Boosted.because("it is at the target but for its startup boost")
    } else if pod.node.is_none() && pod.statuses.is_empty() {
        Code::ContainerNotRunning.because("its spec has the target, but it has no node yet")
    } else if pod.is_confirmed() {
        Code::AtTarget.because("its status shows the target")
    } else {
        Code::Resizing.because("its status does not show the resources in its spec yet")
    }
}

fn awaiting_boost_end() -> Reason {
    Code::AwaitingBoostEnd.because("its startup boost is still on")
}

/// All that a boosted Pod cannot wait for.
fn with_raised_memory(current: &Pod, wanted: &Pod) -> Option<Pod> {
    let mut pod = current.clone();
    for (now, then) in pod.containers.iter_mut().zip(&wanted.containers) {
        if raises_memory_limit(&now.resources, &then.resources) {
            let (request, limit) =
                (now.resources.requests.memory.max(then.resources.requests.memory), then.resources.limits.memory);
            (now.resources.requests.memory, now.resources.limits.memory) = (request, limit);
        }
    }
    Some(pod).filter(|pod| pod != current)
}

/// A resize misses the Pod's own cgroup while a container is down, and then misleads:
/// <https://github.com/kubernetes/kubernetes/issues/138760>. More memory after an OOM kill is sent all the same.
fn not_running(pod: &RunningPod, wanted: &Pod) -> Option<Reason> {
    let is_rescue = pod.spec.containers.iter().zip(&wanted.containers).any(|(now, then)| {
        let gains = raises_memory_limit(&now.resources, &then.resources)
            || then.resources.requests.memory > now.resources.requests.memory;
        gains && pod.status(&now.name).is_some_and(|status| status.is_down_by_oom)
    });
    let down = pod.down().filter(|_| !is_rescue)?;
    Some(Code::ContainerNotRunning.because(format!("container {} is not running", down.name)))
}

/// A raise is known to have reached the Pod's cgroup only if every container ran right through it.
fn confirmed(mut record: Originals, attempt: &Attempt, pod: &RunningPod) -> Originals {
    if attempt.from.iter().any(|(name, from)| attempt.to.get(name).is_some_and(|to| raises_memory_limit(from, to))) {
        let ran_through = attempt.restarts == Some(pod.restarts()) && pod.down().is_none();
        record.enforced = (!ran_through).then(|| record.enforced.take().unwrap_or_else(|| attempt.from.clone()));
    }
    record
}

#[cfg(test)]
mod tests;
