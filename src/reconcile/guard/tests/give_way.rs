use serde_json::json;

use super::{Kubelet, Scene};
use crate::fixtures::{cluster_settings, intermediate_owner, limited_container, merged, owned_by, pod, yaml};
use crate::index::CachedObject;
use crate::reconcile::inputs::PrecheckFailure;

const GUARANTEED: &str = "app 600m/600m 400Mi/400Mi";
const SMALL: &str = "app 200m/- 60Mi/-";
const LIVENESS: &str = "livenessProbe: {exec: {}}";
const SLOW_START: &str = "startupProbe: {periodSeconds: 30, failureThreshold: 60}";
const EVICTED: &str = "status: {phase: Failed, reason: Evicted, message: 'The node was low on resource: memory. '}";

impl Scene {
    /// Two Guaranteed Pods that have had [`SMALL`] for three weeks.
    fn long_after_a_decrease(settings: &str) -> Self {
        let mut scene = Self::with_template(GUARANTEED, 2, "guard.soak: 0s");
        scene.recommend(SMALL).wait("500h");
        assert_eq!(scene.cluster.status("web").guard, None);
        scene.web = crate::fixtures::annotated(scene.web.clone(), settings);
        scene.edit("{}");
        scene
    }

    fn memory(&mut self) -> String {
        self.amounts("/limits/memory")
    }

    fn throttle(&mut self, pod: &str, limit: &str) -> &mut Self {
        self.cluster.record("", CachedObject::Throttled([limited_container(pod, limit)].into()));
        self.settle()
    }

    fn oom_loop(&mut self, pod: &str) -> &mut Self {
        self.crash(pod, "OOMKilled", 137, "1s").restart_briefly(pod).crash(pod, "OOMKilled", 137, "0s")
    }

    /// Restarts a container that is killed before any status shows it running.
    fn restart_briefly(&mut self, pod: &str) -> &mut Self {
        self.wait("10s").pods.get_mut(pod).unwrap()["status"]["containerStatuses"][0]["restartCount"] = 1.into();
        self
    }
}

#[test]
fn an_oom_kill_brings_memory_alone_back_under_any_settings() {
    let settings = [
        "",
        "reliability.oom.memory-bump-up.enabled: 'true'",
        "reliability.oom.memory-bump-up.enabled: 'false'",
        "auto-deploy: 'false'",
        "schedule: '@never'",
        "guard.watch: 0s",
        "apply.method: WebhookDeferredRollout",
        "apply.method: recreate",
        "apply.method: soon",
        "apply.drift-threshold.memory: 900%",
    ];
    for settings in settings {
        let mut scene = Scene::long_after_a_decrease(settings);
        assert_eq!(scene.befall("kill", "p0").memory(), "400Mi 400Mi 400Mi", "{settings}");
        assert_eq!(scene.wait("1m").wait("2000h").memory(), "400Mi 400Mi 400Mi", "{settings}");
        assert_eq!((scene.cpu(), scene.count("Reverted")), ("200m 200m 200m".into(), 1), "{settings}");
        assert_eq!(scene.disruptions, [""; 0], "{settings}");
    }
}

#[test]
fn relief_reaches_a_workload_that_snug_otherwise_leaves_alone() {
    let departures = [
        cluster_settings("enableWorkloadAutoscaler: false"),
        yaml("{kind: Namespace, metadata: {name: shop}}"),
        crate::fixtures::annotated(Scene::with_template(GUARANTEED, 2, "").web, "disable-proactive-update: 'true'"),
    ];
    for departure in departures {
        let mut scene = Scene::long_after_a_decrease("");
        scene.cluster.apply(departure.clone());
        assert_eq!(scene.befall("kill", "p0").memory(), "400Mi 400Mi 400Mi", "{departure}");
        assert_eq!(scene.cpu(), "200m 200m 600m", "{departure}");
    }
}

#[test]
fn relief_reaches_a_pod_of_an_outgoing_revision() {
    let mut scene = Scene::long_after_a_decrease("");
    let revision =
        |number: &str| format!("metadata: {{annotations: {{deployment.kubernetes.io/revision: '{number}'}}}}");
    scene
        .cluster
        .apply(merged(intermediate_owner("ReplicaSet", "web-1", owned_by("Deployment", "web")), &revision("1")));
    assert_eq!(scene.edit(&revision("2")).befall("kill", "p0").memory(), "400Mi 400Mi 400Mi");
}

