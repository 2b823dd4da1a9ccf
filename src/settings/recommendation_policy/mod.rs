//! A RecommendationPolicy, checked and compiled into parameters, and the presets that need no object.

mod fields;
mod kruize;
mod rules;

use jiff::SignedDuration;

use self::fields::{adaptive_rule, field, heap_rule, rule};
pub use self::kruize::{Model, Term, Tuning};
pub use self::rules::{Adaptive, DAILY, Estimator, HOURLY, HeapRule, Measure, RequestRule, WEEKLY};
use super::effective::OptimizationGoal;
use super::values::{self, Read};
use crate::api::recommendation_policy::{RecommendationPolicySpec, RecommendationSource, Strategy};
use crate::formats::duration;
use crate::formats::kubernetes::{Object, parse};
use crate::model::history::RETENTION;
use crate::model::resources::{ByResource, Resource};
use crate::model::workload::WorkloadKind;

pub const BALANCED: &str = "balanced";
pub const ADAPTIVE: &str = "adaptive";
pub const PRESETS: [&str; 6] = [ADAPTIVE, BALANCED, "cost-savings", "burstable", "reliability", "startup-balanced"];

#[derive(Clone, Debug, PartialEq)]
pub struct RecommendationPolicy {
    pub name: String,
    pub method: RecommendationMethod,
    pub heap: HeapRule,
    pub every: SignedDuration,
    pub metric_profile: Option<String>,
    /// Warnings about fields that have no effect, or less effect than they ask for.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RecommendationMethod {
    Rules(Box<ByResource<RequestRule>>),
    Kruize(Tuning),
    KruizeServer(Tuning),
    Vpa,
}

impl RecommendationMethod {
    pub fn is_adaptive(&self) -> bool {
        matches!(self, Self::Rules(rules) if rules.cpu.is_adaptive())
    }

    /// Has the adaptive strategy size a group for its peaks. Other strategies and kinds stay as they are.
    pub fn for_kind(mut self, kind: &WorkloadKind) -> Self {
        for resource in Resource::ALL {
            if let Self::Rules(rules) = &mut self
                && let Estimator::Adaptive(adaptive) = &mut rules[resource].estimator
            {
                adaptive.is_for_runs = *kind == WorkloadKind::Group;
            }
        }
        self
    }
}

impl RecommendationPolicy {
    pub fn preset(name: &str) -> Option<Self> {
        use Measure::{Amount, Percent};
        let percents = |values: [f64; 2]| values.map(|percent| Some(Percent(percent)));
        let buffers = percents([10.0, 20.0]);
        let mins = percents([25.0, 30.0]);
        let thirty = Resource::ALL.map(|resource| Some(Amount(resource.step().times(30))));
        let (percentiles, hours, buffers, mins, seconds) = match name {
            ADAPTIVE => {
                let rules = ByResource::from_fn(|_| adaptive_rule());
                return Some(Self::new(name, RecommendationMethod::Rules(rules.into())));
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
            let estimator = Estimator::Percentile;
            let percentile = percentiles[index];
            RequestRule { estimator, percentile, window, buffer: buffers[index], min: mins[index], max: None }
        });
        Some(Self {
            every: SignedDuration::from_secs(seconds),
            ..Self::new(name, RecommendationMethod::Rules(rules.into()))
        })
    }

    /// Returns the rules that VPA or KRR publishes, at their defaults, to compare with in backtests.
    pub fn baseline(name: &str) -> Option<Self> {
        let (estimator, percentiles, days, buffers, least) = match name {
            "vpa" => (Estimator::Decayed, [90, 90], 8, [15.0, 15.0], [25, 250]),
            "krr" => (Estimator::Percentile, [95, 100], 14, [0.0, 15.0], [10, 100]),
            _ => return None,
        };
        let rules = ByResource::from_fn(|resource| RequestRule {
            estimator,
            percentile: percentiles[resource as usize],
            window: SignedDuration::from_hours(days * 24),
            buffer: Some(Measure::Percent(buffers[resource as usize])),
            min: Some(Measure::Amount(resource.step().times(least[resource as usize]))),
            max: None,
        });
        Some(Self::new(name, RecommendationMethod::Rules(rules.into())))
    }

