//! Keeps the store in step with one kind of object.

use std::collections::HashSet;
use std::fmt::Debug;
use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::ExponentialBuilder;
use futures::{Stream, StreamExt};
use jiff::Timestamp;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, ExponentialBackoff, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::raw::Raw;
use super::store::Store;
use super::{discovery, root_cause};
use crate::api::keys::{CLUSTER_DEFAULTS, SWITCH};
use crate::formats::knative;
use crate::index::{CachedObject, Kind, ObjectKey};
use crate::telemetry::metrics::Metrics;
use crate::telemetry::panics::contain;

/// How often snug looks for another project's CRD that is not installed.
pub const CRD_POLL_INTERVAL: Duration = Duration::from_secs(8);
/// The number of failures in a row after which a refused list counts as lasting. The back-off spreads them over 6 to 11
/// seconds.
const LASTING_FAILURES: u32 = 4;
/// The pause before a new list, after a watch has kept failing. It doubles while lists work and watches do not.
const FIRST_RELIST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_RELIST_DELAY: Duration = Duration::from_secs(30);
/// Keeps pages small, because every kind is listed at once and those pages are the peak of the webhook's memory.
const PAGE_SIZE: u32 = 100;

#[derive(Clone)]
pub struct Watcher {
    pub client: Client,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub own_namespace: String,
    pub knative_namespace: String,
    /// Whether to keep only what the webhook reads of each object.
    pub admission_only: bool,
    /// Whether to try a streamed list before one in pages. It costs the API server less, and has no token to expire.
    pub streams_lists: bool,
}

/// What a watch reports when it has not failed.
pub(super) enum Update<K> {
    /// An object of a list that is in progress.
    Listed(K),
    ListFinished,
    Changed(K),
    Deleted(K),
    /// The CRD of an optional kind is not installed.
    NotInstalled,
}

/// Tracks a list in progress, in order to find the objects that were deleted while the watch was down.
#[derive(Default)]
pub(super) struct Relist {
    /// The objects in the index that the list has not returned so far. It is `None` between lists.
    unlisted: Option<HashSet<ObjectKey>>,
}

impl Watcher {
    pub async fn run(self, kind: Kind) {
        // Discovery comes before the list of Nodes, so that the store is not synced until it knows what can be resized.
        if kind == Kind::Node {
            discovery::discover(&self.client, &self.store).await;
        }
        let paged = watcher::Config::default().page_size(PAGE_SIZE);
        let (namespace, config) = match kind {
            Kind::ClusterConfig => (Some(self.own_namespace.as_str()), only_named(CLUSTER_DEFAULTS)),
            Kind::Switch => (Some(self.own_namespace.as_str()), only_named(SWITCH)),
            Kind::KnativeConfig => (Some(self.knative_namespace.as_str()), only_named(knative::CONFIG_MAP)),
            Kind::Pod => (None, paged.fields("status.phase!=Succeeded")),
            _ => (None, paged),
        };
        let api = Raw::api(&self.client, &kind, namespace);
        let mut delay = Duration::ZERO;
        loop {
            if self.streams_lists && namespace.is_none() && !kind.is_optional() {
                self.watch_until_stale(&kind, streamed_updates(api.clone(), config.clone())).await;
            }
            let began = Instant::now();
            self.watch_until_stale(&kind, updates(api.clone(), config.clone(), kind.is_optional())).await;
            let has_lasted = began.elapsed() > LONGEST_RELIST_DELAY;
            delay = if has_lasted {
                FIRST_RELIST_DELAY
            } else {
                (delay * 2).clamp(FIRST_RELIST_DELAY, LONGEST_RELIST_DELAY)
            };
            sleep(delay).await;
        }
    }

