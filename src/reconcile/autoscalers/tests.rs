use serde_json::{Value, json};

use crate::api::pod_records::{Originals, PodRecord};
use crate::api::sizing::{KNATIVE_VALID, SCALE_POINT_PRESERVED};
use crate::fixtures::{
    Cluster, annotated, cluster_settings, merged, owned_by, pod, recommendation, running, switched_off, workload, yaml,
};
use crate::index::{CachedObject, Requeue};
use crate::model::workload::{WorkloadKind, WorkloadRef};
use crate::reconcile::reconcile;

const TEMPLATE: &str = "app 200m/- 100Mi/-; proxy 200m/- 100Mi/-";
const PRESERVE: &str = "hpa.preserve-horizontal-scale-point: 'true'";

fn web(settings: &str) -> Value {
    annotated(workload("StatefulSet", "web", TEMPLATE), settings)
}

/// Makes an HPA on the CPU of one container, or with none named, of the whole Pod.
fn hpa(percent: u32, container: Option<&str>) -> Value {
    let source = json!({"name": "cpu", "container": container, "target": {"type": "Utilization", "averageUtilization": percent}});
    let metric = json!({if container.is_some() { "containerResource" } else { "resource" }: source});
    let spec = json!({"scaleTargetRef": {"kind": "StatefulSet", "name": "web"}, "metrics": [metric]});
    json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "h"}, "spec": spec})
}

fn requests(cpu: &str) -> String {
    let (app, proxy) = cpu.split_once(' ').unwrap();
    format!("app {app}/- 100Mi/-; proxy {proxy}/- 100Mi/-")
}

fn start(cluster: &mut Cluster, name: &str, cpu: &str) {
    let mut pod_object = running(name, owned_by("StatefulSet", "web"), &requests(cpu));
    let record =
        Originals { containers: pod(TEMPLATE).sizes(), applied: pod(&requests(cpu)).sizes(), ..Originals::default() };
    pod_object["metadata"]["annotations"] = json!({Originals::KEY: record.encode()});
    cluster.apply(pod_object);
}

fn halved(settings: &str) -> Cluster {
    Cluster::with([web(settings), recommendation("StatefulSet", "web", &requests("100m 100m")), hpa(40, None)])
}

/// Reconciles, and gives the HPA's target after any edit.
fn target(cluster: &mut Cluster) -> u32 {
    for edit in cluster.reconcile("web").scalers {
        cluster.record("h", CachedObject::Scaler(edit.scaler.kind, Some(edit.scaler)));
    }
    let web = WorkloadRef { kind: WorkloadKind::StatefulSet, name: "web".into() };
    cluster.index.namespace("shop").unwrap().scalers_of(&web)[0].metrics[0].percent
}

#[test]
fn request_times_target_stays_the_same_and_bounds_hold_the_request() {
    let unless = "hpa.preserve-horizontal-scale-point: UnlessUnderProvisioned";
    let with = |more: &str| format!("{PRESERVE}, {more}");
    let cases = [
        ("", 40, None, "100m 100m", "200m 200m", 40),
        (PRESERVE, 40, None, "100m 100m", "100m 100m", 80),
        (PRESERVE, 40, Some("app"), "50m 200m", "89m 200m", 90),
        (PRESERVE, 60, None, "100m 200m", "100m 200m", 80),
        (PRESERVE, 45, None, "20m 100m", "72m 129m", 90),
        (PRESERVE, 45, Some("app"), "20m 20m", "100m 20m", 90),
        (PRESERVE, 75, None, "1 200m", "400m 200m", 50),
        (PRESERVE, 40, None, "400m 400m", "200m 200m", 40),
        (&with("hpa.cpu.target-utilization.min: 0"), 40, None, "400m 400m", "400m 400m", 20),
        (&with("hpa.cpu.target-utilization.max: 160"), 40, None, "50m 50m", "50m 50m", 160),
        (unless, 75, None, "1 200m", "1 200m", 50),
        (unless, 45, None, "20m 20m", "100m 100m", 90),
        (&with("hpa.ignore-horizontally-scaled-resources: true"), 40, None, "100m 100m", "200m 200m", 40),
        (&with("hpa.ignore: true"), 40, None, "20m 20m", "20m 20m", 40),
    ];
    for (settings, percent, container, wanted, expected, moved) in cases {
        let recommendation = recommendation("StatefulSet", "web", &requests(wanted));
        let mut cluster = Cluster::with([web(settings), recommendation, hpa(percent, container)]);
        let outcome = (target(&mut cluster), cluster.status("web").next_pod);
        assert_eq!(outcome, (moved, pod(&requests(expected)).sizes()), "{settings} {percent} {wanted}");
    }
}

