//! Puts two replicas through one fault after another while Pods are created. `make faults` prints the results table.

mod replicas;
mod service;
mod traffic;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde_json::{Value, json};

use self::replicas::{HOME, Replicas};
use self::service::Service;
use self::traffic::Traffic;
use crate::control::{add_node, with_kubelet};
use crate::prometheus::{DAY, Past, Prometheus};
use crate::support::api::{CLUSTER, Scope, send};
use crate::support::during::during;
use crate::support::manifests::{annotated, recommendation, workload};
use crate::support::{await_eq, await_true, run};
use crate::{ca_bundle, cpu};

struct Scene {
    scope: Scope,
    /// The CPU request in the template of `web`.
    baseline: &'static str,
    replicas: Replicas,
    prometheus: (Prometheus, Service),
}

/// Injects a fault, and returns once the fault has had its effect and is over.
type Fault = fn(&mut Scene, &Traffic);
const FAULTS: [(&str, Fault); 11] = [
    ("`kill -9` the leader", |scene, _| scene.replicas.kill_the_leader()),
    ("Freeze the leader past its Lease, and thaw it", freeze_the_leader),
    ("Restart the API server", restart_the_api_server),
    ("Expire every watch", |scene, _| scene.replicas.expire_watches()),
    ("Answer every call with 429, until the Lease is lost", |scene, _| scene.replicas.throttle()),
    ("Delete the Secret", delete_the_secret),
    ("Delete the caBundle", delete_the_ca_bundle),
    ("Delete the Sizings", |scene, _| scene.scope.delete("Sizing", "")),
    ("Delete the Lease", delete_the_lease),
    ("Delete a workload, and recreate it", recreate_a_workload),
    ("Take Prometheus away", take_prometheus_away),
];

/// Words that name the faults during which the API server may fail to reach the webhook, and so admits Pods unsized.
const MAY_MISS_PODS: [&str; 4] = ["kill", "Freeze", "Restart", "caBundle"];

#[test]
fn no_fault_fails_a_pod_loses_a_baseline_or_makes_two_leaders() {
    add_node();
    let past = ["measured", "newcomer"].map(|app| Past::new("faults", &format!("{app}-6d4b75cb6d-x2x4z"), 0..DAY, 1.0));
    let (prometheus, relay) = (Prometheus::start("127.0.0.1", &past, "{}", &[]), Service::start());
    relay.route_to([prometheus.port]);
    let replicas = Replicas::start(format!("--prometheus-url=http://127.0.0.1:{}", relay.port));
    let mut scene =
        Scene { scope: Scope::create("faults", true), baseline: "100m", replicas, prometheus: (prometheus, relay) };
    scene.scope.apply(workload("Deployment", "web"));
    scene.scope.apply(workload("Deployment", "measured"));
    scene.scope.apply(annotated(workload("Deployment", "patched"), "apply.method: PatchImmediateRollout"));
    scene.scope.apply(recommendation("Deployment", "patched", "cpu: 250m"));
    let traffic = Traffic::new(&scene.scope);
    scene.await_a_change(&traffic, 200);
    with_kubelet(&scene.scope, || scene.scope.await_state("deployment-patched", "AtTarget"));

    println!("\n| Fault | Pods created | Failed | Unsized | Recovered after, s |\n|---|--:|--:|--:|--:|");
    let create = || traffic.create();
    during(50, create, || {
        for ((name, fault), millicores) in FAULTS.into_iter().zip((210..).step_by(10)) {
            traffic.await_more();
            fault(&mut scene, &traffic);
            let over = Instant::now();
            scene.await_a_change(&traffic, millicores);
            let recovery = over.elapsed().as_secs_f64();
            traffic.await_more();
            let tally = traffic.take_tally();
            println!(
                "| {name} | {} | {} | {} | {recovery:.1} |",
                tally.created,
                tally.failures.len(),
                tally.unsized_pods
            );
            assert_eq!(tally.failures, [""; 0], "{name}");
            assert!(tally.unsized_pods == 0 || MAY_MISS_PODS.iter().any(|word| name.contains(word)), "{name}");
            scene.replicas.await_both_ready();
            scene.assert_baselines(name);
            scene.replicas.assert_only_the_holder_has_acted(name);
        }
    });
}