    /// Returns when a watch has failed twice. Only a new list can show that it has caught up, since a watch that
    /// resumes says nothing.
    async fn watch_until_stale(&self, kind: &Kind, updates: impl Stream<Item = watcher::Result<Update<Raw>>>) {
        let mut updates = pin!(updates);
        let mut relist = Relist::default();
        let mut failures: u32 = 0;
        while let Some(update) = updates.next().await {
            match update {
                Ok(update) => {
                    failures = 0;
                    let is_not_installed = matches!(update, Update::NotInstalled);
                    let has_caught_up = is_not_installed || matches!(update, Update::ListFinished);
                    self.apply(kind, update, &mut relist).await;
                    if has_caught_up {
                        self.set_stale(kind, None);
                    }
                    if is_not_installed {
                        sleep(CRD_POLL_INTERVAL).await;
                    }
                }
                Err(error) => {
                    failures = failures.saturating_add(1);
                    // A list that failed starts again from its first page.
                    relist = Relist::default();
                    self.report(kind, &error);
                    let is_listing = matches!(error, watcher::Error::InitialListFailed(_));
                    if can_start_without(kind) {
                        if failures >= LASTING_FAILURES && list_status(&error).is_some() {
                            self.store.mark_synced(kind);
                        }
                    } else if is_listing || failures > 1 {
                        self.set_stale(kind, Some(Timestamp::now()));
                        if !is_listing {
                            return;
                        }
                    }
                }
            }
        }
    }

    fn set_stale(&self, kind: &Kind, since: Option<Timestamp>) {
        if self.store.index().cluster.stale.contains_key(kind) != since.is_some() {
            self.store.record(&ObjectKey::of_cluster(""), CachedObject::Stale(kind.clone(), since));
            self.metrics.stale_watches.inc_by(if since.is_some() { 1 } else { -1 });
        }
    }

    /// Applies an update to the store. A relist changes the index in place, and at its end removes the objects that it
    /// did not return.
    pub(super) async fn apply(&self, kind: &Kind, update: Update<Raw>, relist: &mut Relist) {
        let indexed = || self.store.index().keys(kind).into_iter().collect();
        match update {
            Update::Listed(object) => {
                let unlisted = relist.unlisted.get_or_insert_with(indexed);
                // The index keeps Knative's one ConfigMap without its namespace, so the keys would not match.
                if *kind == Kind::KnativeConfig {
                    unlisted.clear();
                } else {
                    unlisted.remove(&object.key());
                }
                self.record(kind, &object).await;
            }
            Update::ListFinished => self.finish_list(kind, relist.unlisted.take().unwrap_or_else(indexed)),
            Update::Changed(object) => self.record(kind, &object).await,
            Update::Deleted(object) => self.store.record(&object.key(), CachedObject::gone(kind)),
            Update::NotInstalled => {
                relist.unlisted = None;
                self.remove_all(kind);
            }
        }
    }

    /// Removes every object of a kind from the index, as an empty list would.
    pub(super) fn remove_all(&self, kind: &Kind) {
        let indexed = self.store.index().keys(kind);
        self.finish_list(kind, indexed);
    }

    fn finish_list(&self, kind: &Kind, unlisted: impl IntoIterator<Item = ObjectKey>) {
        for key in unlisted {
            self.store.record(&key, CachedObject::gone(kind));
        }
        self.store.mark_synced(kind);
    }

    async fn record(&self, kind: &Kind, object: &Raw) {
        let key = object.key();
        self.store.record(&key, self.read(kind, &key, object));
        // In a relist every kind is busy at once, and the Lease's renewal would wait behind them all.
        tokio::task::yield_now().await;
    }

    fn read(&self, kind: &Kind, key: &ObjectKey, object: &Raw) -> CachedObject {
        let read = contain(|| CachedObject::read(kind, object.json()));
        let mut cached = read
            .unwrap_or_else(|| Err("reading it panicked, which is a bug in snug".into()))
            .unwrap_or_else(|problem| {
                warn!(kind = kind.name(), namespace = key.namespace, name = key.name, problem, "cannot read an object");
                self.metrics.unreadable_objects.count([kind.label()]);
                CachedObject::unreadable(kind, object.json(), problem)
            });
        if self.admission_only {
            cached.keep_for_admission();
        }
        cached
    }

