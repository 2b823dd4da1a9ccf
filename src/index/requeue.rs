//! What has to be reconciled again after an object has changed.

use super::key::ObjectKey;
use crate::model::workload::WorkloadId;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Requeue {
    Workload(WorkloadId),
    /// The workloads in this namespace that are waiting for quota.
    Headroom(String),
    Namespace(String),
    /// The workloads with a Pod on this node.
    Node(String),
    /// The workloads whose size or next step rests on nodes other than their Pods' own.
    NodeBounds,
    /// This Pod's startup boost, and no workload.
    Boost(ObjectKey),
    Cluster,
}
