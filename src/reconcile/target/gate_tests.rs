//! The gates, incremental rollout, and what is left alone for other autoscalers.

use serde_json::{Value, json};

use crate::api::sizing::TARGET_APPROVED;
use crate::fixtures::{
    Cluster, NOW, annotated, cluster_settings, later, merged, owned_by, pod, policy, recommendation, workload, yaml,
};
use crate::index::{CachedObject, Kind};
use crate::model::resources::Resource;
use crate::model::scaler::ScalerKind;

const TEMPLATE: &str = "app 100m/- 100Mi/-";

fn web(settings: &str) -> Value {
    let mut web = annotated(workload("Deployment", "web", TEMPLATE), settings);
    web["metadata"]["creationTimestamp"] = json!(NOW);
    web
}

fn recommended(cpu: &str) -> Value {
    recommendation("Deployment", "web", &format!("app {cpu}/- -/-"))
}

fn own_recommendation(cpu: &str) -> Value {
    let mut own = merged(recommended(cpu), "metadata: {name: snug-deployment-web}");
    own["metadata"]["ownerReferences"] = owned_by("Deployment", "web");
    own
}

fn cpu(cluster: &mut Cluster) -> String {
    Resource::Cpu.show(cluster.status("web").next_pod["app"].requests.cpu.unwrap())
}

#[track_caller]
fn assert_state(cluster: &mut Cluster, expected_cpu: &str, reason: &str) {
    assert_eq!([cpu(cluster), cluster.reason("web", TARGET_APPROVED)], [expected_cpu, reason]);
}

/// Moves to the time that the last reconcile asked to be woken at.
fn next_tick(cluster: &mut Cluster) -> &mut Cluster {
    cluster.now = cluster.reconcile("web").recheck.unwrap();
    cluster
}

#[test]
fn a_preliminary_recommendation_waits_out_the_learning_period() {
    for (settings, period) in [("", "168h"), ("learning-period: P1D", "24h"), ("learning-period: P3D", "72h")] {
        let mut cluster = Cluster::with([web(settings), own_recommendation("50m")]);
        assert_state(&mut cluster, "100m", "LearningPeriod");
        assert_state(next_tick(&mut cluster), "50m", "Approved");
        assert_eq!(cluster.now, later(period));
    }
}

#[test]
fn enough_history_a_request_or_the_cluster_switch_ends_the_wait() {
    let observed = |from: &str| {
        merged(own_recommendation("50m"), &format!("spec: {{observed: {{from: '{}', until: '{NOW}'}}}}", later(from)))
    };
    assert_state(&mut Cluster::with([web(""), observed("-168h")]), "50m", "Approved");
    assert_state(Cluster::with([web(""), observed("-167h")]).wait("1000h"), "100m", "LearningPeriod");

    let unchecked = cluster_settings("enableInitialOptimizationDataWindowCheck: false");
    assert_state(&mut Cluster::with([web(""), own_recommendation("50m"), unchecked]), "50m", "Approved");
    let mut asked = Cluster::with([web(""), own_recommendation("50m")]);
    asked.ask("web");
    assert_state(&mut asked, "50m", "Approved");
}

#[test]
fn snugs_own_recommendation_waits_for_its_tick_and_yields_to_a_users() {
    let mut cluster = Cluster::with([web(""), own_recommendation("50m")]);
    assert_state(cluster.wait("200h"), "50m", "Approved");
    cluster.apply(own_recommendation("40m"));
    assert_state(&mut cluster, "50m", "AwaitingSchedule");
    assert_state(next_tick(&mut cluster), "40m", "Approved");
    cluster.apply(merged(recommended("70m"), "metadata: {creationTimestamp: '2020-01-01T00:00:00Z'}"));
    assert_state(&mut cluster, "70m", "Approved");
}

#[test]
fn one_resource_of_one_container_must_pass_both_of_its_thresholds() {
    let thresholds = |[cpu_percent, cpu_unit, memory_percent, memory_unit]: [&str; 4]| {
        let keys = format!(
            "@.cpu.percent: {cpu_percent}, @.cpu.unit: {cpu_unit}, @.memory.percent: {memory_percent}, @.memory.unit: {memory_unit}"
        );
        web(&keys.replace('@', "auto-deploy.thresholds"))
    };
    let both = ["5", "10m", "10", "64Mi"];
    let cases = [
        (both, "app 111m/- 100Mi/-", "Approved"),
        (both, "app 89m/- 100Mi/-", "Approved"),
        (both, "app 100m/- 165Mi/-", "Approved"),
        (both, "app 110m/- 164Mi/-", "BelowThreshold"),
        (both, "app 101m/- -/-; proxy 20m/- -/-", "Approved"),
        (["50", "10m", "50", "1Mi"], "app 120m/- 120Mi/-", "BelowThreshold"),
        (["5", "0", "5", "0"], "app 106m/- -/-", "Approved"),
        (["0"; 4], "app 101m/- -/-", "Approved"),
    ];
    for (values, wanted, reason) in cases {
        let mut cluster = Cluster::with([thresholds(values), recommendation("Deployment", "web", wanted)]);
        assert_eq!(cluster.reason("web", TARGET_APPROVED), reason, "{values:?} {wanted}");
    }

    let mut cluster = Cluster::with([thresholds(both), recommended("200m")]);
    cluster.reconcile("web");
    cluster.apply(recommended("205m"));
    assert_state(&mut cluster, "200m", "BelowThreshold");
    cluster.ask("web");
    assert_state(&mut cluster, "205m", "Approved");
}

