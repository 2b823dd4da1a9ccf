//! A Sizing's target: all that sizing a Pod takes besides the Pod and its constraints. Settings are
//! copied in at approval, so a later mistake in one cannot change a Pod.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::note::Note;
use crate::model::heap::Heaps;
use crate::model::limit_policy::LimitRules;
use crate::model::pod::Role;
use crate::model::quantity::Quantity;
use crate::model::resources::{Amounts, Resource, Resources, Sizes};
use crate::model::small_map::SmallMap;

/// The sizes and rules that new Pods are given. An empty target changes nothing, and so stands for the baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// Identifies the target. It changes whenever Pods should, and at each `snug apply`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// The Recommendation behind the target. It is empty for a target that only carries bump-ups.
    pub recommendation: Origin,
    /// True if snug computed the Recommendation, so that no limit in it is the user's word.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub computed: bool,
    /// What the Recommendation said, by container.
    #[serde(default, skip_serializing_if = "Sizes::is_empty")]
    pub recommended: Sizes,
    /// What Pods are given: the recommended sizes, within the bounds and the current step.
    pub containers: Sizes,
    /// Why `containers` differs from `recommended`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adjustments: Vec<Note>,
    /// The least that each container gets, from bump-ups.
    #[serde(default, skip_serializing_if = "Sizes::is_empty")]
    pub floors: Sizes,
    /// True while the target has floors, or Pods are still on their way back from them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bumped: bool,
    /// The limit policies, by container.
    #[serde(default, skip_serializing_if = "SmallMap::is_empty")]
    pub limits: SmallMap<LimitRules>,
    #[serde(default, skip_serializing_if = "JvmTarget::is_empty")]
    pub jvm: JvmTarget,
    /// What the containers asked for at approval. A Pod that asks for more keeps the higher value.
    pub approved_against: Sizes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<StepStart>,
    /// The `applyRequest` that approved it. Such a target is delivered without auto-deploy, in any window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// True if the target goes into the template, so the webhook leaves Pods alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_template: bool,
    /// True while the webhook goes on sizing Pods, after a switch to patching and until the first patch.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bridging: bool,
    /// Present when a ResourceQuota covers the workload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// The most that an increase may bring a new Pod's requests to, for the nodes that it can go to.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub room: Amounts,
    /// True if CPU requests rise with the load, past the schedule and the thresholds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub raises_at_once: bool,
    /// True if a new Pod's pod-level requests come down with its containers'.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lowers_pod_level: bool,
    /// True if a new Pod's Go and Node.js ceilings follow its size.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scales_ceilings: bool,
    /// Present under `hpa.shrink-at-min-replicas`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shrink: Option<Shrink>,
}

/// Whether CPU may be below the template's, going by what the HPA has done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shrink {
    /// True while the HPA runs more than its fewest replicas.
    pub scaled_out: bool,
    /// Pods keep their template's CPU until this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumes_at: Option<Time>,
    /// How often the HPA has lately scaled out while CPU was below the template's.
    #[schemars(with = "i64")]
    pub strikes: u32,
}

/// The part of a target that is about heaps, by container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JvmTarget {
    #[serde(default, skip_serializing_if = "Heaps::is_empty")]
    pub recommended: Heaps,
    /// The heaps that Pods are given.
    #[serde(default, skip_serializing_if = "Heaps::is_empty")]
    pub heaps: Heaps,
    /// The owner's heaps at approval. A Pod that arrives with a larger one keeps it.
    #[serde(default, skip_serializing_if = "Heaps::is_empty")]
    pub approved_against: Heaps,
    /// The containers that a label says are no JVM, whatever flags they have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exempt: Vec<String>,
}

impl JvmTarget {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The version of a Recommendation that a target came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub name: String,
    pub uid: String,
    pub generation: i64,
}

