//! Moves a release's stored objects out of a cluster and into another. `make lock-release` runs the capture.

mod capture;
pub mod etcd;
mod scenes;
mod time_shift;

use axum::Router;
use axum::routing::get;
use serde_json::{Value, json};

use crate::prometheus::{DAY, Past, Prometheus};
use crate::support::api::{CLUSTER, Scope, api_version, request};
use crate::support::await_true;
use crate::support::manifests::minimal_crd;
use crate::support::process::{Snug, install_crds};
use crate::support::stand_in::{StandIn, serve};

pub const TENANT: &str = "released";
pub const HOME: &str = "released-snug";

/// The annotation that records what the owner of a workload or an autoscaler wrote, so that a restore is not judged by
/// snug's own records.
pub const AS_WRITTEN: &str = "example.com/as-written";

const CLUSTER_KINDS: [&str; 5] = ["Namespace", "Node", "AutoscalingPolicy", "RecommendationPolicy", "MetricProfile"];
const HOME_KINDS: [&str; 3] = ["ConfigMap", "Secret", "Lease"];
const TENANT_KINDS: [&str; 13] = [
    "ServiceAccount",
    "ResourceQuota",
    "Pod",
    "ReplicaSet",
    "ControllerRevision",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "HorizontalPodAutoscaler",
    "ScaledObject",
    "Recommendation",
    "Sizing",
    "UsageHistory",
];

/// The certificate gets the longest lifetime, so the stored one is not due for renewal until it is over six years old.
pub fn start_snug(args: &[&str]) -> Snug {
    Snug::start(HOME, &[&["--cert-lifetime=3650d", "--shutdown-delay=0s", "--kubelet-insecure-tls"], args].concat())
}

fn install_kinds() {
    CLUSTER.apply(minimal_crd("ScaledObject", "scaledobjects"));
    install_crds();
    let scaled_objects = CLUSTER.path("ScaledObject", "");
    await_true(|| request("GET", &scaled_objects, "application/json", &Value::Null).is_ok());
}

/// Lists every object that snug stores or decides from, in the two namespaces and at cluster scope.
pub fn live_objects() -> Vec<Value> {
    let places = [("", &CLUSTER_KINDS[..]), (HOME, &HOME_KINDS), (TENANT, &TENANT_KINDS)];
    let mut objects = Vec::new();
    for (namespace, kind) in places.iter().flat_map(|(place, kinds)| kinds.iter().map(move |kind| (*place, *kind))) {
        for mut object in Scope(namespace.into()).list(kind) {
            // The items of a list do not name their kind.
            json_patch::merge(&mut object, &json!({"apiVersion": api_version(kind), "kind": kind}));
            let name = crate::name(&object);
            if name != "kube-root-ca.crt" && (kind != "Namespace" || [HOME, TENANT].contains(&name)) {
                objects.push(object);
            }
        }
    }
    objects
}

/// Starts a Prometheus with a day of usage for the workloads `measured`, which is a JVM, and `monitored`.
pub fn start_prometheus() -> Prometheus {
    let past = |app: &str| Past::new(TENANT, &format!("{app}-6d4b75cb6d-x2x4z"), 0..DAY, 1.0);
    let jvm = past("measured");
    let gauges = [
        (r#"jvm_memory_used_bytes{area="heap","#, 120),
        (r#"jvm_memory_committed_bytes{area="nonheap","#, 150),
        ("jvm_gc_live_data_size_bytes{", 100),
    ];
    let gauges = gauges.map(|(start, size)| (format!("{start}{}}}", jvm.labels), size)).into();
    Prometheus::start("127.0.0.1", &[Past { gauges, ..jvm }, past("monitored")], "{}", &[])
}

/// Gives the stored Node a kubelet on loopback, which reports no usage.
pub fn start_kubelet() -> StandIn {
    let kubelet = serve([127, 0, 0, 1], Router::new().route("/stats/summary", get(async || "{}")));
    let address = json!({"type": "InternalIP", "address": "127.0.0.1"});
    let status = json!({"addresses": [address], "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port}}});
    CLUSTER.patch("Node", "lab/status", json!({"status": status}));
    kubelet
}
