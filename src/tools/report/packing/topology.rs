//! Counts the Pods that have been placed in each domain, and judges anti-affinities and spreads by that.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::resident::Resident;
use crate::model::peers::{HOSTNAME, PeerTerm};
use crate::model::placement::Node;

#[derive(Default)]
pub struct Topology<'a> {
    terms: Vec<&'a PeerTerm>,
    numbers: HashMap<&'a PeerTerm, usize>,
    /// The terms that can select a Pod in each namespace, and under `None` in any.
    by_namespace: HashMap<Option<&'a str>, Vec<usize>>,
    /// How many Pods that a term selects each domain has.
    selected: HashMap<(usize, &'a str), u32>,
    /// The domains in which a Pod has the term as an anti-affinity.
    repelling: HashSet<(usize, &'a str)>,
}

/// One Pod's part in the terms.
pub struct Relations {
    selected_by: Vec<usize>,
    apart: Vec<usize>,
    /// Each term that it spreads by, with the most Pods that a domain may have before it joins them.
    spreads: Vec<(usize, u32)>,
}

fn domain<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    if key == HOSTNAME { Some(&node.name) } else { node.labels.get(key).map(String::as_str) }
}

impl<'a> Topology<'a> {
    pub fn new(residents: &'a [Resident]) -> Self {
        let mut topology = Self::default();
        let terms = residents
            .iter()
            .flat_map(|one| one.peers.apart.iter().chain(one.peers.spreads.iter().map(|rule| &rule.term)));
        for term in terms {
            let number = topology.terms.len();
            if *topology.numbers.entry(term).or_insert(number) == number {
                topology.terms.push(term);
                let namespaces = term
                    .namespaces
                    .as_ref()
                    .map_or(vec![None], |all| all.iter().map(|one| Some(one.as_str())).collect());
                namespaces
                    .into_iter()
                    .for_each(|namespace| topology.by_namespace.entry(namespace).or_default().push(number));
            }
        }
        topology
    }

    /// `nodes` are those that the Pod could use, each with whether it stays so far. A zone counts for a spread even
    /// while it has no node that stays, since whoever asked for the spread wants that zone.
    pub fn relations(
        &self,
        resident: &'a Resident,
        nodes: impl Iterator<Item = (&'a Node, bool)> + Clone,
    ) -> Relations {
        let candidates = [None, Some(resident.namespace.as_str())]
            .into_iter()
            .filter_map(|namespace| self.by_namespace.get(&namespace))
            .flatten();
        let selected_by: Vec<usize> = candidates
            .copied()
            .filter(|&term| self.terms[term].selects(&resident.namespace, &resident.peers.labels))
            .collect();
        let spreads = resident.peers.spreads.iter().filter_map(|rule| {
            let (term, key) = (*self.numbers.get(&rule.term)?, &rule.term.topology_key);
            let domains: BTreeSet<&str> = nodes
                .clone()
                .filter(|(_, stays)| *stays || key != HOSTNAME)
                .filter_map(|(node, _)| domain(node, key))
                .collect();
            let fewest = domains.iter().map(|domain| self.count(term, domain)).min();
            let fewest = if domains.len() < rule.min_domains { 0 } else { fewest.unwrap_or(0) };
            Some((term, fewest + rule.max_skew - u32::from(selected_by.contains(&term))))
        });
        let apart = resident.peers.apart.iter().filter_map(|term| self.numbers.get(term).copied()).collect();
        Relations { spreads: spreads.collect(), selected_by, apart }
    }

    pub fn keeps_apart(&self, relations: &Relations, node: &'a Node) -> bool {
        self.domains(&relations.apart, node).any(|(term, domain)| self.count(term, domain) > 0)
            || self.domains(&relations.selected_by, node).any(|place| self.repelling.contains(&place))
    }

    pub fn is_skewed(&self, relations: &Relations, node: &'a Node) -> bool {
        (relations.spreads.iter()).any(|&(term, most)| {
            domain(node, &self.terms[term].topology_key).is_none_or(|domain| self.count(term, domain) > most)
        })
    }

    pub fn add(&mut self, relations: &Relations, node: &'a Node) {
        let [selected, repelling] =
            [&relations.selected_by, &relations.apart].map(|terms| self.domains(terms, node).collect::<Vec<_>>());
        selected.into_iter().for_each(|place| *self.selected.entry(place).or_default() += 1);
        self.repelling.extend(repelling);
    }

    fn domains(&self, terms: &[usize], node: &'a Node) -> impl Iterator<Item = (usize, &'a str)> {
        terms.iter().filter_map(move |&term| Some((term, domain(node, &self.terms[term].topology_key)?)))
    }

    fn count(&self, term: usize, domain: &'a str) -> u32 {
        self.selected.get(&(term, domain)).copied().unwrap_or(0)
    }
}