#[test]
fn the_target_follows_pods_of_both_sizes() {
    let mut cluster = halved(&format!("{PRESERVE}, apply.method: WebhookDeferredRollout"));
    ["a", "b"].into_iter().for_each(|name| start(&mut cluster, name, "200m 200m"));
    assert_eq!(target(&mut cluster), 40);
    for (name, expected) in [("a", 53), ("b", 80)] {
        start(&mut cluster, name, "100m 100m");
        assert_eq!(target(&mut cluster), expected);
    }
    assert!(cluster.reconcile("web").scalers.is_empty());
}

#[test]
fn the_target_rises_before_a_decrease_and_falls_after_a_raise() {
    let mut cluster = halved(PRESERVE);
    start(&mut cluster, "a", "200m 200m");
    assert_eq!(target(&mut cluster), 80);
    start(&mut cluster, "a", "100m 100m");
    cluster.apply(web(&format!("{PRESERVE}, restore: true")));
    assert_eq!(target(&mut cluster), 80);
    start(&mut cluster, "a", "200m 200m");
    assert_eq!(target(&mut cluster), 40);
}

#[test]
fn the_target_goes_back_whenever_new_pods_do() {
    let changes: [fn(&mut Cluster); 5] = [
        |cluster| cluster.apply(web(&format!("{PRESERVE}, disable-proactive-update: true"))),
        |cluster| cluster.apply(web("")),
        |cluster| cluster.apply(web("hpa.ignore: true")),
        |cluster| cluster.apply(yaml("{kind: Namespace, metadata: {name: shop}}")),
        |cluster| cluster.apply(cluster_settings("enableWorkloadAutoscaler: false")),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let mut cluster = halved(PRESERVE);
        assert_eq!(target(&mut cluster), 80);
        change(&mut cluster);
        let id = cluster.index.affected(&Requeue::Cluster).remove(0);
        let edits = reconcile(&cluster.index, &id, &Default::default()).unwrap().scalers;
        assert_eq!((edits[0].scaler.metrics[0].percent, &edits[0].scaler.record), (40, &None), "{index}");
    }
}

#[test]
fn a_target_that_keeps_being_reverted_is_given_up_with_its_requests() {
    let mut cluster = halved(PRESERVE);
    for (version, expected) in [80, 80, 80, 40, 40].into_iter().enumerate() {
        cluster.apply(merged(hpa(40, None), &format!("metadata: {{resourceVersion: '{version}'}}")));
        assert_eq!(target(cluster.wait("10m")), expected);
    }
    assert_eq!(cluster.reason("web", SCALE_POINT_PRESERVED), "HPATargetReverted");
    assert_eq!(cluster.wait("48h").status("web").next_pod, pod(TEMPLATE).sizes());
    cluster.ask("web");
    assert_eq!(target(&mut cluster), 80);
    cluster.apply(hpa(30, None));
    assert_eq!(target(&mut cluster), 60, "an owner's new target is the new original");
}

#[test]
fn any_number_of_helm_upgrades_may_put_a_target_back_but_an_old_one_excuses_nothing() {
    for (upgrades_go_on, expected) in [(true, [80; 5]), (false, [80, 80, 80, 40, 40])] {
        let mut cluster = halved(PRESERVE);
        let targets = [0, 1, 2, 3, 4].map(|round| {
            let time = if upgrades_go_on { cluster.now } else { jiff::Timestamp::UNIX_EPOCH };
            let managers =
                format!("[{{manager: helm, time: '{time}', fieldsV1: {{'f:spec': {{'f:metrics': {{}}}}}}}}]");
            cluster.apply(merged(
                hpa(40, None),
                &format!("metadata: {{resourceVersion: '{round}', managedFields: {managers}}}"),
            ));
            let moved = target(&mut cluster);
            cluster.wait("10m");
            moved
        });
        assert_eq!(targets, expected);
    }
}

#[test]
fn a_scaled_object_is_edited_in_place_of_its_hpa_and_an_operators_hpa_not_at_all() {
    let mut cluster = halved(PRESERVE);
    cluster.apply(merged(hpa(40, None), &format!("metadata: {{ownerReferences: {}}}", owned_by("ScaledObject", "s"))));
    assert_eq!((target(&mut cluster), cluster.status("web").next_pod), (40, pod(TEMPLATE).sizes()));
    cluster.apply(yaml(
        "{kind: ScaledObject, metadata: {name: s}, spec: {scaleTargetRef: {kind: StatefulSet, name: web},
          triggers: [{type: cron}, {type: cpu, metricType: Utilization, metadata: {value: '40'}}]}}",
    ));
    let edits = cluster.reconcile("web").scalers;
    assert_eq!((edits.len(), &*edits[0].scaler.name, edits[0].scaler.metrics[0].index), (1, "s", 1));
}

