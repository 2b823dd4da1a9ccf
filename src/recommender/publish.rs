//! Evaluates each workload when it is due, and writes what has changed.

use std::collections::BTreeMap;

use futures::StreamExt;
use jiff::Timestamp;
use kube::api::Patch;
use serde_json::json;
use tokio::time::sleep;

use super::session::LeaderSession;
use super::usage_state::{LastEvaluation, UsageState};
use crate::api::owned_by;
use crate::api::recommendation::{Recommendation, RecommendationSpec, computed_name};
use crate::api::sizing::{RecommenderStatus, sizing_name};
use crate::cluster::patch_params;
use crate::cluster::raw::Raw;
use crate::index::{IndexedWorkload, Kind};
use crate::model::workload::{OwnerRef, WorkloadId};
use crate::recommend::evaluation::{Evaluation, Evidence, Inputs, Trigger};
use crate::recommend::node_classes;
use crate::recommend::writes::Writes;
use crate::reconcile::backoff::{self, NextTry, PUBLICATION};

const MAX_CONCURRENT_WRITES: usize = 4;

pub async fn run(session: &LeaderSession<'_>) {
    loop {
        session.sync_states();
        let workloads =
            futures::stream::iter(session.measured().into_iter().filter(|id| id.workload.class().is_none()));
        workloads.for_each_concurrent(MAX_CONCURRENT_WRITES, |id| publish(session, id)).await;
        sleep(session.round_interval()).await;
    }
}

/// Publishes a workload together with its node classes, which share its Recommendation.
async fn publish(session: &LeaderSession<'_>, id: WorkloadId) {
    let classes = session.with_state(&id, |workload, _| workload.classes().map(|class| class.id()).collect::<Vec<_>>());
    let mut specs = BTreeMap::new();
    let mut statuses = Vec::new();
    for part in [id.clone()].into_iter().chain(classes.into_iter().flatten()) {
        let decided = session.with_state(&part, |workload, state| decide(session, &part, workload, state));
        let Writes { spec, status } = decided.flatten().unwrap_or_default();
        specs.extend(spec.map(|spec| (part.workload.clone(), spec)));
        statuses.extend(status.map(|status| (part, status)));
    }
    let merged =
        session.with_state(&id, |workload, _| workload.owner_of_records().zip(node_classes::merged(workload, specs)));
    let is_written = match merged.flatten() {
        Some((owner, spec)) => send_recommendation(session, &id, &owner, spec).await,
        None => true,
    };
    for (part, status) in is_written.then_some(statuses).into_iter().flatten() {
        send_status(session, &part, status).await;
    }
    // A round with nothing to write would otherwise never yield.
    tokio::task::consume_budget().await;
}

/// Evaluates a workload if that is due, and returns what differs from the cluster. Returns `None` if nothing does, or
/// while writes that have not lasted back off.
fn decide(
    session: &LeaderSession<'_>,
    id: &WorkloadId,
    workload: &IndexedWorkload<'_>,
    state: &mut UsageState,
) -> Option<Writes> {
    let now = session.now();
    let resolved = workload.resolve(now);
    let inputs = Inputs::new(workload, &resolved, state.history(), now);
    let last = state.last_evaluation.as_ref();
    let inputs_changed = last.is_some_and(|last| last.inputs != inputs);
    let is_due = last.and_then(|last| last.evaluation.due).is_none_or(|due| due <= now);
    let last_due = last.and_then(|last| last.evaluation.due);
    let has_surged = state.recorder.take_surge() && inputs.raises_at_once;
    let trigger = match (inputs_changed, is_due) {
        (true, _) => Some(Trigger::NewInputs),
        (_, true) => Some(Trigger::Due),
        _ => has_surged.then_some(Trigger::Surge),
    };
    if let Some(trigger) = trigger {
        state.recorder.trim(now);
        let mut evaluation = evaluate(session, id, workload, state, &inputs, trigger, now);
        // A load that keeps rising must not put off the evaluation of memory.
        if trigger == Trigger::Surge {
            evaluation.due = evaluation.due.min(last_due);
        }
        state.last_evaluation = Some(LastEvaluation { inputs, evaluation, is_exact: inputs_changed });
    }
    let last = state.last_evaluation.as_ref()?;
    let writes = last.evaluation.writes(workload, &resolved.settings, last.is_exact);
    if writes == Writes::default() || workload.unreadable_sizing().is_some() {
        state.publish_tries = None;
        return None;
    }
    if PUBLICATION.next_try(state.publish_tries.as_ref(), &state.workload.uid, now) != NextTry::Now {
        return None;
    }
    state.publish_tries = Some(backoff::tried(state.publish_tries.as_ref(), "", now));
    Some(writes)
}

fn evaluate(
    session: &LeaderSession<'_>,
    id: &WorkloadId,
    workload: &IndexedWorkload<'_>,
    state: &UsageState,
    inputs: &Inputs,
    trigger: Trigger,
    now: Timestamp,
) -> Evaluation {
    let kruize_results = session.kruize_results.lock();
    let evidence = Evidence {
        history: state.history(),
        is_summary: state.has_only_a_summary(),
        source: state.reads.source,
        failure: state.reads.failure(),
        listening_since: state.tracked_since,
        kruize: kruize_results.as_ref().map(|all| Ok(all.as_ref()?.get(id).map_or(&[][..], Vec::as_slice))),
    };
    let evaluation = inputs.evaluate(workload, &evidence, trigger, now);
    // Only an evaluation that has a result sets a time for the next.
    if evaluation.due.is_some() {
        session.metrics.evaluations.inc();
    }
    evaluation
}

async fn send_recommendation(
    session: &LeaderSession<'_>,
    id: &WorkloadId,
    owner: &OwnerRef,
    spec: RecommendationSpec,
) -> bool {
    let api = Raw::api(session.client, &Kind::Recommendation, Some(&id.namespace));
    let name = computed_name(&id.workload);
    let mut recommendation = Recommendation::new(&name, spec);
    recommendation.metadata.owner_references = owned_by(owner);
    let (params, patch) = (patch_params().force(), Patch::Apply(recommendation));
    session.write("write a Recommendation", id, api.patch(&name, &params, &patch)).await
}

async fn send_status(session: &LeaderSession<'_>, id: &WorkloadId, status: RecommenderStatus) {
    let api = Raw::api(session.client, &Kind::Sizing, Some(&id.namespace));
    let patch = Patch::Merge(json!({"status": {"recommender": status}}));
    session.write("update a Sizing", id, api.patch_status(&sizing_name(&id.workload), &patch_params(), &patch)).await;
}
