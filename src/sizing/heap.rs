//! A JVM's heap and the memory around it, which are only safe together.

use std::borrow::Cow;

use crate::api::target::Target;
use crate::model::heap::{Heap, memory_for};
use crate::model::pod::{Container, Pod, Role};
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Resource, Resources};

/// Returns the Pod with the target's heaps and no other heap of snug's. The `cramped` containers get none.
pub fn give<'a>(pod: &'a Pod, target: &Target, cramped: &[String], reasons: &mut Vec<Reason>) -> Cow<'a, Pod> {
    let mut given = Cow::Borrowed(pod);
    for (index, container) in pod.containers.iter().enumerate() {
        let name = &container.name;
        let is_cramped = cramped.contains(&container.name);
        let is_sized = container.role != Role::Init && target.covers(name, Resource::Memory);
        let wanted = if is_sized { target.jvm.heaps.get(name).copied() } else { None };
        let refusal = wanted.and_then(|heap| refusal(container, heap, target, is_cramped));
        let heap = if refusal.is_none() { wanted } else { None };
        reasons.extend(refusal);
        if heap != container.launch.given {
            given.to_mut().containers[index].launch.given = heap;
        }
    }
    given
}

fn refusal(container: &Container, heap: Heap, target: &Target, is_cramped: bool) -> Option<Reason> {
    let Container { name, launch, resources, .. } = container;
    let refused = |code: Code, why: &str| Some(code.because(format!("{name}: {heap} is not set, because {why}")));
    let known = target.jvm.approved_against.get(name).map(|known| known.xmx);
    match (launch.barrier, launch.own_heap(resources.limits.memory)) {
        (Some(barrier), _) => refused(Code::JVMHeapNotSet, &barrier.to_string()),
        (_, Some(own)) if own.xmx > heap.xmx && known.is_none_or(|known| own.xmx > known) => {
            refused(Code::NewRelease, "the Pod's own heap has grown since this size was approved")
        }
        _ if is_cramped => refused(Code::JVMHeapNotSet, "its memory limit cannot rise far enough to hold it"),
        _ => None,
    }
}

/// Finds a container whose limit has come out below the memory that goes with the heap that it was given.
pub fn cramped<'a>(sized: &'a Pod, target: &Target) -> Option<&'a String> {
    let is_cramped = |Container { name, launch, resources, .. }: &&Container| {
        let meant = target.containers.get(name).and_then(|meant| meant.requests.memory);
        launch
            .given
            .zip(resources.limits.memory)
            .is_some_and(|(heap, limit)| limit < memory_for(heap.xmx).within(meant, None))
    };
    sized.containers.iter().find(is_cramped).map(|container| &container.name)
}

/// Returns the least memory for the container, and a description of the heap that needs it. Only snug's own heap raises
/// the memory above the original.
pub fn floor(container: &Container, target: &Target) -> Option<(Resources, String)> {
    let Container { name, launch, resources: original, .. } = container;
    let (least, what) = match container.heap().map(|heap| heap.xmx) {
        _ if target.jvm.exempt.contains(name) => return None,
        // The recommended memory counts on a heap that this JVM does not get.
        None => (Quantity::MAX, target.jvm.recommended.get(name).map(|_| "its own heap".into())?),
        Some(xmx) => (memory_for(xmx), format!("a heap of {}", Resource::Memory.show(xmx))),
    };
    let mut floor = Resources::default();
    (floor.requests.memory, floor.limits.memory) = match launch.given {
        Some(_) => (Some(least), Some(least.within(None, target.limits.get(name).and_then(|rules| rules.max.memory)))),
        None => (
            // A share of the limit is what the JVM may take, and says nothing of what it needs.
            if launch.is_proportional() { None } else { original.requests.memory.map(|request| request.min(least)) },
            Some(least.within(None, original.limits.memory)).filter(|&limit| limit < Quantity::MAX),
        ),
    };
    Some((floor, what))
}
