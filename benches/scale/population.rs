//! The cluster's objects. No controller runs, so this writes what they would.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::kubelets::node_name;
use crate::support::api::{CLUSTER, Scope, api_version, request};
use crate::support::await_within;
use crate::support::manifests::{annotated, container, merged, owned_by, pod_of, workload, yaml};
use crate::{Bench, SETTLE_TIMEOUT, history, recommender};

const IN_A_NAMESPACE: usize = 50;
const PODS_ON_A_NODE: usize = 100;
const REVISIONS: usize = 10;
pub const REPLICAS: usize = 3;

pub fn count() -> usize {
    let namespaces = CLUSTER.list("Namespace").into_iter();
    namespaces.filter(|namespace| namespace["metadata"]["labels"]["snug.dev/enabled"] == "true").count()
        * IN_A_NAMESPACE
}

/// Returns a workload's namespace and name.
pub fn locate(index: usize) -> (Scope, String) {
    (Scope(format!("bench-{}", index / IN_A_NAMESPACE)), format!("web-{index}"))
}

/// The Pods come last, so that the webhook sizes them from snug's own recommendations.
pub fn grow(bench: &mut Bench, size: usize) {
    let new = std::mem::replace(&mut bench.workloads, size)..size;
    if new.is_empty() {
        return;
    }
    // Starting snug once installs the CRDs.
    drop(bench.start(&["--roles=webhook"]));
    Scope::create("snug-system", false);
    recommender::use_steady_policy();
    bench.kubelets.register(size * REPLICAS / PODS_ON_A_NODE);
    new.clone().step_by(IN_A_NAMESPACE).for_each(|index| add_namespace(&locate(index).0));
    in_parallel(new.clone(), add_workload);
    let snug = bench.start(&[]);
    for (scope, _) in new.clone().step_by(IN_A_NAMESPACE).map(locate) {
        let has_target = |sizing: &&Value| sizing["status"]["target"].is_object();
        await_within(SETTLE_TIMEOUT, || scope.list("Sizing").iter().filter(has_target).count(), IN_A_NAMESPACE);
    }
    in_parallel(new, |index| (0..REPLICAS).for_each(|replica| add_pod(index, replica)));
    bench.await_state(&snug, "sized");
}

pub fn in_parallel(indices: Range<usize>, work: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(indices.start);
    let share = || std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|index| indices.contains(index));
    std::thread::scope(|threads| (0..8).for_each(|_| _ = threads.spawn(|| share().for_each(&work))));
}

fn add_namespace(scope: &Scope) {
    Scope::create(&scope.0, true);
    let thresholds = "auto-deploy.thresholds.cpu.percent: '50', auto-deploy.thresholds.memory.percent: '50'";
    CLUSTER.patch("Namespace", &scope.0, annotated(json!({}), thresholds));
    scope.apply(yaml("{kind: LimitRange, metadata: {name: range}, spec: {limits: [{type: Container, min: {cpu: 10m}, max: {memory: 8Gi}}]}}"));
    let hard = "hard: {cpu: 10000, memory: 40Ti}";
    scope.apply(yaml(&format!("{{kind: ResourceQuota, metadata: {{name: quota}}, spec: {{{hard}}}}}")));
    scope.patch("ResourceQuota", "quota/status", yaml(&format!("status: {{{hard}, used: {{cpu: 0, memory: 0}}}}")));
}

fn add_workload(index: usize) {
    let (scope, name) = locate(index);
    let mut deployment = merged(workload("Deployment", &name), TYPICAL_FIELDS);
    deployment["spec"]["template"]["spec"]["containers"][0]["env"] = variables(10);
    let deployment = create(&scope, deployment);
    let status =
        "status: {observedGeneration: 1, replicas: 3, updatedReplicas: 3, readyReplicas: 3, availableReplicas: 3}";
    scope.patch("Deployment", &format!("{name}/status"), yaml(status));
    for revision in 1..=REVISIONS {
        let hash = hash(revision);
        let replicas = if revision == REVISIONS { REPLICAS } else { 0 };
        let mut template = deployment["spec"]["template"].clone();
        template["metadata"]["labels"]["pod-template-hash"] = hash.as_str().into();
        let metadata = json!({
            "name": format!("{name}-{hash}"), "labels": template["metadata"]["labels"], "ownerReferences": owned_by(&deployment),
            "annotations": {"deployment.kubernetes.io/revision": revision.to_string()},
        });
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": metadata["labels"]}, "template": template});
        create(&scope, json!({"kind": "ReplicaSet", "metadata": metadata, "spec": spec}));
    }
    create(&scope, history::made_up(&name, index as u64));
}

const TYPICAL_FIELDS: &str = "
metadata: {labels: {team: shop, tier: web}, annotations: {deployment.kubernetes.io/revision: '10'}}
spec:
  replicas: 3
  template:
    metadata:
      labels: {team: shop, tier: web, version: v1.2.3}
      annotations: {prometheus.io/scrape: 'true', prometheus.io/port: '9090'}";

/// Builds a workload's next Pod, with an injected sidecar.
pub fn next_pod(index: usize) -> Value {
    let (scope, name) = locate(index);
    let replica_set = scope.get("ReplicaSet", &format!("{name}-{}", hash(REVISIONS)));
    let mut pod = pod_of(&replica_set);
    pod["metadata"]["annotations"] = replica_set["spec"]["template"]["metadata"]["annotations"].clone();
    let sidecar = container("proxy", "{requests: {cpu: 100m, memory: 32Mi}, limits: {memory: 64Mi}}");
    pod["spec"]["containers"].as_array_mut().unwrap().push(sidecar);
    pod
}

pub fn pod_name(index: usize, replica: usize) -> String {
    format!("web-{index}-{}-{replica}", hash(REVISIONS))
}

pub fn add_pod(index: usize, replica: usize) {
    let mut pod = next_pod(index);
    pod["metadata"]["name"] = pod_name(index, replica).into();
    pod["spec"]["nodeName"] = node_name((index * REPLICAS + replica) / PODS_ON_A_NODE).into();
    create(&locate(index).0, pod);
}

pub fn variables(count: usize) -> Value {
    let variable = |index| json!({"name": format!("SETTING_NUMBER_{index}"), "value": format!("a-value-of-ordinary-length-{index}")});
    (0..count).map(variable).collect()
}

fn hash(revision: usize) -> String {
    format!("5d4f9c7b{revision:02}")
}

/// Uses a POST, which costs the API server half as much as an apply.
fn create(scope: &Scope, mut object: Value) -> Value {
    let kind = object["kind"].as_str().unwrap().to_owned();
    object["apiVersion"] = api_version(&kind).into();
    request("POST", &scope.path(&kind, ""), "application/json", &object).unwrap()
}
