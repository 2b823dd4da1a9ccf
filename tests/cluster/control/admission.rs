use serde_json::{Value, json};

use super::set_up;
use crate::support::api::{CLUSTER, Scope};
use crate::support::await_eq;
use crate::support::manifests::{container, merged, pod_of, recommendation, workload, yaml};
use crate::{cpu, resources};

fn idle_replica_set(scope: &Scope, name: &str) -> Value {
    scope.apply(recommendation("ReplicaSet", name, "{cpu: 250m, memory: 100Mi}"));
    let pod = pod_of(&scope.apply(merged(workload("ReplicaSet", name), "spec: {replicas: 0}")));
    await_eq(|| cpu(&scope.create_pod(&pod, true).unwrap()), "250m");
    pod
}

/// Returns the CPU request that admission gave a Pod. Fails if the Pod was resized, which raises its generation.
fn admitted_cpu(pod: &Value) -> Value {
    assert_eq!(pod["metadata"]["generation"].as_i64().unwrap_or(1), 1, "the Pod was resized");
    let record: Value =
        serde_json::from_str(pod["metadata"]["annotations"]["snug.dev/original-resources"].as_str().unwrap()).unwrap();
    assert_eq!(record["containers"]["app"]["requests"], json!({"cpu": "100m", "memory": "64Mi"}));
    cpu(pod)
}

#[test]
fn the_first_pod_of_every_kind_of_workload_is_sized() {
    let (scope, _snug) = set_up("kinds");
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob"] {
        let name = kind.to_lowercase();
        scope.apply(recommendation(kind, &name, "cpu: 250m"));
        await_eq(|| scope.reason("Recommendation", &name, "Accepted"), "WorkloadNotFound");
        scope.apply(workload(kind, &name));
        if kind == "CronJob" {
            // Backdates the last run, because the CronJob controller starts a missed run at once.
            let earlier = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(2);
            scope.patch(kind, &format!("{name}/status"), json!({"status": {"lastScheduleTime": earlier}}));
        }
        let mut first = Value::Null;
        let has_no_pod = || {
            first =
                scope.list("Pod").into_iter().find(|pod| pod["metadata"]["labels"]["app"] == name).unwrap_or_default();
            first.is_null()
        };
        await_eq(has_no_pod, false);
        assert_eq!(admitted_cpu(&first), "250m", "{kind}");
    }
    scope.delete("CronJob", "cronjob");
}

#[test]
fn a_replica_set_that_no_cache_has_seen_costs_no_api_call() {
    let (scope, snug) = set_up("unseen");
    scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
    let mut owner = scope.apply(merged(workload("Deployment", "web"), "spec: {replicas: 0}"));
    scope.await_state("deployment-web", "AtTarget");
    owner = merged(
        owner,
        "{kind: ReplicaSet, metadata: {name: web-5d4f, uid: unseen}, spec: {template: {metadata: {labels: {pod-template-hash: 5d4f}}}}}",
    );
    assert_eq!(cpu(&scope.create_pod(&pod_of(&owner), true).unwrap()), "250m");
    assert_eq!(snug.metric("snug_owner_lookups_total"), 0);

    let stranger = pod_of(&merged(owner, "metadata: {name: other}"));
    let unowned = merged(stranger.clone(), "metadata: {ownerReferences: null}");
    assert_eq!([stranger, unowned].map(|pod| cpu(&scope.create_pod(&pod, true).unwrap())), ["100m"; 2]);
    assert_eq!(snug.metric("snug_owner_lookups_total"), 1);
}

