use serde_json::json;

use super::{HALF, Kubelet, Scene};
use crate::fixtures::{deployment_id, later, quantity};
use crate::model::resources::Amounts;
use crate::reconcile::inputs::Inputs;

#[test]
fn a_decrease_goes_to_one_pod_and_to_the_rest_once_it_has_soaked() {
    let mut scene = Scene::new(3, "");
    assert_eq!(scene.recommend(HALF).cpu(), "50m 100m 100m 100m");
    assert_eq!(
        (scene.cluster.ready("web"), scene.cluster.reconcile("web").recheck),
        ("Soaking".into(), Some(later("5m")))
    );
    assert_eq!(scene.wait("4m59s").cpu(), "50m 100m 100m 100m");
    assert_eq!(scene.wait("1s").cpu(), "50m 50m 50m 50m");
    assert_eq!(scene.events, ["Approved", "CanaryStarted", "CanaryPassed"]);
    assert!(scene.says("Watching"));
    assert_eq!(scene.wait("1h").cluster.status("web").guard, None);
}

#[test]
fn an_increase_does_not_wait_for_the_decrease_beside_it() {
    let cases = [
        ("app 50m/- 150Mi/-", "/requests/memory", "150Mi 150Mi 150Mi", "/requests/cpu", "50m 100m 100m"),
        ("app 50m/300m -/-", "/limits/cpu", "300m 300m 300m", "/requests/cpu", "50m 100m 100m"),
        ("app -/- 150Mi/200Mi", "/requests/memory", "150Mi 150Mi 150Mi", "/limits/memory", "200Mi 400Mi 400Mi"),
    ];
    for (sizes, rising, risen, falling, fallen) in cases {
        let mut scene = Scene::new(2, "");
        assert_eq!([scene.recommend(sizes).amounts(rising), scene.amounts(falling)], [risen, fallen], "{sizes}");
    }
}

#[test]
fn a_soak_starts_afresh_for_a_new_canary_or_a_smaller_size_and_not_for_a_larger() {
    let mut scene = Scene::new(3, "");
    assert_eq!(scene.recommend(HALF).wait("4m").delete("p0").wait("4m").cpu(), "50m 100m 100m");
    assert_eq!(scene.recommend("app 40m/- -/-").wait("4m").cpu(), "40m 100m 100m");
    assert_eq!(scene.recommend("app 60m/- -/-").wait("1m").cpu(), "60m 60m 60m");
}

#[test]
fn nothing_that_happens_to_the_replicas_skips_the_soak() {
    let mut scene = Scene::new(1, "");
    assert_eq!(scene.recommend(HALF).delete("p0").wait("1h").cpu(), "100m");
    assert_eq!(scene.edit("spec: {replicas: 0}").wait("100h").cpu(), "100m");
    assert_eq!(scene.edit("spec: {replicas: 2}").create("p1").create("p2").cpu(), "50m 100m 100m");
    assert_eq!(scene.wait("5m").cpu(), "50m 50m 50m");

    let mut idle = Scene::new(0, "");
    assert_eq!((idle.recommend(HALF).wait("1h").cpu(), idle.cluster.ready("web")), ("100m".into(), "Soaking".into()));
}

#[test]
fn only_a_workload_that_is_new_and_has_never_run_starts_at_a_decrease() {
    let cases = [("-1m", 1, 0, "50m"), ("-1m", 2, 0, "100m"), ("-1m", 1, 3, "100m"), ("-1h", 1, 0, "100m")];
    for (age, generation, ready, expected) in cases {
        let mut scene = Scene::new(0, "");
        let metadata = json!({"creationTimestamp": later(age), "generation": generation});
        scene.edit(&json!({"metadata": metadata, "status": {"readyReplicas": ready}}).to_string());
        assert_eq!(scene.recommend(HALF).cpu(), expected, "{age} {generation} {ready}");
    }
}

#[test]
fn a_canary_that_waits_for_the_limiter_has_taken_no_harm() {
    let mut scene = Scene::new(2, "");
    scene.cluster.apply(crate::fixtures::recommendation("Deployment", "web", HALF));
    for _ in 0..3 {
        let inputs = Inputs { now: scene.cluster.now, ..Inputs::default() };
        let plan = crate::reconcile::reconcile(&scene.cluster.index, &deployment_id("web"), &inputs).unwrap();
        assert!(plan.is_rate_limited);
        plan.sizing.iter().for_each(|write| scene.cluster.save("web", &write.status));
        scene.cluster.wait("20m");
    }
    assert_eq!((scene.settle().wait("5m").cpu(), scene.count("Reverted")), ("50m 50m 50m".into(), 0));
}

