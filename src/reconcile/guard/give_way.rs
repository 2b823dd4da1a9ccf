//! Gives a resource its baseline back when a container fails under a decrease of it, and keeps what failed as a floor.
//! No setting turns this off. `pods::relief` takes the baseline to running Pods.

use jiff::SignedDuration;

use super::analysis::Analysis;
use super::decreases;
use super::failures::{self, Explained, FailedStart};
use super::holds::{self, STRIKE_RETENTION};
use crate::api::guard::{ContainerFailure, Floor};
use crate::api::target::Target;
use crate::model::constraints::Constraints;
use crate::model::event::Event;
use crate::model::reason::Code;
use crate::model::resources::Resources;
use crate::model::time::{earliest, later_by, stored};

/// How long Prometheus can go on showing throttling that has ended.
const THROTTLING_LAG: SignedDuration = SignedDuration::from_mins(5);

/// Returns the last target, less each resource under which a container has newly failed.
pub fn last_safe(analysis: &mut Analysis<'_>) -> Option<Target> {
    let Analysis { workload, is_applied, .. } = *analysis;
    let failures = failures::find(workload, analysis.now);
    analysis.recheck = earliest(analysis.recheck, failures.recheck);
    let is_cleared = |floor: &Floor| {
        let fails_anyway = |start: &FailedStart<'_>| *start.container == floor.container && start.tried > floor.at.0;
        is_applied || (floor.failure == ContainerFailure::CannotStart && failures.at_baseline.iter().any(fails_anyway))
    };
    analysis.record.floors.retain(|floor| !is_cleared(floor));

    let mut target = workload.last_target().cloned();
    for failure in &failures.explained {
        if !is_answered(analysis, failure) {
            give_way(analysis, failure);
            target = target.map(|mut target| {
                target.release(failure.container, failure.field.1);
                target.with_id()
            });
        }
    }
    target
}

/// Takes out of a target whatever is below a floor without being a decrease, because a bump-up hid it when it came in or
/// because it is an init container's.
pub fn above_floors(analysis: &Analysis<'_>, mut target: Target, constraints: &Constraints<'_>) -> Target {
    for floor in &analysis.record.floors {
        let pod = analysis.workload.representative_pod();
        let sizes = decreases::pod_under(&target, &pod, constraints).all_sizes();
        let both = pod.container(&floor.container).zip(sizes.get(&floor.container));
        if both.is_some_and(|(original, sized)| floor.bars(&original.resources, sized)) {
            target.release(&floor.container, floor.resource);
            target = target.with_id();
        }
    }
    target
}

/// A Pod's status goes on showing a failure long after snug has given way for it.
fn is_answered(analysis: &Analysis<'_>, failure: &Explained<'_>) -> bool {
    let Explained { container, field, had, at, .. } = *failure;
    let covers = |size: &Resources| size[field].is_some() && had[field] <= size[field];
    let mut floors = analysis.record.floors.iter().filter(|floor| floor.is_of(container, field.1));
    let mut back_offs = analysis.record.back_offs.iter().filter(|back_off| back_off.container == *container);
    let is_lagging = |floor: &Floor| {
        failure.failure == ContainerFailure::Throttled && analysis.now < later_by(floor.at.0, THROTTLING_LAG)
    };
    let has_ended = failure.pod.failed || failure.pod.termination.is_some();
    floors.any(|floor| covers(&floor.failed) || is_lagging(floor))
        || (has_ended && back_offs.any(|back_off| covers(&back_off.size) && at <= back_off.until.0))
        || (has_ended && later_by(at, STRIKE_RETENTION) <= analysis.now)
}

fn give_way(analysis: &mut Analysis<'_>, failure: &Explained<'_>) {
    let Explained { container, field, original, had, .. } = *failure;
    let resource = field.1;
    let cause = failure.describe();
    let record = &mut analysis.record;
    let earlier = record.floors.extract_if(.., |floor| floor.is_of(container, resource)).next();
    let mut failed = earlier.as_ref().map(|earlier| earlier.failed).unwrap_or_default();
    // An unset amount counts as less than any other.
    failed[field] = failed[field].max(had[field]);
    // Only a floor that rests on failed starts alone can be cleared by a Pod that fails to start at its baseline.
    let kept =
        if failure.failure == ContainerFailure::CannotStart { earlier.map(|earlier| earlier.failure) } else { None };
    record.floors.push(Floor {
        container: container.clone(),
        resource,
        failed,
        failure: kept.unwrap_or(failure.failure),
        cause: cause.clone(),
        at: stored(analysis.now),
    });
    record.watched.retain(|decrease| !decrease.is_of(container, resource));
    record.dormant.retain(|decrease| !decrease.is_of(container, resource));
    if let Some(soak) = &mut record.soak {
        soak.decreases.retain(|decrease| !decrease.is_of(container, resource));
    }
    holds::back_off(analysis, container, resource, failed, &cause);
    analysis.begin_recovery();
    let baseline = original.only(resource);
    let rest = if baseline.is_empty() { String::new() } else { format!(": {baseline}") };
    let message = format!("{cause}, so the {resource} of container {container} goes back to the template's size{rest}");
    analysis.record_change(Event::warning(Code::Reverted.because(message)));
}
