//! Carries out a plan's writes: in what order, and what follows when one of them fails.

mod bounded;
mod pods;
mod sizing;

use futures::future::join;

pub use self::bounded::BoundedWriter;
pub use self::pods::{resize_backing_off_since, take_boost_step};
use super::backend::{ApiWrite, Backend, WriteError};
use super::repeats::Intent;
use crate::model::event::Event;
use crate::model::running::PodVersion;
use crate::model::workload::WorkloadId;
use crate::reconcile::autoscalers::ScalerWrite;
use crate::reconcile::pods::Action;
use crate::reconcile::status::SizingWrite;
use crate::reconcile::writes::{DisruptionWrite, Plan};

/// Nothing is done unless the Sizing is saved. `pass_turn` is called once the index has that Sizing, from which the next
/// reconcile and the next workload's quota budget should start. A plan that takes scarce quota keeps its turn to the end.
pub async fn carry_out(
    writer: &mut BoundedWriter<'_, impl Backend>,
    id: &WorkloadId,
    plan: &Plan,
    pass_turn: impl FnOnce(),
) -> Result<(), WriteError> {
    let (backend, namespace) = (writer.backend, &id.namespace);
    if let Some(warning) = &plan.warning {
        writer.publish_once(id.workload.to_string(), Event::warning(warning.clone()));
    }
    // A watch can lag or hang without failing, and then shows a canary that is long gone or a Pod that is up again.
    for PodVersion { name, resource_version } in &plan.rests_on {
        if backend.pod_version(namespace, name).await?.as_ref() != Some(resource_version) {
            return Err(WriteError::Behind);
        }
    }
    if let Some((workload, resource_version)) = &plan.expired {
        let intent = Intent::new(format!("the expired Sizing of {}", id.workload), resource_version);
        writer.send(intent, backend.write(namespace, ApiWrite::DeleteSizing { workload, resource_version })).await?;
    }
    let mut saved = None;
    if let Some(write) = &plan.sizing {
        let Some(version) = sizing::save(writer, id, write).await? else { return Ok(()) };
        announce(backend, namespace, write);
        saved = Some(version);
    }
    let await_sizing = async {
        if let Some(version) = &saved {
            backend.await_sizing(id, version).await;
        }
        if !plan.takes_scarce_quota {
            pass_turn();
        }
    };
    join(deliver(writer, id, plan, saved.as_deref()), await_sizing).await.0
}

/// Makes the writes that follow the Sizing's, which left the version `saved`. One that fails does not hold up the others.
async fn deliver(
    writer: &mut BoundedWriter<'_, impl Backend>,
    id: &WorkloadId,
    plan: &Plan,
    saved: Option<&str>,
) -> Result<(), WriteError> {
    let (backend, namespace) = (writer.backend, &id.namespace);
    let mut outcome = Ok(());
    let mut are_targets_moved = true;
    for scaler in &plan.scalers {
        let moved = move_targets(writer, scaler).await;
        are_targets_moved &= matches!(moved, Ok(true));
        outcome = outcome.and(moved.map(drop));
    }
    // A disruption is made only by the reconcile that has put it on record.
    if let Some((sizing, disruption)) = plan.sizing.as_ref().zip(saved).zip(plan.disruption.as_ref()) {
        outcome = outcome.and(match disrupt(backend, namespace, disruption).await {
            Err(refusal) if refusal.is_refusal() => sizing::save_refusal(writer, id, sizing, &refusal).await,
            outcome => outcome,
        });
    }
    // A lower request would add replicas while an HPA still has its old target.
    for pod in plan.pods.iter().filter(|pod| are_targets_moved || !pod.lowers_a_request()) {
        outcome = outcome.and(pods::take_step(writer, pod).await);
    }
    if plan.disrupts && plan.disruption.is_none() && outcome.is_ok() {
        backend.metrics().disruptions.count(["restart"]);
    }
    for write in &plan.recommendations {
        let says: Vec<_> =
            write.conditions.iter().map(|one| (&one.reason, &one.message, one.observed_generation)).collect();
        let intent = Intent::new(format!("the status of Recommendation {}", write.name), (&write.uid, says));
        let written = writer.send(intent, backend.write(namespace, ApiWrite::SetRecommendationStatus(write))).await;
        outcome = outcome.and(written.map(drop));
    }
    for release in &plan.releases {
        let intent = Intent::new(format!("the field managers of {} {}", release.kind.name(), release.name), ());
        let written =
            writer.send_unless_refused(intent, backend.write(namespace, ApiWrite::ReleaseFields(release))).await;
        outcome = outcome.and(written.map(drop));
    }
    outcome
}

fn announce(backend: &impl Backend, namespace: &str, SizingWrite { workload, events, incidents, .. }: &SizingWrite) {
    backend.metrics().incidents.add(["oom"], incidents.memory);
    backend.metrics().incidents.add(["cpu_pressure"], incidents.cpu);
    events.iter().for_each(|event| backend.publish(namespace, workload, event.clone()));
}

/// Returns whether the write was made.
async fn move_targets(writer: &mut BoundedWriter<'_, impl Backend>, write: &ScalerWrite) -> Result<bool, WriteError> {
    let ScalerWrite { scaler, event, goal } = write;
    let targets: Vec<u32> = scaler.metrics.iter().map(|metric| metric.percent).collect();
    // Each move has a count of its own, so that a target which swings between two values is bounded too.
    let intent = match &scaler.record {
        Some(record) => Intent::new(format!("the target {targets:?} of {scaler}"), (goal, record)),
        None => Intent::new(format!("the target of {scaler}"), (targets, goal)),
    };
    let written =
        writer.send(intent, writer.backend.write(writer.namespace, ApiWrite::SetScalerTargets(scaler))).await?;
    if let Some((_, event)) = written.as_ref().zip(event.clone()) {
        writer.publish(Event::normal(event));
    }
    Ok(written.is_some())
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
    backend.write(namespace, write).await?;
    backend.metrics().disruptions.count([kind]);
    backend.publish(namespace, owner, Event::normal(event.clone()));
    Ok(())
}
