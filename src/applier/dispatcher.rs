//! Takes the store's changes into the queues, and keeps the workers busy from those.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use strum::VariantArray;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::warn;

use super::backend::{Backend, WriteError};
use super::queue::{Finished, Queue, Started};
use super::worker::{Outcome, Worker, lane_of};
use crate::cluster::store::Store;
use crate::index::{NamespaceIndex, ObjectKey};
use crate::model::workload::WorkloadId;
use crate::reconcile::lane::Lane;

/// The replicas from which a workload rests between routine reconciles.
const LARGE_WORKLOAD: u32 = 200;
const REST_PER_REPLICA: Duration = Duration::from_micros(500);
const MOST_REPLICAS: u32 = 10_000;

pub struct Dispatcher<'a, B> {
    pub backend: &'a B,
    pub store: &'a Store,
}

impl<B: Backend> Dispatcher<'_, B> {
    pub async fn run(&self) {
        let worker = Worker::new(self.backend.now());
        let changes = self.store.subscribe();
        // Boosts have a queue and workers of their own, so that ending one never waits behind a rollout.
        let (mut workloads, mut running_workloads) = (Queue::default(), FuturesUnordered::new());
        let (mut boosts, mut running_boosts) = (Queue::default(), FuturesUnordered::new());
        let (pass_turn, mut passed_turns) = mpsc::unbounded_channel();
        loop {
            while let Some(Started { id, lane, waited }) = workloads.start(|namespace| self.has_quota(namespace)) {
                self.backend.metrics().queue_wait.observe(lane.into(), waited);
                running_workloads.push(self.reconcile_workload(&worker, id, pass_turn.clone()));
            }
            while let Some(Started { id: pod, .. }) = boosts.start(|_| false) {
                running_boosts.push(self.reconcile_boost(&worker, pod));
            }
            for &lane in Lane::VARIANTS {
                self.backend.metrics().queue_depth.set(lane.into(), workloads.depth(lane) as f64);
            }
            tokio::select! {
                Some((id, finished)) = running_workloads.next() => {
                    self.rest_after(&id).into_iter().for_each(|length| workloads.rest(&id, length));
                    // A turn that is passed late must not end that of the workload's next reconcile.
                    while let Ok(passed) = passed_turns.try_recv() {
                        workloads.pass_turn(&passed);
                    }
                    workloads.finish(id, finished);
                },
                Some(id) = passed_turns.recv() => workloads.pass_turn(&id),
                Some((pod, finished)) = running_boosts.next() => boosts.finish(pod, finished),
                requeues = changes.next() => for requeue in &requeues {
                    let ids = worker.affected(&self.store.index(), requeue);
                    for id in ids {
                        workloads.add(id.clone(), lane_of(&self.store.index(), &id, Lane::for_queue));
                        // The Lease is renewed in this same task, however many workloads a change reaches.
                        tokio::task::consume_budget().await;
                    }
                    let pods = self.store.index().affected_boosts(requeue);
                    pods.into_iter().for_each(|pod| boosts.add(pod, Lane::Urgent));
                },
                id = workloads.next_due() => workloads.add(id.clone(), lane_of(&self.store.index(), &id, Lane::for_queue)),
                pod = boosts.next_due() => boosts.add(pod, Lane::Urgent),
            }
            tokio::task::consume_budget().await;
        }
    }

    /// A reconcile reads every Pod, and some Pod of a large workload is always changing.
    fn rest_after(&self, id: &WorkloadId) -> Option<Duration> {
        let replicas = self.store.index().workload(id)?.replicas().min(MOST_REPLICAS);
        (replicas >= LARGE_WORKLOAD).then(|| REST_PER_REPLICA * replicas)
    }

    /// Workloads that draw on one quota take turns at planning, so that each budget sees the one before.
    fn has_quota(&self, namespace: &str) -> bool {
        self.store.index().namespace(namespace).is_some_and(NamespaceIndex::has_quota)
    }

    async fn reconcile_workload(
        &self,
        worker: &Worker,
        id: WorkloadId,
        pass_turn: mpsc::UnboundedSender<WorkloadId>,
    ) -> (WorkloadId, Finished) {
        let start = Instant::now();
        let outcome = worker.run(self.backend, &id, || _ = pass_turn.send(id.clone())).await;
        let finished = self.report(outcome, &id.namespace, &id.workload.to_string());
        self.backend.metrics().reconcile_seconds.observe(start.elapsed().as_secs_f64());
        (id, finished)
    }

    async fn reconcile_boost(&self, worker: &Worker, pod: ObjectKey) -> (ObjectKey, Finished) {
        let finished = match worker.run_boost(self.backend, &pod).await {
            Some(result) => self.report(result, &pod.namespace, &format!("pod/{}", pod.name)),
            None => Finished::Done { again_in: None },
        };
        (pod, finished)
    }

    /// Counts and logs how a reconcile ended.
    fn report(&self, result: Outcome, namespace: &str, subject: &str) -> Finished {
        let (label, finished) = match result {
            Ok(recheck) => {
                let again_in = recheck.map(|at| at.duration_since(self.backend.now()).try_into().unwrap_or_default());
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
        self.backend.metrics().reconciles.count([label]);
        finished
    }
}
