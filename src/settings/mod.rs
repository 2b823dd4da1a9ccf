//! Settings and their precedence. Each level is a [`Layer`]; the strongest one that has a key decides it.

pub mod cluster;
mod keys;
mod layer;
mod meanings;
pub mod policy;
mod precedence;
pub mod recommendation_policy;
mod responses;
pub mod schedule;
mod selection;
pub mod values;
mod windows;

use std::collections::BTreeMap;

use jiff::SignedDuration;
use jiff::tz::TimeZone;

pub use self::keys::{FALLBACK_REASONS, KEYS, PAUSE, RESTORE};
pub use self::layer::Layer;
pub use self::meanings::meaning;
pub use self::precedence::{Layers, Resolved, Source, clashes};
use self::responses::BumpUpSettings;
pub use self::responses::{BoostSettings, BumpUpRule, Ceiling, Immediately};
use self::schedule::Schedule;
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
    /// For a container that no list names.
    containers: ContainerSettings,
    named: BTreeMap<String, ContainerSettings>,

    pub recommendation_policy: Option<String>,
    pub goals: ByResource<Goal>,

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
    fallback: Fallback,
    /// Weakest first.
    fallbacks: Vec<(Code, Fallback)>,

    pub guard: GuardSettings,
    pub boost: BoostSettings,
    bump_ups: ByResource<BumpUpSettings>,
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
    /// Whether it changes running Pods in place.
    pub fn resizes(self) -> bool {
        matches!(self, Self::Hybrid | Self::Immediate | Self::InPlace)
    }
}

/// Zero turns each off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GuardSettings {
    pub soak: SignedDuration,
    pub watch: SignedDuration,
    pub release_hold: SignedDuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restore {
    ByItsMethod,
    /// In place, and by replacing the Pods that cannot be resized.
    Replace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::VariantArray)]
pub enum Goal {
    Savings,
    #[default]
    Balanced,
    Reliability,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HpaSettings {
    pub ignore: bool,
    /// Outranks `preserve`.
    pub leave_alone: bool,
    pub preserve: Preserve,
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
    ratio: Option<Ratio>,
    pub requests: Range,
    pub limits: Range,
    /// Only of memory.
    pub xmx: Range,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Optimization {
    #[default]
    Unset,
    /// Under an AutoscalingPolicy that says nothing of limits.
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
            guard: GuardSettings {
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
        }
    }

    pub fn bump_up(&self, resource: Resource) -> Option<BumpUpRule> {
        self.bump_ups[resource].rule(resource)
    }

    pub fn fallback(&self, reason: Code) -> Fallback {
        self.fallbacks.iter().rfind(|(code, _)| *code == reason).map_or(self.fallback, |(_, fallback)| *fallback)
    }

    /// With no Pod counted as near enough.
    pub fn exact(&self) -> Self {
        Self { drift: ByResource::default(), ..self.clone() }
    }

    /// A canary is only ever resized.
    pub fn for_canary(&self) -> Self {
        Self { method: Method::Hybrid, ..self.exact() }
    }

    /// For going back to the baseline, which has to be exact. A method replaces Pods for any reason but `holds`.
    pub fn for_restoring(&self, method: Option<Method>, holds: &[String]) -> Self {
        let fallbacks = holds.iter().filter_map(|name| Some((name.parse().ok()?, Fallback::Hold))).collect();
        match method {
            Some(method) => Self { method, fallback: Fallback::Recreate, fallbacks, ..self.exact() },
            None => self.exact(),
        }
    }
}

impl ResourceSettings {
    /// Setting a ratio alone counts as choosing the default policy.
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

#[cfg(test)]
mod policy_tests;
#[cfg(test)]
mod tests;
