//! Finds the containers that a CPU limit of snug's could throttle.

use super::originals;
use super::workload::IndexedWorkload;
use crate::model::resources::Resource;
use crate::model::running::RunningPod;
use crate::model::throttling::LimitedContainer;

/// Lists the workload's running containers whose CPU limit snug has lowered.
pub fn limited_containers(workload: &IndexedWorkload<'_>) -> Vec<LimitedContainer> {
    let limit = Resource::Cpu.limit();
    let may_be_limited = |pod: &&RunningPod| !pod.annotations.is_empty() && pod.spec.container_sum(limit).is_some();
    let each = workload.pods().into_iter().map(|own| own.pod).filter(may_be_limited).flat_map(|pod| {
        let original = originals::before_snug(pod, workload.object);
        let pairs = pod.spec.containers.iter().zip(original.containers);
        let lowered = pairs.filter(|(now, original)| limit.exceeds(original.resources[limit], now.resources[limit]));
        lowered.filter_map(|(now, _)| {
            Some(LimitedContainer {
                workload: workload.id(),
                pod: pod.name.clone(),
                pod_uid: pod.uid.clone(),
                node: pod.node.clone()?,
                name: now.name.clone(),
                limit: now.resources[limit]?,
            })
        })
    });
    each.collect()
}
