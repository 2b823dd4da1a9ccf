//! A workload's Pods.

use super::grouped::Grouped;
use super::workload::IndexedWorkload;
use crate::model::running::RunningPod;
use crate::model::workload::{Workload, WorkloadKind};

/// A Pod as its workload sees it.
#[derive(Clone, Copy)]
pub struct OwnPod<'a> {
    pub pod: &'a RunningPod,
    /// Whether the Pod is of a revision that its controller is replacing.
    pub outgoing: bool,
}

impl<'a> IndexedWorkload<'a> {
    /// How many Pods the workload is meant to have. Where its object does not say, the Pods that it has are counted.
    pub fn replicas(&self) -> u32 {
        let Workload { identity, replicas, .. } = self.object;
        match identity.reference.kind {
            WorkloadKind::Service => self
                .namespace
                .owners
                .owners_under(&identity.uid)
                .map(|intermediate| intermediate.replicas)
                .fold(0, u32::saturating_add),
            _ if identity.reference.is_derived() => self.pods().len() as u32,
            WorkloadKind::Custom(_) => self.pods().len() as u32,
            _ => *replicas,
        }
    }

    /// The most Pods that can exist at once: replicas plus surge.
    pub fn peak_pods(&self) -> u32 {
        self.replicas().max(self.object.replicas.saturating_add(self.object.surge))
    }

    /// Lists the workload's Pods, terminating ones included, in a stable order.
    pub fn pods(&self) -> Vec<OwnPod<'a>> {
        self.own(&self.namespace.pods)
    }

    /// Lists the Pods whose usage is the workload's. A DaemonSet's includes that of its node classes.
    pub fn measured_pods(&self) -> Vec<OwnPod<'a>> {
        [*self].into_iter().chain(self.classes()).flat_map(|part| part.pods()).collect()
    }

    /// Lists every Pod that may show a failure, as it last was, even if it has ended or is gone.
    pub fn pods_past_and_present(&self) -> Vec<&'a RunningPod> {
        let known = [self.pods(), self.failed_pods(), self.own(&self.namespace.turned_away)].concat();
        let mut all: Vec<_> = known.iter().map(|own| own.pod).chain(self.pods_with_unsaved_kills()).collect();
        all.sort_by_key(|pod| &pod.uid);
        all.dedup_by_key(|pod| &pod.uid);
        all
    }

    /// Lists the workload's failed Pods that were OOM-killed, or that snug had changed.
    pub fn failed_pods(&self) -> Vec<OwnPod<'a>> {
        self.own(&self.namespace.failed_pods)
    }

    /// Lists the Pods whose OOM kills the Sizing does not count yet, as they last were, even if they are gone.
    pub fn pods_with_unsaved_kills(&self) -> impl Iterator<Item = &'a RunningPod> {
        let all = self.sees_pods().then(|| self.namespace.unsaved_kills.values()).into_iter().flatten();
        all.filter(|(owner, _)| *owner == self.object.identity).map(|(_, pod)| pod)
    }

    fn own(&self, pods: &'a Grouped<String, RunningPod>) -> Vec<OwnPod<'a>> {
        if !self.sees_pods() {
            return Vec::new();
        }
        let Workload { identity, revision: current, .. } = self.object;
        let own = |pod, revision: &Option<String>| OwnPod {
            pod,
            outgoing: revision.is_some() && current.is_some() && revision != current,
        };
        let direct = pods.in_group(&identity.uid).map(|pod| own(pod, &pod.revision));
        let intermediates = self.namespace.owners.owners_under(&identity.uid);
        direct
            .chain(intermediates.flat_map(|intermediate| {
                pods.in_group(&intermediate.uid).map(move |pod| own(pod, &intermediate.revision))
            }))
            .collect()
    }

    /// The Pods in its namespace that belong to no workload.
    pub fn stray_pods(&self) -> impl Iterator<Item = &'a RunningPod> {
        let namespace = self.namespace;
        self.sees_pods().then(|| namespace.pods.values()).into_iter().flatten().filter(|pod| {
            pod.controller.as_ref().and_then(|owner| namespace.owners.owner_of(owner)).flatten().is_none()
        })
    }
}
