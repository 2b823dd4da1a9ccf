//! Limit policies and bounds, from the settings that choose them to the next Pod.

use serde_json::Value;

use crate::fixtures::{Cluster, annotated, pod, policy, recommendation, workload, yaml};

/// A row holds the settings, the template, the Recommendation, the next Pod, and the reasons given.
type Row<'a> = (&'a str, &'a str, &'a str, &'a str, &'a [&'a str]);

#[track_caller]
fn check(objects: impl Fn(&str, Value) -> Vec<Value>, rows: &[Row<'_>]) {
    for (settings, template, wanted, expected, reasons) in rows {
        let mut cluster = Cluster::with(objects(settings, workload("Deployment", "web", template)));
        cluster.apply(recommendation("Deployment", "web", wanted));
        let status = cluster.status("web");
        let given: Vec<&str> = status.reasons.iter().map(|note| note.reason.as_str()).collect();
        assert_eq!(
            (serde_json::json!(status.next_pod), &given[..]),
            (serde_json::json!(pod(expected).sizes()), *reasons),
            "{settings}"
        );
    }
}

/// `c.` and `m.` stand for the start of a CPU or a memory key.
fn by_annotation(settings: &str, web: Value) -> Vec<Value> {
    let settings = settings.replace("c.", "containers.cpu.").replace("m.", "containers.memory.");
    vec![annotated(
        web,
        &settings.replace("policy", "optimization-policy").replace("ratio", "limits.limit-request-ratio"),
    )]
}

fn by_policy(limits: &str, web: Value) -> Vec<Value> {
    vec![web, policy("p", &format!("updateSchedule: [{{name: r, mode: oncreate}}], limitPolicies: {{{limits}}}"))]
}

#[test]
fn each_optimization_policy_sets_its_limit() {
    check(
        by_annotation,
        &[
            ("c.policy: RequestsRaiseLimitsIfNeeded", "a 100m/300m -/-", "a 200m/- -/-", "a 200m/400m -/-", &[]),
            ("c.ratio: 1.25", "a 100m/300m -/-", "a 200m/- -/-", "a 200m/300m -/-", &[]),
            ("c.ratio: 1.25", "a 100m/- -/-", "a 200m/- -/-", "a 200m/- -/-", &[]),
            ("c.policy: RequestsAndLimits", "a 100m/4 -/-", "a 200m/- -/-", "a 200m/400m -/-", &[]),
            ("m.policy: RequestsAndLimits, m.ratio: '1.5'", "a -/- 1Gi/-", "a -/- 101Mi/-", "a -/- 101Mi/152Mi", &[]),
            ("m.policy: RequestsOnly", "a -/- 1Mi/512Mi", "a -/- 600Mi/-", "a -/- 512Mi/512Mi", &["LimitCapsRequest"]),
            ("c.policy: DoNotOptimize", "a 100m/200m 1Gi/-", "a 1/2 2Gi/-", "a 100m/200m 2Gi/-", &["NotOptimized"]),
            ("c.policy: RemoveLimits", "a 100m/200m -/-", "a 1/- -/-", "a 1/- -/-", &[]),
            ("m.policy: KeepRatio", "a -/- 3Mi/4Mi", "a -/- 100Mi/-", "a -/- 100Mi/134Mi", &[]),
            ("m.policy: KeepRatio", "a -/- 3Mi/-", "a -/- 100Mi/-", "a -/- 100Mi/-", &[]),
        ],
    );
}

#[test]
fn each_limit_policy_of_an_autoscaling_policy_maps_onto_the_same_rules() {
    let template = "a 100m/300m -/-";
    let wanted = "a 400m/- -/-";
    check(
        by_policy,
        &[
            ("", template, wanted, "a 300m/300m -/-", &["LimitCapsRequest"]),
            ("cpu: {keepLimit: true}", template, wanted, "a 300m/300m -/-", &["LimitCapsRequest"]),
            ("cpu: {removeLimit: True, keepLimit: false}", template, wanted, "a 400m/- -/-", &[]),
            ("cpu: {multiplier: '1.125'}", "a 100m/- -/-", wanted, "a 400m/450m -/-", &[]),
            ("cpu: {autoHeadroom: 2}", template, wanted, "a 400m/800m -/-", &[]),
            ("cpu: {autoHeadroom: '2'}", template, "a 50m/- -/-", "a 50m/300m -/-", &[]),
            ("cpu: {autoHeadroom: '2'}", "a 100m/- -/-", wanted, "a 400m/- -/-", &[]),
            ("cpu: {keepRatio: true}", template, wanted, "a 400m/1200m -/-", &[]),
        ],
    );
}

#[test]
fn only_a_chosen_policy_outranks_a_recommended_limit_or_the_qos_class() {
    check(
        by_policy,
        &[
            ("", "a 1/1 1Gi/1Gi", "a 2/- -/-", "a 2/2 1Gi/1Gi", &[]),
            ("", "a 1/2 1Gi/1Gi", "a 3/- -/-", "a 1999m/2 1Gi/1Gi", &["LimitCapsRequest", "QoSPreserved"]),
            ("", "a 1/2 -/-", "a 3/4 -/-", "a 3/4 -/-", &[]),
            ("cpu: {keepLimit: true}", "a 1/1 1Gi/1Gi", "a 500m/- -/-", "a 500m/1 1Gi/1Gi", &[]),
            ("cpu: {multiplier: 1}", "a 1/2 1Gi/1Gi", "a 3/4 -/-", "a 3/3 1Gi/1Gi", &[]),
        ],
    );
}

#[test]
fn bounds_hold_requests_and_limits() {
    check(
        by_annotation,
        &[
            ("c.requests.min: 50m", "a 1/- -/-", "a 10m/- -/-", "a 50m/- -/-", &["RequestBounds"]),
            ("c.requests.max: 2", "a 1/1 -/-", "a 8/- -/-", "a 2/4 -/-", &["RequestBounds"]),
            ("c.limits.max: 3", "a 1/1 -/-", "a 2/- -/-", "a 2/3 -/-", &[]),
            ("c.limits.max: 3", "a 1/1 -/-", "a 8/- -/-", "a 3/3 -/-", &["LimitCapsRequest"]),
            ("c.limits.max: 3", "a 1/6 -/-", "a 4/- -/-", "a 4/6 -/-", &[]),
            ("c.limits.max: 3", "a 1/1 1Gi/1Gi", "a 8/- -/-", "a 3/3 1Gi/1Gi", &["LimitCapsRequest"]),
            ("c.limits.min: 1, c.policy: RequestsAndLimits", "a 1/- -/-", "a 10m/- -/-", "a 10m/1 -/-", &[]),
            ("c.limits.min: 1, c.policy: RequestsOnly", "a 1m/20m -/-", "a 10m/- -/-", "a 10m/20m -/-", &[]),
            ("m.policy: KeepRatio, m.limits.max: 4Gi", "a -/- 100Mi/1Gi", "a -/- 768Mi/-", "a -/- 768Mi/4Gi", &[]),
        ],
    );
}

#[test]
fn a_list_gives_each_container_its_own_value() {
    let template = "a -/- 1Mi/-; jenkins -/- 1Mi/-";
    let wanted = "a -/- 2Mi/-; jenkins -/- 2Mi/-";
    check(
        by_annotation,
        &[
            (
                "m.requests.min: '128Mi,jenkins=1Gi'",
                template,
                wanted,
                "a -/- 128Mi/-; jenkins -/- 1Gi/-",
                &["RequestBounds"; 2],
            ),
            ("m.policy: jenkins=DoNotOptimize", template, wanted, "a -/- 2Mi/-; jenkins -/- 1Mi/-", &["NotOptimized"]),
        ],
    );
}

#[test]
fn a_limit_that_the_namespace_demands_is_not_removed() {
    let demands = [
        "{kind: LimitRange, metadata: {name: r}, spec: {limits: [{type: Container, default: {cpu: 100m}}]}}",
        "{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {limits.cpu: 100}}}",
    ];
    for demand in demands {
        let objects = |limits: &str, web| [by_policy(limits, web), vec![yaml(demand)]].concat();
        check(
            objects,
            &[("cpu: {removeLimit: true}", "a 100m/200m -/-", "a 1/- -/-", "a 1/1 -/-", &["LimitRequired"])],
        );
    }
}
