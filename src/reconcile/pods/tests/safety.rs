use super::*;
use crate::reconcile::inputs::PrecheckFailure;

#[test]
fn evictions_go_one_at_a_time_and_wait_for_a_ready_replacement() {
    let mut scene = Scene::deployment(2, "apply.method: recreate");
    assert_eq!([scene.act(), scene.act()], ["evict p0", "Replacing"]);
    scene.cluster.record("p0", CachedObject::gone(&Kind::Pod));
    scene.start("p0x", NEW, "status: {conditions: []}");
    assert_eq!(scene.act(), "Replacing");
    scene.cluster.wait("1h");
    assert_eq!(scene.act(), "WaitingForReady");
    scene.start("p0x", NEW, "{}");
    assert_eq!(scene.act(), "evict p1");
    scene.replace("p1", NEW);
    assert_eq!(scene.act(), "AtTarget");
    assert_eq!(scene.cluster.wait("1h").reconcile("web").sizing, None);
}

#[test]
fn a_disruption_that_was_recorded_and_never_sent_is_sent_and_no_other_is_repeated() {
    let mut evicting = Scene::deployment(2, "apply.method: recreate");
    evicting.act();
    evicting.cluster.wait("10s");
    assert_eq!(evicting.act(), "evict p0");

    let mut rolling = Scene::deployment(1, "apply.method: recreate");
    assert_eq!(rolling.act(), "roll");
    rolling.edit(yaml("status: {replicas: 2, updatedReplicas: 1}"));
    rolling.cluster.wait("5m");
    assert_eq!(rolling.act(), "Replacing");
}

