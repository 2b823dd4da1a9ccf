//! A Pod that exists, with what its kubelet says about it.

use jiff::{SignedDuration, Timestamp};

use super::pod::{Container, Pod};
use super::quantity::Quantity;
use super::resources::{Amounts, Field, Resource, Resources};
use super::small_map::SmallMap;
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
    /// Whether the Pod has failed. The index keeps such a Pod only for its OOM kill.
    pub failed: bool,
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
    /// snug's own annotations, unparsed.
    pub annotations: SmallMap<String>,
    pub statuses: Vec<ContainerStatus>,
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerStatus {
    pub name: String,
    pub running: bool,
    pub running_since: Option<Timestamp>,
    pub restarts: u32,
    /// The length of the container's last finished run.
    pub last_run: Option<SignedDuration>,
    /// The OOM kills that its status still shows, oldest first.
    pub kills: Vec<Kill>,
    /// Whether the container has not run since it was OOM-killed.
    pub is_down_by_oom: bool,
    /// The requests that the node has admitted.
    pub allocated: Option<Amounts>,
    /// The resources that the container runtime enforces.
    pub actual: Option<Resources>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Kill {
    /// Identifies the kill, whether it shows in the container's `state` or in its `lastState`.
    pub id: String,
    pub at: Option<Timestamp>,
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
            && self
                .spec
                .long_running()
                .all(|container| self.status(&container.name).is_none_or(|status| status.shows(&container.resources)))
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

impl ContainerStatus {
    fn shows(&self, spec: &Resources) -> bool {
        let enforced = |actual: Resources| {
            Field::ALL
                .into_iter()
                .all(|field| actual.or_zero(field).distance(spec.or_zero(field)) < cgroup_grain(field.1))
        };
        self.allocated.is_none_or(|allocated| allocated == spec.requests)
            && (!self.running || self.actual.is_none_or(enforced))
    }
}

/// Returns how far an enforced amount may be off, since a cgroup rounds CPU to a share of its period and memory to a
/// page.
fn cgroup_grain(resource: Resource) -> Quantity {
    match resource {
        Resource::Cpu => Quantity::milli(10),
        Resource::Memory => Quantity::units(64 << 10),
    }
}
