//! `Sizing`: snug's record of one workload. The applier writes it; the webhook reads its target.

use super::actions::{Action, Requester};
use super::forecast::Forecast;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::delivery::Delivery;
use super::guard::Guard;
pub use super::note::Note;
pub use super::policy::PolicyInEffect;
use super::reliability::Reliability;
use super::scale_point::ScalerMoves;
use super::target::{Budget, Target};
use super::target_ref::TargetRef;
use crate::model::heap::Heaps;
use crate::model::is_dns_label;
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Amounts, Resource, Resources, Sizes};
use crate::model::small_map::SmallMap;
use crate::model::workload::{WorkloadId, WorkloadKind, WorkloadRef};

/// False while a setting has a value that snug cannot use.
pub const SETTINGS_VALID: &str = "SettingsValid";
/// True when a valid Recommendation names the workload.
pub const RECOMMENDATION_READY: &str = "RecommendationReady";
/// True when new Pods are given a target.
pub const TARGET_APPROVED: &str = "TargetApproved";
/// True when new Pods are given a target, and every Pod's status shows that target.
pub const READY: &str = "Ready";
/// Present, and true, while snug has stopped replacing the workload's Pods.
pub const BREAKER_OPEN: &str = "BreakerOpen";
/// Present once the recommender has evaluated the workload, and true while its result is up to date.
pub const RECOMMENDER_READY: &str = "RecommenderReady";
/// Present while startup boosts are enabled, and true when the next Pod gets one.
pub const BOOST_READY: &str = "StartupBoostReady";
/// Present while snug has moved an HPA's target, and false once it has given that up.
pub const SCALE_POINT_PRESERVED: &str = "ScalePointPreserved";
/// Present for a Knative Service.
pub const KNATIVE_VALID: &str = "KnativeAnnotationsValid";
/// Present once a runtime is detected or labelled, and false while a label is wrong.
pub const RUNTIME_DETECTED: &str = "RuntimeProfileDetection";
/// Present for a workload with a JVM, and true when every original heap is known.
pub const HEAP_BASELINE_READY: &str = "JVMHeapBaselineReady";

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "snug.dev", version = "v1", kind = "Sizing", namespaced, category = "snug")]
#[kube(status = "SizingStatus", doc = "How snug sizes one workload, and why. Written by snug.")]
#[kube(printcolumn(name = "CPU", type_ = "string", json_path = ".status.podRequests.cpu"))]
#[kube(printcolumn(name = "Memory", type_ = "string", json_path = ".status.podRequests.memory"))]
#[kube(printcolumn(name = "Pods", type_ = "integer", json_path = ".status.pods.total"))]
#[kube(printcolumn(name = "At target", type_ = "integer", json_path = ".status.pods.atTarget"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Method", type_ = "string", json_path = ".status.settings.apply\\.method.value"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    priority = "1",
    json_path = ".status.conditions[?(@.type==\"Ready\")].message"
))]
#[kube(printcolumn(
    name = "Runtime",
    type_ = "string",
    priority = "1",
    json_path = ".status.runtimeProfile.primaryRuntimeLanguage"
))]
#[serde(rename_all = "camelCase")]
pub struct SizingSpec {
    pub target_ref: TargetRef,
    /// Each new value applies the Recommendation once, as `snug apply` does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub apply_request: Option<String>,
    /// Who last asked for each of `apply`, `pause`, `resume` and `restore`. The commands and the console write it.
    #[serde(default, skip_serializing_if = "SmallMap::is_empty")]
    #[schemars(extend("maxProperties" = 8))]
    pub requested_by: SmallMap<Requester>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SizingStatus {
    /// The settings that were set, and the main defaults, by key.
    #[serde(default, skip_serializing_if = "SmallMap::is_empty")]
    pub settings: SmallMap<SettingInEffect>,
    /// The AutoscalingPolicy that wins the workload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<PolicyInEffect>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<ApplyAnswer>,
    /// The resources that the template's owner asks for, as Kubernetes defaults them, by container.
    #[serde(default, skip_serializing_if = "Sizes::is_empty")]
    pub baseline: Sizes,
    /// What the sidecars that a webhook injects ask for. Present under `injected-containers`.
    #[serde(default, skip_serializing_if = "Sizes::is_empty")]
    pub injected: Sizes,
    /// What the scheduler counts for one Pod. Present where that is not the sum of the template's containers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effective_requests: Option<Box<EffectiveRequests>>,
    /// Where the Recommendation leads. Present where that is not simply to its own amounts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Box<Forecast>>,
    /// How many Pods no node has room for. Savings leave those out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>")]
    pub unschedulable: Option<u32>,
    /// Since when a group or a node class has had no Pod. Its Sizing is deleted after 15 days of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle_since: Option<Time>,
    /// The label whose value names a group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grouped_by: Option<String>,
    /// How many Pods the workload's owner wants. Absent for a Job, a CronJob or a group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>")]
    pub replicas: Option<u32>,
    /// What the workload's Recommendation says now, approved or not, by container.
    #[serde(default, skip_serializing_if = "Sizes::is_empty")]
    pub recommended: Sizes,
    /// The name of that Recommendation, if a user wrote it and not snug.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_recommendation: Option<String>,
    /// Each container's language, and the primary one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime_profile: Option<Box<RuntimeProfile>>,
    /// The heaps that the owner's flags give, where they are known.
    #[serde(default, skip_serializing_if = "Heaps::is_empty")]
    pub jvm_heap_baselines: Heaps,
    /// The last approved target, less any decrease that the guard withholds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Box<Target>>,
    /// Decreases that are withheld, on trial, watched or reverted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guard: Option<Box<Guard>>,
    /// What the next Pod gets, by container, any startup boost aside.
    #[serde(default, skip_serializing_if = "Sizes::is_empty")]
    pub next_pod: Sizes,
    /// What the Pods have on average, by container. Present where they have no target, and differ from the next Pod.
    #[serde(default, skip_serializing_if = "Sizes::is_empty")]
    pub running: Sizes,
    /// The heaps that snug sets in the next Pod.
    #[serde(default, skip_serializing_if = "Heaps::is_empty")]
    pub next_heaps: Heaps,
    /// What the next Pod requests in all.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub pod_requests: Amounts,
    /// Where the next Pod differs from the target, and settings that are ignored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<Note>,
    /// How many Pods are at the target, and why the others are not. Absent when there is no target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodTally>,
    /// The disruption under way, the breaker, and the back-off from a manager that reverts patches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Box<Delivery>>,
    /// What the next Pod gets while it starts, and the Pods that are boosted now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boost: Option<Box<BoostStatus>>,
    /// The counts of OOM kills and CPU pressure, the last 20 of each, and the bump-ups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reliability: Option<Box<Reliability>>,
    /// The policy and source behind the computed Recommendation, its arithmetic, and any reports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recommender: Option<Box<RecommenderStatus>>,
    /// How often an HPA's target has had to be moved off the same value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scaler_moves: Vec<ScalerMoves>,
    /// The result of each check, from the settings to the Pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The last 20 reverts, and the last 20 other changes of target, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// The last 20 applies, and the last 20 pauses, resumes, restores and switches, each with who asked. Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<Action>,
}

/// One Pod's requests, with its injected sidecars, init containers, pod-level requests and overhead counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EffectiveRequests {
    /// Without snug.
    pub baseline: Amounts,
    /// The mean of the Pods that exist, any startup boost aside.
    pub requested: Amounts,
    /// With the Recommendation. The requested amount stands in where nothing is recommended.
    pub recommended: Amounts,
}