/// When the current step was taken, and from what.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepStart {
    pub at: Time,
    pub from: Sizes,
    /// Whether further steps follow before the Recommendation is reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub has_more: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    /// The number of Pods that share the quota: replicas plus surge.
    #[schemars(with = "i64")]
    pub pods: u32,
    /// The quota set aside for each of those Pods.
    pub per_pod: Resources,
    /// The most that a Pod may have, where the quota cannot afford the whole target.
    #[serde(default, skip_serializing_if = "Resources::is_empty")]
    pub ceiling: Resources,
    /// The quota that the budget was shared out of.
    #[serde(default, skip_serializing_if = "Resources::is_empty")]
    pub hard: Resources,
    /// True if running Pods are brought down to the ceiling too, because the quota was keeping Pods from being created.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reclaims: bool,
}

impl Target {
    pub fn has_more_steps(&self) -> bool {
        self.step.as_ref().is_some_and(|step| step.has_more == Some(true))
    }

    /// Whether both targets' steps began at the same time, from the same requests.
    pub fn is_same_step(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|target| target.step.as_ref().map(|step| (&step.at, &step.from)));
        own == other
    }

    /// Fills in `step.hasMore`, which a Sizing from the first release records only as a note.
    pub fn migrate(&mut self) {
        if let Some(step) = &mut self.step {
            step.has_more.get_or_insert_with(|| self.adjustments.iter().any(|note| note.reason == "IncrementalStep"));
        }
    }

    /// Returns the target as its Recommendation alone makes it, with no bump-up.
    pub fn without_floors(&self) -> Self {
        let mut steady = Self { floors: Sizes::new(), ..self.clone() };
        steady.limits.retain(|name, _| self.containers.contains_key(name));
        steady
    }

    pub fn is_baseline(&self) -> bool {
        self.id.is_empty()
    }

    pub fn has_recommendation(&self) -> bool {
        !self.recommendation.name.is_empty()
    }

    /// Whether the target sets a size or a floor for this resource of the container.
    pub fn covers(&self, container: &str, resource: Resource) -> bool {
        [&self.containers, &self.floors].iter().any(|sizes| sizes.get(container).is_some_and(|set| set.has(resource)))
    }

    /// Whether the target can size a container of this role. No usage is known of one that runs to completion, and a
    /// patched template has no record for one.
    pub fn reaches(&self, role: Role) -> bool {
        role != Role::Init || !(self.computed || self.in_template)
    }

    /// The highest memory limit that the user has stated for the container, in a Recommendation or in `limits.max`.
    pub fn stated_memory_limit(&self, container: &str) -> Option<Quantity> {
        let rules = self.limits.get(container).copied().unwrap_or_default();
        let is_used = !self.computed && rules.policy(Resource::Memory).implied;
        let recommended =
            if is_used { self.containers.get(container).and_then(|sizes| sizes.limits.memory) } else { None };
        recommended.into_iter().chain(rules.max.memory).min()
    }

    /// Leaves one resource of a container as its template has it, bump-ups aside.
    pub fn release(&mut self, container: &str, resource: Resource) {
        if let Some(resources) = self.containers.get_mut(container) {
            resources.copy(resource, &Resources::default());
        }
        if let Some(rules) = self.limits.get_mut(container) {
            rules.copy(resource, &LimitRules::default());
        }
        if resource == Resource::Memory {
            self.jvm.heaps.remove(container);
        }
        self.containers.retain(|_, resources| !resources.is_empty());
        self.limits.retain(|_, rules| *rules != LimitRules::default());
    }

    /// Derives the id from the contents, so that the webhook and the applier give a first target the same id.
    pub fn with_id(self) -> Self {
        let contents = (
            &self.containers,
            &self.floors,
            &self.limits,
            &self.jvm,
            &self.approved_against,
            &self.request,
            self.in_template,
        );
        // Maps with string keys always serialize.
        let mut bytes = serde_json::to_vec(&contents).unwrap_or_default();
        // A target with neither switch keeps the id that earlier releases gave it.
        bytes.extend(self.lowers_pod_level.then_some(b'p').into_iter().chain(self.scales_ceilings.then_some(b'c')));
        Self { id: format!("{:08x}", crc32fast::hash(&bytes)), ..self }
    }
}
