//! How much of a change can be made in place on this cluster.

use super::is_admissible;
use super::obstacle::{Obstacle, ObstacleKind};
use crate::api::target::Target;
use crate::formats::kubernetes::tunables::spelled;
use crate::model::ceiling;
use crate::model::constraints::Constraints;
use crate::model::heap::memory_for;
use crate::model::limit_range::with_defaults;
use crate::model::pod::{Container, Pod, Role};
use crate::model::quantity::Quantity;
use crate::model::resize_support::ResizeSupport;
use crate::model::resources::{Field, Resource, Sizes};
use crate::model::usage::PodUsage;

/// A memory limit stays at least this far above what is in use.
const MARGIN_PERCENT: u128 = 10;

/// What decides whether a running Pod can be resized.
#[derive(Clone, Copy)]
pub struct InPlace<'a> {
    pub support: ResizeSupport,
    pub constraints: &'a Constraints<'a>,
    pub usage: Option<&'a PodUsage>,
    pub may_restart: bool,
    /// The target that the resize is for. It is unset for one that only takes back a boost or a failed resize.
    pub target: Option<&'a Target>,
}

impl<'a> InPlace<'a> {
    /// Allows no restart, and leaves the memory in use out of account.
    pub fn without_restart(support: ResizeSupport, constraints: &'a Constraints<'a>) -> Self {
        Self { support, constraints, usage: None, may_restart: false, target: None }
    }

    /// Finds the nearest sizes to `wanted` that a resize can reach. Where that is not the whole change, requests go
    /// before limits and CPU before memory.
    pub fn toward(&self, current: &Pod, wanted: &Pod) -> Sizes {
        let mut unobstructed = as_resized(current, wanted);
        for (then, now) in unobstructed.containers.iter_mut().zip(&current.containers) {
            for resource in Resource::ALL {
                for field in [resource.limit(), resource.request()] {
                    if self.container_obstacle(now, then, resource).is_some() {
                        then.resources[field] = now.resources[field];
                    }
                }
            }
            then.launch.given = now.launch.given;
        }
        let [cpu_request, memory_request, cpu_limit, memory_limit] = Field::ALL;
        let cpu: [&[Field]; 3] = [&[], &[cpu_limit], &[cpu_limit, cpu_request]];
        let memory: [&[Field]; 3] = [&[], &[memory_limit], &[memory_limit, memory_request]];
        let withheld = cpu.into_iter().flat_map(|cpu| memory.map(|memory| [cpu, memory].concat()));
        let is_possible = |pod: &Pod| self.obstacle(current, pod).is_none() && is_admissible(pod, self.constraints);
        let reached = withheld.map(|fields| keeping(&unobstructed, &fields, current)).find(is_possible);
        reached.as_ref().unwrap_or(current).sizes()
    }

    /// Finds the gravest obstacle: one that would kill a container, then one that the API server would refuse, then
    /// one that would restart a container.
    pub fn obstacle(&self, current: &Pod, wanted: &Pod) -> Option<Obstacle> {
        let wanted = &as_resized(current, wanted);
        let pairs = || current.containers.iter().zip(&wanted.containers);
        let of_containers =
            pairs().flat_map(|(now, then)| Resource::ALL.map(|resource| self.container_obstacle(now, then, resource)));
        let of_heaps = pairs().filter_map(|(now, then)| heap_drift(now, then).or_else(|| ceiling_drift(now, then)));
        let all = self.pod_obstacle(current, wanted).into_iter().chain(of_containers.flatten()).chain(of_heaps);
        all.min_by_key(|obstacle| match obstacle.kind {
            ObstacleKind::MemoryInUse => 0,
            ObstacleKind::RestartRequired => 2,
            _ => 1,
        })
    }

