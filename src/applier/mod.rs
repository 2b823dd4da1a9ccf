//! The applier: while it holds the Lease, it reconciles each workload that has changed.
//!
//! ```text
//! store ─► queue ─► worker ─► reconcile::reconcile ─► Plan ─► executor ─► backend (kubernetes)
//!                     └──── precheck, usage ◄─┘
//! ```

pub mod backend;
mod cluster_scoped;
mod executor;
mod gauges;
mod kubernetes;
mod precheck;
mod queue;
pub mod worker;

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use kube::Client;
use tracing::warn;

use self::backend::WriteError;
use self::kubernetes::Kubernetes;
use self::queue::{Finished, Queue};
use self::worker::Worker;
use crate::cluster::events::Events;
use crate::cluster::lease::Term;
use crate::cluster::store::Store;
use crate::index::{NamespaceIndex, ObjectKey};
use crate::model::workload::WorkloadId;
use crate::telemetry::metrics::Metrics;
use crate::usage::kubelets::Kubelets;

const MAX_CONCURRENT_RECONCILES: usize = 8;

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
        let Self { client, store, metrics, kubelets, own_namespace, identity } = self;
        let events = Events::new(client.clone(), identity.clone());
        let backend = Kubernetes { client, store, metrics, kubelets, own_namespace, events, term };
        tokio::join!(
            self.work(&backend),
            cluster_scoped::run(&backend),
            cluster_scoped::clean_up(&backend),
            gauges::run(&backend)
        );
    }

    async fn work(&self, backend: &Kubernetes<'_>) {
        let worker = Worker::new(Timestamp::now());
        let changes = self.store.subscribe();
        // Boosts have a queue and workers of their own, so that ending one never waits behind a rollout.
        let (mut workloads, mut running_workloads) = (Queue::default(), FuturesUnordered::new());
        let (mut boosts, mut running_boosts) = (Queue::default(), FuturesUnordered::new());
        loop {
            while running_workloads.len() < MAX_CONCURRENT_RECONCILES
                && let Some(id) = workloads.start(|a, b| self.share_quota(a, b))
            {
                running_workloads.push(self.reconcile_workload(backend, &worker, id));
            }
            while running_boosts.len() < MAX_CONCURRENT_RECONCILES
                && let Some(pod) = boosts.start(|_, _| false)
            {
                running_boosts.push(self.reconcile_boost(backend, pod));
            }
            tokio::select! {
                Some((id, finished)) = running_workloads.next() => workloads.finish(id, finished),
                Some((pod, finished)) = running_boosts.next() => boosts.finish(pod, finished),
                requeues = changes.next() => for requeue in &requeues {
                    let index = self.store.index();
                    workloads.add(worker.affected(&index, requeue));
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
        a.namespace == b.namespace && self.store.index().namespace(&a.namespace).is_some_and(NamespaceIndex::has_quota)
    }

    async fn reconcile_workload(
        &self,
        backend: &Kubernetes<'_>,
        worker: &Worker,
        id: WorkloadId,
    ) -> (WorkloadId, Finished) {
        let finished = self.report(worker.run(backend, &id).await, &id.namespace, &id.workload.to_string());
        (id, finished)
    }

    async fn reconcile_boost(&self, backend: &Kubernetes<'_>, pod: ObjectKey) -> (ObjectKey, Finished) {
        let finished = match worker::run_boost(backend, &pod).await {
            Some(result) => self.report(result, &pod.namespace, &format!("pod/{}", pod.name)),
            None => Finished::Done { again_in: None },
        };
        (pod, finished)
    }

    /// Counts and logs how a reconcile ended.
    fn report(&self, result: Result<Option<Timestamp>, WriteError>, namespace: &str, subject: &str) -> Finished {
        let (label, finished) = match result {
            Ok(recheck) => {
                let again_in = recheck.map(|at| at.duration_since(Timestamp::now()).try_into().unwrap_or_default());
                ("done", Finished::Done { again_in })
            }
            Err(WriteError::Call(error)) if !error.is_race() => {
                warn!(namespace, subject, error = error.to_string(), "a reconcile failed");
                ("error", Finished::Failed)
            }
            Err(_) => ("conflict", Finished::Failed),
        };
        self.metrics.reconciles.count([label]);
        finished
    }
}