    /// Gives the adaptive strategy the workload's goals and horizon. Other strategies ignore them.
    pub fn with_goals(
        mut self,
        goals: ByResource<OptimizationGoal>,
        horizon: SignedDuration,
        raises_at_once: bool,
    ) -> Self {
        for resource in Resource::ALL {
            if let RecommendationMethod::Rules(rules) = &mut self.method
                && rules[resource].is_adaptive()
            {
                rules[resource].estimator = Estimator::Adaptive(Adaptive {
                    goal: goals[resource],
                    horizon,
                    raises_at_once,
                    is_for_runs: false,
                });
            }
        }
        self
    }

    pub fn new(name: &str, method: RecommendationMethod) -> Self {
        let every = SignedDuration::from_mins(match method {
            RecommendationMethod::Kruize(_) | RecommendationMethod::KruizeServer(_) => 15,
            _ if method.is_adaptive() => 5,
            _ => 1,
        });
        Self { name: name.into(), method, heap: HeapRule::default(), every, metric_profile: None, warnings: Vec::new() }
    }

    pub fn read(json: &str) -> Read<Self> {
        let Object { metadata, spec, .. } = parse::<Object<'_, RecommendationPolicySpec>>(json)?;
        let spec = spec.unwrap_or_default();
        let mut policy = Self::new(&metadata.name.0, method(&spec)?);
        let period =
            field("evaluationPeriod", &spec.evaluation_period, |text| values::positive(duration::parse(text)?))?;
        policy.every = match policy.method {
            RecommendationMethod::Rules(_) if !policy.method.is_adaptive() => {
                period.ok_or("spec.evaluationPeriod is missing; write a duration such as 1m")?
            }
            _ => period.unwrap_or(policy.every),
        };
        policy.metric_profile = spec.metric_profile.filter(|name| !name.is_empty());
        if let RecommendationMethod::Rules(rules) = &policy.method {
            let long = Resource::ALL.into_iter().filter(|&resource| rules[resource].window > RETENTION);
            policy.warnings.extend(long.map(|resource| {
                format!("spec.historyWindowDuration.{resource} is longer than the 15 days that snug keeps")
            }));
        }
        policy.heap = heap_rule(&spec.jvm.unwrap_or_default())?;
        Ok(policy)
    }
}

fn method(spec: &RecommendationPolicySpec) -> Read<RecommendationMethod> {
    let tuning = |is_served| {
        Tuning::read(&spec.kruize.clone().unwrap_or_default(), is_served)
            .map_err(|problem| format!("spec.kruize.{problem}"))
    };
    let source = spec.source.unwrap_or_default();
    let method = match (source, spec.strategy_type) {
        (RecommendationSource::Usage, None) => {
            return Err("spec.strategyType is missing; write adaptive, percentile or kruize".into());
        }
        (RecommendationSource::Usage, Some(Strategy::Percentile | Strategy::Adaptive)) => RecommendationMethod::Rules(
            ByResource { cpu: rule(spec, Resource::Cpu)?, memory: rule(spec, Resource::Memory)? }.into(),
        ),
        (RecommendationSource::Usage, Some(Strategy::Kruize)) => RecommendationMethod::Kruize(tuning(false)?),
        (RecommendationSource::Kruize, _) => RecommendationMethod::KruizeServer(tuning(true)?),
        (RecommendationSource::Vpa, _) => RecommendationMethod::Vpa,
    };
    let has_rules = matches!(method, RecommendationMethod::Rules(_));
    let is_percentile = has_rules && !method.is_adaptive();
    let unused = [
        ("strategyType", spec.strategy_type.is_some() && source != RecommendationSource::Usage),
        ("strategyPercentile", spec.strategy_percentile.is_some() && !is_percentile),
        ("historyWindowDuration", spec.history_window_duration.is_some() && !is_percentile),
        ("buffer", spec.buffer.is_some() && !has_rules),
        ("limits", spec.limits.is_some() && !has_rules),
        ("jvm", spec.jvm.is_some() && !has_rules),
        ("kruize", spec.kruize.is_some() && (has_rules || source == RecommendationSource::Vpa)),
    ];
    match unused.into_iter().find(|(_, is_unused)| *is_unused) {
        Some((name, _)) => Err(format!("spec.{name} does not go with this source and strategy; remove it")),
        None => Ok(method),
    }
}
