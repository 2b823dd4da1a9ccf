//! The settings in effect for one workload, and their built-in defaults.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use jiff::tz::TimeZone;

use super::responses::{BoostSettings, BumpUpRule, BumpUpSettings};
use super::schedule::Schedule;
use crate::api::policy::Fallback;
use crate::model::limit_policy::{LimitKind, LimitPolicy, LimitRules, Ratio};
use crate::model::quantity::Quantity;
use crate::model::reason::Code;
use crate::model::resources::{Amounts, ByResource, Resource};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub auto_deploy: bool,
    pub paused: bool,
    pub restore: Option<Restore>,

    pub resources: ByResource<bool>,
    pub hpa: HpaSettings,
    pub sizes_heaps: bool,
    pub scales_ceilings: bool,
    pub sizes_injected: bool,
    pub lowers_pod_level: bool,
    /// The label keys by which Pods with no lasting owner are grouped.
    pub group_by: Vec<String>,
    pub node_class_label: Option<String>,
    /// Unset where it depends on whether the workload's nodes pin cores.
    pub whole_cores: Option<bool>,
    /// The settings of any container that no list names.
    pub(super) containers: ContainerSettings,
    pub(super) named: BTreeMap<String, ContainerSettings>,

    pub recommendation_policy: Option<String>,
    pub goals: ByResource<OptimizationGoal>,

    pub learning_period: SignedDuration,
    pub validity_period: Option<SignedDuration>,
    pub thresholds: ByResource<Threshold>,
    pub schedule: Schedule,
    pub time_zone: TimeZone,
    pub max_percent_increase: Option<u32>,
    pub max_percent_decrease: Option<u32>,

    pub method: Method,
    pub drift: ByResource<Threshold>,
    pub resize_timeout: SignedDuration,
    pub allow_downtime: bool,
    pub(super) fallback: Fallback,
    /// The fallbacks for single reasons, weakest first.
    pub(super) fallbacks: Vec<(Code, Fallback)>,

    pub guard: GuardDurations,
    pub boost: BoostSettings,
    pub(super) bump_ups: ByResource<BumpUpSettings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
pub enum Method {
    #[strum(to_string = "WebhookHybridRollout")]
    Hybrid,
    #[strum(to_string = "WebhookDeferredRollout")]
    Deferred,
    #[strum(to_string = "WebhookImmediateRollout")]
    Immediate,
    #[strum(to_string = "PatchImmediateRollout")]
    Patch,
    #[strum(to_string = "inplace")]
    InPlace,
    #[strum(to_string = "recreate")]
    Recreate,
}

impl Method {
    /// Whether the method changes running Pods in place.
    pub fn resizes(self) -> bool {
        matches!(self, Self::Hybrid | Self::Immediate | Self::InPlace)
    }
}

/// How long each phase of the guard lasts. Zero turns a phase off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GuardDurations {
    pub soak: SignedDuration,
    pub watch: SignedDuration,
    pub release_hold: SignedDuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restore {
    ByItsMethod,
    /// Restores Pods in place, and replaces those that cannot be resized.
    Replace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::VariantArray)]
pub enum OptimizationGoal {
    Savings,
    #[default]
    Balanced,
    Reliability,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HpaSettings {
    pub ignore: bool,
    /// Leaves a resource that an HPA scales on unsized. This outranks `preserve`.
    pub leave_alone: bool,
    pub preserve: Preserve,
    /// Takes back idle CPU at the fewest replicas. `preserve` outranks this.
    pub shrinks: bool,
    pub utilization: ByResource<Utilization>,
}

/// Whether a resource that an HPA scales on is sized, with the HPA's target moved to match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Preserve {
    #[default]
    No,
    Always,
    /// An increase is not held back where the target cannot follow it.
    UnlessUnderProvisioned,
}

/// The bounds on a target that snug moves, in percent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Utilization {
    pub min: u32,
    pub max: u32,
}

impl Default for Utilization {
    fn default() -> Self {
        Self { min: 50, max: 90 }
    }
}

