//! People, controllers and webhooks that also resize Pods, and an index that cannot be trusted.

use serde_json::json;

use super::{Kubelet, Scene};
use crate::fixtures::{NOW, deployment_id, merged, owned_by, resized_by, workload, yaml};
use crate::index::{CachedObject, Kind};
use crate::reconcile::inputs::{FailedPrecheck, InputRequest, Inputs, Precheck, PrecheckFailure};
use crate::reconcile::lane::Lane;
use crate::reconcile::reconcile;

const LARGER: &str = "app 150m/- -/-";

impl Scene {
    pub(super) fn resized_by(&mut self, manager: &str, name: &str, cpu: &str) -> &mut Self {
        let pod = self.pods.get_mut(name).unwrap();
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = cpu.into();
        pod["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"] = cpu.into();
        self.edit_pod(name, json!({"metadata": {"managedFields": resized_by(manager, "app", self.cluster.now)}}));
        self.settle()
    }

    fn says_in_ready(&mut self, words: &str) -> bool {
        self.cluster.status("web").condition("Ready").unwrap().message.contains(words)
    }

    fn lane(&self) -> Lane {
        Lane::for_limiters(&self.cluster.index.workload(&deployment_id("web")).unwrap())
    }

    fn queue_lane(&self) -> Lane {
        Lane::for_queue(&self.cluster.index.workload(&deployment_id("web")).unwrap())
    }
}

#[test]
fn a_resize_with_no_effect_backs_off_is_given_up_and_starts_afresh_at_snug_apply() {
    let mut scene = Scene::new(1, "");
    scene.kubelet = Kubelet::Pinned;
    scene.recommend(LARGER);
    (0..30).for_each(|_| _ = scene.wait("1s"));
    assert_eq!((scene.wait("5s").sent.len(), scene.cluster.ready("web")), (5, "Overwritten".into()));
    (0..30).for_each(|_| _ = scene.wait("1h"));
    assert!(scene.sent.len() == 11 && scene.says_in_ready("given up") && scene.says_in_ready("admission webhook"));
    scene.kubelet = Kubelet::Obliging;
    assert_eq!(scene.ask().cpu(), "150m 150m");
}

#[test]
fn a_resize_that_a_controller_undoes_at_any_delay_is_given_up_and_names_it() {
    for delay in ["1s", "1h", "24h"] {
        let mut scene = Scene::new(1, "");
        scene.recommend(LARGER);
        (0..30).for_each(|_| _ = scene.wait(delay).resized_by("booster", "p0", "100m").wait("2h"));
        assert!(scene.sent.len() == 11 && scene.says_in_ready("booster has undone"), "{delay}: {:?}", scene.sent);
    }
}

#[test]
fn a_resize_by_hand_outlasts_new_targets_under_every_method_until_snug_apply() {
    let cases =
        [("kubectl-patch", "180m", LARGER), ("kubectl-edit", "100m", LARGER), ("script", "180m", "app 100m/- -/-")];
    for (manager, cpu, recommended) in cases {
        for method in ["WebhookHybridRollout", "inplace", "recreate"] {
            let mut scene = Scene::new(0, &format!("apply.method: {method}"));
            scene.recommend(recommended).create("p0").create("p1").resized_by(manager, "p0", cpu).wait("1h");
            assert_eq!((scene.cluster.ready("web"), scene.count("ResizedByHand")), ("ResizedByHand".into(), 1));
            assert!(
                scene.delete("p1").recommend("app 160m/- -/-").wait("48h").cpu().starts_with(cpu),
                "{manager} {method}"
            );
            assert_eq!(scene.disruptions, [""; 0]);
        }
    }
    let mut scene = Scene::new(1, "");
    scene.recommend(LARGER).resized_by("kubectl-patch", "p0", "180m").recommend("app 150m/- 200Mi/-").wait("48h");
    assert_eq!([scene.cpu(), scene.amounts("/requests/memory")], ["180m 150m", "200Mi 200Mi"]);
    assert_eq!(scene.ask().cpu(), "150m 150m");
    assert_eq!(scene.wait("1s").resized_by("kubectl-patch", "p0", "170m").wait("1h").cpu(), "170m 150m");
}

#[test]
fn a_budget_that_blocks_many_pods_that_are_down_is_asked_about_only_a_few() {
    let mut scene = Scene::new(8, "apply.method: recreate");
    scene.cluster.refusal = Some(PrecheckFailure::DisruptionBudget);
    scene.befall("unready", "p0 p1 p2 p3 p4 p5 p6 p7").recommend(LARGER).wait("11m");
    let mut inputs = Inputs { now: scene.cluster.now, usage: Some(Default::default()), ..Inputs::default() };
    while let Err(InputRequest::Precheck(pod)) = reconcile(&scene.cluster.index, &deployment_id("web"), &inputs) {
        let outcome = Err(FailedPrecheck { cause: PrecheckFailure::DisruptionBudget, retry_at: inputs.now });
        inputs.prechecks.push(Precheck { pod, outcome });
    }
    assert_eq!((inputs.prechecks.len(), scene.cluster.ready("web")), (3, "DisruptionBudget".into()));
}

