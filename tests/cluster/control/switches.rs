use serde_json::json;

use super::{set_cluster_settings, set_up};
use crate::cpu;
use crate::support::api::{CLUSTER, Scope};
use crate::support::await_true;
use crate::support::manifests::{merged, minimal_crd, pod_of, recommendation, workload, yaml};

#[test]
fn the_off_switch_and_the_switch_for_new_workloads() {
    let (scope, _snug) = set_up("switched");
    let plain = |name: &str| {
        scope.apply(recommendation("ReplicaSet", name, "cpu: 250m"));
        scope.apply(merged(workload("ReplicaSet", name), "{metadata: {annotations: null}, spec: {replicas: 0}}"))
    };
    let created: jiff::Timestamp = plain("old")["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
    await_true(|| jiff::Timestamp::now().as_second() > created.as_second());
    set_cluster_settings(&scope, "enableNewWorkloadsProactiveUpdate: true");
    let pod = pod_of(&plain("new"));
    scope.await_state("replicaset-new", "AtTarget");
    scope.await_state("replicaset-old", "AutoDeployOff");
    let stamp = || {
        Scope("switched-snug".into()).existing("ConfigMap", "cluster-defaults")["metadata"]["annotations"]["snug.dev/new-workloads-since"].clone()
    };
    await_true(|| stamp().is_string());

    set_cluster_settings(&scope, "enableWorkloadAutoscaler: false");
    scope.await_state("replicaset-new", "SwitchedOff");
    assert_eq!(cpu(&scope.create_pod(&pod, true).unwrap()), "100m");
    scope.assert_snug("apply replicaset/new", 1, "SwitchedOff");
    await_true(|| stamp().is_null());
}

#[test]
fn preempted_pods_are_cleaned_up_only_when_asked_and_only_where_labelled() {
    let (scope, _snug) = set_up("preempted");
    let unlabelled = Scope::create("preempted-elsewhere", false);
    for (scope, name, reason) in [
        (&unlabelled, "a", "PreemptionByScheduler"),
        (&scope, "b", "EvictionByEvictionAPI"),
        (&scope, "c", "PreemptionByScheduler"),
    ] {
        scope.apply(json!({"kind": "Pod", "metadata": {"name": name}, "spec": workload("Job", name)["spec"]["template"]["spec"]}));
        let status = json!({"phase": "Failed", "conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]});
        scope.patch("Pod", &format!("{name}/status"), json!({"status": status}));
    }
    assert_eq!(scope.list("Pod").len(), 2);
    set_cluster_settings(&scope, "{enablePreemptedPodGC: true, preemptedPodGCTTL: 2s}");
    await_true(|| scope.get("Pod", "c").is_null());
    assert_eq!([scope.list("Pod").len(), unlabelled.list("Pod").len()], [1, 1]);
}

#[test]
fn an_hpa_and_a_vpa_whose_crd_comes_later_are_respected() {
    let (scope, _snug) = set_up("scaled");
    let target = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web"});
    scope.apply(json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}, "spec": {"scaleTargetRef": target, "maxReplicas": 3}}));
    let pod = pod_of(&scope.apply(merged(workload("ReplicaSet", "web"), "spec: {replicas: 0}")));
    scope.await_state("replicaset-web", "NoRecommendation");
    scope.apply(recommendation("ReplicaSet", "web", "{cpu: 250m, memory: 32Mi}"));
    scope.await_event("ScaledByHPA");
    let requests = || crate::resources(&scope.create_pod(&pod, true).unwrap())["requests"].clone();
    assert_eq!(requests(), yaml("{cpu: 100m, memory: 32Mi}"));

    CLUSTER.apply(minimal_crd("VerticalPodAutoscaler", "verticalpodautoscalers"));
    await_true(|| {
        scope
            .try_apply(
                json!({"kind": "VerticalPodAutoscaler", "metadata": {"name": "web"}, "spec": {"targetRef": target}}),
            )
            .is_ok()
    });
    scope.await_state("replicaset-web", "ManagedByVPA");
    assert_eq!(requests(), yaml("{cpu: 100m, memory: 64Mi}"));
}
