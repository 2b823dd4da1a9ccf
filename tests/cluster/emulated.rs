//! Tests on an emulated node with cgroup v2, where resizes, OOM kills, CPU pressure and evictions are the kernel's and
//! the kubelet's own. The tests share one snug, which runs outside the node.

use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::RwLock;
use serde_json::{Value, json};

use crate::node::Tenant;
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{annotated, container, recommendation, workload};
use crate::support::process::Snug;
use crate::support::{await_within, run};
use crate::{name, uids};

/// Everything takes several times as long under emulation.
const TIMEOUT: Duration = Duration::from_mins(5);
const SPIN: &str = "trap exit TERM; while :; do :; done";
const IDLE: &str = "trap exit TERM; sleep 9999 & wait";

/// snug ends with the cluster's PID namespace.
static SNUG: LazyLock<Snug> = LazyLock::new(|| Snug::start("snug-system", &["--kubelet-insecure-tls"]));
/// A test that fills the node's CPU holds this lock for writing, and any other for reading.
static NODE: RwLock<()> = RwLock::new(());

/// Starts a Deployment of one Pod, whose decreases are not watched.
fn start(scope: &Scope, app: &str, resources: &str, script: &str) {
    assert_eq!(std::env::var("LAB_TIER").as_deref(), Ok("vm"), "this needs the emulated node: run `make test`");
    LazyLock::force(&SNUG);
    let mut object = workload("Deployment", app);
    object["metadata"]["annotations"]["snug.dev/guard.watch"] = "0s".into();
    object["spec"]["template"]["spec"]["containers"] = json!([container("app", resources)]);
    object["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["sh", "-c", script]);
    scope.apply(object);
    await_within(TIMEOUT, || ready_pod(scope, app).is_object(), true);
}

fn ready_pod(scope: &Scope, app: &str) -> Value {
    scope.ready_pods().into_iter().find(|pod| pod["metadata"]["labels"]["app"] == app).unwrap_or_default()
}

#[track_caller]
fn await_actual(scope: &Scope, pointer: &str, amount: &str) {
    let actual = || ready_pod(scope, "web")["status"]["containerStatuses"][0]["resources"].pointer(pointer).cloned();
    await_within(TIMEOUT, actual, Some(json!(amount)));
}

fn exec(scope: &Scope, command: &str) -> String {
    run("kubectl", &["exec", "-n", &scope.0, name(&ready_pod(scope, "web")), "--", "sh", "-c", command])
}

#[track_caller]
fn await_revert(scope: &Scope, cause: &str) {
    await_within(TIMEOUT, || scope.events("Reverted").iter().any(|message| message.contains(cause)), true);
}

fn node_stall() -> f64 {
    let summary = CLUSTER.get("Node", "lab/proxy/stats/summary?only_cpu_and_memory=true");
    summary["node"]["cpu"]["psi"]["some"]["avg60"].as_f64().unwrap()
}

#[test]
fn a_resize_reaches_the_cgroup_and_an_oom_kill_under_it_brings_the_memory_back() {
    let (_node, tenant) = (NODE.read(), Tenant::create("killed"));
    let scope = &tenant.0;
    let script =
        "until [ -e /dev/shm/grow ]; do sleep 2; done; dd if=/dev/zero of=/dev/null bs=60M count=1 || exit 137";
    start(scope, "web", "limits: {cpu: 300m, memory: 128Mi}", &format!("{script}; touch /fed; {IDLE}"));
    let before = [ready_pod(scope, "web")];
    scope.apply(recommendation("Deployment", "web", "{cpu: 200m, memory: 32Mi}"));
    await_actual(scope, "/limits/memory", "32Mi");
    assert_eq!(exec(scope, "cd /sys/fs/cgroup; cat memory.max cpu.max"), "33554432\n20000 100000\n");
    assert_eq!(uids(&scope.ready_pods()), uids(&before));

    // Under cgroup v2 the kill takes every process of the container, the one that `exec` starts included.
    let pod = name(&before[0]);
    let grow = ["exec", "-n", &scope.0, pod, "--", "touch", "/dev/shm/grow"];
    let _ = std::process::Command::new("kubectl").args(grow).output().unwrap();
    await_revert(scope, "under a memory limit of 32Mi");
    await_actual(scope, "/limits/memory", "128Mi");
    await_within(TIMEOUT, || scope.reason("Sizing", "deployment-web", "Ready"), "AtTarget");
    assert_eq!(exec(scope, "cd /sys/fs/cgroup; cat memory.max cpu.max"), "134217728\n20000 100000\n");
}

#[test]
fn a_throttled_container_gets_its_cpu_back_and_its_node_is_not_called_short_of_cpu() {
    let (_node, tenant) = (NODE.read(), Tenant::create("throttled"));
    let scope = &tenant.0;
    start(scope, "neighbour", "requests: {cpu: 1m}", "trap exit TERM; while :; do sleep 0.5; done");
    start(scope, "web", "limits: {cpu: 200m, memory: 64Mi}", SPIN);
    scope.apply(recommendation("Deployment", "web", "cpu: 50m"));
    await_actual(scope, "/limits/cpu", "50m");
    // Starting Pods makes the node busy for real, so the check is that no episode stays open on the stall alone.
    let reads = || SNUG.metric(r#"snug_kubelet_reads_total{result="read"}"#);
    let episodes = || scope.get("Sizing", "deployment-neighbour")["status"]["reliability"]["episodes"].clone();
    let mut stalled_since = None;
    let is_stalled_and_calm = || {
        stalled_since = (node_stall() >= 30.0).then(|| stalled_since.unwrap_or_else(reads));
        stalled_since.is_some_and(|earlier| reads() > earlier + 4) && episodes().is_null()
    };
    await_within(TIMEOUT, is_stalled_and_calm, true);
    await_revert(scope, "was heavily throttled under a cpu limit of 50m");
    await_actual(scope, "/limits/cpu", "200m");
}

#[test]
fn the_node_is_short_of_cpu_once_it_is_busy_and_stalls() {
    let (_node, tenant) = (NODE.write(), Tenant::create("pressed"));
    let scope = &tenant.0;
    // Without bump-ups a quiet node is read only every two minutes, which is too long for this node to be overloaded.
    CLUSTER.patch("Namespace", "pressed", annotated(json!({}), "reliability.cpu-pressure.cpu-bump-up.enabled: 'true'"));
    start(scope, "web", "requests: {cpu: 10m}", &format!("for _ in 1 2 3; do (while :; do :; done) & done; {SPIN}"));
    await_within(TIMEOUT, || scope.events("CPUPressure").len(), 1);
}

#[test]
fn an_eviction_for_memory_under_a_lowered_request_brings_the_request_back() {
    let (_node, tenant) = (NODE.read(), Tenant::create("evicted"));
    let scope = &tenant.0;
    // The neighbour only finds room because of the decrease. It stays within its request, so the kubelet spares it.
    let hold = |mebibytes: u32| format!("dd if=/dev/zero bs={mebibytes}M count=1 | sleep 9999");
    start(scope, "web", "requests: {memory: 600Mi}", &hold(450));
    scope.apply(recommendation("Deployment", "web", "memory: 50Mi"));
    await_actual(scope, "/requests/memory", "50Mi");
    start(scope, "neighbour", "requests: {memory: 350Mi}", &hold(300));
    await_revert(scope, "was evicted for its node's memory under a memory request of 50Mi");
    scope.delete("Deployment", "neighbour");
    await_actual(scope, "/requests/memory", "600Mi");
}
