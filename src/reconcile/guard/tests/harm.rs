use serde_json::json;

use super::{HALF, Kubelet, Scene};

const ALL_BACK: &str = "100m 100m 100m 100m 100m 100m";
const ALL_HALVED: &str = "50m 50m 50m 50m 50m 50m";

#[test]
fn each_harm_to_the_canary_reverts_it_and_no_other_pod_is_touched() {
    for (what, after) in [("kill", "0s"), ("restart", "20s"), ("unready", "20s")] {
        let mut scene = Scene::new(5, "");
        scene.recommend(HALF).wait("1m").befall(what, "p0").wait(after).befall("ready", "p0");
        assert_eq!((scene.cpu(), scene.count("Reverted")), (ALL_BACK.into(), 1), "{what}");
        assert_eq!((scene.wait("5h59m").cpu(), scene.count("CanaryStarted")), (ALL_BACK.into(), 1), "{what}");
    }
}

#[test]
fn harm_is_reverted_until_the_watch_is_over() {
    for (after, expected) in [("59m", ALL_BACK), ("1h", ALL_HALVED)] {
        let mut scene = Scene::new(5, "");
        assert_eq!(scene.recommend(HALF).wait("5m").wait(after).befall("restart", "p3").cpu(), expected);
    }
}

#[test]
fn a_revert_returns_to_the_last_good_target_and_keeps_an_increase() {
    let mut scene = Scene::new(2, "guard.soak: 0s");
    scene.recommend("app 80m/- -/-").wait("2h").recommend("app 60m/- -/-").wait("10m").recommend("app 40m/- 150Mi/-");
    assert_eq!(
        [scene.befall("kill", "p1").cpu(), scene.amounts("/requests/memory")],
        ["80m 80m 80m", "150Mi 150Mi 150Mi"]
    );
}

#[test]
fn a_revert_goes_ahead_whatever_holds_other_changes() {
    let annotations =
        ["auto-deploy: 'false'", "schedule: '@never'", "apply.method: soon", "apply.drift-threshold.cpu: 200%"];
    for annotation in annotations {
        let mut scene = Scene::new(2, "guard.soak: 0s");
        scene.recommend(HALF).edit(&format!("metadata: {{annotations: {{snug.dev/{annotation}}}}}"));
        assert_eq!(scene.wait("1m").befall("kill", "p0").cpu(), "100m 100m 100m", "{annotation}");
    }
    let mut scene = Scene::new(2, "")
        .under_policy("updateSchedule: [{name: once, mode: inplace, schedule: '0 8 * * *', duration: 10m}]");
    assert_eq!(scene.recommend(HALF).wait("5m").wait("10m").cpu(), "50m 50m 50m");
    assert_eq!(scene.befall("kill", "p0").cpu(), "100m 100m 100m");
}

#[test]
fn pods_that_get_a_decrease_late_are_watched_from_then() {
    let mut scene = Scene::new(2, "apply.method: WebhookDeferredRollout");
    scene.recommend(HALF).wait("1m").befall("kill", "p0").wait("3h");
    assert_eq!(scene.count("Reverted"), 0);
    let mut scene = Scene::new(2, "apply.method: WebhookDeferredRollout");
    scene.recommend(HALF).wait("3h").resize(
        "p1",
        &crate::fixtures::pod("app 50m/200m 100Mi/400Mi").sizes(),
        &Default::default(),
    );
    assert_eq!(scene.settle().wait("30m").befall("kill", "p1").cpu(), "100m 50m 100m");
}

#[test]
fn harm_that_was_there_before_or_that_other_pods_share_is_not_blamed() {
    let mut earlier = Scene::new(5, "");
    earlier.befall("kill", "p0 p1 p2 p3 p4").wait("30m").recommend(HALF).wait("1m").befall("kill", "p0 p1 p2 p3 p4");
    let mut shared = Scene::new(5, "");
    shared.recommend(HALF).wait("1m").befall("unready", "p0").wait("10s").befall("unready", "p1 p2 p3 p4").wait("1m");
    shared.befall("ready", "p0 p1 p2 p3 p4");
    let mut chronic = Scene::new(5, "");
    chronic.befall("unready", "p4").recommend(HALF).wait("1m").befall("restart", "p3");
    for mut scene in [earlier, shared, chronic] {
        assert_eq!((scene.wait("5m").wait("10m").cpu(), scene.count("Reverted")), (ALL_HALVED.into(), 0));
    }
}

