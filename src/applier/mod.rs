//! The applier: while it holds the Lease, it works through each workload's agenda.

mod cluster_scoped;
mod gauges;
mod precheck;
mod queue;
mod worker;
mod writer;

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::Client;

use self::precheck::Gate;
use self::queue::Queue;
use self::worker::Passes;
use self::writer::Writer;
use crate::cluster::events::Events;
use crate::cluster::lease::Term;
use crate::cluster::store::Store;
use crate::model::workload::WorkloadId;
use crate::telemetry::metrics::Metrics;
use crate::usage::kubelets::Kubelets;

const WORKERS: usize = 8;

pub struct Applier {
    pub client: Client,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub kubelets: Arc<Kubelets>,
    pub own_namespace: String,
    pub identity: String,
}

impl Applier {
    pub async fn lead(&self, term: &Term) {
        let events = Events::new(self.client.clone(), self.identity.clone());
        let writer = Writer { client: &self.client, store: &self.store, metrics: &self.metrics, events, term };
        tokio::join!(
            self.work(&writer),
            cluster_scoped::keep_up(&writer),
            cluster_scoped::clean_up(&writer),
            gauges::keep_up(self)
        );
    }

    async fn work(&self, writer: &Writer<'_>) {
        let passes = Passes::new(writer, &self.kubelets, Gate::new(writer, &self.own_namespace));
        let changes = self.store.subscribe();
        // Boosts have their own line and workers, so that ending one never waits behind a rollout.
        let (mut workloads, mut boosts) = (Queue::default(), Queue::default());
        let (mut running, mut ending) = (FuturesUnordered::new(), FuturesUnordered::new());
        loop {
            while running.len() < WORKERS
                && let Some(id) = workloads.start(|a, b| self.share_quota(a, b))
            {
                running.push(passes.run(id));
            }
            while ending.len() < WORKERS
                && let Some(pod) = boosts.start(|_, _| false)
            {
                ending.push(passes.run_boost(pod));
            }
            tokio::select! {
                Some((id, outcome)) = running.next() => workloads.finish(id, outcome),
                Some((pod, outcome)) = ending.next() => boosts.finish(pod, outcome),
                requeues = changes.next() => for requeue in &requeues {
                    let index = self.store.index();
                    workloads.add(index.affected(requeue));
                    boosts.add(index.affected_boosts(requeue));
                },
                () = workloads.next_due() => {}
                () = boosts.next_due() => {}
            }
            tokio::task::consume_budget().await;
        }
    }

    /// Workloads that draw on one quota take turns, so that each budget sees the one before.
    fn share_quota(&self, a: &WorkloadId, b: &WorkloadId) -> bool {
        a.namespace == b.namespace && self.store.index().namespace(&a.namespace).is_some_and(|index| index.has_quota())
    }
}