    pub(super) fn report(&self, kind: &Kind, error: &watcher::Error) {
        self.metrics.watch_errors.count([kind.label()]);
        if list_status(error) == Some(404) {
            warn!(kind = kind.name(), "a CRD is missing; run: snug crds | kubectl apply --server-side -f -");
        } else {
            warn!(kind = kind.name(), error = root_cause(error), "a watch failed, and will be retried");
        }
    }
}

/// Whether the store may count as synced although the API server keeps refusing to list this kind. Another project's
/// objects should not keep Pods from being sized. VPAs are the exception, because snug would fight one that it cannot
/// see.
fn can_start_without(kind: &Kind) -> bool {
    *kind != Kind::Vpa && (kind.is_optional() || *kind == Kind::KnativeConfig)
}

/// Lists and watches for ever, and pauses after each error with kube's jittered exponential back-off.
///
/// The back-off pauses at every `Err` and resets at every `Ok`, so kube's events are sorted first.
pub(super) fn updates<K>(
    api: Api<K>,
    config: watcher::Config,
    is_optional: bool,
) -> impl Stream<Item = watcher::Result<Update<K>>> + use<K>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    sorted(watcher(api, config), is_optional)
}

/// Like [`updates`], but lists through the watch itself. It ends if a list is refused or cut short, which leaves that
/// server to lists in pages.
fn streamed_updates(api: Api<Raw>, config: watcher::Config) -> impl Stream<Item = watcher::Result<Update<Raw>>> {
    let (mut has_listed, mut is_listing) = (false, false);
    let mut goes_on = move |event: &watcher::Result<Event<Raw>>| match event {
        Ok(Event::Init) => !std::mem::replace(&mut is_listing, true),
        Ok(Event::InitDone) => {
            (has_listed, is_listing) = (true, false);
            true
        }
        Ok(_) => true,
        Err(_) => has_listed && !is_listing,
    };
    sorted(watcher(api, config.streaming_lists()).take_while(move |event| ready(goes_on(event))), false)
}

fn sorted<K>(
    events: impl Stream<Item = watcher::Result<Event<K>>>,
    is_optional: bool,
) -> impl Stream<Item = watcher::Result<Update<K>>> {
    let sort = move |event| match event {
        // kube sends `Init` before every attempt to list. Passing it on would keep the back-off at its first step.
        Ok(Event::Init) => None,
        Ok(Event::InitApply(object)) => Some(Ok(Update::Listed(object))),
        Ok(Event::InitDone) => Some(Ok(Update::ListFinished)),
        Ok(Event::Apply(object)) => Some(Ok(Update::Changed(object))),
        Ok(Event::Delete(object)) => Some(Ok(Update::Deleted(object))),
        Err(error) if is_routine(&error) => None,
        Err(error) if is_optional && list_status(&error) == Some(404) => Some(Ok(Update::NotInstalled)),
        Err(error) => Some(Err(error)),
    };
    events.filter_map(move |event| ready(sort(event))).backoff(backoff())
}

/// Makes kube's back-off with a lower ceiling: 4 seconds plus as much again of jitter, where its default has 30. The
/// leader does nothing while a watch is down, so a watch must not sleep long after the API server is back.
pub fn backoff() -> ExponentialBackoff {
    let delays =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(800)).with_max_delay(Duration::from_secs(4));
    delays.with_jitter().without_max_times().into()
}

/// Whether the error only says that the watch's resourceVersion has expired, which kube answers with a relist.
pub fn is_routine(error: &watcher::Error) -> bool {
    matches!(error, watcher::Error::WatchError(status) if status.code == 410)
}

/// Returns the HTTP status of a list that the API server answered with an error.
pub(super) fn list_status(error: &watcher::Error) -> Option<u16> {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

fn only_named(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

/// Yields whenever the named object may have changed.
pub fn changes_to<K>(api: Api<K>, name: &str) -> impl Stream<Item = ()> + use<K>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    updates(api, only_named(name), false)
        .filter(|update| ready(matches!(update, Ok(Update::ListFinished | Update::Changed(_) | Update::Deleted(_)))))
        .map(drop)
}
