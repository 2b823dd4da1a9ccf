//! Checks that snug is installed and working: its CRDs, its leader and its settings.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::check::{CheckResult, first_few};
use crate::api::keys::{APPLIER, CLUSTER_DEFAULTS, RECOMMENDER};
use crate::cluster::{CallError, call, discovery};
use crate::tools::inspect::Inspector;
use crate::tools::views::checkup::Health::{Failed, Ok as Passed, Warning};

/// A leader renews its Lease more often than this.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(5);
const LEASE_POLL_INTERVAL: Duration = Duration::from_millis(200);

pub async fn crds(inspector @ Inspector { client, .. }: &Inspector) -> CheckResult {
    const FIX: &str = "snug crds | kubectl apply --server-side --force-conflicts -f -";
    let served = inspector.kinds().await?;
    let mut missing = Vec::new();
    let mut outdated = Vec::new();
    for ours in crate::api::crds() {
        let api = Api::<CustomResourceDefinition>::all(client.clone());
        let name = ours.name_any();
        if !served.contains(&ours.spec.names.plural) {
            missing.push(name);
            continue;
        }
        let schema = |crd: &CustomResourceDefinition| json!(crd.spec.versions)[0]["schema"]["openAPIV3Schema"].take();
        match call("read a CRD", api.get(&name)).await {
            Err(error) if error.is_forbidden() => {}
            stored => outdated.extend(lacks_a_field(&schema(&stored?), &schema(&ours)).then_some(name)),
        }
    }
    Ok(match (&missing[..], &outdated[..]) {
        ([], []) => Passed.because("every CRD is installed"),
        ([], _) => Failed
            .because(format!("these CRDs lack fields that this release writes: {}", first_few(&outdated)))
            .fix(FIX),
        // Helm refuses to take over CRDs that kubectl has made.
        _ if served.is_empty() => Failed
            .because(format!("these CRDs are missing: {}", first_few(&missing)))
            .fix("install snug, with its chart or its install.yaml, which has the CRDs too"),
        _ => Failed.because(format!("these CRDs are missing: {}", first_few(&missing))).fix(FIX),
    })
}

/// Whether the stored schema lacks a field of ours, which the API server would drop from what snug writes.
fn lacks_a_field(stored: &Value, ours: &Value) -> bool {
    let fields =
        ours["properties"].as_object().into_iter().flatten().map(|(name, ours)| (&stored["properties"][name], ours));
    let mut inner = fields.chain(["items", "additionalProperties"].map(|key| (&stored[key], &ours[key])));
    inner.any(|(stored, ours)| ours.is_object() && (stored.is_null() || lacks_a_field(stored, ours)))
}

/// Watches for a renewal, since this machine's clock may differ from the leader's.
pub async fn leader(inspector @ Inspector { client, own_namespace, .. }: &Inspector) -> CheckResult {
    let api = Api::<Lease>::namespaced(client.clone(), own_namespace);
    let is_split = inspector.deployments().await.unwrap_or_default().iter().any(|one| one.name_any() == RECOMMENDER);
    let mut holders = Vec::new();
    for name in [APPLIER].into_iter().chain(is_split.then_some(RECOMMENDER)) {
        let read = async || {
            let lease = call("read the Lease, which shows whether snug runs", api.get_opt(name)).await?;
            Ok::<_, CallError>(lease.and_then(|lease| lease.spec))
        };
        let first = read().await?;
        let deadline = Instant::now() + RENEWAL_TIMEOUT;
        let mut latest = first.clone();
        while latest == first && first.is_some() && Instant::now() < deadline {
            sleep(LEASE_POLL_INTERVAL).await;
            latest = read().await?;
        }
        let was_renewed = latest != first;
        let holder = if was_renewed { latest.and_then(|spec| spec.holder_identity) } else { None };
        let Some(holder) = holder.filter(|holder| !holder.is_empty()) else {
            let fix = format!("see why with kubectl -n {own_namespace} logs -l app.kubernetes.io/name=snug");
            return Ok(Failed
                .because(format!(
                    "no replica renews the Lease {name}, so that part of snug has no leader and does no work"
                ))
                .fix(fix));
        };
        holders.push(format!("{holder} holds {name}"));
    }
    Ok(Passed.because(holders.join(", and ")))
}

pub async fn resize(inspector: &Inspector) -> CheckResult {
    let support = discovery::resize_support(&inspector.client).await?;
    if support.can_resize() {
        return Ok(Passed.because(format!("Kubernetes 1.{} resizes Pods in place", support.minor)));
    }
    let problem =
        format!("this Kubernetes 1.{} cannot resize Pods, so the default method sizes only new ones", support.minor);
    let fix =
        "upgrade to 1.33 or later with InPlacePodVerticalScaling on, or choose an apply.method that replaces Pods";
    Ok(Failed.because(problem).fix(fix))
}

pub async fn switch(inspector: &Inspector) -> CheckResult {
    Ok(match inspector.switch().await? {
        Some(off) => Warning.because(off.to_string()).fix("snug on"),
        None => Passed.because("snug is on"),
    })
}

pub async fn settings(inspector @ Inspector { own_namespace, .. }: &Inspector) -> CheckResult {
    let config = inspector.config().await?;
    let fix = format!("correct the chart's values, or ConfigMap {CLUSTER_DEFAULTS} in {own_namespace}");
    Ok(match (config.defaults.problems().next(), config.defaults.warnings.first()) {
        (Some(problem), _) => {
            Failed.because(format!("snug starts no change to any workload until this is corrected: {problem}")).fix(fix)
        }
        _ if !config.settings.enabled => {
            Warning.because("enableWorkloadAutoscaler is false, so snug changes nothing").fix(fix)
        }
        (_, Some(warning)) => Warning.because(&warning.message).fix(fix),
        _ => Passed.because("the cluster's settings are usable"),
    })
}
