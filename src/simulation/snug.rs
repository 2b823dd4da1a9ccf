//! One snug process: the real admission and the real worker, with a queue and a clock that the simulation drives.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::World;
use super::backend::Connection;
use crate::applier::backend::WriteError;
use crate::applier::worker::{Worker, lane_of};
use crate::fixtures::deployment_id;
use crate::formats::kubernetes::pod::PodSpec;
use crate::formats::kubernetes::{Object, parse};
use crate::index::{CachedObject, Index, Kind, ObjectKey, Requeue, Role};
use crate::reconcile::admission::{Arrival, Verdict, admit};
use crate::reconcile::lane::Lane;
use crate::settings::cluster::Rate;

/// The limiters are slow enough for a short history to run into them.
pub const DISRUPTIONS: Rate = Rate { quota: 1, window_seconds: 20, burst: 2 };
pub const RESIZES: Rate = Rate { quota: 1, window_seconds: 2, burst: 3 };
const RETRY_INTERVAL: SignedDuration = SignedDuration::from_secs(2);

/// Everything that a crash loses.
pub struct Snug {
    pub index: Index,
    /// The index of a webhook that runs apart, and the changes that it has yet to be given.
    webhook: Index,
    for_webhook: BTreeMap<(&'static str, String), Option<String>>,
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
        let (webhook, for_webhook) = (Index::new("snug-system"), BTreeMap::new());
        Self {
            index,
            webhook,
            for_webhook,
            worker: Worker::new(now).into(),
            queue: BTreeSet::new(),
            timers: BTreeMap::new(),
        }
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.values().min().copied()
    }

    fn record(&mut self, kind: &str, name: &str, object: Option<&Value>) {
        let kind = kind_named(kind);
        let json = object.map(|object| serde_json::to_string(object).unwrap());
        for requeue in self.index.record(&key(name), read(&kind, json.as_deref())) {
            self.requeue(&requeue);
        }
        if Role::Webhook.watches(&kind) {
            self.for_webhook.insert((kind.label(), name.into()), json);
        }
    }

    fn webhook_index(&mut self) -> &Index {
        for ((kind, name), json) in std::mem::take(&mut self.for_webhook) {
            let mut cached = read(&kind_named(kind), json.as_deref());
            cached.keep_for_admission();
            self.webhook.record(&key(&name), cached);
        }
        &self.webhook
    }

    fn requeue(&mut self, requeue: &Requeue) {
        let workloads = self.worker.affected(&self.index, requeue);
        self.queue.extend(workloads.into_iter().map(|id| Task::Workload(id.workload.name)));
        self.queue.extend(self.index.affected_boosts(requeue).into_iter().map(|pod| Task::Boost(pod.name)));
    }
}

fn kind_named(name: &str) -> Kind {
    Kind::all().find(|known| known.name() == name).unwrap()
}

fn read(kind: &Kind, json: Option<&str>) -> CachedObject {
    json.map_or(CachedObject::gone(kind), |json| CachedObject::read(kind, json).unwrap())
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
                self.snug.record(kind, &name, object.as_deref());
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
        let now = self.clock();
        let verdict = admit(&self.snug.index, &arrival, None, now);
        assert_eq!(admit(self.snug.webhook_index(), &arrival, None, now), verdict, "a webhook apart decides otherwise");
        if let Verdict::Change { pod: sized, records, .. } = verdict {
            if let Some(size) = sized.sizes().get("app") {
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
        let lane = match &task {
            Task::Workload(name) => lane_of(&self.snug.index, &deployment_id(name), Lane::for_limiters),
            Task::Boost(_) => Lane::Urgent,
        };
        let connection = Connection::new(self, lane);
        let run = async {
            match &task {
                Task::Workload(name) => worker.run(&connection, &deployment_id(name), || ()).await,
                Task::Boost(pod) => worker.run_boost(&connection, &key(pod)).await.unwrap_or(Ok(None)),
            }
        };
        let outcome = run.now_or_never().expect("a reconcile waits for something");
        assert!(!matches!(outcome, Err(WriteError::Outdated)), "a reconcile keeps asking for inputs");
        // The worker contains a panic, and that includes the checks made at each write.
        assert_eq!(matches!(outcome, Err(WriteError::Panicked)), connection.has_met_its_bug(), "a reconcile panicked");
        match outcome {
            _ if connection.has_crashed() => self.restart(),
            Ok(recheck) => self.snug.timers.extend(recheck.map(|at| (task, at - self.skew))),
            Err(_) => _ = self.snug.timers.insert(task, self.now + RETRY_INTERVAL),
        }
        true
    }
}
