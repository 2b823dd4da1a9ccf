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
    /// Set by StatefulSets and DaemonSets. A Deployment's is on the ReplicaSet.
    pub revision: Option<String>,
    pub terminating: bool,
    /// Finished, and on record only for its OOM kill.
    pub failed: bool,
    pub created: Option<Timestamp>,
    /// When its kubelet took it on.
    pub started: Option<Timestamp>,
    /// Bound to a node that has not started it yet.
    pub starting: bool,
    pub node: Option<String>,
    pub ready: bool,
    /// When `ready` last changed.
    pub since: Option<Timestamp>,
    /// The annotation that asks for it not to be disrupted.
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
    /// How long its last finished run lasted.
    pub last_run: Option<SignedDuration>,
    /// The OOM kills that its status still shows, oldest first.
    pub kills: Vec<Kill>,
    /// It has not run since one.
    pub is_down_by_oom: bool,
    /// The requests that the node has admitted.
    pub allocated: Option<Amounts>,
    /// What the runtime enforces.
    pub actual: Option<Resources>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Kill {
    /// The same wherever in the status it shows, and different from any other kill's.
    pub id: String,
    pub at: Option<Timestamp>,
}

/// The kubelet's word on the latest spec.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Progress {
    #[default]
    Settled,
    Unseen,
    Applying,
    /// No room on the node now; the kubelet retries.
    Deferred(String),
    /// The node can never hold it.
    Infeasible(String),
    /// Admitted, but the runtime failed to apply it; the kubelet retries.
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

    /// The first container that should be running and is not.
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
            && self.actual.filter(|_| self.running).is_none_or(enforced)
    }
}

/// A cgroup rounds CPU to a share of its period and memory to a page.
fn cgroup_grain(resource: Resource) -> Quantity {
    match resource {
        Resource::Cpu => Quantity::milli(10),
        Resource::Memory => Quantity::units(64 << 10),
    }
}
