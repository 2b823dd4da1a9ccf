//! One reconcile from end to end: plan it, fetch any input that it asks for, and carry the plan out.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::backend::{Backend, WriteError};
use super::executor::{self, BoundedWriter};
use super::limiters::Limiters;
use super::precheck::Prechecker;
use super::repeats::Repeats;
use super::unseen_writes::UnseenWrites;
use crate::index::{Index, IndexedWorkload, ObjectKey, Requeue};
use crate::model::time::earliest;
use crate::model::workload::WorkloadId;
use crate::reconcile::inputs::{FailedPrecheck, InputRequest, Inputs, Precheck};
use crate::reconcile::lane::Lane;
use crate::reconcile::node_dependence::rests_on_other_nodes;
use crate::reconcile::precedence::{Demand, Precedence};
use crate::reconcile::writes::Plan;
use crate::reconcile::{reconcile, reconcile_boost};
use crate::telemetry::panics::{contain, contain_async};

/// Keeps one large workload from holding a worker, or acting on an old view of the cluster, for long.
const MAX_RESIZES_PER_RECONCILE: usize = 20;
/// More requests than this mean that the index keeps changing under the answers.
const MAX_INPUT_REQUESTS: usize = 4;

/// When to reconcile again, or why the reconcile failed.
pub type Outcome = Result<Option<Timestamp>, WriteError>;

/// What every reconcile of one leader shares. None of it has to outlast a restart.
pub struct Worker {
    limiters: Mutex<Limiters>,
    precedence: Mutex<Precedence>,
    prechecker: Prechecker,
    /// A namespace's lock is held from a pre-check until its disruption is made, so that two cannot share a budget.
    disrupting: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    repeats: Mutex<Repeats>,
    unseen_writes: Mutex<UnseenWrites>,
    rate_limited: Mutex<BTreeSet<WorkloadId>>,
    waiting_for_quota: Mutex<BTreeSet<WorkloadId>>,
    resting_on_other_nodes: Mutex<BTreeSet<WorkloadId>>,
}

