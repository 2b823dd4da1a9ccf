//! The settings of startup boosts and bump-ups.

use jiff::SignedDuration;

use crate::model::limit_policy::Ratio;
use crate::model::quantity::Quantity;
use crate::model::resources::{ByResource, Resource};

#[derive(Clone, Debug, PartialEq)]
pub struct BoostSettings {
    pub enabled: bool,
    pub resources: ByResource<bool>,
    pub min_boost: SignedDuration,
    pub min_ready: SignedDuration,
    pub max_boost: SignedDuration,
    pub policy: Option<String>,
    pub multipliers: ByResource<Option<Ratio>>,
    pub limits_only: bool,
    pub on_restart: bool,
    pub max_restart_boosts: u32,
}

/// The bump-up settings as written. What an unset value means depends on `enabled`, so read them through
/// [`BumpUpSettings::rule`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BumpUpSettings {
    pub(super) enabled: Option<bool>,
    pub(super) period: Option<SignedDuration>,
    pub(super) percent: Option<u32>,
    pub(super) min: Option<Quantity>,
    pub(super) max: Option<Quantity>,
    pub(super) immediately: Option<Immediately>,
    pub(super) ceiling: Option<Ceiling>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BumpUpRule {
    pub period: SignedDuration,
    pub percent: u32,
    /// Bounds on the amount that is added.
    pub min: Quantity,
    pub max: Quantity,
    pub immediately: Immediately,
    pub ceiling: Ceiling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
pub enum Immediately {
    Never,
    IfAutoDeployEnabled,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ceiling {
    /// A multiple of the size before the first bump-up, or one bump-up if that is more.
    Times(Ratio),
    Amount(Quantity),
}

impl Default for BoostSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            resources: ByResource { cpu: true, memory: true },
            min_boost: SignedDuration::ZERO,
            min_ready: SignedDuration::ZERO,
            max_boost: SignedDuration::from_mins(15),
            policy: None,
            multipliers: ByResource::default(),
            limits_only: false,
            on_restart: false,
            max_restart_boosts: 3,
        }
    }
}

impl BumpUpSettings {
    /// Returns the rule in force, or `None` while bump-ups are off.
    pub fn rule(&self, resource: Resource) -> Option<BumpUpRule> {
        let (least, most) = match resource {
            Resource::Cpu => (Quantity::milli(50), Quantity::milli(500)),
            Resource::Memory => (Quantity::units(100 << 20), Quantity::units(2 << 30)),
        };
        let (percent, min, immediately) = match self.enabled {
            Some(false) => return None,
            Some(true) => (20, least, Immediately::IfAutoDeployEnabled),
            None => (0, Quantity::ZERO, Immediately::Never),
        };
        let rule = BumpUpRule {
            period: self.period.unwrap_or(SignedDuration::from_hours(4 * 24)),
            percent: self.percent.unwrap_or(percent),
            min: self.min.unwrap_or(min),
            max: self.max.unwrap_or(most),
            immediately: self.immediately.unwrap_or(immediately),
            ceiling: self.ceiling.unwrap_or(Ceiling::Times(Ratio::whole(4))),
        };
        (rule.percent > 0 || rule.min > Quantity::ZERO).then_some(rule)
    }

    /// Lists the values in force, each with the last part of its key's name.
    pub(super) fn described(&self, resource: Resource) -> Option<[(&'static str, String); 4]> {
        let BumpUpRule { percent, min, immediately, .. } = self.rule(resource)?;
        let percent = percent.to_string();
        let immediately = immediately.to_string();
        Some([
            ("enabled", "true".into()),
            ("percent", percent),
            ("min", resource.show(min)),
            ("apply-immediately", immediately),
        ])
    }
}
