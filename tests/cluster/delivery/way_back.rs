use super::Fate::*;
use super::{SMALL, Scene, side_by_side, web, with_method};
use crate::support::api::{CLUSTER, request};
use crate::support::await_eq;
use crate::support::manifests::{annotated, yaml};
use crate::{resources, uids};

#[test]
fn restore_resizes_pods_back_and_resume_starts_afresh() {
    let scene = Scene::start("restore", web("Deployment", 1, SMALL));
    scene.expect("cpu: 20m", Resized);
    scene.scope().assert_snug("restore --all --wait --timeout 90s", 0, "Restored");
    assert_eq!(
        (scene.actual("/requests/cpu"), uids(&scene.scope().ready_pods())),
        (vec!["10m".into()], uids(&scene.before))
    );
    scene.scope().assert_snug("resume deployment/web --wait", 0, "resumed");
    await_eq(|| scene.actual("/requests/cpu"), ["20m"]);
}

#[test]
fn restore_replaces_a_pod_only_when_told_to() {
    let scene = Scene::start("replace", web("Deployment", 1, "requests: {cpu: 10m}"));
    scene.expect("memory: 16Mi", Resized);
    scene.scope().assert_snug("restore deployment/web --wait", 1, "ResourceRequestsRemoveForbidden");
    scene.staying_up(|| {
        scene.scope().assert_snug("restore deployment/web --replace --wait --timeout 90s", 0, "Restored")
    });
    assert_eq!(resources(&scene.scope().await_ready_pods(1)[0]), yaml("requests: {cpu: 10m}"));
}

#[test]
fn a_restored_template_is_as_its_owner_wrote_it_and_theirs_again() {
    let written = "{requests: {cpu: 10m}, limits: {cpu: 500m}}";
    let patched = |resources| {
        annotated(
            with_method(web("Deployment", 1, resources), "PatchImmediateRollout"),
            "containers.cpu.optimization-policy: RemoveLimits",
        )
    };
    let scene = Scene::start("unpatch", patched(written));
    let scope = scene.scope();
    let template = || scope.get("Deployment", "web")["spec"]["template"].clone();
    let original = template();
    scene.expect("{cpu: 20m, memory: 16Mi}", Patched);
    assert_eq!(scope.list("ReplicaSet").len(), 2);

    scene.staying_up(|| scope.assert_snug("restore deployment/web --wait --timeout 90s", 0, "Restored"));
    assert_eq!(template(), original);
    let mut next = patched("requests: {cpu: 15m}");
    next["apiVersion"] = "apps/v1".into();
    let unforced = scope.path("Deployment", "web") + "?fieldManager=test";
    request("PATCH", &unforced, "application/apply-patch+yaml", &next).unwrap();
}

#[test]
fn a_removed_policy_takes_its_pods_back_as_it_said() {
    let cases = [("off", "20m", true), ("inplace", "10m", true), ("recreate", "10m", false)];
    side_by_side("removal", cases, |namespace, (on_removal, cpu, same_pod)| {
        let scene = Scene::under_policy(
            namespace,
            web("Deployment", 1, SMALL),
            "inplace",
            &format!("onPolicyRemoval: '{on_removal}'"),
        );
        scene.expect("cpu: 20m", Resized);
        scene.staying_up(|| {
            CLUSTER.delete("AutoscalingPolicy", namespace);
            scene.await_state("AutoDeployOff");
        });
        await_eq(|| scene.actual("/requests/cpu"), [cpu]);
        assert_eq!(uids(&scene.scope().ready_pods()) == uids(&scene.before), same_pod);
        assert_eq!(scene.sizing()["status"]["podRequests"]["cpu"], "10m");
    });
}
