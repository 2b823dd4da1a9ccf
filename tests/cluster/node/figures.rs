//! Tests that what the commands and the console show is what the Pods have, on a Helm install.

use serde_json::{Value, json};

use super::{CHART, HOME, Release, Tenant};
use crate::support::api::{CLUSTER, Scope};
use crate::support::console::Console;
use crate::support::manifests::{annotated, container, merged, recommendation, workload, yaml};
use crate::support::{await_eq, run};
use crate::{cpu, resources};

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
    let _release = Release::install(CHART, &["replicas=1"]);
    let (tenant, home) = (Tenant::create("figures"), Scope(HOME.into()));
    let scope = &tenant.0;
    let policy = yaml(
        "{apiVersion: snug.dev/v1, kind: AutoscalingPolicy, metadata: {name: figures}, spec: {onPolicyRemoval: 'off', \
         targetRefs: [{apiVersion: apps/v1, kind: Deployment, namespace: figures}], updateSchedule: [{name: always, mode: inplace}]}}",
    );
    CLUSTER.apply(policy);
    let soak = |length: &str| json!({"metadata": {"annotations": {"snug.dev/guard.soak": length}}});
    scope.apply(merged(workload("Deployment", "web"), "{metadata: {annotations: null}, spec: {replicas: 2}}"));
    scope.patch("Deployment", "web", soak("1h"));
    let console = Console::start(&["-n", "figures"]);
    scope.await_ready_pods(2);
    scope.apply(recommendation("Deployment", "web", "cpu: 200m"));
    await_figures(scope, &console, [200, 200]);
    scope.apply(recommendation("Deployment", "web", "cpu: 120m"));
    await_figures(scope, &console, [120, 200]);
    scope.assert_snug("explain deployment/web", 0, "snug is trying 120m of CPU");
    scope.patch("Deployment", "web", soak("0"));
    await_figures(scope, &console, [120, 120]);

    scope.assert_snug("pause deployment/web --wait", 0, "paused");
    await_figures(scope, &console, [120, 120]);
    scope.assert_snug("resume deployment/web --wait", 0, "resumed");
    home.assert_snug("off", 0, "snug is off");
    scope.await_state("deployment-web", "SwitchedOff");
    await_figures(scope, &console, [120, 120]);
    home.assert_snug("on", 0, "snug is on");
    scope.await_state("deployment-web", "AtTarget");
    CLUSTER.delete("AutoscalingPolicy", "figures");
    await_eq(|| scope.get("Sizing", "deployment-web")["status"]["policy"].clone(), Value::Null);
    await_figures(scope, &console, [120, 120]);

    run("kubectl", &["scale", "--namespace", HOME, "deployment/snug", "--replicas", "0"]);
    await_eq(|| scope.snug("explain deployment/web").1.contains("snug is not running"), true);
    for path in ["/", "/workloads", "/oom-kills", "/policies", PAGE, &format!("{PAGE}/pause")] {
        await_eq(|| console.fetch(path, &[]).1.contains("snug is not running"), true);
    }
    let origin = format!("Origin: {}", console.url);
    let (_, answer) = console.fetch(&format!("{PAGE}/pause"), &["--data", "seen=0", "--header", &origin]);
    assert!(answer.contains("snug carries it out when it runs again"), "{answer}");
}

#[test]
fn a_member_previews_what_the_administrator_does_and_gets_it() {
    let _release = Release::install(CHART, &["replicas=1"]);
    let tenant = Tenant::create("members");
    let scope = &tenant.0;
    CLUSTER.apply(yaml(
        "{apiVersion: snug.dev/v1, kind: AutoscalingPolicy, metadata: {name: members}, spec: {\
         targetRefs: [{apiVersion: apps/v1, kind: StatefulSet, namespace: members}], updateSchedule: [{name: always, mode: inplace}]}}",
    ));
    let mut web = annotated(workload("StatefulSet", "web"), "auto-deploy: 'false'");
    let guaranteed = "{requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 100m, memory: 64Mi}}";
    web["spec"]["template"]["spec"]["containers"] = json!([container("app", guaranteed)]);
    scope.apply(web);
    scope.await_ready_pods(1);
    scope.apply(recommendation("StatefulSet", "web", "cpu: 50m"));
    await_eq(|| scope.get("Sizing", "statefulset-web")["status"]["policy"]["name"].clone(), "members");
    await_eq(|| scope.reason("Sizing", "statefulset-web", "RecommendationReady"), "Selected");

    let member = scope.kubeconfig_with_role("edit");
    let as_member = format!("--kubeconfig={}", member.path().display());
    let preview = |user: &str| {
        let (_, said) = scope.snug(format!("apply statefulset/web --dry-run -o json {user}").trim_end());
        let mut preview = serde_json::from_str::<Value>(&said).unwrap_or_default()["workloads"][0].take();
        [preview["containers"][0]["after"].take(), preview["runningPods"].take()]
    };
    let previewed = preview("");
    assert_eq!(previewed[0]["requests"]["cpu"], "50m");
    await_eq(|| preview(&as_member), previewed.clone());
    scope.assert_snug(&format!("apply statefulset/web --wait {as_member}"), 0, "AtTarget");
    assert_eq!(resources(&scope.ready_pods()[0]), previewed[0]);
    CLUSTER.delete("AutoscalingPolicy", "members");
}
