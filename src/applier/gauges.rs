//! Keeps the metrics that describe the cluster, and not this process.

use super::workload_metrics::{self, Candidate, MAX_CONTAINERS};
use crate::cluster::store::Store;
use crate::index::IndexedWorkload;
use crate::model::time::later_by;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use strum::VariantArray;
use tokio::time::sleep;

use super::kubernetes::Kubernetes;
use crate::cluster::probe;
use crate::reconcile::fleet_summary::{FleetSummary, Footprint, Phase, Problem, overdue_boosts};
use crate::telemetry::metrics::Metrics;

const UPDATE_INTERVAL: Duration = Duration::from_secs(15);
/// How long a write that was given up in memory is reported.
const BLOCKED_WRITE_RETENTION: SignedDuration = SignedDuration::from_hours(1);

pub async fn run(Kubernetes { client, store, metrics, own_namespace, .. }: &Kubernetes<'_>, by_workload: bool) {
    // A new Pod calls for a probe, so that a cluster at rest costs none.
    let mut probed_for = None;
    loop {
        let (mut summary, now) = (FleetSummary::default(), Timestamp::now());
        store.visit_workloads(|workload| summary.add(workload, now)).await;
        publish(&summary, metrics);
        metrics.blocked_writes.lock().retain(|_, at| now < later_by(*at, BLOCKED_WRITE_RETENTION));
        if by_workload {
            publish_by_workload(store, metrics, now).await;
        }
        metrics.overdue_boosts.set(overdue_boosts(&store.index(), now) as i64);
        if summary.newest_pod > probed_for {
            let is_mutating = probe::is_mutating(client, own_namespace).await.unwrap_or(false);
            metrics.probe_failing.set((!is_mutating).into());
            if is_mutating {
                probed_for = summary.newest_pod;
            }
        } else {
            metrics.probe_failing.set(0);
        }
        sleep(UPDATE_INTERVAL).await;
    }
}

fn publish(summary: &FleetSummary, metrics: &Metrics) {
    for phase in Phase::VARIANTS {
        metrics.workloads.set(phase.into(), summary.phases.iter().filter(|&one| one == phase).count() as f64);
    }
    for problem in Problem::VARIANTS {
        metrics.problems.set(problem.into(), summary.problems.iter().filter(|&one| one == problem).count() as f64);
    }
    let Footprint { baseline, requested, recommended, attainable, .. } = summary.footprint;
    for (stage, amounts) in
        [("baseline", baseline), ("requested", requested), ("recommended", recommended), ("attainable", attainable)]
    {
        metrics.cpu.set(stage, amounts.cpu);
        metrics.memory.set(stage, amounts.memory);
    }
}

async fn publish_by_workload(store: &Store, metrics: &Metrics, now: Timestamp) {
    let is_blocked =
        |workload: &IndexedWorkload<'_>| metrics.blocked_writes.lock().contains_key(&workload.object.identity.uid);
    let mut candidates = Vec::new();
    store.visit_workloads(|workload| candidates.extend(Candidate::new(workload, is_blocked(workload), now))).await;
    let count = candidates.len();
    let chosen = workload_metrics::choose(candidates, MAX_CONTAINERS);
    metrics.unreported_workloads.set((count - chosen.len()) as i64);
    let mut samples = Vec::new();
    for id in &chosen {
        if let Some(workload) = store.index().workload(id) {
            samples.extend(workload_metrics::samples(&workload, is_blocked(&workload), now));
        }
        tokio::task::consume_budget().await;
    }
    metrics.by_workload.replace(samples);
}
