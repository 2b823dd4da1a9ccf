//! The index behind a lock, shared between the watches that write it and the roles that read it.
//!
//! The lock is never held across an `await`, and a writer holds it for one object at a time.

use std::collections::HashSet;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::{Notify, watch};

use crate::index::{CachedObject, Index, IndexedWorkload, Kind, ObjectKey, Requeue};

pub struct Store {
    index: RwLock<Index>,
    /// Kinds whose first list has not finished.
    unsynced: watch::Sender<Vec<Kind>>,
    /// Requeues that the subscriber has not taken yet. They are collected only while there is a [`Subscription`].
    requeues: Mutex<Option<HashSet<Requeue>>>,
    changed: Notify,
}

/// Hands one subscriber the requeues that changes to the index cause.
pub struct Subscription<'a>(&'a Store);

impl Store {
    pub fn new(own_namespace: &str, kinds: Vec<Kind>) -> Self {
        Self {
            index: RwLock::new(Index::new(own_namespace)),
            unsynced: watch::Sender::new(kinds),
            requeues: Mutex::default(),
            changed: Notify::new(),
        }
    }

    pub fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read()
    }

    /// Reads the index without queueing behind a writer, which may itself be waiting for a long read such as the fleet
    /// summary.
    pub fn index_at_once(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read_recursive()
    }

    /// Visits every workload in labelled namespaces, namespace by namespace. It locks for one at a time and gives way
    /// between them, so that a large cluster holds up neither the watches nor the caller's task.
    pub async fn visit_workloads(&self, mut visit: impl FnMut(&IndexedWorkload<'_>)) {
        let namespaces: Vec<String> = self.index().namespaces().map(|namespace| namespace.name.clone()).collect();
        for namespace in namespaces {
            let ids = self.index().candidates_in(&namespace);
            for id in ids {
                self.index().workload(&id).iter().for_each(&mut visit);
                tokio::task::consume_budget().await;
            }
        }
    }

    pub fn record(&self, key: &ObjectKey, cached: CachedObject) {
        let requeues = self.index.write().record(key, cached);
        if let Some(collected) = self.requeues.lock().as_mut() {
            collected.extend(requeues);
        }
        self.changed.notify_waiters();
    }

    /// Notes that a kind's first list has finished. The listed objects may name custom workload kinds, so after the
    /// last list the store waits for those kinds too.
    pub fn mark_synced(&self, kind: &Kind) {
        self.unsynced.send_if_modified(|kinds| {
            let was_awaited = kinds.extract_if(.., |other| other == kind).count() > 0;
            if was_awaited && kinds.is_empty() {
                let index = self.index();
                kinds.extend(
                    index
                        .custom_kinds()
                        .into_iter()
                        .filter(|kind| !index.cluster.access.contains_key(kind))
                        .map(Kind::Owner),
                );
            }
            was_awaited
        });
        self.changed.notify_waiters();
    }

    pub fn unsynced(&self) -> Vec<Kind> {
        self.unsynced.borrow().clone()
    }

    pub async fn synced(&self) {
        // The wait fails only if the sender is gone, and `self` holds it.
        let _ = self.unsynced.subscribe().wait_for(Vec::is_empty).await;
    }

    /// Waits for `found` to give something, asking again after each change.
    pub async fn until<T>(&self, found: impl Fn() -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            match found() {
                Some(value) => return value,
                None => changed.await,
            }
        }
    }

    /// Waits for any change from now on.
    pub fn change(&self) -> impl Future<Output = ()> {
        self.changed.notified()
    }

    /// Subscribes to requeues. The first covers the whole cluster, since a new subscriber has seen nothing.
    pub fn subscribe(&self) -> Subscription<'_> {
        *self.requeues.lock() = Some(HashSet::from([Requeue::Cluster]));
        Subscription(self)
    }
}

impl Subscription<'_> {
    /// Waits for requeues, and returns all that were collected since the last call.
    pub async fn next(&self) -> HashSet<Requeue> {
        self.0
            .until(|| self.0.requeues.lock().as_mut().map(std::mem::take).filter(|requeues| !requeues.is_empty()))
            .await
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        *self.0.requeues.lock() = None;
    }
}
