//! Each row is the original Pod, the target, the expected Pod and the reasons given.

use serde_json::json;

use super::*;
use crate::fixtures::{Cluster, NOW, deployment_id, merged, pod, recommendation, target, workload, yaml};
use crate::model::reason::Code::*;
use crate::reconcile::desired_state;

type Row<'a> = (&'a str, &'a str, &'a str, &'a [Code]);

fn sized(objects: &[&str], original: &Pod, target: &Target, running: Option<&Pod>) -> SizedPod {
    let cluster =
        Cluster::with(objects.iter().map(|text| yaml(text)).chain([workload("Deployment", "web", "a -/- -/-")]));
    size(original, target, &cluster.index.workload(&deployment_id("web")).unwrap().constraints().unwrap(), running)
}

#[track_caller]
fn assert_sized(SizedPod { pod: result, reasons, quota_headroom }: SizedPod, expected: &str, codes: &[Code]) {
    let show = |pod: Pod| pod.containers.iter().map(|container| container.resources.to_string()).collect::<Vec<_>>();
    let mut given: Vec<Code> = reasons.iter().map(|reason| reason.code).collect();
    given.dedup();
    assert_eq!(quota_headroom.as_ref(), reasons.iter().rfind(|reason| reason.code == QuotaHeadroom));
    assert_eq!((result.map(show), &given[..]), (Some(show(pod(expected))), codes), "{reasons:#?}");
}

