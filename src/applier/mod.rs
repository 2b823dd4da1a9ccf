//! The applier: while it holds the Lease, it reconciles each workload that has changed.
//!
//! ```text
//! store ─► queue ─► worker ─► reconcile::reconcile ─► Plan ─► executor ─► backend (kubernetes)
//!                     └──── precheck, usage ◄─┘
//! ```

pub mod backend;
mod cluster_scoped;
mod echoes;
mod executor;
mod gauges;
mod kubernetes;
mod limiters;
mod precheck;
mod queue;
mod repeats;
pub mod worker;

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use kube::Client;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::warn;

use self::backend::WriteError;
use self::echoes::Echoes;
use self::kubernetes::{Kubernetes, QueuedEvent};
use self::queue::{Finished, Queue, Started};
use self::worker::{Outcome, Worker, lane_of};
use crate::cluster::events::{self, Events};
use crate::cluster::lease::Term;
use crate::cluster::store::Store;
use crate::index::{NamespaceIndex, ObjectKey};
use crate::model::workload::WorkloadId;
use crate::reconcile::lane::Lane;
use crate::telemetry::metrics::Metrics;
use crate::usage::kubelets::Kubelets;
use crate::usage::prometheus::Prometheus;

/// The most Events that wait to be published. Further ones are only logged.
const MAX_QUEUED_EVENTS: usize = 4096;
/// With fewer than there are workers, Events fall minutes behind on a slow API server.
const MAX_CONCURRENT_EVENTS: usize = 24;

pub struct Applier {
    pub client: Client,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub kubelets: Arc<Kubelets>,
    pub prometheus: Option<Arc<Prometheus>>,
    pub own_namespace: String,
    pub identity: String,
}

impl Applier {
    pub async fn lead(&self, term: &Term) {
        let Self { client, store, metrics, kubelets, prometheus, own_namespace, .. } = self;
        let (events, queued_events) = mpsc::channel(MAX_QUEUED_EVENTS);
        let prometheus = prometheus.as_deref();
        let backend = Kubernetes { client, store, metrics, kubelets, prometheus, own_namespace, events, term };
        tokio::join!(
            self.publish(queued_events),
            self.work(&backend),
            cluster_scoped::run(&backend),
            cluster_scoped::clean_up(&backend),
            gauges::run(&backend)
        );
    }

    async fn publish(&self, mut queued: mpsc::Receiver<QueuedEvent>) {
        let events = &Events::new(self.client.clone(), self.identity.clone());
        let echoes = &Echoes::new();
        let publish = |(namespace, workload, event): QueuedEvent| async move {
            if echoes.is_echo(&workload, &event).await {
                events::log(&namespace, &workload, &event);
            } else {
                events.publish(&namespace, &workload, &event).await;
            }
        };
        let all = futures::stream::poll_fn(|context| queued.poll_recv(context));
        all.for_each_concurrent(MAX_CONCURRENT_EVENTS, publish).await;
    }

    async fn work(&self, backend: &Kubernetes<'_>) {
        let worker = Worker::new(Timestamp::now());
        let changes = self.store.subscribe();
        // Boosts have a queue and workers of their own, so that ending one never waits behind a rollout.
        let (mut workloads, mut running_workloads) = (Queue::default(), FuturesUnordered::new());
        let (mut boosts, mut running_boosts) = (Queue::default(), FuturesUnordered::new());
        loop {
            while let Some(Started { id, lane, waited }) = workloads.start(|namespace| self.has_quota(namespace)) {
                self.metrics.queue_wait.observe(lane.name(), waited);
                running_workloads.push(self.reconcile_workload(backend, &worker, id));
            }
            while let Some(Started { id: pod, .. }) = boosts.start(|_| false) {
                running_boosts.push(self.reconcile_boost(backend, &worker, pod));
            }
            for lane in [Lane::Routine, Lane::Relief] {
                self.metrics.queue_depth.set(lane.name(), workloads.depth(lane) as f64);
            }
            tokio::select! {
                Some((id, finished)) = running_workloads.next() => workloads.finish(id, finished),
                Some((pod, finished)) = running_boosts.next() => boosts.finish(pod, finished),
                requeues = changes.next() => for requeue in &requeues {
                    let ids = worker.affected(&self.store.index(), requeue);
                    for id in ids {
                        workloads.add(id.clone(), lane_of(&self.store.index(), &id));
                        // The Lease is renewed in this same task, however many workloads a change reaches.
                        tokio::task::consume_budget().await;
                    }
                    let pods = self.store.index().affected_boosts(requeue);
                    pods.into_iter().for_each(|pod| boosts.add(pod, Lane::Relief));
                },
                id = workloads.next_due() => workloads.add(id.clone(), lane_of(&self.store.index(), &id)),
                pod = boosts.next_due() => boosts.add(pod, Lane::Relief),
            }
            tokio::task::consume_budget().await;
        }
    }

    /// Workloads that draw on one quota take turns, so that each budget sees the one before.
    fn has_quota(&self, namespace: &str) -> bool {
        self.store.index().namespace(namespace).is_some_and(NamespaceIndex::has_quota)
    }

    async fn reconcile_workload(
        &self,
        backend: &Kubernetes<'_>,
        worker: &Worker,
        id: WorkloadId,
    ) -> (WorkloadId, Finished) {
        let start = Instant::now();
        let finished = self.report(worker.run(backend, &id).await, &id.namespace, &id.workload.to_string());
        self.metrics.reconcile_seconds.observe(start.elapsed().as_secs_f64());
        (id, finished)
    }

    async fn reconcile_boost(
        &self,
        backend: &Kubernetes<'_>,
        worker: &Worker,
        pod: ObjectKey,
    ) -> (ObjectKey, Finished) {
        let finished = match worker.run_boost(backend, &pod).await {
            Some(result) => self.report(result, &pod.namespace, &format!("pod/{}", pod.name)),
            None => Finished::Done { again_in: None },
        };
        (pod, finished)
    }

    /// Counts and logs how a reconcile ended.
    fn report(&self, result: Outcome, namespace: &str, subject: &str) -> Finished {
        let (label, finished) = match result {
            Ok(recheck) => {
                let again_in = recheck.map(|at| at.duration_since(Timestamp::now()).try_into().unwrap_or_default());
                ("done", Finished::Done { again_in })
            }
            Err(WriteError::Call(error)) if !error.is_race() => {
                warn!(namespace, subject, error = error.to_string(), "a reconcile failed");
                ("error", Finished::Failed)
            }
            Err(error @ WriteError::Panicked) => {
                warn!(namespace, subject, error = error.to_string(), "a reconcile failed");
                ("panic", Finished::Failed)
            }
            Err(_) => ("conflict", Finished::Failed),
        };
        self.metrics.reconciles.count([label]);
        finished
    }
}
