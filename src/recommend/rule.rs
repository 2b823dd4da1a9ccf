//! From one resource's usage to a request: estimate, buffer, bounds, floor, and then CPU pressure.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::adaptive::Adaptive;
use super::percentile::{decayed, percentile};
use crate::model::history::series::Series;
use crate::model::history::{ContainerHistory, History, Track};
use crate::model::quantity::Quantity;
use crate::model::resources::{Resource, Sizes};

/// So that a bound on the Pod cannot starve a small sidecar.
const LEAST_SHARE: f64 = 0.1;
/// The adaptive strategy has no buffer of its own to put around a JVM.
const JVM_BUFFER: Measure = Measure::Percent(20.0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule {
    pub estimator: Estimator,
    /// This and the window also size a JVM, whatever the estimator.
    pub percentile: u32,
    pub window: SignedDuration,
    pub buffer: Option<Measure>,
    pub min: Option<Measure>,
    pub max: Option<Measure>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Estimator {
    Percentile,
    /// VPA's, as a baseline for backtests.
    Decayed,
    Adaptive(Adaptive),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    Percent(f64),
    /// For the whole Pod.
    Amount(Quantity),
}

/// One container's request of one resource, and each step that led to it.
pub struct Request<'a> {
    pub container: &'a String,
    pub amount: Quantity,
    pub steps: Vec<String>,
}

impl Measure {
    pub fn of(self, whole: Option<f64>, share: f64) -> Option<f64> {
        match self {
            Self::Percent(percent) => Some(whole? * percent / 100.0),
            Self::Amount(amount) => Some(amount.as_f64() * share),
        }
    }
}

impl Rule {
    /// For each container of the baseline that has samples on the track. What a JVM `needs` stands in for its estimate.
    pub fn apply<'a>(
        &self,
        resource: Resource,
        track: Track,
        history: &History,
        baseline: &'a Sizes,
        needs: &BTreeMap<String, Quantity>,
    ) -> Vec<Request<'a>> {
        let measured = baseline.keys().filter_map(|name| {
            let history = history.get(name)?;
            let estimate = self.estimate(resource, track, history.tracks.get(&track)?)?;
            let (value, working) =
                needs.get(name).map_or(estimate, |need| (need.as_f64(), "what its JVM needs".into()));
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
            let mut result = Request { container, amount: resource.rounded(value), steps: Vec::new() };
            result.steps.push(format!("{working} is {}", resource.show(result.amount)));

            let is_bare_jvm = needs.contains_key(container) && self.is_adaptive();
            let buffer =
                self.buffer.or(is_bare_jvm.then_some(JVM_BUFFER)).and_then(|buffer| buffer.of(Some(value), share));
            result.step("the buffer", resource, |_| resource.rounded(value + buffer.unwrap_or(0.0)));
            let [min, max] = [self.min, self.max].map(|bound| bound?.of(request(container), share));
            result.step("requestMin", resource, |amount| amount.within(min.map(|min| resource.rounded(min)), None));
            let most = max.map(|max| Quantity::milli((max * 1000.0 + 1e-6) as u128).round_down(resource.step()));
            result.step("requestMax", resource, |amount| amount.within(None, most));
            let ceiling = resource.rounded(resource.most());
            result.step("the floor", resource, |amount| amount.clamp(resource.step().times(10), ceiling));
            if let Some(original) = request(container).filter(|_| track == Track::Cpu) {
                let kept = self.share_kept_for_pressure(history);
                let protected = |amount: Quantity| amount.as_f64() + (original - amount.as_f64()).max(0.0) * kept;
                result.step("CPU pressure", resource, |amount| resource.rounded(protected(amount)));
            }
            result
        });
        each.collect()
    }

    pub fn is_adaptive(&self) -> bool {
        matches!(self.estimator, Estimator::Adaptive(_))
    }

    /// With what it is, in words.
    fn estimate(&self, resource: Resource, track: Track, series: &Series) -> Option<(f64, String)> {
        let (window, percent) = (track.slots_in(self.window), self.percentile);
        match self.estimator {
            Estimator::Percentile => {
                let (value, slots) = percentile(series, window, percent)?;
                Some((value, format!("p{percent} of {:#}", SignedDuration::from_secs(slots as i64 * track.seconds()))))
            }
            Estimator::Decayed => Some((decayed(series, track, window, percent)?, format!("the decayed p{percent}"))),
            Estimator::Adaptive(adaptive) => adaptive.estimate(resource, series),
        }
    }

    /// On a starved node, usage is what a container got and not what it wanted. So part of a cut is held back.
    fn share_kept_for_pressure(&self, history: &ContainerHistory) -> f64 {
        let Some((stalls, span)) = history.tracks.get(&Track::Pressure).zip(history.span) else { return 0.0 };
        let last = Track::Pressure.slot(span.until);
        let slots = stalls.first.max(last - Track::Pressure.slots_in(self.window))..=last;
        (slots.filter_map(|slot| stalls.get(slot)).fold(0.0, f64::max) / 50.0).min(1.0)
    }
}

impl Request<'_> {
    fn step(&mut self, name: &str, resource: Resource, change: impl Fn(Quantity) -> Quantity) {
        let amount = change(self.amount);
        if std::mem::replace(&mut self.amount, amount) != amount {
            self.steps.push(format!("{name} makes it {}", resource.show(amount)));
        }
    }
}
