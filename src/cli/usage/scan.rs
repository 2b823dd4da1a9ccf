//! Reads a cluster's workloads and their usage, with no snug installed there.

use std::collections::BTreeMap;

use anyhow::{anyhow, ensure};
use jiff::Timestamp;

use crate::cli::connection::Connection;
use crate::cli::output::{Progress, complain};
use crate::formats::promql::Profile;
use crate::index::{Index, Kind, Requeue};
use crate::model::history::Recorder;
use crate::model::intervals::Subject;
use crate::model::workload::WorkloadRef;
use crate::recommend::analysis::OfflineAnalysis;
use crate::recommend::owners::Owners;
use crate::tools::inspect::snapshot::Snapshot;
use crate::tools::views::findings::Severity;
use crate::usage::prometheus::{Pace, Prometheus};

pub async fn scan(
    prometheus: &Prometheus,
    profile: &Profile,
    connection: &Connection,
    progress: &mut Progress,
) -> anyhow::Result<Vec<OfflineAnalysis>> {
    let index = list(connection).await?;
    let ids = index.affected(&Requeue::Cluster);
    ensure!(!ids.is_empty(), "there are no workloads here; name a namespace with -n, or all with -A");
    let namespaces: Vec<_> = ids.chunk_by(|a, b| a.namespace == b.namespace).collect();
    let mut analyses = Vec::new();
    let now = Timestamp::now();
    for (position, ids) in namespaces.iter().enumerate() {
        let Some(namespace) = ids.first().and_then(|id| index.namespace(&id.namespace)) else { continue };
        let mut owners = Owners::new(&index, namespace, now);
        let mut recorders = BTreeMap::<WorkloadRef, Recorder>::new();
        let mut pages = prometheus.pages(profile, &namespace.name, &[], None, Pace::Eager);
        while let Some((samples, until)) = pages.next_or_retry().await.map_err(|error| anyhow!(error))? {
            progress.report(&format!("namespace {} is read up to {until}", namespace.name), position, namespaces.len());
            owners.learn(&pages.describe_pods(&owners.wanted_labels()).await.map_err(|error| anyhow!(error))?);
            for (workload, samples) in owners.sort(samples) {
                recorders.entry(workload).or_default().record(samples);
            }
        }
        let warnings = prometheus.missing_series(profile, &namespace.name).await;
        warnings.iter().for_each(|warning| complain(Severity::Warning, warning));
        analyses.extend(ids.iter().filter_map(|id| {
            let workload = index.workload(id)?;
            let WorkloadRef { kind, name } = &id.workload;
            let history = recorders.remove(&id.workload).unwrap_or_default().history;
            let pod = workload.measured_pod(&workload.resolve(now).settings);
            let pods = if id.workload.is_derived() { workload.replicas() } else { workload.object.replicas };
            let analysis = OfflineAnalysis::from_history(
                Subject::new(&id.namespace, kind.name(), name),
                history,
                pod.sizes(),
                pods,
            );
            Some(analysis.with_pod(pod))
        }));
    }
    Ok(analyses)
}

async fn list(connection: &Connection) -> anyhow::Result<Index> {
    let inspector = connection.inspector(false).await?;
    let is_wanted =
        |kind: &Kind| matches!(kind, Kind::LimitRange | Kind::Namespace | Kind::ClusterConfig | Kind::Pod | Kind::Node);
    let snapshot = Snapshot::take(&inspector, inspector.scope.as_deref(), is_wanted).await?;
    snapshot.warning().iter().for_each(|warning| complain(Severity::Warning, warning));
    Ok(snapshot.index)
}