pub type ContainerSettings = ByResource<ResourceSettings>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ResourceSettings {
    pub optimization: Optimization,
    pub(super) ratio: Option<Ratio>,
    pub requests: Range,
    pub limits: Range,
    /// The bounds on a JVM's maximum heap, which only the memory settings use.
    pub xmx: Range,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Optimization {
    #[default]
    Unset,
    /// Keeps the limit, because the workload's AutoscalingPolicy says nothing of limits.
    KeepByDefault,
    Chosen(LimitKind),
    DoNotOptimize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Range {
    pub min: Option<Quantity>,
    pub max: Option<Quantity>,
}

/// How much a value must change to count. Zero turns a part off.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Threshold {
    pub percent: Quantity,
    pub unit: Quantity,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            auto_deploy: false,
            paused: false,
            restore: None,
            resources: ByResource { cpu: true, memory: true },
            hpa: HpaSettings::default(),
            sizes_heaps: true,
            scales_ceilings: false,
            sizes_injected: false,
            lowers_pod_level: false,
            group_by: Vec::new(),
            node_class_label: None,
            whole_cores: None,
            containers: ContainerSettings::default(),
            named: BTreeMap::new(),
            recommendation_policy: None,
            goals: ByResource::default(),
            learning_period: SignedDuration::from_hours(7 * 24),
            validity_period: None,
            thresholds: ByResource::default(),
            schedule: Schedule::Every(SignedDuration::from_hours(24)),
            time_zone: TimeZone::UTC,
            max_percent_increase: None,
            max_percent_decrease: None,
            method: Method::Hybrid,
            drift: ByResource::default(),
            resize_timeout: SignedDuration::from_mins(5),
            allow_downtime: false,
            fallback: Fallback::Recreate,
            fallbacks: Vec::new(),
            guard: GuardDurations {
                soak: SignedDuration::from_mins(5),
                watch: SignedDuration::from_hours(1),
                release_hold: SignedDuration::from_hours(24),
            },
            boost: BoostSettings::default(),
            bump_ups: ByResource::default(),
        }
    }
}

impl Settings {
    pub fn container(&self, name: &str) -> &ContainerSettings {
        self.named.get(name).unwrap_or(&self.containers)
    }

    /// Whether snug may change this resource of the container at all.
    pub fn sizes(&self, container: &str, resource: Resource) -> bool {
        self.resources[resource] && self.container(container)[resource].optimization != Optimization::DoNotOptimize
    }

    pub fn limit_rules(&self, container: &str) -> LimitRules {
        let settings = self.container(container);
        LimitRules {
            cpu: settings.cpu.limit_policy(),
            memory: settings.memory.limit_policy(),
            min: Amounts::from_fn(|resource| settings[resource].limits.min),
            max: Amounts::from_fn(|resource| settings[resource].limits.max),
            whole_cores: false,
        }
    }

    pub fn bump_up(&self, resource: Resource) -> Option<BumpUpRule> {
        self.bump_ups[resource].rule(resource)
    }

    pub fn fallback(&self, reason: Code) -> Fallback {
        self.fallbacks.iter().rfind(|(code, _)| *code == reason).map_or(self.fallback, |(_, fallback)| *fallback)
    }

    /// Returns these settings without drift thresholds, so that no Pod counts as near enough to its target.
    pub fn exact(&self) -> Self {
        Self { drift: ByResource::default(), ..self.clone() }
    }

    /// Returns the settings for a canary, which is only ever resized in place.
    pub fn for_canary(&self) -> Self {
        Self { method: Method::Hybrid, ..self.exact() }
    }

    /// Returns the settings for going back to the baseline, which has to be exact. A given method replaces Pods for any
    /// reason that is not in `holds`.
    pub fn for_restoring(&self, method: Option<Method>, holds: &[String]) -> Self {
        let fallbacks = holds.iter().filter_map(|name| Some((name.parse().ok()?, Fallback::Hold))).collect();
        match method {
            Some(method) => Self { method, fallback: Fallback::Recreate, fallbacks, ..self.exact() },
            None => self.exact(),
        }
    }
}

impl ResourceSettings {
    /// Returns the limit policy in force. Setting a ratio alone counts as choosing the default policy.
    fn limit_policy(&self) -> Option<LimitPolicy> {
        use LimitKind::*;
        let (policy, implied) = match (self.optimization, self.ratio) {
            (Optimization::Chosen(kind), _) => (kind, false),
            (Optimization::Unset | Optimization::KeepByDefault, Some(_)) => (RequestsRaiseLimitsIfNeeded, false),
            (Optimization::KeepByDefault, None) => (RequestsOnly, true),
            _ => return None,
        };
        let takes_ratio = matches!(policy, RequestsRaiseLimitsIfNeeded | RequestsAndLimits);
        Some(LimitPolicy { policy, ratio: takes_ratio.then(|| self.ratio.unwrap_or(Ratio::DEFAULT)), implied })
    }
}

impl Threshold {
    /// Whether the change is greater than both parts. Gaining or losing an amount always is.
    pub fn is_exceeded(&self, from: Option<Quantity>, to: Option<Quantity>) -> bool {
        let (Some(from), Some(to)) = (from, to) else { return from != to };
        let change = from.distance(to);
        change > self.unit && change > from.scaled(self.percent.as_milli(), 100_000)
    }
}
