//! What the cluster allows a workload's Pods.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::limit_range::LimitRange;
use super::placement::Node;
use super::quota::Quota;
use super::resources::Amounts;

#[derive(Clone)]
pub struct Constraints<'a> {
    pub limit_ranges: Vec<&'a LimitRange>,
    pub quotas: Vec<&'a Quota>,
    /// Whether the quotas' present headroom bounds the Pod's size.
    pub counts_headroom: bool,
    pub nodes: &'a BTreeMap<String, Node>,
    /// The allocatable resources of the largest node. Where the operator states them, they replace `nodes`.
    pub largest_node: Amounts,
    /// What each node reserves for the Pod, if it is a DaemonSet's.
    pub daemon_share: Option<Amounts>,
}

impl<'a> Constraints<'a> {
    /// Returns the most that the Pod could ever have of a node, which is what other DaemonSets leave.
    pub fn capacity(&self, node: &Node) -> Amounts {
        Amounts::from_fn(|resource| {
            let own = self.daemon_share.and_then(|share| share[resource]).unwrap_or_default();
            Some(node.allocatable[resource]? - (node.daemons[resource].unwrap_or_default() - own))
        })
    }

    /// Lists every node, or looks up the only one, so that a pass over a DaemonSet's Pods is linear.
    pub fn nodes_or(&self, only: Option<&String>) -> impl Iterator<Item = &'a Node> + use<'a> {
        let bound = only.map_or(Bound::Unbounded, Bound::Included);
        self.nodes.range::<String, _>((bound, bound)).map(|(_, node)| node)
    }

    /// Drops the bound of the quotas' headroom, which moves with every Pod. The target's budget already allows for the
    /// quota, and is stable.
    pub fn lasting(&self) -> Self {
        Self { counts_headroom: false, ..self.clone() }
    }
}
