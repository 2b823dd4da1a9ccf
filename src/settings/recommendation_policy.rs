//! A RecommendationPolicy, checked and compiled, and the presets that need no object.

use jiff::SignedDuration;

use super::Goal;
use super::values::{self, Read, excerpt};
use crate::api::policy::Scalar;
use crate::api::recommendation_policy::{JvmSettings, RecommendationPolicySpec, Source, Strategy};
use crate::formats::duration;
use crate::formats::kubernetes::{Object, parse};
use crate::model::history::RETENTION;
use crate::model::quantity::Quantity;
use crate::model::resources::{ByResource, Resource};
use crate::recommend::adaptive::{Adaptive, WEEKLY};
use crate::recommend::heap::HeapRule;
use crate::recommend::kruize::Tuning;
use crate::recommend::rule::{Estimator, Measure, Rule};

pub const BALANCED: &str = "balanced";
pub const ADAPTIVE: &str = "adaptive";
pub const PRESETS: [&str; 6] = [ADAPTIVE, BALANCED, "cost-savings", "burstable", "reliability", "startup-balanced"];

#[derive(Clone, Debug, PartialEq)]
pub struct RecommendationPolicy {
    pub name: String,
    pub method: Method,
    pub heap: HeapRule,
    pub every: SignedDuration,
    pub metric_profile: Option<String>,
    /// Fields that have no effect, or less than they ask.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    Rules(Box<ByResource<Rule>>),
    Kruize(Tuning),
    KruizeServer(Tuning),
    Vpa,
}

impl Method {
    pub fn is_adaptive(&self) -> bool {
        matches!(self, Self::Rules(rules) if rules.cpu.is_adaptive())
    }
}

impl RecommendationPolicy {
    pub fn preset(name: &str) -> Option<Self> {
        use Measure::{Amount, Percent};
        let percents = |values: [f64; 2]| values.map(|percent| Some(Percent(percent)));
        let (buffers, mins) = (percents([10.0, 20.0]), percents([25.0, 30.0]));
        let thirty = Resource::ALL.map(|resource| Some(Amount(resource.step().times(30))));
        let (percentiles, hours, buffers, mins, seconds) = match name {
            ADAPTIVE => {
                let rules = ByResource::from_fn(|resource| Rule { min: mins[resource as usize], ..adaptive_rule() });
                return Some(Self::new(name, Method::Rules(rules.into())));
            }
            BALANCED => ([95, 99], [24, 48], buffers, mins, 60),
            "cost-savings" => ([90, 95], [12, 24], [None; 2], thirty, 60),
            "burstable" => ([90, 98], [6, 12], buffers, mins, 20),
            "reliability" => ([99, 100], [168, 168], percents([20.0, 30.0]), mins, 60),
            "startup-balanced" => ([90, 99], [360, 360], buffers, [None; 2], 60),
            _ => return None,
        };
        let rules = ByResource::from_fn(|resource| {
            let index = resource as usize;
            let window = SignedDuration::from_hours(hours[index]);
            let (estimator, percentile) = (Estimator::Percentile, percentiles[index]);
            Rule { estimator, percentile, window, buffer: buffers[index], min: mins[index], max: None }
        });
        Some(Self { every: SignedDuration::from_secs(seconds), ..Self::new(name, Method::Rules(rules.into())) })
    }

    /// The rules that other tools publish, at their defaults.
    pub fn baseline(name: &str) -> Option<Self> {
        let (estimator, percentiles, days, buffers, least) = match name {
            "vpa" => (Estimator::Decayed, [90, 90], 8, [15.0, 15.0], [25, 250]),
            "krr" => (Estimator::Percentile, [95, 100], 14, [0.0, 15.0], [10, 100]),
            _ => return None,
        };
        let rules = ByResource::from_fn(|resource| Rule {
            estimator,
            percentile: percentiles[resource as usize],
            window: SignedDuration::from_hours(days * 24),
            buffer: Some(Measure::Percent(buffers[resource as usize])),
            min: Some(Measure::Amount(resource.step().times(least[resource as usize]))),
            max: None,
        });
        Some(Self::new(name, Method::Rules(rules.into())))
    }

    /// Tells the adaptive strategy what to aim for. Any other has no use for it.
    pub fn aimed(mut self, goals: ByResource<Goal>, horizon: SignedDuration) -> Self {
        for resource in Resource::ALL {
            if let Method::Rules(rules) = &mut self.method
                && rules[resource].is_adaptive()
            {
                rules[resource].estimator = Estimator::Adaptive(Adaptive { goal: goals[resource], horizon });
            }
        }
        self
    }

    pub fn new(name: &str, method: Method) -> Self {
        let every = SignedDuration::from_mins(match method {
            Method::Kruize(_) | Method::KruizeServer(_) => 15,
            _ if method.is_adaptive() => 5,
            _ => 1,
        });
        Self { name: name.into(), method, heap: HeapRule::default(), every, metric_profile: None, warnings: Vec::new() }
    }

    pub fn read(json: &str) -> Read<Self> {
        let Object { metadata, spec, .. } = parse::<Object<'_, RecommendationPolicySpec>>(json)?;
        let spec = spec.unwrap_or_default();
        let mut recipe = Self::new(&metadata.name.0, method(&spec)?);
        let period = field("evaluationPeriod", &spec.evaluation_period, |text| values::positive(duration::go(text)?))?;
        recipe.every = match recipe.method {
            Method::Rules(_) if !recipe.method.is_adaptive() => {
                period.ok_or("spec.evaluationPeriod is missing; write a duration such as 1m")?
            }
            _ => period.unwrap_or(recipe.every),
        };
        recipe.metric_profile = spec.metric_profile.filter(|name| !name.is_empty());
        if let Method::Rules(rules) = &recipe.method {
            let long = Resource::ALL.into_iter().filter(|&resource| rules[resource].window > RETENTION);
            recipe.warnings.extend(long.map(|resource| {
                format!("spec.historyWindowDuration.{resource} is longer than the 15 days that snug keeps")
            }));
        }
        recipe.heap = heap_rule(&spec.jvm.unwrap_or_default())?;
        Ok(recipe)
    }
}

