//! A Pod that exists, with what its kubelet says about it.

use jiff::Timestamp;

use super::container_status::{ContainerStatus, Kill};
use super::pod::{Container, Pod};
use super::quantity::Quantity;
use super::resources::{ByResource, Resource};
use super::small_map::SmallMap;
use super::updates::Ownership;
use super::workload::OwnerRef;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunningPod {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub controller: Option<OwnerRef>,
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
    pub spec: Pod,
    /// How much more the Pod requests than it arrived with, any startup boost aside.
    pub increase: ByResource<Quantity>,
    /// snug's own annotations, unparsed.
    pub annotations: SmallMap<String>,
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
