//! `AutoscalingPolicy`: which workloads are sized, when and how.
//!
//! The schema and its CEL rules refuse what they can. `settings::policy` checks everything again.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::model::resources::{ByResource, Resource};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "snug.dev", version = "v1", kind = "AutoscalingPolicy", category = "snug")]
#[kube(status = "PolicyStatus", doc = "Which workloads snug sizes, when and how.")]
#[kube(printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"))]
#[kube(printcolumn(name = "Mode", type_ = "string", json_path = ".status.mode"))]
#[kube(printcolumn(name = "Workloads", type_ = "integer", json_path = ".status.managedWorkloadCount"))]
#[kube(printcolumn(
    name = "Accepted",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Accepted\")].status"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct AutoscalingPolicySpec {
    /// The policy with the highest priority wins a workload, and among equals the oldest does. Defaults to 0.
    #[schemars(with = "Option<i32>")]
    pub priority: Option<Scalar>,
    /// A workload is selected if any entry matches it.
    #[schemars(length(max = 100))]
    pub target_refs: Option<Vec<PolicyTarget>>,
    /// The last rule that is active gives the mode. If no rule is active, the mode is `off`.
    #[schemars(length(max = 50))]
    pub update_schedule: Option<Vec<ScheduleRule>>,
    /// The resources that are sized. Defaults to both.
    #[schemars(length(min = 1, max = 2), extend("x-kubernetes-list-type" = "set"))]
    pub update_resources: Option<Vec<Resource>>,
    /// A running Pod this close to its target is left alone. Each is a quantity or a percentage, and defaults to 10%.
    pub drift_thresholds: Option<ByResource<Option<Scalar>>>,
    /// How each limit follows its request. A resource that is left out keeps its limit.
    pub limit_policies: Option<ByResource<Option<LimitChoice>>>,
    /// What `inplace` does with a Pod that cannot be resized.
    pub in_place_fallback: Option<InPlaceFallback>,
    /// How running Pods return to their baseline once no policy selects them. Defaults to `off`.
    pub on_policy_removal: Option<OnRemoval>,
    /// The name of a RecommendationPolicy, or of a preset.
    pub recommendation_policy_name: Option<String>,
    /// Leaves JVMs' heaps as their owners set them.
    #[schemars(with = "Option<bool>")]
    pub disable_runtime_optimization: Option<Scalar>,
    pub resource_startup_boost: Option<StartupBoost>,
    pub guard: Option<GuardSettings>,
}

/// How a decrease is tried and watched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GuardSettings {
    /// How long one Pod has a decrease before the others get it. Defaults to 5m.
    #[schemars(with = "Option<String>")]
    pub soak: Option<Scalar>,
    /// How long after a decrease harm still reverts it. Defaults to 1h.
    #[schemars(with = "Option<String>")]
    pub watch: Option<Scalar>,
    /// How much of a release's usage snug must see before it goes below what the owner raised. Defaults to 24h.
    #[schemars(with = "Option<String>")]
    pub release_hold: Option<Scalar>,
    /// A PromQL query. Any series that it returns counts as harm.
    #[schemars(length(max = 4096))]
    pub condition: Option<String>,
}

/// More CPU or memory for a Pod while it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StartupBoost {
    /// Turns the boost on.
    #[schemars(with = "Option<bool>")]
    pub enabled: Option<Scalar>,
    /// The resources that are boosted. Defaults to both, within the policy's own `updateResources`.
    #[schemars(length(min = 1, max = 2), extend("x-kubernetes-list-type" = "set"))]
    pub update_resources: Option<Vec<Resource>>,
    /// The least time that a boost lasts, counted from the Pod's creation.
    #[schemars(with = "Option<String>")]
    pub min_boost_duration: Option<Scalar>,
    /// The least time for which the Pod must be ready, without a break, before its boost ends.
    #[schemars(with = "Option<String>")]
    pub min_ready_duration: Option<Scalar>,
    /// The longest that a boost lasts for a Pod that is not ready. Defaults to 15m.
    #[schemars(with = "Option<String>")]
    pub max_boost_duration: Option<Scalar>,
    /// The policy that computes the Recommendation's `startup` values. If one is named, only those values count, and
    /// never the multipliers.
    pub recommendation_policy_name: Option<String>,
    pub resource_multipliers: Option<Multipliers>,
    /// Raises the CPU limit and no request, which node autoscalers and HPAs do not see.
    #[schemars(with = "Option<bool>")]
    pub limits_only: Option<Scalar>,
    /// Boosts again, in place, when a container restarts.
    #[schemars(with = "Option<bool>")]
    pub on_restart: Option<Scalar>,
    /// The most boosts after restarts in one run of crashes. Defaults to 3.
    #[schemars(with = "Option<i32>", range(min = 1, max = 100))]
    pub max_restart_boosts: Option<Scalar>,
}

