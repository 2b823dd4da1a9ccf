//! Keeps in the store what Prometheus says of the guard condition of each workload that has a decrease under
//! guard.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::{Timestamp, Unit};
use tokio::time::sleep;

use super::prometheus::Prometheus;
use crate::cluster::store::Store;
use crate::index::{CachedObject, ObjectKey};
use crate::model::guard_signals::{Alarms, GuardQuery, GuardSignals};
use crate::model::workload::WorkloadId;

const POLL_INTERVAL: Duration = Duration::from_secs(15);
const MAX_CONCURRENT_QUERIES: usize = 4;

pub struct SignalWatch<'a> {
    pub store: &'a Store,
    pub prometheus: Option<&'a Prometheus>,
}

impl SignalWatch<'_> {
    pub async fn run(&self) {
        loop {
            tokio::join!(self.sweep(), sleep(POLL_INTERVAL));
        }
    }

    async fn sweep(&self) {
        let mut running = FuturesUnordered::new();
        for (id, guard_query) in self.open_queries() {
            if running.len() >= MAX_CONCURRENT_QUERIES {
                running.next().await;
            }
            running.push(self.refresh(id, guard_query));
        }
        running.count().await;
    }

    /// Lists the guard's open queries, and removes the signals of workloads that no longer have one.
    fn open_queries(&self) -> BTreeMap<WorkloadId, GuardQuery> {
        let open: BTreeMap<_, _> = self
            .store
            .index()
            .workloads()
            .filter_map(|workload| Some((workload.id(), workload.guard_query()?)))
            .collect();
        let finished: Vec<_> =
            self.store.index().cluster.signals.keys().filter(|id| !open.contains_key(id)).cloned().collect();
        finished.into_iter().for_each(|id| self.record(id, None));
        open
    }

    fn record(&self, id: WorkloadId, signals: Option<GuardSignals>) {
        self.store.record(&ObjectKey::of_cluster(""), CachedObject::GuardSignals(id, signals));
    }

    async fn refresh(&self, id: WorkloadId, guard_query: GuardQuery) {
        let known = self.store.index().cluster.signals.get(&id).filter(|known| known.query == guard_query).cloned();
        let known = known.map(|known| known.answer);
        // The alarms from before the decrease cannot change, so they are read only once.
        let before = match &known {
            Some(Ok([before, _])) => Ok(before.clone()),
            _ => self.alarms(&id, &guard_query, Some(guard_query.since)).await,
        };
        let answer = match before {
            Ok(before) => self.alarms(&id, &guard_query, None).await.map(|now| [before, now]),
            Err(error) => Err(error),
        };
        // The first error is kept. Later ones differ in their ports and request ids, and each would cause a status
        // write.
        let answer = answer.map_err(|error| known.and_then(Result::err).unwrap_or(error));
        // Each new time requeues the workload, so it moves only once a minute.
        let read_at = Timestamp::now().round(Unit::Minute).unwrap_or_default();
        self.record(id, Some(GuardSignals { query: guard_query, answer, read_at }));
    }

    async fn alarms(&self, id: &WorkloadId, guard_query: &GuardQuery, at: Option<Timestamp>) -> Result<Alarms, String> {
        let prometheus = self.prometheus.ok_or("snug has no --prometheus-url")?;
        let answer = prometheus.query_workload(id, &guard_query.condition, at).await;
        let series = answer.map_err(|error| format!("Prometheus failed: {error}"))?;
        // Queries match Pods by the start of their names, so those for `web` also return the Pods of `web-api`.
        let index = self.store.index();
        let neighbours = index.workload(id).into_iter().flat_map(|workload| workload.neighbours().collect::<Vec<_>>());
        let neighbour_pods: Vec<&String> =
            neighbours.flat_map(|neighbour| neighbour.pods()).map(|own| &own.pod.name).collect();
        let pods = series.iter().map(|series| series.labels.get("pod").cloned().unwrap_or_default());
        Ok(pods.filter(|pod| !neighbour_pods.contains(&pod)).collect())
    }
}
