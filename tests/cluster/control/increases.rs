//! Increases against the real scheduler and the real quota admission.

use serde_json::json;

use super::{set_up, with_kubelet};
use crate::cpu;
use crate::support::api::CLUSTER;
use crate::support::await_eq;
use crate::support::manifests::{annotated, merged, recommendation, workload, yaml};

#[test]
fn an_increase_gives_back_the_quota_that_a_later_neighbour_needs() {
    let (scope, _snug) = set_up("crowded-quota");
    scope.apply(yaml("{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {requests.cpu: 1}}}"));
    with_kubelet(&scope, || {
        let early = annotated(
            merged(workload("Deployment", "early"), "spec: {replicas: 2, paused: true}"),
            "apply.method: WebhookDeferredRollout",
        );
        scope.apply(recommendation("Deployment", "early", "cpu: 300m"));
        scope.apply(early);
        // Until its Sizing has a budget, the quota that the first Pod uses counts against the second.
        await_eq(|| scope.reason("Sizing", "deployment-early", "TargetApproved"), "Approved");
        scope.patch("Deployment", "early", json!({"spec": {"paused": false}}));
        await_eq(|| scope.ready_pods().iter().map(cpu).collect::<Vec<_>>(), ["300m"; 2]);
        scope.apply(merged(workload("Deployment", "late"), "spec: {replicas: 5}"));
        scope.await_ready_pods(7);
    });
    await_eq(|| scope.await_pods("early", 2).iter().map(cpu).collect::<Vec<_>>(), ["100m"; 2]);
    CLUSTER.delete("Namespace", &scope.0);
}

#[test]
fn pods_with_no_node_give_quota_back_too() {
    let (scope, _snug) = set_up("pending-quota");
    scope.apply(yaml("{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {requests.cpu: 1}}}"));
    let pending = |name: &str, replicas: u32| {
        let spec = format!("spec: {{replicas: {replicas}, template: {{spec: {{nodeSelector: {{pool: absent}}}}}}}}");
        merged(workload("Deployment", name), &spec)
    };
    scope.apply(recommendation("Deployment", "early", "cpu: 300m"));
    scope.apply(pending("early", 2));
    await_eq(|| scope.await_pods("early", 2).iter().map(cpu).collect::<Vec<_>>(), ["300m"; 2]);
    scope.apply(pending("late", 5));
    scope.await_pods("late", 5);
    scope.await_pods("early", 2);
    CLUSTER.delete("Namespace", &scope.0);
}

#[test]
fn a_pod_that_its_increase_leaves_unschedulable_gets_a_node_at_its_templates_size() {
    let (scope, _snug) = set_up("unschedulable");
    let on_the_node = "spec: {template: {spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [made-up]}]}]}}}}}}";
    with_kubelet(&scope, || {
        scope.apply(recommendation("Deployment", "web", "cpu: 40"));
        scope.apply(merged(workload("Deployment", "web"), on_the_node));
        await_eq(|| scope.ready_pods().iter().map(cpu).collect::<Vec<_>>(), ["40"]);
        scope.patch("Deployment", "web", json!({"spec": {"replicas": 2}}));
        scope.await_state("deployment-web", "PodUnschedulable");
        scope.await_ready_pods(2);
        scope.await_event("IncreaseBackedOut");
    });
    scope.delete("Deployment", "web");
    await_eq(|| scope.list("Pod").len(), 0);
}
