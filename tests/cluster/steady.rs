//! Creates Pods without a break, to catch any moment when the webhook is not sizing them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::Value;

use crate::cpu;
use crate::support::api::Scope;
use crate::support::during::during;
use crate::support::manifests::{merged, pod_of, recommendation, workload};
use crate::support::{await_eq, await_true};

pub const SIZE: &str = "250m";

/// Returns a Pod that can be created over and over, and whose CPU request the webhook sets to [`SIZE`].
pub fn steady_pod(scope: &Scope) -> Value {
    scope.apply(recommendation("ReplicaSet", "steady", &format!("cpu: {SIZE}")));
    // The scheduling gate keeps these Pods off the node, and the ReplicaSet deletes them as surplus.
    let idle = "spec: {replicas: 0, template: {spec: {schedulingGates: [{name: snug.dev/test}]}}}";
    let pod = pod_of(&scope.apply(merged(workload("ReplicaSet", "steady"), idle)));
    scope.await_state("replicaset-steady", "AtTarget");
    await_eq(|| cpu(&scope.create_pod(&pod, true).unwrap()), SIZE);
    pod
}

pub fn assert_no_pod_is_missed(namespace: &str, disturbance: impl FnOnce()) {
    let scope = Scope::create(namespace, true);
    let pod = steady_pod(&scope);
    let (created, missed) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let create = || {
        missed.fetch_add(usize::from(cpu(&scope.create_pod(&pod, false).unwrap()) != SIZE), Relaxed);
        created.fetch_add(1, Relaxed);
    };
    during(20, create, || {
        disturbance();
        let so_far = created.load(Relaxed);
        await_true(|| created.load(Relaxed) > so_far + 20);
    });
    println!("{created:?} Pods created");
    assert_eq!(missed.into_inner(), 0, "of {created:?} Pods");
}
