//! Tests on the control plane alone, with snug running outside it. The tests stand in for the kubelet.

mod admission;
mod alerts;
mod applier;
mod bounds;
mod certificates;
mod commands;
mod disruptions;
mod docs;
mod doctor;
mod estate;
mod export;
mod guard;
mod helm;
mod helpers;
mod horizontal;
mod increases;
pub mod injector;
mod leadership;
mod mcp;
mod monitoring;
mod networks;
mod off;
mod openshift;
mod packing;
mod policies;
mod recommender;
mod reliability;
mod report;
mod samples;
mod server;
mod sources;
mod stores;
mod switches;
mod tenants;
mod unknown;
mod update;
mod upgrade;
mod upgrade_surface;
mod validity;

use serde_json::{Value, json};

use crate::support::api::{CLUSTER, Scope, request};
use crate::support::await_true;
use crate::support::during::during;
use crate::support::manifests::{recommendation_policy, yaml};
use crate::support::process::Snug;
use crate::{name, resources};

const WITHOUT_RECOMMENDER: &str = "--roles=webhook,applier";

/// Creates a namespace with snug enabled, and starts a snug for it.
fn set_up(namespace: &str) -> (Scope, Snug) {
    add_node();
    (Scope::create(namespace, true), Snug::start(&format!("{namespace}-snug"), &[]))
}

pub fn add_node() {
    CLUSTER.apply(yaml("{kind: Node, metadata: {name: made-up}}"));
    CLUSTER.patch("Node", "made-up", json!({"spec": {"taints": null}}));
    let status = "status: {allocatable: {cpu: 64, memory: 256Gi, pods: 1000}, addresses: [{type: InternalIP, address: 127.0.0.1}]}";
    CLUSTER.patch("Node", "made-up/status", yaml(status));
}

/// Reports the Pod as running with the resources in its spec, as a kubelet would.
fn report_running(scope: &Scope, pod: &Value) -> Value {
    await_true(|| scope.get("Pod", name(pod))["spec"]["nodeName"].is_string());
    scope.patch("Pod", &format!("{}/status", name(pod)), running_status(&scope.get("Pod", name(pod))))
}

/// Runs the test while another thread plays a kubelet that starts and resizes every Pod at once.
pub fn with_kubelet<T>(scope: &Scope, test: impl FnOnce() -> T) -> T {
    let report = || {
        for pod in scope.list("Pod").iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
            if pod["status"]["containerStatuses"][0]["resources"] != resources(pod) {
                let path = scope.path("Pod", &format!("{}/status", name(pod)));
                // Ignores an error, because the Pod may have been deleted since the list.
                let _ = request("PATCH", &path, "application/merge-patch+json", &running_status(pod));
            }
        }
    };
    during(25, report, test)
}

/// Has every workload reconciled, by a change of a RecommendationPolicy that none of them names.
fn reconcile_everything(snug: &Snug, round: u32) {
    let (reconciles, workloads) = (snug.metric("snug_reconciles_total"), CLUSTER.list("Sizing").len() as u64);
    CLUSTER.apply(recommendation_policy("requeues-all", &format!("evaluationPeriod: {}m", round + 1)));
    await_true(|| snug.metric("snug_reconciles_total") >= reconciles + workloads);
}

/// Applies some of the chart's templates, for a release in this namespace.
fn apply_from_chart(namespace: &str, templates: &[&str]) {
    let shown: String = templates.iter().map(|name| format!(" --show-only templates/{name}.yaml")).collect();
    let script = format!(
        "helm template snug manifests/chart -n {namespace} --set replicas=0{shown} | kubectl apply --server-side -f -"
    );
    crate::support::run("bash", &["-o", "pipefail", "-c", &script]);
}

fn set_cluster_settings(scope: &Scope, settings: &str) {
    let defaults =
        json!({"kind": "ConfigMap", "metadata": {"name": "cluster-defaults"}, "data": {"settings.yaml": settings}});
    Scope(format!("{}-snug", scope.0)).apply(defaults);
}

fn running_status(pod: &Value) -> Value {
    let resources = resources(pod);
    let container = json!({
        "name": "app", "image": "lab/busybox:1", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}},
        "resources": resources, "allocatedResources": resources["requests"],
    });
    let mut status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [container]});
    // A real kubelet sets `observedGeneration`, and snug distrusts the Pod's status while that field lags.
    if pod["status"]["observedGeneration"].is_number() {
        status["observedGeneration"] = pod["metadata"]["generation"].clone();
    }
    json!({"status": status})
}

impl Snug {
    pub fn signal(&self, signal: &str) {
        crate::support::run("sh", &["-c", &format!("kill -{signal} {}", self.child.id())]);
    }
}
