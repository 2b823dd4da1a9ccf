//! Turns a workload's Recommendations into its target, if its settings allow.
//!
//! ```text
//! choice ─► gates ─► goal (what is sized, within bounds) ─► step ─► heaps ─► floors (bump-ups) ─► budget ─► Target
//! ```

pub mod bump_ups;
mod floors;
mod gates;
mod goal;
mod heaps;
mod step;

use jiff::Timestamp;

use self::floors::Floors;
use self::gates::{Held, Review};
pub use self::gates::{expiry, validity};
use super::autoscalers;
use crate::api::reliability::BumpUp;
use crate::api::target::Target;
use crate::index::permission::{exclusion, freeze, lost_policy};
use crate::index::{IndexedWorkload, Recommendation, choice};
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Resources, Sizes};
use crate::model::time::earliest;
use crate::model::workload::WorkloadKind;
use crate::settings::{Method, Resolved};
use crate::sizing::quota;

pub struct Approval {
    /// A newly approved target, or else the last.
    pub target: Option<Target>,
    /// Whether the target follows the workload's Recommendation.
    pub outcome: Result<Reason, Reason>,
    /// When that may change with time alone.
    pub recheck: Option<Timestamp>,
}

pub fn approve(
    workload: &IndexedWorkload<'_>,
    resolved: &Resolved<'_>,
    bump_ups: &[BumpUp],
    now: Timestamp,
) -> Approval {
    let settings = &resolved.settings;
    let restoring = settings.restore.is_some() && exclusion(workload).is_none();
    let whole = workload.last_approved().filter(|_| !restoring && lost_policy(workload, resolved).is_none());
    if let Some(reason) = freeze(workload, resolved) {
        return Approval { target: whole.cloned(), outcome: Err(reason), recheck: None };
    }

    let steady = whole.filter(|last| last.has_recommendation()).map(Target::without_floors);
    let last = steady.as_ref();
    let review = Review { workload, settings, last, now };
    let chosen = choice::usable(&workload.recommendations(), last).map_err(Held::from);
    let decision = chosen.and_then(|(recommendation, sizes)| match (workload.open_request(), resolved.manual()) {
        (Some(request), _) => {
            Ok(Target { request: Some(request.clone()), ..review.adopt(recommendation, sizes, review.is_tried()) })
        }
        (None, None) => review.consider(recommendation, sizes),
        (None, Some(reason)) => last
            .filter(|last| last.request.is_some() && follows(last, recommendation, sizes))
            .cloned()
            .ok_or(reason.into()),
    });
    let (target, held) = match decision {
        Ok(target) => (Some(target), None),
        // A change of settings still reaches the last target.
        Err(held) if resolved.manual().is_none() => (last.map(|last| review.revise(last, false)), Some(held)),
        Err(held) => (last.cloned(), Some(held)),
    };
    let is_renewed = workload.open_request().is_some()
        || target.as_ref().is_some_and(|target| last.is_none_or(|last| last.step != target.step));
    let (target, next_bump_up) = Floors { workload, resolved, last: whole, is_renewed, now }.lay(target, bump_ups);
    let target = target.map(|mut target| {
        autoscalers::keep_safe(workload, settings, &mut target.containers);
        // A Job's template cannot be changed.
        let is_patch = workload.method(settings.method) == Method::Patch && *workload.kind() != WorkloadKind::Job;
        let may_switch = resolved.manual().is_none() || workload.open_request().is_some();
        let in_template = whole.filter(|_| !may_switch).map_or(is_patch, |last| last.in_template);
        let bridging = in_template
            && workload.object.record.is_none()
            && whole.is_some_and(|last| !last.in_template || last.bridging);
        let budget = quota::allot(
            workload,
            &workload.representative_pod(),
            &target,
            whole.and_then(|last| last.budget.as_ref()),
        );
        Target { in_template, bridging, budget, ..target }.with_id()
    });

    let next_step = target
        .as_ref()
        .filter(|_| resolved.manual().is_none())
        .and_then(|target| review.next_step(target))
        .filter(|&time| time > now);
    let recheck =
        earliest(earliest(resolved.recheck, next_bump_up), held.as_ref().map_or(next_step, |held| held.until));
    // A request with no Recommendation behind it still applies the bump-ups.
    let held = held.filter(|_| {
        !(workload.open_request().is_some() && target.as_ref().is_some_and(|target| !target.has_recommendation()))
    });
    let outcome = held.map_or_else(|| Ok(in_force(target.as_ref(), next_step)), |held| Err(held.reason));
    Approval { target, outcome, recheck }
}

fn follows(target: &Target, recommendation: &Recommendation, sizes: &Sizes) -> bool {
    target.recommendation == recommendation.origin && target.recommended == *sizes
}

fn in_force(target: Option<&Target>, next_step: Option<Timestamp>) -> Reason {
    let Some(name) = target.map(|target| &target.recommendation.name).filter(|name| !name.is_empty()) else {
        return Code::Approved.because("its bump-ups are in force");
    };
    let rest = match (target.is_some_and(step::has_more), next_step) {
        (false, _) => String::new(),
        (true, Some(time)) => format!("; its next step is at {time}"),
        (true, None) => "; its next step waits for a Pod to reach this one, and for a tick or snug apply".into(),
    };
    Code::Approved.because(format!("Recommendation {name} is in force{rest}"))
}

/// The most that the template or any current Pod asks for. Pods can ask for more than their
/// template through another webhook or an earlier LimitRange, and that is no new release.
fn asked_for(workload: &IndexedWorkload<'_>) -> Sizes {
    let mut most = workload.baseline().sizes();
    for (name, asked) in workload.current_originals().flat_map(|pod| pod.sizes()) {
        let known = most.entry(name).or_insert(asked);
        *known =
            Resources::from_fn(
                |field| if field.exceeds(asked[field], known[field]) { asked[field] } else { known[field] },
            );
    }
    most
}

#[cfg(test)]
mod gate_tests;
#[cfg(test)]
mod tests;
