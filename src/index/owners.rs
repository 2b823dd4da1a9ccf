//! The workloads of a namespace, and the chains of owners from their Pods up to them.

use std::collections::BTreeMap;

use super::grouped::{Grouped, InGroup, put};
use super::object::{Owner, WorkloadEntry};
use crate::model::workload::{IntermediateOwner, OwnerRef, WorkloadKind, WorkloadRef};

/// The most intermediate owners between a Pod and its workload: a ReplicaSet, and above it a Knative Revision's
/// Deployment.
const LONGEST_CHAIN: usize = 2;

#[derive(Default)]
pub struct Owners {
    pub(super) workloads: BTreeMap<WorkloadRef, Box<WorkloadEntry>>,
    pub(super) intermediate_owners: Grouped<WorkloadRef, IntermediateOwner>,
}

impl InGroup for IntermediateOwner {
    type Group = String;

    fn group(&self) -> Option<&String> {
        Some(&self.parent.uid)
    }
}

impl Owners {
    /// Stores or removes an owner, and returns the workloads that this bears on.
    /// Adoption and orphaning turn a workload into an intermediate owner and back.
    pub(super) fn record(&mut self, reference: WorkloadRef, owner: Option<Owner>) -> Vec<WorkloadRef> {
        let (entry, intermediate_owner) = match owner {
            Some(Owner::Workload(entry)) => (Some(entry), None),
            Some(Owner::IntermediateOwner(intermediate_owner)) => {
                (None, Some(intermediate_owner).filter(|intermediate| !intermediate.idle))
            }
            None => (None, None),
        };
        let mut touched = Vec::new();
        if self.intermediate_owners.get(&reference) != intermediate_owner.as_ref() {
            let before = self.intermediate_owners.put(reference.clone(), intermediate_owner.clone());
            touched.extend(
                before
                    .iter()
                    .chain(&intermediate_owner)
                    .map(|intermediate| self.root(&intermediate.parent).reference.clone()),
            );
        }
        if self.workloads.get(&reference) != entry.as_ref() {
            // Both its old relatives and its new ones are requeued.
            touched.extend(self.with_relatives(vec![reference.clone()]));
            put(&mut self.workloads, reference.clone(), entry);
            touched.extend(self.with_relatives(vec![reference]));
        }
        touched
    }

    pub fn named(&self, workload: &WorkloadRef) -> Option<&WorkloadEntry> {
        self.workloads.get(workload).map(Box::as_ref)
    }

    pub fn identified(&self, identity: &OwnerRef) -> Option<&WorkloadEntry> {
        self.named(&identity.reference).filter(|entry| entry.workload.identity == *identity)
    }

    /// Follows a Pod's controller up through the intermediate owners in the index.
    pub fn root<'a>(&'a self, controller: &'a OwnerRef) -> &'a OwnerRef {
        (0..LONGEST_CHAIN).fold(controller, |owner, _| {
            self.intermediate_owners
                .get(&owner.reference)
                .filter(|intermediate| intermediate.uid == owner.uid)
                .map_or(owner, |intermediate| &intermediate.parent)
        })
    }

    /// The workload behind a Pod's controller. The outer `None` means that it is not known yet, and
    /// the inner one that there is none.
    pub fn owner_of(&self, controller: &OwnerRef) -> Option<Option<&WorkloadEntry>> {
        let root = self.root(controller);
        let known = self.identified(root);
        (known.is_some() || root.reference.kind.is_custom()).then_some(known)
    }

    /// Lists the intermediate owners under a workload, however far down.
    pub(super) fn owners_under(&self, uid: &String) -> impl Iterator<Item = &IntermediateOwner> + use<'_> {
        self.intermediate_owners.in_group(uid).flat_map(|intermediate| {
            [intermediate].into_iter().chain(self.intermediate_owners.in_group(&intermediate.uid))
        })
    }

    /// Lists the workloads that a custom resource has made.
    pub fn children_of<'a>(&'a self, owner: &'a WorkloadRef) -> impl Iterator<Item = &'a WorkloadRef> {
        let all = owner.kind.is_custom().then_some(&self.workloads).into_iter().flatten();
        all.filter(move |(_, made)| made.workload.owner.as_ref().is_some_and(|its| its.reference == *owner))
            .map(|(name, _)| name)
    }

    /// Lists the workloads of one kind whose names start with `prefix`.
    pub(super) fn starting_with(
        &self,
        kind: WorkloadKind,
        prefix: String,
    ) -> impl Iterator<Item = &WorkloadEntry> + use<'_> {
        let first = WorkloadRef { kind, name: prefix };
        let from_first = self.workloads.range(first.clone()..);
        let all = from_first.take_while(move |(name, _)| name.kind == first.kind && name.name.starts_with(&first.name));
        all.map(|(_, entry)| entry.as_ref())
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = &WorkloadEntry> {
        self.starting_with(WorkloadKind::Group, String::new())
    }

    /// Lists the node classes of a DaemonSet. Any other workload has none.
    pub(super) fn classes_of(&self, workload: &WorkloadRef) -> impl Iterator<Item = &WorkloadEntry> + use<'_> {
        let is_daemon_set = workload.kind == WorkloadKind::DaemonSet;
        is_daemon_set
            .then(|| self.starting_with(WorkloadKind::DaemonSet, workload.with_class("").name))
            .into_iter()
            .flatten()
    }

    /// The Rollouts that use a workload's template.
    pub(super) fn rollouts_using<'a>(
        &'a self,
        template_source: &'a WorkloadRef,
    ) -> impl Iterator<Item = &'a WorkloadRef> {
        let from = WorkloadRef { kind: WorkloadKind::Rollout, name: String::new() };
        let rollouts = self.workloads.range(from..).take_while(|(name, _)| name.kind == WorkloadKind::Rollout);
        rollouts
            .filter(move |(_, rollout)| rollout.workload.template_from.as_ref() == Some(template_source))
            .map(|(name, _)| name)
    }

    /// Adds to these workloads the others that a change to one of them bears on.
    pub(super) fn with_relatives(&self, workloads: Vec<WorkloadRef>) -> Vec<WorkloadRef> {
        let relatives = workloads.iter().flat_map(|name| {
            let above = self.named(name).into_iter().flat_map(|WorkloadEntry { workload, .. }| {
                workload.template_from.iter().chain(workload.owner.iter().map(|owner| &owner.reference))
            });
            let service = self.intermediate_owners.get(name).map(|intermediate| &intermediate.parent.reference);
            let classes = self.classes_of(name).map(|class| &class.workload.identity.reference);
            above.chain(service).chain(self.rollouts_using(name)).chain(self.children_of(name)).chain(classes)
        });
        relatives.chain(&workloads).cloned().collect()
    }
}