#[test]
fn a_restart_that_waits_for_keda_is_not_put_on_record() {
    let mut cluster = halved(&format!("{PRESERVE}, apply.method: inplace"));
    cluster.apply(merged(
        web(&format!("{PRESERVE}, apply.method: inplace")),
        "{spec: {replicas: 2}, status: {replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2}}",
    ));
    cluster.apply(merged(hpa(40, None), &format!("metadata: {{ownerReferences: {}}}", owned_by("ScaledObject", "s"))));
    cluster.apply(yaml(
        "{kind: ScaledObject, metadata: {name: s}, spec: {scaleTargetRef: {kind: StatefulSet, name: web},
          triggers: [{type: cpu, metricType: Utilization, metadata: {value: '40'}}]}}",
    ));
    for name in ["web-0", "web-1"] {
        let mut pod = running(name, owned_by("StatefulSet", "web"), TEMPLATE);
        for container in pod["spec"]["containers"].as_array_mut().unwrap() {
            container["resizePolicy"] = yaml("[{resourceName: cpu, restartPolicy: RestartContainer}]");
        }
        cluster.apply(pod);
    }
    cluster.reconcile("web");
    let plan = cluster.wait("1m").reconcile("web");
    let status = cluster.status("web");
    let reasons: Vec<_> = status.pods.iter().flat_map(|pods| &pods.off_target).map(|pod| &*pod.note.reason).collect();
    assert!(reasons.contains(&"HPATargetPending"), "{reasons:?}");
    assert!(!plan.disrupts && status.delivery.unwrap().pending.is_none());
}

#[test]
fn a_scaler_that_snug_may_not_move_holds_the_request() {
    let made = merged(web(PRESERVE), &format!("metadata: {{ownerReferences: {}}}", owned_by("Prometheus", "main")));
    let of_maker = "spec: {scaleTargetRef: {apiVersion: example.com/v1, kind: Prometheus, name: main}}";
    for patch in [of_maker, r#"metadata: {annotations: {snug.dev/original-targets: '{"v":2}'}}"#] {
        let mut cluster = halved(PRESERVE);
        [made.clone(), merged(hpa(40, None), patch)].into_iter().for_each(|object| cluster.apply(object));
        assert_eq!(
            (cluster.reconcile("web").scalers, cluster.status("web").next_pod),
            (vec![], pod(TEMPLATE).sizes()),
            "{patch}"
        );
    }
}

#[test]
fn a_knative_service_is_sized_as_its_class_and_metric_allow() {
    let hpa = "class: hpa.autoscaling.knative.dev";
    let cases = [
        ("target: 10".into(), "", "app 50m/- 50Mi/-", "Valid"),
        (hpa.into(), "", "app 200m/- 50Mi/-", "Valid"),
        ("metric: cpu".into(), "pod-autoscaler-class: hpa.autoscaling.knative.dev", "app 200m/- 50Mi/-", "Valid"),
        (format!("{hpa}, metric: memory, target: 75"), "", "app 50m/- 90Mi/-", "Valid"),
        ("maxScale: 9".into(), "max-scale-limit: 5", "app 50m/- 50Mi/-", "InvalidKnativeAnnotation"),
    ];
    for (annotations, config, expected, validity) in cases {
        let mut service = workload("Service", "web", "app 200m/- 100Mi/-");
        for (key, value) in yaml::<serde_json::Map<String, Value>>(&format!("{{{annotations}}}")) {
            service["spec"]["template"]["metadata"]["annotations"][format!("autoscaling.knative.dev/{key}")] = value;
        }
        let config = yaml(&format!("{{kind: ConfigMap, metadata: {{name: config-autoscaler}}, data: {{{config}}}}}"));
        let mut cluster = Cluster::with([service, config, recommendation("Service", "web", "app 50m/- 50Mi/-")]);
        let outcome = (cluster.status("web").next_pod, cluster.reason("web", KNATIVE_VALID));
        assert_eq!(outcome, (pod(expected).sizes(), validity.into()), "{annotations}");
    }
}

