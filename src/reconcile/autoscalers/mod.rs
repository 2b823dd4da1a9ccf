//! Sharing a workload with what sets its replicas.
//!
//! An HPA adds replicas once usage passes request × target: its scale point. So snug either leaves that request
//! alone, or sizes it as far as the target can follow (`reach`) and has the target follow the Pods (`moves`).

pub mod bounds;
mod moves;

use std::ops::RangeInclusive;

pub use self::bounds::{keep_safe, keep_scalable};
pub use self::moves::{Following, Moves, ScalerEdit, await_keda, moves, moves_needed};
use crate::api::pod_records::{PodRecord, UnreadableRecord};
use crate::api::scale_point::{OriginalTargets, ScalerMoves};
use crate::index::IndexedWorkload;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;
use crate::model::scaler::{Scaler, UtilizationMetric};
use crate::model::workload::WorkloadKind;
use crate::settings::{Preserve, Settings};

/// One more than this, off the same targets, means that something keeps putting them back.
const MAX_MOVES: u32 = 3;

/// Why a resource is not sized.
pub struct Hold {
    pub reason: Reason,
    /// The HPA's target is as its owner wrote it, or soon will be, so the request has to be too.
    pub goes_back: bool,
}

pub fn hold(workload: &IndexedWorkload<'_>, settings: &Settings, container: &str, resource: Resource) -> Option<Hold> {
    let name = workload.scaled_by(settings, container, resource)?;
    let held = |rest: &str, goes_back: bool| {
        let message = format!("{resource} is left as it is, because {name} scales on its utilization{rest}");
        Some(Hold { reason: Code::ScaledByHPA.because(message), goes_back })
    };
    let mut counting = workload.utilization_metrics(settings);
    counting.retain(|(_, metric)| metric.counts(container, resource));
    let is_moved = counting.iter().any(|(scaler, metric)| original(scaler, metric) != metric.percent);
    // Knative's annotations come with a release, and are tuned for what that release asks.
    let is_knative = *workload.kind() == WorkloadKind::Service;
    if !preserves(settings) || is_knative {
        return held("", is_moved || is_knative);
    }
    let asked = workload.representative_pod();
    counting.iter().find_map(|&(scaler, metric)| match immovable(workload, scaler) {
        Some(why) => held(&format!(", and {why}"), is_moved),
        None if is_given_up(workload, scaler) => held(", and its target does not stay where snug moves it", true),
        None if metric.percent == 0 || metric.request(&asked).is_none() => {
            held(", which takes a target, and a request in every container that it counts", is_moved)
        }
        None => None,
    })
}

/// Why snug may not move a scaler's targets for this workload.
fn immovable(workload: &IndexedWorkload<'_>, scaler: &Scaler) -> Option<String> {
    match &scaler.owner {
        Some(owner) => Some(format!("a {owner} would undo a change of its target")),
        None if scaler.workload != *workload.reference() => Some("other workloads may share it".into()),
        None => record(scaler).err().map(|error| format!("its {error}")),
    }
}

fn record(scaler: &Scaler) -> Result<OriginalTargets, UnreadableRecord> {
    scaler.record.as_deref().map_or(Ok(OriginalTargets::default()), OriginalTargets::decode)
}

fn preserves(settings: &Settings) -> bool {
    settings.hpa.preserve != Preserve::No && !settings.hpa.leave_alone
}

/// The target as its owner wrote it. A value that has been written over snug's is the new original.
fn original(scaler: &Scaler, metric: &UtilizationMetric) -> u32 {
    let ours = record(scaler).unwrap_or_default().targets.into_iter().find(|moved| {
        (moved.resource, &moved.container, moved.applied) == (metric.resource, &metric.container, metric.percent)
    });
    ours.map_or(metric.percent, |moved| moved.original)
}

fn originals(scaler: &Scaler) -> Vec<u32> {
    scaler.metrics.iter().map(|metric| original(scaler, metric)).collect()
}

/// Where a target may go. It may always stay where its owner put it.
fn range(settings: &Settings, resource: Resource, original: u32) -> RangeInclusive<u32> {
    let bounds = settings.hpa.utilization[resource];
    bounds.min.max(1).min(original)..=bounds.max.max(original)
}

/// `snug apply`, or a new target from the owner, starts the count afresh.
fn moves_so_far<'a>(workload: &IndexedWorkload<'a>, scaler: &Scaler) -> Option<&'a ScalerMoves> {
    let mut all = workload.status().filter(|_| workload.open_request().is_none())?.scaler_moves.iter();
    all.find(|moves| moves.scaler == scaler.to_string() && moves.from == originals(scaler))
}

fn is_given_up(workload: &IndexedWorkload<'_>, scaler: &Scaler) -> bool {
    moves_so_far(workload, scaler).is_some_and(|moves| moves.count > MAX_MOVES)
}

#[cfg(test)]
mod tests;