#[test]
fn one_failed_probe_is_no_harm_and_one_that_lasts_or_comes_back_is() {
    let cases: [(usize, &[&str], usize); 9] = [
        (1, &["unready", "3s", "ready", "10m"], 0),
        (3, &["unready", "3s", "ready", "1m", "unready"], 1),
        (3, &["unready", "3s", "ready", "6m", "unready", "3s", "ready"], 0),
        (3, &["unready", "20s"], 1),
        (10, &["unready", "30s", "ready", "10m"], 0),
        (10, &["unready", "2m"], 1),
        (10, &["restart", "3m", "10m", "10m"], 0),
        (10, &["restart", "3m", "restart"], 1),
        (10, &["kill"], 1),
    ];
    for (replicas, story, reverts) in cases {
        let mut scene = Scene::new(replicas, "guard.soak: 0s");
        scene.recommend(HALF).wait("1m");
        for step in story {
            if step.starts_with(char::is_numeric) {
                scene.wait(step)
            } else {
                scene.befall(step, "p0")
            };
        }
        assert_eq!(scene.count("Reverted"), reverts, "{replicas}: {story:?}");
    }
}

#[test]
fn a_wait_for_a_node_and_a_node_that_is_lost_are_no_harm() {
    let mut scene = Scene::new(2, "guard.soak: 0s");
    let created = scene.recommend(HALF).admit("p2").cluster.now;
    let running = scene.pods["p2"]["status"].clone();
    scene.report("p2", "{spec: {nodeName: null}, status: {phase: Pending, conditions: [], containerStatuses: []}}");
    scene.wait("20m").report("p2", "spec: {nodeName: node}").wait("1m");
    let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": created});
    scene.edit_pod("p2", json!({"status": running}));
    scene.edit_pod("p2", json!({"status": {"startTime": scene.cluster.now, "conditions": [unready]}}));
    assert_eq!(scene.settle().wait("1m").befall("ready", "p2").count("Reverted"), 0);

    let lost = "{kind: Node, metadata: {name: node}, spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]}}";
    scene.cluster.apply(crate::fixtures::yaml(lost));
    assert_eq!(scene.befall("unready", "p0 p1 p2").wait("5m").count("Reverted"), 0);
}

#[test]
fn a_revert_brings_memory_back_to_a_node_that_has_no_cpu_to_spare() {
    let mut scene = Scene::new(1, "guard.soak: 0s");
    scene.recommend("app 50m/- 50Mi/-").wait("1m").kubelet = Kubelet::OutOfCpu;
    scene.befall("restart", "p0");
    assert_eq!(
        scene.pods["p0"]["status"]["containerStatuses"][0]["resources"]["requests"],
        json!({"cpu": "50m", "memory": "100Mi"})
    );
}

#[test]
fn one_restart_in_a_large_workload_does_not_excuse_the_canary() {
    let mut scene = Scene::new(20, "");
    scene.befall("restart", "p7").wait("1m").recommend(HALF).wait("1m").befall("restart", "p0").wait("20s");
    assert_eq!(scene.count("Reverted"), 1);
}

#[test]
fn the_harm_of_a_reverted_decrease_does_not_excuse_the_next() {
    let mut scene = Scene::new(1, "");
    scene.recommend(HALF).wait("1m").befall("kill", "p0").wait("1m").recommend("app 60m/- -/-");
    assert_eq!((scene.cpu(), scene.wait("1m").befall("kill", "p0").cpu()), ("60m 100m".into(), "100m 100m".into()));
}

#[test]
fn a_pod_that_is_starting_or_that_a_resize_restarts_is_given_time() {
    let mut starting = Scene::new(2, "guard.soak: 0s");
    let now = starting.recommend(HALF).wait("1m").cluster.now;
    starting.edit_pod("p1", json!({"status": {"startTime": now}}));
    assert_eq!(starting.befall("unready", "p1").wait("9m").count("Reverted"), 0);
    assert_eq!(starting.wait("1m").wait("20s").count("Reverted"), 1);

    for (method, reverts) in [("inplace", 0), ("WebhookHybridRollout", 1)] {
        let mut restarted = Scene::new(2, &format!("guard.soak: 0s, apply.method: {method}"));
        restarted.recommend(HALF).pods.get_mut("p0").unwrap()["spec"]["containers"][0]["resizePolicy"] =
            json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
        assert_eq!(restarted.wait("1m").befall("unready", "p0").wait("1m").count("Reverted"), reverts);
    }
}

