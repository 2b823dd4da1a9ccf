//! Which nodes a Pod could use, going by the rules that do not depend on other Pods.

use serde::Deserialize;

use super::resources::Amounts;
use super::selector::{Labels, Selector};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Amounts,
    /// Extended resources that it offers, such as `nvidia.com/gpu`.
    pub devices: Vec<String>,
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
    pub devices: Vec<String>,
}

impl Placement {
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
            && self.devices.iter().all(|device| node.devices.contains(device))
            && self.tolerates_all(node.taints.iter().filter(|taint| taint.repels()))
    }

    /// Whether the scheduler could use the node at this moment.
    pub fn allows_now(&self, node: &Node) -> bool {
        self.allows(node) && self.tolerates_all(node.taints.iter().filter(|taint| taint.effect != "PreferNoSchedule"))
    }

    fn tolerates_all<'a>(&self, mut taints: impl Iterator<Item = &'a Taint>) -> bool {
        taints.all(|taint| self.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
    }

    /// Whether the Pod names its node, as a DaemonSet's do, so that a new node cannot help it.
    pub fn is_pinned(&self) -> bool {
        self.node_name.is_some() || self.affinity.iter().any(|term| !term.match_fields.0.is_empty())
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
