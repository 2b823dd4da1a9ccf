//! How much of a change can be made in place on this cluster.

use super::is_admissible;
use crate::model::constraints::Constraints;
use crate::model::heap::memory_for;
use crate::model::limit_range::with_defaults;
use crate::model::pod::{Container, Pod};
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resize_support::ResizeSupport;
use crate::model::resources::{Field, Resource, Sizes};
use crate::model::usage::PodUsage;

/// A memory limit stays at least this far above what is in use.
const MARGIN_PERCENT: u128 = 10;

#[derive(Clone, Copy)]
pub struct InPlace<'a> {
    pub support: ResizeSupport,
    pub constraints: &'a Constraints<'a>,
    pub usage: Option<&'a PodUsage>,
    pub may_restart: bool,
}

impl InPlace<'_> {
    /// The whole change if possible. Failing that, requests go before limits and CPU before memory.
    pub fn toward(&self, current: &Pod, wanted: &Pod) -> Sizes {
        let mut open = wanted.clone();
        for (then, now) in open.containers.iter_mut().zip(&current.containers) {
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
        let possible = |pod: &Pod| self.obstacle(current, pod).is_none() && is_admissible(pod, self.constraints);
        let reached = withheld.map(|fields| without(&open, &fields, current)).find(possible);
        reached.as_ref().unwrap_or(current).sizes()
    }

    /// What would kill a container, be refused by the API server, or restart a container, in that order.
    pub fn obstacle(&self, current: &Pod, wanted: &Pod) -> Option<Reason> {
        let pairs = current.containers.iter().zip(&wanted.containers);
        let each =
            pairs.flat_map(|(now, then)| Resource::ALL.map(|resource| self.container_obstacle(now, then, resource)));
        let heaps = current.containers.iter().zip(&wanted.containers).filter_map(|(now, then)| heap_drift(now, then));
        let all = self.pod_obstacle(current, wanted).into_iter().chain(each.flatten()).chain(heaps);
        all.min_by_key(|obstacle| (obstacle.code != Code::MemoryInUse, obstacle.code == Code::RestartRequired))
    }

    fn pod_obstacle(&self, current: &Pod, wanted: &Pod) -> Option<Reason> {
        let (code, message) = match (current.qos(), wanted.qos()) {
            _ if !self.support.can_resize() => (
                Code::ResizeUnsupported,
                "this cluster cannot resize Pods in place, which needs Kubernetes 1.33 or later".into(),
            ),
            _ if current.windows => (Code::PodNotResizable, "Windows Pods cannot be resized in place".into()),
            _ if !current.pod_level.is_empty() && !self.support.covers_pod_level_resources() => (
                Code::PodNotResizable,
                "a Pod with pod-level resources cannot be resized before Kubernetes 1.36".into(),
            ),
            (from, to) if from != to => {
                (Code::QoSChangeForbidden, format!("a running Pod cannot go from {from} to {to}"))
            }
            // The API server fills in defaults at a resize too, and a new memory limit can kill.
            _ if self.gains_defaults(wanted) => (
                Code::PodNotResizable,
                "a resize would give it the defaults of a LimitRange that is newer than it is".into(),
            ),
            _ => return None,
        };
        Some(code.because(message))
    }

    fn gains_defaults(&self, pod: &Pod) -> bool {
        with_defaults(pod, &self.constraints.limit_ranges).containers != with_defaults(pod, &[]).containers
    }

    fn container_obstacle(&self, now: &Container, then: &Container, resource: Resource) -> Option<Reason> {
        let [request, limit] =
            [resource.request(), resource.limit()].map(|field| (now.resources[field], then.resources[field]));
        let restarts = now.restarts_on.contains(&resource);
        let limit_only_rises = resource == Resource::Memory && self.support.only_raises_memory_limits() && !restarts;
        if let Some(in_use) = memory_in_use(now, then, self.usage).filter(|_| resource == Resource::Memory) {
            return Some(in_use);
        }
        if let Some(drift) = under_running_heap(now, then).filter(|_| resource == Resource::Memory) {
            return Some(drift);
        }
        let (code, problem) = match (request, limit) {
            _ if request.0 == request.1 && limit.0 == limit.1 => return None,
            ((Some(_), None), _) => {
                (Code::ResourceRequestsRemoveForbidden, "a running Pod cannot lose its request for")
            }
            (_, (Some(_), None)) => (Code::ResourceLimitsRemoveForbidden, "a running Pod cannot lose its limit on"),
            (_, (None, Some(_))) if limit_only_rises => {
                (Code::MemoryLimitsAddForbidden, "Kubernetes 1.33 cannot add a limit on")
            }
            (_, (Some(from), Some(to))) if limit_only_rises && to < from => {
                (Code::ResourceMemoryLimitCannotBeDecreased, "Kubernetes 1.33 cannot lower a limit on")
            }
            _ if restarts && !self.may_restart => {
                (Code::RestartRequired, "its resizePolicy restarts it for a change of")
            }
            _ => return None,
        };
        Some(code.because(format!("{}: {problem} {resource}", now.name)))
    }
}

fn heap_drift(now: &Container, then: &Container) -> Option<Reason> {
    let heap = || then.launch.given.map_or("its owner's heap".into(), |heap| heap.to_string());
    now.changes_heap(then)
        .then(|| Code::JVMHeapDrift.because(format!("{}: only a new Pod can have {}", now.name, heap())))
}

/// A JVM keeps the heap that it started with, and will use all of it whatever it uses now.
fn under_running_heap(now: &Container, then: &Container) -> Option<Reason> {
    let (drift, running) = (heap_drift(now, then), now.launch.running_xmx(now.resources.limits.memory));
    let shrinks = match running {
        Some(running) => then.heap().is_none_or(|next| next.xmx < running),
        None => drift.is_some(),
    };
    let least = running.map_or(Quantity::MAX, memory_for);
    let falls = |field: Field| {
        field.exceeds(now.resources[field], then.resources[field]) && then.resources[field] < Some(least)
    };
    let is_stale = drift.is_some() || (tightens_memory(now, then) && !now.restarts_on.contains(&Resource::Memory));
    let is_under = falls(Resource::Memory.limit()) || falls(Resource::Memory.request());
    let why =
        || format!("{}: its JVM took its heap from a higher limit, and keeps it until the Pod is replaced", now.name);
    (shrinks && is_under && is_stale).then(|| drift.unwrap_or_else(|| Code::JVMHeapDrift.because(why())))
}

/// `wanted`, with some fields as they are in `current`.
pub fn without(wanted: &Pod, fields: &[Field], current: &Pod) -> Pod {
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

/// The message leaves out the amount in use, which would change a status at every look.
pub fn memory_in_use(now: &Container, then: &Container, usage: Option<&PodUsage>) -> Option<Reason> {
    let (used, limit) = (usage?.get(&now.name)?.memory?, then.resources.limits.memory?);
    (tightens_memory(now, then) && used.scaled(100 + MARGIN_PERCENT, 100) > limit).then(|| {
        let limit = Resource::Memory.show(limit);
        Code::MemoryInUse
            .because(format!("{}: a memory limit of {limit} is not {MARGIN_PERCENT}% above what it uses", now.name))
    })
}
