//! Which nodes a Pod could use.

use serde::Deserialize;

use super::quantity::Quantity;
use super::resources::Amounts;
use super::selector::{Labels, Selector};
use super::small_map::SmallMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Amounts,
    /// The storage, huge pages and extended resources that it offers.
    pub other: SmallMap<Quantity>,
    /// The requests of the node's DaemonSet Pods, which no other Pod can ever have.
    pub daemons: Amounts,
    /// The `HOST:PORT` of the node's kubelet.
    pub kubelet: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: String,
    pub operator: String,
    pub value: String,
    pub effect: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AffinityTerm {
    pub match_expressions: Selector,
    pub match_fields: Selector,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub node_name: Option<String>,
    pub node_selector: Selector,
    /// The terms of the required node affinity. A node has to match any one of them.
    pub affinity: Vec<AffinityTerm>,
    pub tolerations: Vec<Toleration>,
    /// The storage, huge pages and extended resources that the Pod needs.
    pub other: SmallMap<Quantity>,
    /// Whether a host port or an anti-affinity may keep the workload's Pods on a node each.
    pub is_one_per_node: bool,
    /// The node labels by which other Pods decide where this one goes, through an affinity or a spread.
    pub topology_keys: Vec<String>,
}

impl Placement {
    /// Whether the Pod could use the node, going by the rules that do not depend on other Pods.
    pub fn allows(&self, node: &Node) -> bool {
        if let Some(name) = &self.node_name {
            return *name == node.name;
        }
        let label = |key: &str| node.labels.get(key).map(String::as_str);
        let term_matches = |term: &AffinityTerm| {
            *term != AffinityTerm::default()
                && term.match_expressions.matches(label)
                && term.match_fields.matches(|_| Some(&node.name))
        };
        self.node_selector.matches(label)
            && (self.affinity.is_empty() || self.affinity.iter().any(term_matches))
            && self.other.iter().all(|(name, &needed)| node.offers(name, needed))
            && self.tolerates_all(node.taints.iter().filter(|taint| taint.repels()))
    }

    /// Whether the scheduler could use the node at this moment.
    pub fn allows_now(&self, node: &Node) -> bool {
        self.allows(node) && self.tolerates_all(node.taints.iter().filter(|taint| taint.effect != "PreferNoSchedule"))
    }

    fn tolerates_all<'a>(&self, mut taints: impl Iterator<Item = &'a Taint>) -> bool {
        taints.all(|taint| self.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
    }

    /// Whether other Pods, having let this one onto `home`, would also let it onto `node`.
    pub fn shares_topology(&self, home: &Node, node: &Node) -> bool {
        self.topology_keys.iter().all(|key| home.labels.get(key) == node.labels.get(key))
    }

    /// Returns the node that a DaemonSet has made the Pod for.
    pub fn pinned_node(&self) -> Option<&String> {
        let by_affinity = || self.affinity.first()?.match_fields.0.first()?.values.first();
        self.node_name.as_ref().or_else(by_affinity)
    }

    /// Returns the one node that the Pod can use, where it names no other.
    pub fn only_node(&self) -> Option<&String> {
        let names_one = |term: &AffinityTerm| {
            matches!(&term.match_fields.0[..], [only] if only.values.len() == 1)
                && term.match_fields.matches(|_| self.pinned_node().map(String::as_str))
        };
        self.pinned_node().filter(|name| self.node_name.as_ref() == Some(*name) || self.affinity.iter().all(names_one))
    }

    /// Whether the Pod names its node, as a DaemonSet's do, so that a new node cannot help it.
    pub fn is_pinned(&self) -> bool {
        self.node_name.is_some() || self.affinity.iter().any(|term| !term.match_fields.0.is_empty())
    }
}

impl Node {
    /// A node that states no storage is taken to have enough.
    fn offers(&self, resource: &str, needed: Quantity) -> bool {
        self.other.get(resource).map_or(resource == "ephemeral-storage", |&offered| offered >= needed)
    }

    pub fn is_ready(&self) -> bool {
        let is_unready = |key: &str| matches!(key, "node.kubernetes.io/not-ready" | "node.kubernetes.io/unreachable");
        !self.taints.iter().any(|taint| taint.effect == "NoExecute" && is_unready(&taint.key))
    }
}

impl Taint {
    pub const CORDONED: &str = "node.kubernetes.io/unschedulable";

    /// Whether the taint keeps Pods off for good. An unhealthy node still counts, because it recovers or is replaced by
    /// a similar one.
    fn repels(&self) -> bool {
        let is_temporary = self.key.starts_with("node.kubernetes.io/") && self.key != Self::CORDONED;
        !is_temporary && self.effect != "PreferNoSchedule"
    }
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}