    fn pod_obstacle(&self, current: &Pod, wanted: &Pod) -> Option<Obstacle> {
        let not_resizable = |why: &str| Some(ObstacleKind::PodNotResizable.because(why));
        if !self.support.can_resize() {
            let why = "this cluster cannot resize Pods in place, which needs Kubernetes 1.33 or later";
            return Some(ObstacleKind::ClusterCannotResize.because(why));
        }
        if current.windows {
            return not_resizable("Windows Pods cannot be resized in place");
        }
        if !current.pod_level.is_empty() && !self.support.covers_pod_level_resources() {
            return not_resizable("a Pod with pod-level resources cannot be resized before Kubernetes 1.36");
        }
        let is_outgrown = |field| current.pod_level[field].is_some_and(|most| wanted.container_sum(field) > Some(most));
        if Resource::ALL.map(Resource::request).into_iter().any(is_outgrown) {
            return not_resizable("only a new Pod can have higher pod-level requests");
        }
        let (from, to) = (current.qos(), wanted.qos());
        if from != to {
            return Some(ObstacleKind::QosChange.because(format!("a running Pod cannot go from {from} to {to}")));
        }
        // The API server fills in defaults at a resize too, and a new memory limit can kill.
        if self.gains_defaults(wanted) {
            return not_resizable(
                "a resize would give the Pod the defaults of a LimitRange that is newer than the Pod",
            );
        }
        None
    }

    fn gains_defaults(&self, pod: &Pod) -> bool {
        with_defaults(pod, &self.constraints.limit_ranges).containers != with_defaults(pod, &[]).containers
    }

    /// Keeps a memory limit from falling under a process that has sized itself by that limit.
    fn under_running_ceiling(&self, now: &Container, then: &Container) -> Option<Obstacle> {
        let target = self.target?;
        if !tightens_memory(now, then) {
            return None;
        }
        // Even a restart keeps the variables that the Pod was created with.
        let told =
            now.ceilings.iter().filter(|ceiling| target.scales_ceilings && now.launch.is_tunable(ceiling.source));
        if let Some((needed, source)) = ceiling::least_limit(&Vec::from_iter(told.copied()), Quantity::ZERO)
            && then.resources.limits.memory < Some(needed)
        {
            let why = format!("its process was given {source} at its start, so only a new Pod can have a lower limit");
            return Some(ObstacleKind::RuntimeCeiling.because(format!("{}: {why}", now.name)));
        }
        if target.stated_memory_limit(&now.name).is_some() || now.restarts_on.contains(&Resource::Memory) {
            return None;
        }
        let source = ceiling::taken_from_limit(&now.ceilings)?;
        let why =
            format!("{source} was sized by the memory limit at its start, so only a new Pod can have a lower one");
        Some(ObstacleKind::RuntimeCeiling.because(format!("{}: {why}", now.name)))
    }

    fn container_obstacle(&self, now: &Container, then: &Container, resource: Resource) -> Option<Obstacle> {
        use ObstacleKind::*;
        if resource == Resource::Memory
            && let Some(danger) = memory_in_use(now, then, self.usage)
                .or_else(|| under_running_heap(now, then))
                .or_else(|| self.under_running_ceiling(now, then))
        {
            return Some(danger);
        }
        let [request, limit] =
            [resource.request(), resource.limit()].map(|field| (now.resources[field], then.resources[field]));
        let restarts = now.restarts_on.contains(&resource);
        let limit_only_rises = resource == Resource::Memory && self.support.only_raises_memory_limits() && !restarts;
        let (kind, problem) = match (request, limit) {
            _ if request.0 == request.1 && limit.0 == limit.1 => return None,
            ((Some(_), None), _) => (RequestRemoval, "a running Pod cannot lose its request for"),
            (_, (Some(_), None)) => (LimitRemoval, "a running Pod cannot lose its limit on"),
            (_, (None, Some(_))) if limit_only_rises => (MemoryLimitAddition, "Kubernetes 1.33 cannot add a limit on"),
            (_, (Some(from), Some(to))) if limit_only_rises && to < from => {
                (MemoryLimitDecrease, "Kubernetes 1.33 cannot lower a limit on")
            }
            _ if restarts && !self.may_restart => (RestartRequired, "its resizePolicy restarts it for a change of"),
            _ => return None,
        };
        Some(kind.because(format!("{}: {problem} {resource}", now.name)))
    }
}

