//! Tests snug beside the real HPA controller, with a CRD standing in for the metrics API.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{WITHOUT_RECOMMENDER, add_node, with_kubelet};
use crate::support::api::{CLUSTER, Scope, request};
use crate::support::during::during;
use crate::support::manifests::{annotated, merged, minimal_crd, recommendation, workload, yaml};
use crate::support::process::Snug;
use crate::support::{await_eq, await_true};
use crate::{cpu, name};

const HPA: &str = "HorizontalPodAutoscaler";

/// Starts three Pods that request 100m, under an HPA whose target of 40% is met when each uses 40m.
fn start(namespace: &str) -> (Scope, Snug) {
    add_node();
    let (scope, snug) =
        (Scope::create(namespace, true), Snug::start(&format!("{namespace}-snug"), &[WITHOUT_RECOMMENDER]));
    let web = annotated(workload("Deployment", "web"), "hpa.preserve-horizontal-scale-point: 'true'");
    scope.apply(merged(web, "spec: {replicas: 3}"));
    scope.apply(hpa());
    (scope, snug)
}

pub fn hpa() -> Value {
    yaml(
        "{kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web},
          maxReplicas: 6, metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 40}}}]}}",
    )
}

pub fn target(scope: &Scope) -> Value {
    scope.get(HPA, "web")["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"].clone()
}

#[test]
fn halving_a_request_under_constant_load_leaves_the_replicas_as_they_are() {
    CLUSTER.apply(minimal_crd("PodMetrics", "pods"));
    let (scope, _snug) = start("loaded");
    let replicas = || scope.get("Deployment", "web")["spec"]["replicas"].clone();
    let measured =
        || scope.get(HPA, "web")["status"]["currentMetrics"][0]["resource"]["current"]["averageUtilization"].clone();
    with_kubelet(&scope, || {
        for pod in scope.await_ready_pods(3) {
            scope.patch("Pod", &format!("{}/status", name(&pod)), yaml("status: {startTime: '2020-01-01T00:00:00Z'}"));
            let (metadata, usage) =
                (json!({"name": name(&pod), "labels": {"app": "web"}}), yaml("[{name: app, usage: {cpu: 40m}}]"));
            let metrics = json!({"kind": "PodMetrics", "metadata": metadata, "timestamp": Timestamp::now(), "window": "15s", "containers": usage});
            await_true(|| scope.try_apply(metrics.clone()).is_ok());
        }
        await_eq(measured, 40);
        during(
            50,
            || assert_eq!(replicas(), 3),
            || {
                scope.apply(recommendation("Deployment", "web", "cpu: 50m"));
                await_eq(measured, 80);
                assert_eq!((target(&scope), replicas()), (80.into(), 3.into()));
                scope.assert_snug("restore deployment/web --wait", 0, "Restored");
                await_eq(|| [measured(), target(&scope)], [40, 40]);
            },
        );

        // Repeats the decrease with the HPA ignored. The scale-up proves that the HPA controller was active all along.
        scope.patch("Deployment", "web", annotated(json!({}), "hpa.ignore: 'true'"));
        scope.assert_snug("resume deployment/web", 0, "");
        await_true(|| replicas().as_u64().is_some_and(|count| count > 3));
    });
    CLUSTER.delete("Namespace", "loaded");
    CLUSTER.delete("CustomResourceDefinition", "pods.metrics.k8s.io");
}

#[test]
fn a_shrunk_service_serves_a_tenfold_load_with_the_replicas_that_its_template_needs() {
    CLUSTER.apply(minimal_crd("PodMetrics", "pods"));
    add_node();
    let (scope, _snug) = (Scope::create("shrunk", true), Snug::start("shrunk-snug", &[WITHOUT_RECOMMENDER]));
    let web = annotated(workload("Deployment", "web"), "hpa.shrink-at-min-replicas: 'true'");
    scope.apply(merged(web, "spec: {replicas: 2}"));
    let behavior = "behavior: {scaleDown: {stabilizationWindowSeconds: 0}}";
    let written = scope.apply(merged(hpa(), &format!("spec: {{minReplicas: 2, maxReplicas: 8, {behavior}}}")));
    let millicores = AtomicUsize::new(20);
    let share_the_load = || {
        let pods = scope.ready_pods();
        for pod in &pods {
            let path = scope.path("Pod", &format!("{}/status", name(pod)));
            let started = json!({"status": {"startTime": "2020-01-01T00:00:00Z"}});
            // A Pod may be gone by now, and the metrics' CRD not served yet.
            _ = request("PATCH", &path, "application/merge-patch+json", &started);
            let usage =
                json!([{"name": "app", "usage": {"cpu": format!("{}m", millicores.load(Relaxed) / pods.len())}}]);
            let metadata = json!({"name": name(pod), "labels": {"app": "web"}});
            _ = scope.try_apply(json!({"kind": "PodMetrics", "metadata": metadata, "timestamp": Timestamp::now(), "window": "15s", "containers": usage}));
        }
    };
    let requests = || scope.ready_pods().iter().map(cpu).collect::<Vec<_>>();
    let measured =
        || scope.get(HPA, "web")["status"]["currentMetrics"][0]["resource"]["current"]["averageUtilization"].clone();
    with_kubelet(&scope, || {
        during(500, share_the_load, || {
            scope.apply(recommendation("Deployment", "web", "cpu: 11m"));
            await_eq(measured, 34);
            assert_eq!(requests(), ["29m"; 2]);

            millicores.store(200, Relaxed);
            await_eq(|| (requests(), measured()), (vec![json!("100m"); 5], json!(40)));
        })
    });
    assert_eq!(scope.get(HPA, "web")["spec"], written["spec"]);
    CLUSTER.delete("Namespace", "shrunk");
    CLUSTER.delete("CustomResourceDefinition", "pods.metrics.k8s.io");
}

#[test]
fn a_target_that_is_put_back_again_and_again_is_given_up() {
    let (scope, _snug) = start("reverted");
    with_kubelet(&scope, || {
        scope.apply(recommendation("Deployment", "web", "cpu: 50m"));
        during(500, || _ = scope.apply(hpa()), || scope.await_event("HPATargetReverted"));
        assert_eq!(scope.get("Sizing", "deployment-web")["status"]["scalerMoves"][0]["count"], 4);
        await_eq(|| scope.await_pods("web", 3).iter().map(cpu).collect::<Vec<_>>(), ["100m"; 3]);
        await_eq(|| target(&scope), 40);
        scope.assert_snug("apply deployment/web --wait", 0, "AtTarget");
        await_eq(|| target(&scope), 80);
    });
    scope.delete("Deployment", "web");
    await_eq(|| target(&scope), 40);
}
