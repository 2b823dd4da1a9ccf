//! Whether a workload's Pods are failing, for any cause. Such a workload is not `Ready`, even at its target.

use jiff::{SignedDuration, Timestamp};

use crate::index::{IndexedWorkload, originals};
use crate::model::container_status::{ContainerStatus, ExitCause};
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Field, Resource};
use crate::model::running::{RunningPod, Termination};
use crate::model::start::{self, FIRST_STATUS_DELAY};
use crate::model::time::{earliest, later_by};
use crate::model::workload::WorkloadKind;
use crate::sizing::quota;

/// How long a Pod that was ready may be unready.
const UNREADY_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);
/// A container that has run for this long is in no crash loop, which is also where its kubelet stops backing off.
const STABLE_RUN: SignedDuration = SignedDuration::from_mins(10);
/// The least time that a container has to run for, after a crash loop.
const SHORTEST_RECOVERY: SignedDuration = SignedDuration::from_secs(10);
/// How long a failed Pod counts, while no newer one has taken its place.
const FAILED_POD_RETENTION: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub struct Health {
    pub failure: Option<Reason>,
    /// Whether the failure is that a quota refuses the workload's Pods.
    pub is_short_of_quota: bool,
    /// When this may change with time alone.
    pub recheck: Option<Timestamp>,
}

/// A way in which a Pod fails, and the span of time in which that counts.
struct Trouble {
    reason: Reason,
    from: Timestamp,
    until: Option<Timestamp>,
}

pub fn assess(workload: &IndexedWorkload<'_>, now: Timestamp) -> Health {
    let live: Vec<&RunningPod> = workload.pods().iter().map(|own| own.pod).filter(|pod| !pod.terminating).collect();
    let is_replaced = |failed: &RunningPod| live.iter().any(|pod| pod.created >= failed.created);
    let last_failed = workload.failed_pods().iter().map(|own| own.pod).max_by_key(|pod| pod.created);
    // A group wants no number of Pods, and the run that made up for a failed one is out of sight once it has succeeded.
    let lacks_a_pod = *workload.kind() != WorkloadKind::Group && live.len() < workload.replicas().max(1) as usize;
    let failed = last_failed.filter(|pod| lacks_a_pod && !is_replaced(pod));

    let mut health = Health::default();
    let mut failing = Vec::new();
    for pod in live.iter().copied().chain(failed) {
        let mut current = None;
        for Trouble { reason, from, until } in troubles(pod, workload.kind().is_batch()) {
            let next_change = if now < from { Some(from) } else { until.filter(|&until| now < until) };
            health.recheck = earliest(health.recheck, next_change);
            current = current.or((from <= now && until.is_none_or(|until| now < until)).then_some(reason));
        }
        failing.extend(current.map(|reason| (pod, reason)));
    }
    let total = live.len() + failed.iter().len();
    health.failure = failing.first().map(|(pod, Reason { code, message })| {
        code.because(format!("{} of {total} Pods are failing; {}: {message}", failing.len(), pod.name))
    });
    if health.failure.is_none() {
        health.failure = refused_by_quota(workload);
        health.is_short_of_quota = health.failure.is_some();
    }
    health
}

/// Lists a Pod's troubles, the most telling first.
fn troubles(pod: &RunningPod, is_batch: bool) -> Vec<Trouble> {
    let ended = if pod.failed { pod.last_transition.map(|at| later_by(at, FAILED_POD_RETENTION)) } else { None };
    let trouble = |reason, from| Trouble { reason, from, until: ended };
    let mut troubles = Vec::new();
    match pod.termination {
        Some(Termination::MemoryEviction) => {
            troubles.push(trouble(Code::PodEvicted.because("its kubelet evicted it for memory"), Timestamp::MIN))
        }
        Some(Termination::Rejection(resource)) => {
            let reason = Code::PodRejected.because(format!("its node had too little {resource} left for it"));
            troubles.push(trouble(reason, Timestamp::MIN));
        }
        Some(Termination::Other) => return troubles,
        None => {}
    }
    if let Some(unschedulable) = pod.unschedulable {
        let short: Vec<&str> =
            Resource::ALL.into_iter().filter(|&r| unschedulable.short_of[r]).map(Resource::name).collect();
        let reason = Code::PodUnschedulable.because(match short[..] {
            [] => "no node suits it, for a cause other than its size".into(),
            _ => format!("no node has enough {} left for it", short.join(" or ")),
        });
        troubles.push(trouble(reason, Timestamp::MIN));
    }
    troubles.extend(
        pod.statuses
            .iter()
            .filter_map(|status| crash(pod, status, is_batch))
            .map(|crash| Trouble { until: crash.until.or(ended), ..crash }),
    );
    let should_be_ready = !pod.failed && !is_batch && pod.node.is_some();
    if should_be_ready
        && !pod.ready
        && let Some(since) = pod.since
    {
        let began = pod.started.or(pod.created).unwrap_or(since);
        let is_starting = since <= later_by(began, FIRST_STATUS_DELAY);
        let to_start = pod.spec.long_running().map(start::timeout).max().unwrap_or_default();
        let from = if is_starting { later_by(began, to_start) } else { later_by(since, UNREADY_TIMEOUT) };
        troubles.push(trouble(Code::PodNotReady.because(format!("it has not been ready since {since}")), from));
    }
    troubles
}

/// A container is crashing while it is down after an error. After several, it also has to outlast its last run.
fn crash(pod: &RunningPod, status: &ContainerStatus, is_batch: bool) -> Option<Trouble> {
    let exit = status.last_exit?;
    let exits = status.exits().saturating_sub(originals::excused_exits(pod, &status.name));
    let name = &status.name;
    let is_meant_to_end = is_batch || pod.spec.long_running().all(|container| container.name != *name);
    let reason = match exit.cause {
        _ if exits == 0 => return None,
        ExitCause::OomKill => Code::OOMKilled.because(format!("container {name} was OOM-killed")),
        ExitCause::Unknown => return None,
        ExitCause::SUCCESS if exits == 1 || status.running || is_meant_to_end => return None,
        ExitCause::Code(code) => Code::ContainerCrashing.because(format!("container {name} exited with code {code}")),
    };
    let until = match status.running_since {
        _ if !status.running => None,
        Some(since) if exits > 1 => {
            let last_run = exit.run_length().filter(|&length| length < STABLE_RUN)?;
            Some(later_by(since, last_run.saturating_mul(2).max(SHORTEST_RECOVERY)))
        }
        _ => return None,
    };
    Some(Trouble { reason, from: Timestamp::MIN, until })
}

fn refused_by_quota(workload: &IndexedWorkload<'_>) -> Option<Reason> {
    // A CronJob has no Pod between its runs.
    if *workload.kind() == WorkloadKind::CronJob {
        return None;
    }
    workload.constraints().ok()?.quotas.iter().find_map(|quota| {
        let field = Field::ALL.into_iter().find(|&field| quota::shortage(workload, quota, field).is_some())?;
        let message = format!("Pods are missing, and ResourceQuota {} has too little {field} left for one", quota.name);
        Some(Code::PodsNotCreated.because(message))
    })
}