#[track_caller]
fn check(objects: &[&str], rows: &[Row<'_>]) {
    for (original, wanted, expected, codes) in rows {
        assert_sized(sized(objects, &pod(original), &target(wanted), None), expected, codes);
    }
}

fn limit_range(item: &str) -> String {
    format!("{{kind: LimitRange, metadata: {{name: r}}, spec: {{limits: [{item}]}}}}")
}

fn quota(spec: &str, used: &str) -> String {
    format!("{{kind: ResourceQuota, metadata: {{name: q}}, spec: {{{spec}}}, status: {{used: {{{used}}}}}}}")
}

fn node(name: &str, allocatable: &str, spec: &str) -> String {
    let metadata = format!("{{name: {name}, labels: {{pool: {name}}}}}");
    format!("{{kind: Node, metadata: {metadata}, spec: {{{spec}}}, status: {{allocatable: {{{allocatable}}}}}}}")
}

#[test]
fn a_limit_is_raised_to_twice_the_request_and_never_added_or_lowered() {
    check(
        &[],
        &[
            ("a 100m/200m 256Mi/512Mi", "a 250m/- 600Mi/-", "a 250m/500m 600Mi/1200Mi", &[]),
            ("a 1/4 1Gi/4Gi", "a 250m/- 300Mi/-", "a 250m/4 300Mi/4Gi", &[]),
            ("a 1/- 1Gi/-", "a 250m/- 300Mi/-", "a 250m/- 300Mi/-", &[]),
            ("a 100m/150m 1.1Gi/1.1Gi", "a 200m/- -/-", "a 200m/400m 1.1Gi/1.1Gi", &[]),
            ("a 0/0 1Gi/-", "a 200m/- 2Gi/-", "a 0/0 2Gi/-", &[ZeroLimit]),
        ],
    );
}

#[test]
fn a_recommended_limit_is_used_as_given() {
    check(
        &[],
        &[
            ("a 1/- 1Gi/4Gi", "a 250m/300m 300Mi/400Mi", "a 250m/300m 300Mi/400Mi", &[]),
            ("a 1/- 1Gi/4Gi", "a -/- -/2Gi", "a 1/- 1Gi/2Gi", &[]),
            ("a 1/- 1Gi/4Gi", "a -/- -/512Mi", "a 1/- 1Gi/1Gi", &[LimitBelowRequest]),
            ("a 1/- -/-", "a -/- -/512Mi", "a 1/- 512Mi/512Mi", &[]),
        ],
    );
}

#[test]
fn the_qos_class_is_kept_except_that_best_effort_gains_requests() {
    check(
        &[],
        &[
            ("a 1/1 1Gi/1Gi", "a 250m/- 2Gi/-", "a 250m/250m 2Gi/2Gi", &[]),
            ("a 1/1 1Gi/1Gi", "a -/- 300Mi/600Mi", "a 1/1 300Mi/300Mi", &[QoSPreserved]),
            ("a 1/2 1Gi/2Gi", "a 500m/500m 1Gi/1Gi", "a 499m/500m 1Gi/1Gi", &[QoSPreserved]),
            ("a 1/1 1Gi/2Gi", "a -/- 2Gi/2Gi", "a 1/1 2047Mi/2Gi", &[QoSPreserved]),
            ("init:i -/- -/-; a 1/1 1Gi/1Gi", "a 2/- -/-", "init:i -/- -/-; a 2/4 1Gi/1Gi", &[]),
            ("a -/- -/-", "a 250m/- 300Mi/-", "a 250m/- 300Mi/-", &[]),
        ],
    );
}

#[test]
fn sidecars_and_init_containers_are_sized_where_they_are_named() {
    check(
        &[],
        &[
            ("sidecar:s 1/- -/-; a 1/- -/-", "s 50m/- -/-", "sidecar:s 50m/- -/-; a 1/- -/-", &[]),
            ("init:i 1/- -/-; a 1/- -/-", "i 50m/- -/-", "init:i 50m/- -/-; a 1/- -/-", &[]),
            ("a 1/- -/-", "a 2/- -/-; typo 50m/- -/-", "a 2/- -/-", &[ContainerNotFound]),
        ],
    );
}

#[test]
fn a_container_limit_range_bounds_requests_and_limits() {
    check(
        &[&limit_range("{type: Container, min: {cpu: 50m}, max: {memory: 1Gi}}")],
        &[
            ("a 1/- 256Mi/512Mi", "a 10m/- -/-", "a 50m/- 256Mi/512Mi", &[LimitRange]),
            ("a 1/- 256Mi/512Mi", "a -/- 600Mi/-", "a 1/- 600Mi/1Gi", &[LimitRange]),
            ("a 1/- 256Mi/512Mi", "a -/- 2Gi/-", "a 1/- 1Gi/1Gi", &[LimitRange]),
            ("a 1/1 1Gi/1Gi", "a 10m/- 2Gi/-", "a 50m/50m 1Gi/1Gi", &[LimitRange]),
        ],
    );
}

#[test]
fn a_ratio_is_met_without_lowering_a_limit_that_someone_chose() {
    check(
        &[&limit_range("{type: Container, maxLimitRequestRatio: {cpu: 1.5, memory: 4}}")],
        &[
            ("a 100m/120m 512Mi/1Gi", "a 200m/- -/-", "a 200m/300m 512Mi/1Gi", &[LimitRange]),
            ("a 100m/120m 512Mi/1Gi", "a -/- 100Mi/-", "a 100m/120m 256Mi/1Gi", &[LimitRange]),
            ("a 100m/120m 512Mi/1Gi", "a -/- 100Mi/2Gi", "a 100m/120m 512Mi/2Gi", &[LimitRange]),
        ],
    );
}

#[test]
fn a_ratio_allows_for_the_api_servers_rounding() {
    let range = limit_range("{type: Container, maxLimitRequestRatio: {cpu: 2.007}}");
    check(&[&range], &[("a 2/2007m -/-", "a 500m/- -/-", "a 1001m/2007m -/-", &[LimitRange])]);
}

#[test]
fn a_pod_limit_range_shares_the_shortfall_among_containers() {
    check(
        &[&limit_range("{type: Pod, min: {cpu: 300m}, max: {memory: 1000Mi}}")],
        &[
            (
                "a 400m/- 100Mi/100Mi; b 200m/- 100Mi/100Mi",
                "a 0.1/- -/-; b 50m/- -/-",
                "a 200m/- 100Mi/100Mi; b 100m/- 100Mi/100Mi",
                &[LimitRange],
            ),
            (
                "a 1/- 100Mi/100Mi; b 1/- 100Mi/100Mi",
                "a -/- 1300Mi/-; b -/- 500Mi/-",
                "a 1/- 700Mi/700Mi; b 1/- 300Mi/300Mi",
                &[LimitRange],
            ),
            (
                "a 1/- 100Mi/100Mi; b 1/- 100Mi/100Mi",
                "a -/- 600Mi/-",
                "a 1/- 600Mi/900Mi; b 1/- 100Mi/100Mi",
                &[LimitRange],
            ),
        ],
    );
    check(
        &[&limit_range("{type: Pod, maxLimitRequestRatio: {cpu: 4}}")],
        &[("a 500m/1 -/-; b 100m/1 -/-", "a 10m/- -/-", "a 400m/1 -/-; b 100m/1 -/-", &[LimitRange])],
    );
}

#[test]
fn a_pod_that_no_size_can_make_valid_is_left_alone() {
    let result =
        sized(&[&limit_range("{type: Pod, min: {memory: 1Gi}}")], &pod("a 1/- -/-"), &target("a 2/- -/-"), None);
    assert_eq!((result.pod, result.reasons[0].code), (None, LimitRange));
}

#[test]
fn containers_stay_within_pod_level_resources() {
    check(
        &[],
        &[
            (
                "pod 1/2 -/-; a 100m/200m -/-; b 300m/- -/-",
                "a 3/- -/-",
                "a 700m/1400m -/-; b 300m/- -/-",
                &[PodLevelResources],
            ),
            ("pod -/- 1Gi/1Gi; a -/- 100Mi/200Mi", "a 3/- 800Mi/-", "a 3/- 800Mi/1Gi", &[PodLevelResources]),
        ],
    );
}

#[test]
fn quota_headroom_caps_increases_and_never_shrinks_the_original() {
    check(
        &[&quota("hard: {cpu: 2, limits.memory: 4Gi}", "cpu: 1500m, limits.memory: 3Gi")],
        &[
            ("a 100m/- 100Mi/1Gi", "a 1/- 768Mi/-", "a 500m/- 768Mi/1Gi", &[QuotaHeadroom]),
            ("a 700m/- 100Mi/1Gi", "a 1/- -/-", "a 700m/- 100Mi/1Gi", &[QuotaHeadroom]),
            ("a 700m/- 100Mi/1Gi", "a 600m/- -/-", "a 600m/- 100Mi/1Gi", &[]),
            ("init:i 500m/- 1Mi/1Mi; a 1m/- 1Mi/1Mi", "a 500m/- -/-", "init:i 500m/- 1Mi/1Mi; a 500m/- 1Mi/1Mi", &[]),
        ],
    );
}

#[test]
fn overhead_counts_against_quota() {
    let original = Pod { overhead: yaml("cpu: 250m"), ..pod("a 100m/- -/-") };
    assert_sized(
        sized(&[&quota("hard: {cpu: 1}", "")], &original, &target("a 1/- -/-"), None),
        "a 750m/- -/-",
        &[QuotaHeadroom],
    );
}

#[test]
fn only_a_quota_whose_scopes_cover_the_pod_counts() {
    let gold = "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [gold]}]}";
    for scope in ["scopes: [Terminating]", "scopes: [CrossNamespacePodAffinity]", gold] {
        check(&[&quota(&format!("hard: {{cpu: 1}}, {scope}"), "")], &[("a 100m/- -/-", "a 2/- -/-", "a 2/- -/-", &[])]);
    }
    let quota = quota("hard: {cpu: 1}, scopes: [NotTerminating, NotBestEffort]", "");
    check(&[&quota], &[("a 100m/- -/-", "a 2/- -/-", "a 1/- -/-", &[QuotaHeadroom])]);
}

#[test]
fn a_best_effort_pod_is_not_moved_into_a_quota() {
    let result =
        sized(&[&quota("hard: {pods: 0}, scopes: [NotBestEffort]", "")], &pod("a -/- -/-"), &target("a 1/- -/-"), None);
    assert_eq!((result.pod, result.reasons[0].code), (None, ResourceQuota));
}

#[test]
fn a_running_pod_keeps_what_it_holds_when_capacity_runs_out() {
    let original = pod("a 100m/- -/-");
    let wanted = target("a 2/- -/-");
    let held = pod("a 1500m/- -/-");
    let cases = [
        (quota("hard: {cpu: 1}", "cpu: 5"), "a 1500m/- -/-", QuotaHeadroom),
        (quota("hard: {cpu: 5}", "cpu: 4800m"), "a 1700m/- -/-", QuotaHeadroom),
        (node("small", "cpu: 1", ""), "a 1500m/- -/-", NodeCapacity),
    ];
    for (object, expected, code) in cases {
        assert_sized(sized(&[&object], &original, &wanted, Some(&held)), expected, &[code]);
    }
}

#[test]
fn the_pod_fits_one_node_and_memory_picks_which() {
    check(
        &[&node("wide", "cpu: 16, memory: 8Gi", ""), &node("tall", "cpu: 4, memory: 64Gi", "")],
        &[
            ("a 1/- 1Gi/-", "a 8/- 4Gi/-", "a 8/- 4Gi/-", &[]),
            ("a 1/- 1Gi/-", "a 8/- 32Gi/-", "a 4/- 32Gi/-", &[NodeCapacity]),
            ("a 6/- 1Gi/-", "a 8/- 32Gi/-", "a 8/- 8Gi/-", &[NodeCapacity]),
            ("a 1/- 1Gi/-; b 1/- 4Gi/-", "a -/- 99Gi/-", "a 1/- 60Gi/-; b 1/- 4Gi/-", &[NodeCapacity]),
            ("a 32/- 1Gi/-", "a 48/- -/-", "a 48/- 1Gi/-", &[]),
        ],
    );
}

#[test]
fn only_nodes_that_the_pod_could_use_count() {
    let nodes = [
        node("small", "cpu: 2", ""),
        node("unwell", "cpu: 4", "taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]"),
        node("tainted", "cpu: 8", "taints: [{key: team, value: ml, effect: NoSchedule}]"),
        node("cordoned", "cpu: 16", "unschedulable: true"),
        node("gpu", "cpu: 3, example.com/gpu: 1", ""),
    ];
    let affinity = |term: &str| {
        format!(
            "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{term}]}}}}}}"
        )
    };
    let cases = [
        ("hostname: any".into(), "4"),
        ("nodeSelector: {pool: small}".into(), "2"),
        ("nodeSelector: {pool: absent}".into(), "99"),
        ("nodeName: cordoned".into(), "16"),
        ("tolerations: [{key: team, value: ml}]".into(), "8"),
        ("tolerations: [{key: team, value: web}]".into(), "4"),
        ("tolerations: [{operator: Exists}]".into(), "16"),
        ("containers: [{name: a, resources: {limits: {example.com/gpu: 1}}}]".into(), "3"),
        (affinity("{matchExpressions: [{key: pool, operator: NotIn, values: [unwell]}]}"), "3"),
        (affinity("{matchFields: [{key: metadata.name, operator: In, values: [small]}]}"), "2"),
    ];
    for (placement, cpu) in cases {
        let web = merged(
            workload("Deployment", "web", "a 1/- -/-"),
            &format!("spec: {{template: {{spec: {{{placement}}}}}}}"),
        );
        let cluster = Cluster::with(
            nodes.iter().map(|node| yaml(node)).chain([web, recommendation("Deployment", "web", "a 99/- -/-")]),
        );
        let workload = cluster.index.workload(&deployment_id("web")).unwrap();
        assert_eq!(
            json!(desired_state(&workload, &workload.resolve(NOW), NOW).next_pod.pod.total().requests),
            json!({"cpu": cpu}),
            "{placement}"
        );
    }
}

#[test]
fn daemon_sets_keep_their_share_of_a_node() {
    let daemon = workload("DaemonSet", "agent", "a 500m/- -/-").to_string();
    check(&[&daemon, &node("only", "cpu: 4", "")], &[("a 1/- -/-", "a 8/- -/-", "a 3500m/- -/-", &[NodeCapacity])]);
}

#[test]
fn the_stated_largest_node_replaces_the_ones_that_exist() {
    let stated =
        "{kind: ConfigMap, metadata: {name: cluster-defaults}, data: {settings.yaml: 'largestNode: {cpu: 32}'}}";
    check(
        &[stated, &node("only", "cpu: 4, memory: 1Gi", "")],
        &[("a 1/- -/-", "a 64/- 9Gi/-", "a 32/- 9Gi/-", &[NodeCapacity])],
    );
}

#[test]
fn a_new_release_keeps_whatever_it_raised() {
    let rows: [Row<'_>; 6] = [
        ("a 500m/- 512Mi/1Gi", "a 100m/- 200Mi/-", "a 100m/- 200Mi/1Gi", &[]),
        ("a 500m/- 768Mi/2Gi", "a 100m/- 200Mi/-", "a 100m/- 768Mi/2Gi", &[NewRelease]),
        ("a 600m/- 512Mi/1Gi", "a 900m/- -/-", "a 900m/- 512Mi/1Gi", &[]),
        ("a 300m/- 512Mi/1Gi", "a 100m/- -/-", "a 100m/- 512Mi/1Gi", &[]),
        ("a 500m/- 512Mi/2Gi", "a -/- 200Mi/400Mi", "a 500m/- 200Mi/2Gi", &[NewRelease]),
        ("a 500m/- 512Mi/-", "a -/- 200Mi/400Mi", "a 500m/- 200Mi/-", &[NewRelease]),
    ];
    for (original, wanted, expected, codes) in rows {
        let target = Target { approved_against: pod("a 500m/- 512Mi/1Gi").sizes(), ..target(wanted) };
        assert_sized(sized(&[], &pod(original), &target, None), expected, codes);
    }
}