#[test]
fn each_failure_gives_back_what_explains_it() {
    type Story = fn(&mut Scene) -> &mut Scene;
    let cases: [(&str, Story, [&str; 2]); 19] = [
        ("exit 137", |scene| scene.crash("p0", "Error", 137, "1h"), ["200m", "400Mi"]),
        ("eviction", |scene| scene.report("p0", EVICTED), ["200m", "400Mi"]),
        ("throttling", |scene| scene.throttle("p0", "200m"), ["600m", "60Mi"]),
        (
            "two failed starts",
            |s| s.crash("p0", "Error", 1, "5s").restart("p0").crash("p0", "Error", 1, "5s"),
            ["600m", "400Mi"],
        ),
        ("a start that never ends", |scene| scene.start_slowly("p0", "5m"), ["600m", "400Mi"]),
        (
            "one failed start",
            |scene| scene.crash("p0", "Error", 1, "5s").restart("p0").befall("ready", "p0"),
            ["200m", "60Mi"],
        ),
        ("two aborts", |s| s.befall("restart", "p0").wait("1h").crash("p0", "Error", 134, "1h"), ["200m", "400Mi"]),
        ("one abort", |scene| scene.crash("p0", "Error", 134, "1h"), ["200m", "60Mi"]),
        (
            "a probe among many",
            |s| s.create("p2").probe("p0", LIVENESS).crash("p0", "Error", 137, "1h"),
            ["200m", "60Mi"],
        ),
        (
            "a probe or a kill in two Pods",
            |s| {
                s.create("p2").probe("p0", LIVENESS).probe("p2", LIVENESS);
                s.crash("p0", "Error", 137, "1h").crash("p2", "Error", 137, "1h")
            },
            ["200m", "400Mi"],
        ),
        (
            "a slow start that its probe allows",
            |s| s.probe("p0", SLOW_START).start_slowly("p0", "29m"),
            ["200m", "60Mi"],
        ),
        ("a start slower than that", |s| s.probe("p0", SLOW_START).start_slowly("p0", "30m"), ["600m", "400Mi"]),
        ("a wait for a volume", |scene| scene.stay_uncreated("p0"), ["200m", "60Mi"]),
        ("one Pod that fails for good", |scene| scene.fail_for_good("p0"), ["200m", "60Mi"]),
        ("two that do", |scene| scene.create("p2").fail_for_good("p0").fail_for_good("p2"), ["600m", "400Mi"]),
        ("throttling at an earlier limit", |scene| scene.throttle("p0", "100m"), ["200m", "60Mi"]),
        (
            "a deletion",
            |s| s.report("p0", "metadata: {deletionTimestamp: '2027-01-01T00:00:00Z'}").crash("p0", "Error", 137, "1h"),
            ["200m", "60Mi"],
        ),
        ("a node's restart", |scene| scene.crash("p0", "ContainerStatusUnknown", 137, "1h"), ["200m", "60Mi"]),
        ("an eviction for disk", |s| s.report("p0", &EVICTED.replace("memory", "ephemeral-storage")), ["200m", "60Mi"]),
    ];
    for (what, story, [cpu, memory]) in cases {
        let mut scene = Scene::long_after_a_decrease("");
        let next = story(&mut scene).cluster.status("web").next_pod;
        assert_eq!(next, pod(&format!("app {cpu}/{cpu} {memory}/{memory}")).sizes(), "{what}");
        assert_eq!(scene.pods["p1"]["spec"]["containers"][0]["resources"], json!(next["app"]), "{what}");
    }
}

impl Scene {
    fn start_slowly(&mut self, pod: &str, time: &str) -> &mut Self {
        self.crash(pod, "Error", 1, "1h").restart(pod);
        self.pods.get_mut(pod).unwrap()["status"]["containerStatuses"][0]["ready"] = false.into();
        self.report(pod, "{}").wait(time)
    }

    fn probe(&mut self, pod: &str, probe: &str) -> &mut Self {
        json_patch::merge(&mut self.pods.get_mut(pod).unwrap()["spec"]["containers"][0], &yaml(probe));
        self.report(pod, "{}")
    }

