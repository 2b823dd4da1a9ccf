//! Stands in for the API server and the kubelets. Objects are JSON, and reach the store as a watch's would.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Deref;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::api::delivery::PodRef;
use crate::api::sizing::sizing_name;
use crate::api::{TargetRef, owned_by};
use crate::applier::backend::{ApiWrite, Backend, WriteError};
use crate::cluster::CallError;
use crate::cluster::store::Store;
use crate::index::{CachedObject, Index, Kind, ObjectKey};
use crate::model::event::Event;
use crate::model::quantity::Quantity;
use crate::model::resize_support::ResizeSupport;
use crate::model::resources::Amounts;
use crate::model::usage::Usage;
use crate::model::workload::{OwnerRef, WorkloadId};
use crate::telemetry::metrics::Metrics;

const START: Timestamp = Timestamp::constant(1_767_225_600, 0);
const WRITE_LATENCY: Duration = Duration::from_millis(10);
const KUBELET_LATENCY: Duration = Duration::from_secs(2);

pub struct ApiServer {
    pub store: Store,
    /// When each Pod was last resized.
    pub resized: RefCell<HashMap<ObjectKey, Instant>>,
    metrics: Metrics,
    began: Instant,
    version: Cell<u64>,
    objects: RefCell<BTreeMap<String, BTreeMap<ObjectKey, String>>>,
    unreported: RefCell<VecDeque<(Instant, ObjectKey)>>,
    writes: RefCell<BTreeMap<&'static str, u64>>,
    /// The time that this stand-in has taken, which is not snug's.
    own_time: Cell<Duration>,
}

pub fn key(namespace: &str, name: &str) -> ObjectKey {
    ObjectKey { namespace: namespace.into(), name: name.into() }
}

fn kind_named(name: &str) -> Kind {
    Kind::all().find(|kind| kind.name() == name).unwrap()
}

impl ApiServer {
    pub fn new() -> Self {
        let store = Store::new("snug-system", Vec::new());
        store.record(&key("", ""), CachedObject::Support(ResizeSupport { served: true, minor: 35 }));
        Self {
            store,
            resized: RefCell::default(),
            metrics: Metrics::new(),
            began: Instant::now(),
            version: Cell::new(0),
            objects: RefCell::default(),
            unreported: RefCell::default(),
            writes: RefCell::default(),
            own_time: Cell::default(),
        }
    }

    pub fn time(&self) -> Timestamp {
        START + self.began.elapsed()
    }

    pub fn version(&self) -> u64 {
        self.version.get()
    }

    pub fn get(&self, kind: &str, key: &ObjectKey) -> Option<Value> {
        Some(serde_json::from_str(self.objects.borrow().get(kind)?.get(key)?).unwrap())
    }

    /// Creates an object, or merges into the one that there is. Returns the object as it is stored.
    pub fn merge(&self, kind: &str, key: &ObjectKey, patch: &Value) -> Value {
        self.edit(kind, key, |object| json_patch::merge(object, patch))
    }

    pub fn edit(&self, kind: &str, key: &ObjectKey, change: impl FnOnce(&mut Value)) -> Value {
        let began = std::time::Instant::now();
        let version = self.version.replace(self.version.get() + 1);
        let mut object = self.get(kind, key).unwrap_or_else(|| {
            let uid = format!("00000000-0000-0000-0000-{version:012}");
            let metadata = json!({"name": key.name, "namespace": key.namespace, "uid": uid, "generation": 0, "creationTimestamp": self.time()});
            json!({"apiVersion": kind_named(kind).api_version(), "kind": kind, "metadata": metadata})
        });
        let spec = object["spec"].clone();
        change(&mut object);
        let generation = object["metadata"]["generation"].as_u64().unwrap() + u64::from(object["spec"] != spec);
        object["metadata"]["generation"] = generation.into();
        object["metadata"]["resourceVersion"] = version.to_string().into();
        let json = object.to_string();
        self.objects.borrow_mut().entry(kind.into()).or_default().insert(key.clone(), json.clone());
        self.own_time.set(self.own_time.get() + began.elapsed());
        self.store.record(key, CachedObject::read(&kind_named(kind), &json).unwrap());
        object
    }

    pub fn delete(&self, kind: &str, key: &ObjectKey) {
        self.objects.borrow_mut().entry(kind.into()).or_default().remove(key);
        self.store.record(key, CachedObject::gone(&kind_named(kind)));
    }

    pub fn count(&self, kind: &str) -> usize {
        self.objects.borrow()[kind].len()
    }

    pub fn each(&self, mut visit: impl FnMut(&Kind, &ObjectKey, &str)) {
        for (kind, all) in self.objects.borrow().iter() {
            all.iter().for_each(|(key, json)| visit(&kind_named(kind), key, json));
        }
    }

    /// Shows each resize in its Pod's status, a little after it was made.
    pub async fn run_kubelets(&self) {
        loop {
            let due = self.unreported.borrow_mut().pop_front_if(|(due, _)| *due <= Instant::now());
            match due {
                Some((_, key)) if self.objects.borrow()["Pod"].contains_key(&key) => _ = self.edit("Pod", &key, report),
                Some(_) => {}
                None => sleep(Duration::from_millis(20)).await,
            }
        }
    }

