//! Polls for what is true now: containers' usage, nodes' pressure and the sizes in force.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::session::LeaderSession;
use super::usage_state::UsageState;
use crate::index::{IndexedWorkload, OwnPod};
use crate::model::history::Track;
use crate::model::pod::Container;
use crate::model::reason::Code;
use crate::model::running::RunningPod;
use crate::model::usage::{Pressure, Reading};
use crate::model::workload::WorkloadKind;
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
            let of_runs = sweep_runs(session, kubelets, &sweep).await;
            session.for_each_state(|workload, state| {
                let can_read_runs = |of_runs: &&Sweep| {
                    *workload.kind() == WorkloadKind::Group
                        && workload
                            .pods()
                            .iter()
                            .all(|own| of_runs.readings(workload.namespace_name(), own.pod).is_ok())
                };
                record_sweep(workload, state, of_runs.as_ref().filter(can_read_runs).unwrap_or(&sweep), session.now())
            });
        };
        tokio::join!(collect, sleep(SWEEP_INTERVAL));
    }
}

/// Reads groups' runs from their kubelets, since metrics.k8s.io shows a Pod only after two of its own scrapes.
async fn sweep_runs(session: &LeaderSession<'_>, kubelets: &Kubelets, sweep: &Sweep) -> Option<Sweep> {
    let Sweep::MetricsApi(_) = sweep else { return None };
    let addresses = {
        let index = session.store.index();
        let groups = index.measured().filter(|workload| *workload.kind() == WorkloadKind::Group);
        index.cluster.nodes.kubelets(groups.flat_map(|group| group.pods()).filter_map(|own| own.pod.node.as_deref()))
    };
    Some(Sweep::from_kubelets(kubelets, addresses).await)
}

/// Asks the kubelets how much of each working set is page cache, and how long each container waits for memory,
/// which metrics.k8s.io does not say.
async fn poll_memory_parts(session: &LeaderSession<'_>, kubelets: &Kubelets, lacks_parts: &AtomicBool) {
    loop {
        sleep(MEMORY_PARTS_INTERVAL).await;
        if !lacks_parts.load(Relaxed) {
            continue;
        }
        let addresses = session.store.index().watched_kubelets();
        let sweep = Sweep::from_kubelets(kubelets, addresses).await;
        session.for_each_state(|workload, state| {
            for OwnPod { pod, .. } in workload.measured_pods() {
                let readings = sweep.readings(workload.namespace_name(), pod).ok().flatten();
                for (container, reading) in by_container(pod, readings.map_or(&[], Vec::as_slice)) {
                    state.recorder.record_parts(&container.name, session.now(), reading.parts);
                    state.recorder.record_stall(
                        &container.name,
                        Track::MemoryStall,
                        session.now(),
                        reading.memory_stall,
                    );
                }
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
    let pods = workload.measured_pods();
    let measured = workload.measured_pod(&workload.resolve(now).settings);
    let [uids, names]: [HashSet<&str>; 2] =
        [pods.iter().map(|own| own.pod.uid.as_str()).collect(), pods.iter().map(|own| own.pod.name.as_str()).collect()];
    state.reads.last_readings.retain(|uid, _| uids.contains(uid.as_str()));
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
        for (Container { name, .. }, reading) in by_container(pod, readings) {
            if *workload.kind() == WorkloadKind::Group || measured.container(name).is_some() {
                state.recorder.record_stall(name, Track::MemoryStall, now, reading.memory_stall);
                let before = last_readings.insert(name.clone(), *reading);
                let most = capacity::of_container(workload, pod, name);
                let sample = sample(pod, name, reading, before.as_ref(), now).map(|one| capacity::within(one, most));
                samples.extend(sample.map(|sample| for_kind(workload.kind(), sample)));
            }
        }
    }
    state.record(samples);
    state.end_runs(|pod, _| !names.contains(pod));
    // The history now holds usage from another source, so Prometheus would have to be read from the start.
    state.reads.cursor = None;
    let result = match last_error {
        Some(error) if !has_read_a_pod => Err(Code::SourceFailed.because(error)),
        _ => Ok(()),
    };
    state.finish_read(sweep.source(), result);
}

/// Pairs each reading with its container, unless that is one that runs to completion.
fn by_container<'a>(
    pod: &'a RunningPod,
    readings: &'a [(String, Reading)],
) -> impl Iterator<Item = (&'a Container, &'a Reading)> {
    let named = |name: &String| pod.spec.long_running().find(|container| container.name_in_spec() == name);
    readings.iter().filter_map(move |(name, reading)| Some((named(name)?, reading)))
}
