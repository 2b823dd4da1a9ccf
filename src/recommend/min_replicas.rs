//! Advises a lower minReplicas, where an HPA's keeps Pods idle.

use super::past::WEEK;
use super::percentile::percentile;
use crate::index::IndexedWorkload;
use crate::model::history::{History, Track};
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;
use crate::settings::Settings;

/// A second replica is for availability, whatever the load.
const LEAST_ADVISED: u32 = 2;

/// Goes by the week's median. An HPA that has scaled out keeps its Pods near its target, so a median far below that
/// means that it is at its minimum for most of the time.
pub fn advise(workload: &IndexedWorkload<'_>, settings: &Settings, history: &History) -> Option<Reason> {
    let metrics = workload.utilization_metrics(settings);
    // A target that snug has moved goes with other requests than the template's.
    let &(scaler, _) =
        metrics.first().filter(|(scaler, _)| scaler.min_replicas > LEAST_ADVISED && scaler.record.is_none())?;
    let baseline = workload.baseline();
    let needed = metrics.iter().map(|(_, metric)| {
        let counted = baseline.long_running().filter(|container| metric.counts(&container.name, Resource::Cpu));
        let medians = counted.map(|container| {
            Some(percentile(history.get(&container.name)?.tracks.get(&Track::Cpu)?, WEEK as i64, 50)?.0)
        });
        let used = medians.sum::<Option<f64>>().filter(|&used| used > 0.0)?;
        let scale_point = metric.request(&baseline)?.as_f64() * f64::from(metric.percent) / 100.0;
        Some((f64::from(scaler.min_replicas) * used / scale_point).ceil() as u32)
    });
    let needed = needed.collect::<Option<Vec<u32>>>()?.into_iter().max()?.max(LEAST_ADVISED);
    (needed < scaler.min_replicas).then(|| {
        Code::IdleReplicas.because(format!(
            "{scaler} keeps at least {} Pods, and for half of the time {needed} would carry the load; consider lowering its minimum",
            scaler.min_replicas
        ))
    })
}
