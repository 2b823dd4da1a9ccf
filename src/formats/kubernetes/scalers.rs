//! HorizontalPodAutoscalers, ScaledObjects and VerticalPodAutoscalers.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::resource_list::ResourceList;
use super::workload_parts::Count;
use super::{Object, Text, TextMap, managed_fields, parse};
use crate::model::resources::{Amounts, Resource, Resources};
use crate::model::scaler::{Scaler, ScalerKind, UtilizationMetric, Vpa};
use crate::model::workload::{WorkloadKind, WorkloadRef};

/// What Kubernetes gives an HPA with no metrics.
const DEFAULT_CPU_PERCENT: u32 = 80;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(alias = "scaleTargetRef")]
    target_ref: TargetRef,
    #[serde(alias = "minReplicaCount")]
    min_replicas: Option<Count>,
    metrics: Vec<Metric>,
    /// The CPU target, as autoscaling/v1 writes it.
    #[serde(rename = "targetCPUUtilizationPercentage")]
    cpu_percent: Option<Count>,
    #[serde(borrow)]
    triggers: Vec<Trigger<'a>>,
    update_policy: UpdatePolicy<'a>,
    resource_policy: ResourcePolicy<'a>,
    startup_boost: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TargetRef {
    api_version: String,
    kind: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metric {
    #[serde(alias = "containerResource")]
    resource: ResourceMetric,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceMetric {
    name: String,
    container: Option<String>,
    target: MetricTarget,
    /// The target, as autoscaling/v2beta1 writes it.
    #[serde(rename = "targetAverageUtilization")]
    percent: Option<Count>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MetricTarget {
    r#type: String,
    average_utilization: Option<Count>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Trigger<'a> {
    r#type: String,
    metric_type: Option<String>,
    #[serde(borrow)]
    metadata: TextMap<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdatePolicy<'a> {
    #[serde(borrow)]
    update_mode: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourcePolicy<'a> {
    #[serde(borrow)]
    container_policies: Vec<ContainerPolicy<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerPolicy<'a> {
    #[serde(borrow)]
    container_name: Text<'a>,
    mode: Text<'a>,
    controlled_resources: Option<Vec<String>>,
    startup_boost: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VpaStatus {
    recommendation: VpaRecommendation,
    conditions: Vec<VpaCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VpaCondition {
    r#type: String,
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VpaRecommendation {
    container_recommendations: Vec<ContainerRecommendation>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerRecommendation {
    container_name: String,
    target: ResourceList,
}

/// Reads only the workload that an object names.
pub fn read_target(json: &str) -> Option<WorkloadRef> {
    #[derive(Deserialize)]
    struct Targeted {
        #[serde(rename = "targetRef", alias = "scaleTargetRef")]
        target: TargetRef,
    }
    Some(parse::<Object<'_, Targeted>>(json).ok()?.spec?.target.workload())
}

/// Reads a scaler, keeping the annotation named `record`. Returns `None` for a scaler that has no bearing on snug.
pub fn read_scaler(kind: ScalerKind, json: &str, record: &str, manager: &str) -> Result<Option<Scaler>, String> {
    let Object { metadata, spec, .. } = parse::<Object<'_, Spec<'_>>>(json)?;
    let spec = spec.unwrap_or_default();
    let scaler = Scaler {
        kind,
        name: (&metadata.name).into(),
        resource_version: (&metadata.resource_version).into(),
        workload: spec.target_ref.workload(),
        metrics: if kind == ScalerKind::ScaledObject {
            spec.utilization_triggers()
        } else {
            spec.utilization_metrics()
        },
        min_replicas: spec.min_replicas.as_ref().map_or(1, |count| count.0.max(1)),
        owner: metadata.parent_cr().map(|owner| owner.reference.kind.to_string()),
        record: metadata.annotation(record).map(String::from),
        has_annotations: metadata.annotations.is_some(),
        has_fields_to_release: managed_fields::must_release(json, manager, metadata.annotation(record).is_some()),
        helm_wrote_at: managed_fields::spec_written_by(json, "helm", &["metrics", "triggers"]),
    };
    Ok(Some(scaler).filter(|scaler| !scaler.metrics.is_empty() || scaler.record.is_some()))
}

/// Returns the JSON pointer to a metric's target in its scaler, and the target as it is written there.
pub fn target_field(kind: ScalerKind, utilization: &UtilizationMetric) -> (String, Value) {
    let UtilizationMetric { index, percent, container, .. } = utilization;
    let source = if container.is_some() { "containerResource" } else { "resource" };
    match kind {
        ScalerKind::ScaledObject => (format!("/spec/triggers/{index}/metadata/value"), percent.to_string().into()),
        _ => (format!("/spec/metrics/{index}/{source}/target/averageUtilization"), (*percent).into()),
    }
}

/// Reads a VPA. An unreadable status counts as none, because snug must still keep clear of an active VPA.
pub fn read_vpa(json: &str) -> Result<Vpa, String> {
    let Object { metadata, spec, .. } = parse::<Object<'_, Spec<'_>>>(json)?;
    let status = parse::<Object<'_, Spec<'_>, VpaStatus>>(json).ok().and_then(|object| object.status);
    let spec = spec.unwrap_or_default();
    let VpaStatus { recommendation, conditions } = status.unwrap_or_default();
    let adverse_condition = conditions.into_iter().find_map(|VpaCondition { r#type, status }| {
        let is_true = status == "True" || status == true;
        let is_bad = if is_true {
            ["LowConfidence", "NoPodsMatched"].contains(&r#type.as_str())
        } else {
            r#type == "RecommendationProvided"
        };
        is_bad.then(|| format!("the condition {type}={}", if is_true { "True" } else { "False" }))
    });
    let recommended = recommendation.container_recommendations.into_iter().filter_map(
        |ContainerRecommendation { container_name, target }| {
            let is_usable = |resource: Resource| {
                let amount = target.amounts[resource].unwrap_or_default();
                spec.controls(&container_name, resource)
                    && resource.step() <= amount
                    && amount.as_f64() <= resource.most()
            };
            let requests =
                Amounts::from_fn(|resource| if is_usable(resource) { target.amounts[resource] } else { None });
            (!requests.is_empty()).then(|| (container_name, Resources { requests, ..Resources::default() }))
        },
    );
    // A VPA with a startup boost changes Pods even when it is off.
    let policies = &spec.resource_policy.container_policies;
    let boosts = spec.startup_boost.is_some() || policies.iter().any(|policy| policy.startup_boost.is_some());
    Ok(Vpa {
        name: (&metadata.name).into(),
        workload: spec.target_ref.workload(),
        created: metadata.creation_timestamp,
        is_active: !is_off(&spec.update_policy.update_mode) || boosts,
        recommended: recommended.collect(),
        adverse_condition,
    })
}

/// YAML 1.1 reads a bare `Off` as false.
fn is_off(mode: &Text<'_>) -> bool {
    ["Off", "false"].contains(&mode.0.as_ref())
}

fn resource_named(name: &str) -> Option<Resource> {
    Resource::ALL.into_iter().find(|resource| resource.name() == name)
}

impl TargetRef {
    /// KEDA's kind defaults to Deployment.
    pub fn workload(&self) -> WorkloadRef {
        let kind = if self.kind.is_empty() { "Deployment" } else { &self.kind };
        WorkloadRef { kind: WorkloadKind::named(&self.api_version, kind), name: self.name.clone() }
    }
}

impl Spec<'_> {
    fn utilization_metrics(&self) -> Vec<UtilizationMetric> {
        if self.metrics.is_empty() {
            let percent = self.cpu_percent.map_or(DEFAULT_CPU_PERCENT, |count| count.0);
            return vec![UtilizationMetric { resource: Resource::Cpu, container: None, percent, index: 0 }];
        }
        let metrics = self.metrics.iter().enumerate().filter_map(|(index, Metric { resource: metric })| {
            // The controller goes by which field is set, whatever the type says.
            let percent = metric.target.average_utilization.or(metric.percent).map(|count| count.0);
            (metric.target.r#type == "Utilization" || percent.is_some()).then_some(UtilizationMetric {
                resource: resource_named(&metric.name)?,
                container: metric.container.clone(),
                percent: percent.unwrap_or(0),
                index,
            })
        });
        metrics.collect()
    }

    fn utilization_triggers(&self) -> Vec<UtilizationMetric> {
        let metrics =
            self.triggers.iter().enumerate().filter_map(|(index, Trigger { r#type, metric_type, metadata })| {
                (metric_type.as_deref().or(metadata.get("type")) == Some("Utilization")).then_some(UtilizationMetric {
                    resource: resource_named(r#type)?,
                    container: metadata.get("containerName").filter(|name| !name.is_empty()).map(String::from),
                    percent: metadata.get("value").and_then(|value| value.parse().ok()).unwrap_or(0),
                    index,
                })
            });
        metrics.collect()
    }

    fn controls(&self, container: &str, resource: Resource) -> bool {
        let named =
            |name| self.resource_policy.container_policies.iter().find(|policy| policy.container_name.0 == name);
        named(container).or(named("*")).is_none_or(|policy| {
            let listed = policy.controlled_resources.as_ref();
            !is_off(&policy.mode) && listed.is_none_or(|names| names.iter().any(|name| name == resource.name()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vpa_that_is_off_is_still_active_with_a_startup_boost() {
        for (rest, expected) in [
            ("", false),
            (r#", "startupBoost": {"cpu": {"factor": 2}}"#, true),
            (r#", "resourcePolicy": {"containerPolicies": [{"containerName": "app", "startupBoost": {}}]}"#, true),
        ] {
            let json = format!(
                r#"{{"metadata": {{"name": "web"}}, "spec": {{"updatePolicy": {{"updateMode": "Off"}}{rest}}}}}"#
            );
            assert_eq!(read_vpa(&json).unwrap().is_active, expected, "{rest}");
        }
    }
}
