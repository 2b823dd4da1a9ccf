//! A boost on a running Pod: when it ends, what it ends at, and when a restart brings it back.
//!
//! Ending needs only the Pod. Its workload, where there still is one, can only improve the destination.

use jiff::{SignedDuration, Timestamp};

use super::Wish;
use crate::api::pod_records::{Again, Attempt, Boost, Originals, PodRecord};
use crate::api::target::Target;
use crate::index::originals::{self, record_on};
use crate::index::{IndexedWorkload, permission};
use crate::model::pod::Pod;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Difference, Resource, Sizes, describe_changes, differences};
use crate::model::running::RunningPod;
use crate::model::time::later_by;
use crate::sizing::in_place::InPlace;
use crate::sizing::{is_admissible, size};

/// How long a kubelet has to show the end.
const DEADLINE: SignedDuration = SignedDuration::from_mins(5);
/// How long an ordinary resize may hold the end up.
const COURTESY: SignedDuration = SignedDuration::from_secs(10);
/// How long a node has to pull the images and run the init containers, which does not use the boost up.
const PREPARATION: SignedDuration = SignedDuration::from_hours(1);
/// A restart that is older has finished starting.
const RECENT: SignedDuration = SignedDuration::from_mins(1);
/// After a run this long, a restart is no part of a crash loop. The kubelet resets its back-off then too.
const HEALTHY_RUN: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, PartialEq)]
pub enum BoostStep {
    Wait(Timestamp),
    /// Save the records, then resize.
    Resize {
        boost: Box<Boost>,
        originals: Option<Originals>,
        /// A resize that is under way, restated so that it keeps its deadline.
        attempt: Option<Box<Attempt>>,
        to: Sizes,
        /// For an end, what to say if it is refused.
        news: Option<Reason>,
    },
    /// Save the record, or remove it.
    Finish {
        boost: Option<Box<Boost>>,
        news: Reason,
    },
}

/// When the boost ends if the Pod's readiness stays as it is.
pub fn due_at(pod: &RunningPod, boost: &Boost) -> Timestamp {
    let born = boost.again.map(|again| again.at).or(pod.created).unwrap_or_default();
    let earliest = later_by(born, boost.min_boost);
    if pod.ready {
        // Readiness from before a restart does not count.
        let started =
            pod.statuses.iter().filter_map(|status| status.running_since).max().filter(|_| boost.again.is_some());
        return earliest.max(later_by(pod.since.max(started).unwrap_or(born), boost.min_ready));
    }
    if pod.starting && pod.restarts() == 0 {
        return earliest.max(later_by(born, boost.max_boost.max(PREPARATION)));
    }
    // A crash loop does not renew it.
    let first_run = pod.statuses.iter().filter_map(|status| status.running_since).max().filter(|_| pod.restarts() == 0);
    earliest.max(later_by(first_run.or(pod.started).unwrap_or(born).max(born), boost.max_boost))
}

pub fn next_step(pod: &RunningPod, workload: Option<&IndexedWorkload<'_>>, now: Timestamp) -> Option<BoostStep> {
    let record = record_on::<Boost>(pod).ok().filter(|_| !pod.terminating)?;
    let Some(boost) = record.clone().filter(|boost| !boost.over) else {
        return boost_again(pod, workload?, record.and_then(|boost| boost.again), now);
    };
    let (current, due) = (pod.spec.sizes(), due_at(pod, &boost));
    if boost.ending.is_none() && now < due {
        let was_never_sent = boost.again.is_some() && current == boost.steady;
        let to = boost.boosted.clone();
        return Some(if was_never_sent {
            BoostStep::Resize { boost: boost.into(), originals: None, attempt: None, to, news: None }
        } else {
            BoostStep::Wait(due)
        });
    }
    let under_way = record_on::<Attempt>(pod).ok().flatten().filter(|attempt| attempt.failure.is_none());
    if let Some(until) = under_way.as_ref().map(|attempt| later_by(attempt.at, COURTESY)).filter(|&until| now < until) {
        return Some(BoostStep::Wait(until));
    }

    let (steady, ending) = (originals::unboosted(&pod.spec, Some(&boost)), boost.ending.unwrap_or(now));
    let to = workload
        .and_then(|workload| {
            current_target(pod, &steady, &boost, workload, now).or_else(|| fitted(pod, &steady, &boost, workload))
        })
        .unwrap_or_else(|| lowered(pod, &boost, &steady).sizes());
    let steady = steady.sizes();
    if to != current || to != steady {
        let attempt = under_way.filter(|attempt| attempt.to == current).map(|attempt| restated(attempt, &to).into());
        let news = boost.ending.is_none().then(|| Code::ResizeRefused.because("its boost cannot be ended"));
        let record = match workload {
            Some(workload) => originals::so_far(pod, workload.object),
            None => record_on::<Originals>(pod).map(Option::unwrap_or_default),
        };
        let originals = record.ok().filter(|_| to != steady).map(|mut record| {
            originals::note_applied(&mut record, &steady, &to);
            record
        });
        let boost = redirected(Boost { ending: Some(ending), ..boost }, &steady, &current, &to).into();
        return Some(BoostStep::Resize { boost, originals, attempt, to, news });
    }
    let deadline = later_by(ending, DEADLINE);
    if !pod.is_confirmed() && boost.ending.is_some() && now < deadline {
        return Some(BoostStep::Wait(deadline));
    }
    let unshown = if pod.is_confirmed() { "" } else { "; its status does not show that yet" };
    let news = Code::BoostEnded.because(format!("{}{unshown}", describe_changes(&boost.boosted, &current)));
    // A restart during the boost has been served by it.
    let count = boost.again.map_or(0, |again| again.count);
    let again = (pod.restarts() > 0).then(|| Again { at: now, restarts: pod.restarts(), count });
    Some(BoostStep::Finish { boost: again.map(|again| Boost { again: Some(again), over: true, ..boost }.into()), news })
}

