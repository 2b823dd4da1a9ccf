//! A KruizePerformanceProfile, as users install it or as the API returns it.

use serde_json::Value;

use super::members;
use crate::formats::manifests::text;
use crate::formats::promql::Queries;

pub struct KruizeProfile {
    pub name: String,
    pub queries: Queries,
}

/// Reads a profile, or returns `None` if the entry is something else.
pub fn read_profile(entry: &Value) -> Option<KruizeProfile> {
    let variables = entry["slo"].get("function_variables").or(entry.get("function_variables"))?;
    let mut queries = Queries::new();
    for (key, variable) in members(variables) {
        let Some(name) = variable["name"].as_str().or(key) else { continue };
        let functions = queries.entry(name.into()).or_default();
        for (key, function) in members(&variable["aggregation_functions"]) {
            let Some((name, query)) = function["function"].as_str().or(key).zip(function["query"].as_str()) else {
                continue;
            };
            let is_for_old_clusters = function["versions"].as_str().is_some_and(|versions| versions.starts_with('<'));
            if !(is_for_old_clusters && functions.contains_key(name)) {
                functions.insert(name.into(), query.replace(['“', '”'], "\"").replace(['‘', '’'], "'"));
            }
        }
    }
    let name = text(&entry["metadata"]["name"]).or(text(&entry["name"])).unwrap_or("kruize".into());
    Some(KruizeProfile { name, queries })
}