#[test]
fn a_later_move_that_never_shows_is_given_up() {
    let mut cluster = halved(PRESERVE);
    start(&mut cluster, "web-0", "160m 160m");
    cluster.apply(recommendation("StatefulSet", "web", &requests("160m 160m")));
    assert_eq!(target(&mut cluster), 50);
    cluster.apply(merged(recommendation("StatefulSet", "web", &requests("100m 100m")), "metadata: {generation: 2}"));
    let reasons = [(); 4].map(|()| cluster.wait("30s").reason("web", SCALE_POINT_PRESERVED));
    assert_eq!(reasons, ["HPATargetMoved", "HPATargetMoved", "HPATargetMoved", "HPATargetReverted"]);
}

#[test]
fn while_snug_is_off_a_moved_target_stays_with_its_pods_and_a_restore_takes_it_back() {
    let mut cluster = halved(PRESERVE);
    start(&mut cluster, "web-0", "100m 100m");
    assert_eq!(target(&mut cluster), 80);
    cluster.apply(switched_off(""));
    assert_eq!(target(&mut cluster), 80);
    cluster.apply(switched_off("true"));
    start(&mut cluster, "web-0", "200m 200m");
    assert_eq!(target(&mut cluster), 40);
}

const SHRINK: &str = "hpa.shrink-at-min-replicas: 'true'";

/// The next Pod's CPU requests.
fn next_cpu(cluster: &mut Cluster) -> String {
    let next = cluster.status("web").next_pod;
    next.values().map(|size| json!(size)["requests"]["cpu"].as_str().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
}

#[test]
fn at_the_fewest_replicas_requests_keep_just_under_the_target_and_the_hpa_is_not_edited() {
    let keda = yaml(
        "{kind: ScaledObject, metadata: {name: k}, spec: {scaleTargetRef: {kind: StatefulSet, name: web}, minReplicaCount: 0,
          triggers: [{type: cpu, metricType: Utilization, metadata: {value: '50'}}]}}",
    );
    let cases = [
        (hpa(50, None), "20m 10m", "", "42m 21m"),
        (keda, "20m 10m", "", "42m 21m"),
        (hpa(50, Some("app")), "20m 10m", "", "42m 10m"),
        (hpa(50, None), "150m 10m", "", "200m 136m"),
        (hpa(50, None), "300m 10m", "", "200m 200m"),
        (hpa(50, None), "20m 10m", "containers.cpu.requests.min: 30m", "42m 30m"),
        (hpa(50, None), "20m 10m", "apply.method: recreate", "200m 200m"),
        (hpa(50, None), "20m 10m", "hpa.ignore-horizontally-scaled-resources: 'true'", "200m 200m"),
    ];
    for (scaler, needs, settings, expected) in cases {
        let web = web(&format!("{SHRINK}, {settings}"));
        let mut cluster = Cluster::with([web, recommendation("StatefulSet", "web", &requests(needs)), scaler]);
        assert_eq!(next_cpu(&mut cluster), expected, "{needs} {settings}");
        assert_eq!(cluster.reconcile("web").scalers, []);
    }
}

#[test]
fn the_template_comes_back_with_a_replica_or_without_the_setting_and_each_early_replica_doubles_the_wait() {
    let mut cluster =
        Cluster::with([web(SHRINK), recommendation("StatefulSet", "web", &requests("20m 10m")), hpa(50, None)]);
    for wait in ["59m", "119m", "239m"] {
        assert_eq!(next_cpu(cluster.wait("1m")), "42m 21m");
        cluster.apply(merged(web(SHRINK), "spec: {replicas: 2}"));
        assert_eq!(next_cpu(&mut cluster), "200m 200m");
        cluster.wait("5m").apply(web(SHRINK));
        assert_eq!([next_cpu(&mut cluster), next_cpu(cluster.wait(wait))], ["200m 200m"; 2]);
    }
    assert_eq!(next_cpu(cluster.wait("1m")), "42m 21m");
    cluster.apply(web("auto-deploy: 'false'"));
    assert_eq!([next_cpu(&mut cluster), next_cpu(&mut cluster)], ["200m 200m"; 2]);
}

#[test]
fn an_invalid_setting_does_not_keep_new_pods_shrunk_once_the_hpa_scales_out() {
    let mut cluster =
        Cluster::with([web(SHRINK), recommendation("StatefulSet", "web", &requests("20m 10m")), hpa(50, None)]);
    cluster.reconcile("web");
    let mistyped = web(&format!("{SHRINK}, schedule: often"));
    cluster.apply(mistyped.clone());
    assert_eq!(next_cpu(&mut cluster), "42m 21m");
    cluster.apply(merged(mistyped, "spec: {replicas: 2}"));
    assert_eq!(next_cpu(&mut cluster), "200m 200m");
}
