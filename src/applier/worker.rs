//! One reconcile from end to end: plan it, fetch any input that it asks for, and carry the plan out.

use std::collections::BTreeSet;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::backend::{Backend, WriteError};
use super::executor;
use super::precheck::Prechecker;
use crate::index::{Index, ObjectKey, Requeue};
use crate::model::time::earliest;
use crate::model::workload::WorkloadId;
use crate::reconcile::inputs::{InputRequest, Inputs, Precheck};
use crate::reconcile::limiter::Bucket;
use crate::reconcile::writes::Plan;
use crate::reconcile::{reconcile, reconcile_boost};

/// Keeps one large workload from holding a worker, or acting on an old view of the cluster, for long.
const MAX_RESIZES_PER_RECONCILE: usize = 20;
/// More requests than this mean that the index keeps changing under the answers.
const MAX_INPUT_REQUESTS: usize = 4;

/// What every reconcile of one leader shares. None of it has to outlast a restart.
pub struct Worker {
    /// Held from a pre-check until its disruption is made, so that two cannot share a token or a budget.
    prechecker: tokio::sync::Mutex<Prechecker>,
    resizes: Mutex<Bucket>,
    waiting_for_quota: Mutex<BTreeSet<WorkloadId>>,
}

impl Worker {
    pub fn new(now: Timestamp) -> Self {
        Self {
            prechecker: Prechecker::new(now).into(),
            resizes: Bucket::empty(now).into(),
            waiting_for_quota: Mutex::default(),
        }
    }

    /// Lists the workloads to reconcile after a change.
    pub fn affected(&self, index: &Index, requeue: &Requeue) -> Vec<WorkloadId> {
        match requeue {
            Requeue::Headroom(namespace) => {
                self.waiting_for_quota.lock().iter().filter(|id| id.namespace == *namespace).cloned().collect()
            }
            _ => index.affected(requeue),
        }
    }

    /// Reconciles a workload, and returns when to do so again.
    pub async fn run(&self, backend: &impl Backend, id: &WorkloadId) -> Result<Option<Timestamp>, WriteError> {
        let mut inputs = Inputs::default();
        let mut prechecker = None;
        for _ in 0..=MAX_INPUT_REQUESTS {
            match self.plan(backend, id, &mut inputs) {
                Err(InputRequest::Usage(nodes)) => inputs.usage = Some(backend.usage(&nodes).await),
                Err(InputRequest::Precheck(pod)) => {
                    let held = match &mut prechecker {
                        Some(held) => held,
                        None => prechecker.insert(self.prechecker.lock().await),
                    };
                    let outcome = held.check(backend, &id.namespace, pod.as_ref()).await;
                    inputs.prechecks.push(Precheck { pod, outcome });
                }
                Ok(plan) => {
                    match &mut prechecker {
                        Some(held) if plan.disrupts => held.spend(backend, &id.namespace),
                        _ => drop(prechecker.take()),
                    }
                    return executor::carry_out(backend, id, &plan).await.map(|()| plan.recheck);
                }
            }
        }
        Err(WriteError::Outdated)
    }

    /// Plans and takes the tokens for its resizes under one lock, so that no other reconcile can count on them.
    fn plan(&self, backend: &impl Backend, id: &WorkloadId, inputs: &mut Inputs) -> Result<Plan, InputRequest> {
        let index = backend.index();
        let mut resizes = self.resizes.lock();
        let rate = index.cluster.config.settings.resizes;
        inputs.now = backend.now();
        inputs.resize_tokens = resizes.available(&id.namespace, rate, inputs.now).min(MAX_RESIZES_PER_RECONCILE);
        let mut plan = reconcile(&index, id, inputs)?;
        resizes.take(&id.namespace, plan.resize_count(), rate);
        if plan.is_throttled {
            plan.recheck = earliest(plan.recheck, Some(resizes.wait(&id.namespace, rate, inputs.now)));
        }
        if plan.waits_for_quota {
            self.waiting_for_quota.lock().insert(id.clone());
        } else {
            self.waiting_for_quota.lock().remove(id);
        }
        Ok(plan)
    }
}

/// Takes the next step of a Pod's startup boost, which neither limiter holds back. Returns nothing if there is no step.
pub async fn run_boost(backend: &impl Backend, pod: &ObjectKey) -> Option<Result<Option<Timestamp>, WriteError>> {
    let step = reconcile_boost(&backend.index(), pod, backend.now())?;
    Some(executor::take_boost_step(backend, &pod.namespace, &step).await)
}
