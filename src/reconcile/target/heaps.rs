//! Which of a Recommendation's heaps go into its target.

use super::goal::TargetGoal;
use crate::api::target::{JvmTarget, Target};
use crate::index::{IndexedWorkload, Recommendation, runtime};
use crate::model::heap::{Heap, Heaps, mebibytes, memory_for};
use crate::model::reason::{Code, Reason};
use crate::model::resources::Sizes;
use crate::settings::Settings;

/// Lists the heaps as they are recommended, with the largest that the template or any current Pod has of its own.
pub fn basis(workload: &IndexedWorkload<'_>, recommendation: &Recommendation) -> JvmTarget {
    let pods = [workload.baseline()].into_iter().chain(workload.current_originals());
    let containers =
        pods.flat_map(|pod| pod.containers).filter(|container| recommendation.heaps.contains_key(&container.name));
    let own = containers.filter_map(|c| Some((c.launch.own_heap(c.resources.limits.memory)?, c.name)));
    let mut own: Vec<(Heap, String)> = own.collect();
    own.sort_by_key(|(heap, _)| heap.xmx);
    let approved_against = own.into_iter().map(|(heap, name)| (name, heap)).collect();
    JvmTarget { recommended: recommendation.heaps.clone(), approved_against, ..JvmTarget::default() }
}

/// A Recommendation with its heaps within their bounds, and the memory that those take.
pub struct Bounded {
    pub sizes: Sizes,
    heaps: Heaps,
    reasons: Vec<Reason>,
}

impl Bounded {
    pub fn new(workload: &IndexedWorkload<'_>, settings: &Settings, basis: &Target) -> Self {
        let mut bounded = Self { sizes: basis.recommended.clone(), heaps: Heaps::new(), reasons: Vec::new() };
        for (name, &recommended) in &basis.jvm.recommended {
            if let Some(why) = runtime::keeps_heap(workload, settings, name) {
                bounded.reasons.push(not_set(name, recommended, why));
                continue;
            }
            let bounds = settings.container(name).memory.xmx;
            let most = bounds.max.map(|max| max.round_down(mebibytes(1)));
            let xmx = recommended.xmx.within(bounds.min.map(|min| min.round_up(mebibytes(1))), most);
            let heap = Heap { xms: recommended.xms.min(xmx), xmx };
            if heap != recommended {
                let message = format!("{name}: a bound in containers.java.max-heap moves the heap to {heap}");
                bounded.reasons.push(Code::RequestBounds.because(message));
            }
            // The memory around the heap stays as it was recommended.
            if let Some(request) = bounded.sizes.get_mut(name).and_then(|sized| sized.requests.memory.as_mut()) {
                *request = (*request + (xmx - recommended.xmx)).max(memory_for(xmx));
            }
            bounded.heaps.insert(name.clone(), heap);
        }
        bounded
    }

    /// Finds the heaps that go with the goal's memory, now that it is within every bound and step. `unstepped` is that
    /// memory before the step.
    pub fn settle(self, basis: &JvmTarget, last: Option<&Target>, unstepped: &Sizes, goal: &mut TargetGoal) -> Heaps {
        goal.reasons.extend(self.reasons);
        let each = self.heaps.into_iter().filter_map(|(name, heap)| {
            let [wanted, before, request] =
                [&self.sizes, unstepped, &goal.containers].map(|sizes| sizes.get(&name)?.requests.memory);
            let present = last.and_then(|last| last.jvm.heaps.get(&name));
            // An unset request counts as less than any other.
            let settled = if request < wanted {
                goal.reasons.push(not_set(
                    &name,
                    heap,
                    "the container's memory request is held below what that heap needs",
                ));
                *present.filter(|present| request >= Some(memory_for(present.xmx)))?
            } else {
                // A heap comes down in step with its memory.
                let spare = request? - before?;
                let most = present.or(basis.approved_against.get(&name));
                let xmx = (heap.xmx + spare.scaled(10, 11)).within(None, most.map(|most| most.xmx));
                Heap { xmx: xmx.round_down(mebibytes(1)).max(heap.xmx), ..heap }
            };
            Some((name, settled))
        });
        each.collect()
    }
}

fn not_set(container: &str, heap: Heap, why: &str) -> Reason {
    Code::JVMHeapNotSet.because(format!("{container}: {heap} is not set, because {why}"))
}
