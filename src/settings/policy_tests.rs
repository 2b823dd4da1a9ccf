use serde_json::{Value, json};

use super::policy::Policy;
use crate::api::sizing::TARGET_APPROVED;
use crate::fixtures::{Cluster, NOW, annotated, merged, pod, policy, recommendation, workload};
use crate::index::{CachedObject, Kind};
use crate::reconcile::cluster_scoped::{self, ClusterWrite};

const ALWAYS: &str = "updateSchedule: [{name: always, mode: inplace}]";

fn web() -> Value {
    merged(
        workload("Deployment", "web-1", "app 1/- 1Gi/-"),
        "metadata: {labels: {team: shop, tier: 2}, annotations: null}",
    )
}

fn cluster(policies: impl IntoIterator<Item = Value>) -> Cluster {
    Cluster::with([web(), recommendation("Deployment", "web-1", "app 2/- 2Gi/-")].into_iter().chain(policies))
}

fn winner(cluster: &mut Cluster) -> Option<String> {
    cluster.status("web-1").policy.map(|policy| policy.name)
}

#[test]
fn fields_of_a_target_are_anded_and_targets_are_ored() {
    let expression = |expression: &str| format!("{{@, labelSelector: {{matchExpressions: [{expression}]}}}}");
    let cases = [
        ("".into(), false),
        ("{@}".into(), true),
        ("{@, name: '', namespace: ''}".into(), true),
        ("{@, name: web}".into(), false),
        ("{@, name: 'web-*', namespace: 's?op'}".into(), true),
        ("{@, name: '[a-z]eb-[0-9]'}".into(), true),
        ("{@, name: 'web-[^0-9]'}".into(), false),
        ("{@, name: 'web-*', namespace: other}".into(), false),
        ("{@, namespace: other}, {@, name: web-1}".into(), true),
        ("{apiVersion: apps/v1, kind: StatefulSet}".into(), false),
        ("{@, labelSelector: {matchLabels: {team: shop, tier: 2}}}".into(), true),
        (expression("{key: team, operator: NotIn, values: [shop]}"), false),
        (expression("{key: team, operator: In, values: [a, shop]}, {key: canary, operator: DoesNotExist}"), true),
    ];
    for (targets, selected) in cases {
        let spec = format!("targetRefs: [{}]", targets.replace('@', "apiVersion: apps/v1, kind: Deployment"));
        assert_eq!(winner(&mut cluster([policy("p", &spec)])).is_some(), selected, "{targets}");
    }
}

#[test]
fn the_highest_priority_wins_and_then_the_oldest() {
    let created = |name, priority: i32, year: i32| {
        merged(
            policy(name, &format!("priority: {priority}")),
            &format!("metadata: {{creationTimestamp: '{year}-01-01T00:00:00Z'}}"),
        )
    };
    let mut cluster = cluster([created("a-low", -1, 2019), created("b-new", 5, 2022), created("c-old", 5, 2021)]);
    assert_eq!(winner(&mut cluster).as_deref(), Some("c-old"));
    let counts = cluster_scoped::writes(&cluster.index, NOW).into_iter().map(|write| match write {
        ClusterWrite::PolicyStatus { name, status, .. } => json!([name, status.managed_workloads]),
        other => panic!("{other:?}"),
    });
    let managed = json!([{"namespace": "shop", "kind": "Deployment", "name": "web-1"}]);
    assert_eq!(counts.collect::<Value>(), json!([["c-old", managed], ["b-new", []], ["a-low", []]]));
}

#[test]
fn a_policy_outranks_cluster_defaults_and_annotations_outrank_it() {
    let defaults =
        "auto-deploy: false\napply.method: PatchImmediateRollout\ncontainers.cpu.optimization-policy: DoNotOptimize";
    let defaults = json!({"kind": "ConfigMap", "metadata": {"name": "cluster-defaults"}, "data": {"cluster-defaults.yaml": defaults}});
    let mut cluster = cluster([defaults, policy("p", ALWAYS)]);
    let status = cluster.status("web-1");
    assert_eq!(json!(status.settings["apply.method"]), json!({"value": "inplace", "source": "policy p"}));
    assert_eq!(status.next_pod, pod("app 1/- 2Gi/-").sizes());
    cluster.apply(annotated(web(), "apply.method: WebhookDeferredRollout"));
    assert_eq!(cluster.status("web-1").settings["apply.method"].source, "workload");
}