#[test]
fn an_owner_that_names_cannot_resolve_is_looked_up_once() {
    let (scope, snug) = set_up("lookup");
    scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
    let web = scope.apply(merged(workload("Deployment", "web"), "spec: {paused: true, replicas: 0}"));
    scope.await_state("deployment-web", "AtTarget");
    // snug does not cache a ReplicaSet that has no Pods, and this ReplicaSet's name does not reveal its Deployment.
    let mut adopted =
        merged(workload("ReplicaSet", "web"), "{metadata: {name: adopted, labels: {app: web}}, spec: {replicas: 0}}");
    adopted["metadata"]["ownerReferences"] = pod_of(&web)["metadata"]["ownerReferences"].clone();
    let pod = pod_of(&scope.apply(adopted));
    await_eq(|| cpu(&scope.create_pod(&pod, true).unwrap()), "250m");
    assert_eq!(cpu(&scope.create_pod(&pod, true).unwrap()), "250m");
    assert_eq!(snug.metric(r#"snug_owner_lookups_total{result="found"}"#), 1);
}

#[test]
fn a_dry_run_is_sized_and_writes_nothing() {
    let (scope, snug) = set_up("dry-run");
    let pod = idle_replica_set(&scope, "web");
    scope.await_state("replicaset-web", "AtTarget");
    let before = scope.get("Sizing", "replicaset-web");
    let sized = resources(&scope.create_pod(&pod, true).unwrap());
    assert_eq!(sized, yaml("{requests: {cpu: 250m, memory: 100Mi}, limits: {memory: 200Mi}}"));
    assert_eq!((scope.list("Pod"), scope.get("Sizing", "replicaset-web")), (vec![], before));
    assert!(snug.metric(r#"snug_admissions_total{result="sized",dry_run="true"}"#) >= 2);
}

#[test]
fn a_sidecar_that_a_later_webhook_injects_is_sized_at_reinvocation() {
    let (scope, _snug) = set_up("injected");
    let pod = idle_replica_set(&scope, "web");
    let both = "spec: {containers: [{name: app, requests: {cpu: 250m}}, {name: proxy, requests: {cpu: 20m}}]}";
    scope.apply(merged(recommendation("ReplicaSet", "web", "{}"), both));
    let inject =
        json!({"op": "add", "path": "/spec/containers/-", "value": container("proxy", "requests: {cpu: 500m}")});
    let _injector = super::injector::start(&scope, inject, "Never");

    let requests = || {
        let admitted = scope.create_pod(&pod, true).unwrap();
        json!([0, 1].map(|index| &admitted["spec"]["containers"][index]["resources"]["requests"]))
    };
    await_eq(requests, yaml("[{cpu: 250m, memory: 64Mi}, {cpu: 20m}]"));
}

#[test]
fn system_namespaces_and_snugs_own_are_never_touched() {
    let (scope, _snug) = set_up("own");
    for excluded in ["kube-public", "own-snug"] {
        let excluded = Scope::create(excluded, true);
        excluded.apply(recommendation("ReplicaSet", "web", "cpu: 250m"));
        let pod = pod_of(&excluded.apply(merged(workload("ReplicaSet", "web"), "spec: {replicas: 0}")));
        idle_replica_set(&scope, &excluded.0);
        scope.await_state(&format!("replicaset-{}", excluded.0), "AtTarget");
        assert_eq!((cpu(&excluded.create_pod(&pod, true).unwrap()), excluded.list("Sizing")), ("100m".into(), vec![]));
        CLUSTER.patch("Namespace", &excluded.0, yaml("metadata: {labels: {snug.dev/enabled: null}}"));
    }
}

#[test]
fn pods_are_still_created_with_snug_stopped_or_hung() {
    let (scope, snug) = set_up("stopped");
    let pod = idle_replica_set(&scope, "web");
    snug.signal("STOP");
    assert_eq!(cpu(&scope.create_pod(&pod, false).unwrap()), "100m");
    drop(snug);
    scope.apply(workload("Deployment", "after"));
    assert_eq!(cpu(&scope.await_pod("after")), "100m");
}

#[test]
fn a_burst_of_replicas_all_fits_the_quota() {
    let (scope, _snug) = set_up("burst");
    scope.apply(yaml("{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {requests.cpu: 2}}}"));
    await_eq(|| scope.get("ResourceQuota", "q")["status"]["hard"]["requests.cpu"].clone(), "2");
    scope.apply(recommendation("Deployment", "web", "cpu: 1"));
    await_eq(|| scope.reason("Recommendation", "web", "Accepted"), "WorkloadNotFound");
    scope.apply(merged(workload("Deployment", "web"), "spec: {replicas: 8}"));
    assert_eq!(scope.await_pods("web", 8).iter().map(cpu).collect::<Vec<_>>(), ["200m"; 8]);
    scope.await_event("ResourceQuota");
}
