//! A Sizing's record of decreases that are on trial or watched, and of the changes that did harm.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::delivery::PodRef;
use super::target::Target;
use crate::model::heap::Heap;
use crate::model::limit_policy::LimitRules;
use crate::model::quantity::Quantity;
use crate::model::resources::{Field, Resource, Resources};
use crate::model::time::later_by;

/// A size just above one that failed would most likely fail too.
const FLOOR_MARGIN_PERCENT: u128 = 25;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Guard {
    /// The target as it was approved, while a decrease in it is withheld.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved: Option<Box<Target>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<Soak>,
    /// Decreases that are in force, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub watched: Vec<Decrease>,
    /// Decreases that are no longer watched. The watch resumes when more Pods get them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dormant: Vec<Decrease>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspicion: Option<Suspicion>,
    /// True while Pods are on their way back from a decrease.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reverting: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub back_offs: Vec<BackOff>,
    /// The sizes under which a container has failed. They stand until `snug apply`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub floors: Vec<Floor>,
    /// The increases that have left a Pod with no room on any node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub no_room: Vec<NoRoom>,
    /// The resources that the workload's owner has raised in the template.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub raises: Vec<Raise>,
}

/// Decreases that only the canary has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Soak {
    #[serde(rename = "cuts")]
    pub decreases: Vec<Decrease>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<PodRef>,
    /// The time at which the canary was picked, or the wait for one began.
    pub since: Time,
    /// The time at which the canary's status first showed the new size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub began: Option<Time>,
    /// The earliest time at which the soak can pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ends: Option<Time>,
    /// True if `snug apply` asked for the decreases, so the soak can pass outside an update window.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub asked: bool,
    /// The UIDs of earlier canaries, which could not be resized.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unable: Vec<String>,
}

/// A decrease of one resource of one container.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decrease {
    pub container: String,
    pub resource: Resource,
    pub from: Resources,
    pub to: Resources,
    pub good: LastGood,
    pub at: Time,
    /// The percentage of Pods that had each symptom without this decrease.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, i64>")]
    pub background: BTreeMap<String, usize>,
    /// The most Pods that have had this decrease at once.
    #[serde(default)]
    #[schemars(with = "i64")]
    pub pods: usize,
    /// The time at which `pods` last rose. The watch counts from here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread: Option<Time>,
}

/// The container's part of the target before the decrease, which a revert restores.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LastGood {
    pub resources: Resources,
    pub approved_against: Resources,
    pub limits: LimitRules,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap: Option<Heap>,
}

/// A symptom that unchanged Pods may yet turn out to share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Suspicion {
    pub symptom: String,
    pub pod: String,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackOff {
    pub container: String,
    pub resource: Resource,
    /// The size that did harm. Neither it nor a smaller one is tried before `until`.
    pub size: Resources,
    pub cause: String,
    pub at: Time,
    pub until: Time,
    /// How often a decrease of this resource has been reverted.
    #[schemars(with = "i64")]
    pub strikes: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Floor {
    pub container: String,
    pub resource: Resource,
    /// The amounts that failed. No decrease goes below a quarter more than these.
    pub failed: Resources,
    pub failure: ContainerFailure,
    pub cause: String,
    pub at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ContainerFailure {
    OOMKilled,
    Evicted,
    CannotStart,
    Throttled,
    NearLimit,
    /// A lower limit has been reverted again and again.
    Reverted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NoRoom {
    pub resource: Resource,
    pub cause: String,
    pub at: Time,
    /// New Pods request no more of the resource than their template until this time.
    pub until: Time,
    /// The nodes on which running Pods give the increase up too, for a Pod that had no room even without one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    #[schemars(with = "i64")]
    pub strikes: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Raise {
    pub container: String,
    pub to: Resources,
    /// The time at which a Pod of the new release was first ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running: Option<Time>,
}

impl Decrease {
    pub fn lowered(&self) -> impl Iterator<Item = Field> {
        let fields = [self.resource.request(), self.resource.limit()].into_iter();
        fields.filter(|&field| field.exceeds(self.from[field], self.to[field]))
    }

    /// Whether this decrease is of the same container and resource as `other`, and goes no lower.
    pub fn is_within(&self, other: &Self) -> bool {
        other.is_of(&self.container, self.resource)
            && !self.lowered().any(|field| field.exceeds(other.to[field], self.to[field]))
    }

    pub fn is_of(&self, container: &str, resource: Resource) -> bool {
        self.container == container && self.resource == resource
    }
}

impl Floor {
    pub fn is_of(&self, container: &str, resource: Resource) -> bool {
        self.container == container && self.resource == resource
    }

    /// The least that a decrease may go to.
    pub fn least(&self) -> Resources {
        let with_margin =
            |failed: Quantity| failed.scaled(100 + FLOOR_MARGIN_PERCENT, 100).round_up(self.resource.step());
        Resources::from_fn(|field| self.failed[field].map(with_margin))
    }

    /// Whether going from `from` to `to` is a decrease to below the floor.
    pub fn bars(&self, from: &Resources, to: &Resources) -> bool {
        let least = self.least();
        Field::ALL.into_iter().any(|field| {
            least[field].is_some() && field.exceeds(least[field], to[field]) && field.exceeds(from[field], to[field])
        })
    }
}

impl Guard {
    /// Returns only what outlasts a target.
    pub fn lasting(self) -> Self {
        let Self { back_offs, floors, no_room, raises, .. } = self;
        Self { back_offs, floors, no_room, raises, ..Self::default() }
    }

    /// Returns what is kept while snug is off. A watch starts again once Pods have its decrease and snug is on.
    pub fn switched_off(mut self) -> Self {
        let mut dormant = std::mem::take(&mut self.dormant);
        dormant.retain(|earlier| self.watched.iter().all(|later| !later.is_of(&earlier.container, earlier.resource)));
        dormant.extend(self.watched.drain(..).map(|decrease| Decrease { pods: 0, spread: None, ..decrease }));
        Self { dormant, ..self.lasting() }
    }

    /// Finds the back-out of a resource's increase, if one is in force.
    pub fn backed_out(&self, resource: Resource, now: Timestamp) -> Option<&NoRoom> {
        self.no_room.iter().find(|record| record.resource == resource && now < record.until.0)
    }

    /// Lists the decreases that are being watched, and those that are soaking.
    pub fn decreases(&self) -> impl Iterator<Item = &Decrease> {
        self.watched.iter().chain(self.soak.iter().flat_map(|soak| &soak.decreases))
    }
}

impl Raise {
    /// Returns the time up to which a Recommendation's usage must extend before the raise may be undone.
    pub fn learned_at(&self, release_hold: SignedDuration) -> Option<Timestamp> {
        Some(later_by(self.running.as_ref()?.0, release_hold))
    }
}
