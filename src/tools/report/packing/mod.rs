//! Finds how few nodes would hold the Pods, and what keeps each of those. It moves nothing.
//!
//! Each pool begins with the nodes that cannot go, and as many more as its Pods' requests add up to. The Pods are then
//! placed as the scheduler would place them, on the emptiest node that takes them. Where none does, one more node stays.

mod pools;
mod resident;
mod topology;

use std::collections::{BTreeMap, HashMap};

pub use self::resident::{Resident, Tie};
use self::topology::{Relations, Topology};
use super::inventory::Machine;
use crate::model::placement::Node;
use crate::model::quantity::Quantity;
use crate::model::resources::{ByResource, Resource};

/// The scheduler, too, stops looking once it has found this many nodes that would do.
const MAX_CANDIDATES: usize = 100;
/// The kubelet's default, for a node that does not say.
const DEFAULT_POD_LIMIT: f64 = 110.0;
/// Absorbs the rounding of sums, so that ten Pods of 100m fit one core.
const TOLERANCE: f64 = 1e-6;

pub struct PackedPool<'a> {
    pub name: String,
    pub nodes: usize,
    pub spare: Vec<&'a Node>,
    /// How many nodes each cause keeps.
    pub pins: BTreeMap<String, usize>,
    /// How many Pods fit on no node, even with all of them kept.
    pub unplaced: usize,
}

/// Why a node does not take a Pod. The later a variant is, the nearer the Pod came.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Refusal {
    Selector,
    Room,
    Devices,
    Spread,
    AntiAffinity,
}

struct Bin<'a> {
    node: &'a Node,
    allocatable: ByResource<f64>,
    free: ByResource<f64>,
    free_pods: f64,
    devices_in_use: HashMap<&'a str, Quantity>,
    /// What keeps the node. It is unset while the node could go.
    pin: Option<String>,
}

struct Packer<'a> {
    bins: Vec<Bin<'a>>,
    by_name: HashMap<&'a str, usize>,
    topology: Topology<'a>,
    /// Where the next search begins, so that every node has its turn.
    cursor: usize,
}

pub fn pack<'a>(machines: &'a [Machine], residents: &'a [Resident]) -> Vec<PackedPool<'a>> {
    let by_name =
        machines.iter().enumerate().map(|(position, machine)| (machine.node.name.as_str(), position)).collect();
    let mut packer = Packer {
        bins: machines.iter().map(Bin::new).collect(),
        by_name,
        topology: Topology::new(residents),
        cursor: 0,
    };
    let pools = pools::find(machines, residents);
    let pool_of: HashMap<usize, usize> =
        pools.iter().enumerate().flat_map(|(pool, (_, nodes))| nodes.iter().map(move |&node| (node, pool))).collect();
    let mut movable = vec![Vec::new(); pools.len()];
    for resident in residents {
        match (resident.tie, packer.home_of(resident)) {
            (Some(tie), Some(home)) => packer.fix(resident, tie, home),
            (Some(_), None) => {}
            (None, home) => {
                let node =
                    home.or_else(|| machines.iter().position(|machine| resident.placement.allows(&machine.node)));
                node.and_then(|node| pool_of.get(&node)).into_iter().for_each(|&pool| movable[pool].push(resident));
            }
        }
    }
    pools.into_iter().zip(movable).map(|((name, nodes), residents)| packer.fill(name, &nodes, residents)).collect()
}

impl<'a> Packer<'a> {
    fn home_of(&self, resident: &Resident) -> Option<usize> {
        self.by_name.get(resident.home.as_deref()?).copied()
    }

    fn fix(&mut self, resident: &'a Resident, tie: Tie, home: usize) {
        if let Tie::Unmovable(why) = tie {
            self.bins[home].pin.get_or_insert_with(|| format!("{}, which {why}", resident.subject));
        }
        self.put(resident, &self.topology.relations(resident, std::iter::empty()), home);
    }

    fn fill(&mut self, name: String, nodes: &[usize], mut residents: Vec<&'a Resident>) -> PackedPool<'a> {
        let shortage = self.keep_enough_room(nodes, &residents);
        // Pods with rules go first, while they have a choice, and then the largest.
        let has_rules = |one: &Resident| {
            !(one.peers.apart.is_empty()
                && one.peers.spreads.is_empty()
                && one.peers.keeps.is_empty()
                && one.placement.other.is_empty())
        };
        residents.sort_by(|a, b| {
            has_rules(b).cmp(&has_rules(a)).then(b.requests.in_cores().total_cmp(&a.requests.in_cores()))
        });
        let unplaced = residents.into_iter().filter(|resident| !self.place(resident, nodes, shortage)).count();
        let (mut pins, mut spare) = (BTreeMap::new(), Vec::new());
        for bin in nodes.iter().map(|&node| &self.bins[node]) {
            match &bin.pin {
                Some(pin) => *pins.entry(pin.clone()).or_default() += 1,
                None => spare.push(bin.node),
            }
        }
        PackedPool { name, nodes: nodes.len(), spare, pins, unplaced }
    }

    /// Keeps nodes until their room adds up to the Pods' requests, and names what runs out last.
    fn keep_enough_room(&mut self, nodes: &[usize], residents: &[&Resident]) -> &'static str {
        const CAUSES: [&str; 3] = ["CPU requests", "memory requests", "the limit of Pods on a node"];
        let room = |bin: &Bin<'_>| [bin.free.cpu, bin.free.memory, bin.free_pods].map(|free| free.max(0.0));
        let add = |a: [f64; 3], b: [f64; 3]| [0, 1, 2].map(|index| a[index] + b[index]);
        let wanted = residents.iter().map(|one| [one.requests.cpu, one.requests.memory, 1.0]).fold([0.0; 3], add);
        let usable: Vec<usize> = nodes
            .iter()
            .copied()
            .filter(|&node| residents.iter().any(|one| one.placement.allows(self.bins[node].node)))
            .collect();
        let whole = usable.iter().map(|&node| room(&self.bins[node])).fold([f64::MIN_POSITIVE; 3], add);
        let tightest = (0..3).max_by(|&a, &b| (wanted[a] / whole[a]).total_cmp(&(wanted[b] / whole[b]))).unwrap_or(0);
        let (kept, others): (Vec<usize>, Vec<usize>) =
            usable.into_iter().partition(|&node| self.bins[node].pin.is_some());
        let mut have = kept.iter().map(|&node| room(&self.bins[node])).fold([0.0; 3], add);
        for node in others {
            if (0..3).all(|index| wanted[index] <= have[index] + TOLERANCE) {
                break;
            }
            have = add(have, room(&self.bins[node]));
            self.bins[node].pin = Some(CAUSES[tightest].into());
        }
        CAUSES[tightest]
    }

