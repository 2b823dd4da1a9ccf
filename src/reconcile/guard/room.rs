//! Works out how large an increase a new Pod can take to its nodes. A running Pod needs no such bound, since a kubelet
//! that has no room only defers its resize.

use std::collections::BTreeSet;

use super::analysis::Analysis;
use crate::api::target::Target;
use crate::index::IndexedWorkload;
use crate::model::constraints::Constraints;
use crate::model::placement::Node;
use crate::model::pod::Pod;
use crate::model::quantity::Quantity;
use crate::model::resources::{Amounts, Resource};
use crate::sizing::lasting_size;

/// Finds the most that an increase may bring a new Pod's requests to. An amount is left unset where it does not bind.
pub fn for_new_pods(analysis: &Analysis<'_>, target: &Target, constraints: &Constraints<'_>) -> Amounts {
    let workload = analysis.workload;
    let pod = workload.representative_pod();
    let original = pod.footprint().requests;
    let unbounded = Target { room: Amounts::default(), ..target.clone() };
    let wanted = lasting_size(&pod, &unbounded, constraints).footprint().requests;
    Amounts::from_fn(|resource| {
        if analysis.record.backed_out(resource, analysis.now).is_some() {
            return Some(Quantity::ZERO);
        }
        // An unset request counts as less than any other.
        let wanted = wanted[resource].filter(|&wanted| Some(wanted) > original[resource])?;
        let room = match pod.placement.node_name {
            Some(_) => on_its_named_node(workload, &pod, resource, wanted),
            None => among_its_peers(workload, &pod, resource, constraints),
        };
        room.filter(|&room| room < wanted)
    })
}

/// A Pod that names its node meets no scheduler. Its kubelet fails it if there is no room, and its controller makes
/// another at once, so it gets an increase only while the node has room for every Pod to have it.
fn on_its_named_node(
    workload: &IndexedWorkload<'_>,
    pod: &Pod,
    resource: Resource,
    wanted: Quantity,
) -> Option<Quantity> {
    let node = workload.nodes().all().get(pod.placement.node_name.as_ref()?)?;
    let own: Vec<_> = workload.pods().into_iter().filter(|own| own.pod.node.as_ref() == Some(&node.name)).collect();
    let count = if own.is_empty() { workload.replicas() } else { workload.peak_pods() };
    let [mut for_all, mut freed] = [Amounts::default(); 2];
    for_all[resource] = Some(wanted.times(count.max(1)));
    freed[resource] = Some(own.iter().map(|own| own.pod.spec.footprint().or_zero(resource.request())).sum());
    (!workload.sees_pods() || !workload.nodes().occupancy.has_room(node, for_all, freed)).then_some(Quantity::ZERO)
}

/// Finds the capacity that every Pod can count on, where volumes or other Pods keep some of them off the largest node.
fn among_its_peers(
    workload: &IndexedWorkload<'_>,
    pod: &Pod,
    resource: Resource,
    constraints: &Constraints<'_>,
) -> Option<Quantity> {
    let placement = &pod.placement;
    let is_free = !workload.is_tied_to_its_nodes() && !placement.is_one_per_node && placement.topology_keys.is_empty();
    if is_free || !constraints.largest_node.is_empty() || constraints.daemon_share.is_some() {
        return None;
    }
    let capacity = |node: &Node| constraints.capacity(node)[resource];
    let usable = || constraints.nodes.values().filter(|node| placement.allows(node));
    let homes: BTreeSet<&String> = workload.pods().iter().filter_map(|own| own.pod.node.as_ref()).collect();
    let near_each_home = homes.into_iter().filter_map(|name| constraints.nodes.get(name)).filter_map(|home| {
        if workload.is_tied_to_its_nodes() {
            return capacity(home);
        }
        usable().filter(|node| placement.shares_topology(home, node)).filter_map(capacity).max()
    });
    let mut largest_first: Vec<Quantity> = usable().filter_map(capacity).collect();
    largest_first.sort_by(|a, b| b.cmp(a));
    largest_first.truncate(if placement.is_one_per_node { workload.replicas().max(1) as usize } else { 1 });
    near_each_home.chain(largest_first).min()
}
