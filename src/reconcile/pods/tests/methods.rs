use super::*;

#[test]
fn each_method_does_what_the_table_says() {
    let cases = [
        ("WebhookDeferredRollout", "Deferred", "Deferred"),
        ("WebhookHybridRollout", "resize", "ResizeUnsupported"),
        ("WebhookImmediateRollout", "resize", "roll"),
        ("inplace", "resize", "evict p0"),
        ("inplace, apply.fallback: hold", "resize", "ResizeUnsupported"),
        ("inplace, apply.fallback.ResizeUnsupported: hold", "resize", "ResizeUnsupported"),
        ("inplace, apply.fallback: hold, apply.fallback.ResizeUnsupported: recreate", "resize", "evict p0"),
        ("recreate", "evict p0", "evict p0"),
        ("PatchImmediateRollout", "patch cpu request 250m", "patch cpu request 250m"),
    ];
    for (method, with_resize, without) in cases {
        let scene = || Scene::deployment(2, &format!("apply.method: {method}"));
        assert_eq!([scene().act(), scene().without_resize().act()], [with_resize, without], "{method}");
    }
}

#[test]
fn a_rollout_goes_ahead_only_where_it_is_whole_and_keeps_a_pod_ready() {
    let claim = "spec: {template: {spec: {volumes: [{persistentVolumeClaim: {claimName: data}}]}}}";
    let cases = [
        ("Deployment", 1, "{}", "roll", "roll"),
        ("Deployment", 2, "spec: {paused: true}", "RolloutBlocked", "RolloutBlocked"),
        ("Deployment", 2, "status: {replicas: 3, updatedReplicas: 2}", "WaitingForReady", "WaitingForReady"),
        ("Deployment", 2, "spec: {strategy: {type: Recreate}}", "WouldCauseDowntime", "roll"),
        ("Deployment", 1, "spec: {strategy: {rollingUpdate: {maxUnavailable: 1}}}", "WouldCauseDowntime", "roll"),
        ("Deployment", 1, claim, "WouldCauseDowntime", "evict p0"),
        ("StatefulSet", 2, "{}", "roll", "roll"),
        ("StatefulSet", 1, "{}", "WouldCauseDowntime", "roll"),
        ("StatefulSet", 2, "spec: {updateStrategy: {type: OnDelete}}", "RolloutBlocked", "RolloutBlocked"),
        (
            "StatefulSet",
            2,
            "{spec: {updateStrategy: {rollingUpdate: {partition: 1}}}, status: {updatedReplicas: 2}}",
            "RolloutBlocked",
            "RolloutBlocked",
        ),
        ("DaemonSet", 1, "{}", "WouldCauseDowntime", "roll"),
        ("DaemonSet", 1, "spec: {updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}", "roll", "roll"),
        ("ReplicaSet", 2, "{}", "RolloutBlocked", "RolloutBlocked"),
        ("Job", 2, "{}", "JobNotDisrupted", "JobNotDisrupted"),
    ];
    for (kind, replicas, patch, usually, with_downtime) in cases {
        let act = |downtime: bool| {
            let settings = format!("apply.method: WebhookImmediateRollout, apply.allow-downtime: {downtime}");
            Scene::new(kind, replicas, &settings, patch).without_resize().act()
        };
        assert_eq!([act(false), act(true)], [usually, with_downtime], "{kind} {replicas} {patch}");
    }

    let mut shared = Scene::new("Deployment", 1, "apply.method: recreate", claim);
    shared
        .cluster
        .apply(yaml("{kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteMany]}}"));
    assert_eq!(shared.act(), "roll");
}

#[test]
fn an_only_pod_is_surged_or_held() {
    let cases = [
        ("Deployment", "", "roll"),
        ("StatefulSet", "", "WouldCauseDowntime"),
        ("ReplicaSet", "", "WouldCauseDowntime"),
        ("StatefulSet", "apply.allow-downtime: true", "evict p0"),
    ];
    for (kind, more, expected) in cases {
        assert_eq!(Scene::new(kind, 1, &format!("apply.method: recreate, {more}"), "{}").act(), expected, "{kind}");
    }
}

#[test]
fn pods_go_back_to_their_baseline_as_their_removed_policy_asked() {
    for (on_removal, expected) in [("off", "AutoDeployOff"), ("inplace", "resize"), ("recreate", "evict p0")] {
        let mut scene = Scene::new("Deployment", 2, "", "metadata: {annotations: null}");
        scene.cluster.apply(policy(
            "p",
            &format!("updateSchedule: [{{name: r, mode: oncreate}}], onPolicyRemoval: {on_removal}"),
        ));
        let record = Originals { containers: pod(OLD).sizes(), applied: pod(NEW).sizes(), ..Originals::default() };
        for name in ["p0", "p1"] {
            scene.start(
                name,
                NEW,
                &json!({"metadata": {"annotations": {Originals::KEY: record.encode()}}}).to_string(),
            );
        }
        assert_eq!(scene.act(), "AtTarget");
        scene.cluster.record("p", CachedObject::gone(&Kind::AutoscalingPolicy));
        scene.act();
        scene.cluster.wait("1m");
        assert_eq!(scene.act(), expected);
        scene.cluster.wait("10m");
        assert_eq!(scene.act(), "AutoDeployOff", "it gives up");
    }
}
