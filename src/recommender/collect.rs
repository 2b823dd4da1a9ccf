//! Polls for what is true now: containers' usage, nodes' pressure and the sizes in force.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::session::LeaderSession;
use super::usage_state::UsageState;
use crate::index::IndexedWorkload;
use crate::model::reason::Code;
use crate::model::usage::Pressure;
use crate::recommend::capacity;
use crate::recommend::sampling::{for_kind, sample};
use crate::usage::embedded::Sweep;
use crate::usage::kubelets::{Kubelets, SWEEP_INTERVAL};

/// How often to check for a first workload while there is none to measure.
const IDLE_INTERVAL: Duration = Duration::from_secs(2);
const MEMORY_PARTS_INTERVAL: Duration = Duration::from_mins(1);

/// Reads usage from metrics.k8s.io or the kubelets, for a snug that has no Prometheus.
pub async fn poll_usage(session: &LeaderSession<'_>, kubelets: &Kubelets) {
    let lacks_parts = AtomicBool::new(false);
    tokio::join!(poll_readings(session, kubelets, &lacks_parts), poll_memory_parts(session, kubelets, &lacks_parts));
}

async fn poll_readings(session: &LeaderSession<'_>, kubelets: &Kubelets, lacks_parts: &AtomicBool) {
    loop {
        if session.measured().is_empty() {
            sleep(IDLE_INTERVAL).await;
            continue;
        }
        let addresses = session.store.index().watched_kubelets();
        let collect = async {
            let sweep = Sweep::read(session.client, kubelets, addresses).await;
            lacks_parts.store(matches!(sweep, Sweep::MetricsApi(_)), Relaxed);
            session.for_each_state(|workload, state| record_sweep(workload, state, &sweep, session.now()));
        };
        tokio::join!(collect, sleep(SWEEP_INTERVAL));
    }
}

/// Asks the kubelets how much of each working set is page cache, which metrics.k8s.io does not say.
async fn poll_memory_parts(session: &LeaderSession<'_>, kubelets: &Kubelets, lacks_parts: &AtomicBool) {
    loop {
        sleep(MEMORY_PARTS_INTERVAL).await;
        if !lacks_parts.load(Relaxed) {
            continue;
        }
        let addresses = session.store.index().watched_kubelets();
        let sweep = Sweep::from_kubelets(kubelets, addresses).await;
        session.for_each_state(|workload, state| {
            let pods = workload.pods().into_iter();
            for (name, reading) in
                pods.filter_map(|own| sweep.readings(workload.namespace_name(), own.pod).ok()?).flatten()
            {
                state.recorder.record_parts(name, session.now(), reading.parts);
            }
        });
    }
}

/// Records what no source of usage reports: the pressure on each workload's nodes, and the sizes in force.
pub async fn poll_pressure_and_sizes(session: &LeaderSession<'_>) {
    loop {
        session.for_each_state(|workload, state| {
            let now = session.now();
            let pods = workload.pods();
            for node in pods.iter().filter_map(|own| own.pod.node.as_ref()) {
                if let Some(Pressure::High { stall, .. }) = workload.nodes().recent_pressure(node, now) {
                    state.recorder.record_pressure(now, *stall);
                }
            }
            if !pods.is_empty()
                && let Some(status) = workload.status()
            {
                state.recorder.record_sizes(now, |container, resource| status.sizes_of(container, resource));
            }
        });
        sleep(SWEEP_INTERVAL).await;
    }
}

/// Adds one sweep's readings to a workload's history. The read counts as failed only if none of its Pods could be read.
fn record_sweep(workload: &IndexedWorkload<'_>, state: &mut UsageState, sweep: &Sweep, now: Timestamp) {
    let pods = workload.pods();
    let template = workload.template();
    state.reads.last_readings.retain(|uid, _| pods.iter().any(|own| own.pod.uid == *uid));
    let mut samples = Vec::new();
    let mut last_error = None;
    let mut has_read_a_pod = false;
    for pod in pods.iter().map(|own| own.pod) {
        let readings = match sweep.readings(workload.namespace_name(), pod) {
            Ok(Some(readings)) => readings,
            Ok(None) => continue,
            Err(error) => {
                last_error = Some(error);
                continue;
            }
        };
        has_read_a_pod = true;
        let last_readings = state.reads.last_readings.entry(pod.uid.clone()).or_default();
        for (name, reading) in readings {
            if template.long_running().any(|container| container.name == *name) {
                let before = last_readings.insert(name.clone(), *reading);
                let most = capacity::of_container(workload, pod, name);
                let sample = sample(pod, name, reading, before.as_ref(), now).map(|one| capacity::within(one, most));
                samples.extend(sample.map(|sample| for_kind(workload.kind(), sample)));
            }
        }
    }
    state.record(samples);
    // The history now holds usage from another source, so Prometheus would have to be read from the start.
    state.reads.cursor = None;
    let result = match last_error {
        Some(error) if !has_read_a_pod => Err(Code::SourceFailed.because(error)),
        _ => Ok(()),
    };
    state.finish_read(sweep.source(), result);
}