    fn stay_uncreated(&mut self, pod: &str) -> &mut Self {
        let waiting = "containerStatuses: [{name: app, ready: false, state: {waiting: {reason: ContainerCreating}}}]";
        self.report(pod, &format!("status: {{phase: Pending, startTime: '{}', {waiting}}}", self.cluster.now))
            .wait("6m")
    }

    fn fail_for_good(&mut self, pod: &str) -> &mut Self {
        self.crash(pod, "Error", 1, "5s").report(pod, "status: {phase: Failed}")
    }

    fn fail_twice(&mut self, pod: &str) -> &mut Self {
        self.wait("1m").crash(pod, "Error", 1, "5s").restart(pod).crash(pod, "Error", 1, "5s")
    }
}

#[test]
fn a_container_that_is_never_created_under_a_tiny_limit_cannot_start() {
    let mut scene = Scene::with_template(GUARANTEED, 2, "guard.soak: 0s");
    assert_eq!(scene.recommend("app -/- 6Mi/-").wait("500h").stay_uncreated("p0").count("Reverted"), 1);
}

#[test]
fn a_broken_old_revision_does_not_excuse_a_new_one_that_cannot_start() {
    let mut scene = Scene::with_template(GUARANTEED, 1, "guard.soak: 0s, apply.method: WebhookDeferredRollout");
    let revision = |number: u8| format!("metadata: {{annotations: {{deployment.kubernetes.io/revision: '{number}'}}}}");
    for number in [1, 2] {
        let link = intermediate_owner("ReplicaSet", &format!("web-{number}"), owned_by("Deployment", "web"));
        scene.cluster.apply(merged(link, &revision(number)));
    }
    scene.recommend(SMALL).edit(&revision(2)).fail_twice("p0").admit("p1");
    scene.edit_pod("p1", json!({"metadata": {"ownerReferences": owned_by("ReplicaSet", "web-2")}}));
    scene.fail_twice("p1").restart("p0").fail_twice("p0");
    assert_eq!(scene.cluster.status("web").guard.unwrap().floors.len(), 2);
}

#[test]
fn the_end_of_a_bump_up_uncovers_no_size_below_a_floor() {
    let mut scene = Scene::long_after_a_decrease("reliability.oom.memory-bump-up.enabled: 'true'");
    scene.befall("kill", "p0").wait("1h").befall("kill", "p0").wait("1h");
    assert_eq!(scene.count("BumpedUp"), 1);
    (0..20).for_each(|_| _ = scene.wait("24h"));
    assert_eq!((scene.count("BumpUpEnded"), scene.memory()), (1, "400Mi 400Mi 400Mi".into()));
}

#[test]
fn an_apply_that_is_refused_keeps_the_floors() {
    let mut scene = Scene::long_after_a_decrease("");
    scene.befall("kill", "p0").wait("1h").cluster.record("web", CachedObject::Recommendation(None));
    assert_eq!(scene.ask().recommend(SMALL).wait("500h").memory(), "400Mi 400Mi 400Mi");
}

#[test]
fn a_pod_that_was_killed_gets_what_a_quota_has_left() {
    let mut scene = Scene::long_after_a_decrease("");
    let quota =
        "{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {memory: 1000Mi}}, status: {used: {memory: 800Mi}}}";
    scene.cluster.apply(yaml(quota));
    scene.sent.clear();
    assert_eq!(scene.befall("kill", "p0").sent[0], "p0 260Mi");
}

#[test]
fn a_kill_from_before_the_decrease_or_under_a_limit_set_by_hand_is_not_blamed() {
    let mut earlier = Scene::with_template(GUARANTEED, 2, "guard.soak: 0s");
    assert_eq!(earlier.befall("kill", "p0").wait("2h").recommend(SMALL).wait("1m").memory(), "60Mi 60Mi 60Mi");

    let mut by_hand = Scene::with_template(GUARANTEED, 1, "guard.soak: 0s");
    by_hand.recommend("app 200m/- -/-").wait("2h");
    let lowered = json!(pod("app 200m/200m 60Mi/60Mi").sizes()["app"]);
    by_hand.pods.get_mut("p0").unwrap()["spec"]["containers"][0]["resources"] = lowered;
    assert_eq!(by_hand.befall("kill", "p0").count("Reverted"), 0);
}

