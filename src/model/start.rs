//! Whether a container fails to start, from its status alone.

use jiff::{SignedDuration, Timestamp};

use super::container_status::{ContainerStatus, Creation, Exit, ExitCause};
use super::pod::Container;
use super::running::RunningPod;
use super::time::later_by;

/// How long a container has to become ready, unless its probes allow it more.
const START_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
/// A run that ends in an error this soon is a failed start, even if no readiness probe said so.
const SHORT_RUN: SignedDuration = SignedDuration::from_mins(2);
/// A kubelet marks a Pod unready within this time of taking it on, which is no loss of readiness.
pub const FIRST_STATUS_DELAY: SignedDuration = SignedDuration::from_secs(2);

/// When a container that is not ready counts as unable to start, which may be in the future. Its first `excused` exits
/// do not count, and nor does a single one: many programs exit once while what they depend on starts.
pub fn fails_at(pod: &RunningPod, status: &ContainerStatus, excused: u32) -> Option<Timestamp> {
    if status.ready || pod.terminating || pod.failed {
        return None;
    }
    let exit = status.last_exit.filter(|exit| status.exits() > excused.saturating_add(1) && is_failed_start(pod, exit));
    match (exit, status.creation) {
        (Some(exit), _) => exit.finished.or(pod.since),
        (None, Some(Creation::Refused)) => pod.since,
        (None, Some(Creation::UnderWay)) if status.last_exit.is_none() => Some(later_by(pod.started?, START_TIMEOUT)),
        (None, _) => {
            let began = status.running_since.filter(|&began| has_not_been_ready_since(pod, began))?;
            Some(later_by(began, timeout(pod.spec.container(&status.name)?)))
        }
    }
}

/// How long the container has to become ready, once it runs.
pub fn timeout(container: &Container) -> SignedDuration {
    START_TIMEOUT.max(container.probes.startup_allowance).saturating_add(container.probes.readiness_delay)
}

pub fn is_early_error(exit: &Exit) -> bool {
    ![ExitCause::SUCCESS, ExitCause::Unknown].contains(&exit.cause)
        && exit.run_length().is_none_or(|length| length < SHORT_RUN)
}

fn is_failed_start(pod: &RunningPod, exit: &Exit) -> bool {
    let was_never_ready = exit.started.is_some_and(|began| has_not_been_ready_since(pod, began));
    is_early_error(exit) || (exit.cause != ExitCause::Unknown && was_never_ready)
}

/// Whether the Pod has been ready, and no longer is.
pub fn has_lost_readiness(pod: &RunningPod) -> bool {
    let is_starting = pod.started.or(pod.created).is_some_and(|start| has_not_been_ready_since(pod, start));
    !pod.ready && pod.since.is_some() && !is_starting
}

fn has_not_been_ready_since(pod: &RunningPod, time: Timestamp) -> bool {
    !pod.ready && pod.since.is_some_and(|since| since <= later_by(time, FIRST_STATUS_DELAY))
}