#[test]
fn a_validity_period_counts_only_if_it_is_longer_than_the_schedules() {
    for (validity, age, reason) in [("P2D", "47h", "Approved"), ("P2D", "48h", "Expired"), ("P1D", "100h", "Approved")]
    {
        let mut cluster = Cluster::with([web(&format!("validity-period: {validity}")), recommended("50m")]);
        assert_eq!(cluster.wait(age).reason("web", TARGET_APPROVED), reason, "{validity} {age}");
    }
}

#[test]
fn a_decrease_of_20_percent_takes_four_daily_steps_that_no_reconcile_repeats() {
    let mut cluster = Cluster::with([
        web("apply.max-percent-decrease: 20, auto-deploy.thresholds.cpu.percent: 10"),
        recommended("50m"),
    ]);
    let mut steps = vec![cpu(&mut cluster)];
    for _ in 0..3 {
        assert_eq!(cluster.wait("30m").reconcile("web").sizing, None);
        steps.push(cpu(next_tick(&mut cluster)));
    }
    assert_eq!(steps, ["80m", "64m", "52m", "50m"]);
    assert!((later("48h")..later("73h")).contains(&cluster.now));
    assert_eq!((cluster.reconcile("web").recheck, cluster.status("web").changes.len()), (None, 4));
}

#[test]
fn each_direction_has_its_own_limit() {
    let cases = [
        ("", "app 1m/- 9Gi/-", "app 1m/- 9Gi/-"),
        ("apply.max-percent-decrease: '20'", "app 1/- 10Mi/-", "app 1/- 80Mi/-"),
        ("apply.max-percent-increase: '0'", "app 1/- 10Mi/-", "app 100m/- 10Mi/-"),
        ("apply.max-percent-increase: 50", "app 1/2 -/-", "app 150m/300m 100Mi/-"),
    ];
    for (settings, wanted, expected) in cases {
        let mut cluster = Cluster::with([web(settings), recommendation("Deployment", "web", wanted)]);
        assert_eq!(cluster.status("web").next_pod, pod(expected).sizes(), "{settings}");
    }
}

#[test]
fn forbidding_increases_also_adds_no_request() {
    let web = annotated(workload("Deployment", "web", "app -/- 100Mi/-"), "apply.max-percent-increase: '0'");
    let mut cluster = Cluster::with([web, recommendation("Deployment", "web", "app 1/- 10Mi/-")]);
    assert_eq!(cluster.status("web").next_pod, pod("app -/- 10Mi/-").sizes());
}

#[test]
fn only_a_tick_or_a_request_takes_another_step() {
    let limits = "apply.max-percent-decrease: 20, apply.max-percent-increase: 10";
    let mut cluster = Cluster::with([web(limits), recommended("50m")]);
    cluster.reconcile("web");
    cluster.apply(recommended("40m"));
    assert_eq!(cpu(&mut cluster), "80m");
    cluster.apply(web(&format!("{limits}, containers.cpu.requests.min: 20m")));
    assert_eq!(cpu(&mut cluster), "80m");
    cluster.ask("web");
    assert_eq!([cpu(&mut cluster), cpu(&mut cluster)], ["64m"; 2]);
    assert_eq!(cpu(cluster.wait("1000h")), "52m");
    cluster.apply(recommended("1"));
    assert_eq!([cpu(&mut cluster), cpu(&mut cluster)], ["57m"; 2]);
}

#[test]
fn a_window_that_is_off_approves_nothing_and_keeps_the_target() {
    let nightly = policy("nightly", "updateSchedule: [{name: n, mode: inplace, schedule: '0 22 * * *', duration: 1h}]");
    let mut cluster = Cluster::with([web(""), recommended("50m"), nightly]);
    assert_state(&mut cluster, "100m", "WindowClosed");
    assert_state(next_tick(&mut cluster), "50m", "Approved");
    next_tick(&mut cluster).apply(recommended("60m"));
    assert_state(&mut cluster, "50m", "WindowClosed");
    cluster.ask("web");
    assert_state(&mut cluster, "60m", "Approved");
}

