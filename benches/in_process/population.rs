//! The cluster's objects: Deployments in namespaces of 50, and three DaemonSets on every node.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::api::recommendation::computed_name;
use crate::api_server::{ApiServer, key, report};
use crate::formats::kubernetes::pod::PodSpec;
use crate::formats::kubernetes::{Object, parse};
use crate::index::ObjectKey;
use crate::model::resources::Amounts;
use crate::model::workload::{WorkloadKind, WorkloadRef};
use crate::recommendations::Recommendations;
use crate::reconcile::admission::{Arrival, Verdict, admit};

pub const DAEMON_SETS: usize = 3;
pub const IN_A_NAMESPACE: usize = 50;
pub const CI: &str = "ci";
const HASH: &str = "5d4f9c7b01";

pub struct Population {
    pub workloads: usize,
    pub nodes: usize,
    pub recommendations: Recommendations,
}

/// The first few workloads are the DaemonSets.
pub fn locate(index: usize) -> (&'static str, ObjectKey) {
    let kind = if index < DAEMON_SETS { "DaemonSet" } else { "Deployment" };
    (kind, key(&format!("bench-{}", index / IN_A_NAMESPACE), &format!("web-{index}")))
}

pub fn pod_key(index: usize, replica: usize) -> ObjectKey {
    key(&locate(index).1.namespace, &format!("web-{index}-{HASH}-{replica}"))
}

/// With the DaemonSets' Pods, this makes three Pods for each workload.
fn replicas(index: usize) -> usize {
    if index % 10 < 7 { 3 } else { 2 }
}

pub fn owned_by(owner: &Value) -> Value {
    let (version, kind, metadata) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]);
    json!([{"apiVersion": version, "kind": kind, "name": metadata["name"], "uid": metadata["uid"], "controller": true}])
}

pub fn template(app: &str) -> Value {
    let resources = json!({"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"memory": "2Gi"}});
    let container = json!({"name": "app", "image": "shop/web:1", "resources": resources});
    json!({"metadata": {"labels": {"app": app, "team": "shop"}}, "spec": {"containers": [container]}})
}

impl Population {
    pub fn new(workloads: usize) -> Self {
        Self { workloads, nodes: workloads / 10, recommendations: Recommendations::new() }
    }

    /// Pods come once their workloads have targets, with no canary, so that they start at their size.
    pub async fn fill(&self, server: &ApiServer) {
        let namespaces = || (0..self.workloads).step_by(IN_A_NAMESPACE).map(|index| locate(index).1.namespace);
        (0..self.nodes).for_each(|node| add_node(server, node));
        namespaces().chain([CI.into()]).for_each(|namespace| add_namespace(server, &namespace));
        let grouped = json!({"metadata": {"annotations": {"snug.dev/group-by": "app"}}});
        server.merge("Namespace", &key("", CI), &grouped);
        (0..self.workloads).for_each(|index| self.add_workload(server, index));
        settle(server).await;
        for index in DAEMON_SETS..self.workloads {
            let owner = server.get("ReplicaSet", &replica_set_key(index)).unwrap();
            for replica in 0..replicas(index) {
                add_pod(server, &pod_key(index, replica), &owner, (index * 3 + replica) * 7 % self.nodes);
            }
        }
        (0..self.nodes).for_each(|node| add_daemons(server, node));
        settle(server).await;
        let guarded = json!({"metadata": {"annotations": {"snug.dev/guard.soak": null}}});
        namespaces().for_each(|namespace| _ = server.merge("Namespace", &key("", &namespace), &guarded));
        settle(server).await;
    }

    fn add_workload(&self, server: &ApiServer, index: usize) {
        let (kind, key) = locate(index);
        let count = if kind == "DaemonSet" { self.nodes } else { replicas(index) };
        let spec =
            json!({"replicas": count, "selector": {"matchLabels": {"app": key.name}}, "template": template(&key.name)});
        let counts = if kind == "DaemonSet" {
            ["desiredNumberScheduled", "updatedNumberScheduled", "numberReady", "numberAvailable"]
        } else {
            ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"]
        };
        let status: Value = counts.map(|name| (name, count)).into_iter().chain([("observedGeneration", 1)]).collect();
        let workload = server.merge(kind, &key, &json!({"spec": spec, "status": status}));
        if kind == "Deployment" {
            let replica_set = json!({"metadata": {"ownerReferences": owned_by(&workload)}, "spec": spec});
            server.merge("ReplicaSet", &replica_set_key(index), &replica_set);
        }
        if index % 10 == 9 {
            let cpu = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}}});
            let target = json!({"apiVersion": "apps/v1", "kind": kind, "name": key.name});
            let spec = json!({"scaleTargetRef": target, "minReplicas": count, "maxReplicas": 10, "metrics": [cpu]});
            server.merge("HorizontalPodAutoscaler", &key, &json!({"spec": spec}));
        }
        recommend(server, index, self.recommendations.get(index, 0));
    }
}