    pub fn begin_measuring(&self) -> (Instant, std::time::Instant) {
        self.writes.take();
        self.own_time.take();
        (Instant::now(), std::time::Instant::now())
    }

    /// With the clock paused the thread never waits, so the real time that has passed is all CPU.
    pub fn report(&self, (began, really_began): (Instant, std::time::Instant)) {
        let seconds = began.elapsed().as_secs_f64();
        let cpu = (really_began.elapsed() - self.own_time.get()).as_secs_f64();
        println!("CPU: {:.0}m. Writes a second:", cpu / seconds * 1000.0);
        self.writes.borrow().iter().for_each(|(what, count)| println!("  {what}: {:.1}", *count as f64 / seconds));
    }

    fn count_write(&self, what: &'static str) {
        *self.writes.borrow_mut().entry(what).or_default() += 1;
    }
}

/// Makes a Pod's status show its spec.
pub fn report(pod: &mut Value) {
    for (index, container) in pod["spec"]["containers"].as_array().unwrap().clone().iter().enumerate() {
        let status = &mut pod["status"]["containerStatuses"][index];
        status["resources"] = container["resources"].clone();
        status["allocatedResources"] = container["resources"]["requests"].clone();
    }
}

impl Backend for ApiServer {
    fn now(&self) -> Timestamp {
        self.time()
    }

    fn index(&self) -> impl Deref<Target = Index> {
        self.store.index()
    }

    fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    async fn write(&self, namespace: &str, write: ApiWrite<'_>) -> Result<String, WriteError> {
        sleep(WRITE_LATENCY).await;
        let sizing = |workload: &OwnerRef| key(namespace, &sizing_name(&workload.reference));
        let pod_key = |name: &str| {
            Some(key(namespace, name))
                .filter(|key| self.objects.borrow()["Pod"].contains_key(key))
                .ok_or(WriteError::Behind)
        };
        let (what, object) = match write {
            ApiWrite::CreateSizing { workload } => {
                let spec = json!({"targetRef": TargetRef::from(&workload.reference)});
                let blank = json!({"metadata": {"ownerReferences": owned_by(workload)}, "spec": spec});
                ("Sizings", self.merge("Sizing", &sizing(workload), &blank))
            }
            ApiWrite::SetSizingStatus { workload, status, .. } => {
                ("Sizings", self.edit("Sizing", &sizing(workload), |sizing| sizing["status"] = json!(status)))
            }
            ApiWrite::SetRecommendationStatus(write) => {
                let status = json!({"status": {"conditions": write.conditions}});
                ("Recommendations' statuses", self.merge("Recommendation", &key(namespace, &write.name), &status))
            }
            ApiWrite::AnnotatePod { pod, records } => (
                "Pods' annotations",
                self.merge("Pod", &pod_key(pod.name)?, &json!({"metadata": {"annotations": records}})),
            ),
            ApiWrite::ResizePod { pod, sizes, .. } => {
                let key = pod_key(pod.name)?;
                self.resized.borrow_mut().insert(key.clone(), Instant::now());
                self.unreported.borrow_mut().push_back((Instant::now() + KUBELET_LATENCY, key.clone()));
                let resize = |pod: &mut Value| pod["spec"]["containers"][0]["resources"] = json!(sizes.get("app"));
                ("Resizes", self.edit("Pod", &key, resize))
            }
            other => panic!("the benchmark's cluster calls for no such write: {other:?}"),
        };
        self.count_write(what);
        Ok(object["metadata"]["resourceVersion"].as_str().unwrap().into())
    }

    fn publish(&self, _: &str, _: &OwnerRef, _: Event) {}

    async fn pod_version(&self, namespace: &str, name: &str) -> Result<Option<String>, CallError> {
        let pod = self.get("Pod", &key(namespace, name));
        Ok(pod.map(|pod| pod["metadata"]["resourceVersion"].as_str().unwrap().into()))
    }

    /// Each write is in the store by the time that it returns.
    async fn await_sizing(&self, _: &WorkloadId, _: &str) {}

    async fn usage(&self, id: &WorkloadId, _: &BTreeSet<String>) -> Usage {
        let little = Amounts { cpu: Some(Quantity::milli(1)), memory: Some(Quantity::units(1 << 20)) };
        let index = self.store.index();
        let pods = index.workload(id).into_iter().flat_map(|workload| workload.pods());
        let of_pod = |pod: &crate::model::running::RunningPod| {
            pod.spec.containers.iter().map(|one| (one.name.clone(), little)).collect()
        };
        pods.map(|own| (own.pod.uid.clone(), of_pod(own.pod))).collect()
    }

    async fn webhook_mutates(&self) -> Result<bool, CallError> {
        Ok(true)
    }

    async fn dry_run_eviction(&self, _: &str, _: &PodRef) -> Result<(), CallError> {
        Ok(())
    }
}