impl EffectiveRequests {
    /// Rounds the mean of unlike Pods, which would otherwise read as `99840Ki`. An amount that someone wrote stays exact.
    pub fn readable_mean(&self) -> Amounts {
        Amounts::from_fn(|resource| {
            let mean = self.requested[resource]?;
            let is_as_written = [self.baseline, self.recommended].iter().any(|written| written[resource] == Some(mean));
            Some(if is_as_written { mean } else { resource.rounded(mean.as_f64()) })
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SettingInEffect {
    pub value: String,
    /// Where the value comes from: `built-in`, `cluster-defaults`, `policy NAME`, `namespace`, `owner` or `workload`.
    pub source: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeProfile {
    pub primary_container_name: String,
    /// The primary container's language. Policies select on it as the label `snug.dev/primary-runtime-language`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub primary_runtime_language: Option<String>,
    pub container_runtime_languages: SmallMap<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BoostStatus {
    /// What the next Pod gets while it starts, by container.
    #[serde(default, skip_serializing_if = "Sizes::is_empty")]
    pub next_pod: Sizes,
    /// Present when a ResourceQuota covers the workload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// Up to a hundred of the Pods that are boosted now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<PodNote>,
}

/// The one part of a Sizing that the recommender writes. The applier carries it over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecommenderStatus {
    /// The RecommendationPolicy or preset.
    pub policy: String,
    pub source: String,
    #[serde(flatten)]
    pub note: Note,
    /// The arithmetic, as of the last time that the Recommendation changed.
    #[serde(default)]
    pub workings: Vec<String>,
    /// When the arithmetic was done.
    #[serde(default, rename = "computedAt", skip_serializing_if = "Option::is_none")]
    pub computed_at: Option<Time>,
    /// How long a size has to last, which the schedule and the method decide.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub horizon: Option<String>,
    /// The results of a policy that only reports.
    #[serde(default)]
    pub reports: Vec<Report>,
    /// The containers that report a JVM's metrics.
    #[serde(default)]
    pub jvms: Vec<String>,
    /// What decides an amount other than usage, and what the user could change.
    // A merge patch has to send the empty list. A default in the CRD would change every stored Sizing.
    #[serde(default)]
    #[schemars(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub container: String,
    pub model: String,
    pub term: String,
    pub resources: Resources,
}

/// The result of `spec.applyRequest`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApplyAnswer {
    pub request: String,
    #[serde(flatten)]
    pub note: Note,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodTally {
    #[schemars(with = "i64")]
    pub total: usize,
    #[schemars(with = "i64")]
    pub at_target: usize,
    /// What the Pods request on average, by container, any startup boost aside.
    #[serde(default, skip_serializing_if = "SmallMap::is_empty")]
    pub requests: SmallMap<Amounts>,
    /// Up to a hundred of the Pods that are off target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub off_target: Vec<PodNote>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodNote {
    pub name: String,
    #[serde(flatten)]
    pub note: Note,
    /// What happens to the Pod next, and when.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub next: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub at: Time,
    pub message: String,
    /// True where snug took back a change that did harm or found no room.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub revert: bool,
}

impl Sizing {
    /// Whether the workload was deleted with `--cascade=orphan`, which leaves a Sizing that nothing updates.
    pub fn is_orphan(&self) -> bool {
        self.spec.target_ref.kind() != WorkloadKind::Group
            && self.metadata.owner_references.as_ref().is_none_or(Vec::is_empty)
    }

    pub fn id(&self) -> WorkloadId {
        WorkloadId {
            namespace: self.metadata.namespace.clone().unwrap_or_default(),
            workload: (&self.spec.target_ref).into(),
        }
    }
}

impl SizingStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    /// Returns the stored condition, if it has one of these reasons.
    pub fn condition_among(&self, kind: &str, codes: &[Code]) -> Option<&Condition> {
        self.condition(kind).filter(|condition| Code::is_among(&condition.reason, codes))
    }

    /// Returns how many replicas take room on a node. It is `None` for a Job, a CronJob or a group.
    pub fn scheduled_replicas(&self) -> Option<u32> {
        Some(self.replicas?.saturating_sub(self.unschedulable.unwrap_or(0)))
    }

    /// Returns one Pod's requests as the scheduler counts them.
    pub fn effective_requests(&self) -> EffectiveRequests {
        self.effective_requests.as_deref().copied().unwrap_or_else(|| self.summed_requests())
    }

    /// Sums the requests of the template's containers.
    pub fn summed_requests(&self) -> EffectiveRequests {
        let sum = |of: &dyn Fn(&str, Amounts) -> Amounts| {
            Amounts::from_fn(|resource| {
                let each = self.baseline.iter().filter_map(|(name, baseline)| of(name, baseline.requests)[resource]);
                each.reduce(|a, b| a + b)
            })
        };
        let recommended = |name: &str| self.recommended.get(name).map(|sizes| sizes.requests).unwrap_or_default();
        EffectiveRequests {
            baseline: sum(&|_, baseline| baseline),
            requested: sum(&|name, _| self.requests_of(name)),
            recommended: sum(&|name, _| recommended(name).or(self.requests_of(name))),
        }
    }

    /// Returns a container's request, its limit and its recommended request.
    pub fn sizes_of(&self, container: &str, resource: Resource) -> [Option<Quantity>; 3] {
        let resources_in = |sizes: &Sizes| sizes.get(container).copied().unwrap_or_default();
        [
            self.requests_of(container)[resource],
            resources_in(if self.running.is_empty() { &self.next_pod } else { &self.running }).limits[resource],
            resources_in(&self.recommended).requests[resource],
        ]
    }

    /// Returns what a container requests in the running Pods, or else in the next Pod.
    pub fn requests_of(&self, container: &str) -> Amounts {
        let running = self.pods.as_ref().and_then(|pods| pods.requests.get(container).copied());
        let untallied = self.running.get(container).or(self.next_pod.get(container));
        running.or(untallied.map(|resources| resources.requests)).unwrap_or_default()
    }
}

/// Returns `<kind>-<name>`, the name of both a workload's Sizing and its UsageHistory. A label's value may have what an
/// object's name may not, and then a hash keeps it apart from others.
pub fn sizing_name(workload: &WorkloadRef) -> String {
    let name = format!("{}-{}", workload.kind.lowercase(), workload.name);
    if !workload.is_derived() || is_dns_label(&workload.name) {
        return shortened(name);
    }
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-").to_ascii_lowercase();
    shortened(format!("{plain}-{:08x}", crc32fast::hash(workload.name.as_bytes())))
}

/// Names what owns a workload's UsageHistory and computed Recommendation. For a group or a node class that is its
/// Sizing, so that they go when it expires.
pub fn owner_of_records(workload: &WorkloadRef) -> WorkloadRef {
    if !workload.is_derived() {
        return workload.clone();
    }
    WorkloadRef { kind: WorkloadKind::named("snug.dev/v1", "Sizing"), name: sizing_name(workload) }
}

/// Says what snug does about a Sizing that it cannot read, and what a person can do.
pub fn unreadable_sizing(name: &str, problem: &str) -> Reason {
    Code::Unreadable.because(format!(
        "Sizing {name} cannot be read, so snug leaves it and its workload alone: {problem}. Run the snug that wrote \
         it, or delete it to start afresh"
    ))
}

/// Replaces the end of a name that is too long with a hash of the whole name.
pub fn shortened(name: String) -> String {
    const LONGEST: usize = 253;
    if name.len() <= LONGEST {
        return name;
    }
    let hash = format!("-{:08x}", crc32fast::hash(name.as_bytes()));
    let start = &name[..name.floor_char_boundary(LONGEST - hash.len())];
    format!("{}{hash}", start.trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_stay_legal_and_distinct() {
        let name = |name: String| sizing_name(&WorkloadRef { kind: WorkloadKind::Deployment, name });
        assert_eq!(name("web".into()), "deployment-web");
        let a = name("x".repeat(252) + "a");
        let b = name("x".repeat(252) + "b");
        assert_eq!(a.len(), 253);
        assert_ne!(a, b);
    }
}