/// Returns the lane that `choose` gives a workload. One that is gone is routine work.
pub fn lane_of(index: &Index, id: &WorkloadId, choose: fn(&IndexedWorkload<'_>) -> Lane) -> Lane {
    contain(|| index.workload(id).map(|workload| choose(&workload))).flatten().unwrap_or(Lane::Routine)
}

impl Worker {
    pub fn new(now: Timestamp) -> Self {
        Self {
            limiters: Limiters::new(now).into(),
            precedence: Mutex::default(),
            prechecker: Prechecker::default(),
            disrupting: Mutex::default(),
            repeats: Mutex::default(),
            unseen_writes: Mutex::default(),
            rate_limited: Mutex::default(),
            waiting_for_quota: Mutex::default(),
            resting_on_other_nodes: Mutex::default(),
        }
    }

    /// Lists the workloads to reconcile after a change.
    pub fn affected(&self, index: &Index, requeue: &Requeue) -> Vec<WorkloadId> {
        match requeue {
            Requeue::Headroom(namespace) => {
                self.waiting_for_quota.lock().iter().filter(|id| id.namespace == *namespace).cloned().collect()
            }
            Requeue::NodeBounds => self.resting_on_other_nodes.lock().iter().cloned().collect(),
            _ => index.affected(requeue),
        }
    }

    /// Calls `pass_turn` as soon as another workload under the same quota could be planned, if that is before the end.
    pub async fn run(&self, backend: &impl Backend, id: &WorkloadId, pass_turn: impl FnOnce()) -> Outcome {
        contain_async(self.reconcile(backend, id, pass_turn)).await.unwrap_or(Err(WriteError::Panicked))
    }

    /// Takes the next step of a Pod's startup boost, which no limiter holds back. Returns nothing if there is no step.
    pub async fn run_boost(&self, backend: &impl Backend, pod: &ObjectKey) -> Option<Outcome> {
        let take_step = async {
            let (step, mut writer) = {
                let index = backend.index();
                let step = reconcile_boost(&index, pod, backend.now())?;
                (step, BoundedWriter::new(backend, &self.repeats, &pod.namespace, index.pod(pod)?.1))
            };
            Some(executor::take_boost_step(&mut writer, &step).await.map(|()| writer.retry_at))
        };
        contain_async(take_step).await.unwrap_or(Some(Err(WriteError::Panicked)))
    }

    async fn reconcile(&self, backend: &impl Backend, id: &WorkloadId, pass_turn: impl FnOnce()) -> Outcome {
        if let Some(deadline) = self.unseen_writes.lock().wait(&backend.index(), id, backend.now()) {
            return Ok(Some(deadline));
        }
        let lane = lane_of(&backend.index(), id, Lane::for_limiters);
        let mut inputs = Inputs::default();
        let mut turn = None;
        for _ in 0..=MAX_INPUT_REQUESTS {
            match self.plan(backend, id, lane, &mut inputs) {
                Err(InputRequest::Usage(nodes)) => inputs.usage = Some(backend.usage(id, &nodes).await),
                Err(InputRequest::Precheck(pod)) => {
                    if turn.is_none() {
                        turn = Some(self.turn_to_disrupt(&id.namespace).await);
                    }
                    let outcome = match self.check_limiter(backend, &id.namespace, lane) {
                        Ok(()) => self.prechecker.check(backend, &id.namespace, pod.as_ref()).await,
                        limited => limited,
                    };
                    inputs.prechecks.push(Precheck { pod, outcome });
                }
                Ok((plan, next_token)) => {
                    turn.take_if(|_| !plan.disrupts);
                    let mut writer =
                        BoundedWriter::new(backend, &self.repeats, &id.namespace, backend.index().workload(id));
                    let outcome = executor::carry_out(&mut writer, id, &plan, pass_turn).await;
                    if let Some(written) = writer.last_pod_write {
                        self.unseen_writes.lock().note(id, written, backend.now());
                    }
                    // A workload that could not use its tokens would waste more, and keep them from its neighbours.
                    let is_held_back = outcome.is_ok() && writer.resizes_tried < plan.resize_count();
                    if is_held_back {
                        self.precedence.lock().leave(id);
                        self.note_rate_limited(backend, id, false);
                    }
                    let next_token = if is_held_back { None } else { next_token };
                    return outcome.map(|()| earliest(earliest(plan.recheck, next_token), writer.retry_at));
                }
            }
        }
        Err(WriteError::Outdated)
    }

    async fn turn_to_disrupt(&self, namespace: &str) -> OwnedMutexGuard<()> {
        let lock = {
            let mut all = self.disrupting.lock();
            all.retain(|_, lock| Arc::strong_count(lock) > 1);
            all.entry(namespace.into()).or_default().clone()
        };
        lock.lock_owned().await
    }

    fn check_limiter(&self, backend: &impl Backend, namespace: &str, lane: Lane) -> Result<(), FailedPrecheck> {
        let index = backend.index();
        self.limiters.lock().for_lane(lane, &index.cluster)[1].check(namespace, backend.now())
    }

    /// Plans and takes the plan's tokens under one lock, so that no other reconcile can count on them. If the plan has
    /// too few, this also returns when to ask for more.
    fn plan(
        &self,
        backend: &impl Backend,
        id: &WorkloadId,
        lane: Lane,
        inputs: &mut Inputs,
    ) -> Result<(Plan, Option<Timestamp>), InputRequest> {
        let (index, namespace) = (backend.index(), &id.namespace);
        let mut limiters = self.limiters.lock();
        let [mut resizes, mut disruptions] = limiters.for_lane(lane, &index.cluster);
        inputs.now = backend.now();
        let workload = index.workload(id);
        let demand = workload.map(|workload| Demand::new(&workload, MAX_RESIZES_PER_RECONCILE)).unwrap_or_default();
        let mut precedence = self.precedence.lock();
        let ahead = if lane == Lane::Routine { precedence.tokens_ahead(id, demand, inputs.now) } else { 0 };
        let tokens = resizes.available(namespace, inputs.now).saturating_sub(ahead);
        inputs.resize_tokens = tokens.min(MAX_RESIZES_PER_RECONCILE);
        if let Some(workload) = workload {
            let (repeats, pods) = (self.repeats.lock(), workload.pods().into_iter().map(|own| &own.pod.name));
            let since = |pod: &String| executor::resize_backing_off_since(&repeats, namespace, pod, inputs.now);
            inputs.backing_off = pods.filter_map(|pod| since(pod).map(|since| (pod.clone(), since))).collect();
        }
        // Another namespace may have taken the last token during the calls of a pre-check.
        for precheck in inputs.prechecks.iter_mut().filter(|precheck| precheck.outcome.is_ok()) {
            precheck.outcome = disruptions.check(namespace, inputs.now);
        }
        let plan = reconcile(&index, id, inputs)?;
        resizes.take(namespace, plan.resize_count());
        disruptions.take(namespace, plan.disrupts.into());
        let next_token = plan.is_rate_limited.then(|| resizes.wait(namespace, ahead, inputs.now));
        match next_token {
            Some(due) if lane == Lane::Routine => precedence.wait(id, demand, due, inputs.now),
            _ => precedence.leave(id),
        }
        let rests_on_nodes = workload.is_some_and(|workload| rests_on_other_nodes(&workload));
        set_membership(&self.waiting_for_quota, id, plan.waits_for_quota);
        set_membership(&self.resting_on_other_nodes, id, rests_on_nodes);
        self.note_rate_limited(backend, id, plan.is_rate_limited);
        Ok((plan, next_token))
    }

    fn note_rate_limited(&self, backend: &impl Backend, id: &WorkloadId, is_rate_limited: bool) {
        set_membership(&self.rate_limited, id, is_rate_limited);
        backend.metrics().rate_limited_workloads.set(self.rate_limited.lock().len() as i64);
    }
}

fn set_membership(set: &Mutex<BTreeSet<WorkloadId>>, id: &WorkloadId, is_member: bool) {
    if is_member {
        set.lock().insert(id.clone());
    } else {
        set.lock().remove(id);
    }
}

#[cfg(test)]
mod tests;
