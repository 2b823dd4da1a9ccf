//! Measures how soon snug reacts under a real kubelet. `docs/operate/performance.md` has the method.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a benchmark that cannot run should stop")]

#[expect(dead_code, reason = "shared with the cluster tests")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::support::api::Scope;
use self::support::manifests::{annotated, gated, hungry_container, recommendation, workload};
use self::support::process::Snug;
use self::support::{await_eq, await_true};

const ROUNDS: usize = 10;

fn main() {
    let _snug = Snug::start("snug-system", &["--kubelet-insecure-tls"]);
    let scope = Scope::create("bench", true);
    let boosts: Vec<[Duration; 3]> = (0..ROUNDS).map(|round| end_a_boost(&scope, &format!("boost-{round}"))).collect();
    let raises = (0..ROUNDS).map(|round| raise_after_a_kill(&scope, &format!("oom-{round}"))).collect();
    let reliefs: Vec<[Duration; 2]> = (0..ROUNDS).map(|round| give_way(&scope, &format!("cut-{round}"))).collect();

    println!("\n| Of {ROUNDS} Pods, ms | Median | Slowest |\n|---|--:|--:|");
    report("Boost: from Ready to the resize being sent", boosts.iter().map(|times| times[0]).collect());
    report("Boost: from Ready to the cgroup having the steady size", boosts.iter().map(|times| times[1]).collect());
    report("Boost: from Ready to the status showing it", boosts.iter().map(|times| times[2]).collect());
    report("OOM: from the status showing the kill to the raise being sent", raises);
    report(
        "Giving way: from the status showing the kill to the baseline being sent",
        reliefs.iter().map(|times| times[0]).collect(),
    );
    report(
        "Giving way: from the status showing the kill to a ready Pod",
        reliefs.iter().map(|times| times[1]).collect(),
    );
    println!();
}

fn end_a_boost(scope: &Scope, name: &str) -> [Duration; 3] {
    scope.apply(gated(annotated(
        workload("ReplicaSet", name),
        "startup-boost.enabled: 'true', startup-boost.cpu.multiplier: '2'",
    )));
    let actual = || pod(scope, name)["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"].clone();
    await_true(|| pod(scope, name)["status"]["containerStatuses"][0]["ready"] == true && actual() == "200m");
    scope.open_gate(&pod(scope, name));
    let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
    await_true(|| pod(scope, name)["status"]["conditions"].as_array().unwrap().iter().any(is_ready));

    let ready = Instant::now();
    await_eq(|| pod(scope, name)["spec"]["containers"][0]["resources"]["requests"]["cpu"].clone(), "100m");
    let sent = ready.elapsed();
    let uid = pod(scope, name)["metadata"]["uid"].as_str().unwrap().to_owned();
    let shares =
        |mount| std::fs::read_to_string(format!("/sys/fs/cgroup/{mount}/kubepods/burstable/pod{uid}/cpu.shares"));
    await_eq(|| shares("cpu").or_else(|_| shares("cpu,cpuacct")).unwrap(), "102\n");
    let applied = ready.elapsed();
    await_eq(actual, "100m");
    let shown = ready.elapsed();
    scope.delete("ReplicaSet", name);
    [sent, applied, shown]
}

fn raise_after_a_kill(scope: &Scope, name: &str) -> Duration {
    let mut hungry = annotated(workload("ReplicaSet", name), "reliability.oom.memory-bump-up.enabled: 'true'");
    hungry["spec"]["template"]["spec"]["containers"] = json!([hungry_container("limits: {cpu: 500m, memory: 64Mi}")]);
    scope.apply(hungry);
    await_true(|| pod(scope, name)["status"].to_string().contains("OOMKilled"));
    let killed = Instant::now();
    await_eq(|| pod(scope, name)["spec"]["containers"][0]["resources"]["limits"]["memory"].clone(), "164Mi");
    let sent = killed.elapsed();
    scope.delete("ReplicaSet", name);
    sent
}

fn give_way(scope: &Scope, name: &str) -> [Duration; 2] {
    let mut hungry = workload("ReplicaSet", name);
    hungry["spec"]["template"]["spec"]["containers"] = json!([hungry_container("limits: {cpu: 500m, memory: 200Mi}")]);
    scope.apply(recommendation("ReplicaSet", name, "memory: 64Mi"));
    await_true(|| scope.reason("Recommendation", name, "Accepted").is_string());
    scope.apply(hungry);
    await_true(|| pod(scope, name)["status"].to_string().contains("OOMKilled"));
    let killed = Instant::now();
    await_eq(|| pod(scope, name)["spec"]["containers"][0]["resources"]["limits"]["memory"].clone(), "200Mi");
    let sent = killed.elapsed();
    await_eq(|| pod(scope, name)["status"]["containerStatuses"][0]["ready"].clone(), true);
    let ready = killed.elapsed();
    scope.delete("ReplicaSet", name);
    [sent, ready]
}

fn pod(scope: &Scope, app: &str) -> Value {
    scope.list("Pod").into_iter().find(|pod| pod["metadata"]["labels"]["app"] == app).unwrap_or_default()
}

fn report(name: &str, mut times: Vec<Duration>) {
    times.sort();
    println!("| {name} | {} | {} |", times[times.len() / 2].as_millis(), times[times.len() - 1].as_millis());
}