    /// Returns whether any node took the Pod.
    fn place(&mut self, resident: &'a Resident, nodes: &[usize], shortage: &str) -> bool {
        let home = self.home_of(resident).map(|home| self.bins[home].node);
        let is_allowed = |node: &Node| {
            let is_near = |key: &String| home.is_none_or(|home| home.labels.get(key) == node.labels.get(key));
            resident.placement.allows(node) && resident.peers.keeps.iter().all(is_near)
        };
        let allowed = nodes.iter().map(|&node| &self.bins[node]).filter(|bin| resident.placement.allows(bin.node));
        let relations = self.topology.relations(resident, allowed.map(|bin| (bin.node, bin.pin.is_some())));
        let refusal = |node: usize| {
            let bin = &self.bins[node];
            if is_allowed(bin.node) { self.refusal(resident, &relations, bin) } else { Some(Refusal::Selector) }
        };
        let in_turn = nodes.iter().copied().cycle().skip(self.cursor % nodes.len().max(1)).take(nodes.len());
        let kept = in_turn.filter(|&node| self.bins[node].pin.is_some());
        let candidates = kept
            .clone()
            .filter(|&node| self.bins[node].has_room(resident) && refusal(node).is_none())
            .take(MAX_CANDIDATES);
        let best = candidates.max_by(|&a, &b| self.bins[a].score(resident).total_cmp(&self.bins[b].score(resident)));
        let Some(node) = best.or_else(|| nodes.iter().copied().find(|&node| refusal(node).is_none())) else {
            return false;
        };
        if best.is_none() {
            let subject = &resident.subject;
            self.bins[node].pin = Some(match kept.filter_map(refusal).max().unwrap_or(Refusal::Room) {
                Refusal::Selector => format!("the node selector, affinity or volume of {subject}"),
                Refusal::Room => shortage.into(),
                Refusal::Devices => format!("the devices or storage of {subject}"),
                Refusal::Spread => format!("the spread of {subject}"),
                Refusal::AntiAffinity => format!("the anti-affinity or host port of {subject}"),
            });
        }
        self.cursor += MAX_CANDIDATES + 1;
        self.put(resident, &relations, node);
        true
    }

    fn refusal(&self, resident: &Resident, relations: &Relations, bin: &Bin<'a>) -> Option<Refusal> {
        let lacks = |(name, &needed): (&String, &Quantity)| {
            let in_use = bin.devices_in_use.get(name.as_str()).copied().unwrap_or_default();
            bin.node.other.get(name).is_some_and(|&offered| in_use + needed > offered)
        };
        if !bin.has_room(resident) {
            Some(Refusal::Room)
        } else if resident.placement.other.iter().any(lacks) {
            Some(Refusal::Devices)
        } else if self.topology.keeps_apart(relations, bin.node) {
            Some(Refusal::AntiAffinity)
        } else {
            self.topology.is_skewed(relations, bin.node).then_some(Refusal::Spread)
        }
    }

    fn put(&mut self, resident: &'a Resident, relations: &Relations, node: usize) {
        let bin = &mut self.bins[node];
        (bin.free, bin.free_pods) = (bin.free - resident.requests, bin.free_pods - 1.0);
        for (name, &amount) in &resident.placement.other {
            let in_use = bin.devices_in_use.entry(name).or_default();
            *in_use = *in_use + amount;
        }
        self.topology.add(relations, bin.node);
    }
}

impl<'a> Bin<'a> {
    fn new(Machine { node, stays }: &'a Machine) -> Self {
        let allocatable = node.allocatable.to_figures();
        let free_pods = node.other.get("pods").map_or(DEFAULT_POD_LIMIT, |limit| limit.as_f64());
        Self {
            node,
            allocatable,
            free: allocatable,
            free_pods,
            devices_in_use: HashMap::new(),
            pin: stays.map(String::from),
        }
    }

    fn has_room(&self, resident: &Resident) -> bool {
        self.free_pods >= 1.0
            && Resource::ALL
                .iter()
                .all(|&resource| resident.requests[resource] <= self.free[resource].max(0.0) + TOLERANCE)
    }

    /// The scheduler's default: the more is left free the better, and the more evenly CPU and memory are used.
    fn score(&self, resident: &Resident) -> f64 {
        let [cpu, memory] = Resource::ALL.map(|resource| {
            (self.free[resource] - resident.requests[resource]) / self.allocatable[resource].max(TOLERANCE)
        });
        (cpu + memory) / 2.0 - (cpu - memory).abs() / 2.0
    }
}

#[cfg(test)]
mod tests;
