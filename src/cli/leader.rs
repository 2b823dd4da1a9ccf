//! The roles of `snug serve` that one replica at a time may have. Each has a Lease of its own, so that no two processes
//! have the same role, however the roles are split.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::api::keys::{APPLIER, RECOMMENDER};
use crate::applier::Applier;
use crate::cluster::lease::{Election, Term};
use crate::cluster::store::Store;
use crate::recommender::Recommender;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::panics::contain_async;
use crate::usage::cpu_pinning;
use crate::usage::guard_signals::SignalWatch;
use crate::usage::kubelets::Kubelets;
use crate::usage::memory_growth::MemoryWatch;
use crate::usage::pressure::PressureWatch;
use crate::usage::prometheus::Prometheus;
use crate::usage::throttling::ThrottleWatch;

/// The pause before standing again after a role has panicked, in which another replica can take over.
const RESTART_DELAY: Duration = Duration::from_secs(5);

pub struct Leader {
    pub leases: Api<Lease>,
    pub identity: String,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub kubelets: Arc<Kubelets>,
    pub prometheus: Option<Arc<Prometheus>>,
    pub applier: Option<Applier>,
    pub recommender: Option<Arc<Recommender>>,
}

/// Holds a token that is cancelled when the process should stop recommending. A process with both roles recommends only
/// while it applies, so that only one replica holds every history and sweeps the kubelets.
type Tenure = watch::Sender<Option<CancellationToken>>;

impl Leader {
    pub async fn run(self, stop: CancellationToken) {
        stop.run_until_cancelled(self.store.synced()).await;
        let tenure = Tenure::new(self.applier.is_none().then(|| stop.clone()));
        tokio::join!(self.stand_as_applier(&tenure, &stop), self.stand_as_recommender(&tenure, &stop));
    }

    async fn stand_as_applier(&self, tenure: &Tenure, stop: &CancellationToken) {
        let Some(applier) = &self.applier else { return };
        let work = async |term: Arc<Term>| {
            let token = stop.child_token();
            let _ends_with_the_term = token.clone().drop_guard();
            tenure.send_replace(Some(token));
            stop.run_until_cancelled(contain_async(self.apply(applier, &term))).await;
        };
        while !stop.is_cancelled() {
            self.election(APPLIER).lead(Some(&self.metrics), stop, &work).await;
            stop.run_until_cancelled(sleep(RESTART_DELAY)).await;
        }
    }

    async fn stand_as_recommender(&self, tenure: &Tenure, stop: &CancellationToken) {
        let Some(recommender) = &self.recommender else { return };
        let metrics = self.applier.is_none().then_some(&*self.metrics);
        while let Some(token) = stop.run_until_cancelled(next_tenure(tenure)).await.flatten() {
            self.election(RECOMMENDER).lead(metrics, &token, |term| self.recommend(recommender, term, &token)).await;
            token.run_until_cancelled(sleep(RESTART_DELAY)).await;
        }
    }

    /// The sweeps of the kubelets get tasks of their own, so that they delay neither a renewal nor a resize.
    async fn apply(&self, applier: &Applier, term: &Term) {
        let mut sweeping = JoinSet::from_iter([self.pressure_watch().run()]);
        sweeping.spawn(watch_limits(self.store.clone(), self.kubelets.clone(), self.prometheus.clone()));
        let signals = SignalWatch { store: &self.store, prometheus: self.prometheus.as_deref() };
        tokio::join!(Box::pin(applier.lead(term)), sweeping.join_all(), signals.run());
    }

    async fn recommend(&self, recommender: &Arc<Recommender>, term: Arc<Term>, stop: &CancellationToken) {
        let mut tasks = JoinSet::from_iter([Box::pin(recommender.clone().lead(term, stop.clone()))]);
        if self.applier.is_none() {
            tasks.spawn(self.pressure_watch().run());
        }
        tasks.join_next().await;
    }

    fn election(&self, name: &'static str) -> Election {
        Election { api: self.leases.clone(), name, identity: self.identity.clone() }
    }

    fn pressure_watch(&self) -> PressureWatch {
        PressureWatch {
            store: self.store.clone(),
            kubelets: self.kubelets.clone(),
            prometheus: self.prometheus.clone(),
        }
    }
}

async fn next_tenure(tenure: &Tenure) -> Option<CancellationToken> {
    let is_open = |token: &Option<CancellationToken>| token.as_ref().is_some_and(|token| !token.is_cancelled());
    tenure.subscribe().wait_for(is_open).await.ok()?.clone()
}

/// Reads what only the applier needs to know of limits: which ones throttle or are about to kill, and which nodes pin cores.
async fn watch_limits(store: Arc<Store>, kubelets: Arc<Kubelets>, prometheus: Option<Arc<Prometheus>>) {
    let throttling = ThrottleWatch { store: &store, kubelets: &kubelets, prometheus: prometheus.as_deref() };
    let memory = MemoryWatch { store: &store, kubelets: &kubelets, prometheus: prometheus.as_deref() };
    tokio::join!(throttling.run(), memory.run(), cpu_pinning::watch(&store, &kubelets));
}
