//! A Pod's spec as sizing sees it, and the sums and classes that Kubernetes derives from one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ceiling::Ceiling;
use super::heap::{Heap, Heaps};
use super::launch::Launch;
use super::placement::Placement;
use super::probes::Probes;
use super::quantity::Quantity;
use super::resources::{Amounts, Field, Resource, Resources, Side, Sizes};
use super::tunable::Tunable;

pub const CORE: Quantity = Quantity::units(1);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// The init containers and then the regular ones, each in spec order.
    pub containers: Vec<Container>,
    /// `spec.resources`. Only its requests are ever changed, at admission and under `pod-level-requests`.
    pub pod_level: Resources,
    pub overhead: Amounts,
    pub placement: Arc<Placement>,
    pub scope: ScopeTraits,
    pub windows: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    pub name: String,
    /// The name in the spec, where the container goes by another in its group.
    pub generated_name: Option<String>,
    pub role: Role,
    pub resources: Resources,
    /// Resources whose `resizePolicy` is `RestartContainer`.
    pub restarts_on: Vec<Resource>,
    /// Storage, huge pages and devices, as written.
    pub other: Vec<OtherResource>,
    pub claims: Vec<ResourceClaim>,
    pub launch: Launch,
    pub ceilings: Vec<Ceiling>,
    pub probes: Probes,
}

impl Container {
    pub fn new(name: &str, role: Role, resources: Resources) -> Self {
        Self {
            name: name.into(),
            generated_name: None,
            role,
            resources,
            restarts_on: Vec::new(),
            other: Vec::new(),
            claims: Vec::new(),
            launch: Launch::default(),
            ceilings: Vec::new(),
            probes: Probes::default(),
        }
    }

    /// The name by which Kubernetes knows the container.
    pub fn name_in_spec(&self) -> &String {
        self.generated_name.as_ref().unwrap_or(&self.name)
    }

    /// Returns the heap that the container's JVM would start with, as far as its spec shows.
    pub fn heap(&self) -> Option<Heap> {
        self.launch.heap(self.resources.limits.memory)
    }

    /// Whether snug's own flags would give a JVM that started as `next` a different heap.
    pub fn changes_heap(&self, next: &Self) -> bool {
        self.launch.given != next.launch.given && self.heap() != next.heap()
    }

    /// Pairs each ceiling of snug's that holds the running process back with the one that `next` would start with.
    pub fn short_ceilings<'a>(&'a self, next: &'a Self) -> impl Iterator<Item = (&'a Tunable, &'a Tunable)> {
        self.launch.tunables.iter().zip(&next.launch.tunables).filter(|(now, then)| now.is_short_of(then))
    }

    /// Whether only a new process could be as `next` is, whatever its resources.
    pub fn needs_new_process(&self, next: &Self) -> bool {
        self.changes_heap(next) || self.short_ceilings(next).next().is_some()
    }
}

/// A container's use of a device through dynamic resource allocation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResourceClaim {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OtherResource {
    pub side: Side,
    pub name: String,
    pub amount: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Regular,
    /// An init container with `restartPolicy: Always`.
    Sidecar,
    /// An init container that runs to completion. It counts in sums, and is sized only at admission.
    Init,
}

/// What makes a Pod request more than its running containers do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pin<'a> {
    PodLevel,
    InitContainer(&'a str),
}

