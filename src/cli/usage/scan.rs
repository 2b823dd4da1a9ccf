//! Reads the usage of a cluster's workloads from Prometheus, with no snug installed there.

use crate::cli::progress;
use std::collections::BTreeMap;

use anyhow::anyhow;

use crate::cli::output::complain;
use crate::formats::promql::Profile;
use crate::model::history::Recorder;
use crate::model::intervals::Subject;
use crate::model::workload::{WorkloadId, WorkloadRef};
use crate::recommend::analysis::OfflineAnalysis;
use crate::recommend::owners::Owners;
use crate::tools::estate::{Estate, PastUsage};
use crate::tools::views::findings::Severity;
use crate::usage::prometheus::{Pace, Prometheus};

/// Reads the past of these workloads, which must be in order of namespace.
pub async fn scan(
    prometheus: &Prometheus,
    profile: &Profile,
    estate: &mut Estate,
    ids: &[WorkloadId],
) -> anyhow::Result<()> {
    let Estate { index, usage, now } = estate;
    let namespaces: Vec<_> = ids.chunk_by(|a, b| a.namespace == b.namespace).collect();
    for (position, ids) in namespaces.iter().enumerate() {
        let Some(namespace) = ids.first().and_then(|id| index.namespace(&id.namespace)) else { continue };
        let mut owners = Owners::new(index, namespace, *now);
        let mut recorders = BTreeMap::<WorkloadRef, Recorder>::new();
        let mut pages = prometheus.pages(profile, &namespace.name, &[], None, Pace::Eager);
        while let Some((samples, until)) = pages.next_or_retry().await.map_err(|error| anyhow!(error))? {
            progress::step_among(
                &format!("namespace {} is read up to {until}", namespace.name),
                position,
                namespaces.len(),
            );
            owners.learn(&pages.describe_pods(&owners.wanted_labels()).await.map_err(|error| anyhow!(error))?);
            for (workload, samples) in owners.sort(samples) {
                recorders.entry(workload).or_default().record(samples);
            }
            for recorder in recorders.values_mut() {
                recorder.end_runs(|pod, last_sample| owners.has_ended(pod, last_sample, until));
            }
        }
        let warnings = prometheus.missing_series(profile, &namespace.name).await;
        warnings.iter().for_each(|warning| complain(Severity::Warning, warning));
        for id in *ids {
            let history = recorders.remove(&id.workload).unwrap_or_default().history;
            usage.insert(id.clone(), PastUsage { history, until: *now });
        }
    }
    Ok(())
}

pub fn analyses(estate: &Estate) -> Vec<(WorkloadId, OfflineAnalysis)> {
    let each = estate.usage.iter().filter_map(|(id, PastUsage { history, .. })| {
        let workload = estate.index.workload(id)?;
        let subject = Subject::new(&id.namespace, id.workload.kind.name(), &id.workload.name);
        let pod = workload.measured_pod(&workload.resolve(estate.now).settings);
        let pods = if id.workload.is_derived() { workload.replicas() } else { workload.object.replicas };
        Some((id.clone(), OfflineAnalysis::from_history(subject, history.clone(), pod.sizes(), pods).with_pod(pod)))
    });
    each.collect()
}
