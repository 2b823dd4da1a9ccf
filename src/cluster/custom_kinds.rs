//! Watches each other controller's kind for as long as something names it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;
use tracing::warn;

use super::raw::Raw;
use super::watch::{LONGEST_RETRY, Watcher, is_routine};
use super::{discovery, root_cause};
use crate::index::{CachedObject, Kind, ObjectKey};
use crate::model::workload::WorkloadKind;

const MAX_KINDS: usize = 100;
/// Finding the kinds reads every Recommendation, so a busy cluster must not set the pace.
const REST: Duration = Duration::from_millis(500);

impl Watcher {
    pub async fn watch_custom_kinds(self) {
        let (mut tasks, mut running) = (JoinSet::new(), BTreeMap::<WorkloadKind, AbortHandle>::new());
        loop {
            let (change, wanted) = (self.store.change(), self.wanted());
            for (kind, task) in running.extract_if(.., |kind, _| !wanted.contains(kind)).collect::<Vec<_>>() {
                task.abort();
                self.forget(&kind).await;
            }
            while tasks.try_join_next().is_some() {}
            for kind in wanted {
                match running.len() {
                    _ if running.contains_key(&kind) => {}
                    MAX_KINDS.. => self.fail(&kind, &format!("snug follows at most {MAX_KINDS} other kinds")),
                    _ => _ = running.insert(kind.clone(), tasks.spawn(self.clone().keep_following(kind))),
                }
            }
            sleep(REST).await;
            change.await;
        }
    }

    /// One that the store waits for is wanted until it has been tried.
    fn wanted(&self) -> BTreeSet<WorkloadKind> {
        let awaited = self.store.unsynced().into_iter().filter_map(|kind| match kind {
            Kind::Owner(kind) if kind.is_custom() => Some(kind),
            _ => None,
        });
        awaited.chain(self.store.index().custom_kinds()).collect()
    }

    async fn keep_following(self, kind: WorkloadKind) {
        loop {
            if let Err(problem) = self.follow(&kind).await {
                self.fail(&kind, &problem);
            }
            sleep(LONGEST_RETRY).await;
        }
    }

    async fn follow(&self, named: &WorkloadKind) -> Result<(), String> {
        let resource = discovery::locate(&self.client, named).await?;
        let kind = Kind::Owner(WorkloadKind::named(&resource.api_version, &resource.kind));
        let mut events = pin!(watcher(Raw::api_with(&self.client, &resource, None), watcher::Config::default()));
        let mut unmet = HashSet::new();
        while let Some(event) = events.next().await {
            if matches!(event, Ok(Event::InitDone)) {
                self.set_access(named, Some(Ok(())));
            }
            match event {
                Ok(event) => self.take(&kind, event, &mut unmet).await,
                Err(error) if is_routine(&error) => {}
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.code == 403 => {
                    let name = format!("{}.{}", resource.plural, resource.group);
                    return Err(format!(
                        "it may not list them; add {} to the chart's otherKinds",
                        name.trim_end_matches('.')
                    ));
                }
                Err(watcher::Error::InitialListFailed(error)) => return Err(root_cause(&error)),
                // What was listed stays in use until a list fails too.
                Err(_) => break,
            }
        }
        Ok(())
    }

    /// A kind that cannot be read keeps snug from nothing else.
    fn fail(&self, kind: &WorkloadKind, problem: &str) {
        let access = Err(format!("snug cannot read the kind {kind}: {problem}"));
        if self.store.index().cluster.access.get(kind) != Some(&access) {
            warn!(kind = kind.name(), problem, "cannot read a kind that is named");
            self.set_access(kind, Some(access));
            self.store.mark_synced(&Kind::Owner(kind.clone()));
        }
    }

    async fn forget(&self, kind: &WorkloadKind) {
        let mut unmet = HashSet::new();
        for event in [Event::Init, Event::InitDone] {
            self.take(&Kind::Owner(kind.clone()), event, &mut unmet).await;
        }
        self.set_access(kind, None);
    }

    fn set_access(&self, kind: &WorkloadKind, access: Option<Result<(), String>>) {
        self.store.record(&ObjectKey::of_cluster(""), CachedObject::Access(kind.clone(), access));
    }
}
