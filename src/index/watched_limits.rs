//! Finds the running containers whose limits snug has to watch.

use jiff::Timestamp;

use super::originals;
use super::workload::IndexedWorkload;
use crate::model::limited_container::LimitedContainer;
use crate::model::pod::Container;
use crate::model::resources::Resource;
use crate::model::running::RunningPod;

/// Lists the containers whose limit snug has lowered, and for memory also those that a bump-up could raise in place.
pub fn list(workload: &IndexedWorkload<'_>, resource: Resource, now: Timestamp) -> Vec<LimitedContainer> {
    let limit = resource.limit();
    let mut pods: Vec<&RunningPod> = workload.pods().into_iter().map(|own| own.pod).collect();
    pods.retain(|pod| pod.spec.container_sum(limit).is_some());
    let bumps_up = resource == Resource::Memory && !pods.is_empty() && bumps_up_in_place(workload, now);
    let each = pods.into_iter().filter(|pod| bumps_up || !pod.annotations.is_empty()).flat_map(|pod| {
        let is_watched = move |(now, original): &(&Container, Container)| {
            limit.exceeds(original.resources[limit], now.resources[limit])
                || (bumps_up && !now.restarts_on.contains(&resource))
        };
        let pairs = pod.spec.containers.iter().zip(originals::before_snug(pod, workload.object).containers);
        pairs.filter(is_watched).filter_map(|(now, _)| {
            Some(LimitedContainer {
                workload: workload.id(),
                pod: pod.name.clone(),
                pod_uid: pod.uid.clone(),
                node: pod.node.clone()?,
                name: now.name.clone(),
                name_in_spec: now.name_in_spec().clone(),
                limit: now.resources[limit]?,
            })
        })
    });
    each.collect()
}

fn bumps_up_in_place(workload: &IndexedWorkload<'_>, now: Timestamp) -> bool {
    let settings = workload.resolve(now).settings;
    settings.bump_up(Resource::Memory).is_some()
        && workload.method(settings.method).resizes()
        && workload.resize_support().can_resize()
}