#[test]
fn an_evicted_pod_counts_even_if_its_controller_has_deleted_it_already() {
    let mut scene = Scene::long_after_a_decrease("");
    scene.edit_pod("p0", yaml(EVICTED));
    assert_eq!(scene.delete("p0").memory(), "400Mi 400Mi");
    assert_eq!((scene.wait("1m").ask().memory(), scene.count("Reverted")), ("60Mi 60Mi".into(), 1));
}

#[test]
fn what_failed_is_a_floor_until_snug_apply() {
    let mut scene = Scene::long_after_a_decrease("");
    scene.befall("kill", "p0").wait("1h");
    assert_eq!(scene.recommend("app 200m/- 74Mi/-").wait("2000h").memory(), "400Mi 400Mi 400Mi");
    assert!(scene.says("BackingOff"));
    assert_eq!(scene.recommend("app 200m/- 75Mi/-").memory(), "75Mi 75Mi 75Mi");
    assert_eq!(scene.recommend(SMALL).memory(), "75Mi 75Mi 75Mi");
    assert_eq!((scene.ask().memory(), scene.count("Reverted")), ("60Mi 60Mi 60Mi".into(), 1));
}

#[test]
fn a_failure_to_start_that_the_template_shares_is_not_a_floor() {
    let mut scene = Scene::long_after_a_decrease("");
    scene.fail_twice("p0").create("p2").fail_twice("p2");
    assert_eq!(scene.delete("p2").wait("5h").memory().matches("60Mi").count(), 0);
    assert!(scene.wait("1h").memory().ends_with("60Mi 60Mi"));

    let mut soaking = Scene::with_template(GUARANTEED, 2, "");
    soaking.recommend(SMALL).fail_twice("p1").fail_twice("p0");
    assert_eq!(soaking.cluster.status("web").guard.unwrap().floors, []);
}

#[test]
fn a_canarys_memory_comes_back_on_a_full_node_and_it_is_not_traded_for_a_pod_that_cannot_be_scheduled() {
    let mut scene = Scene::with_template(GUARANTEED, 1, "");
    scene.recommend(SMALL).wait("1m").kubelet = Kubelet::OutOfCpu;
    let filler = crate::fixtures::running("filler", json!([]), "app 7700m/- -/-");
    scene.cluster.apply(merged(filler, "spec: {nodeName: node}"));
    scene.oom_loop("p0").wait("1m");
    assert_eq!([scene.cpu(), scene.memory()], ["200m 600m", "400Mi 400Mi"]);
    assert_eq!((scene.cluster.ready("web"), scene.disruptions.len()), ("ReplacementWouldNotFit".into(), 0));

    // The first raise was sent while the container was down, so it takes another to reach the Pod's cgroup.
    scene.sent.clear();
    assert_eq!(scene.restart("p0").befall("ready", "p0").wait("1m").sent, ["p0 399Mi", "p0 400Mi"]);
}

#[test]
fn a_pod_is_not_kept_down_by_a_node_that_is_full_only_of_snugs_increases() {
    let mut scene = Scene::with_template(GUARANTEED, 1, "");
    scene.recommend(SMALL).wait("1m").kubelet = Kubelet::OutOfCpu;
    let sizes = |cpu| json!({"app": {"requests": {"cpu": cpu}}});
    let record = json!({"v": 1, "containers": sizes("1"), "applied": sizes("7700m")}).to_string();
    let mut raised = merged(crate::fixtures::running("raised", json!([]), "app 7700m/- -/-"), "spec: {nodeName: node}");
    raised["metadata"]["annotations"] = json!({"snug.dev/original-resources": record});
    scene.cluster.apply(raised);
    assert_eq!(scene.oom_loop("p0").wait("1m").disruptions, ["evict p0"]);
}

#[test]
fn a_pod_is_read_afresh_before_it_is_evicted_for_being_down() {
    let mut scene = Scene::long_after_a_decrease("");
    scene.read_afresh.clear();
    assert_eq!(scene.oom_loop("p0").wait("1m").disruptions, ["evict p0"]);
    assert_eq!(scene.read_afresh, ["p0"]);
}

