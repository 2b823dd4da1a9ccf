//! Leaves a request alone where an HPA divides by it and the HPA's target cannot follow.

use super::original_targets::{MAX_MOVES, immovable, moves_so_far, original, preserves_scale_point};
use super::shrink;
use crate::index::IndexedWorkload;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;
use crate::model::workload::WorkloadKind;
use crate::settings::Settings;

/// Why a resource is not sized.
pub struct HpaHold {
    pub reason: Reason,
    /// The HPA's target is as its owner wrote it, or soon will be, so the request has to be too.
    pub goes_back: bool,
}

pub fn hold(
    workload: &IndexedWorkload<'_>,
    settings: &Settings,
    container: &str,
    resource: Resource,
) -> Option<HpaHold> {
    let name = workload.scaled_by(settings, container, resource)?;
    if resource == Resource::Cpu && shrink::is_on(workload, settings) {
        return None;
    }
    let held = |rest: &str, goes_back: bool| {
        let message = format!("{resource} is left as it is, because {name} scales on its utilization{rest}");
        Some(HpaHold { reason: Code::ScaledByHPA.because(message), goes_back })
    };
    let mut metrics = workload.utilization_metrics(settings);
    metrics.retain(|(_, metric)| metric.counts(container, resource));
    let is_moved = metrics.iter().any(|(scaler, metric)| original(scaler, metric) != metric.percent);
    // Knative's annotations come with a release, and are tuned for what that release asks.
    let is_knative = *workload.kind() == WorkloadKind::Service;
    if !preserves_scale_point(settings) || is_knative {
        let was_shrunk =
            resource == Resource::Cpu && workload.last_approved().is_some_and(|last| last.shrink.is_some());
        let rest = if settings.hpa.shrinks && resource == Resource::Cpu {
            ", and hpa.shrink-at-min-replicas does not work with this workload and autoscaler"
        } else {
            ""
        };
        return held(rest, is_moved || is_knative || was_shrunk);
    }
    let asked = workload.representative_pod();
    let is_given_up = |scaler| moves_so_far(workload, scaler).is_some_and(|moves| moves.count > MAX_MOVES);
    metrics.iter().find_map(|&(scaler, metric)| match immovable(workload, scaler) {
        Some(why) => held(&format!(", and {why}"), is_moved),
        None if is_given_up(scaler) => held(", and its utilization target does not stay where snug moves it", true),
        None if metric.percent == 0 || metric.request(&asked).is_none() => held(
            ", and snug can adjust for that only with a utilization target and \
                 a request in every container counted",
            is_moved,
        ),
        None => None,
    })
}
