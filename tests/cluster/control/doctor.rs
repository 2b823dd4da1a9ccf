//! Tests each check of `snug doctor` on a cluster that is broken in the way that the check detects. The check `resize`
//! fails in `delivery::on_1_32`, and all checks pass in `delivery::console`.

use serde_json::{Value, json};

use super::{add_node, apply_from_chart, report_running, set_cluster_settings};
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{minimal_crd, workload, yaml};
use crate::support::process::{SNUG, Snug, free_port};
use crate::support::{await_eq, await_true, run};

/// Runs `snug doctor`, and returns each failed check with its message.
fn failures(scope: &Scope) -> Vec<String> {
    let (code, report) = scope.snug("doctor -o json");
    let mut checks: Vec<Value> = serde_json::from_value(yaml(&report)["checks"].take()).unwrap();
    checks.retain(|check| check["result"] == "failed");
    assert!(code == i32::from(!checks.is_empty()) && checks.iter().all(|check| check["fix"].is_string()), "{report}");
    checks
        .iter()
        .map(|check| format!("{}: {}", check["name"].as_str().unwrap(), check["message"].as_str().unwrap()))
        .collect()
}

#[track_caller]
fn await_failures(scope: &Scope, expected: &[(&str, &str)]) {
    let unexpected = || {
        let found = failures(scope);
        let is_alike = |(line, (name, part)): (&String, &(&str, &str))| line.starts_with(name) && line.contains(part);
        let is_expected = found.len() == expected.len() && found.iter().zip(expected).all(is_alike);
        if is_expected { None } else { Some(found) }
    };
    await_eq(unexpected, None);
}

#[test]
fn each_fault_fails_its_own_check_and_no_other() {
    add_node();
    CLUSTER.apply(minimal_crd("VerticalPodAutoscaler", "verticalpodautoscalers"));
    let (scope, nowhere) =
        (Scope::create("ailing", true), format!("--prometheus-url=http://127.0.0.1:{}", free_port()));
    let snug = Snug::start("ailing-snug", &[&nowhere]);
    apply_from_chart("ailing-snug", &["rbac", "deployments"]);
    await_failures(&scope, &[]);

    CLUSTER.patch("Namespace", "ailing", yaml("metadata: {labels: {snug.dev/enabled: 'True'}}"));
    set_cluster_settings(&scope, "limiterBurst: many");
    let kubectl = |command: &str| run("sh", &["-c", &format!("kubectl {command}"), SNUG]);
    kubectl("get clusterrole snug -o yaml | sed 's|pods/resize|pods/log|' | kubectl replace -f -");
    kubectl("get crd sizings.snug.dev -o yaml | sed 's| replicas:| older:|' | kubectl replace -f -");
    let faults = [
        ("crds", "lack fields"),
        ("rbac", "may not patch pods/resize"),
        ("settings", "limiterBurst"),
        ("namespaces", "\"True\""),
    ];
    await_failures(&scope, &faults);

    kubectl("delete clusterrole,clusterrolebinding,deployment snug -n ailing-snug");
    kubectl("delete crd metricprofiles.snug.dev");
    await_true(|| failures(&scope)[0] == "crds: these CRDs are missing: metricprofiles.snug.dev");
    run("sh", &["-c", r#""$0" crds | kubectl apply --server-side --force-conflicts -f -"#, SNUG]);
    set_cluster_settings(&scope, "");
    CLUSTER.patch("Namespace", "ailing", yaml("metadata: {labels: {snug.dev/enabled: 'true'}}"));
    scope.apply(workload("Deployment", "web"));
    report_running(&scope, &scope.await_pod("web"));
    let target = json!({"kind": "Deployment", "name": "web"});
    scope.apply(json!({"kind": "VerticalPodAutoscaler", "metadata": {"name": "web"}, "spec": {"targetRef": target}}));
    await_failures(&scope, &[("usage", "ailing/deployment/web"), ("autoscalers", "VerticalPodAutoscaler web")]);
    drop(snug);
    CLUSTER.delete("Namespace", "ailing");
}

#[test]
fn a_snug_that_has_stopped_has_no_leader_no_webhook_and_in_time_no_certificate() {
    let scope = Scope::create("deserted", true);
    let snug = Snug::start("deserted-snug", &["--cert-lifetime=15s"]);
    await_eq(|| snug.metric("snug_leader"), 1);
    drop(snug);
    await_failures(
        &scope,
        &[("webhook", "came back unchanged"), ("certificate", "expired"), ("leader", "no replica renews")],
    );
    CLUSTER.delete("MutatingWebhookConfiguration", "snug");
    await_failures(
        &scope,
        &[("webhook", "no MutatingWebhookConfiguration"), ("certificate", "caBundle"), ("leader", "")],
    );
}
