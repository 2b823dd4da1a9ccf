//! Computes a request from one resource's usage: estimate, buffer, bounds, floor, and then CPU pressure.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::adaptive;
use super::percentile::{decayed, percentile};
use crate::model::history::series::Series;
use crate::model::history::{ContainerHistory, History, Track};
use crate::model::quantity::Quantity;
use crate::model::resources::{Resource, Sizes};
use crate::settings::recommendation_policy::{Estimator, Measure, RequestRule};

/// The least share of a Pod-wide amount that a container gets, so that a bound on the Pod cannot starve a small
/// sidecar.
const LEAST_SHARE: f64 = 0.1;
/// The buffer around a JVM under the adaptive strategy, which has no buffer of its own.
const JVM_BUFFER: Measure = Measure::Percent(20.0);

/// A container's request of one resource, and each step that led to it.
pub struct SizedRequest<'a> {
    pub container: &'a String,
    pub amount: Quantity,
    pub steps: Vec<String>,
}

/// Computes a request for each container of the baseline that has samples on the track. What a JVM `needs` replaces
/// its estimate.
pub fn requests<'a>(
    rule: &RequestRule,
    resource: Resource,
    track: Track,
    history: &History,
    baseline: &'a Sizes,
    needs: &BTreeMap<String, Quantity>,
) -> Vec<SizedRequest<'a>> {
    let measured = baseline.keys().filter_map(|name| {
        let history = history.get(name)?;
        let estimate = estimate(rule, resource, track, history.tracks.get(&track)?)?;
        let (value, working) = needs.get(name).map_or(estimate, |need| (need.as_f64(), "what its JVM needs".into()));
        Some((name, history, value, working))
    });
    let measured: Vec<_> = measured.collect();
    let request =
        |name: &String| baseline[name].requests[resource].map(Quantity::as_f64).filter(|&request| request > 0.0);
    let requested: Option<f64> = baseline.keys().map(request).sum();
    let used: f64 = measured.iter().map(|(_, _, value, _)| value).sum();

    let each = measured.iter().map(|&(container, history, value, ref working)| {
        let by_use = if used > 0.0 { value / used } else { 1.0 / measured.len() as f64 };
        let share = request(container).zip(requested).map_or(by_use, |(own, all)| own / all).max(LEAST_SHARE);
        let mut result = SizedRequest { container, amount: resource.rounded(value), steps: Vec::new() };
        result.steps.push(format!("{working} is {}", resource.show(result.amount)));

        let is_bare_jvm = needs.contains_key(container) && rule.is_adaptive();
        let buffer =
            rule.buffer.or(is_bare_jvm.then_some(JVM_BUFFER)).and_then(|buffer| buffer.resolve(Some(value), share));
        result.step("the buffer", resource, |_| resource.rounded(value + buffer.unwrap_or(0.0)));
        let [min, max] = [rule.min, rule.max].map(|bound| bound?.resolve(request(container), share));
        result.step("requestMin", resource, |amount| amount.within(min.map(|min| resource.rounded(min)), None));
        let most = max.map(|max| Quantity::milli((max * 1000.0 + 1e-6) as u128).round_down(resource.step()));
        result.step("requestMax", resource, |amount| amount.within(None, most));
        let ceiling = resource.rounded(resource.most());
        result.step("the floor", resource, |amount| amount.clamp(resource.step().times(10), ceiling));
        if track == Track::Cpu
            && let Some(original) = request(container)
        {
            let kept = share_kept_for_pressure(rule, history);
            let protected = |amount: Quantity| amount.as_f64() + (original - amount.as_f64()).max(0.0) * kept;
            result.step("CPU pressure", resource, |amount| resource.rounded(protected(amount)));
        }
        result
    });
    each.collect()
}

/// Returns the estimate, and a description of it.
fn estimate(rule: &RequestRule, resource: Resource, track: Track, series: &Series) -> Option<(f64, String)> {
    let window = track.slots_in(rule.window);
    let percent = rule.percentile;
    match rule.estimator {
        Estimator::Percentile => {
            let (value, slots) = percentile(series, window, percent)?;
            Some((value, format!("p{percent} of {:#}", SignedDuration::from_secs(slots as i64 * track.seconds()))))
        }
        Estimator::Decayed => Some((decayed(series, track, window, percent)?, format!("the decayed p{percent}"))),
        Estimator::Adaptive(adaptive) => adaptive::estimate(adaptive, resource, series),
    }
}

/// Returns the share of a decrease to hold back, because on a starved node usage is what a container got and not
/// what it wanted.
fn share_kept_for_pressure(rule: &RequestRule, history: &ContainerHistory) -> f64 {
    let Some((stalls, span)) = history.tracks.get(&Track::Pressure).zip(history.span) else { return 0.0 };
    let last = Track::Pressure.slot(span.until);
    let slots = stalls.first.max(last - Track::Pressure.slots_in(rule.window))..=last;
    (slots.filter_map(|slot| stalls.get(slot)).fold(0.0, f64::max) / 50.0).min(1.0)
}

impl SizedRequest<'_> {
    fn step(&mut self, name: &str, resource: Resource, change: impl Fn(Quantity) -> Quantity) {
        let amount = change(self.amount);
        if std::mem::replace(&mut self.amount, amount) != amount {
            self.steps.push(format!("{name} makes it {}", resource.show(amount)));
        }
    }
}
