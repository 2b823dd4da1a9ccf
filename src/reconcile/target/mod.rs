//! The target stage: turns a workload's Recommendation and bump-ups into its approved target.
//!
//! ```text
//! Recommendation ─► gates ─► derive: goal ─► step ─► heaps ─► floors ─► quota budget ─► Target
//!                                                               ▲
//!                              OOM kills, CPU pressure ─► bump_ups
//! ```
//!
//! A new condition on approving a Recommendation goes in `gates`. Of one that is held there, `raise` lets more CPU through.

pub mod bump_ups;
mod derive;
mod descent;
mod floors;
mod gates;
mod goal;
mod heaps;
mod raise;
mod step;
mod whole_cores;

use jiff::Timestamp;

use self::derive::Derivation;
use self::floors::Floors;
use self::gates::Held;
pub use self::gates::{expiry, validity};
use super::autoscalers;
use crate::api::reliability::BumpUp;
use crate::api::target::Target;
use crate::index::permission::{freeze, lost_policy};
use crate::index::{IndexedWorkload, choice};
use crate::model::reason::{Code, Reason};
use crate::model::workload::WorkloadKind;
use crate::settings::{Method, Resolved};
use crate::sizing::quota;

pub struct Approval {
    /// A newly approved target, or else the last.
    pub target: Option<Target>,
    /// Whether the target follows the workload's Recommendation.
    pub outcome: Result<Reason, Reason>,
    /// Whether that grants a request from `snug apply`.
    pub is_applied: bool,
    /// When the outcome may change with time alone.
    pub recheck: Option<Timestamp>,
}

pub fn approve(
    workload: &IndexedWorkload<'_>,
    resolved: &Resolved<'_>,
    bump_ups: &[BumpUp],
    now: Timestamp,
) -> Approval {
    let is_restoring = resolved.settings.restore.is_some();
    let is_dropped = is_restoring || lost_policy(workload, resolved).is_some();
    let last = if is_dropped { None } else { workload.last_approved() };
    if let Some(reason) = freeze(workload, resolved) {
        let target = last.map(|last| autoscalers::shrink::while_frozen(workload, last, now));
        return Approval { target, outcome: Err(reason), is_applied: false, recheck: None };
    }
    let is_automatic = resolved.manual().is_none();
    let is_requested = workload.open_request().is_some();

    let last_steady = last.filter(|last| last.has_recommendation()).map(Target::without_floors);
    let last_steady = last_steady.as_ref();
    let derivation = Derivation { workload, settings: &resolved.settings, last: last_steady, now };
    let (steady, held) = match follow_recommendation(&derivation, resolved) {
        Ok(target) => (Some(target), None),
        // A change of settings still reaches the last target.
        Err(held) if is_automatic => (last_steady.map(|last| derivation.revise(last, false)), Some(held)),
        Err(held) => (last_steady.cloned(), Some(held)),
    };
    let takes_a_step = steady.as_ref().is_some_and(|steady| last_steady.is_none_or(|last| !last.is_same_step(steady)));
    let floors = Floors { workload, resolved, last, is_renewed: is_requested || takes_a_step, now };
    let (target, next_bump_up) = floors.apply(steady, bump_ups);
    let target = target.map(|target| {
        let target = complete(&derivation, target, last, is_automatic || is_requested);
        let budget = last.and_then(|last| last.budget.as_ref());
        let budget = quota::allot(workload, &workload.representative_pod(), &target, budget);
        let raises_at_once = target.computed && workload.raises_at_once(resolved);
        Target { budget, raises_at_once, ..target }.with_id()
    });

    let next_step = match &target {
        Some(target) if is_automatic && target.has_more_steps() => derivation.next_tick(Some(target)),
        _ => None,
    };
    let next_step = next_step.filter(|&time| time > now);
    let next_change = held.as_ref().map_or(next_step, |held| held.until);
    let next_shrink = target.as_ref().and_then(|target| Some(target.shrink.as_ref()?.resumes_at.as_ref()?.0));
    let recheck = [resolved.recheck, next_bump_up, next_change, next_shrink.filter(|&time| time > now)]
        .into_iter()
        .flatten()
        .min();
    // A request with no Recommendation behind it still applies the bump-ups.
    let applies_only_bump_ups = is_requested && target.as_ref().is_some_and(|target| !target.has_recommendation());
    let outcome = match held {
        Some(held) if !applies_only_bump_ups => Err(held.reason),
        _ => Ok(describe_in_force(target.as_ref(), next_step)),
    };
    Approval { target, is_applied: is_requested && outcome.is_ok(), outcome, recheck }
}

