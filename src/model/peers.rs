//! The rules by which other Pods decide where a Pod may go.

use super::selector::{Labels, Selector};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// The Pods that a rule is about, and the node label whose values are its domains.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PeerTerm {
    /// Unset for every namespace.
    pub namespaces: Option<Vec<String>>,
    pub selector: Selector,
    pub topology_key: String,
}

#[derive(Clone, Debug)]
pub struct SpreadRule {
    pub term: PeerTerm,
    pub max_skew: u32,
    pub min_domains: usize,
}

/// A Pod's hard rules. Preferences keep no node.
#[derive(Clone, Debug, Default)]
pub struct PeerRules {
    pub labels: Labels,
    /// Its anti-affinities. A host port is one too, from the Pods that have a label which is made up for that port.
    pub apart: Vec<PeerTerm>,
    pub spreads: Vec<SpreadRule>,
    /// The node labels whose values it has to keep, because of an affinity or a volume.
    pub keeps: Vec<String>,
}

impl PeerTerm {
    pub fn selects(&self, namespace: &str, labels: &Labels) -> bool {
        self.namespaces.as_ref().is_none_or(|all| all.iter().any(|one| one == namespace))
            && self.selector.matches(|key| labels.get(key).map(String::as_str))
    }
}
