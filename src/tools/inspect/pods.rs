//! Lists a workload's running Pods.

use anyhow::{Context, ensure};

use super::inspector::Inspector;
use super::snapshot::Snapshot;
use crate::api::sizing::SizingStatus;
use crate::index::Kind;
use crate::model::workload::{WorkloadId, WorkloadKind};
use crate::tools::views::pods::{PodRow, rows};

pub async fn list_pods(inspector: &Inspector, id: &WorkloadId, status: &SizingStatus) -> anyhow::Result<Vec<PodRow>> {
    let is_wanted = |kind: &Kind| {
        matches!(kind, Kind::Namespace | Kind::Pod | Kind::Sizing | Kind::Recommendation)
            || (id.workload.is_derived() || id.workload.kind == WorkloadKind::DaemonSet)
                && matches!(kind, Kind::ClusterConfig | Kind::Node)
    };
    let snapshot = Snapshot::take(inspector, Some(&id.namespace), is_wanted).await?;
    ensure!(!snapshot.unread.contains(&Kind::Pod), "you may not list Pods in {}", id.namespace);
    let workload = snapshot.index.workload(id).context("the workload cannot be read, or has gone")?;
    Ok(rows(&workload, status))
}
