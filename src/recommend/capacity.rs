//! Drops the usage that no container could have had, which a counter that steps back or a broken exporter reports.

use crate::index::{Index, IndexedWorkload};
use crate::model::history::Sample;
use crate::model::resources::{Amounts, Resource};
use crate::model::running::RunningPod;

/// How far above a bound a sample is still believed. A node has more than it lets Pods request, and a rate is
/// extrapolated.
const TOLERANCE: f64 = 1.5;

/// The most that any node has, or that one added on demand would.
pub fn of_cluster(index: &Index) -> Amounts {
    let nodes = || index.cluster.nodes.all().values().map(|node| node.allocatable);
    let on_demand = index.cluster.config.settings.largest_node;
    Amounts::from_fn(|resource| nodes().chain([on_demand]).filter_map(|node| node[resource]).max())
}

/// The most that a container of a Pod that has gone can have had. Its node may have gone too, but held its template.
pub fn of_template(workload: &IndexedWorkload<'_>, cluster: Amounts) -> Amounts {
    let template = workload.template().total();
    Amounts::from_fn(|resource| {
        cluster[resource].max(cluster[resource].and(template.requests[resource].max(template.limits[resource])))
    })
}

/// The most that a container of this Pod can have had: its node, and its CPU limit if that has never changed.
pub fn of_container(workload: &IndexedWorkload<'_>, pod: &RunningPod, container: &str) -> Amounts {
    let node = pod.node.as_ref().and_then(|name| workload.nodes().all().get(name));
    let mut most = node.map(|node| node.allocatable).unwrap_or_default();
    if pod.annotations.is_empty() && pod.outside_resizes.is_empty() {
        let limit = pod.spec.container(container).and_then(|container| container.resources.limits.cpu);
        most.cpu = most.cpu.into_iter().chain(limit).min();
    }
    most
}

pub fn is_possible(value: f64, resource: Resource, most: Amounts) -> bool {
    most[resource].is_none_or(|most| value <= most.as_f64() * TOLERANCE || most.as_milli() == 0)
}

pub fn within(sample: Sample, most: Amounts) -> Sample {
    let possible = |value: Option<f64>, resource| value.filter(|&value| is_possible(value, resource, most));
    Sample {
        cpu: possible(sample.cpu, Resource::Cpu),
        cpu_peak: possible(sample.cpu_peak, Resource::Cpu),
        memory: possible(sample.memory, Resource::Memory),
        ..sample
    }
}
