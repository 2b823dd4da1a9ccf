//! What bounds a workload's sizes: LimitRanges, nodes, and the quotas that it shares with its neighbours.

use super::key::ObjectKey;
use super::kind::Kind;
use super::namespace::NamespaceIndex;
use super::quota_ledger::{Claim, Ledger};
use super::workload::IndexedWorkload;
use crate::model::constraints::Constraints;
use crate::model::reason::{Code, Reason};
use crate::model::workload::{WorkloadKind, WorkloadRef};

impl<'a> IndexedWorkload<'a> {
    pub fn constraints(&self) -> Result<Constraints<'a>, Reason> {
        let mut unreadable = self.namespace.unreadable.iter().filter(|(_, object)| object.kind != Kind::Sizing);
        let may_be_its_own = |named: &Option<WorkloadRef>| {
            named.as_ref().is_none_or(|named| named == self.whole().reference() || named == self.reference())
        };
        if let Some(((kind, name), object)) = unreadable.find(|(_, object)| may_be_its_own(&object.workload)) {
            return Err(cannot_be_read(kind, name, &object.problem));
        }
        Ok(Constraints {
            limit_ranges: all_readable("LimitRange", self.namespace.limit_ranges.iter())?,
            quotas: all_readable("ResourceQuota", self.namespace.quotas.iter())?,
            counts_headroom: true,
            nodes: self.cluster.nodes.all(),
            largest_node: self.cluster.config.settings.largest_node,
            daemon_share: (*self.kind() == WorkloadKind::DaemonSet).then(|| {
                let key = ObjectKey { namespace: self.namespace.name.clone(), name: self.reference().name.clone() };
                self.cluster.nodes.daemon_requests(&key).unwrap_or_default()
            }),
        })
    }

    /// The other workloads in its namespace.
    pub fn neighbours(&self) -> impl Iterator<Item = Self> {
        let others =
            self.namespace.owners.workloads.values().filter(|other| other.workload.identity != self.object.identity);
        others.filter(|other| !self.namespace.is_grouped_job(&other.workload)).map(|entry| self.neighbour(entry))
    }

    /// Reads what all the workloads in its namespace claim of a quota, which `claim` works out for one of them.
    pub fn with_ledger<T>(&self, quota: &str, claim: impl Fn(&Self) -> Claim, read: impl FnOnce(&Ledger) -> T) -> T {
        let NamespaceIndex { ledgers, owners, .. } = self.namespace;
        let claim = |workload: &WorkloadRef| {
            let entry = owners.named(workload).filter(|entry| !self.namespace.is_grouped_job(&entry.workload))?;
            Some(claim(&self.neighbour(entry)))
        };
        ledgers.consult((quota.into(), self.sees_pods()), owners.workloads.keys(), claim, read)
    }
}

fn all_readable<'a, T>(
    kind: &str,
    all: impl Iterator<Item = (&'a String, &'a Result<T, String>)>,
) -> Result<Vec<&'a T>, Reason> {
    all.map(|(name, read)| read.as_ref().map_err(|problem| cannot_be_read(kind, name, problem))).collect()
}

fn cannot_be_read(kind: &str, name: &str, problem: &str) -> Reason {
    Code::Unreadable.because(format!("{kind} {name} cannot be read, so no Pod is changed: {problem}"))
}
