//! Carries out a plan's writes: in what order, and what follows when one of them fails.

mod pods;

pub use self::pods::take_boost_step;
use super::backend::{ApiWrite, Backend, WriteError};
use crate::index::{IndexedWorkload, Kind};
use crate::model::event::Event;
use crate::model::workload::WorkloadId;
use crate::reconcile::autoscalers::ScalerWrite;
use crate::reconcile::pods::Action;
use crate::reconcile::status::{ExistingSizing, SizingWrite};
use crate::reconcile::writes::{DisruptionWrite, Plan};

/// Nothing is done unless the Sizing is saved. After that, one failed write does not hold up the others.
pub async fn carry_out(backend: &impl Backend, id: &WorkloadId, plan: &Plan) -> Result<(), WriteError> {
    let namespace = &id.namespace;
    let mut saved = None;
    if let Some(sizing) = &plan.sizing {
        saved = Some((sizing, save_sizing(backend, id, sizing).await?));
    }
    let mut scaled = Ok(());
    for scaler in &plan.scalers {
        scaled = scaled.and(move_targets(backend, id, scaler).await);
    }
    let mut outcome = Ok(());
    // A disruption is made only by the reconcile that has put it on record.
    if let Some(((sizing, version), disruption)) = saved.zip(plan.disruption.as_ref()) {
        outcome = match disrupt(backend, namespace, disruption).await {
            Err(refusal) if refusal.is_refusal() => save_refusal(backend, namespace, sizing, &version, &refusal).await,
            outcome => outcome,
        };
    }
    // A lower request would add replicas while an HPA still has its old target.
    for pod in plan.pods.iter().filter(|pod| scaled.is_ok() || !pod.lowers_a_request()) {
        outcome = outcome.and(pods::take_step(backend, namespace, pod).await);
    }
    if plan.disrupts && plan.disruption.is_none() && outcome.is_ok() {
        backend.metrics().disruptions.count(["restart"]);
    }
    for recommendation in &plan.recommendations {
        let written = backend.write(namespace, ApiWrite::SetRecommendationStatus(recommendation)).await;
        outcome = outcome.and(written.map(drop));
    }
    scaled.and(outcome)
}

/// Returns the Sizing's new resourceVersion.
async fn save_sizing(backend: &impl Backend, id: &WorkloadId, sizing: &SizingWrite) -> Result<String, WriteError> {
    let SizingWrite { workload, existing, status, events, incidents } = sizing;
    let write = async |write| {
        Ok::<_, WriteError>(backend.write(&id.namespace, write).await?.resource_version.unwrap_or_default())
    };
    let version = match existing {
        ExistingSizing::Own(version) => version.clone(),
        ExistingSizing::None => write(ApiWrite::CreateSizing { workload }).await?,
        // Adopting a stale Sizing would hand its target to a workload that it was never approved for.
        ExistingSizing::Stale(resource_version) => {
            write(ApiWrite::DeleteSizing { workload, resource_version }).await?;
            write(ApiWrite::CreateSizing { workload }).await?
        }
    };
    let saved = write(ApiWrite::SetSizingStatus { workload, resource_version: &version, status }).await?;
    backend.metrics().incidents.add(["oom"], incidents.memory);
    backend.metrics().incidents.add(["cpu_pressure"], incidents.cpu);
    for event in events {
        backend.publish(&id.namespace, workload, event).await;
    }
    // The next reconcile, and the next workload's quota budget, should start from this status.
    backend.await_sizing(id, &saved).await;
    Ok(saved)
}

/// Records that the API server refused a disruption, so that users see it and trying again does not drain the limiter.
async fn save_refusal(
    backend: &impl Backend,
    namespace: &str,
    sizing: &SizingWrite,
    resource_version: &str,
    refusal: &WriteError,
) -> Result<(), WriteError> {
    let mut status = sizing.status.clone();
    if let Some(pending) = status.delivery.as_mut().and_then(|delivery| delivery.pending.as_mut()) {
        pending.refusal = Some(refusal.to_string());
    }
    let write = ApiWrite::SetSizingStatus { workload: &sizing.workload, resource_version, status: &status };
    backend.write(namespace, write).await.map(drop)
}

async fn move_targets(backend: &impl Backend, id: &WorkloadId, write: &ScalerWrite) -> Result<(), WriteError> {
    let ScalerWrite { scaler, event } = write;
    let written = backend.write(&id.namespace, ApiWrite::SetScalerTargets(scaler)).await?;
    if scaler.record.is_none() {
        backend
            .write(&id.namespace, ApiWrite::ReleaseFields { kind: Kind::Scaler(scaler.kind), written: &written })
            .await?;
    }
    let workload = backend
        .index()
        .workload(id)
        .filter(IndexedWorkload::is_in_enabled_namespace)
        .map(|workload| workload.object.identity.clone());
    if let Some((workload, event)) = workload.zip(event.clone()) {
        backend.publish(&id.namespace, &workload, &Event::normal(event)).await;
    }
    Ok(())
}

async fn disrupt(backend: &impl Backend, namespace: &str, disruption: &DisruptionWrite) -> Result<(), WriteError> {
    let DisruptionWrite { workload: owner, resource_version, action, event } = disruption;
    let workload = &owner.reference;
    let (kind, write) = match action {
        Action::Evict(pod) => ("evict", ApiWrite::Evict(pod)),
        Action::Expire(pod) => ("evict", ApiWrite::ExpirePod(pod)),
        Action::Roll { restarted_at } => {
            ("roll", ApiWrite::RestartWorkload { workload, resource_version, restarted_at })
        }
        Action::Patch(patch) => ("patch", ApiWrite::PatchTemplate { workload, resource_version, patch }),
    };
    let written = backend.write(namespace, write).await?;
    if matches!(action, Action::Patch(patch) if patch.record.is_none()) {
        let release = ApiWrite::ReleaseFields { kind: Kind::Owner(workload.kind.clone()), written: &written };
        backend.write(namespace, release).await?;
    }
    backend.metrics().disruptions.count([kind]);
    backend.publish(namespace, owner, &Event::normal(event.clone())).await;
    Ok(())
}
