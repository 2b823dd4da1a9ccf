//! The recommender. While it leads, it collects each workload's usage and computes a Recommendation from it.
//!
//! The loops of one [`LeaderSession`] run side by side, and meet in each workload's `UsageState`:
//!
//! ```text
//! collect or backfill ─► UsageState ─┬► publish       Recommendation, and the Sizing's status.recommender
//!                                    └► checkpoints   UsageHistory, for the next leader
//! ```

mod backfill;
mod checkpoints;
mod collect;
mod kruize;
mod load;
mod publish;
mod session;
mod stalls;
#[cfg(test)]
mod tests;
mod usage_state;

use std::sync::Arc;

use jiff::Timestamp;
use kube::Client;
use tokio_util::sync::CancellationToken;

pub use self::session::HistoryStore;
use self::session::LeaderSession;
use crate::cluster::events::Events;
use crate::cluster::lease::Term;
use crate::cluster::store::Store;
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
    pub history_store: HistoryStore,
    pub identity: String,
}

impl Recommender {
    /// Runs the recommender's loops until `stop`, and then saves the usage that is not saved yet.
    pub async fn lead(self: Arc<Self>, term: Arc<Term>, stop: CancellationToken) {
        self.lead_with_clock(&term, &stop, Timestamp::now).await;
    }

    async fn lead_with_clock(&self, term: &Term, stop: &CancellationToken, clock: fn() -> Timestamp) {
        let session = LeaderSession::new(&self.client, &self.store, &self.metrics, self.history_store, term, clock);
        let work = async {
            checkpoints::load(&session, &Events::new(self.client.clone(), self.identity.clone())).await;
            session.sync_states();
            let read_usage = async {
                match &self.prometheus {
                    Some(prometheus) => {
                        _ = tokio::join!(
                            backfill::run(&session, prometheus),
                            load::run(&session, prometheus),
                            stalls::run(&session, prometheus)
                        )
                    }
                    None => collect::poll_usage(&session, &self.kubelets).await,
                }
            };
            tokio::join!(
                read_usage,
                collect::poll_pressure_and_sizes(&session),
                kruize::run(&session, self.kruize.as_ref()),
                publish::run(&session),
                checkpoints::run(&session),
            );
        };
        stop.run_until_cancelled(work).await;
        checkpoints::save_all(&session).await;
    }
}
