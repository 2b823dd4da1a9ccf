//! How many nodes could go.

use serde::Serialize;

use super::inventory::Inventory;
use super::packing::{PackedPool, pack};
use super::pricing::Pricing;
use super::residents::{Sizes, at_the_peak};
use crate::tools::estate::Estate;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub name: String,
    pub nodes: usize,
    /// How many nodes its Pods need at the sizes that they have.
    pub needed_now: usize,
    /// How many they need at snug's sizes.
    pub needed: usize,
    /// What the nodes that snug frees cost for a month. Those that are spare already do not count.
    pub saving: Option<f64>,
    /// What keeps the nodes that are needed, the cause of most first.
    pub pins: Vec<Pin>,
    /// How many Pods would fit nowhere at the peak, even with every node kept.
    pub unplaced_pods: usize,
}

#[derive(Serialize)]
pub struct Pin {
    pub cause: String,
    pub nodes: usize,
}

/// Packs every pool, or says why that cannot be done.
pub fn pools(estate: &Estate, inventory: &Inventory, pricing: &Pricing) -> Result<Vec<Pool>, String> {
    if let Some(gap) = &inventory.gap {
        return Err(gap.clone());
    }
    if inventory.nodes.is_empty() || inventory.pods.is_empty() {
        return Err("that takes the cluster's Nodes and all of its Pods".into());
    }
    let [present, attainable] = [Sizes::Present, Sizes::Attainable].map(|sizes| at_the_peak(estate, inventory, sizes));
    let machines: Vec<_> = inventory.nodes.values().cloned().collect();
    let pools = pack(&machines, &present).into_iter().zip(pack(&machines, &attainable));
    let each = pools.map(|(present, PackedPool { name, nodes, spare, pins, unplaced })| {
        let mut pins: Vec<Pin> = pins.into_iter().map(|(cause, nodes)| Pin { cause, nodes }).collect();
        pins.sort_by_key(|pin| std::cmp::Reverse(pin.nodes));
        // A pool that is short of room has no node to spare, even if one is of no use to the Pods that wait.
        let spare = if unplaced > 0 { Vec::new() } else { spare };
        let spare_now = if present.unplaced > 0 { Vec::new() } else { present.spare };
        let [cost, cost_now] =
            [&spare, &spare_now].map(|all| all.iter().filter_map(|node| pricing.node(node)).sum::<f64>());
        let saving = pricing.is_priced().then_some(if cost > cost_now { cost - cost_now } else { 0.0 });
        let needed_now = nodes - spare_now.len();
        Pool { name, nodes, needed_now, needed: nodes - spare.len(), saving, pins, unplaced_pods: unplaced }
    });
    Ok(each.collect())
}
