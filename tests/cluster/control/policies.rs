use serde_json::{Value, json};

use super::{set_up, with_kubelet};
use crate::cpu;
use crate::support::api::CLUSTER;
use crate::support::manifests::{merged, policy, recommendation, workload, yaml};
use crate::support::{await_eq, await_true};

const BAD_CRON: &str =
    "updateSchedule: [{name: a, mode: inplace, schedule: 'TZ=Mars/Olympus 0 0 * * *', duration: 1h}]";

fn refusal(spec: &str) -> String {
    CLUSTER.try_apply(policy("refused", "inplace", spec)).err().unwrap_or_default()
}

#[test]
fn an_invalid_policy_is_refused_by_its_schema_or_the_webhook_and_else_holds_its_workloads() {
    let (scope, snug) = set_up("refused");
    await_true(|| refusal(BAD_CRON).contains("write an IANA time zone"));
    assert!(refusal("targetRefs: [{apiVersion: apps/v1, kind: Deployment, name: '[a'}]").contains("or a glob"));
    assert!(refusal("inPlaceFallback: {reasonPolicies: {Whim: hold}}").contains("no fallback reason"));
    assert_eq!(
        refusal("limitPolicies: {cpu: {multiplier: '1.5', keepLimit: false}}, driftThresholds: {cpu: 0.1, memory: 5%}"),
        ""
    );

    drop(snug);
    let by_schema = [
        ("targetRefs: [{apiVersion: apps/v1, kind: ReplicaSet}]", "name a Deployment"),
        ("targetRefs: [{apiVersion: v1, kind: Deployment}]", "name a Deployment"),
        (
            "targetRefs: [{apiVersion: apps/v1, kind: Deployment, labelSelector: {matchExpressions: [{key: a, operator: In}]}}]",
            "give values",
        ),
        ("updateSchedule: [{name: a, mode: inplace, duration: 1h}]", "give both"),
        ("updateSchedule: [{name: a, mode: sometimes}]", "Unsupported value"),
        ("limitPolicies: {cpu: {keepLimit: true, removeLimit: true}}", "choose one"),
        ("limitPolicies: {cpu: {keepLimit: true, multiplier: '2'}}", "choose one"),
        ("limitPolicies: {cpu: {multiplier: '6'}}", "should match"),
        ("driftThresholds: {cpu: lots}", "should match"),
        ("updateResources: []", "at least 1"),
    ];
    for (spec, expected) in by_schema {
        assert!(refusal(spec).contains(expected), "{spec}: {}", refusal(spec));
    }
    assert_eq!(refusal(BAD_CRON), "");

    let _snug = crate::support::process::Snug::start("refused-again-snug", &[]);
    scope.apply(workload("Deployment", "web"));
    await_eq(|| scope.reason("Sizing", "deployment-web", "SettingsValid"), "InvalidSetting");
    await_eq(|| CLUSTER.reason("AutoscalingPolicy", "refused", "Accepted"), "InvalidPolicy");
}

#[test]
fn a_window_starts_a_change_and_closes_by_the_clock_without_flipping_sizes() {
    let (scope, _snug) = set_up("window");
    CLUSTER.apply(policy("window", "off", ""));
    let status = |field: &str| CLUSTER.get("AutoscalingPolicy", "window")["status"][field].clone();
    scope.apply(workload("Deployment", "web"));
    await_eq(|| status("managedWorkloads"), yaml("[{namespace: window, kind: Deployment, name: web}]"));
    scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
    with_kubelet(&scope, || {
        scope.await_state("deployment-web", "WindowClosed");
        assert_eq!(cpu(&scope.await_ready_pods(1)[0]), "100m");

        // The window opened at the start of this minute, and has five seconds left.
        let now = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::get("Asia/Kathmandu").unwrap());
        let schedule = format!("TZ=Asia/Kathmandu {} {} * * *", now.minute(), now.hour());
        let rule = json!({"name": "now", "mode": "inplace", "schedule": schedule, "duration": format!("{}s", now.second() + 6)});
        CLUSTER.patch("AutoscalingPolicy", "window", json!({"spec": {"updateSchedule": [rule]}}));
        await_eq(|| cpu(&scope.await_pod("web")), "250m");
        await_eq(
            || (status("mode"), scope.reason("Sizing", "deployment-web", "TargetApproved")),
            (Value::from("off"), Value::from("WindowClosed")),
        );
    });
    scope.apply(merged(workload("Deployment", "web"), "spec: {replicas: 2}"));
    assert_eq!(scope.await_pods("web", 2).iter().map(cpu).collect::<Vec<_>>(), ["250m"; 2]);
}
