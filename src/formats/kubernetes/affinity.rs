//! A Pod's affinities and spread constraints.

use crate::model::peers::HOSTNAME;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::placement::AffinityTerm;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    node_affinity: NodeAffinity,
    pod_affinity: PodAffinity,
    pod_anti_affinity: PodAffinity,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: NodeSelector,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Vec<AffinityTerm>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<PodAffinityTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<WeightedTerm>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WeightedTerm {
    pod_affinity_term: PodAffinityTerm,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodAffinityTerm {
    topology_key: String,
    namespaces: Vec<IgnoredAny>,
    namespace_selector: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spread {
    topology_key: String,
    when_unsatisfiable: String,
}

impl Affinity {
    pub fn node_terms(&self) -> &[AffinityTerm] {
        &self.node_affinity.required.node_selector_terms
    }

    pub fn is_one_per_node(&self) -> bool {
        self.pod_anti_affinity.required.iter().any(|term| term.topology_key == HOSTNAME)
    }

    /// Lists the topology keys of every hard rule about other Pods, but for those of [`Self::is_one_per_node`].
    pub fn topology_keys(&self, spreads: &[Spread]) -> Vec<String> {
        let apart = self.pod_anti_affinity.required.iter().filter(|term| term.topology_key != HOSTNAME);
        let of_terms = self.pod_affinity.required.iter().chain(apart).map(|term| &term.topology_key);
        let hard = spreads.iter().filter(|spread| spread.when_unsatisfiable != "ScheduleAnyway");
        of_terms.chain(hard.map(|spread| &spread.topology_key)).cloned().collect()
    }

    pub fn crosses_namespaces(&self) -> bool {
        let mut terms = [&self.pod_affinity, &self.pod_anti_affinity].into_iter().flat_map(|affinity| {
            affinity.required.iter().chain(affinity.preferred.iter().map(|weighted| &weighted.pod_affinity_term))
        });
        terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
    }
}
