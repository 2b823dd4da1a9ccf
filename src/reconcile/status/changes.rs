//! A Sizing's short history of what has happened to its target.

use crate::model::event::Event;
use crate::model::keep_last_of_each;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::results::StageResults;
use crate::api::sizing::Change;
use crate::api::target::Target;
use crate::index::runtime;
use crate::model::reason::{Code, Reason};
use crate::model::resources::describe;

pub const MAX_CHANGES: usize = 20;

pub fn list(results: &StageResults<'_>) -> Vec<Change> {
    let new = of_target(results).map(Event::normal).into_iter().chain(results.desired.guarded.changes.iter().cloned());
    let mut changes = results.previous.changes.clone();
    changes.extend(new.map(|event| Change { at: Time(results.now), message: event.message, revert: event.warning }));
    keep_last_of_each(&mut changes, MAX_CHANGES, |change| change.revert);
    changes
}

/// Says what this reconcile has done to the approved target, if anything.
pub fn of_target(results: &StageResults<'_>) -> Option<Reason> {
    match (results.workload.last_approved(), &results.desired.approval.target) {
        (last, Some(target)) => of_bump_up(last, target).or_else(|| of_recommendation(last, target)),
        (None, None) => None,
        (Some(_), None) if results.resolved.settings.restore.is_some() => {
            Some(Code::Restoring.because(
                "a restore was asked for, so the target size is dropped and Pods go back to the template's size",
            ))
        }
        (Some(last), None) if !last.has_recommendation() && last.floors.is_empty() => None,
        (Some(_), None) => {
            let name = results.previous.policy.as_ref().map_or("", |policy| &policy.name);
            let message =
                format!("AutoscalingPolicy {name} has stopped selecting the workload, so its target size is dropped");
            Some(Code::PolicyRemoved.because(message))
        }
    }
}

/// Describes a change of the target's floors alone.
fn of_bump_up(last: Option<&Target>, target: &Target) -> Option<Reason> {
    let floors = last.map(|last| last.floors.clone()).unwrap_or_default();
    let is_otherwise_the_same = !target.has_recommendation()
        || last
            .is_some_and(|last| last.recommendation == target.recommendation && last.containers == target.containers);
    if !is_otherwise_the_same || floors == target.floors {
        None
    } else if target.floors.is_empty() {
        Some(
            Code::BumpUpEnded
                .because(format!("the temporary raise after memory or CPU pressure has ended: {}", describe(&floors))),
        )
    } else {
        Some(Code::BumpedUp.because(format!(
            "after memory or CPU pressure, the size is raised for a time to at least {}",
            describe(&target.floors)
        )))
    }
}

fn of_recommendation(last: Option<&Target>, target: &Target) -> Option<Reason> {
    if !target.has_recommendation() {
        return None;
    }
    let step_began = |target: &Target| target.step.as_ref().map(|step| step.at.0);
    let is_raise_of = |last: &Target| step_began(last) == step_began(target) && last.recommended != target.recommended;
    let what = match last.filter(|last| last.recommendation == target.recommendation) {
        _ if target.request.is_some() && last.is_none_or(|last| last.request != target.request) => {
            "is applied on demand"
        }
        _ if target.raises_at_once && last.is_some_and(is_raise_of) => "raises cpu with the load",
        None => "is approved",
        Some(last) if last.id == target.id => return None,
        Some(last) if step_began(last) != step_began(target) => "takes its next step",
        Some(last) if target.shrink.is_some() && last.shrink.is_some() => "follows the HPA's replicas",
        Some(_) => "follows a change of settings",
    };
    let parts = [describe(&target.containers), runtime::describe(&target.jvm.heaps)];
    let parts: Vec<String> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    let sizes = if parts.is_empty() { "nothing is sized".into() } else { parts.join("; ") };
    Some(Code::Approved.because(format!("Recommendation {} {what}: {sizes}", target.recommendation.name)))
}
