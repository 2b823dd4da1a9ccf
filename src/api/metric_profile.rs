//! `MetricProfile`: the queries by which Prometheus is read.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The profile for workloads whose policy names none. It is built in, and an object of this name replaces it.
pub const DEFAULT_PROFILE: &str = "default";

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "snug.dev", version = "v1", kind = "MetricProfile", category = "snug")]
#[kube(doc = "The queries by which snug reads usage from Prometheus.")]
pub struct MetricProfileSpec {
    /// PromQL by variable and then by function, such as `cpuUsage.avg` and `memoryUsage.max`.
    pub queries: BTreeMap<String, BTreeMap<String, String>>,
}
