use std::collections::BTreeSet;

use serde_json::Value;

use super::Fate::{Evicted, Held, Resized, Rolled};
use super::{KUBELET, SMALL, Scene, side_by_side, web};
use crate::support::api::{CLUSTER, request};
use crate::support::manifests::{annotated, merged, yaml};
use crate::support::{await_eq, await_true};
use crate::uids;

/// Runs a scene under `inplace` once for each fallback for `reason`, with the opposite fallback as the default.
fn under_both(prefix: &str, reason: &str, web: &Value, spec: &str, run: impl Fn(&Scene, bool) + Sync) {
    side_by_side(prefix, [("hold", "recreate"), ("recreate", "hold")], |namespace, (fallback, default)| {
        let spec =
            format!("inPlaceFallback: {{defaultPolicy: {default}, reasonPolicies: {{{reason}: {fallback}}}}}, {spec}");
        run(&Scene::under_policy(namespace, web.clone(), "inplace", &spec), fallback == "hold");
    });
}

/// Recommends requests that fail in place for `reason`, and expects the Pods to be held or evicted as each fallback
/// says. `check` then runs on each scene.
pub fn provoke(prefix: &str, reason: &'static str, web: Value, spec: &str, requests: &str, check: fn(&Scene)) {
    under_both(prefix, reason, &web, spec, |scene, holds| {
        scene.expect(requests, if holds { Held(reason) } else { Evicted });
        assert!(scene.scope().events("Evicted").iter().all(|message| message.contains(reason)));
        check(scene);
    });
}

#[test]
fn a_change_of_qos_class() {
    provoke("qos", "QoSChangeForbidden", web("Deployment", 2, "{}"), "", "cpu: 20m", |_| {});
}

#[test]
fn removing_a_limit() {
    let limited = web("Deployment", 2, "{requests: {cpu: 10m}, limits: {cpu: 500m}}");
    let spec = "limitPolicies: {cpu: {removeLimit: true}}";
    provoke("unlimit", "ResourceLimitsRemoveForbidden", limited, spec, "cpu: 20m", |scene| {
        await_eq(|| scene.actual("/requests/cpu"), ["20m"; 2]);
    });
}

#[test]
fn removing_a_request() {
    const REASON: &str = "ResourceRequestsRemoveForbidden";
    under_both("unrequest", REASON, &web("Deployment", 2, "requests: {cpu: 10m}"), "", |scene, holds| {
        scene.expect("memory: 16Mi", Resized);
        scene.expect("cpu: 20m", if holds { Held(REASON) } else { Evicted });
    });
}

#[test]
fn pod_level_resources() {
    let web = merged(
        web("Deployment", 2, SMALL),
        "spec: {template: {spec: {resources: {requests: {cpu: 30m, memory: 32Mi}}}}}",
    );
    provoke("pod-level", "PodNotResizable", web, "", "cpu: 20m", |_| {});
}

#[test]
fn a_restart_of_an_only_pod() {
    let mut web = web("Deployment", 1, SMALL);
    web["spec"]["template"]["spec"]["containers"][0]["resizePolicy"] =
        yaml("[{resourceName: cpu, restartPolicy: RestartContainer}]");
    under_both("only", "RestartRequired", &web, "", |scene, holds| {
        scene.expect("cpu: 20m", if holds { Held("WouldCauseDowntime") } else { Rolled });
    });
}

/// The evicted Pod's replacement fits on no node either, so snug must not evict the second Pod.
#[test]
fn too_little_capacity_on_the_node() {
    let whole_node = CLUSTER.get("Node", "lab")["status"]["allocatable"]["cpu"].as_str().unwrap().to_owned();
    let web = annotated(web("Deployment", 2, SMALL), "apply.resize-timeout: 15s");
    side_by_side("room", [(whole_node.as_str(), "deferred"), ("3000", "infeasible")], |prefix, (cpu, word)| {
        under_both(prefix, "PodResizePending", &web, "", |scene, holds| {
            scene.staying_up(|| {
                scene.recommend(&format!("cpu: {cpu}"));
                scene.scope().await_event(if holds { "PodResizePending" } else { "Evicted" });
                let reasons = if holds { ["PodResizePending"; 2] } else { ["ContainerNotRunning", "Replacing"] };
                let states = || {
                    let pods = scene.sizing()["status"]["pods"]["offTarget"].as_array().cloned().unwrap_or_default();
                    pods.iter().map(|pod| pod["reason"].as_str().unwrap().to_owned()).collect::<BTreeSet<_>>()
                };
                await_eq(states, reasons.map(String::from).into_iter().collect::<BTreeSet<_>>());
            });
            assert!(scene.scope().events("PodResizePending")[0].contains(word));
            let left = scene.scope().await_ready_pods(if holds { 2 } else { 1 });
            assert!(uids(&left).iter().all(|uid| uids(&scene.before).contains(uid)));
            await_true(|| scene.scope().ready_pods().iter().all(|pod| crate::cpu(pod) == "10m"));
        });
    });
}

#[test]
fn a_memory_limit_is_not_lowered_to_near_what_is_in_use() {
    let mut web = web("Deployment", 1, "limits: {cpu: 200m, memory: 256Mi}");
    let fill = "head -c 50m /dev/zero > /dev/shm/held; trap exit TERM; sleep 9999 & wait";
    web["spec"]["template"]["spec"]["containers"][0]["command"] = serde_json::json!(["sh", "-c", fill]);
    let scene = Scene::under_policy("in-use", web, "inplace", "");
    // Waits for two samples above 50Mi, so that any reading that snug has cached is newer than the first.
    let mut samples = BTreeSet::new();
    let sample = || {
        // The kubelet fails a whole summary if any container ends while it is being read.
        let summary = request(
            "GET",
            &CLUSTER.path("Node", "lab/proxy/stats/summary"),
            "application/json",
            &serde_json::Value::Null,
        )
        .unwrap_or_default();
        let pod = summary["pods"].as_array().into_iter().flatten().find(|pod| pod["podRef"]["namespace"] == "in-use");
        let memory = pod
            .map(|pod| &pod["containers"][0]["memory"])
            .filter(|memory| memory["workingSetBytes"].as_u64().is_some_and(|bytes| bytes > 50 << 20));
        samples.extend(memory.map(|memory| memory["time"].to_string()));
        samples.len()
    };
    await_eq(sample, 2);
    let _kubelet = KUBELET.lock();
    scene.expect("{cpu: 50m, memory: 54Mi}", Held("MemoryInUse"));
    await_eq(|| [scene.actual("/limits/cpu"), scene.actual("/limits/memory")], [["50m"], ["256Mi"]]);
}
