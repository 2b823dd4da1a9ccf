//! A scaler's targets as its owner wrote them, and how far and how often snug may move them.

use std::ops::RangeInclusive;

use crate::api::pod_records::{PodRecord, UnreadableRecord};
use crate::api::scale_point::{OriginalTargets, ScalerMoves};
use crate::index::IndexedWorkload;
use crate::model::resources::Resource;
use crate::model::scaler::{Scaler, UtilizationMetric};
use crate::reconcile::backoff::SCALER;
use crate::settings::{Preserve, Settings};

/// More moves than this, off the same targets, mean that something keeps putting them back.
pub const MAX_MOVES: u32 = SCALER.most;

pub fn preserves_scale_point(settings: &Settings) -> bool {
    settings.hpa.preserve != Preserve::No && !settings.hpa.leave_alone
}

pub fn record_on(scaler: &Scaler) -> Result<OriginalTargets, UnreadableRecord> {
    scaler.record.as_deref().map_or(Ok(OriginalTargets::default()), OriginalTargets::decode)
}

/// The target as its owner wrote it. A value that has been written over snug's is the new original.
pub fn original(scaler: &Scaler, metric: &UtilizationMetric) -> u32 {
    let ours = record_on(scaler).unwrap_or_default().targets.into_iter().find(|moved| {
        moved.resource == metric.resource && moved.container == metric.container && moved.applied == metric.percent
    });
    ours.map_or(metric.percent, |moved| moved.original)
}

pub fn originals(scaler: &Scaler) -> Vec<u32> {
    scaler.metrics.iter().map(|metric| original(scaler, metric)).collect()
}

/// Where a target may go. It may always stay where its owner put it.
pub fn allowed_range(settings: &Settings, resource: Resource, original: u32) -> RangeInclusive<u32> {
    let bounds = settings.hpa.utilization[resource];
    bounds.min.max(1).min(original)..=bounds.max.max(original)
}

/// Says why snug may not move a scaler's targets for this workload.
pub fn immovable(workload: &IndexedWorkload<'_>, scaler: &Scaler) -> Option<String> {
    match &scaler.owner {
        Some(owner) => Some(format!("a {owner} would undo a change of its utilization target")),
        None if scaler.workload != *workload.reference() => Some("other workloads may share that autoscaler".into()),
        None => record_on(scaler).err().map(|error| format!("its {error}")),
    }
}

/// Finds the count of moves so far. `snug apply`, or a new target from the owner, starts the count afresh.
pub fn moves_so_far<'a>(workload: &IndexedWorkload<'a>, scaler: &Scaler) -> Option<&'a ScalerMoves> {
    if workload.open_request().is_some() {
        return None;
    }
    let mut all = workload.status()?.scaler_moves.iter();
    all.find(|moves| moves.scaler == scaler.to_string() && moves.from == originals(scaler))
}
