//! How a container's limit follows its request. Both vocabularies of settings map onto these types.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::quantity::Quantity;
use super::resources::{Amounts, Resource};

/// The limit policies of one container. A resource with no policy follows the built-in rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LimitRules {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu: Option<LimitPolicy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<LimitPolicy>,
    /// Bounds on a limit that snug works out.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub min: Amounts,
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub max: Amounts,
    /// True if the container's CPU is rounded up to whole cores.
    #[serde(default, rename = "wholeCores", skip_serializing_if = "std::ops::Not::not")]
    pub whole_cores: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LimitPolicy {
    pub policy: LimitKind,
    /// The limit divided by the request, for the two policies that take a ratio.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub ratio: Option<Ratio>,
    /// True if nobody chose this policy, which then gives way to a recommended limit and to the Pod's QoS class.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub implied: bool,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::VariantArray,
)]
pub enum LimitKind {
    // An existing limit rises to request × ratio. None is added or lowered.
    RequestsRaiseLimitsIfNeeded,
    // The limit is request × ratio.
    RequestsAndLimits,
    // The limit stays, and caps the request.
    RequestsOnly,
    RemoveLimits,
    // The limit keeps its original proportion to the request.
    KeepRatio,
}

/// A factor of at least one, in thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Ratio(u32);

impl LimitRules {
    pub fn unless_default(self) -> Option<Self> {
        (self != Self::default()).then_some(self)
    }

    /// Takes the rules for one resource from `other`.
    pub fn copy(&mut self, resource: Resource, other: &Self) {
        match resource {
            Resource::Cpu => self.cpu = other.cpu,
            Resource::Memory => self.memory = other.memory,
        }
        (self.min[resource], self.max[resource]) = (other.min[resource], other.max[resource]);
    }

    pub fn policy(&self, resource: Resource) -> LimitPolicy {
        let chosen = if resource == Resource::Cpu { self.cpu } else { self.memory };
        chosen.unwrap_or(LimitPolicy { policy: LimitKind::RequestsRaiseLimitsIfNeeded, ratio: None, implied: true })
    }
}

impl Ratio {
    pub const DEFAULT: Self = Self::whole(2);

    pub const fn whole(factor: u32) -> Self {
        Self(factor * 1000)
    }

    pub fn as_milli(self) -> u128 {
        self.0.into()
    }
}

impl FromStr for Ratio {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let thousandths = match text.parse::<Quantity>() {
            Ok(ratio) if plain => ratio.as_milli().try_into().ok(),
            _ => None,
        };
        thousandths.filter(|&ratio| ratio >= 1000).map(Self).ok_or("write a number of 1 or more, such as 1.5")
    }
}

impl TryFrom<String> for Ratio {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Ratio> for String {
    fn from(ratio: Ratio) -> Self {
        ratio.to_string()
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", f64::from(self.0) / 1000.0)
    }
}
