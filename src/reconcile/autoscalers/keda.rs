//! KEDA passes a ScaledObject's target on to its HPA in its own time. Until it has, a lower request would add replicas.

use std::collections::BTreeMap;

use super::moves::ScalerWrite;
use crate::index::IndexedWorkload;
use crate::model::resources::Sizes;
use crate::model::running::RunningPod;
use crate::model::scaler::{Scaler, UtilizationMetric};

/// Lists the UIDs of the Pods whose resize would lower a request that the HPA still has its old target for.
pub fn waiting_pods(
    workload: &IndexedWorkload<'_>,
    scalers: &[&Scaler],
    writes: &[ScalerWrite],
    resizes: &[(&RunningPod, &Sizes)],
) -> BTreeMap<String, String> {
    let Some(hpa) = workload.keda_hpa() else { return BTreeMap::new() };
    let all = writes.iter().map(|write| &write.scaler).chain(scalers.iter().copied());
    let wanted: Vec<&UtilizationMetric> =
        all.filter(|scaler| scaler.record.is_some()).flat_map(|scaler| &scaler.metrics).collect();
    let is_behind = |has: &UtilizationMetric| {
        wanted.iter().any(|wanted| {
            wanted.resource == has.resource && wanted.container == has.container && wanted.percent > has.percent
        })
    };
    let has_to_wait = |(pod, to): &&(&RunningPod, &Sizes)| {
        // A missing request counts as less than any other.
        let is_lowered =
            |metric: &UtilizationMetric| metric.request(&pod.spec.with_sizes(to)) < metric.request(&pod.spec);
        hpa.metrics.iter().any(|metric| is_behind(metric) && is_lowered(metric))
    };
    resizes.iter().filter(has_to_wait).map(|(pod, _)| (pod.uid.clone(), hpa.to_string())).collect()
}
