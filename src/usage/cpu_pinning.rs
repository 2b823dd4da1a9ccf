//! Keeps in the store which nodes pin cores to containers. A Node object does not say, so its kubelet is asked.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use moka::future::Cache;
use tokio::time::sleep;
use tracing::debug;

use super::kubelets::{Kubelets, MAX_CONCURRENT_READS};
use crate::cluster::store::Store;
use crate::index::{CachedObject, ObjectKey};

/// How often to look for nodes that have not been asked.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// How long an answer, or a failure to give one, stands. A new policy takes a drain and a restart of the kubelet.
const ANSWER_TTL: Duration = Duration::from_hours(1);

pub async fn watch(store: &Store, kubelets: &Kubelets) {
    let asked: Cache<String, ()> = Cache::builder().time_to_live(ANSWER_TTL).build();
    let ask = async |(node, address): (String, String)| {
        match kubelets.pins_cores(&address).await {
            Ok(pins) => store.record(&ObjectKey::of_cluster(&node), CachedObject::PinsCores(pins)),
            Err(error) => debug!(node, error, "its CPU manager's policy is unknown"),
        }
        asked.insert(node, ()).await;
    };
    loop {
        let addresses = {
            let index = store.index();
            let nodes: BTreeSet<&str> =
                index.nodes_with_whole_cores().filter(|node| !asked.contains_key(*node)).collect();
            index.cluster.nodes.kubelets(nodes.into_iter())
        };
        futures::stream::iter(addresses).for_each_concurrent(MAX_CONCURRENT_READS, &ask).await;
        sleep(POLL_INTERVAL).await;
    }
}
