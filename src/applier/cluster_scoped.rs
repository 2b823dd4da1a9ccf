//! The leader's work that belongs to no one workload.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, Patch, Preconditions};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::writer::{WriteError, Writer};
use crate::api::keys::{CLUSTER_DEFAULTS, NEW_WORKLOADS_SINCE};
use crate::cluster::patch_params;
use crate::cluster::raw::Raw;
use crate::formats::kubernetes::running::read_preemption;
use crate::index::Kind;
use crate::reconcile::cluster_scoped::{self, ClusterWrite};

/// Chores look at every workload, so a busy cluster must not set their pace.
const REST: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub async fn keep_up(writer: &Writer<'_>) {
    loop {
        let (change, now) = (writer.store.change(), Timestamp::now());
        let due = cluster_scoped::chores(&writer.store.index(), now);
        for chore in &due {
            report(do_chore(writer, chore).await);
        }
        sleep(REST).await;
        let edge = cluster_scoped::next_edge(&writer.store.index(), now);
        let wait =
            edge.map_or(LONGEST_WAIT, |edge| edge.duration_since(Timestamp::now()).try_into().unwrap_or_default());
        let _ = timeout(wait.min(LONGEST_WAIT), change).await;
    }
}

async fn do_chore(writer: &Writer<'_>, chore: &ClusterWrite) -> Result<(), WriteError> {
    match chore {
        ClusterWrite::PolicyStatus { name, resource_version, status } => {
            let patch = Patch::Merge(json!({"metadata": {"resourceVersion": resource_version}, "status": status}));
            let api = Raw::api(writer.client, &Kind::AutoscalingPolicy, None);
            writer.write("update a policy's status", api.patch_status(name, &patch_params(), &patch)).await.map(drop)
        }
        ClusterWrite::Stamp { resource_version, since } => {
            let metadata = json!({"resourceVersion": resource_version, "annotations": {NEW_WORKLOADS_SINCE: since}});
            let api = Raw::api(writer.client, &Kind::ClusterConfig, Some(&writer.store.index().cluster.own_namespace));
            let patch = Patch::Merge(json!({"metadata": metadata}));
            writer
                .write("annotate cluster-defaults", api.patch(CLUSTER_DEFAULTS, &patch_params(), &patch))
                .await
                .map(drop)
        }
    }
}

/// Deletes preempted Pods. The store holds few finished Pods, so this lists them.
pub async fn clean_up(writer: &Writer<'_>) {
    loop {
        writer.store.until(|| cluster_scoped::cleans_up(&writer.store.index()).then_some(())).await;
        report(delete_preempted(writer).await);
        let ttl = writer.store.index().cluster.config.settings.preempted_pod_ttl.unsigned_abs();
        sleep(ttl.clamp(REST, LONGEST_WAIT)).await;
    }
}

async fn delete_preempted(writer: &Writer<'_>) -> Result<(), WriteError> {
    let (failed, mut due) = (ListParams::default().fields("status.phase=Failed").limit(500), Vec::new());
    let consider = |pod: Raw| {
        let (key, Some((uid, preempted))) = (pod.key(), read_preemption(pod.json())) else { return };
        if cluster_scoped::is_due_for_clean_up(&writer.store.index(), &key.namespace, preempted, Timestamp::now()) {
            due.push((key, uid));
        }
    };
    Raw::each(&Raw::api(writer.client, &Kind::Pod, None), "list failed Pods", failed, consider).await?;
    for (key, uid) in due {
        let only = DeleteParams::default().preconditions(Preconditions { uid: Some(uid), resource_version: None });
        let api = Raw::api(writer.client, &Kind::Pod, Some(&key.namespace));
        writer.write("delete a preempted Pod", api.delete(&key.name, &only)).await?;
        info!(namespace = key.namespace, pod = key.name, "deleted a preempted Pod");
    }
    Ok(())
}

fn report(outcome: Result<(), WriteError>) {
    if let Err(WriteError::Call(error)) = outcome
        && !error.is_race()
    {
        warn!(error = error.to_string(), "a chore failed");
    }
}
