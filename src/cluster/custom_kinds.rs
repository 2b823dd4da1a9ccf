//! Watches each custom workload kind for as long as a policy or an object names it.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::SignedDuration;
use kube::runtime::watcher;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;
use tracing::warn;

use super::discovery::REDISCOVERY_INTERVAL;
use super::raw::Raw;
use super::watch::{CRD_POLL_INTERVAL, Relist, Update, Watcher, list_status, updates};
use super::{discovery, root_cause};
use crate::index::{CachedObject, Kind, ObjectKey};
use crate::model::time::doubling;
use crate::model::workload::WorkloadKind;

/// The most kinds that are watched. A kind that does not exist takes no place.
const MAX_KINDS: usize = 100;
/// How often a kind that cannot be read is tried at the usual interval, before the wait starts to double.
const PROMPT_TRIES: u32 = 3;
/// The least time between two searches for named kinds. A search reads every Recommendation, so a busy cluster must not
/// start one with each change.
const SEARCH_INTERVAL: Duration = Duration::from_millis(500);

impl Watcher {
    pub async fn watch_custom_kinds(self) {
        let mut tasks = JoinSet::new();
        let places = Arc::new(Semaphore::new(MAX_KINDS));
        let mut running = BTreeMap::<WorkloadKind, AbortHandle>::new();
        loop {
            // The wait is set up before the search, so that no change can fall between them.
            let next_change = self.store.change();
            let wanted = self.wanted_kinds();
            for (kind, task) in running.extract_if(.., |kind, _| !wanted.contains(kind)) {
                task.abort();
                self.remove_all(&Kind::Owner(kind.clone()));
                self.set_access(&kind, None);
            }
            while tasks.try_join_next().is_some() {}
            for kind in wanted {
                let watch = || tasks.spawn(self.clone().keep_watching(kind.clone(), places.clone()));
                running.entry(kind.clone()).or_insert_with(watch);
            }
            sleep(SEARCH_INTERVAL).await;
            next_change.await;
        }
    }

    /// Lists the kinds to watch: those that are named now, and any whose first list still blocks readiness.
    fn wanted_kinds(&self) -> BTreeSet<WorkloadKind> {
        let awaited = self.store.unsynced().into_iter().filter_map(|kind| match kind {
            Kind::Owner(kind) if kind.is_custom() => Some(kind),
            _ => None,
        });
        awaited.chain(self.store.index().custom_kinds()).collect()
    }

    /// Starts again from discovery, because the kind's CRD may be installed, removed or served in another version at any
    /// time. The wait grows while the kind cannot be read.
    async fn keep_watching(self, kind: WorkloadKind, places: Arc<Semaphore>) {
        let mut failures: u32 = 0;
        loop {
            failures = match self.discover_and_watch(&kind, &places).await {
                Ok(()) => 0,
                Err(problem) => {
                    self.mark_unreadable(&kind, &problem);
                    failures.saturating_add(1)
                }
            };
            let first = SignedDuration::try_from(CRD_POLL_INTERVAL).unwrap_or_default();
            sleep(doubling(first, failures.saturating_sub(PROMPT_TRIES)).unsigned_abs().min(REDISCOVERY_INTERVAL))
                .await;
        }
    }

    /// Returns an error if the kind cannot be found or listed, and `Ok` if the API server ends its watch with an error.
    async fn discover_and_watch(&self, named: &WorkloadKind, places: &Semaphore) -> Result<(), String> {
        let resource = discovery::locate(&self.client, named).await?;
        let _place = places.try_acquire().map_err(|_| format!("snug follows at most {MAX_KINDS} other kinds"))?;
        let kind = Kind::Owner(WorkloadKind::named(&resource.api_version, &resource.kind));
        let api = Raw::api_with(&self.client, &resource, None);
        let mut updates = pin!(updates(api, watcher::Config::default(), false));
        let mut relist = Relist::default();
        while let Some(update) = updates.next().await {
            if matches!(update, Ok(Update::ListFinished)) {
                self.set_access(named, Some(Ok(())));
            }
            match update {
                Ok(update) => self.apply(&kind, update, &mut relist).await,
                Err(error) if list_status(&error) == Some(403) => {
                    let name = format!("{}.{}", resource.plural, resource.group);
                    return Err(format!(
                        "its ServiceAccount may not list them; add {} to the chart's otherKinds",
                        name.trim_end_matches('.')
                    ));
                }
                Err(watcher::Error::InitialListFailed(error)) => return Err(root_cause(&error)),
                // A broken connection says nothing about the kind, so the watch resumes after the back-off.
                Err(
                    ref
                    failure @ (watcher::Error::WatchStartFailed(ref error) | watcher::Error::WatchFailed(ref error)),
                ) if !matches!(error, kube::Error::Api(_)) => self.report(&kind, failure),
                // The objects that were listed stay in use until a list fails too.
                Err(_) => break,
            }
        }
        Ok(())
    }

    /// Records why a kind cannot be read, and stops waiting for its list, so that the kind blocks nothing else.
    fn mark_unreadable(&self, kind: &WorkloadKind, problem: &str) {
        let access = Err(format!("snug cannot read the kind {kind}: {problem}"));
        if self.store.index().cluster.access.get(kind) != Some(&access) {
            warn!(kind = kind.name(), problem, "cannot read a kind that is named");
            self.set_access(kind, Some(access));
            self.store.mark_synced(&Kind::Owner(kind.clone()));
        }
    }

    fn set_access(&self, kind: &WorkloadKind, access: Option<Result<(), String>>) {
        self.store.record(&ObjectKey::of_cluster(""), CachedObject::Access(kind.clone(), access));
    }
}
