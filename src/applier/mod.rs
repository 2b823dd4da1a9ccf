//! The applier: while it holds the Lease, it reconciles each workload that has changed.
//!
//! ```text
//! store ─► dispatcher ─► worker ─► reconcile::reconcile ─► Plan ─► executor ─► backend (kubernetes)
//!                          └──── precheck, usage ◄─┘
//! ```

pub mod backend;
mod cluster_scoped;
pub mod dispatcher;
pub mod echoes;
mod executor;
mod gauges;
mod kubernetes;
mod limiters;
mod precheck;
mod queue;
mod repeats;
mod unseen_writes;
pub mod worker;
mod workload_metrics;

use std::sync::Arc;

use futures::StreamExt;
use kube::Client;
use tokio::sync::mpsc;

use self::dispatcher::Dispatcher;
use self::echoes::Echoes;
use self::kubernetes::{Kubernetes, QueuedEvent};
use crate::cluster::events::{self, Events};
use crate::cluster::lease::Term;
use crate::cluster::store::Store;
use crate::telemetry::metrics::Metrics;
use crate::usage::kubelets::Kubelets;
use crate::usage::prometheus::Prometheus;

/// The most Events that wait to be published. Further ones are only logged.
const MAX_QUEUED_EVENTS: usize = 4096;
/// With fewer than there are workers, Events fall minutes behind on a slow API server.
const MAX_CONCURRENT_EVENTS: usize = 24;

pub struct Applier {
    pub client: Client,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub kubelets: Arc<Kubelets>,
    pub prometheus: Option<Arc<Prometheus>>,
    pub own_namespace: String,
    pub identity: String,
    pub serves_workload_metrics: bool,
}

impl Applier {
    pub async fn lead(&self, term: &Term) {
        let Self { client, store, metrics, kubelets, prometheus, own_namespace, .. } = self;
        let (events, queued_events) = mpsc::channel(MAX_QUEUED_EVENTS);
        let prometheus = prometheus.as_deref();
        let backend = Kubernetes { client, store, metrics, kubelets, prometheus, own_namespace, events, term };
        let dispatcher = Dispatcher { backend: &backend, store };
        tokio::join!(
            self.publish(queued_events),
            dispatcher.run(),
            cluster_scoped::run(&backend),
            cluster_scoped::clean_up(&backend),
            gauges::run(&backend, self.serves_workload_metrics)
        );
    }

    async fn publish(&self, mut queued: mpsc::Receiver<QueuedEvent>) {
        let events = &Events::new(self.client.clone(), self.identity.clone());
        let echoes = &Echoes::new();
        let publish = |(namespace, workload, event): QueuedEvent| async move {
            if echoes.is_echo(&workload, &event).await {
                events::log(&namespace, &workload, &event);
            } else {
                events.publish(&namespace, &workload, &event).await;
            }
        };
        let all = futures::stream::poll_fn(|context| queued.poll_recv(context));
        all.for_each_concurrent(MAX_CONCURRENT_EVENTS, publish).await;
    }
}
