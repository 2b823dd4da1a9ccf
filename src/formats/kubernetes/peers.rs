//! A Pod's rules about other Pods, in full. Only the report's packing of nodes needs that much.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::workload_parts::LabelSelector;
use super::{Object, parse};
use crate::model::peers::{HOSTNAME, PeerRules, PeerTerm, SpreadRule, ZONE};
use crate::model::selector::{Requirement, Selector};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(borrow)]
    affinity: Affinity<'a>,
    topology_spread_constraints: Vec<Term<'a>>,
    containers: Vec<Container>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity<'a> {
    #[serde(borrow)]
    pod_affinity: Terms<'a>,
    pod_anti_affinity: Terms<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Terms<'a> {
    #[serde(borrow, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<Term<'a>>,
}

/// A term of an affinity, or a spread constraint.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term<'a> {
    #[serde(borrow)]
    label_selector: Option<LabelSelector<'a>>,
    topology_key: String,
    namespaces: Vec<String>,
    namespace_selector: Option<IgnoredAny>,
    max_skew: u32,
    min_domains: usize,
    when_unsatisfiable: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    ports: Vec<Port>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    host_port: u32,
    protocol: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<IgnoredAny>,
}

impl Term<'_> {
    /// A term with no selector selects no Pod. One with a selector of namespaces is taken to select them all.
    fn read(self, own_namespace: &str) -> Option<PeerTerm> {
        let listed = if self.namespaces.is_empty() { vec![own_namespace.into()] } else { self.namespaces };
        let namespaces = self.namespace_selector.is_none().then_some(listed);
        Some(PeerTerm { namespaces, selector: self.label_selector?.into(), topology_key: self.topology_key })
    }
}

pub fn read_peer_rules(json: &str, namespace: &str) -> Result<PeerRules, String> {
    let Object { metadata, spec, .. } = parse::<Object<'_, Spec<'_>>>(json)?;
    let Spec { affinity, topology_spread_constraints, containers, volumes } = spec.unwrap_or_default();
    let hard = topology_spread_constraints.into_iter().filter(|spread| spread.when_unsatisfiable != "ScheduleAnyway");
    let spreads = hard.filter_map(|spread| {
        let (max_skew, min_domains) = (spread.max_skew.max(1), spread.min_domains);
        Some(SpreadRule { term: spread.read(namespace)?, max_skew, min_domains })
    });
    let has_claim = volumes.iter().any(|volume| volume.persistent_volume_claim.is_some());
    let keeps = affinity.pod_affinity.required.into_iter().map(|term| term.topology_key);
    let mut rules = PeerRules {
        labels: metadata.labels.to_labels(),
        apart: affinity.pod_anti_affinity.required.into_iter().filter_map(|term| term.read(namespace)).collect(),
        spreads: spreads.collect(),
        keeps: keeps.chain(has_claim.then(|| ZONE.into())).collect(),
    };
    for port in containers.iter().flat_map(|container| &container.ports).filter(|port| port.host_port > 0) {
        let label = format!("host port {}/{}", port.host_port, port.protocol.as_deref().unwrap_or("TCP"));
        let selector = Selector(vec![Requirement::equals(label.clone(), String::new())]);
        rules.apart.push(PeerTerm { namespaces: None, selector, topology_key: HOSTNAME.into() });
        rules.labels.insert(label, String::new());
    }
    Ok(rules)
}