#[test]
fn no_gate_keeps_a_pod_down() {
    type Gate = fn(&mut Scene);
    let cases: [(Gate, &str); 6] = [
        (|scene| _ = scene.report("p0", "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}"), "evict p0"),
        (|scene| _ = scene.edit("spec: {paused: true}"), "evict p0"),
        (
            |scene| _ = scene.edit("metadata: {annotations: {snug.dev/apply.method: WebhookDeferredRollout}}"),
            "evict p0",
        ),
        (|scene| _ = scene.edit("metadata: {annotations: {snug.dev/disable-proactive-update: 'true'}}"), "evict p0"),
        (|scene| scene.cluster.refusal = Some(PrecheckFailure::WebhookUnreachable(String::new())), "evict p0"),
        (|scene| scene.cluster.refusal = Some(PrecheckFailure::DisruptionBudget), "expire p0"),
    ];
    for (index, (gate, expected)) in cases.into_iter().enumerate() {
        let mut scene = Scene::long_after_a_decrease("");
        gate(&mut scene);
        assert_eq!(scene.oom_loop("p0").wait("1m").disruptions, [expected], "case {index}");
    }
}

#[test]
fn a_patched_template_goes_back_past_a_pause() {
    let mut scene = Scene::with_template(GUARANTEED, 1, "apply.method: PatchImmediateRollout");
    scene.recommend("app -/- 60Mi/-").wait("5s").admit("p1");
    let record = scene.pods["p1"]["metadata"]["annotations"].clone();
    let template =
        json!({"metadata": {"annotations": record}, "spec": crate::fixtures::spec("app 600m/600m 60Mi/60Mi")});
    let patched =
        json!({"metadata": {"generation": 1}, "spec": {"template": template}, "status": {"observedGeneration": 1}});
    scene.edit(&patched.to_string()).delete("p0").wait("100h").disruptions.clear();
    scene.edit("metadata: {annotations: {snug.dev/disable-proactive-update: 'true'}}").crash(
        "p1",
        "OOMKilled",
        137,
        "1s",
    );
    assert_eq!(scene.disruptions, ["patch memory request 400Mi, memory limit 400Mi"]);
    assert_eq!(scene.pods["p1"]["spec"]["containers"][0]["resources"]["limits"]["memory"], "400Mi");
}

#[test]
fn a_workload_whose_pods_fail_is_not_ready_and_says_how() {
    type Story = fn(&mut Scene) -> &mut Scene;
    const RETRIED_INIT: &str = "{spec: {initContainers: [{name: init}]}, status: {initContainerStatuses: \
        [{name: init, restartCount: 1, state: {terminated: {exitCode: 0}}}]}}";
    const UNSUITED: &str = "{spec: {nodeName: null}, status: {phase: Pending, containerStatuses: [], conditions: \
        [{type: PodScheduled, status: 'False', reason: Unschedulable, message: no node matches}]}}";
    let cases: [(Story, &str); 10] = [
        (|scene| scene.crash("p0", "OOMKilled", 137, "1h"), "OOMKilled"),
        (|scene| scene.crash("p0", "Error", 1, "1h"), "ContainerCrashing"),
        (|scene| scene.crash("p0", "Error", 1, "1h").restart("p0").befall("ready", "p0"), "AtTarget"),
        (
            |s| s.befall("restart", "p0").crash("p0", "Error", 1, "30s").restart("p0").befall("ready", "p0"),
            "ContainerCrashing",
        ),
        (
            |s| s.befall("restart", "p0").crash("p0", "Error", 1, "30s").restart("p0").befall("ready", "p0").wait("1m"),
            "AtTarget",
        ),
        (|scene| scene.report("p0", RETRIED_INIT), "AtTarget"),
        (|scene| scene.report("p0", UNSUITED), "PodUnschedulable"),
        (|scene| scene.befall("unready", "p0").wait("1m"), "AtTarget"),
        (|scene| scene.befall("unready", "p0").wait("2m"), "PodNotReady"),
        (|scene| scene.delete("p0").admit("p2").report("p2", EVICTED), "PodEvicted"),
    ];
    for (index, (story, reason)) in cases.into_iter().enumerate() {
        let mut scene = Scene::new(2, "");
        assert_eq!(story(scene.recommend("app 150m/- -/-").wait("1h")).cluster.ready("web"), reason, "case {index}");
    }
}
