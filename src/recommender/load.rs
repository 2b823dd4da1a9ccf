//! Asks Prometheus for the load of the last two minutes. History is read in whole slots of five, which is too late for a
//! request that is to rise at once.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use tokio::time::sleep;
use tracing::debug;

use super::session::LeaderSession;
use crate::api::metric_profile::DEFAULT_PROFILE;
use crate::formats::promql::Profile;
use crate::model::workload::WorkloadId;
use crate::recommend::sampling::sustained_loads;
use crate::usage::prometheus::Prometheus;

const POLL_INTERVAL: Duration = Duration::from_secs(30);
const MAX_CONCURRENT_READS: usize = 4;

/// The workloads of one namespace that share a profile, and so a query.
struct Batch {
    namespace: String,
    profile: Profile,
    workloads: Vec<WorkloadId>,
}

pub async fn run(session: &LeaderSession<'_>, prometheus: &Prometheus) {
    loop {
        let batches = futures::stream::iter(batches(session));
        batches.for_each_concurrent(MAX_CONCURRENT_READS, |batch| read(session, prometheus, batch)).await;
        sleep(POLL_INTERVAL).await;
    }
}

async fn read(session: &LeaderSession<'_>, prometheus: &Prometheus, Batch { namespace, profile, workloads }: Batch) {
    // The read of history is what reports a Prometheus that fails.
    let answer = prometheus.last_minutes(&profile, &namespace).await;
    let series =
        answer.inspect_err(|error| debug!(error = error.to_string(), "the load is unknown")).unwrap_or_default();
    for id in &workloads {
        session.with_state(id, |workload, state| {
            for (container, cores) in sustained_loads(workload, &series, session.now()) {
                state.recorder.record_load(container, session.now(), cores);
            }
        });
    }
}

fn batches(session: &LeaderSession<'_>) -> Vec<Batch> {
    let mut batches = BTreeMap::new();
    session.for_each_state(|workload, state| {
        let raises_at_once = state.last_evaluation.as_ref().is_some_and(|last| last.inputs.raises_at_once);
        let is_read = state.reads.source.is_some() && state.reads.failure().is_none();
        let (Some(policy), true) = (state.policy(), raises_at_once && is_read) else { return };
        let name = policy.metric_profile.as_deref().unwrap_or(DEFAULT_PROFILE);
        if let Ok(profile) = workload.metric_profile(name) {
            let namespace = workload.namespace_name().to_owned();
            let batch = batches.entry((namespace.clone(), name.to_owned()));
            let batch = batch.or_insert_with(|| Batch { namespace, profile: profile.clone(), workloads: Vec::new() });
            batch.workloads.push(workload.id());
        }
    });
    batches.into_values().collect()
}
