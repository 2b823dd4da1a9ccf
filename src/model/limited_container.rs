//! The running containers whose limits snug watches, and those among them that are in trouble.

use std::collections::{BTreeMap, BTreeSet};

use super::quantity::Quantity;
use super::workload::WorkloadId;

/// A running container, and its limit of one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LimitedContainer {
    pub workload: WorkloadId,
    pub pod: String,
    pub pod_uid: String,
    pub node: String,
    pub name: String,
    /// The name that kubelets and Prometheus report, which differs in a group.
    pub name_in_spec: String,
    pub limit: Quantity,
}

impl LimitedContainer {
    /// Whether it is this container, and was measured under this limit.
    pub fn is(&self, pod_uid: &str, container: &str, limit: Option<Quantity>) -> bool {
        self.pod_uid == pod_uid && self.name == container && Some(self.limit) == limit
    }
}

#[derive(Default)]
pub struct ByWorkload(BTreeMap<WorkloadId, Vec<LimitedContainer>>);

impl ByWorkload {
    /// Replaces them all, and returns the workloads whose own have changed.
    pub fn replace(&mut self, containers: BTreeSet<LimitedContainer>) -> BTreeSet<WorkloadId> {
        let before = std::mem::take(&mut self.0);
        containers.into_iter().for_each(|one| self.0.entry(one.workload.clone()).or_default().push(one));
        before.keys().chain(self.0.keys()).filter(|&id| before.get(id) != self.0.get(id)).cloned().collect()
    }

    pub fn in_workload(&self, id: &WorkloadId) -> &[LimitedContainer] {
        self.0.get(id).map_or(&[], Vec::as_slice)
    }
}