#[test]
fn nothing_is_disrupted_without_a_precheck_or_proof() {
    let protected = |annotation: &str| format!("metadata: {{annotations: {{{annotation}}}}}");
    for annotation in ["karpenter.sh/do-not-disrupt: 'true'", "cluster-autoscaler.kubernetes.io/safe-to-evict: 'False'"]
    {
        for (method, expected) in [
            ("recreate", "evict p1"),
            ("WebhookImmediateRollout", "DoNotDisrupt"),
            ("PatchImmediateRollout", "DoNotDisrupt"),
        ] {
            let mut scene = Scene::deployment(2, &format!("apply.method: {method}")).without_resize();
            scene.start("p0", OLD, &protected(annotation));
            assert_eq!(scene.act(), expected, "{method}");
        }
    }

    let crowd = merged(running("other", json!([]), "app 1700m/- -/-"), "spec: {nodeName: node}");
    for object in [crowd.clone(), yaml("{kind: Node, metadata: {name: node}, spec: {unschedulable: true}}")] {
        let mut scene = Scene::deployment(2, "apply.method: recreate");
        scene.cluster.apply(object.clone());
        assert_eq!(scene.act(), "ReplacementWouldNotFit", "{object}");
    }
    let mut under_quota = Scene::deployment(2, "apply.method: recreate");
    for (used, expected) in [("200m", "WebhookUnreachable"), ("900m", "ReplacementWouldNotFit")] {
        under_quota.cluster.refusal = Some(PrecheckFailure::WebhookUnreachable(String::new()));
        under_quota.cluster.apply(json!({"kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"cpu": 1}}, "status": {"used": {"cpu": used}}}));
        assert_eq!(under_quota.act(), expected);
    }
    let mut growing = Scene::deployment(2, "apply.method: recreate");
    growing.cluster.apply(crowd);
    growing.cluster.apply(cluster_settings("largestNode: {cpu: 8}"));
    growing.cluster.refusal = Some(PrecheckFailure::WebhookUnreachable(String::new()));
    assert_eq!(growing.act(), "WebhookUnreachable");
    growing.cluster.refusal = None;
    assert_eq!(growing.act(), "evict p0");
}

#[test]
fn a_pod_is_not_replaced_because_its_room_has_grown() {
    let mut scene = Scene::deployment(2, "apply.method: recreate");
    let (capped, target) = ("app 200m/- -/-", scene.cluster.status("web").target.map(|target| target.id));
    let record =
        Originals { containers: pod(OLD).sizes(), applied: pod(capped).sizes(), target, ..Originals::default() };
    for name in ["p0", "p1"] {
        scene.start(name, capped, &json!({"metadata": {"annotations": {Originals::KEY: record.encode()}}}).to_string());
    }
    scene.cluster.wait("1m");
    assert_eq!(scene.act(), "ReplacementWouldNotDiffer");
}

#[test]
fn the_breaker_opens_after_two_evictions_or_one_rollout_and_a_request_gets_one_more() {
    let mut evicting = Scene::deployment(3, "apply.method: recreate");
    for victim in ["p0", "p0x"] {
        assert_eq!(evicting.act(), format!("evict {victim}"));
        evicting.replace(victim, OLD);
    }
    let mut rolling = Scene::deployment(1, "apply.method: recreate");
    assert_eq!(rolling.act(), "roll");
    rolling.replace("p0", OLD);

    for (mut scene, victim, again) in [(evicting, "p0xx", "evict p0xx"), (rolling, "p0x", "roll")] {
        assert_eq!([scene.act(), scene.cluster.wait("1000h").reason("web", BREAKER_OPEN)], ["BreakerOpen"; 2]);
        scene.cluster.ask("web");
        scene.act();
        scene.cluster.wait("1m");
        assert_eq!(scene.act(), again);
        scene.replace(victim, OLD);
        assert_eq!(scene.act(), "BreakerOpen");
    }
}

#[test]
fn a_resize_that_restarts_is_a_disruption() {
    let cases = [
        ("WebhookHybridRollout", 2, "RestartRequired"),
        ("WebhookImmediateRollout", 2, "restart p0"),
        ("inplace, apply.fallback: hold", 2, "restart p0"),
        ("inplace", 1, "roll"),
        ("inplace, apply.fallback: hold", 1, "WouldCauseDowntime"),
    ];
    for (method, replicas, expected) in cases {
        let mut scene = Scene::deployment(replicas, &format!("apply.method: {method}"));
        let mut restarting = spec(OLD);
        restarting["containers"][0]["resizePolicy"] = yaml("[{resourceName: cpu, restartPolicy: RestartContainer}]");
        (0..replicas)
            .for_each(|index| scene.start(&format!("p{index}"), OLD, &json!({"spec": restarting}).to_string()));
        assert_eq!(scene.act(), expected, "{method}");
    }
}

#[test]
fn a_window_that_closes_or_a_pause_stops_a_delivery_under_way() {
    for stop in [policy("closed", ""), annotated(workload("Deployment", "web", OLD), "disable-proactive-update: true")]
    {
        let mut scene = Scene::deployment(2, "apply.method: recreate");
        scene.act();
        scene.replace("p0", NEW);
        scene.cluster.apply(stop);
        assert!(["WindowClosed", "Paused"].contains(&scene.act().as_str()));
    }
}

const UNREADY: &str =
    "status: {conditions: [{type: Ready, status: 'False', lastTransitionTime: '2020-01-01T00:00:00Z'}]}";

#[test]
fn no_rollout_starts_that_could_stop_the_only_ready_pod() {
    for (method, expected) in [("PatchImmediateRollout", "PodNotReady"), ("WebhookImmediateRollout", "evict p0")] {
        let mut scene = Scene::new("StatefulSet", 2, &format!("apply.method: {method}"), "{}").without_resize();
        scene.start("p0", OLD, UNREADY);
        assert_eq!(scene.act(), expected, "{method}");
    }
}

#[test]
fn a_replacement_counts_only_after_min_ready_seconds() {
    let mut scene = Scene::new("Deployment", 2, "apply.method: recreate", "spec: {minReadySeconds: 300}");
    scene.act();
    scene.replace("p0", NEW);
    let since = scene.cluster.now;
    scene.start(
        "p0x",
        NEW,
        &format!("status: {{conditions: [{{type: Ready, status: 'True', lastTransitionTime: '{since}'}}]}}"),
    );
    assert_eq!(scene.act(), "WaitingForReady");
    scene.cluster.wait("5m");
    assert_eq!(scene.act(), "evict p1");
}

#[test]
fn a_pod_that_is_tied_to_its_node_needs_room_there() {
    let cases =
        [("DaemonSet", PATCH, "{}"), ("StatefulSet", "apply.method: recreate", "spec: {volumeClaimTemplates: [{}]}")];
    for (kind, method, patch) in cases {
        let mut scene = Scene::new(kind, 2, method, patch);
        scene.cluster.apply(yaml("{kind: Node, metadata: {name: full}, status: {allocatable: {cpu: 1}}}"));
        scene.cluster.apply(merged(running("other", json!([]), "app 900m/- -/-"), "spec: {nodeName: full}"));
        scene.start("p1", OLD, "spec: {nodeName: full}");
        scene.start("p0", NEW, "{}");
        assert_eq!(scene.act(), "ReplacementWouldNotFit", "{kind}");
    }
}

#[test]
fn a_surge_pod_that_snug_broke_is_evicted_for_the_next_target() {
    let mut scene = Scene::deployment(1, "apply.method: recreate");
    scene.act();
    scene.edit(yaml("status: {replicas: 2, updatedReplicas: 1}"));
    scene.start(
        "surge",
        NEW,
        "status: {conditions: [], containerStatuses: [{name: app, restartCount: 1, state: {waiting: {}}}]}",
    );
    scene.cluster.apply(recommendation("Deployment", "web", "app 300m/- -/-"));
    scene.act();
    scene.cluster.wait("1m");
    assert_eq!(scene.act(), "evict surge");
}

#[test]
fn a_hold_outranks_a_weaker_levels_reason_and_outlives_its_policy() {
    let mut scene = Scene::new("Deployment", 2, "apply.fallback: hold", "{}").without_resize();
    scene.edit(yaml("metadata: {annotations: {snug.dev/auto-deploy: null}}"));
    let spec = "updateSchedule: [{name: r, mode: inplace}], onPolicyRemoval: inplace, inPlaceFallback: {reasonPolicies: {ResizeUnsupported: recreate}}";
    scene.cluster.apply(policy("p", spec));
    assert_eq!(scene.act(), "ResizeUnsupported");
    let record = Originals { containers: pod(OLD).sizes(), applied: pod(NEW).sizes(), ..Originals::default() };
    scene.start("p0", NEW, &json!({"metadata": {"annotations": {Originals::KEY: record.encode()}}}).to_string());
    scene.cluster.record("p", CachedObject::gone(&Kind::AutoscalingPolicy));
    assert_eq!(scene.act(), "ResizeUnsupported");
}

#[test]
fn an_old_request_starts_nothing_new_in_a_closed_window() {
    let mut scene = Scene::deployment(1, "");
    scene.cluster.apply(policy("closed", ""));
    scene.cluster.ask("web");
    assert_eq!(scene.act(), "resize");
    scene.replace("p0", NEW);
    assert_eq!(scene.act(), "AtTarget");
    scene.edit(yaml("metadata: {annotations: {snug.dev/apply.method: PatchImmediateRollout}}"));
    scene.act();
    scene.cluster.wait("1m");
    assert_eq!(scene.act(), "AtTarget");
}

#[test]
fn a_step_that_no_pod_has_had_is_not_skipped() {
    let mut scene = Scene::new("StatefulSet", 1, &format!("{PATCH}, apply.max-percent-increase: 20"), "{}");
    scene.cluster.wait("100h").reconcile("web");
    assert_eq!(scene.cluster.wait("100h").status("web").next_pod, pod("app 120m/- -/-").sizes());
    assert_eq!(scene.cluster.reconcile("web").recheck, None);
}

#[test]
fn replacements_that_are_taken_off_the_target_later_open_the_breaker() {
    let mut scene = Scene::deployment(2, "apply.method: recreate");
    let mut evictions = 0;
    for _ in 0..30 {
        if let Some(name) = scene.act().strip_prefix("evict ") {
            evictions += 1;
            scene.replace(name, NEW);
            scene.cluster.reconcile("web");
            scene.start(&format!("{name}x"), OLD, "{}");
        }
        scene.cluster.wait("1h");
    }
    assert_eq!((evictions, scene.cluster.reason("web", BREAKER_OPEN)), (5, "BreakerOpen".into()));
}

#[test]
fn an_eviction_with_no_effect_backs_off_and_is_given_up() {
    let mut scene = Scene::deployment(2, "apply.method: recreate");
    let mut evictions_in = |steps: usize, step: &str| {
        let evicts = |_: &usize| scene.cluster.wait(step).reconcile("web").disruption.is_some();
        (0..steps).filter(evicts).count()
    };
    assert_eq!([evictions_in(60, "1s"), evictions_in(60, "1h")], [5, 5]);
    assert_eq!(scene.act(), "DisruptionRefused");
}

#[test]
fn a_protection_with_a_duration_ends_that_long_after_the_pods_start() {
    for (minutes_ago, expected) in [(29, "DoNotDisrupt"), (31, "roll")] {
        let mut scene = Scene::deployment(2, "apply.method: WebhookImmediateRollout").without_resize();
        let started = scene.cluster.now - jiff::SignedDuration::from_mins(minutes_ago);
        let annotations = "{karpenter.sh/do-not-disrupt: 30m}";
        scene.start(
            "p0",
            OLD,
            &format!("{{metadata: {{annotations: {annotations}}}, status: {{startTime: '{started}'}}}}"),
        );
        assert!(scene.act().starts_with(expected), "{minutes_ago}");
    }
}
