//! Other projects' workloads: Argo Rollouts, Knative Services, and controllers that snug knows only by name.

use jiff::Timestamp;
use serde::Deserialize;

use super::knative;
use super::scalers::TargetRef;
use super::workload_parts::{ARGO_REVISION, Count, LabelSelector, RollingUpdate, Template};
use super::{Metadata, Object, Text, parse};
use crate::model::updates::Updates;
use crate::model::workload::{Workload, WorkloadKind};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Templated<'a> {
    #[serde(borrow)]
    template: Template<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Replicated {
    replicas: Option<Count>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RolloutSpec<'a> {
    replicas: Option<Count>,
    #[serde(borrow)]
    selector: Option<LabelSelector<'a>>,
    workload_ref: Option<TargetRef>,
    strategy: RolloutStrategy<'a>,
    paused: Text<'a>,
    min_ready_seconds: Option<Count>,
    restart_at: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RolloutStrategy<'a> {
    #[serde(borrow)]
    canary: Option<RollingUpdate<'a>>,
    blue_green: Option<RollingUpdate<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RolloutStatus<'a> {
    #[serde(borrow)]
    observed_generation: Text<'a>,
    replicas: u32,
    updated_replicas: u32,
    current_pod_hash: Text<'a>,
    #[serde(rename = "stableRS")]
    stable_hash: Text<'a>,
    restarted_at: Option<Timestamp>,
    abort: bool,
}

pub fn read<'a>(kind: &WorkloadKind, json: &'a str) -> Result<(Metadata<'a>, Workload), String> {
    let metadata = parse::<Object<'_>>(json)?.metadata;
    let template = parse::<Object<'_, Templated<'_>>>(json).map(|object| object.spec.unwrap_or_default().template);
    let workload = match kind {
        WorkloadKind::Rollout => read_rollout(json, &metadata, template)?,
        WorkloadKind::Service => read_service(&metadata, &template?),
        // A custom kind's fields may mean anything, so those that do not read like a Deployment's are ignored.
        _ => {
            let replicas = parse::<Object<'_, Replicated>>(json).ok().and_then(|object| object.spec?.replicas);
            let workload = template.unwrap_or_default().workload(kind, &metadata);
            Workload { replicas: replicas.map_or(0, |count| count.0), ..workload }
        }
    };
    Ok((metadata, workload))
}

fn read_rollout(
    json: &str,
    metadata: &Metadata<'_>,
    template: Result<Template<'_>, String>,
) -> Result<Workload, String> {
    let Object { spec, status, .. } = parse::<Object<'_, RolloutSpec<'_>, RolloutStatus<'_>>>(json)?;
    let spec = spec.unwrap_or_default();
    let status = status.unwrap_or_default();
    // Beside a `workloadRef`, Argo stores a template whose containers are null.
    let template = if spec.workload_ref.is_some() { Template::default() } else { template? };
    let replicas = spec.replicas.map_or(1, |count| count.0);
    let RolloutStrategy { canary, blue_green } = spec.strategy;
    let is_doubled = blue_green.is_some();
    let steps = canary.or(blue_green).unwrap_or_default().read(&WorkloadKind::Rollout, replicas);
    let (strategy, surge) = steps.map_err(|problem| format!("spec.strategy: {problem}"))?;
    let under_way = status.observed_generation.0.parse().is_ok_and(|observed: i64| observed < metadata.generation)
        || status.current_pod_hash != status.stable_hash
        || status.updated_replicas < status.replicas
        || spec.restart_at.is_some_and(|asked| status.restarted_at.is_none_or(|done| asked > done));
    Ok(Workload {
        template_from: spec.workload_ref.map(|reference| reference.workload()),
        updates: Updates {
            min_ready: Count::seconds(spec.min_ready_seconds),
            strategy,
            paused: spec.paused.0.eq_ignore_ascii_case("true"),
            under_way,
            generation: metadata.generation,
            restarted_at: spec.restart_at.map(|time| time.to_string()),
        },
        selector: spec.selector.unwrap_or_default().into(),
        replicas,
        surge: if is_doubled { replicas } else { surge },
        // After an abort the stable Pods stay, though their revision is not the latest.
        revision: if status.abort { None } else { metadata.annotation(ARGO_REVISION).map(String::from) },
        ..template.workload(&WorkloadKind::Rollout, metadata)
    })
}

fn read_service(metadata: &Metadata<'_>, template: &Template<'_>) -> Workload {
    let mut workload = template.workload(&WorkloadKind::Service, metadata);
    knative::name_containers(&mut workload.template);
    Workload { autoscaling: knative::annotations(&template.metadata), ..workload }
}
