//! Keeps the metrics that describe the cluster, and not this process.

use std::time::Duration;

use jiff::Timestamp;
use strum::VariantArray;
use tokio::time::sleep;

use super::kubernetes::Kubernetes;
use crate::cluster::probe;
use crate::reconcile::fleet_summary::{FleetSummary, Footprint, Phase, Problem, overdue_boosts};
use crate::telemetry::metrics::Metrics;

const UPDATE_INTERVAL: Duration = Duration::from_secs(15);

pub async fn run(Kubernetes { client, store, metrics, own_namespace, .. }: &Kubernetes<'_>) {
    // A new Pod calls for a probe, so that a cluster at rest costs none.
    let mut probed_for = None;
    loop {
        let (mut summary, now) = (FleetSummary::default(), Timestamp::now());
        store.visit_workloads(|workload| summary.add(workload, now)).await;
        publish(&summary, metrics);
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
    let Footprint { baseline, requested, recommended } = summary.footprint;
    for (stage, amounts) in [("baseline", baseline), ("requested", requested), ("recommended", recommended)] {
        metrics.cpu.set(stage, amounts.cpu);
        metrics.memory.set(stage, amounts.memory);
    }
}
