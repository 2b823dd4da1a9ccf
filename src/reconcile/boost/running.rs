//! A boost on a running Pod: when it ends, what it ends at, and when a restart brings it back.
//!
//! Ending needs only the Pod. Its workload, where there still is one, can only improve the destination.

use jiff::{SignedDuration, Timestamp};

use super::request::BoostRequest;
use crate::api::pod_records::{Again, Attempt, Boost, Originals, PodRecord};
use crate::api::target::Target;
use crate::index::originals::{self, record_on};
use crate::index::{IndexedWorkload, permission};
use crate::model::pod::Pod;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Difference, Resource, Sizes, describe_changes, differences};
use crate::model::running::RunningPod;
use crate::model::time::later_by;
use crate::reconcile::backoff::{self, NextTry, RESIZE};
use crate::sizing::in_place::InPlace;
use crate::sizing::{is_admissible, size};

/// How long a kubelet has to show a boost's end in the Pod's status.
const CONFIRMATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
/// How long a boosted Pod may wait for room on a node, which it may not need without the boost.
const SCHEDULING_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);
/// How long an ordinary resize may hold the end up.
const RESIZE_WAIT_TIMEOUT: SignedDuration = SignedDuration::from_secs(10);
/// How long a node has to pull the images and run the init containers, which does not use the boost up.
const INITIALIZATION_TIMEOUT: SignedDuration = SignedDuration::from_hours(1);
/// A container that restarted longer ago than this has finished starting.
const RESTART_WINDOW: SignedDuration = SignedDuration::from_mins(1);
/// After a run this long, a restart is no part of a crash loop. The kubelet resets its back-off then too.
const HEALTHY_RUN: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, PartialEq)]
pub enum BoostStep {
    Wait(Timestamp),
    /// Save the record of a boost after a restart, then resize to it. It is only worth one try.
    Raise {
        boost: Box<Boost>,
        event: Option<Reason>,
    },
    /// Resize back down.
    Lower(Box<BoostEnd>),
    /// Save the record of a boost that is over, or remove it.
    Finish {
        boost: Option<Box<Boost>>,
        event: Reason,
    },
}

#[derive(Debug, PartialEq)]
pub struct BoostEnd {
    pub boost: Boost,
    /// Set if the Pod goes to a newer target than the steady size that it was admitted with.
    pub originals: Option<Originals>,
    /// A resize that is under way, restated so that it keeps its deadline.
    pub attempt: Option<Attempt>,
    pub to: Sizes,
    /// Only the first try's refusal gets an Event.
    pub is_first_try: bool,
}

impl BoostEnd {
    /// Whether the record on the Pod says where the boost ends already, so that the resize need not wait for a write.
    /// Each write before it costs the kubelet a second.
    pub fn is_on_record(&self) -> bool {
        self.boost.again.is_none() && self.originals.is_none() && self.attempt.is_none()
    }
}

/// When the boost ends if the Pod's readiness stays as it is.
pub fn due_at(pod: &RunningPod, boost: &Boost) -> Timestamp {
    let began = boost.again.map(|again| again.at).or(pod.created).unwrap_or_default();
    let last_start = pod.statuses.iter().filter_map(|status| status.running_since).max();
    let due = if pod.ready {
        // Readiness from before a restart does not count.
        let ready_since = if boost.again.is_some() { pod.since.into_iter().chain(last_start).max() } else { pod.since };
        later_by(ready_since.unwrap_or(began), boost.min_ready)
    } else if pod.starting && pod.restarts() == 0 {
        later_by(began, boost.max_boost.max(INITIALIZATION_TIMEOUT))
    } else {
        // A crash loop does not renew the boost.
        let first_run = if pod.restarts() == 0 { last_start } else { None };
        later_by(first_run.or(pod.started).unwrap_or(began).max(began), boost.max_boost)
    };
    due.max(later_by(began, boost.min_boost))
}

