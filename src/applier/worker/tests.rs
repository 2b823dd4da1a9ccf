//! The worker's use of the limiter, beside an admission policy that refuses some of its writes.

use std::cell::{Ref, RefCell};
use std::ops::Deref;

use futures::FutureExt;

use super::*;
use crate::api::delivery::PodRef;
use crate::applier::backend::ApiWrite;
use crate::cluster::CallError;
use crate::fixtures::{Cluster, NOW, owned_by, recommendation, running, workload};
use crate::model::event::Event;
use crate::model::usage::Usage;
use crate::model::workload::OwnerRef;
use crate::telemetry::metrics::Metrics;

/// Stores Sizings, and refuses every write to a Pod whose name has no `free` in it. A Pod that is resized goes away.
struct Strict {
    cluster: RefCell<Cluster>,
    metrics: Metrics,
    resized: RefCell<Vec<String>>,
}

impl Backend for Strict {
    fn now(&self) -> Timestamp {
        self.cluster.borrow().now
    }

    fn index(&self) -> impl Deref<Target = Index> {
        Ref::map(self.cluster.borrow(), |cluster| &cluster.index)
    }

    fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    async fn write(&self, _: &str, write: ApiWrite<'_>) -> Result<String, WriteError> {
        match write {
            ApiWrite::SetSizingStatus { workload, status, .. } => {
                self.cluster.borrow_mut().save(&workload.reference.name, status)
            }
            ApiWrite::AnnotatePod { pod, .. } if !pod.name.contains("free") => {
                return Err(CallError::answered("annotate a Pod", 403, "a policy denied it").into());
            }
            ApiWrite::ResizePod { pod, .. } => {
                self.cluster.borrow_mut().delete(crate::index::Kind::Pod, pod.name);
                self.resized.borrow_mut().push(pod.name.into());
            }
            _ => {}
        }
        Ok(String::new())
    }

    fn publish(&self, _: &str, _: &OwnerRef, _: Event) {}

    async fn pod_version(&self, _: &str, _: &str) -> Result<Option<String>, CallError> {
        Ok(None)
    }

    async fn await_sizing(&self, _: &WorkloadId, _: &str) {}

    async fn usage(&self, _: &WorkloadId, _: &BTreeSet<String>) -> Usage {
        Usage::new()
    }

    async fn webhook_mutates(&self) -> Result<bool, CallError> {
        Ok(true)
    }

    async fn dry_run_eviction(&self, _: &str, _: &PodRef) -> Result<(), CallError> {
        Ok(())
    }
}

#[test]
fn a_raise_keeps_its_namespaces_turn_to_the_end_only_where_quota_is_scarce() {
    for (hard, expected) in [("5", false), ("500", true)] {
        let quota = format!(
            "{{kind: ResourceQuota, metadata: {{name: q}}, spec: {{hard: {{cpu: {hard}}}}}, status: {{hard: {{cpu: {hard}}}, used: {{cpu: 1}}}}}}"
        );
        let cluster = Cluster::with([
            crate::fixtures::yaml(&quota),
            workload("StatefulSet", "db", "app 1/- -/-"),
            recommendation("StatefulSet", "db", "app 2/- -/-"),
            running("db-free", owned_by("StatefulSet", "db"), "app 1/- -/-"),
        ]);
        let (id, worker) = (cluster.id("db"), Worker::new(crate::fixtures::later("-1m")));
        let backend = Strict { cluster: cluster.into(), metrics: Metrics::new(), resized: RefCell::default() };
        let mut is_passed = false;
        worker.run(&backend, &id, || is_passed = true).now_or_never().unwrap().unwrap();
        assert_eq!((is_passed, backend.resized.borrow().len()), (expected, 1), "{hard}");
    }
}

#[test]
fn pods_whose_writes_are_refused_keep_no_tokens_from_their_siblings_and_their_workload_goes_quiet() {
    let names = (0..30).map(|number| format!("db-{number:02}")).chain(["db-free".into()]);
    let pods = names.map(|name| running(&name, owned_by("StatefulSet", "db"), "app 1/- -/-"));
    let objects = [workload("StatefulSet", "db", "app 1/- -/-"), recommendation("StatefulSet", "db", "app 2/- -/-")];
    let cluster = Cluster::with(objects.into_iter().chain(pods));
    let (id, worker) = (cluster.id("db"), Worker::new(NOW));
    let backend = Strict { cluster: cluster.into(), metrics: Metrics::new(), resized: RefCell::default() };
    let mut reconciles = 0;
    while backend.now() < crate::fixtures::later("10m") {
        reconciles += 1;
        assert!(reconciles < 1000, "still busy at {}", backend.now());
        let Some(due) = worker.run(&backend, &id, || ()).now_or_never().unwrap().unwrap() else { break };
        backend.cluster.borrow_mut().now = due;
    }
    assert_eq!(*backend.resized.borrow(), ["db-free"]);
}
