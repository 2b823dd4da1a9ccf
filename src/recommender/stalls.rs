//! Asks Prometheus how long each container waits for memory and for I/O. No size depends on that, so it is read apart
//! from usage, and a server without those series costs nothing else.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::sleep;
use tracing::debug;

use super::session::LeaderSession;
use crate::api::metric_profile::DEFAULT_PROFILE;
use crate::formats::prometheus::Series;
use crate::formats::promql::Variable;
use crate::model::history::Track;
use crate::model::workload::WorkloadId;
use crate::usage::prometheus::Prometheus;

/// The span of the built-in queries' rates, so that no moment goes unseen.
const POLL_INTERVAL: Duration = Duration::from_mins(5);
const STALLS: [(Variable, Track); 2] =
    [(Variable::MemoryPressure, Track::MemoryStall), (Variable::IoPressure, Track::IoStall)];

pub async fn run(session: &LeaderSession<'_>, prometheus: &Prometheus) {
    loop {
        sleep(POLL_INTERVAL).await;
        let profile = session.store.index().cluster.metric_profile(DEFAULT_PROFILE).cloned();
        let Ok(profile) = profile else { continue };
        let mut namespaces = BTreeMap::<String, Vec<WorkloadId>>::new();
        session.measured().into_iter().for_each(|id| namespaces.entry(id.namespace.clone()).or_default().push(id));
        for (namespace, workloads) in &namespaces {
            for (variable, track) in STALLS {
                match prometheus.latest(&profile, variable, namespace).await {
                    Ok(series) => workloads.iter().for_each(|id| record(session, id, track, &series)),
                    Err(error) => debug!(error = error.to_string(), "stalls are unknown"),
                }
            }
        }
    }
}

fn record(session: &LeaderSession<'_>, id: &WorkloadId, track: Track, series: &[Series]) {
    session.with_state(id, |workload, state| {
        let pods: HashMap<&String, _> = workload.measured_pods().iter().map(|own| (&own.pod.name, own.pod)).collect();
        for Series { labels, points } in series {
            if let Some(pod) = labels.get("pod").and_then(|pod| pods.get(pod))
                && let Some(container) =
                    pod.spec.long_running().find(|one| Some(one.name_in_spec()) == labels.get("container"))
            {
                state.recorder.record_stall(
                    &container.name,
                    track,
                    session.now(),
                    points.last().map(|(_, stall)| *stall),
                );
            }
        }
    });
}
