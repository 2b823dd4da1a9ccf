//! Lists a workload's running Pods.

use anyhow::{Context, ensure};

use super::inspector::Inspector;
use super::snapshot::Snapshot;
use crate::api::sizing::SizingStatus;
use crate::index::Kind;
use crate::model::resources::Amounts;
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

/// Finds the workload that snug sizes a Pod by, and what the Pod requests if it has not ended.
pub async fn workload_of(inspector: &Inspector, pod: &str) -> anyhow::Result<(WorkloadId, Option<Amounts>)> {
    let namespace = inspector.scope.as_deref().context("a Pod is looked for in one namespace; pick it with -n")?;
    let is_wanted =
        |kind: &Kind| matches!(kind, Kind::Namespace | Kind::Pod | Kind::Sizing | Kind::ClusterConfig | Kind::Node);
    let snapshot = Snapshot::take(inspector, Some(namespace), is_wanted).await?;
    ensure!(!snapshot.unread.contains(&Kind::Pod), "you may not list Pods in {namespace}; name the Pod's workload");
    let owners = snapshot.index.workloads().filter(|one| one.pods_past_and_present().iter().any(|own| own.name == pod));
    // A Pod of a node class belongs to the whole DaemonSet too.
    let owner = owners.max_by_key(|owner| owner.reference().class().is_some()).map(|owner| {
        let running = owner.pods().into_iter().find(|own| own.pod.name == pod);
        (owner.id(), running.map(|own| own.pod.spec.total().requests))
    });
    owner.with_context(|| {
        format!(
            "no workload that snug knows in {namespace} has a Pod {pod}; check its name, and that the namespace is \
             labelled snug.dev/enabled=true. snug sizes a Pod with no controller only as part of a group"
        )
    })
}
