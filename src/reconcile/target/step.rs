//! Incremental rollout: how far requests may move in one step.
//!
//! A step is measured from where it began, so working it out again never takes a second one.

use super::goal::Goal;
use crate::api::target::Target;
use crate::model::quantity::Quantity;
use crate::model::reason::Code;
use crate::model::resources::{Resource, Sizes};
use crate::settings::Settings;

pub fn has_more(target: &Target) -> bool {
    target.adjustments.iter().any(|note| Code::IncrementalStep.is(&note.reason))
}

/// Holds the goal to one step, and returns the requests that the step began at. `began` is those of a step under way.
pub fn limit(goal: &mut Goal, present: &Sizes, began: Option<&Sizes>, settings: &Settings) -> Sizes {
    let mut starts = Sizes::new();
    if settings.max_percent_increase.or(settings.max_percent_decrease).is_none() {
        return starts;
    }
    for (name, resources) in &mut goal.containers {
        for resource in Resource::ALL {
            let request = |sizes: &Sizes| sizes.get(name)?.requests[resource].filter(|&amount| amount > Quantity::ZERO);
            if request(present).is_none() && settings.max_percent_increase == Some(0) {
                resources.requests[resource] = None;
            }
            // No request is nothing to take a percentage of.
            let Some((now, wanted)) = request(present).zip(resources.requests[resource]) else { continue };
            let goes_on = |from: &Quantity| wanted == now || (wanted > now) == (now > *from);
            let from = began.and_then(request).filter(goes_on).unwrap_or(now);
            starts.entry(name.clone()).or_default().requests[resource] = Some(from);

            let (key, percent) = match wanted > now {
                true => ("apply.max-percent-increase", settings.max_percent_increase),
                false => ("apply.max-percent-decrease", settings.max_percent_decrease),
            };
            let Some(percent) = percent else { continue };
            let reached = furthest(resource, from, wanted > now, percent).clamp(now.min(wanted), now.max(wanted));
            if reached != wanted {
                resources.requests[resource] = Some(reached);
                // A recommended limit goes in step with its request.
                let in_step =
                    |limit: Quantity| limit.scaled(reached.as_milli(), wanted.as_milli()).round_up(resource.step());
                resources.limits[resource] = resources.limits[resource].map(in_step);
                let code = if percent == 0 { Code::RequestBounds } else { Code::IncrementalStep };
                let [reached, wanted] = [reached, wanted].map(|amount| resource.show(amount));
                let message =
                    format!("{name}: {key} of {percent} holds the {resource} request at {reached}, short of {wanted}");
                goal.reasons.push(code.because(message));
            }
        }
    }
    starts
}

/// Rounded toward `from`, but never so far that a small request could not move at all.
fn furthest(resource: Resource, from: Quantity, up: bool, percent: u32) -> Quantity {
    let (step, change) = (resource.step(), from.scaled(percent.into(), 100));
    match (percent, up) {
        (0, _) => from,
        (_, true) => (from + change).round_down(step).max(from + step),
        (_, false) => (from - change).round_up(step).min(from - step),
    }
}
