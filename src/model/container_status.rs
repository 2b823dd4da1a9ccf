//! What a kubelet says of one container.

use jiff::{SignedDuration, Timestamp};

use super::quantity::Quantity;
use super::resources::{Amounts, Field, Resource, Resources, Side};

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerStatus {
    pub name: String,
    pub running: bool,
    pub running_since: Option<Timestamp>,
    pub ready: bool,
    pub creation: Option<Creation>,
    pub restarts: u32,
    /// How the container's last finished run ended.
    pub last_exit: Option<Exit>,
    /// The OOM kills that its status still shows, oldest first.
    pub kills: Vec<Kill>,
    /// The requests that the node has admitted.
    pub allocated: Option<Amounts>,
    /// The resources that the container runtime enforces.
    pub actual: Option<Resources>,
}

/// How far a container's creation has got.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Creation {
    /// The container may also be waiting for a volume, a network or its image.
    UnderWay,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exit {
    pub cause: ExitCause,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExitCause {
    OomKill,
    /// The container ended with this code. An OOM kill gives 137 where the runtime misses it, and so does any SIGKILL.
    Code(i32),
    /// The kubelet lost track of the container, as it does when its node restarts.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Kill {
    /// Identifies the kill, whether it shows in the container's `state` or in its `lastState`.
    pub id: String,
    pub at: Option<Timestamp>,
}

impl ExitCause {
    pub const SUCCESS: Self = Self::Code(0);
    pub const SIGKILL: Self = Self::Code(137);
    /// How Node.js and .NET end when their heap is full.
    pub const SIGABRT: Self = Self::Code(134);
    /// How a JVM ends under `-XX:+ExitOnOutOfMemoryError`.
    pub const JVM_OUT_OF_MEMORY: Self = Self::Code(3);
}

impl Exit {
    pub fn run_length(&self) -> Option<SignedDuration> {
        Some(self.finished?.duration_since(self.started?))
    }
}

impl ContainerStatus {
    /// Whether the container has exited, and has not run since.
    pub fn is_down(&self) -> bool {
        !self.running && self.last_exit.is_some()
    }

    pub fn is_down_by_oom(&self) -> bool {
        !self.running && self.last_exit.is_some_and(|exit| exit.cause == ExitCause::OomKill)
    }

    /// How often the container has exited.
    pub fn exits(&self) -> u32 {
        self.restarts.saturating_add(self.is_down().into()).max(self.last_exit.is_some().into())
    }

    /// Whether the container has these resources. Where it has no limit of its own, a kubelet shows its Pod's.
    pub fn shows(&self, spec: &Resources, pod_level: &Resources) -> bool {
        let is_inherited = |field: Field| field.0 == Side::Limit && spec[field].is_none() && pod_level[field].is_some();
        let enforced = |actual: Resources| {
            let mut own = Field::ALL.into_iter().filter(|&field| !is_inherited(field));
            own.all(|field| actual.or_zero(field).distance(spec.or_zero(field)) < cgroup_grain(field.1))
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
