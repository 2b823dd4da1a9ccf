use crate::support::process::SNUG;
use crate::support::{await_eq, run};
use serde_json::{Value, json};

use super::{report_running, set_up, with_kubelet};
use crate::cpu;
use crate::support::api::CLUSTER;
use crate::support::manifests::{annotated, merged, recommendation, workload, yaml};

#[test]
fn a_rollback_neither_lifts_a_pause_nor_brings_one_back() {
    let (scope, _snug) = set_up("rolled-back");
    scope.apply(workload("Deployment", "web"));
    let kubectl = |command: &str| run("sh", &["-c", &format!("kubectl -n rolled-back {command} deployment/web")]);
    let annotation = |key: &str| scope.get("Deployment", "web")["metadata"]["annotations"][key].take();
    await_eq(|| annotation("deployment.kubernetes.io/revision"), "1");
    kubectl("rollout restart");
    await_eq(|| annotation("deployment.kubernetes.io/revision"), "2");
    for (command, revision, expected) in [("pause", "3", json!("true")), ("resume", "4", json!(null))] {
        scope.assert_snug(&format!("{command} deployment/web --wait"), 0, "done");
        kubectl("rollout undo");
        await_eq(|| annotation("deployment.kubernetes.io/revision"), revision);
        assert_eq!(annotation("snug.dev/disable-proactive-update"), expected, "{command}");
    }
}

#[test]
fn apply_pause_and_resume_act_on_demand() {
    let (scope, _snug) = set_up("demand");
    scope.assert_snug("apply deployment/absent", 1, "has no Sizing");
    scope.apply(merged(workload("Deployment", "web"), "metadata: {annotations: null}"));
    report_running(&scope, &scope.await_pod("web"));
    scope.assert_snug("apply deployment/web", 1, "NoRecommendation");
    scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
    await_eq(|| scope.reason("Sizing", "deployment-web", "Ready"), "AutoDeployOff");
    let before = scope.get("Sizing", "deployment-web")["spec"].take();
    scope.assert_snug("apply deployment/web --dry-run", 0, "100m → 250m");
    scope.assert_snug("status", 0, "250m, ");
    assert_eq!(scope.get("Sizing", "deployment-web")["spec"], before);
    scope.assert_snug("apply deployment/web", 0, "requested");
    scope.assert_snug("apply deployment/web --wait --timeout 1s", 1, "timed out; Resizing");

    with_kubelet(&scope, || {
        scope.assert_snug("apply deployment/web --wait", 0, "done: AtTarget");
        scope.assert_snug("pause deployment/web --wait", 0, "paused");
        scope.assert_snug("apply deployment/web", 1, "Paused");
        scope.patch("Deployment", "web", json!({"spec": {"replicas": 2}}));
        let mut sizes: Vec<String> = scope.await_ready_pods(2).iter().map(|pod| cpu(pod).to_string()).collect();
        sizes.sort();
        assert_eq!(sizes, ["\"100m\"", "\"250m\""]);

        scope.assert_snug("resume deployment/web --wait", 0, "resumed");
        scope.await_state("deployment-web", "AtTarget");
        CLUSTER.patch(
            "Namespace",
            &scope.0,
            yaml("metadata: {annotations: {snug.dev/disable-proactive-update: 'true'}}"),
        );
        scope.await_state("deployment-web", "Paused");
        scope.assert_snug("resume deployment/web --wait", 0, "resumed");
    });
}

#[test]
fn explain_shows_settings_stages_and_what_each_pod_waits_for() {
    let (scope, _snug) = set_up("explained");
    let settings =
        "apply.method: WebhookDeferredRollout, containers.cpu.requests.min: 50m, apply.max-percent-decrease: '20'";
    scope.apply(annotated(workload("Deployment", "web"), settings));
    report_running(&scope, &scope.await_pod("web"));
    scope.apply(recommendation("Deployment", "web", "cpu: 10m"));
    scope.await_state("deployment-web", "Deferred");

    let explained: Value = serde_json::from_str(&scope.snug("explain deployment/web -o json").1).unwrap();
    let stages = ["baseline", "recommended", "target", "nextPod"]
        .map(|stage| &explained["containers"][0][stage]["requests"]["cpu"]);
    assert_eq!(stages, ["100m", "10m", "80m", "80m"]);
    assert_eq!([0, 1].map(|index| &explained["reasons"][index]["reason"]), ["RequestBounds", "IncrementalStep"]);
    let settings = explained["settings"].as_array().unwrap();
    assert!(settings.contains(&yaml("{key: containers.cpu.requests.min, value: 50m, source: workload}")));
    assert!(settings.contains(&yaml("{key: schedule, value: '@daily', source: built-in}")));
    scope.assert_snug("explain -v deployment/web", 0, "Next: it gets the target size when it is next replaced");
    scope.assert_snug("explain -v deployment/web", 0, "its next step is at");

    let (code, brief) = scope.snug(&format!("explain pod/{}", crate::name(&scope.await_pod("web"))));
    assert!(code == 0 && brief.lines().count() <= 30 && !brief.contains("built-in"), "{brief}");
    assert!(
        brief.contains("\nPod web-")
            && brief.contains("100m of CPU and 64Mi of memory; your Recommendation web gives 10m"),
        "{brief}"
    );
    scope.assert_snug("explain pod/absent", 1, "has a Pod absent");
}

#[test]
fn each_request_is_recorded_with_the_name_that_the_api_server_gives_its_user() {
    let (scope, _snug) = set_up("signed");
    scope.apply(merged(workload("Deployment", "web"), "{metadata: {annotations: null}, spec: {replicas: 0}}"));
    scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
    let mut expected = Vec::new();
    let mut await_entry = |entry: &str| {
        expected.push(entry.to_owned());
        let recorded = || {
            let actions = scope.existing("Sizing", "deployment-web")["status"]["actions"].take();
            let each = actions.as_array().into_iter().flatten();
            each.map(|one| format!("{} {}", one["verb"], one["by"]).replace('"', "")).collect::<Vec<_>>()
        };
        await_eq(recorded, expected.clone());
    };
    scope.await_state("deployment-web", "AutoDeployOff");
    for command in
        ["apply deployment/web", "pause deployment/web", "restore deployment/web", "resume deployment/web", "off", "on"]
    {
        let namespace = if command.contains('/') { &["-n", "signed"][..] } else { &[] };
        run(SNUG, &[&command.split(' ').collect::<Vec<_>>(), namespace].concat());
        await_entry(&format!("{} admin", command.split(' ').next().unwrap()));
    }
    scope.patch("Deployment", "web", yaml("metadata: {annotations: {snug.dev/disable-proactive-update: 'true'}}"));
    await_entry("pause null");
    scope.assert_snug("explain -v deployment/web", 0, "admin switched snug on");
    CLUSTER.delete("Namespace", "signed");
}
