//! Incremental rollout: how far requests may move in one step.
//!
//! A step is measured from where it began, so working it out again never takes a second one.

use super::descent::Descent;
use super::goal::TargetGoal;
use crate::model::quantity::Quantity;
use crate::model::reason::Code;
use crate::model::resources::{Resource, Sizes};
use crate::settings::Settings;

#[derive(Default)]
pub struct LimitedStep {
    /// The requests that the step began at.
    pub from: Sizes,
    /// Whether the step stops short of the goal, and a later one goes further.
    pub has_more: bool,
}

/// Holds the goal to one step. `began` is the requests that a step under way began at.
pub fn limit(
    goal: &mut TargetGoal,
    present: &Sizes,
    began: Option<&Sizes>,
    settings: &Settings,
    descent: Option<&Descent<'_>>,
) -> LimitedStep {
    let mut step = LimitedStep::default();
    let is_limited = settings.max_percent_increase.or(settings.max_percent_decrease).is_some();
    if !is_limited && descent.is_none() {
        return step;
    }
    for (name, resources) in &mut goal.containers {
        for resource in Resource::ALL {
            let request = |sizes: &Sizes| sizes.get(name)?.requests[resource].filter(|&amount| amount > Quantity::ZERO);
            if request(present).is_none() && settings.max_percent_increase == Some(0) {
                resources.requests[resource] = None;
            }
            // A container with no request has nothing to take a percentage of.
            let Some((now, wanted)) = request(present).zip(resources.requests[resource]) else { continue };
            let goes_on = |from: &Quantity| wanted == now || (wanted > now) == (now > *from);
            let from = began.and_then(request).filter(goes_on).unwrap_or(now);
            let (key, percent) = if wanted > now {
                ("apply.max-percent-increase", settings.max_percent_increase)
            } else {
                ("apply.max-percent-decrease", settings.max_percent_decrease)
            };
            let bound = match percent {
                Some(percent) => Some(furthest(resource, from, wanted > now, percent)),
                None if wanted < now => descent.and_then(|descent| descent.least(name, resource, from, wanted)),
                None => None,
            };
            let reached = bound.map_or(wanted, |bound| bound.clamp(now.min(wanted), now.max(wanted)));
            if is_limited || reached != wanted {
                step.from.entry(name.clone()).or_default().requests[resource] = Some(from);
            }
            if reached != wanted {
                resources.requests[resource] = Some(reached);
                // A recommended limit goes in step with its request.
                let in_step =
                    |limit: Quantity| limit.scaled(reached.as_milli(), wanted.as_milli()).round_up(resource.step());
                resources.limits[resource] = resources.limits[resource].map(in_step);
                step.has_more |= percent != Some(0);
                let code = if percent == Some(0) { Code::RequestBounds } else { Code::IncrementalStep };
                let rule = percent.map_or("snug makes a large decrease in steps, and this step".into(), |percent| {
                    format!("{key} of {percent}")
                });
                let [reached, wanted] = [reached, wanted].map(|amount| resource.show(amount));
                let message = format!("{name}: {rule} holds the {resource} request at {reached}, short of {wanted}");
                goal.reasons.push(code.because(message));
            }
        }
    }
    step
}

/// Finds how far one step goes. It is rounded toward `from`, but never so far that a small request could not move at
/// all.
fn furthest(resource: Resource, from: Quantity, up: bool, percent: u32) -> Quantity {
    let step = resource.step();
    let change = from.scaled(percent.into(), 100);
    match (percent, up) {
        (0, _) => from,
        (_, true) => (from + change).round_down(step).max(from + step),
        (_, false) => (from - change).round_up(step).min(from - step),
    }
}
