//! Computes a request from one resource's usage: estimate, buffer, page cache, bounds, floor, and then CPU pressure.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::estimate::Estimate;
use super::percentile::{decayed, percentile};
use super::{adaptive, page_cache};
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
    /// How much usage the estimate rests on.
    pub window: SignedDuration,
    /// Whether `requestMin` decides the amount, which usage alone would make less.
    pub is_at_minimum: bool,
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
        let mut estimate = estimate(rule, resource, track, history)?;
        if let Some(need) = needs.get(name) {
            (estimate.value, estimate.working) = (need.as_f64(), "what its JVM needs".into());
        }
        Some((name, history, estimate))
    });
    let measured: Vec<_> = measured.collect();
    let request =
        |name: &String| baseline[name].requests[resource].map(Quantity::as_f64).filter(|&request| request > 0.0);
    let requested: Option<f64> = baseline.keys().map(request).sum();
    let used: f64 = measured.iter().map(|(_, _, estimate)| estimate.value).sum();

    let each = measured.iter().map(|&(container, history, Estimate { value, ref working, slots })| {
        let by_use = if used > 0.0 { value / used } else { 1.0 / measured.len() as f64 };
        let share = request(container).zip(requested).map_or(by_use, |(own, all)| own / all).max(LEAST_SHARE);
        let (amount, window) = (resource.rounded(value), length(slots, track));
        let mut result = SizedRequest { container, amount, steps: Vec::new(), window, is_at_minimum: false };
        result.steps.push(format!("{working} is {}", resource.show(result.amount)));

        let is_bare_jvm = needs.contains_key(container) && rule.is_adaptive();
        let buffer =
            rule.buffer.or(is_bare_jvm.then_some(JVM_BUFFER)).and_then(|buffer| buffer.resolve(Some(value), share));
        result.step("the buffer", resource, |_| resource.rounded(value + buffer.unwrap_or(0.0)));
        if resource == Resource::Memory && !needs.contains_key(container) {
            let own = page_cache::without_raise(result.amount.as_f64(), request(container), history);
            result.step("leaving out page cache", resource, |_| resource.rounded(own));
        }
        let [min, max] = [rule.min, rule.max].map(|bound| bound?.resolve(request(container), share));
        let least = min.map(|min| resource.rounded(min));
        let is_raised = Some(result.amount) < least;
        result.step("requestMin", resource, |amount| amount.within(least, None));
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
        result.is_at_minimum = is_raised && Some(result.amount) == least;
        result
    });
    each.collect()
}

fn estimate(rule: &RequestRule, resource: Resource, track: Track, history: &ContainerHistory) -> Option<Estimate> {
    let series = history.tracks.get(&track)?;
    let window = track.slots_in(rule.window);
    let percent = rule.percentile;
    match rule.estimator {
        Estimator::Percentile => {
            let (value, slots) = percentile(series, window, percent)?;
            Some(Estimate { value, working: format!("p{percent} of {:#}", length(slots, track)), slots })
        }
        Estimator::Decayed => Some(Estimate {
            value: decayed(series, track, window, percent)?,
            working: format!("the decayed p{percent}"),
            slots: series.codes.len().min(window as usize),
        }),
        Estimator::Adaptive(adaptive) => adaptive::estimate(adaptive, resource, history),
    }
}

fn length(slots: usize, track: Track) -> SignedDuration {
    SignedDuration::from_secs(slots as i64 * track.seconds())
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
