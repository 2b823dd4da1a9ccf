//! Reads the fields of a RecommendationPolicy's spec into rules. An error names the field, its value and the fix.

use jiff::SignedDuration;

use super::rules::{Adaptive, Estimator, HeapRule, Measure, RequestRule, WEEKLY};
use crate::api::policy::Scalar;
use crate::api::recommendation_policy::{JvmSettings, RecommendationPolicySpec, Strategy};
use crate::formats::duration;
use crate::model::quantity::Quantity;
use crate::model::resources::{ByResource, Resource};
use crate::settings::effective::OptimizationGoal;
use crate::settings::values::{self, Read, excerpt};

pub fn rule(spec: &RecommendationPolicySpec, resource: Resource) -> Read<RequestRule> {
    type Pair = Option<ByResource<Option<Scalar>>>;
    fn part<T>(name: &str, pair: &Pair, resource: Resource, read: impl Fn(&str) -> Read<T>) -> Read<Option<T>> {
        field(&format!("{name}.{resource}"), &pair.clone().unwrap_or_default()[resource], read)
    }
    let missing = |name: &str, example: &str| format!("spec.{name}.{resource} is missing; write it like {example}");
    let whole = |text: &str| {
        text.parse()
            .ok()
            .filter(|percent| (50..=100).contains(percent))
            .ok_or("write a whole number from 50 to 100".into())
    };
    let percentile = part("strategyPercentile", &spec.strategy_percentile, resource, whole)?;
    let window = part("historyWindowDuration", &spec.history_window_duration, resource, |text| {
        values::positive(duration::parse(text)?)
    })?;
    let bounds = spec.limits.clone().unwrap_or_default();
    let measure = |text: &str| measure(resource, text);
    let start = match spec.strategy_type {
        Some(Strategy::Adaptive) => adaptive_rule(),
        _ => RequestRule {
            estimator: Estimator::Percentile,
            percentile: percentile.ok_or_else(|| missing("strategyPercentile", "95"))?,
            window: window.ok_or_else(|| missing("historyWindowDuration", "24h"))?,
            ..adaptive_rule()
        },
    };
    let rule = RequestRule {
        buffer: part("buffer", &spec.buffer, resource, measure)?.flatten(),
        min: part("limits.requestMin", &bounds.request_min, resource, measure)?.flatten(),
        max: part("limits.requestMax", &bounds.request_max, resource, measure)?.flatten(),
        ..start
    };
    if is_inverted([rule.min, rule.max]) {
        Err(format!("spec.limits.requestMin.{resource} is above its requestMax; lower it"))
    } else {
        Ok(rule)
    }
}

pub fn adaptive_rule() -> RequestRule {
    let estimator = Estimator::Adaptive(Adaptive {
        goal: OptimizationGoal::default(),
        horizon: WEEKLY,
        raises_at_once: false,
        is_for_runs: false,
    });
    RequestRule {
        estimator,
        percentile: 99,
        window: SignedDuration::from_hours(48),
        buffer: None,
        min: None,
        max: None,
    }
}

pub fn heap_rule(jvm: &JvmSettings) -> Read<HeapRule> {
    let bounds = |name: &str, written: [&Option<Scalar>; 2]| {
        let bound = |text: &str| match measure(Resource::Memory, text)? {
            Some(Measure::Amount(amount)) if amount < Resource::Memory.step() => Err("write at least 1Mi".into()),
            measure => measure.ok_or("write a quantity or a percentage above zero".into()),
        };
        let bounds = [
            field(&format!("jvm.minHeap{name}"), written[0], bound)?,
            field(&format!("jvm.maxHeap{name}"), written[1], bound)?,
        ];
        if is_inverted(bounds) {
            Err(format!("spec.jvm.minHeap{name} is above maxHeap{name}; lower it"))
        } else {
            Ok(bounds)
        }
    };
    let percentile = field("jvm.heapUsedPercentile", &jvm.heap_used_percentile, |text| {
        text.parse()
            .ok()
            .filter(|percent| (20..=100).contains(percent))
            .ok_or("write a whole number from 20 to 100".into())
    })?;
    let ratio = field("jvm.minHeapXmsRatioOfMemory", &jvm.min_heap_xms_ratio_of_memory, |text| {
        text.parse().ok().filter(|ratio| (0.0..1.0).contains(ratio)).ok_or("write a number from 0 to below 1".into())
    })?;
    let recent =
        field("jvm.recentNonHeapWindow", &jvm.recent_non_heap_window, |text| values::positive(duration::parse(text)?))?;
    let default = HeapRule::default();
    Ok(HeapRule {
        percentile: percentile.unwrap_or(default.percentile),
        recent: recent.unwrap_or(default.recent),
        min_ratio: ratio.unwrap_or(default.min_ratio),
        buffer: field("jvm.heapBuffer", &jvm.heap_buffer, |text| measure(Resource::Memory, text))?.flatten(),
        xms: bounds("Xms", [&jvm.min_heap_xms, &jvm.max_heap_xms])?,
        xmx: bounds("Xmx", [&jvm.min_heap_xmx, &jvm.max_heap_xmx])?,
    })
}

/// Whether a minimum is above its maximum, as far as that can be known without a workload.
fn is_inverted(bounds: [Option<Measure>; 2]) -> bool {
    match bounds {
        [Some(Measure::Percent(min)), Some(Measure::Percent(max))] => min > max,
        [Some(Measure::Amount(min)), Some(Measure::Amount(max))] => min > max,
        _ => false,
    }
}

/// Parses a percentage or an amount. Zero gives `None`.
fn measure(resource: Resource, text: &str) -> Read<Option<Measure>> {
    let read = values::drift(resource, text)?;
    let percent = (read.percent > Quantity::ZERO).then(|| Measure::Percent(read.percent.as_f64()));
    Ok(percent.or((read.unit > Quantity::ZERO).then_some(Measure::Amount(read.unit))))
}

pub fn field<T>(name: &str, written: &Option<Scalar>, read: impl Fn(&str) -> Read<T>) -> Read<Option<T>> {
    let written = written.as_ref().map(|Scalar(text)| text.trim()).filter(|text| !text.is_empty());
    written.map(|text| read(text).map_err(|fix| format!("spec.{name} is {:?}; {fix}", excerpt(text)))).transpose()
}
