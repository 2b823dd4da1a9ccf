//! Tests that what the commands and the console show is what the Pods have.

use serde_json::{Value, json};

use super::{set_up, with_kubelet};
use crate::cpu;
use crate::support::api::{CLUSTER, Scope};
use crate::support::await_eq;
use crate::support::console::Console;
use crate::support::manifests::{merged, recommendation, workload, yaml};

const PAGE: &str = "/workloads/figures/deployment/web";

/// Waits until the Pods have these CPU requests, and every view shows their mean or their sum.
fn await_figures(scope: &Scope, console: &Console, expected: [u32; 2]) {
    let of_pods = || {
        let mut all: Vec<String> = scope.list("Pod").iter().map(|pod| cpu(pod).as_str().unwrap().into()).collect();
        all.sort();
        all
    };
    await_eq(of_pods, expected.map(|request| format!("{request}m")).to_vec());
    let sum = expected[0] + expected[1];
    let of_status = || {
        let status: Value = serde_json::from_str(&scope.snug("status -o json").1).unwrap();
        status["workloads"][0]["requests"]["requested"]["cpu"].clone()
    };
    await_eq(of_status, json!(format!("{}m", sum / 2)));
    let shown = [
        ("/", format!(r#"Requested by the Pods now</dt><dd class="num">{sum}m<"#)),
        ("/workloads", format!(r#"data-label="CPU">{sum}m<"#)),
        (PAGE, format!("Request <strong>{}m<", sum / 2)),
        (PAGE, format!("Pod asks for {}m of CPU", sum / 2)),
    ];
    for (path, part) in shown {
        await_eq(|| Some(console.fetch(path, &[]).1).filter(|page| !page.contains(&part)), None);
    }
}

#[test]
fn every_view_has_the_pods_own_requests_in_a_soak_a_pause_the_switch_and_without_a_policy() {
    let ((scope, snug), home) = (set_up("figures"), Scope("figures-snug".into()));
    let policy = yaml(
        "{apiVersion: snug.dev/v1, kind: AutoscalingPolicy, metadata: {name: figures}, spec: {onPolicyRemoval: 'off', \
         targetRefs: [{apiVersion: apps/v1, kind: Deployment, namespace: figures}], updateSchedule: [{name: always, mode: inplace}]}}",
    );
    CLUSTER.apply(policy);
    let soak = |length: &str| json!({"metadata": {"annotations": {"snug.dev/guard.soak": length}}});
    scope.apply(merged(workload("Deployment", "web"), "{metadata: {annotations: null}, spec: {replicas: 2}}"));
    scope.patch("Deployment", "web", soak("1h"));
    let console = Console::start(&["-n", "figures"]);
    with_kubelet(&scope, || {
        scope.await_ready_pods(2);
        scope.apply(recommendation("Deployment", "web", "cpu: 200m"));
        await_figures(&scope, &console, [200, 200]);
        scope.apply(recommendation("Deployment", "web", "cpu: 120m"));
        await_figures(&scope, &console, [120, 200]);
        scope.assert_snug("explain deployment/web", 0, "snug is trying 120m of CPU");
        scope.patch("Deployment", "web", soak("0"));
        await_figures(&scope, &console, [120, 120]);

        scope.assert_snug("pause deployment/web --wait", 0, "paused");
        await_figures(&scope, &console, [120, 120]);
        scope.assert_snug("resume deployment/web --wait", 0, "resumed");
        home.assert_snug("off", 0, "snug is off");
        scope.await_state("deployment-web", "SwitchedOff");
        await_figures(&scope, &console, [120, 120]);
        home.assert_snug("on", 0, "snug is on");
        scope.await_state("deployment-web", "AtTarget");
        CLUSTER.delete("AutoscalingPolicy", "figures");
        await_eq(|| scope.get("Sizing", "deployment-web")["status"]["policy"].clone(), Value::Null);
        await_figures(&scope, &console, [120, 120]);
    });

    drop(snug);
    home.patch("Lease", "snug-applier", json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}));
    scope.assert_snug("explain deployment/web", 0, "snug is not running");
    for path in ["/", "/workloads", "/oom-kills", "/policies", PAGE, &format!("{PAGE}/pause")] {
        await_eq(|| console.fetch(path, &[]).1.contains("snug is not running"), true);
    }
    let origin = format!("Origin: {}", console.url);
    let (_, answer) = console.fetch(&format!("{PAGE}/pause"), &["--data", "seen=0", "--header", &origin]);
    assert!(answer.contains("snug carries it out when it runs again"), "{answer}");
}