fn method(spec: &RecommendationPolicySpec) -> Read<Method> {
    let tuning = |is_served| {
        Tuning::read(&spec.kruize.clone().unwrap_or_default(), is_served)
            .map_err(|problem| format!("spec.kruize.{problem}"))
    };
    let source = spec.source.unwrap_or_default();
    let method = match (source, spec.strategy_type) {
        (Source::Usage, None) => {
            return Err("spec.strategyType is missing; write adaptive, percentile or kruize".into());
        }
        (Source::Usage, Some(Strategy::Percentile | Strategy::Adaptive)) => {
            Method::Rules(ByResource { cpu: rule(spec, Resource::Cpu)?, memory: rule(spec, Resource::Memory)? }.into())
        }
        (Source::Usage, Some(Strategy::Kruize)) => Method::Kruize(tuning(false)?),
        (Source::Kruize, _) => Method::KruizeServer(tuning(true)?),
        (Source::Vpa, _) => Method::Vpa,
    };
    let has_rules = matches!(method, Method::Rules(_));
    let is_percentile = has_rules && !method.is_adaptive();
    let idle = [
        ("strategyType", spec.strategy_type.is_some() && source != Source::Usage),
        ("strategyPercentile", spec.strategy_percentile.is_some() && !is_percentile),
        ("historyWindowDuration", spec.history_window_duration.is_some() && !is_percentile),
        ("buffer", spec.buffer.is_some() && !has_rules),
        ("limits", spec.limits.is_some() && !has_rules),
        ("jvm", spec.jvm.is_some() && !has_rules),
        ("kruize", spec.kruize.is_some() && (has_rules || source == Source::Vpa)),
    ];
    match idle.into_iter().find(|(_, is_idle)| *is_idle) {
        Some((name, _)) => Err(format!("spec.{name} does not go with this source and strategy; remove it")),
        None => Ok(method),
    }
}

fn rule(spec: &RecommendationPolicySpec, resource: Resource) -> Read<Rule> {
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
        values::positive(duration::go(text)?)
    })?;
    let (bounds, measure) = (spec.limits.clone().unwrap_or_default(), |text: &str| measure(resource, text));
    let start = match spec.strategy_type {
        Some(Strategy::Adaptive) => adaptive_rule(),
        _ => Rule {
            estimator: Estimator::Percentile,
            percentile: percentile.ok_or_else(|| missing("strategyPercentile", "95"))?,
            window: window.ok_or_else(|| missing("historyWindowDuration", "24h"))?,
            ..adaptive_rule()
        },
    };
    let rule = Rule {
        buffer: part("buffer", &spec.buffer, resource, measure)?.flatten(),
        min: part("limits.requestMin", &bounds.request_min, resource, measure)?.flatten(),
        max: part("limits.requestMax", &bounds.request_max, resource, measure)?.flatten(),
        ..start
    };
    if is_empty([rule.min, rule.max]) {
        Err(format!("spec.limits.requestMin.{resource} is above its requestMax; lower it"))
    } else {
        Ok(rule)
    }
}

fn adaptive_rule() -> Rule {
    let estimator = Estimator::Adaptive(Adaptive { goal: Goal::default(), horizon: WEEKLY });
    Rule { estimator, percentile: 99, window: SignedDuration::from_hours(48), buffer: None, min: None, max: None }
}

fn heap_rule(jvm: &JvmSettings) -> Read<HeapRule> {
    let bounds = |name: &str, written: [&Option<Scalar>; 2]| {
        let bound = |text: &str| match measure(Resource::Memory, text)? {
            Some(Measure::Amount(amount)) if amount < Resource::Memory.step() => Err("write at least 1Mi".into()),
            measure => measure.ok_or("write a quantity or a percentage above zero".into()),
        };
        let bounds = [
            field(&format!("jvm.minHeap{name}"), written[0], bound)?,
            field(&format!("jvm.maxHeap{name}"), written[1], bound)?,
        ];
        if is_empty(bounds) {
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
        field("jvm.recentNonHeapWindow", &jvm.recent_non_heap_window, |text| values::positive(duration::go(text)?))?;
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

/// Whether a least and a most leave nothing, as far as that can be told without a workload.
fn is_empty(bounds: [Option<Measure>; 2]) -> bool {
    match bounds {
        [Some(Measure::Percent(min)), Some(Measure::Percent(max))] => min > max,
        [Some(Measure::Amount(min)), Some(Measure::Amount(max))] => min > max,
        _ => false,
    }
}

/// Zero is none.
fn measure(resource: Resource, text: &str) -> Read<Option<Measure>> {
    let read = values::drift(resource, text)?;
    let percent = (read.percent > Quantity::ZERO).then(|| Measure::Percent(read.percent.as_f64()));
    Ok(percent.or((read.unit > Quantity::ZERO).then_some(Measure::Amount(read.unit))))
}

fn field<T>(name: &str, written: &Option<Scalar>, read: impl Fn(&str) -> Read<T>) -> Read<Option<T>> {
    let written = written.as_ref().map(|Scalar(text)| text.trim()).filter(|text| !text.is_empty());
    written.map(|text| read(text).map_err(|fix| format!("spec.{name} is {:?}; {fix}", excerpt(text)))).transpose()
}