#[test]
fn a_request_is_answered_once_and_refused_while_paused_or_invalid() {
    let cases = [
        ("auto-deploy: false", "Approved"),
        ("disable-proactive-update: true", "Paused"),
        ("schedule: often", "InvalidSetting"),
    ];
    for (settings, answer) in cases {
        let mut cluster = Cluster::with([web(settings), recommended("50m")]);
        cluster.ask("web");
        assert_eq!(cluster.status("web").answer.unwrap().note.reason, answer);
        cluster.apply(web("auto-deploy: false"));
        cluster.apply(recommended("60m"));
        assert_eq!(cpu(&mut cluster), if answer == "Approved" { "50m" } else { "100m" });
    }
}

#[test]
fn an_invalid_value_keeps_the_limits_that_were_approved() {
    let ratio = |ratio: &str| {
        web(&format!(
            "containers.cpu.optimization-policy: RequestsAndLimits, containers.cpu.limits.limit-request-ratio: {ratio}"
        ))
    };
    let mut cluster = Cluster::with([ratio("3"), recommended("50m")]);
    cluster.reconcile("web");
    cluster.apply(ratio("0.3"));
    assert_eq!(cluster.status("web").next_pod, pod("app 50m/150m 100Mi/-").sizes());
}

fn hpa(metrics: &str) -> Value {
    let target = "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}";
    yaml(&format!("{{kind: HorizontalPodAutoscaler, metadata: {{name: h}}, spec: {{{target}, metrics: [{metrics}]}}}}"))
}

#[test]
fn a_resource_that_an_hpa_scales_on_by_utilization_is_left_alone() {
    let cases = [
        ("", "", "app 100m/- 50Mi/-"),
        ("{resource: {name: memory, target: {type: Utilization}}}", "", "app 50m/- 100Mi/-"),
        ("{resource: {name: cpu, target: {type: AverageValue}}}", "", "app 50m/- 50Mi/-"),
        ("{containerResource: {name: cpu, container: app, target: {type: Utilization}}}", "", "app 100m/- 50Mi/-"),
        ("{containerResource: {name: cpu, container: other, target: {type: Utilization}}}", "", "app 50m/- 50Mi/-"),
        ("", "hpa.ignore: True", "app 50m/- 50Mi/-"),
    ];
    for (metrics, settings, expected) in cases {
        let mut cluster =
            Cluster::with([web(settings), recommendation("Deployment", "web", "app 50m/- 50Mi/-"), hpa(metrics)]);
        assert_eq!(cluster.status("web").next_pod, pod(expected).sizes(), "{metrics}");
    }
}

#[test]
fn a_later_hpa_freezes_the_resource_where_it_is() {
    let mut cluster = Cluster::with([web(""), recommended("50m")]);
    cluster.reconcile("web");
    cluster.apply(hpa(""));
    cluster.apply(recommended("70m"));
    assert_eq!((cpu(&mut cluster), cluster.status("web").reasons[0].reason.as_str()), ("50m".into(), "ScaledByHPA"));
    cluster.record("h", CachedObject::gone(&Kind::Scaler(ScalerKind::HorizontalPodAutoscaler)));
    assert_eq!(cpu(&mut cluster), "70m");
}

#[test]
fn only_a_vpa_that_changes_pods_keeps_snug_away() {
    for (mode, expected, reason) in [("Off", "50m", "Approved"), ("Initial", "100m", "ManagedByVPA")] {
        let spec = json!({"targetRef": {"kind": "Deployment", "name": "web"}, "updatePolicy": {"updateMode": mode}});
        let vpa = json!({"kind": "VerticalPodAutoscaler", "metadata": {"name": "v"}, "spec": spec});
        assert_state(&mut Cluster::with([web(""), recommended("50m"), vpa]), expected, reason);
    }
}

#[test]
fn the_switch_for_new_workloads_reaches_no_older_one_and_blocks_no_opt_in() {
    let cases = [
        ("true", "0s", "null", "50m"),
        ("true", "-1s", "null", "100m"),
        ("true", "0s", "'false'", "100m"),
        ("false", "0s", "'true'", "50m"),
    ];
    for (switch, created, annotation, expected) in cases {
        let metadata = format!(
            "metadata: {{creationTimestamp: '{}', annotations: {{snug.dev/auto-deploy: {annotation}}}}}",
            later(created)
        );
        let switch = cluster_settings(&format!("enableNewWorkloadsProactiveUpdate: {switch}"));
        assert_eq!(
            cpu(&mut Cluster::with([merged(web(""), &metadata), recommended("50m"), switch])),
            expected,
            "{metadata}"
        );
    }
}