/// Takes out of `wanted` what only admission can change: init containers that run once, and pod-level requests.
fn as_resized(current: &Pod, wanted: &Pod) -> Pod {
    let mut pod = Pod { pod_level: current.pod_level, ..wanted.clone() };
    for (then, now) in pod.containers.iter_mut().zip(&current.containers).filter(|(_, now)| now.role == Role::Init) {
        then.resources = now.resources;
    }
    pod
}

fn heap_drift(now: &Container, then: &Container) -> Option<Obstacle> {
    if !now.changes_heap(then) {
        return None;
    }
    let heap = then.launch.given.map_or("the template's heap".into(), |heap| heap.to_string());
    Some(ObstacleKind::HeapDrift.because(format!("{}: only a new Pod can have {heap}", now.name)))
}

fn ceiling_drift(now: &Container, then: &Container) -> Option<Obstacle> {
    let (has, next) = now.short_ceilings(then).next()?;
    let [from, to] = [has, next].map(|one| spelled(one.kind, one.value()));
    let why = format!("its process started with {} at {from}, and only a new Pod can have {to}", has.kind.name());
    Some(ObstacleKind::RuntimeCeiling.because(format!("{}: {why}", now.name)))
}

/// Keeps memory above a running JVM's heap. A JVM keeps the heap that it started with, and may come to use all of it.
fn under_running_heap(now: &Container, then: &Container) -> Option<Obstacle> {
    let drift = heap_drift(now, then);
    let running = now.launch.running_xmx(now.resources.limits.memory);
    let shrinks = match running {
        Some(running) => then.heap().is_none_or(|next| next.xmx < running),
        None => drift.is_some(),
    };
    let least = running.map_or(Quantity::MAX, memory_for);
    let falls_under = |field: Field| {
        field.exceeds(now.resources[field], then.resources[field])
            && then.resources[field].is_none_or(|amount| amount < least)
    };
    let is_stale = drift.is_some() || (tightens_memory(now, then) && !now.restarts_on.contains(&Resource::Memory));
    let is_under = falls_under(Resource::Memory.limit()) || falls_under(Resource::Memory.request());
    if !(shrinks && is_under && is_stale) {
        return None;
    }
    drift.or_else(|| {
        let why = "its JVM took its heap from a higher limit, and keeps it until the Pod is replaced";
        Some(ObstacleKind::HeapDrift.because(format!("{}: {why}", now.name)))
    })
}

/// Returns `wanted`, with some fields kept as they are in `current`.
pub fn keeping(wanted: &Pod, fields: &[Field], current: &Pod) -> Pod {
    let mut pod = wanted.clone();
    for (container, now) in pod.containers.iter_mut().zip(&current.containers) {
        fields.iter().for_each(|&field| container.resources[field] = now.resources[field]);
    }
    pod
}

pub fn tightens_memory(now: &Container, then: &Container) -> bool {
    let limit = Resource::Memory.limit();
    limit.exceeds(now.resources[limit], then.resources[limit])
}

/// Refuses a memory limit that is too near what the container uses. The message leaves out the amount in use, which
/// would change the status at every reconcile.
pub fn memory_in_use(now: &Container, then: &Container, usage: Option<&PodUsage>) -> Option<Obstacle> {
    let used = usage?.get(now.name_in_spec())?.memory?;
    let limit = then.resources.limits.memory?;
    if !tightens_memory(now, then) || used.scaled(100 + MARGIN_PERCENT, 100) <= limit {
        return None;
    }
    let limit = Resource::Memory.show(limit);
    let message = format!(
        "{}: a memory limit of {limit} is not {MARGIN_PERCENT}% above what it uses now, and would risk an OOM kill",
        now.name
    );
    Some(ObstacleKind::MemoryInUse.because(message))
}
