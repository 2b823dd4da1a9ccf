//! Failures that no soak or watch sees, because they come with a later Pod.

use serde_json::{Value, json};

use super::{Scene, side_by_side, web};
use crate::support::manifests::{annotated, hungry_container, merged, recommendation, yaml};
use crate::support::{await_eq, await_true};
use crate::{name, uids};

/// A workload that needs 100Mi for a moment as it starts, and whose decreases are not watched.
fn hungry(kind: &str, settings: &str) -> Value {
    let containers = json!([hungry_container("limits: {cpu: 150m, memory: 160Mi}")]);
    let mut web = annotated(web(kind, 1, "{}"), &format!("guard.watch: 0s, {settings}"));
    web["spec"]["template"]["spec"]["containers"] = containers;
    web
}

fn lower_memory(scene: &Scene) {
    scene.recommend("memory: 40Mi");
    await_eq(|| scene.sizing()["status"]["nextPod"]["app"]["limits"]["memory"].clone(), "40Mi");
}

#[test]
fn a_pod_that_cannot_start_gets_its_memory_back_under_every_method() {
    let cases = [
        ("Deployment", "apply.method: WebhookDeferredRollout"),
        ("Deployment", "apply.method: PatchImmediateRollout"),
        ("StatefulSet", "apply.method: WebhookDeferredRollout, reliability.oom.memory-bump-up.enabled: 'true'"),
    ];
    side_by_side("unstartable", cases, |namespace, (kind, settings)| {
        let scene = Scene::start(namespace, hungry(kind, settings));
        scene.scope().apply(recommendation(kind, "web", "memory: 40Mi"));
        if !settings.contains("Patch") {
            lower_memory(&scene);
            scene.scope().delete("Pod", name(&scene.before[0]));
        }
        scene.scope().await_event("Reverted");
        await_eq(
            || (scene.actual("/limits/memory"), scene.scope().reason("Sizing", &scene.sizing_name(), "Ready")),
            (vec![json!("160Mi")], json!("AtTarget")),
        );
        scene.scope().assert_snug(
            &format!("explain -v {kind}/web"),
            0,
            "snug goes below memory limit 50Mi only if you run snug apply",
        );
    });
}

#[test]
fn a_disruption_budget_does_not_keep_a_pod_down() {
    let mut web = hungry("Deployment", "apply.method: WebhookDeferredRollout");
    // The container dies too soon for a resize to find it running, so only a new Pod has a larger cgroup.
    let script =
        "dd if=/dev/zero of=/dev/null bs=100M count=1 || exit 137; touch /fed; trap exit TERM; sleep 9999 & wait";
    web["spec"]["template"]["spec"]["containers"][0]["command"][2] = script.into();
    web["spec"]["template"]["spec"]["containers"][0]["resources"] = yaml("limits: {cpu: 500m, memory: 160Mi}");
    web["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"] = yaml("{cpu: 10m, memory: 80Mi}");
    let web = annotated(web, "containers.memory.optimization-policy: KeepRatio");
    let scene = Scene::start(
        "budgeted",
        merged(web, "spec: {template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}}}"),
    );
    let scope = scene.scope();
    scope.apply(yaml("{kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}"));
    scene.recommend("memory: 20Mi");
    scope.delete("Pod", name(&scene.before[0]));
    scope.await_event("Reverted");
    await_eq(|| scene.actual("/limits/memory"), ["160Mi"]);
    await_true(|| uids(&scope.ready_pods()) != uids(&scene.before));
}
