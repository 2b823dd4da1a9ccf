use serde_json::json;

use super::{HALF, Scene};
use crate::model::guard_signals::Flags;

const ALL_BACK: &str = "100m 100m 100m 100m 100m 100m";
const ALL_HALVED: &str = "50m 50m 50m 50m 50m 50m";

#[test]
fn each_harm_to_the_canary_reverts_it_and_no_other_pod_is_touched() {
    for (what, after) in [("kill", "0s"), ("restart", "20s"), ("unready", "20s")] {
        let mut scene = Scene::new(5, "");
        scene.recommend(HALF).wait("1m").befall(what, "p0").befall("ready", "p0").wait(after);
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
    assert_eq!(starting.wait("1m").count("Reverted"), 1);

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
fn throttling_and_a_policys_condition_count_if_they_are_new_and_not_shared() {
    let throttled = |pods: &str| Flags {
        throttled: pods.split_whitespace().map(|pod| (pod.into(), "app".into())).collect(),
        ..Flags::default()
    };
    let alarmed = |pods: &[&str]| Flags { alarmed: pods.iter().map(|&pod| pod.into()).collect(), ..Flags::default() };
    let cases = [
        ([throttled(""), throttled("p0")], 1),
        ([throttled("p0 p1"), throttled("p0")], 0),
        ([throttled(""), throttled("p0 p1")], 0),
        ([throttled(""), throttled("p1")], 0),
        ([alarmed(&[]), alarmed(&[""])], 1),
        ([alarmed(&[]), alarmed(&["p0"])], 1),
        ([alarmed(&[""]), alarmed(&[""])], 0),
        ([alarmed(&[]), alarmed(&["p0", "p2"])], 0),
    ];
    for (flags, reverts) in cases {
        let mut scene =
            Scene::new(3, "").under_policy("guard: {condition: errors > 0}, limitPolicies: {cpu: {keepRatio: true}}");
        assert_eq!(scene.recommend(HALF).signal(Ok(flags.clone())).wait("20s").count("Reverted"), reverts, "{flags:?}");
    }
}
