//! The cluster's objects. No controller runs, so this writes what they would.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::kubelets::node_name;
use crate::support::api::{CLUSTER, Scope, api_version, request};
use crate::support::await_within;
use crate::support::manifests::{annotated, container, merged, owned_by, pod_of, workload, yaml};
use crate::{Bench, SETTLE_TIMEOUT, history};

const IN_A_NAMESPACE: usize = 50;
const PODS_ON_A_NODE: usize = 100;
const REVISIONS: usize = 3;
pub const REPLICAS: usize = 3;
pub const DAEMON_SETS: [&str; 3] = ["agent-0", "agent-1", "agent-2"];
/// The namespace of the DaemonSets and of the grouped Jobs.
pub const PLATFORM: &str = "platform";
/// A namespace with one Deployment, which changes only when the benchmark changes it.
pub const QUIET: &str = "quiet";

/// How a namespace is set up. One in ten is left to recommend, and another has startup boosts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Sized,
    NoTarget,
    Boosted,
}

impl Mode {
    pub fn for_workload(index: usize) -> Self {
        match index / IN_A_NAMESPACE % 10 {
            8 => Self::NoTarget,
            9 => Self::Boosted,
            _ => Self::Sized,
        }
    }
}

pub fn count() -> usize {
    let namespaces = CLUSTER.list("Namespace").into_iter();
    namespaces.filter(|namespace| namespace["metadata"]["name"].as_str().unwrap().starts_with("bench-")).count()
        * IN_A_NAMESPACE
}

/// Returns a workload's namespace and name.
pub fn locate(index: usize) -> (Scope, String) {
    (Scope(format!("bench-{}", index / IN_A_NAMESPACE)), format!("web-{index}"))
}

/// The Pods come last, so that the webhook sizes them from snug's own recommendations. The guard is on from
/// then, since a workload with no Pods has no canary. The webhook runs alone while they are created, which spares the
/// API server a write of the Sizing for each.
pub fn grow(bench: &mut Bench, size: usize) {
    let new = std::mem::replace(&mut bench.workloads, size)..size;
    if new.is_empty() {
        return;
    }
    // Starting snug once installs the CRDs.
    drop(bench.start(&["--roles=webhook"]));
    Scope::create("snug-system", false);
    let nodes = new.start * REPLICAS / PODS_ON_A_NODE..size * REPLICAS / PODS_ON_A_NODE;
    bench.kubelets.register(nodes.end);
    let firsts = || new.clone().step_by(IN_A_NAMESPACE);
    firsts().for_each(|index| add_namespace(&locate(index).0, Mode::for_workload(index)));
    if new.start == 0 {
        add_platform();
    }
    in_parallel(new.clone(), |index| {
        let (scope, name) = locate(index);
        add_deployment(&scope, &name);
        create(&scope, history::replayed("Deployment", &name, index));
        if index % 10 == 9 {
            add_autoscaler(&scope, &name);
        }
    });
    let snug = bench.start(&[]);
    for index in firsts().filter(|&index| Mode::for_workload(index) != Mode::NoTarget) {
        let has_target = |sizing: &&Value| sizing["status"]["target"].is_object();
        let count = || locate(index).0.list("Sizing").iter().filter(has_target).count();
        await_within(SETTLE_TIMEOUT, count, IN_A_NAMESPACE);
    }
    drop(snug);
    let webhook = bench.start(&["--roles=webhook"]);
    in_parallel(new.clone(), |index| (0..REPLICAS).for_each(|replica| add_pod(index, replica)));
    in_parallel(nodes.clone(), |node| add_daemons(&node_name(node)));
    for name in DAEMON_SETS {
        let counts = [
            "desiredNumberScheduled",
            "currentNumberScheduled",
            "updatedNumberScheduled",
            "numberReady",
            "numberAvailable",
        ];
        let status: Value =
            counts.map(|count| (count, nodes.end)).into_iter().chain([("observedGeneration", 1)]).collect();
        Scope(PLATFORM.into()).patch("DaemonSet", &format!("{name}/status"), json!({"status": status}));
    }
    firsts()
        .for_each(|index| _ = CLUSTER.patch("Namespace", &locate(index).0.0, annotated(json!({}), "guard.soak: null")));
    drop(webhook);
    bench.await_caught_up(&bench.start(&[]));
}