#[test]
fn update_resources_leaves_the_other_resource_alone() {
    let status = cluster([policy("p", &format!("{ALWAYS}, updateResources: [memory]"))]).status("web-1");
    assert_eq!((status.next_pod, status.reasons[0].reason.as_str()), (pod("app 1/- 2Gi/-").sizes(), "NotOptimized"));
}

#[test]
fn a_policy_that_turns_invalid_holds_its_workloads_and_one_that_goes_drops_their_target() {
    let mut cluster = cluster([policy("p", ALWAYS)]);
    cluster.reconcile("web-1");
    cluster.apply(policy("p", "targetRefs: [{apiVersion: apps/v1, kind: Deployment, name: '[web'}]"));
    assert_eq!(
        (cluster.ready("web-1"), cluster.status("web-1").next_pod),
        ("InvalidSetting".into(), pod("app 2/- 2Gi/-").sizes())
    );
    cluster.record("p", CachedObject::gone(&Kind::AutoscalingPolicy));
    assert_eq!(
        (cluster.reason("web-1", TARGET_APPROVED), cluster.status("web-1").target),
        ("AutoDeployOff".into(), None)
    );
}

#[test]
fn a_mistake_names_the_field_the_value_and_the_fix() {
    let cases = [
        ("priority: high", "spec.priority is \"high\"; write"),
        (
            "targetRefs: [{apiVersion: v1, kind: Deployment}]",
            "spec.targetRefs[0].apiVersion: \"v1\" has no Deployment; write apps/v1",
        ),
        ("targetRefs: [{apiVersion: apps/v1, kind: ReplicaSet}]", "spec.targetRefs[0].kind is ReplicaSet; name"),
        (
            "targetRefs: [{apiVersion: apps/v1, kind: Deployment, name: '[a'}]",
            "spec.targetRefs[0].name is \"[a\"; write",
        ),
        ("updateSchedule: [{name: a, mode: on}]", "spec.updateSchedule[0].mode: unknown variant `on`, expected"),
        ("updateSchedule: [{name: a, mode: off, duration: 1h}]", "spec.updateSchedule[0] has only one of"),
        (
            "updateSchedule: [{name: a, mode: off, schedule: daily, duration: 1h}]",
            "spec.updateSchedule[0].schedule is \"daily\"; write",
        ),
        (
            "updateSchedule: [{name: a, mode: off, schedule: '@daily', duration: 0s}]",
            "spec.updateSchedule[0].duration is \"0s\"; write",
        ),
        (
            "resourceStartupBoost: {minReadyDuration: soon}",
            "spec.resourceStartupBoost.minReadyDuration is \"soon\"; write",
        ),
        (
            "recommendationPolicyName: a, resourceStartupBoost: {recommendationPolicyName: a}",
            "spec.resourceStartupBoost.recommendationPolicyName is the same as spec.recommendationPolicyName",
        ),
        (
            "updateResources: [cpu], resourceStartupBoost: {enabled: true, updateResources: [memory]}",
            "spec.resourceStartupBoost.updateResources has none",
        ),
        ("updateResources: []", "spec.updateResources is \"\"; write"),
        ("driftThresholds: {memory: lots}", "spec.driftThresholds.memory is \"lots\"; write"),
        (
            "limitPolicies: {cpu: {multiplier: 6}}",
            "spec.limitPolicies.cpu.multiplier is \"6\"; write a number from 1 to 5",
        ),
        (
            "limitPolicies: {cpu: {keepLimit: true, autoHeadroom: 2}}",
            "spec.limitPolicies.cpu has several policies; choose",
        ),
        (
            "inPlaceFallback: {reasonPolicies: {Whim: hold}}",
            "spec.inPlaceFallback.reasonPolicies.Whim is no fallback reason; write",
        ),
    ];
    for (spec, expected) in cases {
        let problems = Policy::read(&policy("p", spec).to_string()).unwrap().problems;
        assert!(matches!(&problems[..], [only] if only.starts_with(expected)), "{problems:?}");
    }
}
