//! The roles of `snug serve` that one replica at a time may have.

use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::applier::Applier;
use crate::cluster::lease::{Election, Term};
use crate::cluster::store::Store;
use crate::recommender::Recommender;
use crate::telemetry::metrics::Metrics;
use crate::usage::cpu_pinning;
use crate::usage::guard_signals::SignalWatch;
use crate::usage::kubelets::Kubelets;
use crate::usage::pressure::PressureWatch;
use crate::usage::prometheus::Prometheus;
use crate::usage::throttling::ThrottleWatch;

pub struct Leader {
    pub election: Election,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub kubelets: Arc<Kubelets>,
    pub prometheus: Option<Arc<Prometheus>>,
    pub applier: Option<Applier>,
    pub recommender: Option<Arc<Recommender>>,
}

impl Leader {
    pub async fn run(self, stop: CancellationToken) {
        stop.run_until_cancelled(self.store.synced()).await;
        self.election.lead(&self.metrics, &stop, |term| self.work(term, &stop)).await;
    }

    async fn work(&self, term: Arc<Term>, stop: &CancellationToken) {
        // The recommender and the sweeps of the kubelets get tasks of their own, so that they delay neither the Lease's
        // renewal nor a resize.
        let mut recommending: JoinSet<()> =
            self.recommender.iter().map(|recommender| recommender.clone().lead(term.clone(), stop.clone())).collect();
        let store = self.store.clone();
        let kubelets = self.kubelets.clone();
        let prometheus = self.prometheus.clone();
        let mut sweeping = JoinSet::from_iter([PressureWatch { store, kubelets, prometheus }.run()]);
        if self.applier.is_some() {
            sweeping.spawn(watch_limits(self.store.clone(), self.kubelets.clone(), self.prometheus.clone()));
        }
        let signals = SignalWatch { store: &self.store, prometheus: self.prometheus.as_deref() };
        let signals = OptionFuture::from(self.applier.as_ref().map(|_| signals.run()));
        let applying = OptionFuture::from(self.applier.as_ref().map(|applier| applier.lead(&term)));
        tokio::select! {
            _ = stop.run_until_cancelled(async { tokio::join!(applying, sweeping.join_all(), signals) }) => {}
            Some(_) = recommending.join_next() => {}
        }
        recommending.join_next().await;
    }
}

/// Reads what only the applier needs to know of CPU limits: which ones throttle, and which nodes pin cores.
async fn watch_limits(store: Arc<Store>, kubelets: Arc<Kubelets>, prometheus: Option<Arc<Prometheus>>) {
    let throttling = ThrottleWatch { store: &store, kubelets: &kubelets, prometheus: prometheus.as_deref() };
    tokio::join!(throttling.run(), cpu_pinning::watch(&store, &kubelets));
}
