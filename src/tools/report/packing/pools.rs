//! Sorts nodes into pools, within which one can stand in for another.

use std::collections::{BTreeMap, BTreeSet};

use super::resident::Resident;
use crate::model::peers::{HOSTNAME, ZONE};
use crate::model::placement::Node;
use crate::tools::report::inventory::Machine;

/// The labels that name a node's pool, the most telling first.
const POOL_LABELS: [&str; 8] = [
    "karpenter.sh/nodepool",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "node.kubernetes.io/instance-type",
];

/// Returns each pool's name and nodes, in the order in which to keep them. Nodes that differ in a taint, or in a label
/// that a Pod selects on, are pools apart.
pub fn find(machines: &[Machine], residents: &[Resident]) -> Vec<(String, Vec<usize>)> {
    let selectors =
        residents.iter().filter(|resident| !resident.is_daemon()).flat_map(|Resident { placement, .. }| {
            placement.affinity.iter().map(|term| &term.match_expressions).chain([&placement.node_selector])
        });
    let selected: BTreeSet<&str> = selectors
        .flat_map(|selector| &selector.0)
        .map(|one| one.key.as_str())
        .filter(|key| ![HOSTNAME, ZONE].contains(key))
        .collect();
    let mut named = BTreeMap::<&str, BTreeMap<BTreeSet<String>, Vec<usize>>>::new();
    for (position, Machine { node, .. }) in machines.iter().enumerate() {
        let name = POOL_LABELS.iter().find_map(|&label| node.labels.get(label)).map_or("nodes", String::as_str);
        let labels = node
            .labels
            .iter()
            .filter(|(key, _)| selected.contains(key.as_str()))
            .map(|(key, value)| format!("{key}={value}"));
        let lasting = node
            .taints
            .iter()
            .filter(|taint| !taint.key.starts_with("node.kubernetes.io/") && taint.effect != "PreferNoSchedule");
        let traits = labels.chain(lasting.map(|taint| format!("taint {}={}", taint.key, taint.value))).collect();
        named.entry(name).or_default().entry(traits).or_default().push(position);
    }
    let each = named.iter().flat_map(|(name, parts)| {
        parts.iter().map(move |(traits, nodes)| {
            let own: Vec<&str> = traits
                .iter()
                .filter(|one| !parts.keys().all(|other| other.contains(*one)))
                .map(String::as_str)
                .collect();
            let name = if own.is_empty() { (*name).into() } else { format!("{name} ({})", own.join(", ")) };
            (name, in_order_to_keep(machines, nodes))
        })
    });
    each.collect()
}

/// Takes the zones in turn, and the largest nodes of each first.
fn in_order_to_keep(machines: &[Machine], nodes: &[usize]) -> Vec<usize> {
    let size = |node: &Node| node.allocatable.to_figures().in_cores();
    let mut nodes = nodes.to_vec();
    nodes.sort_by(|&a, &b| size(&machines[b].node).total_cmp(&size(&machines[a].node)));
    let mut counts = BTreeMap::<Option<&String>, usize>::new();
    let mut turns: Vec<(usize, usize)> = (nodes.into_iter())
        .map(|node| {
            (*counts.entry(machines[node].node.labels.get(ZONE)).and_modify(|count| *count += 1).or_default(), node)
        })
        .collect();
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, node)| node).collect()
}
