//! Tests snug beside someone who changes, undoes or crowds out its writes.

use serde_json::{Value, json};

use super::{injector, set_cluster_settings, set_up, with_kubelet};
use crate::support::api::Scope;
use crate::support::manifests::{merged, recommendation, workload, yaml};
use crate::support::{await_eq, await_true, run};
use crate::{cpu, name, resources};

fn ready_message(scope: &Scope) -> String {
    let conditions = scope.get("Sizing", "deployment-web")["status"]["conditions"].clone();
    let ready = conditions.as_array().into_iter().flatten().find(|condition| condition["type"] == "Ready");
    ready.and_then(|ready| ready["message"].as_str()).unwrap_or_default().into()
}

fn resize_as(manager: &str, scope: &Scope, pod: &Value, cpu: &str) {
    let patch = json!({"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]}}).to_string();
    let flags = ["--subresource=resize", "--field-manager", manager, "--patch", &patch];
    run("kubectl", &[&["patch", "pod", name(pod), "--namespace", &scope.0], &flags[..]].concat());
}

#[test]
fn a_webhook_that_pins_resizes_gets_few_of_them_and_is_named() {
    let (scope, _snug) = set_up("pinned");
    let pin = json!({"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "100m"});
    let _webhook = injector::start_for(&scope, "{resources: [pods/resize], operations: [UPDATE]}", pin, "Never");
    scope.apply(workload("Deployment", "web"));
    with_kubelet(&scope, || {
        let pod = scope.await_ready_pods(1).remove(0);
        scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
        let record = || scope.get("Pod", name(&pod))["metadata"]["annotations"]["snug.dev/original-resources"].clone();
        await_true(|| record().as_str().is_some_and(|record| record.contains(r#""count":2"#)));
        scope.await_state("deployment-web", "Overwritten");
        assert!(ready_message(&scope).contains("admission webhook on pods/resize"));
        assert!(scope.events("Resizing").len() <= 4);
    });
}

#[test]
fn a_persons_resize_is_kept_until_apply_and_a_controllers_undoing_is_named() {
    let (scope, _snug) = set_up("by-hand");
    scope.apply(workload("Deployment", "web"));
    with_kubelet(&scope, || {
        let pod = scope.await_ready_pods(1).remove(0);
        let request = || cpu(&scope.get("Pod", name(&pod)));
        scope.apply(recommendation("Deployment", "web", "{cpu: 250m, memory: 100Mi}"));
        scope.await_event("Resized");

        resize_as("kubectl-patch", &scope, &pod, "2");
        scope.await_state("deployment-web", "ResizedByHand");
        scope.await_event("ResizedByHand");
        scope.assert_snug("restore deployment/web --wait", 1, "ResizedByHand");
        assert_eq!(resources(&scope.get("Pod", name(&pod)))["requests"], yaml("{cpu: '2', memory: 64Mi}"));
        scope.assert_snug("resume deployment/web --wait", 0, "resumed");
        scope.assert_snug("apply deployment/web --wait", 0, "");
        assert_eq!(request(), "250m");

        resize_as("enforcer", &scope, &pod, "100m");
        scope.await_state("deployment-web", "Overwritten");
        assert!(ready_message(&scope).contains("enforcer has undone its resize"));
        assert_eq!(request(), "100m");
        let undone = jiff::Timestamp::now().as_second();
        await_true(|| jiff::Timestamp::now().as_second() > undone);
        scope.assert_snug("restore deployment/web --wait --timeout 60s", 0, "Restored");
    });
}

#[test]
fn a_restore_does_not_wait_behind_routine_resizes() {
    Scope::create("rationed-snug", false);
    // Watches of different kinds keep no order, so the rate is set before snug starts. A new leader has no token.
    set_cluster_settings(
        &Scope("rationed".into()),
        "{resizeLimiterQuotaPerWindow: 1, resizeLimiterWindowSeconds: 3600}",
    );
    let (scope, _snug) = set_up("rationed");
    scope.apply(merged(workload("Deployment", "web"), "spec: {replicas: 0}"));
    scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
    scope.apply(workload("Deployment", "busy"));
    await_eq(|| scope.reason("Sizing", "deployment-web", "TargetApproved"), "Approved");
    scope.patch("Deployment", "web", json!({"spec": {"replicas": 1}}));
    with_kubelet(&scope, || {
        scope.await_ready_pods(2);
        assert_eq!(cpu(&scope.await_pod("web")), "250m");
        scope.apply(recommendation("Deployment", "busy", "cpu: 250m"));
        scope.await_state("deployment-busy", "RateLimited");
        scope.assert_snug("restore deployment/web --wait --timeout 60s", 0, "Restored");
        await_eq(|| scope.reason("Sizing", "deployment-busy", "Ready"), "RateLimited");
    });
}