pub fn next_step(pod: &RunningPod, workload: Option<&IndexedWorkload<'_>>, now: Timestamp) -> Option<BoostStep> {
    if pod.terminating {
        return None;
    }
    let boost = match record_on::<Boost>(pod).ok()? {
        Some(boost) if !boost.over => boost,
        ended => return boost_again(pod, workload?, ended.and_then(|boost| boost.again), now),
    };
    let may_get_a_node = workload.is_some_and(|one| one.cluster_settings().may_add_a_node_for(&pod.spec.placement));
    let waits_for_room = pod.unschedulable.filter(|found| found.is_for_room() && !may_get_a_node);
    let given_up = waits_for_room.and_then(|found| found.since).map(|since| later_by(since, SCHEDULING_TIMEOUT));
    let due = given_up.into_iter().fold(due_at(pod, &boost), Timestamp::min);
    let is_restoring = workload.is_some_and(|workload| permission::cluster_restore(workload).is_some());
    if boost.ending.is_some() || due <= now || is_restoring {
        return bounded(pod, workload, end(pod, workload, boost, now), now);
    }
    // A raise that is on record and not in the spec was never sent, or had no effect. It gets one more try.
    if boost.again.is_some() && pod.spec.sizes() == boost.steady && boost.tries.is_none() {
        let boost = Boost { tries: Some(backoff::tried(None, "raise", now)), ..boost };
        return Some(BoostStep::Raise { boost: boost.into(), event: None });
    }
    Some(BoostStep::Wait(due))
}

/// Counts each resize after the first that is to end a boost, or holds it back.
fn bounded(
    pod: &RunningPod,
    workload: Option<&IndexedWorkload<'_>>,
    step: BoostStep,
    now: Timestamp,
) -> Option<BoostStep> {
    let BoostStep::Lower(mut end) = step else { return Some(step) };
    if !end.is_first_try {
        let answer = workload.and_then(|workload| Some(workload.status()?.answer.as_ref()?.request.as_str()));
        let goal = backoff::goal(workload.and_then(IndexedWorkload::delivery), None) + answer.unwrap_or_default();
        let tries = end.boost.tries.take().filter(|tries| tries.goal == goal);
        match RESIZE.next_try(tries.as_ref(), &pod.uid, now) {
            NextTry::Now => end.boost.tries = Some(backoff::tried(tries.as_ref(), &goal, now)),
            next => return next.time().map(BoostStep::Wait),
        }
    }
    Some(BoostStep::Lower(end))
}

fn end(pod: &RunningPod, workload: Option<&IndexedWorkload<'_>>, boost: Boost, now: Timestamp) -> BoostStep {
    let under_way = record_on::<Attempt>(pod).ok().flatten().filter(|attempt| attempt.failure.is_none());
    let resize_has_until = under_way.as_ref().map(|attempt| later_by(attempt.at, RESIZE_WAIT_TIMEOUT));
    if let Some(until) = resize_has_until.filter(|&until| now < until) {
        return BoostStep::Wait(until);
    }
    let current = pod.spec.sizes();
    let steady = originals::unboosted(&pod.spec, Some(&boost));
    let improved = workload.and_then(|workload| {
        current_target(pod, &steady, &boost, workload, now).or_else(|| fitted(pod, &steady, &boost, workload))
    });
    let to = improved.unwrap_or_else(|| lowered(pod, &boost, &steady).sizes());
    let steady = steady.sizes();
    if to == current && to == steady {
        return finish(pod, boost, now);
    }

    let attempt = under_way.filter(|attempt| attempt.to == current).map(|attempt| restated(attempt, &to));
    let mut originals = match workload {
        _ if to == steady => None,
        Some(workload) => originals::so_far(pod, workload.object).ok(),
        None => record_on::<Originals>(pod).map(Option::unwrap_or_default).ok(),
    };
    if let Some(record) = &mut originals {
        originals::note_applied(record, &steady, &to);
    }
    let is_first_try = boost.ending.is_none();
    let boost = redirected(Boost { ending: boost.ending.or(Some(now)), ..boost }, &steady, &current, &to);
    BoostStep::Lower(BoostEnd { boost, originals, attempt, to, is_first_try }.into())
}

/// Closes the record once the Pod's status shows its lower size, or the kubelet has had its time.
fn finish(pod: &RunningPod, boost: Boost, now: Timestamp) -> BoostStep {
    let deadline = boost.ending.map(|ending| later_by(ending, CONFIRMATION_TIMEOUT)).filter(|&deadline| now < deadline);
    if !pod.is_confirmed()
        && let Some(deadline) = deadline
    {
        return BoostStep::Wait(deadline);
    }
    let unshown = if pod.is_confirmed() { "" } else { "; its status does not show that yet" };
    let event = Code::BoostEnded.because(format!("{}{unshown}", describe_changes(&boost.boosted, &pod.spec.sizes())));
    // A restart during the boost has been served by it, and must not bring another.
    let count = boost.again.map_or(0, |again| again.count);
    let again = (pod.restarts() > 0).then(|| Again { at: now, restarts: pod.restarts(), count });
    BoostStep::Finish { boost: again.map(|again| Boost { again: Some(again), over: true, ..boost }.into()), event }
}

