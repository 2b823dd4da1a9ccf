//! One snug process: the real admission and the real worker, with a queue and a clock that the simulation drives.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::World;
use super::backend::Connection;
use crate::applier::backend::WriteError;
use crate::applier::worker::{self, Worker};
use crate::fixtures::deployment_id;
use crate::formats::kubernetes::pod::PodSpec;
use crate::formats::kubernetes::{Object, parse};
use crate::index::{CachedObject, Index, Kind, ObjectKey, Requeue};
use crate::reconcile::admission::{Arrival, Verdict, admit};
use crate::settings::cluster::Rate;

/// The limiters are slow enough for a short history to run into them.
pub const DISRUPTIONS: Rate = Rate { quota: 1, window_seconds: 20, burst: 2 };
pub const RESIZES: Rate = Rate { quota: 1, window_seconds: 2, burst: 3 };
const RETRY_INTERVAL: SignedDuration = SignedDuration::from_secs(2);

/// Everything that a crash loses.
pub struct Snug {
    pub index: Index,
    worker: Rc<Worker>,
    queue: BTreeSet<Task>,
    timers: BTreeMap<Task, Timestamp>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Workload(String),
    Boost(String),
}

impl Snug {
    pub fn new(now: Timestamp) -> Self {
        let mut index = Index::new("snug-system");
        index.cluster.config.settings.disruptions = DISRUPTIONS;
        index.cluster.config.settings.resizes = RESIZES;
        Self { index, worker: Worker::new(now).into(), queue: BTreeSet::new(), timers: BTreeMap::new() }
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.values().min().copied()
    }

    fn record(&mut self, kind: &str, name: &str, object: Option<&Value>) {
        let kind = Kind::all().find(|known| known.name() == kind).unwrap();
        let read = |object: &Value| CachedObject::read(&kind, &object.to_string()).unwrap();
        for requeue in self.index.record(&key(name), object.map_or(CachedObject::gone(&kind), read)) {
            self.requeue(&requeue);
        }
    }

    fn requeue(&mut self, requeue: &Requeue) {
        let workloads = self.worker.affected(&self.index, requeue);
        self.queue.extend(workloads.into_iter().map(|id| Task::Workload(id.workload.name)));
        self.queue.extend(self.index.affected_boosts(requeue).into_iter().map(|pod| Task::Boost(pod.name)));
    }
}

pub fn key(name: &str) -> ObjectKey {
    ObjectKey { namespace: "shop".into(), name: name.into() }
}

impl World {
    /// The time on snug's clock.
    pub fn clock(&self) -> Timestamp {
        self.now + self.skew
    }

    pub fn restart(&mut self) {
        self.log("snug starts");
        self.snug = Snug::new(self.clock());
        self.server.watches.clear();
        self.server.all().for_each(|(kind, name, object)| self.snug.record(kind, name, Some(object)));
        self.snug.requeue(&Requeue::Cluster);
    }

    /// Has each watch deliver up to this many events, and any that are half a minute old.
    pub fn catch_up(&mut self, most: usize) {
        for (kind, events) in &mut self.server.watches {
            let overdue = events.iter().filter(|(at, ..)| self.now.duration_since(*at).as_secs() >= 30).count();
            let count = if self.has_faults { self.random.usize(0..=most) } else { most };
            for (_, name, object) in events.drain(..count.max(overdue).min(events.len())) {
                self.snug.record(kind, &name, object.as_ref());
            }
        }
    }

    /// Passes a new Pod through the webhook, which fails open now and then.
    pub fn admit(&mut self, pod: &mut Value) {
        if self.is_unlucky(5) {
            return;
        }
        let json = pod.to_string();
        let Object { metadata, spec, .. } = parse::<Object<'_, PodSpec<'_>>>(&json).unwrap();
        let arrival = Arrival { namespace: "shop", metadata: &metadata, pod: &spec.unwrap().to_pod() };
        if let Verdict::Change { sizes, records, .. } = admit(&self.snug.index, &arrival, None, self.clock()) {
            if let Some(size) = sizes.get("app") {
                pod["spec"]["containers"][0]["resources"] = json!(size);
            }
            json_patch::merge(pod, &json!({"metadata": {"annotations": BTreeMap::from_iter(records)}}));
            self.check_nothing_compounds(pod);
        }
    }

    /// Runs one reconcile, and returns whether any was due.
    pub fn reconcile_next(&mut self) -> bool {
        let due = self.snug.timers.extract_if(.., |_, due| *due <= self.now).map(|(task, _)| task);
        self.snug.queue.extend(due);
        let Some(task) = self.random.choice(&self.snug.queue).cloned() else { return false };
        self.snug.queue.remove(&task);
        self.snug.timers.remove(&task);

        let worker = self.snug.worker.clone();
        let connection = Connection::new(self, matches!(task, Task::Boost(_)));
        let run = async {
            match &task {
                Task::Workload(name) => worker.run(&connection, &deployment_id(name)).await,
                Task::Boost(pod) => worker::run_boost(&connection, &key(pod)).await.unwrap_or(Ok(None)),
            }
        };
        let outcome = run.now_or_never().expect("a reconcile waits for something");
        assert!(!matches!(outcome, Err(WriteError::Outdated)), "a reconcile keeps asking for inputs");
        match outcome {
            _ if connection.has_crashed() => self.restart(),
            Ok(recheck) => self.snug.timers.extend(recheck.map(|at| (task, at - self.skew))),
            Err(_) => _ = self.snug.timers.insert(task, self.now + RETRY_INTERVAL),
        }
        true
    }
}
