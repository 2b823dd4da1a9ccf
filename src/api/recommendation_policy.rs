//! `RecommendationPolicy`: where recommendations come from, and how they are computed.
//!
//! `settings::recommendation_policy` checks all that the schema does, and more.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::policy::Scalar;
use crate::model::resources::ByResource;

type Pair = Option<ByResource<Option<Scalar>>>;

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "snug.dev", version = "v1", kind = "RecommendationPolicy", category = "snug")]
#[kube(doc = "Where recommendations come from, and how they are computed.")]
#[kube(printcolumn(name = "Source", type_ = "string", json_path = ".spec.source"))]
#[kube(printcolumn(name = "Strategy", type_ = "string", json_path = ".spec.strategyType"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.strategyType) || (has(self.source) && self.source != 'usage')",
    "message": "give a strategyType, or a source of vpa or kruize",
}, {
    "rule": "!has(self.strategyType) || self.strategyType != 'percentile' || (has(self.strategyPercentile) && has(self.historyWindowDuration) && has(self.evaluationPeriod))",
    "message": "the percentile strategy needs strategyPercentile, historyWindowDuration and evaluationPeriod",
}]))]
pub struct RecommendationPolicySpec {
    /// Where recommendations come from. Defaults to `usage`, from which snug computes them by `strategyType`.
    pub source: Option<RecommendationSource>,
    /// How snug computes sizes from usage.
    pub strategy_type: Option<Strategy>,
    /// The percentile of usage that the strategy `percentile` covers.
    #[schemars(with = "Option<Percentiles>")]
    pub strategy_percentile: Pair,
    /// How far back to look, such as `24h`.
    #[schemars(with = "Option<ByResource<Option<String>>>")]
    pub history_window_duration: Pair,
    /// How often to compute, such as `1m`.
    #[schemars(with = "Option<String>")]
    pub evaluation_period: Option<Scalar>,
    /// What is added to the estimate: a percentage for each container, or a quantity that a Pod's containers share.
    pub buffer: Pair,
    pub limits: Option<RequestBounds>,
    /// The MetricProfile by which Prometheus is read. Defaults to `default`.
    pub metric_profile: Option<String>,
    pub kruize: Option<KruizeSettings>,
    /// How the adaptive and percentile strategies size heaps.
    pub jvm: Option<JvmSettings>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Source", rename_all = "lowercase")]
pub enum RecommendationSource {
    #[default]
    Usage,
    Vpa,
    Kruize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    Adaptive,
    Percentile,
    Kruize,
}

#[derive(Serialize, JsonSchema)]
struct Percentiles {
    #[schemars(range(min = 50, max = 100))]
    cpu: i32,
    #[schemars(range(min = 50, max = 100))]
    memory: i32,
}

/// Bounds on a request. Each is a percentage of the container's baseline request, or a quantity that a Pod's containers
/// share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestBounds {
    /// The least that is recommended.
    pub request_min: Pair,
    /// The most that is recommended.
    pub request_max: Pair,
}

/// The settings of the strategy `kruize` and of the source `kruize`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KruizeSettings {
    /// `monitor` only reports, with any number of models and terms. The other modes take one of each. Defaults to
    /// `auto`.
    pub mode: Option<KruizeMode>,
    /// Each model is `cost`, `performance`, or a name in `modelTunables`.
    #[schemars(length(max = 10))]
    pub models: Option<Vec<String>>,
    /// Each term is `short`, `medium` or `long`.
    #[schemars(length(max = 3))]
    pub terms: Option<Vec<String>>,
    /// The percentiles of each model, by its name.
    pub model_tunables: Option<BTreeMap<String, Tunables>>,
    /// A change of up to this percentage counts as no change. Defaults to 0.1.
    pub threshold: Option<Scalar>,
    /// Picks one cluster's experiments from a server that has several.
    pub cluster_name: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KruizeMode {
    #[default]
    Auto,
    Recreate,
    Monitor,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tunables {
    /// The percentile of CPU usage that the model covers.
    pub cpu_percentile: Option<Scalar>,
    /// The percentile of memory usage that the model covers.
    pub memory_percentile: Option<Scalar>,
    /// The percentile of an accelerator's usage that the model covers.
    pub accelerator_percentile: Option<Scalar>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JvmSettings {
    /// The highest non-heap memory within this most recent span always counts. Defaults to 2h.
    #[schemars(with = "Option<String>")]
    pub recent_non_heap_window: Option<Scalar>,
    /// The least share of the JVM's memory that Xms takes, from 0 to below 1. Defaults to 0.25.
    pub min_heap_xms_ratio_of_memory: Option<Scalar>,
    /// The least Xms. Like the other three bounds, it is a quantity or a percentage of the original.
    pub min_heap_xms: Option<Scalar>,
    /// The greatest Xms.
    pub max_heap_xms: Option<Scalar>,
    /// The least Xmx.
    pub min_heap_xmx: Option<Scalar>,
    /// The greatest Xmx.
    pub max_heap_xmx: Option<Scalar>,
    /// What Xmx has above Xms: a quantity or a percentage.
    pub heap_buffer: Option<Scalar>,
    /// The percentile of the heap in use that Xms covers, from 20 to 100. Defaults to 20.
    pub heap_used_percentile: Option<Scalar>,
}
