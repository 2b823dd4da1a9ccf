//! The leader's work that belongs to no one workload.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, Patch, Preconditions};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::backend::WriteError;
use super::executor::BoundedWriter;
use super::kubernetes::Kubernetes;
use super::repeats::Intent;
use crate::api::keys::{CLUSTER_DEFAULTS, NEW_WORKLOADS_SINCE};
use crate::api::policy::PolicyStatus;
use crate::cluster::patch_params;
use crate::cluster::raw::Raw;
use crate::formats::kubernetes::running::read_preemption;
use crate::index::Kind;
use crate::model::time::earliest;
use crate::reconcile::cluster_scoped::{self, ClusterWrite};

/// Policies' statuses take a look at every workload, so a busy cluster must not set their pace.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// The pause is also this many times as long as that look took.
const REST_PER_LOOK: u32 = 100;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const MAX_INTERVAL: Duration = Duration::from_secs(60);

pub async fn run(backend: &Kubernetes<'_>) {
    let repeats = Mutex::default();
    loop {
        let change = backend.store.change();
        let now = Timestamp::now();
        let due = cluster_scoped::writes(&backend.store.index(), now);
        let pause = MIN_INTERVAL.max(Timestamp::now().duration_since(now).unsigned_abs() * REST_PER_LOOK);
        let mut writer = BoundedWriter::new(backend, &repeats, "", None);
        for write in &due {
            log_failure(writer.send(intent(write), carry_out(backend, write)).await.map(drop));
        }
        sleep(pause.min(LONGEST_PAUSE)).await;
        let edge = earliest(cluster_scoped::next_edge(&backend.store.index(), now), writer.retry_at);
        let wait =
            edge.map_or(MAX_INTERVAL, |edge| edge.duration_since(Timestamp::now()).try_into().unwrap_or_default());
        let _ = timeout(wait.min(MAX_INTERVAL), change).await;
    }
}

fn intent(write: &ClusterWrite) -> Intent {
    match write {
        ClusterWrite::PolicyStatus { name, uid, status, .. } => {
            let says = json!(PolicyStatus { conditions: Vec::new(), ..status.clone() }).to_string();
            Intent::new(format!("the status of AutoscalingPolicy {name}"), (uid, says))
        }
        ClusterWrite::NewWorkloadsSince { since, .. } => {
            Intent::new(format!("ConfigMap {CLUSTER_DEFAULTS}"), since.is_some())
        }
    }
}

async fn carry_out(backend: &Kubernetes<'_>, write: &ClusterWrite) -> Result<(), WriteError> {
    match write {
        ClusterWrite::PolicyStatus { name, resource_version, status, .. } => {
            let patch = Patch::Merge(json!({"metadata": {"resourceVersion": resource_version}, "status": status}));
            let api = Raw::api(backend.client, &Kind::AutoscalingPolicy, None);
            backend.send("update a policy's status", api.patch_status(name, &patch_params(), &patch)).await.map(drop)
        }
        ClusterWrite::NewWorkloadsSince { resource_version, since } => {
            let metadata = json!({"resourceVersion": resource_version, "annotations": {NEW_WORKLOADS_SINCE: since}});
            let api =
                Raw::api(backend.client, &Kind::ClusterConfig, Some(&backend.store.index().cluster.own_namespace));
            let patch = Patch::Merge(json!({"metadata": metadata}));
            backend
                .send("annotate cluster-defaults", api.patch(CLUSTER_DEFAULTS, &patch_params(), &patch))
                .await
                .map(drop)
        }
    }
}

/// Deletes preempted Pods. The store holds few finished Pods, so this lists them.
pub async fn clean_up(backend: &Kubernetes<'_>) {
    loop {
        backend.store.until(|| cluster_scoped::cleans_up(&backend.store.index()).then_some(())).await;
        log_failure(delete_preempted(backend).await);
        let ttl = backend.store.index().cluster.config.settings.preempted_pod_ttl.unsigned_abs();
        sleep(ttl.clamp(MIN_INTERVAL, MAX_INTERVAL)).await;
    }
}

async fn delete_preempted(backend: &Kubernetes<'_>) -> Result<(), WriteError> {
    let failed = ListParams::default().fields("status.phase=Failed").limit(500);
    let mut due = Vec::new();
    let consider = |pod: Raw| {
        let Some((uid, preempted)) = read_preemption(pod.json()) else { return };
        let key = pod.key();
        if cluster_scoped::is_due_for_clean_up(&backend.store.index(), &key.namespace, preempted, Timestamp::now()) {
            due.push((key, uid));
        }
    };
    Raw::each(&Raw::api(backend.client, &Kind::Pod, None), "list failed Pods", failed, consider).await?;
    for (key, uid) in due {
        let only = DeleteParams::default().preconditions(Preconditions { uid: Some(uid), resource_version: None });
        let api = Raw::api(backend.client, &Kind::Pod, Some(&key.namespace));
        let deleted = backend.send("delete a preempted Pod", api.delete(&key.name, &only)).await;
        log_failure(deleted.map(|_| info!(namespace = key.namespace, pod = key.name, "deleted a preempted Pod")));
    }
    Ok(())
}

fn log_failure(outcome: Result<(), WriteError>) {
    if let Err(WriteError::Call(error)) = outcome
        && !error.is_race()
    {
        warn!(error = error.to_string(), "a cluster-scoped write failed");
    }
}
