//! `snug off` and `snug on`.

use super::Scene;
use crate::fixtures::{cluster_settings, intermediate_owner, merged, owned_by, switched_off, yaml};
use crate::index::CachedObject;

const SMALLER: &str = "app 50m/- -/-";

impl Scene {
    fn sized(settings: &str) -> Self {
        let mut scene = Self::new(0, &format!("guard.soak: 0s, {settings}"));
        scene.recommend(SMALLER).create("p0").create("p1");
        scene
    }

    fn off(&mut self, restore: &str) -> &mut Self {
        self.cluster.apply(switched_off(restore));
        self.settle()
    }

    fn on(&mut self) -> &mut Self {
        self.cluster.record("", CachedObject::Switch(None));
        self.settle()
    }

    fn is_restored(&mut self) -> bool {
        self.cluster.ready("web") == "Restored"
    }
}

#[test]
fn off_sizes_nothing_more_and_on_brings_back_the_target_and_its_watch() {
    for (restore, while_off) in [("", "50m 50m 100m"), ("true", "100m 100m 100m")] {
        let mut scene = Scene::sized("");
        let before = scene.cluster.status("web");
        assert_eq!(scene.off(restore).wait("100h").cpu(), while_off);
        let approval = scene.cluster.status("web").condition("TargetApproved").unwrap().message.clone();
        assert!(approval.contains("snug is off since 2027-01-15T08:00:00Z, by admin"), "{approval}");
        let after = scene.on().cluster.status("web");
        assert_eq!(
            (scene.cpu(), &after.target, &after.changes),
            ("50m 50m 50m".into(), &before.target, &before.changes)
        );
        assert!(scene.says("Watching"));
    }
}

#[test]
fn nothing_keeps_a_pod_from_being_restored() {
    type Story = fn(&mut Scene);
    const UNSCHEDULED: &str =
        "{spec: {nodeName: null}, status: {phase: Pending, conditions: [], containerStatuses: []}}";
    let cases: [Story; 8] = [
        |scene| _ = scene.edit("metadata: {annotations: {snug.dev/disable-proactive-update: 'true'}}"),
        |scene| _ = scene.edit("metadata: {annotations: {snug.dev/apply.method: WebhookDeferredRollout}}"),
        |scene| _ = scene.edit("metadata: {annotations: {snug.dev/schedule: often}}"),
        |scene| scene.cluster.apply(cluster_settings("enableWorkloadAutoscaler: false")),
        |scene| scene.cluster.apply(yaml("{kind: Namespace, metadata: {name: shop}}")),
        |scene| _ = scene.report("p0", UNSCHEDULED),
        |scene| _ = scene.report("p0", "status: {phase: Pending, conditions: [], containerStatuses: []}"),
        |scene| {
            let link = intermediate_owner("ReplicaSet", "web-1", owned_by("Deployment", "web"));
            scene.cluster.apply(merged(link, "metadata: {annotations: {deployment.kubernetes.io/revision: '1'}}"));
            scene.edit("metadata: {annotations: {deployment.kubernetes.io/revision: '2'}}");
        },
    ];
    for (index, story) in cases.into_iter().enumerate() {
        let mut scene = Scene::sized("");
        story(&mut scene);
        assert!(!scene.is_restored());
        assert_eq!(scene.off("true").wait("1h").cpu(), "100m 100m 100m", "case {index}");
        assert!(scene.is_restored(), "case {index}");
    }
}

#[test]
fn one_workload_can_be_restored_while_snug_is_off() {
    let mut scene = Scene::sized("");
    assert!(scene.off("").edit("metadata: {annotations: {snug.dev/restore: 'true'}}").is_restored());
}

#[test]
fn a_pod_that_was_resized_by_hand_is_not_called_restored() {
    let mut scene = Scene::sized("");
    scene.resized_by("kubectl-patch", "p0", "180m").off("true");
    assert_eq!((scene.cpu(), scene.cluster.ready("web")), ("180m 100m 100m".into(), "ResizedByHand".into()));
}
