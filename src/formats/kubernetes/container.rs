//! A container's spec.

use jiff::SignedDuration;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Text;
use super::resource_list::ResourceList;
use crate::model::pod::ResourceClaim;
use crate::model::probes::Probes;
use crate::model::resources::{Resources, Side};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerSpec<'a> {
    /// The name, which is empty where Knative is left to choose one.
    #[serde(borrow, default)]
    pub(super) name: Text<'a>,
    pub resources: Option<Requirements>,
    pub(super) restart_policy: Option<Text<'a>>,
    #[serde(default)]
    pub(super) resize_policy: Vec<ResizePolicy<'a>>,
    #[serde(default)]
    pub(super) image: Text<'a>,
    pub(super) command: Option<Vec<Text<'a>>>,
    pub(super) args: Option<Vec<Text<'a>>>,
    pub env: Option<Vec<Variable<'a>>>,
    pub(super) env_from: Option<Vec<VariableSource<'a>>>,
    pub(super) ports: Option<Vec<Port<'a>>>,
    pub(super) volume_mounts: Option<Vec<Mount<'a>>>,
    liveness_probe: Option<IgnoredAny>,
    readiness_probe: Option<Probe<'a>>,
    startup_probe: Option<Probe<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe<'a> {
    #[serde(borrow)]
    initial_delay_seconds: Text<'a>,
    period_seconds: Text<'a>,
    failure_threshold: Text<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Port<'a> {
    #[serde(borrow)]
    pub(super) host_port: Text<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Mount<'a> {
    #[serde(borrow)]
    pub(super) name: Text<'a>,
}

/// A container's `resources`. Each map may be absent, and a patch has to know which are.
#[derive(Debug, Default, Deserialize)]
#[serde(expecting = "a map with requests and limits")]
pub struct Requirements {
    requests: Option<ResourceList>,
    limits: Option<ResourceList>,
    pub(super) claims: Option<Vec<ResourceClaim>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ResizePolicy<'a> {
    #[serde(borrow)]
    pub(super) resource_name: Text<'a>,
    pub(super) restart_policy: Text<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable<'a> {
    #[serde(borrow)]
    pub name: Text<'a>,
    pub value: Text<'a>,
    pub(super) value_from: Option<ValueSource>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ValueSource {
    resource_field_ref: ResourceField,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ResourceField {
    resource: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct VariableSource<'a> {
    #[serde(borrow)]
    pub(super) prefix: Text<'a>,
}

impl ContainerSpec<'_> {
    /// Finds a variable and its index. If several have the name, the last wins.
    pub fn variable(&self, name: &str) -> Option<(usize, &Variable<'_>)> {
        self.env.as_ref()?.iter().enumerate().rfind(|(_, variable)| variable.name.0 == name)
    }

    pub(super) fn probes(&self) -> Probes {
        let number = |text: &Text<'_>, default: i64| text.0.parse::<i32>().map_or(default, i64::from);
        let delay = |probe: &Probe<'_>| number(&probe.initial_delay_seconds, 0);
        let allowance =
            |probe: &Probe<'_>| delay(probe) + number(&probe.period_seconds, 10) * number(&probe.failure_threshold, 3);
        Probes {
            can_kill: self.liveness_probe.is_some() || self.startup_probe.is_some(),
            startup_allowance: SignedDuration::from_secs(self.startup_probe.as_ref().map_or(0, allowance)),
            readiness_delay: SignedDuration::from_secs(self.readiness_probe.as_ref().map_or(0, delay)),
        }
    }
}

impl Variable<'_> {
    /// Whether the kubelet sets the variable to a memory limit, when the container starts.
    pub(super) fn is_memory_limit(&self) -> bool {
        self.value_from.as_ref().is_some_and(|source| source.resource_field_ref.resource == "limits.memory")
    }
}

impl Requirements {
    pub fn side(&self, side: Side) -> Option<&ResourceList> {
        match side {
            Side::Request => self.requests.as_ref(),
            Side::Limit => self.limits.as_ref(),
        }
    }

    pub fn to_resources(&self) -> Resources {
        Resources::from_fn(|field| self.side(field.0)?.amounts[field.1])
    }
}
