//! The state that the recommender's loops share during one term as leader.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use tracing::warn;

use super::usage_state::UsageState;
use crate::cluster::call;
use crate::cluster::lease::Term;
use crate::cluster::store::Store;
use crate::formats::kruize::recommendations::KruizeRecommendation;
use crate::index::IndexedWorkload;
use crate::model::reason::Reason;
use crate::model::workload::WorkloadId;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::panics::contain;

/// The shortest pause between two rounds over all workloads.
const ROUND_INTERVAL: Duration = Duration::from_secs(2);
const ROUND_INTERVAL_PER_WORKLOAD: Duration = Duration::from_micros(500);

/// A Kruize server's recommendations, by workload.
pub type KruizeResults = BTreeMap<WorkloadId, Vec<KruizeRecommendation>>;

/// Where the past is kept from one leader to the next.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum HistoryStore {
    /// All of it in UsageHistories
    Cluster,
    /// In Prometheus, with a summary for charts in UsageHistories
    Prometheus,
}

/// The recommender's state for one term as leader. Code that needs the store's lock and a lock here takes the store's
/// first.
pub struct LeaderSession<'a> {
    pub client: &'a Client,
    pub store: &'a Store,
    pub metrics: &'a Metrics,
    pub history_store: HistoryStore,
    term: &'a Term,
    clock: fn() -> Timestamp,
    pub states: Mutex<HashMap<WorkloadId, Box<UsageState>>>,
    /// The Kruize server's last answer, which is `None` until the server has been asked.
    pub kruize_results: Mutex<Option<Result<KruizeResults, Reason>>>,
}

impl<'a> LeaderSession<'a> {
    pub fn new(
        client: &'a Client,
        store: &'a Store,
        metrics: &'a Metrics,
        history_store: HistoryStore,
        term: &'a Term,
        clock: fn() -> Timestamp,
    ) -> Self {
        Self {
            client,
            store,
            metrics,
            history_store,
            term,
            clock,
            states: Mutex::default(),
            kruize_results: Mutex::default(),
        }
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// Adds a state for each newly measured workload, and drops those of deleted workloads. A state lasts as long as
    /// its workload, even while the namespace is not labelled.
    pub fn sync_states(&self) {
        let index = self.store.index();
        let mut states = self.states.lock();
        states
            .retain(|id, state| index.workload(id).is_some_and(|workload| workload.object.identity == state.workload));
        for workload in index.measured() {
            states
                .entry(workload.id())
                .or_insert_with(|| UsageState::new(&workload.object.identity, self.now()).into());
        }
    }

    /// The pause between two rounds over all workloads. It grows with their number, so that rounds in which nothing is
    /// due take the same share of a core in any cluster.
    pub fn round_interval(&self) -> Duration {
        ROUND_INTERVAL.max(ROUND_INTERVAL_PER_WORKLOAD * self.states.lock().len() as u32)
    }

    /// Lists the workloads whose usage is collected.
    pub fn measured(&self) -> Vec<WorkloadId> {
        self.store.index().measured().map(|workload| workload.id()).collect()
    }

    /// Visits each workload that is measured, holding the locks for one workload at a time.
    pub fn for_each_state(&self, mut visit: impl FnMut(&IndexedWorkload<'_>, &mut UsageState)) {
        for id in self.measured() {
            self.with_state(&id, &mut visit);
        }
    }

    /// Visits one workload and its state. Returns `None` if either is gone, or if the state belongs to an earlier
    /// workload of the same name, or if the visit panics.
    pub fn with_state<T>(
        &self,
        id: &WorkloadId,
        visit: impl FnOnce(&IndexedWorkload<'_>, &mut UsageState) -> T,
    ) -> Option<T> {
        let index = self.store.index();
        let mut states = self.states.lock();
        let workload = index.workload(id)?;
        let state = states.get_mut(id).filter(|state| state.workload == workload.object.identity)?;
        contain(|| visit(&workload, state))
    }

    /// Sends a write unless the term has ended, and returns whether it succeeded.
    pub async fn write<T>(
        &self,
        action: &'static str,
        id: &WorkloadId,
        request: impl Future<Output = kube::Result<T>>,
    ) -> bool {
        if !self.term.is_current() {
            return false;
        }
        let result = call(action, request).await;
        if let Err(error) = &result
            && !error.is_race()
        {
            warn!(
                namespace = id.namespace,
                subject = id.workload.to_string(),
                error = error.to_string(),
                "a write failed"
            );
        }
        result.is_ok()
    }
}
