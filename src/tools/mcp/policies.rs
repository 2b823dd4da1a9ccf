//! The tools for the cluster's settings and its policies.

use std::collections::BTreeMap;

use anyhow::Context;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::paging::Paging;
use super::session::ToolOutput;
use crate::index::Kind;
use crate::settings::cluster::ClusterSettings;
use crate::settings::recommendation_policy::{PRESETS, RecommendationPolicy};
use crate::tools::inspect::Inspector;
use crate::tools::views::policies::{PolicyOutline, preset_spec};

#[derive(JsonSchema)]
pub struct Nothing {}

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Listing {
    /// Part of a name.
    search: Option<String>,
    #[serde(flatten)]
    paging: Paging,
}

pub async fn configuration(inspector: &Inspector) -> anyhow::Result<ToolOutput> {
    let (config, deployments, is_installed) =
        tokio::join!(inspector.config(), inspector.deployments(), inspector.kinds());
    let mut data = json!({
        "allowWorkloadAutoscaler": true,
        "enableWorkloadActivity": true,
        "workloadAutoscalerInstalled": !is_installed?.is_empty(),
    });
    let mut warnings = Vec::new();
    match config {
        Ok(config) => {
            json_patch::merge(&mut data, &switches(&config.settings));
            let defaults = config.defaults.entries.iter().map(|entry| (entry.key, entry.value.as_str()));
            data["clusterDefaults"] = defaults.collect();
            warnings.extend(config.defaults.problems());
        }
        Err(error) => warnings.push(error.to_string()),
    }
    let version = deployments.iter().flatten().find_map(|one| one.labels().get("app.kubernetes.io/version"));
    data["workloadAutoscalerVersion"] = version.map_or("", String::as_str).into();
    warnings.extend(version.is_none().then(|| "the version is unknown: no Deployment of snug could be read".into()));
    Ok(ToolOutput { data: json!({"configuration": data}), warnings })
}

/// Returns the policies by name, and any warnings. A stored object replaces the preset of the same name.
async fn recommendation_policies(inspector: &Inspector) -> anyhow::Result<(BTreeMap<String, Value>, Vec<String>)> {
    let presets = PRESETS.map(|name| (name.into(), json!({"name": name, "builtIn": true, "spec": preset_spec(name)})));
    let (objects, warnings) = match inspector.objects(&Kind::RecommendationPolicy).await {
        Err(error) if error.is_forbidden() => (Vec::new(), vec![format!("only presets are given: {error}")]),
        listed => (listed?, Vec::new()),
    };
    let written = objects.iter().filter_map(|object| {
        let name = object["metadata"]["name"].as_str()?;
        let problem = RecommendationPolicy::read(&object.to_string()).err();
        Some((
            name.into(),
            json!({"name": name, "builtIn": false, "spec": object["spec"], "problems": Vec::from_iter(problem)}),
        ))
    });
    Ok((presets.into_iter().chain(written).collect(), warnings))
}

pub async fn list_recommendation_policies(inspector: &Inspector, listing: Listing) -> anyhow::Result<ToolOutput> {
    let (all, warnings) = recommendation_policies(inspector).await?;
    let summaries = all.into_iter().map(|(name, one)| {
            let spec = &one["spec"];
            (name, json!({"name": one["name"], "builtIn": one["builtIn"], "source": spec["source"], "strategyType": spec["strategyType"]}))
        });
    // The tag is hashed into each cursor, so a new one would void the cursors that clients hold.
    Ok(ToolOutput { data: listing.page("recipes", summaries)?, warnings })
}

pub async fn get_recommendation_policy(inspector: &Inspector, Named { name }: Named) -> anyhow::Result<ToolOutput> {
    let (mut all, warnings) = recommendation_policies(inspector).await?;
    let data =
        all.remove(&name).with_context(|| format!("there is no {name:.100?}; see list_recommendation_policies"))?;
    Ok(ToolOutput { data, warnings })
}

pub async fn list_autoscaling_policies(inspector: &Inspector, listing: Listing) -> anyhow::Result<ToolOutput> {
    let all = inspector.policies().await?.into_iter().map(|(outline, _)| (outline.name.clone(), summary(&outline)));
    Ok(listing.page("policies", all)?.into())
}

pub async fn get_autoscaling_policy(inspector: &Inspector, Named { name }: Named) -> anyhow::Result<ToolOutput> {
    let found = inspector.policies().await?.into_iter().find(|(outline, _)| outline.name == name);
    let (outline, mut object) =
        found.with_context(|| format!("there is no {name:.100?}; see list_autoscaling_policies"))?;
    let is_behind = object["status"]["observedGeneration"] != object["metadata"]["generation"];
    let mut data = summary(&outline);
    (data["spec"], data["status"]) = (object["spec"].take(), object["status"].take());
    Ok(ToolOutput { data, warnings: Vec::from_iter(is_behind.then(|| "its status is of an earlier spec".into())) })
}

impl Listing {
    fn page(&self, tag: &str, all: impl Iterator<Item = (String, Value)>) -> anyhow::Result<Value> {
        let mut all: Vec<_> =
            all.filter(|(name, _)| self.search.as_ref().is_none_or(|part| name.contains(part))).collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        self.paging.page(&(tag, &self.search), &all, |(name, _)| name.clone(), |(_, summary)| summary.clone())
    }
}

/// `enable` is always true, since a policy is enabled by existing.
fn summary(outline: &PolicyOutline) -> Value {
    let mut summary = json!(outline);
    summary["enable"] = true.into();
    summary
}

fn switches(settings: &ClusterSettings) -> Value {
    json!({
        "enableWorkloadAutoscaler": settings.enabled,
        "enableNewWorkloadsProactiveUpdate": settings.auto_deploy_new_workloads,
        "enableInitialOptimizationDataWindowCheck": settings.waits_for_learning,
        "limiterQuotaPerWindow": settings.disruptions.quota,
        "limiterBurst": settings.disruptions.burst,
        "limiterWindowSeconds": settings.disruptions.window_seconds,
        "resizeLimiterQuotaPerWindow": settings.resizes.quota,
        "resizeLimiterBurst": settings.resizes.burst,
        "resizeLimiterWindowSeconds": settings.resizes.window_seconds,
        "enablePreemptedPodGC": settings.cleans_preempted_pods,
        "preemptedPodGCTTL": format!("{:#}", settings.preempted_pod_ttl),
        "cpuPressureThreshold": settings.pressure_percent,
        "largestNode": settings.largest_node,
    })
}