pub fn in_parallel(indices: Range<usize>, work: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(indices.start);
    let share = || std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|index| indices.contains(index));
    std::thread::scope(|threads| (0..8).for_each(|_| _ = threads.spawn(|| share().for_each(&work))));
}

fn add_namespace(scope: &Scope, mode: Mode) {
    Scope::create(&scope.0, true);
    let settings = match mode {
        Mode::Sized => "auto-deploy: 'true', reliability.oom.memory-bump-up.enabled: 'true'",
        Mode::NoTarget => "auto-deploy: 'false'",
        Mode::Boosted => "auto-deploy: 'true', startup-boost.enabled: 'true', startup-boost.cpu.multiplier: '2'",
    };
    CLUSTER.patch("Namespace", &scope.0, annotated(json!({}), &format!("{settings}, guard.soak: 0s")));
    scope.apply(yaml("{kind: LimitRange, metadata: {name: range}, spec: {limits: [{type: Container, min: {cpu: 10m}, max: {memory: 8Gi}}]}}"));
    let hard = "hard: {cpu: 10000, memory: 40Ti}";
    scope.apply(yaml(&format!("{{kind: ResourceQuota, metadata: {{name: quota}}, spec: {{{hard}}}}}")));
    scope.patch("ResourceQuota", "quota/status", yaml(&format!("status: {{{hard}, used: {{cpu: 0, memory: 0}}}}")));
}

fn add_platform() {
    let [platform, quiet] = [PLATFORM, QUIET].map(|name| Scope(name.into()));
    [&platform, &quiet].into_iter().for_each(|scope| add_namespace(scope, Mode::Sized));
    CLUSTER.patch("Namespace", PLATFORM, annotated(json!({}), "group-by: app"));
    for (index, name) in DAEMON_SETS.into_iter().enumerate() {
        create(&platform, with_no_settings("DaemonSet", name));
        create(&platform, history::replayed("DaemonSet", name, index));
    }
    add_deployment(&quiet, QUIET);
    let owner = quiet.get("ReplicaSet", &format!("{QUIET}-{}", hash(REVISIONS)));
    (0..REPLICAS).for_each(|replica| start_pod(&quiet, &owner, &format!("{QUIET}-{replica}"), &node_name(replica)));
}

pub fn with_no_settings(kind: &str, name: &str) -> Value {
    let mut object = merged(workload(kind, name), "metadata: {annotations: null}");
    let resources = "{requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 2Gi}}";
    object["spec"]["template"]["spec"]["containers"][0] = container("app", resources);
    object
}

fn add_autoscaler(scope: &Scope, name: &str) {
    let cpu = "{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}";
    let target = format!("{{apiVersion: apps/v1, kind: Deployment, name: {name}}}");
    let spec = format!("{{scaleTargetRef: {target}, minReplicas: 3, maxReplicas: 10, metrics: [{cpu}]}}");
    create(scope, yaml(&format!("{{kind: HorizontalPodAutoscaler, metadata: {{name: {name}}}, spec: {spec}}}")));
}

pub fn add_daemons(node: &str) {
    let platform = Scope(PLATFORM.into());
    for name in DAEMON_SETS {
        start_pod(&platform, &platform.get("DaemonSet", name), &format!("{name}-{node}"), node);
    }
}

pub fn start_pod(scope: &Scope, owner: &Value, name: &str, node: &str) {
    create(scope, merged(pod_of(owner), &format!("{{metadata: {{name: {name}}}, spec: {{nodeName: {node}}}}}")));
}

fn add_deployment(scope: &Scope, name: &str) {
    let mut deployment = merged(with_no_settings("Deployment", name), TYPICAL_FIELDS);
    deployment["spec"]["template"]["spec"]["containers"][0]["env"] = variables(10);
    let deployment = create(scope, deployment);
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
        create(scope, json!({"kind": "ReplicaSet", "metadata": metadata, "spec": spec}));
    }
}

const TYPICAL_FIELDS: &str = "
metadata: {labels: {team: shop, tier: web}, annotations: {deployment.kubernetes.io/revision: '3'}}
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
pub fn create(scope: &Scope, mut object: Value) -> Value {
    let kind = object["kind"].as_str().unwrap().to_owned();
    object["apiVersion"] = api_version(&kind).into();
    request("POST", &scope.path(&kind, ""), "application/json", &object).unwrap()
}
