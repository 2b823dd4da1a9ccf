//! The autoscalers stage: shares a workload with the HPA or ScaledObject that sets its replicas.
//!
//! An HPA adds replicas once usage passes request × target, which is its scale point. So snug either leaves that
//! request alone (`holds`), or sizes it as far as the target can follow (`bounds`) and has the target follow the Pods
//! (`moves`), or lowers it only while no replica could be removed (`shrink`). This stage plans the moves. The rest is part
//! of approving a target.

mod bounds;
mod holds;
mod keda;
mod moves;
mod original_targets;
pub mod shrink;

use std::collections::BTreeMap;

use jiff::Timestamp;

pub use self::bounds::{keep_safe, keep_scalable};
pub use self::holds::{HpaHold, hold};
use self::moves::{Following, Moves};
pub use self::moves::{PodSizes, ScalerWrite, moves_needed};
use crate::api::scale_point::ScalerMoves;
use crate::index::{IndexedWorkload, permission};
use crate::model::reason::Reason;
use crate::model::scaler::Scaler;
use crate::settings::Settings;

#[derive(Default)]
pub struct Autoscalers {
    pub writes: Vec<ScalerWrite>,
    /// How often each target has been moved off its original, for the Sizing.
    pub counts: Vec<ScalerMoves>,
    /// Whether the scale point is preserved. Unset while every target is its owner's, and rightly so.
    pub outcome: Option<Result<Reason, Reason>>,
    /// The UIDs of the Pods whose resize has to wait for KEDA, each with the HPA that lacks its new target.
    pub awaiting_keda: BTreeMap<String, String>,
    /// When a move that has not shown by then counts as refused.
    pub recheck: Option<Timestamp>,
}

/// Targets follow the Pods while new ones differ from their owner's template, or running ones are being resized back.
pub fn plan(workload: &IndexedWorkload<'_>, settings: &Settings, sizes: &PodSizes<'_>, now: Timestamp) -> Autoscalers {
    let is_restoring = permission::restore(workload, settings).is_some();
    // While snug is off, running Pods keep their size, and so a moved target stays with them until they are replaced.
    let is_off = workload.switched_off().is_some() && workload.is_in_enabled_namespace() && !is_restoring;
    let is_excluded = permission::exclusion(workload).is_some() && !is_restoring && !is_off;
    let is_patched = workload.object.record.is_some();
    // A patched template outlasts snug's say in the workload, and so must the target that goes with it.
    if is_excluded && is_patched {
        return Autoscalers::default();
    }
    let follows = !is_excluded && (sizes.new_pods_are_sized || is_patched || sizes.is_resizing || is_off);
    let scalers = workload.own_scalers();
    let following = follows.then_some(Following { workload, settings, sizes, now });
    let Moves { writes, counts, outcome, recheck } = moves::plan(&scalers, following.as_ref());
    let awaiting_keda = keda::waiting_pods(workload, &scalers, &writes, &sizes.resizes);
    Autoscalers { writes, counts, outcome, awaiting_keda, recheck }
}

/// Puts back every target that snug has moved, for scalers whose workload is gone or has no Sizing.
pub fn restore(scalers: &[&Scaler]) -> Vec<ScalerWrite> {
    moves::plan(scalers, None).writes
}

#[cfg(test)]
mod tests;
