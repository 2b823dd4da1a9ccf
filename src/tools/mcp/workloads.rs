//! The tools for workloads.

use crate::tools::views::summary::Reader;
use anyhow::{anyhow, ensure};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::paging::Paging;
use super::session::{Session, ToolOutput};
use crate::api::policy::Mode;
use crate::api::sizing::{RECOMMENDATION_READY, Sizing};
use crate::model::history::Track;
use crate::model::is_dns_label;
use crate::model::resources::{ByResource, GIB};
use crate::model::workload::WorkloadId;
use crate::reconcile::fleet_summary::Footprint;
use crate::settings::{Method, PAUSE, values};
use crate::tools::inspect::pods::list_pods;
use crate::tools::inspect::sizings;
use crate::tools::sizing_state::{ApprovalState, SizingState};
use crate::tools::views::explanation::Explanation;
use crate::tools::views::fleet::{Filter, FleetRow, MeanUsage, Prices};

#[derive(Deserialize, JsonSchema)]
pub struct Listing {
    #[serde(flatten)]
    filter: Filter,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Deserialize, JsonSchema)]
pub struct WorkloadArguments {
    namespace: String,
    /// Such as Deployment.
    kind: String,
    name: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Detail {
    #[serde(flatten)]
    workload: WorkloadArguments,
    /// Whether resources are of one Pod or of all replicas.
    #[serde(default)]
    scope: ResourceScope,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ResourceScope {
    #[default]
    Pod,
    Workload,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename = "Metrics")]
pub struct MetricsQuery {
    #[serde(flatten)]
    workload: WorkloadArguments,
    metric: RuntimeMetric,
    /// How far back to look. Defaults to 24.
    #[schemars(range(min = 1, max = 360))]
    hours: Option<u16>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum RuntimeMetric {
    Jvm,
    Pressure,
}

pub async fn list(session: &Session, Listing { filter, paging }: Listing) -> anyhow::Result<ToolOutput> {
    let snapshot = session.fleet.snapshot().await?;
    let prices = Prices::default();
    let rows = filter.pick(&snapshot.rows, prices);
    let data = paging.page(
        &filter,
        &rows,
        |row| row.rank(filter.sort, prices),
        |row| summary(row, ResourceScope::Workload),
    )?;
    let limit = session.inspector.out_of_scope(filter.namespace.as_deref());
    Ok(ToolOutput { data, warnings: snapshot.warnings.into_iter().chain(limit).collect() })
}

async fn find(
    session: &Session,
    WorkloadArguments { namespace, kind, name }: WorkloadArguments,
) -> anyhow::Result<Sizing> {
    ensure!(is_dns_label(&namespace), "namespace is {namespace:.100?}; take one from list_workloads");
    let workload = sizings::target(&format!("{kind}/{name}"));
    let workload =
        workload.map_err(|_| anyhow!("there is no {kind:.100?} named {name:.100?}; take both from list_workloads"))?;
    session.inspector.sizing(&WorkloadId { namespace, workload }).await
}

pub async fn detail(session: &Session, Detail { workload, scope }: Detail) -> anyhow::Result<ToolOutput> {
    let sizing = find(session, workload).await?;
    let id = sizing.id();
    let status = sizing.status.clone().unwrap_or_default();
    let (pods, history) = tokio::join!(list_pods(&session.inspector, &id, &status), session.inspector.history(&id));
    let warnings = [pods.as_ref().err(), history.as_ref().err()]
        .into_iter()
        .flatten()
        .map(|error| format!("{error:#}"))
        .chain(session.fleet.state_warnings().await)
        .collect();
    let history = history.ok().flatten();
    let used = history.as_ref().map(|(history, saved_at)| MeanUsage::from_history(history, *saved_at));
    let mut row = FleetRow::new(&sizing, used.as_ref(), Timestamp::now());
    if scope == ResourceScope::Pod {
        (row.footprint, row.used) = (Footprint::per_pod(&status), used.and_then(|used| used.per_pod(&status)));
    }

    let is_recommended = status.condition(RECOMMENDATION_READY).is_some_and(|ready| ready.status == "True");
    let is_updating = status.pods.as_ref().is_some_and(|pods| pods.at_target < pods.total);
    let ready = pods.as_ref().ok().map(|pods| pods.iter().filter(|pod| pod.ready).count());
    let is_closed = SizingState::from_status(&status).approval == Some(ApprovalState::WindowClosed);
    let is_deleting = sizing.metadata.deletion_timestamp.is_some();
    let explanation =
        Explanation::new(sizing, &history.unzip().0.unwrap_or_default(), Reader::Terminal, Timestamp::now());
    let value = |key: &str| explanation.setting(key).map(|setting| setting.value.clone());
    let is_own = |key: &str| explanation.setting(key).is_some_and(|setting| setting.source == "workload");
    let is_on = |key: &str| value(key).is_some_and(|value| values::switch(&value) == Ok(true));
    let limit_policies = ByResource::from_fn(|resource| {
        let [policy, ratio] = ["optimization-policy", "limits.limit-request-ratio"]
            .map(|key| value(&format!("containers.{resource}.{key}")));
        json!({"policy": policy, "ratio": ratio})
    });
    let optimization_state = if is_deleting {
        "Deleting"
    } else if is_updating {
        "Updating"
    } else if is_recommended {
        "Ready"
    } else {
        "Recommending"
    };
    let update_mode = match value("apply.method").and_then(|method| values::method(&method).ok()) {
        _ if is_closed || !is_on("auto-deploy") => Mode::Off,
        Some(Method::Deferred) => Mode::OnCreate,
        Some(Method::Recreate | Method::Patch) => Mode::Recreate,
        _ => Mode::InPlace,
    };
    let mut data = summary(&row, scope);
    let details = json!({
        "scope": scope,
        "workloadState": ready.map(|ready| if ready >= status.replicas.unwrap_or(0) as usize { "Ready" } else { "NotReady" }),
        "optimizationState": optimization_state,
        "optimizedReplicas": status.pods.as_ref().map_or(0, |pods| pods.at_target),
        "updateMode": update_mode.to_string(),
        "applyMethod": value("apply.method"),
        "autoDeploy": is_on("auto-deploy"),
        "proactiveUpdateDisabled": is_on(PAUSE),
        "proactiveUpdateDisabledOverriddenByAnnotation": is_own(PAUSE),
        "recommendationPolicyName": status.recommender.as_ref().map(|recommender| recommender.policy.clone()).or(value("recommendation-policy").filter(|name| name != "none")),
        "recommendationPolicyOverriddenByAnnotation": is_own("recommendation-policy"),
        "recommendationPolicyOverriddenByConsole": false,
        "limitPolicies": limit_policies,
        "workloadRuntimeProfile": status.runtime_profile,
        "javaInfo": (!status.jvm_heap_baselines.is_empty()).then(|| json!({"heapBaselines": status.jvm_heap_baselines})),
        "pods": pods.ok().map(|pods| pods.into_iter().take(100).collect::<Vec<_>>()),
        "conditions": status.conditions,
        "explanation": explanation,
    });
    details.as_object().into_iter().flatten().for_each(|(key, value)| data[key] = value.clone());
    Ok(ToolOutput { data, warnings })
}

pub async fn activity(session: &Session, workload: WorkloadArguments) -> anyhow::Result<ToolOutput> {
    let history =
        Explanation::new(find(session, workload).await?, &Default::default(), Reader::Terminal, Timestamp::now())
            .history();
    let items: Value = history.into_iter().map(|(time, message)| json!({"time": time, "message": message})).collect();
    Ok(ToolOutput { data: json!({"items": items}), warnings: session.fleet.state_warnings().await })
}

pub async fn metrics(
    session: &Session,
    MetricsQuery { workload, metric, hours }: MetricsQuery,
) -> anyhow::Result<ToolOutput> {
    let hours = hours.unwrap_or(24);
    ensure!((1..=360).contains(&hours), "hours is {hours}; give 1 to 360, since snug keeps 15 days");
    let (history, saved) = session.inspector.history(&find(session, workload).await?.id()).await?.unzip();
    let tracks: &[(&str, Track, &str, f64)] = match metric {
        RuntimeMetric::Jvm => &[
            ("heapUsedPeak", Track::HeapPeak, "GiB", GIB),
            ("heapUsedLow", Track::HeapLow, "GiB", GIB),
            ("heapLive", Track::HeapLive, "GiB", GIB),
            ("nonHeap", Track::NonHeap, "GiB", GIB),
        ],
        RuntimeMetric::Pressure => &[
            ("nodeCpuPressure", Track::Pressure, "percent", 1.0),
            ("cpuThrottled", Track::Throttle, "percent", 0.01),
            ("memoryPressure", Track::MemoryStall, "percent", 1.0),
            ("ioPressure", Track::IoStall, "percent", 1.0),
        ],
    };
    let since = Timestamp::now().as_second() - i64::from(hours) * 3600;
    let mut series = Vec::new();
    for ((container, history), (name, track, unit, size)) in
        history.iter().flatten().flat_map(|one| tracks.iter().map(move |track| (one, track)))
    {
        let samples = history.samples(*track).filter(|(at, _)| at + track.seconds() > since);
        let points: Vec<_> = samples.map(|(at, value)| json!({"time": Timestamp::from_second(at).ok(), "value": (value / size * 1000.0).round() / 1000.0})).collect();
        if points.is_empty() {
            continue;
        }
        series.push(json!({"container": container, "name": name, "unit": unit, "stepSeconds": track.seconds(), "points": points}));
    }
    let warnings = [
        (saved.is_none(), "snug has saved no usage of this workload yet"),
        (metric == RuntimeMetric::Jvm, "snug does not collect the duration of garbage collections"),
        (
            saved.is_some() && series.is_empty(),
            "no such samples are stored for this period, which does not mean zero; with history.store set to \
             prometheus, ask Prometheus",
        ),
    ];
    let warnings = warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.into()).collect();
    Ok(ToolOutput { data: json!({"series": series, "savedAt": saved}), warnings })
}

fn summary(row @ FleetRow { footprint, .. }: &FleetRow, scope: ResourceScope) -> Value {
    // A Job has no number of replicas to multiply by.
    let is_known = scope == ResourceScope::Pod || row.replicas.is_some();
    let amounts = |total: ByResource<f64>| {
        is_known.then(
            || json!({"cpuCores": (total.cpu * 1000.0).round() / 1000.0, "memoryBytes": total.memory.round() as i64}),
        )
    };
    let delta = ByResource::from_fn(|resource| footprint.recommended[resource] - footprint.baseline[resource]);
    json!({
        "namespace": row.id.namespace,
        "kind": row.id.workload.kind,
        "name": row.id.workload.name,
        "state": row.phase,
        "reason": row.reason,
        "troubles": row.problems.iter().map(|(problem, message)| json!({"trouble": problem, "message": message})).collect::<Value>(),
        "autoscalingPolicyName": row.policy,
        "replicas": row.replicas,
        "originalResources": amounts(footprint.baseline),
        "currentResources": amounts(footprint.requested),
        "recommendedResources": row.is_recommended.then(|| amounts(footprint.recommended)),
        "resourcesDelta": row.is_recommended.then(|| amounts(delta)),
        "usedResources": row.used.map(amounts),
    })
}
