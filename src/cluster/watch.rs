//! Keeps the store in step with one kind of object.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tracing::warn;

use super::raw::Raw;
use super::store::Store;
use super::{discovery, root_cause};
use crate::api::keys::CLUSTER_DEFAULTS;
use crate::formats::knative;
use crate::index::{CachedObject, Kind, ObjectKey};
use crate::telemetry::metrics::Metrics;

/// Short, because admission works from stale facts until a watch is back.
const RETRY: Duration = Duration::from_secs(1);
pub const LONGEST_RETRY: Duration = Duration::from_secs(8);

/// Every kind is listed at once, and their pages are the peak of the webhook's memory.
const PAGE: u32 = 100;

#[derive(Clone)]
pub struct Watcher {
    pub client: Client,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub own_namespace: String,
    pub knative_namespace: String,
    /// Keep only what the webhook reads.
    pub admission_only: bool,
}

impl Watcher {
    pub async fn run(self, kind: Kind) {
        // Waiting here keeps the store from counting as synced too soon.
        if kind == Kind::Node {
            discovery::discover(&self.client, &self.store).await;
        }
        let config = watcher::Config::default().page_size(PAGE);
        let (namespace, config) = match kind {
            Kind::ClusterConfig => (Some(self.own_namespace.as_str()), only(CLUSTER_DEFAULTS)),
            Kind::KnativeConfig => (Some(self.knative_namespace.as_str()), only(knative::CONFIG_MAP)),
            Kind::Pod => (None, config.fields("status.phase!=Succeeded")),
            _ => (None, config),
        };
        let mut events = pin!(watcher(Raw::api(&self.client, &kind, namespace), config));
        let (mut unmet, mut retry) = (HashSet::new(), RETRY);
        while let Some(event) = events.next().await {
            if !matches!(event, Err(_) | Ok(Event::Init)) {
                retry = RETRY;
            }
            match event {
                Ok(event) => self.take(&kind, event, &mut unmet).await,
                Err(error) if is_routine(&error) => {}
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                    if status.code == 404 && kind.is_optional() =>
                {
                    self.take(&kind, Event::InitDone, &mut unmet).await;
                    tokio::time::sleep(LONGEST_RETRY).await;
                }
                Err(error) => {
                    self.report(&kind, &error);
                    // No such failure should keep Pods from being sized. A VPA that goes unseen would be fought, though.
                    let is_lasting = retry == LONGEST_RETRY
                        && matches!(error, watcher::Error::InitialListFailed(kube::Error::Api(_)));
                    if is_lasting && kind != Kind::Vpa && (kind.is_optional() || kind == Kind::KnativeConfig) {
                        self.store.mark_synced(&kind);
                    }
                    tokio::time::sleep(retry).await;
                    retry = LONGEST_RETRY.min(retry * 2);
                }
            }
        }
    }

    /// A relist updates the store in place, then drops what it did not meet.
    pub(super) async fn take(&self, kind: &Kind, event: Event<Raw>, unmet: &mut HashSet<ObjectKey>) {
        match event {
            Event::Init => *unmet = self.store.index().keys(kind).into_iter().collect(),
            Event::InitApply(object) | Event::Apply(object) => {
                let key = object.key();
                // There is one of Knative's ConfigMap, wherever it lives.
                if *kind == Kind::KnativeConfig {
                    unmet.clear()
                } else {
                    _ = unmet.remove(&key)
                }
                self.store.record(&key, self.read(kind, &key, &object));
                // In a relist every kind is busy at once, and the Lease would wait behind them all.
                tokio::task::yield_now().await;
            }
            Event::Delete(object) => self.store.record(&object.key(), CachedObject::gone(kind)),
            Event::InitDone => {
                std::mem::take(unmet).iter().for_each(|key| self.store.record(key, CachedObject::gone(kind)));
                self.store.mark_synced(kind);
            }
        }
    }

    fn read(&self, kind: &Kind, key: &ObjectKey, object: &Raw) -> CachedObject {
        let mut cached = CachedObject::read(kind, object.json()).unwrap_or_else(|problem| {
            warn!(kind = kind.name(), namespace = key.namespace, name = key.name, problem, "cannot read an object");
            self.metrics.unreadable_objects.count([kind.label()]);
            CachedObject::unreadable(kind, problem)
        });
        if self.admission_only {
            cached.keep_for_admission();
        }
        cached
    }

    fn report(&self, kind: &Kind, error: &watcher::Error) {
        self.metrics.watch_errors.count([kind.label()]);
        match error {
            watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404 => {
                warn!(kind = kind.name(), "a CRD is missing; run: snug crds | kubectl apply --server-side -f -");
            }
            _ => warn!(kind = kind.name(), error = root_cause(error), "a watch failed, and will be retried"),
        }
    }
}

/// An expired resourceVersion leads to a relist.
pub fn is_routine(error: &watcher::Error) -> bool {
    matches!(error, watcher::Error::WatchError(status) if status.code == 410)
}

fn only(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

/// Yields whenever the named object may have changed.
pub fn changes_to<K>(api: Api<K>, name: &str) -> impl Stream<Item = ()> + use<K>
where
    K: Resource + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    watcher(api, only(name)).filter_map(async |event| match event {
        Ok(event) => (!matches!(event, Event::Init | Event::InitApply(_))).then_some(()),
        Err(_) => {
            tokio::time::sleep(LONGEST_RETRY).await;
            None
        }
    })
}
