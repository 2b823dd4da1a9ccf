//! StormForge's objects, as the annotations that say the same.

use std::collections::BTreeMap;

use serde_json::Value;

use super::manifests::text;

pub const GROUP: &str = "optimize.stormforge.io";

/// Each field of a WorkloadOptimizer's spec that is one setting, with that setting. `R` stands for each resource.
const WORKLOAD_FIELDS: [(&str, &str); 9] = [
    ("autoDeploy", "auto-deploy"),
    ("schedule", "schedule"),
    ("learningPeriod", "learning-period"),
    ("apply/method", "apply.method"),
    ("apply/maxPercentIncrease", "apply.max-percent-increase"),
    ("apply/maxPercentDecrease", "apply.max-percent-decrease"),
    ("workloadSettings/R/optimizationGoal", "R.optimization-goal"),
    ("thresholds/R/minPercentChange", "auto-deploy.thresholds.R.percent"),
    ("thresholds/R/minUnitChange", "auto-deploy.thresholds.R.unit"),
];
const BUMP_UPS: [(&str, &str); 2] = [
    ("reliability/oom/memoryBumpUp", "reliability.oom.memory-bump-up"),
    ("reliability/cpuPressure/cpuBumpUp", "reliability.cpu-pressure.cpu-bump-up"),
];
const BUMP_UP_FIELDS: [(&str, &str); 6] = [
    ("enabled", "enabled"),
    ("applyImmediately", "apply-immediately"),
    ("period", "period"),
    ("percent", "percent"),
    ("min", "min"),
    ("max", "max"),
];
const CONTAINER_FIELDS: [(&str, &str); 6] = [
    ("R/optimizationPolicy", "containers.R.optimization-policy"),
    ("R/requests/min", "containers.R.requests.min"),
    ("R/requests/max", "containers.R.requests.max"),
    ("R/limits/min", "containers.R.limits.min"),
    ("R/limits/max", "containers.R.limits.max"),
    ("R/limits/limitRequestRatio", "containers.R.limits.limit-request-ratio"),
];

/// Settings that belong together.
#[derive(Debug, PartialEq)]
pub struct Translation {
    /// What the settings are for, in words.
    pub subject: String,
    /// The values by key, with no prefix.
    pub settings: BTreeMap<String, String>,
    /// The paths of the fields that no setting stands for.
    pub left_out: Vec<String>,
}

/// Translates a WorkloadOptimizer, or each rule of an OptimizationConfiguration or a ClusterOptimizationConfiguration.
pub fn translate(object: &Value) -> Vec<Translation> {
    if object["kind"] == "WorkloadOptimizer" {
        return vec![workload_optimizer(object["spec"].clone())];
    }
    object["spec"]["rules"].as_array().into_iter().flatten().zip(1..).map(rule).collect()
}

fn rule((rule, number): (&Value, usize)) -> Translation {
    let each = rule["settings"].as_array().into_iter().flatten();
    Translation {
        subject: format!("what rule {} selects", text(&rule["name"]).unwrap_or(number.to_string())),
        settings: each.filter_map(|setting| text(&setting["name"]).zip(scalar(&setting["value"]))).collect(),
        left_out: Vec::new(),
    }
}

/// Takes each field out of the spec as it is translated, so that what remains is what was left out.
fn workload_optimizer(mut spec: Value) -> Translation {
    let [kind, name, _] =
        ["kind", "name", "apiVersion"].map(|key| take(&mut spec, &format!("workloadTargetRef/{key}")));
    let bump_ups = BUMP_UPS.into_iter().flat_map(|(parent, family)| {
        BUMP_UP_FIELDS.map(|(field, key)| (format!("{parent}/{field}"), format!("{family}.{key}")))
    });
    let fields = for_each_resource(&WORKLOAD_FIELDS).chain(bump_ups);
    let mut settings: BTreeMap<_, _> = fields.filter_map(|(path, key)| Some((key, take(&mut spec, &path)?))).collect();
    for container in items(&mut spec, "/containerSettings") {
        let name = take(container, "name").filter(|name| name != "*");
        for (path, key) in for_each_resource(&CONTAINER_FIELDS) {
            // Go writes a quantity that is unset as zero.
            let Some(value) = take(container, &path).filter(|value| value != "0") else { continue };
            let item = name.as_ref().map_or(value.clone(), |name| format!("{name}={value}"));
            settings.entry(key).and_modify(|list| *list = format!("{list},{item}")).or_insert(item);
        }
    }
    items(&mut spec, "/hpaSettings/metrics").for_each(|metric| settings.extend(utilization_bounds(metric)));
    let subject = kind.zip(name).map_or("its workload".into(), |(kind, name)| format!("{kind}/{name}"));
    Translation { subject, settings, left_out: remaining("spec", &spec) }
}

/// Translates the bounds on an HPA's target for the utilization of CPU or memory. snug moves no other target.
fn utilization_bounds(metric: &mut Value) -> Vec<(String, String)> {
    let is_utilization = metric["target"]["type"].as_str().is_none_or(|kind| kind == "Utilization");
    if !is_utilization || !matches!(metric["resource"]["name"].as_str(), Some("cpu" | "memory")) {
        return Vec::new();
    }
    let [resource, _] = ["resource/name", "target/type"].map(|path| take(metric, path).unwrap_or_default());
    let bound =
        |end| Some((format!("hpa.{resource}.target-utilization.{end}"), take(metric, &format!("target/{end}"))?));
    ["min", "max"].into_iter().filter_map(bound).collect()
}

fn for_each_resource(fields: &[(&str, &str)]) -> impl Iterator<Item = (String, String)> {
    ["cpu", "memory"].into_iter().flat_map(move |resource| {
        fields.iter().map(move |(path, key)| (path.replace("R/", &format!("{resource}/")), key.replace('R', resource)))
    })
}

fn items<'a>(spec: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    spec.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

fn take(parent: &mut Value, path: &str) -> Option<String> {
    let field = parent.pointer_mut(&format!("/{path}"))?;
    let value = scalar(field)?;
    *field = Value::Null;
    (!value.is_empty()).then_some(value)
}

fn scalar(value: &Value) -> Option<String> {
    text(value).or_else(|| value.as_bool().map(|on| on.to_string()))
}

fn remaining(path: &str, value: &Value) -> Vec<String> {
    let below = |key: &dyn std::fmt::Display, child| remaining(&format!("{path}.{key}"), child);
    match value {
        Value::Null => Vec::new(),
        Value::Object(fields) => fields.iter().flat_map(|(key, field)| below(key, field)).collect(),
        Value::Array(items) => items.iter().enumerate().flat_map(|(index, item)| below(&index, item)).collect(),
        _ => vec![path.into()],
    }
}
