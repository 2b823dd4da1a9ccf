//! CloudPilot's policies, as manifests or from its management API. Their fields are snug's own.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Imports;
use crate::api::policy::AutoscalingPolicySpec;
use crate::api::recommendation_policy::RecommendationPolicySpec;
use crate::formats::manifests::{drop_nulls, text, unknown_fields};
use crate::settings::policy::Policy;
use crate::settings::recommendation_policy::RecommendationPolicy;
use crate::settings::values::switch;

/// Fields that the API server takes only as a string, a boolean or a number.
const FACTORS: [&str; 3] = ["multiplier", "autoHeadroom", "resourceMultipliers"];
const SWITCHES: [&str; 4] = ["keepLimit", "removeLimit", "enabled", "disableRuntimeOptimization"];
const NUMBERS: [&str; 2] = ["priority", "strategyPercentile"];

impl Imports {
    pub fn add_cloudpilot(&mut self, entry: &Value) -> Result<(), String> {
        let before = (self.policies.len(), self.notes.len());
        self.add_within(entry)?;
        if before == (self.policies.len(), self.notes.len()) {
            return Err("it has no policy; give manifests, or objects with a name and a spec".into());
        }
        Ok(())
    }

    /// The management API wraps policies in lists and envelopes.
    fn add_within(&mut self, value: &Value) -> Result<(), String> {
        match (text(&value["metadata"]["name"]).or(text(&value["name"])), value) {
            (Some(name), _) if value["spec"].is_object() => self.add_one(&name, value),
            (_, Value::Array(items)) => items.iter().try_for_each(|item| self.add_within(item)),
            (_, Value::Object(fields)) => fields.values().try_for_each(|field| self.add_within(field)),
            _ => Ok(()),
        }
    }

    fn add_one(&mut self, name: &str, entry: &Value) -> Result<(), String> {
        let mut spec = entry["spec"].clone();
        tidy(&mut spec, &[]);
        drop_nulls(&mut spec);
        let implied = if spec.get("strategyType").is_some() { "RecommendationPolicy" } else { "AutoscalingPolicy" };
        let kind = entry["kind"].as_str().unwrap_or(implied);
        let mut note = |why: String| self.notes.push(format!("{kind} {name}: {why}"));
        let as_object = |spec: &Value| json!({"metadata": {"name": name}, "spec": spec}).to_string();
        let checked = match kind {
            _ if switch(entry["enable"].to_string().trim_matches('"')) == Ok(false) => {
                note("it is skipped, because it is not enabled".into());
                return Ok(());
            }
            "RecommendationPolicy" => {
                remove_unknown::<RecommendationPolicySpec>(&mut spec, &mut note);
                RecommendationPolicy::read(&as_object(&spec)).map(|policy| policy.warnings)
            }
            "AutoscalingPolicy" => {
                remove_unknown::<AutoscalingPolicySpec>(&mut spec, &mut note);
                let policy = Policy::read(&as_object(&spec))?;
                let warnings = policy.layer.warnings.into_iter().map(|warning| warning.message).collect();
                if policy.problems.is_empty() { Ok(warnings) } else { Err(policy.problems.join(". ")) }
            }
            _ => {
                note("it is skipped, because it is no policy".into());
                return Ok(());
            }
        };
        checked.map_err(|problem| format!("{kind} {name}: {problem}"))?.into_iter().for_each(note);
        self.add_policy(kind, name, spec);
        Ok(())
    }
}

/// Takes an empty string as a field that was left out, and gives each scalar the type that it has in the CRD.
fn tidy(value: &mut Value, path: &[&str]) {
    let is_in =
        |names: &[&str]| path.iter().rev().take(2).any(|key| names.contains(key)) && !path.contains(&"labelSelector");
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| tidy(field, &[path, &[key]].concat())),
        Value::Array(items) => items.iter_mut().for_each(|item| tidy(item, path)),
        Value::String(text) if text.is_empty() && !path.contains(&"labelSelector") => *value = Value::Null,
        Value::String(text)
            if is_in(&SWITCHES)
                && let Ok(on) = switch(text) =>
        {
            *value = on.into()
        }
        Value::String(text)
            if is_in(&NUMBERS)
                && let Ok(number) = text.parse::<i32>() =>
        {
            *value = number.into()
        }
        Value::Number(number) if is_in(&FACTORS) => *value = number.to_string().into(),
        _ => {}
    }
}

fn remove_unknown<Spec: DeserializeOwned>(spec: &mut Value, note: &mut impl FnMut(String)) {
    for path in unknown_fields::<Spec>(spec) {
        let (parent, key) = path
            .rsplit_once('.')
            .map_or((String::new(), path.as_str()), |(parent, key)| (format!("/{parent}").replace('.', "/"), key));
        spec.pointer_mut(&parent).and_then(Value::as_object_mut).and_then(|fields| fields.remove(key));
        note(format!("spec.{path} is left out, because snug has no such field"));
    }
}