/// Waits until a whole minute passes with no write.
async fn settle(server: &ApiServer) {
    let mut before = None;
    while before.replace(server.version()) != Some(server.version()) {
        sleep(Duration::from_mins(1)).await;
    }
}

fn replica_set_key(index: usize) -> ObjectKey {
    key(&locate(index).1.namespace, &format!("web-{index}-{HASH}"))
}

fn add_namespace(server: &ApiServer, name: &str) {
    let annotations = json!({
        "snug.dev/auto-deploy": "true", "snug.dev/guard.soak": "0s", "snug.dev/reliability.oom.memory-bump-up.enabled": "true",
    });
    let metadata = json!({"labels": {"snug.dev/enabled": "true"}, "annotations": annotations});
    server.merge("Namespace", &key("", name), &json!({"metadata": metadata}));
    let hard = json!({"cpu": "100000", "memory": "400Ti"});
    let quota = json!({"spec": {"hard": hard}, "status": {"hard": hard, "used": {"cpu": "0", "memory": "0"}}});
    server.merge("ResourceQuota", &key(name, "quota"), &quota);
}

pub fn add_node(server: &ApiServer, number: usize) {
    let name = format!("node-{number}");
    let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"});
    let status = json!({"allocatable": {"cpu": "128", "memory": "512Gi"}});
    server.merge("Node", &key("", &name), &json!({"metadata": {"labels": labels}, "spec": {}, "status": status}));
}

pub fn add_daemons(server: &ApiServer, node: usize) {
    for index in 0..DAEMON_SETS {
        add_pod(server, &pod_key(index, node), &server.get("DaemonSet", &locate(index).1).unwrap(), node);
    }
}

/// Writes a Recommendation as snug's own recommender does.
pub fn recommend(server: &ApiServer, index: usize, requests: Amounts) {
    let (kind, workload) = locate(index);
    let name = computed_name(&WorkloadRef { kind: WorkloadKind::named("apps/v1", kind), name: workload.name.clone() });
    let spec = json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": kind, "name": workload.name},
        "containers": [{"name": "app", "requests": requests}],
        "observed": {"from": server.time() - SignedDuration::from_hours(240), "until": server.time()},
    });
    let metadata = json!({"ownerReferences": owned_by(&server.get(kind, &workload).unwrap())});
    server.merge("Recommendation", &key(&workload.namespace, &name), &json!({"metadata": metadata, "spec": spec}));
}

/// Admits a Pod with an injected sidecar, and starts it.
pub fn add_pod(server: &ApiServer, key: &ObjectKey, owner: &Value, node: usize) {
    let mut pod = owner["spec"]["template"].clone();
    pod["metadata"]["ownerReferences"] = owned_by(owner);
    let sidecar = json!({"name": "proxy", "resources": {"requests": {"cpu": "100m", "memory": "32Mi"}}});
    pod["spec"]["containers"].as_array_mut().unwrap().push(sidecar);
    let node = format!("node-{node}");
    if owner["kind"] == "DaemonSet" {
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        pod["spec"]["affinity"] =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    }
    let json = pod.to_string();
    let Object { metadata, spec, .. } = parse::<Object<'_, PodSpec<'_>>>(&json).unwrap();
    let arrival = Arrival { namespace: &key.namespace, metadata: &metadata, pod: &spec.unwrap().to_pod() };
    let now = server.time();
    if let Verdict::Change { pod: sized, records, .. } = admit(&server.store.index(), &arrival, None, now) {
        pod["spec"]["containers"][0]["resources"] = json!(sized.sizes().get("app"));
        pod["metadata"]["annotations"] = json!(BTreeMap::from_iter(records));
    }
    pod["spec"]["nodeName"] = node.into();
    let statuses = ["app", "proxy"]
        .map(|name| json!({"name": name, "ready": true, "restartCount": 0, "state": {"running": {"startedAt": now}}}));
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": now});
    pod["status"] = json!({"phase": "Running", "startTime": now, "conditions": [ready], "containerStatuses": statuses});
    report(&mut pod);
    server.merge("Pod", key, &pod);
}
