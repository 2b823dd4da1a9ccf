//! Workloads whose templates or Pods are another controller's business.

use super::*;
use crate::index::Owner;
use crate::model::workload::{IntermediateOwner, OwnerRef, WorkloadKind, WorkloadRef};

const IMMEDIATE: &str = "apply.method: WebhookImmediateRollout";
const RECREATE: &str = "apply.method: recreate";

#[test]
fn no_method_does_more_than_a_workloads_owner_can_bear() {
    let operated = format!("metadata: {{ownerReferences: {}}}", owned_by("Prometheus", "main"));
    let cases = [
        ("Deployment", &*operated, 2, PATCH, "evict p0"),
        ("StatefulSet", &operated, 2, IMMEDIATE, "evict p0"),
        ("Deployment", &operated, 1, RECREATE, "WouldCauseDowntime"),
        ("Rollout", "{}", 2, PATCH, "roll"),
        ("Rollout", "{}", 2, RECREATE, "evict p0"),
        ("Rollout", "{}", 1, IMMEDIATE, "WouldCauseDowntime"),
        ("Rollout", "spec: {paused: true}", 2, IMMEDIATE, "RolloutBlocked"),
        ("Rollout", "status: {currentPodHash: b, stableRS: a}", 2, IMMEDIATE, "WaitingForReady"),
        ("Rollout", "spec: {restartAt: '2026-01-01T00:00:00Z'}", 2, IMMEDIATE, "WaitingForReady"),
        ("Service", "{}", 2, PATCH, "ResizeUnsupported"),
        ("Service", "{}", 2, RECREATE, "ResizeUnsupported"),
        ("Widget", "{}", 2, IMMEDIATE, "ResizeUnsupported"),
    ];
    for (kind, patch, replicas, settings, expected) in cases {
        assert_eq!(
            Scene::new(kind, replicas, settings, patch).without_resize().act(),
            expected,
            "{kind} {patch} {settings}"
        );
    }
    assert_eq!(Scene::new("Widget", 1, RECREATE, "spec: {template: null, selector: web, strategy: 3}").act(), "resize");
}

#[test]
fn a_rollout_borrows_its_template_and_nothing_patches_that() {
    let mut scene = Scene::new(
        "Rollout",
        0,
        "",
        "spec: {template: {spec: {containers: null}}, workloadRef: {kind: Deployment, name: base}}",
    );
    scene.cluster.apply(annotated(workload("Deployment", "base", "app 70m/- -/-"), PATCH));
    scene.cluster.apply(recommendation("Deployment", "base", NEW));
    assert_eq!(scene.cluster.status("web").baseline, pod("app 70m/- -/-").sizes());
    assert_eq!(
        (scene.cluster.reconcile("base").disruption, &*scene.cluster.status("base").reasons[0].reason),
        (None, "MethodLimited")
    );
}

#[test]
fn what_names_an_operators_object_reaches_the_workloads_that_it_makes() {
    let made = format!("metadata: {{annotations: null, ownerReferences: {}}}", owned_by("Prometheus", "main"));
    let parent_cr = annotated(yaml("{kind: Prometheus, metadata: {name: main, uid: main}}"), "auto-deploy: true");
    let mut cluster = Cluster::with([
        merged(workload("StatefulSet", "web", OLD), &made),
        parent_cr,
        recommendation("Prometheus", "main", NEW),
    ]);
    assert_eq!((cluster.status("web").next_pod, cluster.reconcile("main").sizing), (pod(NEW).sizes(), None));
    cluster.apply(recommendation("StatefulSet", "web", "app 70m/- -/-"));
    assert_eq!(cluster.status("web").next_pod, pod("app 70m/- -/-").sizes());
}

#[test]
fn a_knative_service_may_have_as_many_pods_rescued_as_its_revisions_have_replicas() {
    const RAISED: &str = "app 100m/- 200Mi/400Mi";
    let mut scene = Scene::new("Service", 0, "", "{}");
    let parent =
        OwnerRef { reference: WorkloadRef { kind: WorkloadKind::Service, name: "web".into() }, uid: "web".into() };
    let link = IntermediateOwner { uid: "revision".into(), parent, revision: None, replicas: 4, idle: false };
    scene.cluster.record(
        "web-00001-deployment",
        CachedObject::Owner(WorkloadKind::Deployment, Some(Owner::IntermediateOwner(link))),
    );
    scene.cluster.apply(recommendation("Service", "web", RAISED));
    let looping = "status: {conditions: [], containerStatuses: [{name: app, restartCount: 2, state: {waiting: {}}, lastState: {terminated: {reason: OOMKilled}}}]}";
    let mut scene = scene.without_resize();
    let names = ["p0", "p1", "p2", "p3"];
    names.iter().for_each(|name| scene.start(name, "app 100m/- 64Mi/128Mi", looping));
    scene.cluster.reconcile("web");
    for name in names {
        scene.cluster.wait("1m");
        assert_eq!(scene.act(), format!("evict {name}"));
        scene.replace(name, RAISED);
    }
}