#[test]
fn a_stale_index_passes_no_soak_and_starts_nothing() {
    let mut scene = Scene::new(2, "");
    scene.recommend("app 50m/- -/-").cluster.record("", CachedObject::Stale(Kind::Pod, Some(NOW)));
    scene.cluster.wait("1h");
    assert_eq!(scene.cluster.reconcile("web"), Default::default());
    scene.cluster.record("", CachedObject::Stale(Kind::Pod, None));
    assert_eq!(scene.cluster.reconcile("web").rests_on[0].name, "p0");
}

#[test]
fn what_cannot_be_read_is_never_taken_to_be_absent() {
    let target = "targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}";
    let mut later_release = Scene::new(1, "");
    let sizing = format!(
        "{{kind: Sizing, metadata: {{name: deployment-web, ownerReferences: {}}}, spec: {{{target}, applyRequest: old}}, \
         status: {{delivery: {{pending: {{kind: Teleport}}}}}}}}",
        owned_by("Deployment", "web")
    );
    later_release.recommend(LARGER).cluster.apply(yaml(&sizing));
    let plan = later_release.cluster.reconcile("web");
    assert!(plan.sizing.is_none() && plan.pods.is_empty() && plan.warning.unwrap().message.contains("Teleport"));

    for kind in ["HorizontalPodAutoscaler", "VerticalPodAutoscaler"] {
        let mut scene = Scene::new(1, "");
        scene
            .cluster
            .apply(yaml(&format!("{{kind: {kind}, metadata: {{name: odd}}, spec: {{{target}, metrics: 7}}}}")));
        assert_eq!(
            (scene.recommend(LARGER).cpu(), scene.cluster.ready("web")),
            ("100m 100m".into(), "Unreadable".into())
        );
        scene
            .cluster
            .apply(yaml(&format!("{{kind: {kind}, metadata: {{name: odd}}, spec: {{targetRef: {{name: other}}}}}}")));
        assert_eq!(scene.settle().cpu(), "150m 150m");
    }
}

#[test]
fn a_workload_is_urgent_while_a_pod_is_down_and_has_relief_until_its_pods_are_back() {
    let mut scene = Scene::with_template("app 600m/600m 400Mi/400Mi", 2, "guard.soak: 0s");
    assert_eq!(scene.recommend("app -/- 60Mi/-").wait("500h").lane(), Lane::Routine);
    scene.kubelet = Kubelet::Pinned;
    assert_eq!(scene.befall("kill", "p0").lane(), Lane::Relief);
    assert_eq!(scene.crash("p1", "OOMKilled", 137, "1m").lane(), Lane::Urgent);
    scene.restart("p1").befall("ready", "p1");
    scene.kubelet = Kubelet::Obliging;
    assert_eq!(scene.wait("1m").lane(), Lane::Routine);
    assert_eq!(scene.edit("metadata: {annotations: {snug.dev/restore: 'true'}}").lane(), Lane::Relief);
}

#[test]
fn lost_readiness_under_a_watched_decrease_jumps_the_queue_but_not_the_limiter() {
    for (watched_for, expected) in [("1m", Lane::Urgent), ("500h", Lane::Routine)] {
        let mut scene = Scene::new(2, "guard.soak: 0s");
        assert_eq!(scene.recommend(super::HALF).wait(watched_for).queue_lane(), Lane::Routine);
        let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": scene.cluster.now});
        scene.edit_pod("p0", json!({"status": {"conditions": [unready]}}));
        assert_eq!([scene.queue_lane(), scene.lane()], [expected, Lane::Routine], "{watched_for}");
        assert_eq!([scene.settle().queue_lane(), scene.lane()], [expected, Lane::Routine], "{watched_for}");
    }
}

#[test]
fn a_daemon_set_that_can_have_no_pod_on_a_node_caps_nothing_there() {
    for (cpu, status) in
        [("7", "{observedGeneration: 1, desiredNumberScheduled: 1}"), ("9", "{currentNumberScheduled: 1}")]
    {
        let mut scene = Scene::new(0, "");
        scene
            .cluster
            .apply(merged(workload("DaemonSet", "agent", &format!("app {cpu}/- -/-")), &format!("status: {status}")));
        assert_eq!(scene.recommend("app 2/- -/-").cpu(), "2");
    }
}
