//! Who owns whom in a namespace, and what that leaves to snug.

use super::namespace::NamespaceIndex;
use super::object::WorkloadEntry;
use super::workload::IndexedWorkload;
use crate::model::reason::{Code, Reason};
use crate::model::updates::AllowedOperations;
use crate::model::workload::{IntermediateOwner, OwnerRef, Workload, WorkloadKind, WorkloadRef};
use crate::settings::Method;

/// The most intermediate owners between a Pod and its workload: a ReplicaSet, and above it a Knative Revision's Deployment.
const LONGEST_CHAIN: usize = 2;

impl NamespaceIndex {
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

    /// The Rollouts that use a workload's template.
    fn rollouts_using<'a>(&'a self, template_source: &'a WorkloadRef) -> impl Iterator<Item = &'a WorkloadRef> {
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
            above.chain(service).chain(self.rollouts_using(name)).chain(self.children_of(name))
        });
        relatives.chain(&workloads).cloned().collect()
    }
}

impl<'a> IndexedWorkload<'a> {
    /// The custom resource that made this workload, if snug can read it.
    pub fn parent_cr(&self) -> Option<Self> {
        let owner = self.object.owner.as_ref().filter(|owner| owner.reference.kind.is_custom())?;
        Some(Self::new(self.cluster, self.namespace, self.namespace.identified(owner)?))
    }

    /// Whether the workload is a custom resource that has made other workloads.
    pub fn is_parent_cr(&self) -> bool {
        self.namespace.children_of(self.reference()).next().is_some()
    }

    /// Finds a workload of the same name and kind, in another API group, that has taken the name of this one's Sizing.
    pub fn sizing_name_taken_by(&self) -> Option<&'a WorkloadRef> {
        let own = &self.object.identity.reference;
        Some(&self.namespace.sizing(own)?.workload)
            .filter(|&other| other != own && self.namespace.named(other).is_some())
    }

    /// The workload that holds this one's template: itself, or the target of a Rollout's `workloadRef`.
    pub(super) fn template_source(&self) -> &'a Workload {
        let template_source = self.object.template_from.as_ref().and_then(|name| self.namespace.named(name));
        template_source.map_or(self.object, |entry| &entry.workload)
    }

    /// How many Pods the workload is meant to have. Where its object does not say, the Pods that it has are counted.
    pub fn replicas(&self) -> u32 {
        let Workload { identity, replicas, .. } = self.object;
        match identity.reference.kind {
            WorkloadKind::Service => self
                .namespace
                .owners_under(&identity.uid)
                .map(|intermediate| intermediate.replicas)
                .fold(0, u32::saturating_add),
            WorkloadKind::Custom(_) => self.pods().len() as u32,
            _ => *replicas,
        }
    }

    /// The most Pods that can exist at once: replicas plus surge.
    pub fn peak_pods(&self) -> u32 {
        self.replicas().max(self.object.replicas.saturating_add(self.object.surge))
    }

    pub fn allowed_operations(&self) -> AllowedOperations {
        self.restriction().map_or(AllowedOperations::Patch, |(allowed_operations, _)| allowed_operations)
    }

    /// The nearest method to the chosen one that fights no other owner.
    pub fn method(&self, chosen: Method) -> Method {
        match (self.allowed_operations(), chosen) {
            (AllowedOperations::Patch, _) | (_, Method::Deferred) => chosen,
            (AllowedOperations::Resize | AllowedOperations::Rescue, _) => Method::Hybrid,
            (_, Method::Patch) if self.kind().is_batch() => Method::Deferred,
            (_, Method::Patch) => Method::Immediate,
            _ => chosen,
        }
    }

    /// Why the method differs from the chosen one, if it does.
    pub fn limit_on(&self, chosen: Method) -> Option<Reason> {
        let (_, why) = self.restriction()?;
        let method = self.method(chosen);
        (method != chosen).then(|| Code::MethodLimited.because(format!("{chosen} works as {method}, because {why}")))
    }

    /// Finds what another controller leaves snug to do, and why, if that is less than everything.
    fn restriction(&self) -> Option<(AllowedOperations, &'static str)> {
        let Workload { identity: OwnerRef { reference, .. }, owner, .. } = self.object;
        Some(match reference.kind {
            WorkloadKind::Custom(_) => {
                (AllowedOperations::Resize, "snug does not know how its controller replaces Pods")
            }
            WorkloadKind::Service => (AllowedOperations::Rescue, "Knative decides when its Pods come and go"),
            _ if owner.is_some() => (AllowedOperations::Evict, "another controller writes its template"),
            WorkloadKind::Rollout => (AllowedOperations::Restart, "a new template would start a whole Argo update"),
            _ if self.namespace.rollouts_using(reference).next().is_some() => {
                (AllowedOperations::Evict, "a Rollout uses its template")
            }
            _ => return None,
        })
    }
}