impl Scene {
    /// Waits for proof that snug works: a new Recommendation reaches a running Pod, and new Pods are sized.
    fn await_a_change(&self, traffic: &Traffic, millicores: u32) {
        let (scope, size) = (&self.scope, format!("{millicores}m"));
        scope.apply(recommendation("Deployment", "web", &format!("cpu: {size}")));
        with_kubelet(scope, || {
            await_eq(|| cpu(&scope.await_pod("web")), size.as_str());
            scope.await_state("deployment-web", "AtTarget");
        });
        await_true(|| traffic.is_sized());
    }

    fn assert_baselines(&self, fault: &str) {
        for (sizing, cpu) in
            [("deployment-web", self.baseline), ("deployment-patched", "100m"), ("replicaset-steady", "100m")]
        {
            let baseline = || self.scope.get("Sizing", sizing)["status"]["baseline"]["app"]["requests"]["cpu"].clone();
            await_true(|| baseline().is_string());
            assert_eq!(baseline(), cpu, "{sizing}: {fault}");
        }
        let pod = self.scope.await_pod("web");
        let record = pod["metadata"]["annotations"]["snug.dev/original-resources"].as_str().unwrap();
        let record: Value = serde_json::from_str(record).unwrap();
        assert_eq!(record["containers"]["app"]["requests"]["cpu"], self.baseline, "{fault}");
    }
}

/// Changes a Recommendation while the leader is frozen, so that it has something to act on wrongly when it resumes.
fn freeze_the_leader(Scene { scope, replicas, .. }: &mut Scene, _: &Traffic) {
    replicas.freeze_the_leader(|| _ = scope.apply(recommendation("Deployment", "web", "cpu: 215m")));
}

fn restart_the_api_server(_: &mut Scene, traffic: &Traffic) {
    let pid = || std::fs::read_to_string(std::env::var("LAB").unwrap() + "/kube-apiserver.pid").unwrap();
    let before = pid();
    traffic.is_server_down.store(true, Relaxed);
    run("sh", &["-c", &format!("kill -KILL {before}")]);
    await_true(|| pid() != before && send("GET", "/readyz", "text/plain", &Value::Null).is_ok());
    traffic.await_more();
    traffic.is_server_down.store(false, Relaxed);
}

fn delete_the_secret(_: &mut Scene, _: &Traffic) {
    let (home, before) = (Scope(HOME.into()), ca_bundle());
    home.delete("Secret", "snug-tls");
    await_true(|| home.get("Secret", "snug-tls").is_object() && ca_bundle() != before);
}

fn delete_the_ca_bundle(_: &mut Scene, _: &Traffic) {
    let mut webhooks = CLUSTER.get("MutatingWebhookConfiguration", "snug")["webhooks"].take();
    webhooks.as_array_mut().unwrap().iter_mut().for_each(|webhook| _ = webhook["clientConfig"]["caBundle"].take());
    CLUSTER.patch("MutatingWebhookConfiguration", "snug", json!({"webhooks": webhooks}));
}

fn delete_the_lease(_: &mut Scene, _: &Traffic) {
    let home = Scope(HOME.into());
    home.delete("Lease", "snug-applier");
    await_true(|| home.get("Lease", "snug-applier").is_object());
}

fn recreate_a_workload(Scene { scope, baseline, .. }: &mut Scene, _: &Traffic) {
    scope.delete("Deployment", "web");
    *baseline = "120m";
    let mut recreated = workload("Deployment", "web");
    recreated["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = (*baseline).into();
    let uid = scope.apply(recreated)["metadata"]["uid"].take();
    await_eq(|| scope.get("Sizing", "deployment-web")["metadata"]["ownerReferences"][0]["uid"].clone(), uid);
}

/// Adds a workload while Prometheus is unreachable. snug reads a new workload's history at once, so the outage shows
/// without a wait for the next time slot.
fn take_prometheus_away(Scene { scope, prometheus: (prometheus, relay), .. }: &mut Scene, _: &Traffic) {
    await_true(|| scope.computed("measured").is_object());
    let before = scope.computed("measured");
    relay.route_to([]);
    scope.apply(workload("Deployment", "newcomer"));
    scope.await_recommender("newcomer", "SourceFailed");
    assert_eq!((scope.computed("measured"), scope.computed("newcomer")), (before, Value::Null));
    relay.route_to([prometheus.port]);
    await_true(|| scope.computed("newcomer").is_object());
}