#[test]
fn a_resize_that_no_node_can_make_leaves_the_decrease_to_new_pods() {
    for (replicas, tries) in [(1, 1), (5, 3)] {
        let mut scene = Scene::new(replicas, "");
        scene.kubelet = Kubelet::Refusing("Infeasible", "Resize is infeasible alongside the static Memory Manager");
        scene.recommend(HALF);
        assert_eq!(scene.cpu(), "100m ".repeat(replicas) + "50m");
        assert_eq!([scene.count("CanaryStarted"), scene.count("Reverted")], [tries, 0]);
    }
}

#[test]
fn page_cache_in_the_way_of_a_limit_leaves_the_rest_to_soak_and_keeps_its_back_off() {
    let mut scene = Scene::new(2, "");
    scene.kubelet = Kubelet::KeepingMemoryLimits;
    scene.recommend("app 50m/- 50Mi/200Mi").wait("2m");
    assert_eq!([scene.cpu(), scene.amounts("/limits/memory")], ["50m 100m 100m", "400Mi 400Mi 400Mi"]);
    scene.wait("5m").wait("2m");
    assert_eq!([scene.cpu(), scene.amounts("/limits/memory")], ["50m 50m 50m", "400Mi 400Mi 200Mi"]);
    let resizes = scene.sent.len();
    assert_eq!((scene.wait("2m").wait("20m").sent.len(), scene.count("Reverted")), (resizes, 0));
}

#[test]
fn there_is_no_soak_where_no_pod_can_be_resized() {
    let cases = [
        (2, "guard.soak: 0s", true),
        (2, "apply.method: WebhookDeferredRollout", true),
        (2, "apply.method: recreate", true),
        (2, "apply.method: PatchImmediateRollout", true),
        (2, "", false),
    ];
    for (replicas, settings, is_served) in cases {
        let mut scene = Scene::new(replicas, settings);
        scene.cluster.index.cluster.support.served = is_served;
        scene.cluster.apply(crate::fixtures::recommendation("Deployment", "web", HALF));
        let status = scene.cluster.status("web");
        assert_eq!(status.pod_requests.cpu, Some(quantity("50m")), "{settings}");
        assert_eq!(status.guard.map(|guard| (guard.soak, guard.watched.len())), Some((None, 1)), "{settings}");
    }
}

#[test]
fn the_canary_is_a_pod_that_is_ready_and_well() {
    let mut scene = Scene::new(3, "");
    scene.befall("restart", "p0").befall("unready", "p1 p2").befall("unready", "p0");
    assert_eq!(scene.recommend(HALF).wait("20m").cpu(), "100m 100m 100m 100m");
    scene.cluster.wait("1s");
    assert_eq!(scene.befall("ready", "p0 p1 p2").cpu(), "100m 50m 100m 100m");
}

#[test]
fn a_limit_that_the_canary_cannot_take_reaches_no_new_pod() {
    let mut scene = Scene::new(2, "");
    let used = Amounts { cpu: None, memory: Some(quantity("300Mi")) };
    scene.cluster.usage = ["p0", "p1"].map(|pod| (pod.into(), [("app".into(), used)].into())).into();
    assert_eq!(scene.recommend("app -/- 50Mi/200Mi").wait("9m").amounts("/requests/memory"), "50Mi 100Mi 100Mi");
    assert_eq!((scene.wait("1m").amounts("/limits/memory"), scene.count("Reverted")), ("400Mi 400Mi 400Mi".into(), 1));
    let guard = scene.cluster.index.workload(&deployment_id("web")).unwrap().guard().unwrap();
    assert!(guard.back_offs[0].cause.ends_with("(MemoryInUse)"), "{guard:?}");
}

#[test]
fn a_decrease_on_demand_soaks_and_passes_without_auto_deploy() {
    let mut scene = Scene::new(2, "auto-deploy: 'false'");
    assert_eq!(scene.recommend(HALF).ask().cpu(), "50m 100m 100m");
    assert_eq!(scene.wait("5m").cpu(), "50m 50m 50m");
}

#[test]
fn a_pause_ends_the_soak_and_resuming_starts_it_again() {
    let mut scene = Scene::new(2, "");
    let pause = |on: bool| format!("metadata: {{annotations: {{snug.dev/disable-proactive-update: '{on}'}}}}");
    assert_eq!(scene.recommend(HALF).edit(&pause(true)).wait("1h").edit(&pause(false)).cpu(), "50m 100m 100m");
    assert_eq!(scene.wait("5m").cpu(), "50m 50m 50m");
}
