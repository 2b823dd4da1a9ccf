use serde_json::{Value, json};

use super::{Scene, web};
use crate::support::during::during;
use crate::support::manifests::{annotated, pod_of, recommendation};
use crate::support::{await_eq, await_true};
use crate::{resources, uids};

/// Starts five Pods that each need 40M of memory for a moment, every few seconds.
fn start(namespace: &str) -> Scene {
    let mut web = annotated(
        web("Deployment", 5, "{requests: {cpu: 10m, memory: 16Mi}, limits: {memory: 128Mi}}"),
        "guard.soak: 20s",
    );
    // The script's `sleep 1` lets the container runtime notice the OOM kill before the container exits.
    let script = "while sleep 4; do dd if=/dev/zero of=/dev/null bs=40M count=1 || { sleep 1; exit 137; }; done";
    web["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["sh", "-c", script]);
    Scene::start(namespace, web)
}

fn recommend_limit(scene: &Scene, limit: &str) {
    let mut recommended = recommendation("Deployment", "web", "memory: 16Mi");
    recommended["spec"]["containers"][0]["limits"] = json!({"memory": limit});
    scene.scope().apply(recommended);
}

fn restarts(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]["restartCount"]
}

#[test]
fn a_size_that_is_too_small_harms_one_pod_of_five_and_is_reverted_and_not_retried() {
    let scene = start("harmed");
    let scope = scene.scope();
    let mut shrunk = std::collections::BTreeSet::new();
    let record_shrunk = || {
        let pods = scope.list("Pod").into_iter().filter(|pod| resources(pod)["limits"]["memory"] != "128Mi");
        shrunk.extend(pods.map(|pod| crate::name(&pod).to_owned()));
    };
    during(50, record_shrunk, || {
        recommend_limit(&scene, "32Mi");
        scope.await_event("Reverted");
        await_eq(|| scene.actual("/limits/memory"), ["128Mi"; 5]);
        recommend_limit(&scene, "30Mi");
        await_true(|| {
            scope
                .snug("explain -v deployment/web")
                .1
                .contains("128Mi to 30Mi is held back: a decrease was reverted when")
        });
        scene.await_state("AtTarget");
    });
    let pods = scope.await_ready_pods(5);
    let unharmed =
        pods.iter().filter(|pod| restarts(pod) == 0 && uids(&scene.before).contains(&&pod["metadata"]["uid"]));
    assert_eq!((shrunk.len(), unharmed.count(), scope.events("CanaryStarted").len()), (1, 4, 1));
}

#[test]
fn a_good_size_is_promoted_and_until_then_new_pods_keep_the_last() {
    let scene = start("promoted");
    let scope = scene.scope();
    recommend_limit(&scene, "96Mi");
    scope.await_event("CanaryStarted");
    let owner = scope.get("ReplicaSet", crate::name(&scope.list("ReplicaSet")[0]));
    let next = scope.create_pod(&pod_of(&owner), true).unwrap();
    let is_soaking = scene.sizing()["status"]["guard"]["soak"].is_object();
    assert!(is_soaking && resources(&next)["limits"]["memory"] == "128Mi", "{next}");
    await_eq(|| scene.actual("/limits/memory"), ["96Mi"; 5]);
    scope.await_event("CanaryPassed");
    let pods = scope.await_ready_pods(5);
    assert!(uids(&pods) == uids(&scene.before) && pods.iter().all(|pod| restarts(pod) == 0));
}