#[test]
fn only_the_restarts_that_its_resizes_make_are_excused() {
    for (sizes, expected) in [(["app 80m/- -/-", HALF], "50m 50m 50m"), ([HALF, "app 60m/- -/-"], "60m 60m 60m")] {
        let mut scene = Scene::new(2, "guard.soak: 0s, apply.method: inplace");
        for name in ["p0", "p1"] {
            scene.pods.get_mut(name).unwrap()["spec"]["containers"][0]["resizePolicy"] =
                json!([{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]);
            scene.edit_pod(name, json!({}));
        }
        for size in sizes {
            scene.recommend(size).wait("1m").wait("1m").wait("1m").befall("restart", "p0 p1").wait("1m");
        }
        assert_eq!((scene.cpu(), scene.count("Reverted")), (expected.into(), 0));
        assert_eq!(scene.befall("restart", "p0").count("Reverted"), 1);
    }
}

#[test]
fn the_watch_begins_again_for_pods_that_get_the_decrease_after_it() {
    let half = crate::fixtures::pod("app 50m/200m 100Mi/400Mi").sizes();
    let mut scene = Scene::new(3, "apply.method: WebhookDeferredRollout");
    scene.recommend(HALF).resize("p0", &half, &Default::default());
    assert_eq!(scene.settle().wait("2h").befall("restart", "p0").wait("48h").count("Reverted"), 0);
    scene.resize("p1", &half, &Default::default());
    assert_eq!(scene.settle().wait("59m").befall("kill", "p1").cpu(), "50m 50m 100m 100m");
}

#[test]
fn harm_at_a_size_above_the_decrease_bars_that_size() {
    let mut scene = Scene::new(3, "");
    scene.recommend(HALF).wait("5m").wait("10m").recommend("app 70m/- -/-").wait("1m").befall("restart", "p0 p1 p2");
    assert_eq!((scene.wait("1h").cpu(), scene.count("Reverted")), ("100m 100m 100m 100m".into(), 1));
}

#[test]
fn a_revert_that_cannot_reach_the_pods_ends_with_its_back_off() {
    let mut scene = Scene::new(2, "guard.soak: 0s");
    scene.recommend(HALF).wait("1m");
    scene.edit_pod("p1", json!({"spec": {"os": {"name": "windows"}}}));
    scene.befall("kill", "p0").wait("5h59m");
    assert!(scene.cluster.status("web").guard.unwrap().reverting);
    assert_eq!(scene.cluster.reconcile("web").recheck, Some(crate::fixtures::later("6h1m")));
}

#[test]
fn a_slightly_larger_size_does_not_call_a_revert_off() {
    let mut scene = Scene::new(3, "");
    scene.recommend(HALF).wait("5m").cluster.wait("1m");
    scene.cluster.apply(crate::fixtures::recommendation("Deployment", "web", "app 51m/- -/-"));
    assert_eq!(scene.befall("kill", "p0 p1 p2").cpu().matches("100m").count(), 3);
}

#[test]
fn one_earlier_incident_among_three_pods_does_not_excuse_all_three() {
    let mut scene = Scene::new(3, "guard.soak: 0s");
    scene.befall("kill", "p0").wait("1m").recommend(HALF).wait("1m").befall("kill", "p0 p1 p2").wait("20s");
    assert_eq!(scene.count("Reverted"), 1);
}

#[test]
fn a_limit_that_was_added_and_cannot_be_removed_is_lifted_to_the_node() {
    let unlimited = "app 100m/- 100Mi/400Mi";
    let mut scene = Scene::new(2, "");
    scene.cluster.apply(
        json!({"kind": "Node", "metadata": {"name": "node"}, "status": {"allocatable": {"cpu": "8", "memory": "8Gi"}}}),
    );
    for name in ["p0", "p1"] {
        let resources = json!(crate::fixtures::pod(unlimited).sizes()["app"]);
        let pod = scene.pods.get_mut(name).unwrap();
        pod["spec"]["containers"][0]["resources"] = resources.clone();
        pod["status"]["containerStatuses"][0]["resources"] = resources;
        scene.edit_pod(name, json!({}));
    }
    scene.edit(&json!({"spec": {"template": {"spec": crate::fixtures::spec(unlimited)}}}).to_string());
    let limit = |scene: &Scene| scene.pods["p0"]["spec"]["containers"][0]["resources"]["limits"]["cpu"].clone();
    assert_eq!(limit(scene.recommend("app 100m/120m -/-")), "120m");
    assert_eq!(limit(scene.wait("1m").befall("unready", "p0").wait("20s")), "8");
}

#[test]
fn a_policys_condition_counts_if_it_is_new_and_not_shared() {
    let cases: [([&[&str]; 2], usize); 4] =
        [([&[], &[""]], 1), ([&[], &["p0"]], 1), ([&[""], &[""]], 0), ([&[], &["p0", "p2"]], 0)];
    for (pods, reverts) in cases {
        let alarms = pods.map(|pods| pods.iter().map(|&pod| pod.into()).collect());
        let mut scene = Scene::new(3, "").under_policy("guard: {condition: errors > 0}");
        assert_eq!(scene.recommend(HALF).signal(Ok(alarms)).wait("20s").count("Reverted"), reverts, "{pods:?}");
    }
}