/// Finds the target that the Recommendation leads to once it has passed every gate and taken every step, whether or not
/// the workload is paused. It has no share of any quota.
pub fn eventual(
    workload: &IndexedWorkload<'_>,
    resolved: &Resolved<'_>,
    bump_ups: &[BumpUp],
    now: Timestamp,
) -> Result<Target, Reason> {
    let last = workload.last_approved();
    let last_steady = last.filter(|last| last.has_recommendation()).map(Target::without_floors);
    let (recommendation, sizes) = choice::usable(&workload.recommendations(), last)?;
    // A step limit of 0 forbids its direction altogether, and so it stays.
    let mut settings = resolved.settings.clone();
    settings.max_percent_increase.take_if(|percent| *percent > 0);
    if settings.max_percent_decrease != Some(0) {
        settings.max_percent_decrease = Some(100);
    }
    let derivation = Derivation { workload, settings: &settings, last: last_steady.as_ref(), now };
    let steady = derivation.adopt(recommendation, sizes, true);
    let (target, _) = Floors { workload, resolved, last, is_renewed: true, now }.apply(Some(steady), bump_ups);
    Ok(complete(&derivation, target.unwrap_or_default(), last, true).with_id())
}

/// Makes a target of the workload's Recommendation: at once for `snug apply`, and otherwise only past the gates.
fn follow_recommendation(derivation: &Derivation<'_>, resolved: &Resolved<'_>) -> Result<Target, Held> {
    let Derivation { workload, last, .. } = *derivation;
    let (recommendation, sizes) = choice::usable(&workload.recommendations(), last)?;
    if let Some(request) = workload.open_request() {
        let target = derivation.adopt(recommendation, sizes, derivation.step_has_been_tried());
        return Ok(Target { request: Some(request.clone()), ..target });
    }
    let current = last.filter(|last| last.recommendation == recommendation.origin && last.recommended == *sizes);
    if let Some(manual) = resolved.manual() {
        return current.filter(|current| current.request.is_some()).cloned().ok_or(manual.into());
    }

    let is_stepping = last.is_some_and(Target::has_more_steps);
    if !is_stepping && let Some(current) = current {
        return Ok(derivation.revise(current, false));
    }
    let raises_at_once = recommendation.is_own && workload.raises_at_once(resolved);
    if let Err(held) = gates::any_change(derivation, recommendation) {
        // A new container restarts the learning period, which must not keep the others at the size of a quiet hour.
        let sized = last.filter(|last| raises_at_once && last.raises_at_once).map(|last| &last.recommended);
        let mut known = sizes.clone();
        known.retain(|name, _| sized.is_some_and(|sized| sized.contains_key(name)));
        return raise::cpu_alone(derivation, recommendation, &known).ok_or(held);
    }
    let is_due = derivation.next_tick(last).is_some_and(|tick| tick <= derivation.now);
    if let Some(current) = current {
        return Ok(derivation.revise(current, is_due && derivation.step_has_been_tried()));
    }
    let raised = if raises_at_once { raise::cpu_alone(derivation, recommendation, sizes) } else { None };
    // A Recommendation that only raises CPU leaves the tick for one that needs it, unless a release has come since.
    let is_whole = |raised: &Target| {
        last.is_some()
            && raised.recommendation == recommendation.origin
            && raised.approved_against == derivation.basis(recommendation, sizes).approved_against
    };
    match (gates::new_recommendation(derivation, recommendation, sizes), raised) {
        (Err(held), raised) => raised.ok_or(held),
        (Ok(()), Some(raised)) if is_whole(&raised) => Ok(raised),
        _ => Ok(derivation.adopt(recommendation, sizes, (is_due || !is_stepping) && derivation.step_has_been_tried())),
    }
}

/// Adds what does not come from a Recommendation: whole cores, and how the target is delivered.
fn complete(derivation: &Derivation<'_>, mut target: Target, last: Option<&Target>, follows_settings: bool) -> Target {
    let Derivation { workload, settings, now, .. } = *derivation;
    autoscalers::keep_safe(workload, settings, &mut target.containers);
    autoscalers::shrink::follow_replicas(workload, settings, &mut target, last, now);
    whole_cores::mark(workload, settings, &mut target, last);
    let in_template = match last {
        _ if workload.reference().is_derived() => false,
        Some(last) if !follows_settings => last.in_template,
        // A Job's template cannot be changed.
        _ => workload.method(settings.method) == Method::Patch && *workload.kind() != WorkloadKind::Job,
    };
    let bridging =
        in_template && workload.object.record.is_none() && last.is_some_and(|last| !last.in_template || last.bridging);
    (target.lowers_pod_level, target.scales_ceilings) = match last {
        Some(last) if !follows_settings => (last.lowers_pod_level, last.scales_ceilings),
        _ => (settings.lowers_pod_level, settings.scales_ceilings),
    };
    Target { in_template, bridging, ..target }
}

fn describe_in_force(target: Option<&Target>, next_step: Option<Timestamp>) -> Reason {
    let Some(name) = target.map(|target| &target.recommendation.name).filter(|name| !name.is_empty()) else {
        return Code::Approved.because("only temporary raises apply");
    };
    let rest = match (target.is_some_and(Target::has_more_steps), next_step) {
        (false, _) => String::new(),
        (true, Some(time)) => format!("; its next step is at {time}"),
        (true, None) => "; its next step waits for a Pod to reach this one, and for the schedule or snug apply".into(),
    };
    Code::Approved.because(format!("Recommendation {name} is in force{rest}"))
}

#[cfg(test)]
mod gate_tests;
#[cfg(test)]
mod tests;