impl Pin<'_> {
    pub fn describe(self) -> String {
        match self {
            Self::PodLevel => "its pod-level requests".into(),
            Self::InitContainer(name) => format!("init container {name}"),
        }
    }

    /// What would let the request fall.
    pub fn remedy(self) -> String {
        match self {
            Self::PodLevel => "set snug.dev/pod-level-requests=true".into(),
            Self::InitContainer(name) => format!("give {name} less in a Recommendation"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Qos {
    BestEffort,
    Burstable,
    Guaranteed,
}

impl Pod {
    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.name == name)
    }

    /// Lists the containers that run for the Pod's whole life.
    pub fn long_running(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(|container| container.role != Role::Init)
    }

    pub fn sizes(&self) -> Sizes {
        self.long_running().map(|container| (container.name.clone(), container.resources)).collect()
    }

    /// The same, with the init containers that run to completion.
    pub fn all_sizes(&self) -> Sizes {
        self.containers.iter().map(|container| (container.name.clone(), container.resources)).collect()
    }

    /// Adds each container that the Pod lacks as a regular one, of which only the size is known.
    pub fn with_containers(mut self, sizes: &Sizes) -> Self {
        for (name, &resources) in sizes {
            if self.container(name).is_none() {
                self.containers.push(Container::new(name, Role::Regular, resources));
            }
        }
        self
    }

    /// Returns the heaps that snug has set.
    pub fn heaps(&self) -> Heaps {
        self.containers.iter().filter_map(|container| Some((container.name.clone(), container.launch.given?))).collect()
    }

    /// Whether `next` has other resources, another heap or a higher ceiling.
    pub fn differs_from(&self, next: &Self) -> bool {
        self.sizes() != next.sizes()
            || self.containers.iter().zip(&next.containers).any(|(now, then)| now.needs_new_process(then))
    }

    /// Returns a copy of the Pod with the named containers at these sizes.
    pub fn with_sizes(&self, sizes: &Sizes) -> Self {
        let mut pod = self.clone();
        for container in &mut pod.containers {
            container.resources = sizes.get(&container.name).copied().unwrap_or(container.resources);
        }
        pod
    }

    /// Returns a copy of the Pod with the requests that `sizes` states.
    pub fn with_requests(&self, sizes: &Sizes) -> Self {
        let mut pod = self.clone();
        for container in &mut pod.containers {
            let requests = sizes.get(&container.name).map(|sizes| sizes.requests).unwrap_or_default();
            container.resources.requests = requests.or(container.resources.requests);
        }
        pod
    }

    /// Returns the most that the containers need at once: while running, or while an init container runs beside the
    /// sidecars started before it. The result is `None` if no container sets the field.
    pub fn container_sum(&self, field: Field) -> Option<Quantity> {
        let mut running = None;
        let mut init_peak = None;
        for container in &self.containers {
            let Some(amount) = container.resources[field] else { continue };
            let together = Some(running.unwrap_or_default() + amount);
            match container.role {
                Role::Init => init_peak = init_peak.max(together),
                Role::Sidecar | Role::Regular => running = together,
            }
        }
        // `None` is less than any amount, here and above.
        running.max(init_peak)
    }

    /// Returns the totals that a LimitRange of type Pod judges.
    pub fn total(&self) -> Resources {
        Resources::from_fn(|field| self.pod_level[field].or_else(|| self.container_sum(field)))
    }

    /// Returns the totals that the scheduler and quotas charge, which include the overhead.
    pub fn footprint(&self) -> Resources {
        let total = self.total();
        Resources::from_fn(|field| match (total[field], self.overhead[field.1]) {
            (Some(amount), Some(overhead)) => Some(amount + overhead),
            (None, overhead) if field.0 == Side::Request => overhead,
            (amount, _) => amount,
        })
    }

    /// Sums the requests of the containers that run for the Pod's whole life.
    pub fn running_request(&self, resource: Resource) -> Quantity {
        self.long_running().map(|container| container.resources.or_zero(resource.request())).sum()
    }

    /// Finds what keeps the Pod's request above that sum, overhead aside.
    pub fn pin(&self, resource: Resource) -> Option<Pin<'_>> {
        let request = resource.request();
        let of_containers = self.container_sum(request).unwrap_or_default();
        if self.pod_level.or_zero(request) > of_containers {
            return Some(Pin::PodLevel);
        }
        let inits = self.containers.iter().filter(|container| container.role == Role::Init);
        let largest = inits.max_by_key(|container| container.resources[request])?;
        (of_containers > self.running_request(resource)).then_some(Pin::InitContainer(&largest.name))
    }

    /// Lists the containers that a static CPU manager would pin cores to.
    pub fn with_whole_cores(&self) -> impl Iterator<Item = &Container> {
        let is_whole = |cores: Quantity| cores == cores.round_down(CORE);
        let is_guaranteed = self.qos() == Qos::Guaranteed;
        self.long_running()
            .filter(move |container| is_guaranteed && container.resources.requests.cpu.is_some_and(is_whole))
    }

    /// Derives the QoS class as Kubernetes does: init containers count, zero counts as unset, and pod-level resources
    /// decide alone.
    pub fn qos(&self) -> Qos {
        if self.pod_level.is_empty() {
            qos_of(self.containers.iter().map(|container| &container.resources))
        } else {
            qos_of([&self.pod_level].into_iter())
        }
    }
}

fn qos_of<'a>(mut all: impl Iterator<Item = &'a Resources> + Clone) -> Qos {
    let is_set = |resources: &Resources, field: Field| resources.or_zero(field) > Quantity::ZERO;
    let is_fixed = |resources: &Resources, resource: Resource| {
        is_set(resources, resource.limit()) && resources[resource.request()] == resources[resource.limit()]
    };
    if !all.clone().any(|resources| Field::ALL.into_iter().any(|field| is_set(resources, field))) {
        Qos::BestEffort
    } else if all.all(|resources| Resource::ALL.into_iter().all(|resource| is_fixed(resources, resource))) {
        Qos::Guaranteed
    } else {
        Qos::Burstable
    }
}

/// The properties of a Pod that quota scopes select on, besides its QoS class.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScopeTraits {
    pub has_deadline: bool,
    pub priority_class: Option<String>,
    pub cross_namespace_affinity: bool,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{pod, quantity};

    #[test]
    fn the_sum_is_the_peak_over_the_pods_life() {
        let cases = [
            ("a 100m/- -/-; b 50m/- -/-", "150m"),
            ("init:i 2/- -/-; a 100m/- -/-", "2"),
            ("sidecar:s 50m/- -/-; a 100m/- -/-", "150m"),
            ("sidecar:s 50m/- -/-; init:i 1/- -/-; a 100m/- -/-", "1050m"),
            ("init:i 1/- -/-; sidecar:s 50m/- -/-; a 100m/- -/-", "1"),
        ];
        for (spec, sum) in cases {
            assert_eq!(pod(spec).container_sum(Resource::Cpu.request()), Some(quantity(sum)), "{spec}");
        }
    }

    #[test]
    fn qos_counts_every_container_and_reads_zero_as_unset() {
        let cases = [
            ("a -/- -/-", Qos::BestEffort),
            ("a 0/0 0/-", Qos::BestEffort),
            ("a 1/1 1Gi/1Gi", Qos::Guaranteed),
            ("a 1/1 -/-", Qos::Burstable),
            ("init:i -/- -/-; a 1/1 1Gi/1Gi", Qos::Burstable),
            ("pod 1/1 1Gi/1Gi; a 100m/- -/-", Qos::Guaranteed),
        ];
        for (spec, qos) in cases {
            assert_eq!(pod(spec).qos(), qos, "{spec}");
        }
    }
}
