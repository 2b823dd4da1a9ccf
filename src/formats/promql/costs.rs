//! OpenCost's prices of nodes.

use std::collections::BTreeMap;

use super::placeholders::cluster_matcher;
use crate::model::resources::ByResource;

/// The hourly price of one of a node's cores, of one of its GiB, and of all of it.
const SERIES: [&str; 3] = ["node_cpu_hourly_cost", "node_ram_hourly_cost", "node_total_hourly_cost"];

#[derive(Clone, Copy, Default)]
pub struct NodeCost {
    pub hourly: ByResource<Option<f64>>,
    pub total: Option<f64>,
}

/// Returns a query that names each price in its label `series`.
pub fn query(cluster: Option<&(String, String)>) -> String {
    let cluster = cluster.map(|one| format!("{{{}}}", cluster_matcher(one))).unwrap_or_default();
    let each = SERIES.map(|name| {
        format!(r#"label_replace(avg by (node, exported_node) (avg_over_time({name}{cluster}[1d])), "series", "{name}", "", "")"#)
    });
    each.join(" or ")
}

/// Reads the answer's labels and values. A scrape that adds the node of OpenCost's own Pod renames the true one.
pub fn read<'a>(answer: impl Iterator<Item = (&'a BTreeMap<String, String>, f64)>) -> BTreeMap<String, NodeCost> {
    let mut all = BTreeMap::<String, NodeCost>::new();
    for (labels, price) in answer.filter(|(_, price)| *price > 0.0) {
        let Some((node, series)) = labels.get("exported_node").or(labels.get("node")).zip(labels.get("series")) else {
            continue;
        };
        let NodeCost { hourly, total } = all.entry(node.clone()).or_default();
        let places = [&mut hourly.cpu, &mut hourly.memory, total].into_iter().zip(SERIES);
        places.filter(|(_, name)| name == series).for_each(|(place, _)| *place = Some(price));
    }
    all
}