/// The boost as one over `to`, so that the Pod's records agree whether or not the resize gets through.
fn redirected(mut boost: Boost, steady: &Sizes, current: &Sizes, to: &Sizes) -> Boost {
    for Difference { container, field, to, .. } in differences(steady, to) {
        boost.steady.entry(container.clone()).or_default()[field] = to;
        boost.boosted.entry(container.clone()).or_default()[field] = current.get(container).and_then(|now| now[field]);
    }
    boost
}

/// The Pod with what was boosted brought down toward `wanted`. Nothing rises and no memory limit
/// moves, so that no node and no amount in use can stand in the way; ordinary resizes do the rest.
fn lowered(pod: &RunningPod, boost: &Boost, wanted: &Pod) -> Pod {
    let (mut sizes, wanted) = (pod.spec.sizes(), wanted.sizes());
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

/// The nearest to the steady size that is allowed, if a LimitRange has come to forbid that.
fn fitted(pod: &RunningPod, steady: &Pod, boost: &Boost, workload: &IndexedWorkload<'_>) -> Option<Sizes> {
    let constraints = workload.constraints().ok().filter(|constraints| !is_admissible(steady, constraints))?;
    let target = Target { containers: boost.steady.clone(), ..Target::default() };
    Some(lowered(pod, boost, &size(steady, &target, &constraints, Some(steady)).pod?).sizes())
}

fn current_target(
    pod: &RunningPod,
    steady: &Pod,
    boost: &Boost,
    workload: &IndexedWorkload<'_>,
    now: Timestamp,
) -> Option<Sizes> {
    let is_outgoing = workload.pods().iter().any(|own| own.outgoing && own.pod.uid == pod.uid);
    let is_free = !is_outgoing && permission::suspension(workload, &workload.resolve(now).settings).is_none();
    let (target, constraints) =
        (workload.last_target().filter(|target| is_free && !target.in_template)?, workload.constraints().ok()?);
    let original = originals::of_running(steady, &originals::so_far(pod, workload.object).ok()?, target);
    let to = lowered(pod, boost, &size(&original, target, &constraints, Some(steady)).pod?);
    let resizer =
        InPlace { support: workload.resize_support(), constraints: &constraints, usage: None, may_restart: false };
    (resizer.obstacle(&pod.spec, &to).is_none() && is_admissible(&to, &constraints)).then(|| to.sizes())
}

fn boost_again(
    pod: &RunningPod,
    workload: &IndexedWorkload<'_>,
    last: Option<Again>,
    now: Timestamp,
) -> Option<BoostStep> {
    let is_recent = |since: Timestamp| now < later_by(since, RECENT);
    let restarted =
        pod.statuses.iter().find(|status| status.restarts > 0 && status.running_since.is_some_and(is_recent))?;
    let is_new = last.is_none_or(|last| last.restarts < pod.restarts());
    if !is_new || pod.down().is_some() || pod.annotations.contains_key(Attempt::KEY) {
        return None;
    }
    let resolved = workload.resolve(now);
    let count = last.filter(|_| restarted.last_run.is_none_or(|run| run < HEALTHY_RUN)).map_or(0, |last| last.count);
    let settings = &resolved.settings.boost;
    if !settings.on_restart || count >= settings.max_restart_boosts {
        return None;
    }
    let mut wish = Wish::of(workload, &resolved, &pod.spec, now)?.ok()?;
    let boosted = wish.grant(workload.boost_budget().cloned(), &workload.constraints().ok()?, Some(&pod.spec)).ok()?;
    let boost =
        Boost { again: Some(Again { at: now, restarts: pod.restarts(), count: count + 1 }), ..wish.record(&boosted) };
    let news = Code::Boosted.because(format!("after a restart, {}", describe_changes(&boost.steady, &boost.boosted)));
    Some(BoostStep::Resize {
        to: boost.boosted.clone(),
        boost: boost.into(),
        originals: None,
        attempt: None,
        news: Some(news),
    })
}
