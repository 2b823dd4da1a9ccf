use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Router;
use axum::routing::get;
use serde_json::{Value, json};

use super::{KUBELET, RELEASE, SMALL, Scene, side_by_side, web};
use crate::node::Tenant;
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{annotated, hungry_container, merged, recommendation, workload, yaml};
use crate::support::stand_in::serve;
use crate::support::{await_eq, await_true, run};
use crate::{resources, uids};

const STARVED: &str = "{requests: {cpu: 10m, memory: 16Mi}, limits: {memory: 64Mi}}";
const ENABLED: &str = "reliability.oom.memory-bump-up.enabled: 'True'";

fn hungry(kind: &str, settings: &str) -> Value {
    LazyLock::force(&RELEASE);
    merged(
        annotated(web(kind, 1, "{}"), settings),
        &json!({"spec": {"template": {"spec": {"containers": [hungry_container(STARVED)]}}}}).to_string(),
    )
}

fn reliability(scope: &Scope, sizing: &str) -> Value {
    scope.get("Sizing", sizing)["status"]["reliability"].clone()
}

#[test]
fn a_container_that_is_killed_at_start_becomes_ready_and_later_returns_to_its_recommendation() {
    LazyLock::force(&RELEASE);
    let tenant = Tenant::create("killed");
    let scope = &tenant.0;
    scope.apply(recommendation("Deployment", "web", "memory: 20Mi"));
    scope.apply(hungry("Deployment", &format!("{ENABLED}, reliability.oom.memory-bump-up.period: PT45S")));
    let ready = scope.await_ready_pods(1);
    assert_eq!(resources(&ready[0]), yaml("{requests: {cpu: 10m, memory: 120Mi}, limits: {memory: 240Mi}}"));
    scope.assert_snug(
        "explain -v deployment/web",
        0,
        "after an OOM kill, a temporary raise to at least memory request 120Mi, memory limit 164Mi until",
    );

    let steady = yaml("{requests: {cpu: 10m, memory: 20Mi}, limits: {memory: 64Mi}}");
    await_eq(|| scope.await_pod("web")["status"]["containerStatuses"][0]["resources"].clone(), steady);
    assert_eq!(uids(&scope.ready_pods()), uids(&ready));
}

#[test]
fn a_pod_that_is_already_crash_looping_is_replaced_with_no_recommendation() {
    side_by_side("looping", ["StatefulSet", "DaemonSet"], |namespace, kind| {
        let tenant = Tenant::create(namespace);
        let (scope, sizing) = (&tenant.0, format!("{}-web", kind.to_lowercase()));
        scope.apply(hungry(kind, ""));
        await_true(|| reliability(scope, &sizing)["oomKills"].as_u64().is_some_and(|kills| kills >= 2));
        let looping = [scope.await_pod("web")];
        assert_eq!(resources(&looping[0]), yaml(STARVED));

        scope.apply(hungry(kind, ENABLED));
        let ready = scope.await_ready_pods(1);
        assert_ne!(uids(&ready), uids(&looping));
        assert_eq!(resources(&ready[0]), yaml("{requests: {cpu: 10m, memory: 116Mi}, limits: {memory: 232Mi}}"));
    });
}

#[test]
fn a_cron_jobs_next_run_gets_the_memory_that_its_last_lacked() {
    LazyLock::force(&RELEASE);
    let tenant = Tenant::create("killed-run");
    let scope = &tenant.0;
    let mut yearly = annotated(
        merged(workload("CronJob", "web"), "spec: {schedule: '@yearly', jobTemplate: {spec: {backoffLimit: 0}}}"),
        ENABLED,
    );
    yearly["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"] = json!([hungry_container(STARVED)]);
    scope.apply(yearly);
    let start = |name: &str| run("kubectl", &["create", "job", name, "--from", "cronjob/web", "-n", &scope.0]);
    start("first");
    scope.await_event("BumpedUp");
    start("second");
    scope.await_ready_pods(1);
    assert_eq!(reliability(scope, "cronjob-web")["oomKills"], 1);
}

#[test]
fn a_container_that_uses_more_than_its_request_on_a_stalling_node_is_bumped_once() {
    static SERVED: AtomicUsize = AtomicUsize::new(0);
    let mut web = annotated(web("Deployment", 1, SMALL), "reliability.cpu-pressure.cpu-bump-up.enabled: 'True'");
    let busy = json!({"command": ["sh", "-c", "trap exit TERM; while :; do :; done"], "resources": {"limits": {"cpu": "120m"}}});
    json_patch::merge(&mut web["spec"]["template"]["spec"]["containers"][0], &busy);
    let scene = Scene::start("pressed", web);

    // Under cgroup v1 a kubelet reports no CPU stalls, so Pods' calls to the kubelet are redirected to a stand-in that
    // adds stalls to the real response, and makes the node busy.
    let with_stalls = async || {
        let real = || CLUSTER.get("Node", "lab/proxy/stats/summary?only_cpu_and_memory=true");
        let mut summary = tokio::task::spawn_blocking(real).await.unwrap();
        let stalls = &mut summary["node"]["cpu"]["psi"]["some"];
        assert_eq!(stalls["avg60"], 0);
        (stalls["avg10"], stalls["avg60"]) = (55.5.into(), 48.25.into());
        summary["node"]["cpu"]["usageNanoCores"] = 1_000_000_000_000_u64.into();
        SERVED.fetch_add(1, Relaxed);
        summary.to_string()
    };
    let stand_in = serve([0, 0, 0, 0], Router::new().route("/stats/summary", get(with_stalls)));
    let redirect = |change: &str| {
        let rule = format!("-t nat {change} PREROUTING -p tcp --dport 10250 -j REDIRECT --to-ports {}", stand_in.port);
        run("iptables", &rule.split(' ').collect::<Vec<_>>())
    };
    let _kubelet = KUBELET.lock();
    redirect("-A");
    await_eq(|| scene.actual("/requests/cpu"), ["60m"]);
    let served = SERVED.load(Relaxed);
    await_true(|| SERVED.load(Relaxed) > served + 1);
    redirect("-D");
    assert_eq!(
        (scene.actual("/requests/cpu"), &reliability(scene.scope(), "deployment-web")["cpuPressureEvents"]),
        (vec![json!("60m")], &json!(1))
    );
    scene.scope().assert_snug(
        "explain -v deployment/web",
        0,
        "after CPU pressure, a temporary raise to at least cpu request 60m until",
    );
}
