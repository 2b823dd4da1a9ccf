//! What requests and nodes cost: by the flags, or else for each node as OpenCost has it.

use std::collections::BTreeMap;

use crate::formats::promql::costs::NodeCost;
use crate::model::placement::Node;
use crate::model::resources::ByResource;
use crate::tools::views::fleet::{HOURS_IN_A_MONTH, Prices};

#[derive(Default)]
pub struct Pricing {
    flags: Prices,
    by_node: BTreeMap<String, NodeCost>,
    pub mean: Prices,
    pub currency: String,
}

impl Pricing {
    pub fn new(flags: Prices, by_node: BTreeMap<String, NodeCost>, currency: String) -> Self {
        let mut pricing = Self { flags, by_node, mean: flags, currency };
        pricing.mean = pricing.on(pricing.by_node.keys());
        pricing
    }

    pub fn is_priced(&self) -> bool {
        self.mean.0 != ByResource::default()
    }

    pub fn is_by_node(&self) -> bool {
        !self.by_node.is_empty()
    }

    /// Returns the mean prices of these nodes. One that has no price of its own has the mean of all.
    pub fn on<'a>(&self, nodes: impl Iterator<Item = &'a String> + Clone) -> Prices {
        Prices(ByResource::from_fn(|resource| {
            let own = nodes.clone().filter_map(|node| {
                self.by_node.get(node).and_then(|cost| cost.hourly[resource]).or(self.mean.0[resource])
            });
            let (sum, count) = own.fold((0.0, 0.0), |(sum, count), price| (sum + price, count + 1.0));
            self.flags.0[resource].or((count > 0.0).then(|| sum / count)).or(self.mean.0[resource])
        }))
    }

    /// Returns what a whole node costs for a month.
    pub fn node(&self, node: &Node) -> Option<f64> {
        let total = self.by_node.get(&node.name).and_then(|cost| cost.total).map(|hourly| hourly * HOURS_IN_A_MONTH);
        total.or_else(|| self.on([&node.name].into_iter()).monthly(node.allocatable.to_figures()))
    }
}
