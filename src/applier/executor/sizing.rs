//! Saves a Sizing's status.

use super::bounded::BoundedWriter;
use crate::api::sizing::{SizingStatus, sizing_name};
use crate::applier::backend::{ApiWrite, Backend, WriteError};
use crate::applier::repeats::{Intent, hash};
use crate::model::workload::WorkloadId;
use crate::reconcile::status::{ExistingSizing, SizingWrite};

/// Returns the Sizing's new resourceVersion, or `None` if the write was held back or refused.
pub async fn save(
    writer: &mut BoundedWriter<'_, impl Backend>,
    id: &WorkloadId,
    sizing: &SizingWrite,
) -> Result<Option<String>, WriteError> {
    let (backend, repeats) = (writer.backend, writer.repeats);
    let uid = &sizing.workload.uid;
    let stored = fingerprint(backend.index().workload(id).and_then(|workload| workload.status()));
    let write = async {
        let outcome = write(backend, &id.namespace, sizing).await;
        if outcome.as_ref().map_or_else(WriteError::is_refusal, |_| true) {
            repeats.lock().note_status(uid, fingerprint(Some(&sizing.status)), backend.now());
        }
        outcome
    };
    let intent = Intent::new(format!("Sizing {}", sizing_name(&id.workload)), uid);
    let is_lost = repeats.lock().is_status_lost(uid, stored);
    if is_lost { writer.send(intent, write).await } else { writer.send_new(intent, write).await }
}

async fn write(backend: &impl Backend, namespace: &str, sizing: &SizingWrite) -> Result<String, WriteError> {
    let SizingWrite { workload, existing, status, .. } = sizing;
    let version = match existing {
        ExistingSizing::Own(version) => version.clone(),
        ExistingSizing::None => backend.write(namespace, ApiWrite::CreateSizing { workload }).await?,
        // Adopting a stale Sizing would hand its target to a workload that it was never approved for.
        ExistingSizing::Stale(resource_version) => {
            backend.write(namespace, ApiWrite::DeleteSizing { workload, resource_version }).await?;
            backend.write(namespace, ApiWrite::CreateSizing { workload }).await?
        }
    };
    backend.write(namespace, ApiWrite::SetSizingStatus { workload, resource_version: &version, status }).await
}

/// Records that the API server refused a disruption, so that users see it and the next try waits.
pub async fn save_refusal(
    writer: &mut BoundedWriter<'_, impl Backend>,
    id: &WorkloadId,
    (sizing, version): (&SizingWrite, &str),
    refusal: &WriteError,
) -> Result<(), WriteError> {
    let mut status = sizing.status.clone();
    if let Some(pending) = status.delivery.as_mut().and_then(|delivery| delivery.pending.as_mut()) {
        pending.refusal = Some(refusal.to_string());
    }
    let write = ApiWrite::SetSizingStatus { workload: &sizing.workload, resource_version: version, status: &status };
    let saved = writer.backend.write(&id.namespace, write).await?;
    writer.repeats.lock().note_status(&sizing.workload.uid, fingerprint(Some(&status)), writer.backend.now());
    writer.backend.await_sizing(id, &saved).await;
    Ok(())
}

/// Hashes the applier's part of a status, as it is stored.
fn fingerprint(status: Option<&SizingStatus>) -> u64 {
    let own = status.map(|status| SizingStatus { recommender: None, ..status.clone() });
    hash(serde_json::to_vec(&own).unwrap_or_default())
}