/// Restates the boost as one over `to`, so that the Pod's records agree whether or not the resize gets through.
fn redirected(mut boost: Boost, steady: &Sizes, current: &Sizes, to: &Sizes) -> Boost {
    for Difference { container, field, to, .. } in differences(steady, to) {
        boost.steady.entry(container.clone()).or_default()[field] = to;
        boost.boosted.entry(container.clone()).or_default()[field] = current.get(container).and_then(|now| now[field]);
    }
    boost
}

/// Brings what was boosted down toward `wanted`. Nothing rises and no memory limit
/// moves, so that no node and no amount in use can stand in the way; ordinary resizes do the rest.
fn lowered(pod: &RunningPod, boost: &Boost, wanted: &Pod) -> Pod {
    let mut sizes = pod.spec.sizes();
    let wanted = wanted.sizes();
    let raises = differences(&boost.steady, &boost.boosted);
    for Difference { container: name, field, .. } in raises.filter(|raise| raise.field != Resource::Memory.limit()) {
        if let Some((now, then)) = sizes.get_mut(name).zip(wanted.get(name).and_then(|then| then[field])) {
            now[field] = now[field].min(Some(then));
        }
    }
    pod.spec.with_sizes(&sizes)
}

fn restated(attempt: Attempt, to: &Sizes) -> Attempt {
    let mut from = attempt.from.clone();
    for change in differences(&attempt.to, to) {
        from.entry(change.container.clone()).or_default()[change.field] = change.to;
    }
    Attempt { from, to: to.clone(), ..attempt }
}

/// Finds the nearest size that is allowed, if a LimitRange has come to forbid the steady one.
fn fitted(pod: &RunningPod, steady: &Pod, boost: &Boost, workload: &IndexedWorkload<'_>) -> Option<Sizes> {
    let constraints = workload.constraints().ok().filter(|constraints| !is_admissible(steady, constraints))?;
    let target = Target { containers: boost.steady.clone(), ..Target::default() };
    Some(lowered(pod, boost, &size(steady, &target, &constraints, Some(steady)).pod?).sizes())
}

/// Finds the sizes under the workload's target as it is now, which may be newer than the one at admission.
fn current_target(
    pod: &RunningPod,
    steady: &Pod,
    boost: &Boost,
    workload: &IndexedWorkload<'_>,
    now: Timestamp,
) -> Option<Sizes> {
    let is_outgoing = workload.pods().iter().any(|own| own.outgoing && own.pod.uid == pod.uid);
    let is_free = !is_outgoing && permission::suspension(workload, &workload.resolve(now).settings).is_none();
    let target = workload.last_target().filter(|target| is_free && !target.in_template)?;
    let constraints = workload.constraints().ok()?;
    let original = originals::of_running(steady, &originals::so_far(pod, workload.object).ok()?, target);
    let to = lowered(pod, boost, &size(&original, target, &constraints, Some(steady)).pod?);
    let in_place = InPlace::without_restart(workload.resize_support(), &constraints);
    (in_place.obstacle(&pod.spec, &to).is_none() && is_admissible(&to, &constraints)).then(|| to.sizes())
}

fn boost_again(
    pod: &RunningPod,
    workload: &IndexedWorkload<'_>,
    last: Option<Again>,
    now: Timestamp,
) -> Option<BoostStep> {
    let is_recent = |since: Timestamp| now < later_by(since, RESTART_WINDOW);
    let restarted =
        pod.statuses.iter().find(|status| status.restarts > 0 && status.running_since.is_some_and(is_recent))?;
    let is_new = last.is_none_or(|last| last.restarts < pod.restarts());
    if !is_new || pod.down().is_some() || pod.annotations.contains_key(Attempt::KEY) {
        return None;
    }
    let resolved = workload.resolve(now);
    let is_crash_loop = restarted.last_exit.and_then(|exit| exit.run_length()).is_none_or(|run| run < HEALTHY_RUN);
    let count = if is_crash_loop { last.map_or(0, |last| last.count) } else { 0 };
    let settings = &resolved.settings.boost;
    if !settings.on_restart || count >= settings.max_restart_boosts {
        return None;
    }
    let mut request = BoostRequest::new(workload, &resolved, &pod.spec, now)?.ok()?;
    let boosted =
        request.grant(workload.boost_budget().cloned(), &workload.constraints().ok()?, Some(&pod.spec)).ok()?;
    let boost = Boost {
        again: Some(Again { at: now, restarts: pod.restarts(), count: count + 1 }),
        ..request.record(&boosted)
    };
    let event = Code::Boosted.because(format!("after a restart, {}", describe_changes(&boost.steady, &boost.boosted)));
    Some(BoostStep::Raise { boost: boost.into(), event: Some(event) })
}
