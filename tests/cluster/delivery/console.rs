use std::time::Duration;

use serde_json::json;

use super::{Scene, web};
use crate::support::console::Console;
use crate::support::manifests::{annotated, merged, recommendation};
use crate::support::{await_eq, await_within, run};
use crate::uids;

#[test]
fn a_browser_finds_a_workload_sees_its_chart_and_its_oom_kill_and_applies_its_recommendation() {
    let mut web = web("Deployment", 1, "{requests: {cpu: 10m, memory: 16Mi}, limits: {memory: 32Mi}}");
    // The container is OOM-killed on its first run only. The `sleep 1` lets the runtime notice the kill before the
    // exit.
    let script = "mkdir /dev/shm/ran && { dd if=/dev/zero of=/dev/null bs=100M count=1; sleep 1; exit 137; }; trap exit TERM; sleep 9999 & wait";
    web["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["sh", "-c", script]);
    let web = annotated(merged(web, "metadata: {annotations: null}"), "schedule: '<img src=x onerror=alert(1)>'");
    let scene = Scene::start("browsed", web);
    let scope = scene.scope();
    scope.apply(recommendation("Deployment", "web", "cpu: 20m"));
    await_within(Duration::from_secs(240), || scope.get("UsageHistory", "deployment-web").is_null(), false);

    let console = Console::start(&["--cpu-price=0.03"]);
    run("node", &["tests/clients/console.js", &console.url, "browsed"]);
    await_eq(|| scene.actual("/requests/cpu"), ["30m"]);
    assert_eq!(uids(&scope.ready_pods()), uids(&scene.before));
}

#[test]
fn the_doctor_passes_every_check_of_the_chart() {
    let scene = Scene::start("healthy", web("Deployment", 1, super::SMALL));
    await_eq(|| scene.sizing()["status"]["recommender"].is_null(), false);
    let _kubelet = super::KUBELET.lock();
    // A read that failed while another test had the kubelet stopped is reported until the next one succeeds.
    let findings = || {
        let (code, report) = scene.scope().snug("doctor");
        (code, report.lines().filter(|line| !line.starts_with("ok ")).collect::<String>())
    };
    await_eq(findings, (0, String::new()));
}
