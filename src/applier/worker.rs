//! One pass over one workload: ask for its agenda, answer its questions, and carry it out.

use jiff::Timestamp;
use parking_lot::Mutex;
use tracing::warn;

use super::precheck::Gate;
use super::queue::Outcome;
use super::writer::{WriteError, Writer};
use crate::index::ObjectKey;
use crate::model::time::earliest;
use crate::model::workload::WorkloadId;
use crate::reconcile::limiter::Bucket;
use crate::reconcile::pods::{Clearance, Findings, InputRequest, Step};
use crate::reconcile::{Agenda, agenda, pod_agenda};
use crate::usage::kubelets::Kubelets;

/// So that one large workload cannot keep a worker from the others, or act on old facts for long.
const RESIZES_PER_PASS: usize = 20;
/// More than this means that the facts keep changing under the answers.
const MAX_QUESTIONS: usize = 4;

pub struct Passes<'a> {
    writer: &'a Writer<'a>,
    kubelets: &'a Kubelets,
    /// Held from a clearance until its disruption is made, so that two cannot share a token or a budget.
    gate: tokio::sync::Mutex<Gate<'a>>,
    resizes: Mutex<Bucket>,
}

impl<'a> Passes<'a> {
    pub fn new(writer: &'a Writer<'a>, kubelets: &'a Kubelets, gate: Gate<'a>) -> Self {
        Self { writer, kubelets, gate: gate.into(), resizes: Bucket::empty(Timestamp::now()).into() }
    }

    pub async fn run(&self, id: WorkloadId) -> (WorkloadId, Outcome) {
        let outcome = self.conclude(self.decide_and_act(&id).await, &id.namespace, &id.workload.to_string());
        (id, outcome)
    }

    /// Neither limiter has a say in a boost.
    pub async fn run_boost(&self, address: ObjectKey) -> (ObjectKey, Outcome) {
        let step = pod_agenda(&self.writer.store.index(), &address, Timestamp::now());
        let result = match step {
            None => return (address, Outcome::Done { again_in: None }),
            Some(step) => self.writer.take_boost_step(&address, &step).await,
        };
        let outcome = self.conclude(result, &address.namespace, &format!("pod/{}", address.name));
        (address, outcome)
    }

    fn conclude(&self, result: Result<Option<Timestamp>, WriteError>, namespace: &str, subject: &str) -> Outcome {
        let (result, outcome) = match result {
            Ok(recheck) => {
                let again_in = recheck.map(|at| at.duration_since(Timestamp::now()).try_into().unwrap_or_default());
                ("done", Outcome::Done { again_in })
            }
            Err(WriteError::Call(error)) if !error.is_race() => {
                warn!(namespace, subject, error = error.to_string(), "a pass failed");
                ("error", Outcome::Failed)
            }
            Err(_) => ("conflict", Outcome::Failed),
        };
        self.writer.metrics.reconciles.count([result]);
        outcome
    }

    async fn decide_and_act(&self, id: &WorkloadId) -> Result<Option<Timestamp>, WriteError> {
        let mut findings = Findings::default();
        let mut held = None;
        for _ in 0..=MAX_QUESTIONS {
            let mut agenda = self.decide(id, &mut findings);
            match agenda.question.take() {
                Some(InputRequest::Usage(nodes)) => {
                    let address = |node| self.writer.store.index().cluster.nodes.all().get(node)?.kubelet.clone();
                    findings.usage = Some(self.kubelets.usage(nodes.iter().filter_map(address).collect()).await);
                }
                Some(InputRequest::Clearance(pod)) => {
                    let gate = match &mut held {
                        Some(gate) => gate,
                        None => held.insert(self.gate.lock().await),
                    };
                    let outcome = gate.clear(&id.namespace, pod.as_ref()).await;
                    findings.clearances.push(Clearance { pod, outcome });
                }
                None => {
                    let mut held = held.filter(|_| agenda.disrupts);
                    if let Some(gate) = &mut held {
                        gate.spend(&id.namespace);
                    }
                    return self.writer.carry_out(id, &agenda).await.map(|()| agenda.recheck);
                }
            }
        }
        Err(WriteError::Outdated)
    }

    /// Takes the tokens for its resizes in the same breath, so that no other pass can count on them.
    fn decide(&self, id: &WorkloadId, findings: &mut Findings) -> Agenda {
        let (index, mut resizes) = (self.writer.store.index(), self.resizes.lock());
        let rate = index.cluster.config.settings.resizes;
        findings.now = Timestamp::now();
        findings.resizes = resizes.available(&id.namespace, rate, findings.now).min(RESIZES_PER_PASS);
        let mut agenda = agenda(&index, id, findings);
        resizes.take(
            &id.namespace,
            agenda.pods.iter().filter(|pod| matches!(pod.step, Step::Resize { .. })).count(),
            rate,
        );
        agenda.recheck =
            earliest(agenda.recheck, agenda.is_throttled.then(|| resizes.wait(&id.namespace, rate, findings.now)));
        agenda
    }
}
