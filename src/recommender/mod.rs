//! The recommender: while it leads, it keeps each workload's usage and, from that, its Recommendation.
//!
//! ```text
//! collect │ backfill ─► Book ─┬► publish       Recommendation, and the Sizing's status.recommender
//!                             └► checkpoints   UsageHistory, for the next leader
//! ```

mod backfill;
mod checkpoints;
mod collect;
mod publish;
mod state;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kube::Client;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use self::state::Book;
use crate::cluster::call;
use crate::cluster::events::Events;
use crate::cluster::lease::Term;
use crate::cluster::store::Store;
use crate::formats::kruize::recommendations::KruizeRecommendation;
use crate::model::reason::Reason;
use crate::model::workload::WorkloadId;
use crate::telemetry::metrics::Metrics;
use crate::usage::endpoint::Endpoint;
use crate::usage::kubelets::Kubelets;
use crate::usage::prometheus::Prometheus;

pub struct Recommender {
    pub client: Client,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub kubelets: Arc<Kubelets>,
    pub prometheus: Option<Arc<Prometheus>>,
    pub kruize: Option<Endpoint>,
    pub identity: String,
}

type Answers = BTreeMap<WorkloadId, Vec<KruizeRecommendation>>;

/// One term as leader. Where both are needed, the store's lock is taken before those here.
struct Shift<'a> {
    recommender: &'a Recommender,
    term: &'a Term,
    books: Mutex<HashMap<WorkloadId, Book>>,
    /// The Kruize server's last answer.
    advised: Mutex<Option<Result<Answers, Reason>>>,
}

impl Recommender {
    /// After `stop`, it saves what it has before it returns.
    pub async fn lead(self: Arc<Self>, term: Arc<Term>, stop: CancellationToken) {
        let shift = Shift { recommender: &self, term: &term, books: Mutex::default(), advised: Mutex::default() };
        let work = async {
            shift.load().await;
            shift.open_books();
            let usage = async {
                match &self.prometheus {
                    Some(prometheus) => shift.backfill(prometheus).await,
                    None => shift.collect().await,
                }
            };
            tokio::join!(usage, shift.note_circumstances(), shift.poll_kruize(), shift.publish(), shift.checkpoint());
        };
        stop.run_until_cancelled(work).await;
        shift.save_all().await;
    }
}

impl Shift<'_> {
    fn events(&self) -> Events {
        Events { client: self.recommender.client.clone(), instance: self.recommender.identity.clone() }
    }

    /// Returns whether it was written.
    async fn write<T>(
        &self,
        action: &'static str,
        id: &WorkloadId,
        request: impl Future<Output = kube::Result<T>>,
    ) -> bool {
        if !self.term.is_current() {
            return false;
        }
        let outcome = call(action, request).await;
        if let Some(error) = outcome.as_ref().err().filter(|error| !error.is_race()) {
            warn!(
                namespace = id.namespace,
                subject = id.workload.to_string(),
                error = error.to_string(),
                "a write failed"
            );
        }
        outcome.is_ok()
    }
}