/// The factors, from 1 to 5, that boost a container that has no `startup` value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Multipliers {
    #[serde(default)]
    #[schemars(schema_with = "factor")]
    pub cpu: Option<Scalar>,
    #[serde(default)]
    #[schemars(schema_with = "factor")]
    pub memory: Option<Scalar>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.apiVersion.contains('.') || self.apiVersion + '/' + self.kind in ['apps/v1/Deployment', 'apps/v1/StatefulSet', 'apps/v1/DaemonSet', 'batch/v1/Job', 'batch/v1/CronJob', 'v1/ReplicationController']",
    "message": "name a Deployment, StatefulSet or DaemonSet in apps/v1, a Job or CronJob in batch/v1, or another controller with its whole apiVersion",
}]))]
pub struct PolicyTarget {
    /// The workload's API version, such as `apps/v1`.
    #[schemars(length(max = 253))]
    pub api_version: String,
    /// The workload's kind, such as `Deployment`.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// A glob for the workload's name. An empty one matches every name.
    #[schemars(with = "Option<String>", length(max = 253))]
    pub name: Option<Scalar>,
    /// A glob for the namespace. An empty one matches every labelled namespace.
    #[schemars(with = "Option<String>", length(max = 253))]
    pub namespace: Option<Scalar>,
    /// Selects on the workload's own labels, and on `snug.dev/primary-runtime-language`.
    pub label_selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    /// The labels that the workload must have.
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub match_labels: Option<BTreeMap<String, Scalar>>,
    /// The conditions that the workload's labels must all meet.
    #[schemars(length(max = 50))]
    pub match_expressions: Option<Vec<LabelExpression>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "message": "give values for In and NotIn, and none for Exists and DoesNotExist",
}]))]
pub struct LabelExpression {
    /// The label's name.
    #[schemars(length(min = 1))]
    pub key: String,
    /// How the label is compared with `values`.
    #[schemars(extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist"]))]
    pub operator: String,
    /// The values for `In` and `NotIn`.
    #[schemars(with = "Option<Vec<String>>")]
    pub values: Option<Vec<Scalar>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.schedule) && self.schedule != '') == (has(self.duration) && self.duration != '')",
    "message": "give both schedule and duration, or neither for a rule that is always active",
}]))]
pub struct ScheduleRule {
    /// A name for the rule, which statuses and the console show.
    #[schemars(with = "String", length(min = 1, max = 253))]
    pub name: Scalar,
    /// When the window opens: five cron fields in UTC, or after `TZ=Europe/Berlin`.
    #[schemars(length(max = 253))]
    pub schedule: Option<String>,
    /// How long the window stays open, such as `4h`.
    #[schemars(length(max = 64))]
    pub duration: Option<String>,
    /// How sizes reach Pods while this rule is the last that is active.
    pub mode: Mode,
    /// While this rule gives the mode, decreases wait.
    #[schemars(with = "Option<bool>")]
    pub increases_only: Option<Scalar>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    #[default]
    Off,
    OnCreate,
    Recreate,
    InPlace,
}

/// How one resource's limit follows its request. Set at most one field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.keepLimit) && self.keepLimit, has(self.removeLimit) && self.removeLimit, has(self.keepRatio) && self.keepRatio, has(self.multiplier), has(self.autoHeadroom)].filter(set, set).size() <= 1",
    "message": "choose one of keepLimit, removeLimit, keepRatio, multiplier and autoHeadroom",
}]))]
pub struct LimitChoice {
    /// The limit stays, and caps the request.
    #[schemars(with = "Option<bool>")]
    pub keep_limit: Option<Scalar>,
    /// The limit is removed.
    #[schemars(with = "Option<bool>")]
    pub remove_limit: Option<Scalar>,
    /// The limit keeps its original proportion to the request.
    #[schemars(with = "Option<bool>")]
    pub keep_ratio: Option<Scalar>,
    /// The limit is the request times this, from 1 to 5.
    #[serde(default)]
    #[schemars(schema_with = "factor")]
    pub multiplier: Option<Scalar>,
    /// An existing limit rises to the request times this, from 1 to 5.
    #[serde(default)]
    #[schemars(schema_with = "factor")]
    pub auto_headroom: Option<Scalar>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InPlaceFallback {
    /// The fallback for any reason that `reasonPolicies` does not name. Defaults to `recreate`.
    pub default_policy: Option<Fallback>,
    /// The fallback for each named reason, such as `QoSChangeForbidden`.
    #[schemars(extend("maxProperties" = 20))]
    pub reason_policies: Option<BTreeMap<String, Fallback>>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Fallback {
    #[default]
    Recreate,
    Hold,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnRemoval {
    #[default]
    Off,
    Recreate,
    InPlace,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation of the policy that this status describes.
    pub observed_generation: Option<i64>,
    /// What the update schedule resolves to now.
    pub mode: Option<Mode>,
    /// The number of workloads for which this policy wins.
    #[schemars(with = "Option<i64>")]
    pub managed_workload_count: Option<usize>,
    /// Up to a thousand of the workloads for which this policy wins.
    pub managed_workloads: Option<Vec<ManagedWorkload>>,
    /// Whether the policy is valid.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ManagedWorkload {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

/// A string, or the number or boolean that YAML made of one, to be parsed with the other settings.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Scalar(pub String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            Value::Array(_) | Value::Object(_) => Err(de::Error::custom("it is a list or a map; write a single value")),
            other => Ok(Self(other.to_string())),
        }
    }
}

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-preserve-unknown-fields": true,
            "pattern": r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$",
            "minimum": 0,
        })
    }
}

/// Returns the schema of a factor from 1 to 5. A fraction needs quotes: a field with no type could take a bare one, but
/// CEL would not see it.
fn factor(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "pattern": r"^([1-4](\.[0-9]*)?|5(\.0*)?)$",
        "minimum": 1,
        "maximum": 5,
    })
}

/// The AutoscalingPolicy that selects the workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyInEffect {
    pub name: String,
    /// The policy's `onPolicyRemoval`, copied here because it is needed once the policy is gone.
    pub on_policy_removal: OnRemoval,
    /// The fallback reasons that the policy sets to `hold`, which are also needed once it is gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<String>,
    /// The resources whose limits the policy says nothing of. A preview by someone who may not read it needs them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub default_limits: Vec<crate::model::resources::Resource>,
}
