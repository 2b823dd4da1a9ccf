//! A Pod that exists, with what its kubelet says about it.

use std::sync::Arc;

use jiff::Timestamp;

use super::container_status::{ContainerStatus, Kill};
use super::pod::{Container, Pod};
use super::quantity::Quantity;
use super::resources::{ByResource, Resource};
use super::selector::Labels;
use super::small_map::SmallMap;
use super::updates::Ownership;
use super::workload::{OwnerRef, WorkloadKind};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunningPod {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// The Pod's controller, or the group or node class that the index has put the Pod in.
    pub controller: Option<OwnerRef>,
    /// Set while the Pod is in a group or a node class, to the controller that it really has.
    pub real_controller: Option<Box<Option<OwnerRef>>>,
    /// The Pod's labels, which are kept only if it may join a group.
    pub labels: Labels,
    /// The Pod's revision label, which StatefulSets and DaemonSets set. A Deployment's revision is on the ReplicaSet.
    pub revision: Option<String>,
    pub terminating: bool,
    /// Whether the Pod has failed. The index keeps such a Pod only if it was OOM-killed, or snug had changed it.
    pub failed: bool,
    pub termination: Option<Termination>,
    pub unschedulable: Option<Unschedulable>,
    /// The latest time in the Pod's conditions, which for a failed Pod is when it failed.
    pub last_transition: Option<Timestamp>,
    pub created: Option<Timestamp>,
    /// The time at which the kubelet took the Pod on.
    pub started: Option<Timestamp>,
    /// Whether the Pod is bound to a node that has not started it yet.
    pub starting: bool,
    pub node: Option<String>,
    pub ready: bool,
    /// The time at which `ready` last changed.
    pub since: Option<Timestamp>,
    /// The annotation that asks for the Pod not to be disrupted.
    pub protected_by: Option<&'static str>,
    /// When that protection ends, if it does.
    pub protected_until: Option<Timestamp>,
    /// The index shares this and the annotations among replicas that have the same.
    pub spec: Arc<Pod>,
    /// How much more the Pod requests than it arrived with, any startup boost aside.
    pub increase: ByResource<Quantity>,
    /// snug's own annotations, unparsed.
    pub annotations: Arc<SmallMap<String>>,
    /// The amounts that someone other than snug was the last to resize.
    pub outside_resizes: Vec<OutsideResize>,
    pub statuses: Vec<ContainerStatus>,
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodVersion {
    pub name: String,
    pub resource_version: String,
}

impl From<&RunningPod> for PodVersion {
    fn from(pod: &RunningPod) -> Self {
        Self { name: pod.name.clone(), resource_version: pod.resource_version.clone() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct OutsideResize {
    pub owner: Ownership,
    pub at: Timestamp,
}

/// What has stopped a Pod from outside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Termination {
    /// Its kubelet evicted it, because the node was short of memory.
    MemoryEviction,
    /// Its kubelet would not take it on, because the node had too little of this resource left.
    Rejection(Resource),
    /// A drain, a preemption, a deadline or the like.
    Other,
}

/// The scheduler's finding that no node can take a Pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unschedulable {
    pub since: Option<Timestamp>,
    pub short_of: ByResource<bool>,
    /// Whether the Pod has a negative priority, as placeholders and other Pods that only use spare room do.
    pub is_expendable: bool,
}

impl Unschedulable {
    pub fn is_for_room(self) -> bool {
        self.short_of != ByResource::default()
    }
}

/// How far the kubelet has got with the Pod's latest spec.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Progress {
    #[default]
    Settled,
    Unseen,
    Applying,
    /// The node has too little free capacity now, and the kubelet will retry.
    Deferred(String),
    /// The node can never hold the new size.
    Infeasible(String),
    /// The node admitted the new size, but the runtime failed to apply it. The kubelet will retry.
    Error(String),
}

impl RunningPod {
    /// Puts the Pod in a group or a node class.
    pub fn join(&mut self, workload: OwnerRef) {
        let is_group = workload.reference.kind == WorkloadKind::Group;
        let real = self.controller.replace(workload);
        if is_group {
            Arc::make_mut(&mut self.spec)
                .take_lasting_names(&[&self.name, real.as_ref().map_or("", |owner| &owner.reference.name)]);
            self.rename_in_status(|container| (container.name_in_spec(), &container.name));
        }
        self.real_controller = Some(real.into());
    }

    /// Undoes [`Self::join`].
    pub fn leave(&mut self) {
        let Some(real) = self.real_controller.take() else { return };
        self.controller = *real;
        self.rename_in_status(|container| (&container.name, container.name_in_spec()));
        for container in &mut Arc::make_mut(&mut self.spec).containers {
            container.name = container.generated_name.take().unwrap_or_else(|| container.name.clone());
        }
    }

    fn rename_in_status(&mut self, from_and_to: fn(&Container) -> (&String, &String)) {
        let resized = self.outside_resizes.iter_mut().map(|resize| &mut resize.owner.container);
        for name in self.statuses.iter_mut().map(|status| &mut status.name).chain(resized) {
            if let Some((_, to)) = self.spec.containers.iter().map(from_and_to).find(|(from, _)| *from == name) {
                name.clone_from(to);
            }
        }
    }

    /// The node that the Pod has, or that a DaemonSet has made it for.
    pub fn home(&self) -> Option<&String> {
        self.node.as_ref().or(self.spec.placement.pinned_node())
    }

    /// Whether the status shows the resources that the spec asks for.
    pub fn is_confirmed(&self) -> bool {
        self.progress == Progress::Settled
            && self.spec.long_running().all(|container| {
                self.status(&container.name)
                    .is_none_or(|status| status.shows(&container.resources, &self.spec.pod_level))
            })
    }

    pub fn kills(&self) -> impl Iterator<Item = &Kill> {
        self.statuses.iter().flat_map(|status| &status.kills)
    }

    pub fn restarts(&self) -> u32 {
        self.statuses.iter().fold(0, |sum, status| sum.saturating_add(status.restarts))
    }

    pub fn restarts_of(&self, container: &str) -> u32 {
        self.status(container).map_or(0, |status| status.restarts)
    }

    /// Returns the first container that should be running and is not.
    pub fn down(&self) -> Option<&Container> {
        self.spec.long_running().find(|c| self.starting || self.status(&c.name).is_some_and(|status| !status.running))
    }

    pub fn status(&self, container: &str) -> Option<&ContainerStatus> {
        self.statuses.iter().find(|status| status.name == container)
    }
}
