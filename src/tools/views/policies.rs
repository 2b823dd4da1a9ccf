//! What each policy selects and when, and what the presets stand for.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::policy::{AutoscalingPolicySpec, Mode, PolicyTarget, Scalar};
use crate::model::resources::{ByResource, Resource};
use crate::settings::policy::Policy;
use crate::settings::recommendation_policy::{Measure, RecommendationMethod, RecommendationPolicy, RequestRule};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyOutline {
    pub name: String,
    pub priority: String,
    /// Each of the policy's `targetRefs`, in words.
    pub selects: Vec<String>,
    pub now: WindowOutline,
    pub next: Option<WindowOutline>,
    pub managed_workload_count: Option<usize>,
    pub problems: Vec<String>,
    #[serde(skip)]
    pub spec: AutoscalingPolicySpec,
}

/// A period in one mode. An end is `None` where the schedule gives none.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WindowOutline {
    pub mode: Mode,
    pub increases_only: bool,
    pub from: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl PolicyOutline {
    pub fn new(policy: &Policy, object: &Value, now: Timestamp) -> Self {
        let spec: AutoscalingPolicySpec = serde_json::from_value(object["spec"].clone()).unwrap_or_default();
        let windows = &policy.windows;
        let window = |at, from| WindowOutline {
            mode: windows.mode(at),
            increases_only: windows.holds_decreases(at),
            from,
            until: windows.next_change(at),
        };
        Self {
            name: policy.name.clone(),
            priority: spec.priority.clone().map_or("0".into(), |priority| priority.0),
            selects: spec.target_refs.iter().flatten().map(in_words).collect(),
            now: window(now, None),
            next: windows.next_change(now).map(|from| window(from, Some(from))),
            managed_workload_count: policy.status.managed_workload_count,
            problems: policy.problems.clone(),
            spec,
        }
    }
}

fn in_words(PolicyTarget { kind, name, namespace, label_selector, .. }: &PolicyTarget) -> String {
    let given = |glob: &Option<Scalar>| glob.clone().map(|glob| glob.0).filter(|glob| !glob.is_empty());
    let selector = label_selector.clone().unwrap_or_default();
    let equal = selector.match_labels.into_iter().flatten().map(|(key, value)| format!("{key}={}", value.0));
    let expressions = selector.match_expressions.into_iter().flatten().map(|one| {
        let values: Vec<String> = one.values.into_iter().flatten().map(|value| value.0).collect();
        let (key, values) = (one.key, values.join(" or "));
        match one.operator.to_string().as_str() {
            "In" => format!("{key} is {values}"),
            "NotIn" => format!("{key} is not {values}"),
            "Exists" => format!("{key} is set"),
            "DoesNotExist" => format!("{key} is not set"),
            other => format!("{key} {other} {values}"),
        }
    });
    let labels = equal.chain(expressions).reduce(|a, b| format!("{a}, {b}")).map(|all| format!(", with labels {all}"));
    let name = given(name).map(|name| format!(" named {name}")).unwrap_or_default();
    let namespace =
        given(namespace).map_or("any labelled namespace".into(), |namespace| format!("namespace {namespace}"));
    format!("Each {kind}{name} in {namespace}{}", labels.unwrap_or_default())
}

/// Returns the spec of a RecommendationPolicy that does what the preset does.
pub fn preset_spec(name: &str) -> Option<Value> {
    let RecommendationPolicy { method: RecommendationMethod::Rules(rules), every, .. } =
        RecommendationPolicy::preset(name)?
    else {
        return None;
    };
    let each = |value: &dyn Fn(Resource, RequestRule) -> Value| {
        json!(ByResource::from_fn(|resource| value(resource, rules[resource])))
    };
    let measure = |resource: Resource, measure| match measure {
        Some(Measure::Percent(percent)) => json!(format!("{percent}%")),
        Some(Measure::Amount(amount)) => json!(resource.show(amount)),
        None => Value::Null,
    };
    let mut fields = json!({
        "strategyType": "adaptive",
        "evaluationPeriod": format!("{every:#}"),
        "buffer": each(&|resource, rule| measure(resource, rule.buffer)),
        "limits": {"requestMin": each(&|resource, rule| measure(resource, rule.min))},
    });
    if !rules.cpu.is_adaptive() {
        fields["strategyType"] = "percentile".into();
        fields["strategyPercentile"] = each(&|_, rule| rule.percentile.into());
        fields["historyWindowDuration"] = each(&|_, rule| format!("{:#}", rule.window).into());
    }
    // A merge patch leaves the nulls out.
    let mut spec = json!({});
    json_patch::merge(&mut spec, &fields);
    Some(spec)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{NOW, later, policy};
    use crate::settings::recommendation_policy::PRESETS;

    #[test]
    fn a_presets_spec_reads_back_as_the_preset() {
        for name in PRESETS {
            let object = json!({"metadata": {"name": name}, "spec": preset_spec(name)});
            assert_eq!(
                RecommendationPolicy::read(&object.to_string()).ok(),
                RecommendationPolicy::preset(name),
                "{object}"
            );
        }
    }

    #[test]
    fn a_policy_says_whom_it_selects_and_its_next_window() {
        let targets = "targetRefs: [{apiVersion: apps/v1, kind: Deployment, namespace: 'shop*', labelSelector: {matchLabels: {tier: web}}}]";
        let rules = "{name: day, mode: inplace, increasesOnly: true}, {name: night, mode: inplace, schedule: '0 22 * * *', duration: 4h}";
        let object = policy("nightly", &format!("{targets}, updateSchedule: [{rules}]"));
        let outline = PolicyOutline::new(&Policy::read(&object.to_string()).unwrap(), &object, NOW);
        assert_eq!(outline.selects, ["Each Deployment in namespace shop*, with labels tier=web"]);
        let next = outline.next.unwrap();
        assert_eq!(
            (outline.now.increases_only, next.increases_only, next.from, next.until),
            (true, false, Some(later("14h")), Some(later("18h")))
        );
    }
}
