//! What the cluster allows a workload's Pods.

use std::collections::BTreeMap;

use super::limit_range::LimitRange;
use super::placement::Node;
use super::quota::Quota;
use super::resources::Amounts;

#[derive(Clone)]
pub struct Constraints<'a> {
    pub limit_ranges: Vec<&'a LimitRange>,
    pub quotas: Vec<&'a Quota>,
    /// Whether the quotas' headroom at this moment is a bound.
    pub rationed: bool,
    pub nodes: &'a BTreeMap<String, Node>,
    /// Stands in for `nodes` when the operator states it.
    pub largest_node: Amounts,
    /// A DaemonSet's Pod may use the room that nodes keep for it.
    pub is_daemon: bool,
}

impl Constraints<'_> {
    /// Headroom moves with every Pod. The budget is what lasts, and it already answers for it.
    pub fn lasting(&self) -> Self {
        Self { rationed: false, ..self.clone() }
    }
}
