use jiff::Timestamp;
use serde_json::Value;

use super::add_node;
use crate::prometheus::{DAY, Past, Prometheus, open_metrics};
use crate::support::api::{CLUSTER, Scope};
use crate::support::console::Console;
use crate::support::manifests::{container, merged, workload, yaml};
use crate::support::process::{SNUG, Snug};
use crate::support::{await_eq, run};

fn oversized(kind: &str, name: &str, spec: &str) -> Value {
    let mut object = merged(
        workload(kind, name),
        &format!("{{metadata: {{annotations: null, labels: {{team: {kind}}}}}, spec: {{{spec}}}}}"),
    );
    let path = if kind == "CronJob" { "/spec/jobTemplate/spec/template/spec" } else { "/spec/template/spec" };
    object.pointer_mut(path).unwrap()["containers"][0] = container("app", "{requests: {cpu: 2, memory: 2Gi}}");
    object
}

/// Has eight days of two Deployments and of a CronJob that runs for an hour a day, and OpenCost's prices.
fn prometheus() -> Prometheus {
    let steady = ["web", "api"].map(|name| Past::new("reported", &format!("{name}-6d4b75cb6d-x2x4z"), 0..8 * DAY, 1.0));
    let runs = (0..8).map(|day| {
        Past::new("reported", &format!("nightly-2900000{day}-x2x4z"), day * DAY + 1380..(day + 1) * DAY, 1.0)
    });
    let at = Timestamp::now().as_second() - 600;
    let prices = [("cpu", 0.04), ("ram", 0.005)]
        .map(|(name, price)| format!("node_{name}_hourly_cost{{node=\"made-up\"}} {price} {at}\n"));
    let usage = open_metrics(&steady.into_iter().chain(runs).collect::<Vec<_>>());
    Prometheus::with("127.0.0.1", &usage.replace("# EOF", &format!("{}# EOF", prices.concat())), "{}", &[])
}

#[test]
fn a_report_before_snug_runs_has_the_figures_of_recommend_and_of_the_installed_snug() {
    add_node();
    let (scope, prometheus) = (Scope::create("reported", false), prometheus());
    let url = format!("--prometheus-url=http://127.0.0.1:{}", prometheus.port);
    scope.apply(oversized("Deployment", "web", "replicas: 2"));
    scope.apply(oversized("Deployment", "api", ""));
    scope.apply(oversized("CronJob", "nightly", "schedule: 0 0 29 2 *"));
    scope.apply(yaml(
        "{kind: HorizontalPodAutoscaler, metadata: {name: api}, spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: \
         Deployment, name: api}, metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]}}",
    ));
    scope.await_pods("web", 2);
    scope.await_pod("api");
    let snug = |command: &str, flags: &[&str]| run(SNUG, &[&[command, "-n", "reported"], flags].concat());
    let before = yaml(&snug("report", &[&url, "--group-by=team", "-o", "json"]));
    let line =
        |name: &str| before["workloads"].as_array().unwrap().iter().find(|line| line["workload"] == name).unwrap();
    let number = |value: &Value| value.as_f64().unwrap();
    assert!(
        number(&line("deployment/api")["held"]["cpu"]) > 1.5 && line("deployment/api")["available"]["cpu"] == 0.0,
        "{before}"
    );
    assert!((0.035..0.05).contains(&number(&line("cronjob/nightly")["pods"])), "{before}");
    assert!(before["held"][0]["fix"].as_str().unwrap().contains("hpa.shrink-at-min-replicas"));
    assert_eq!([&before["groups"][0]["name"], &before["groups"][1]["name"]], ["Deployment", "CronJob"]);
    let available = &before["total"]["available"];
    let hourly = number(&available["cpu"]) * 0.04 + number(&available["memory"]) / f64::from(1 << 30) * 0.005;
    assert!((number(&available["cost"]) - hourly * 730.0).abs() < 0.01, "{before}");

    let saving = |text: &str| text.split("snug would save ").nth(1).unwrap().split("GiB").next().unwrap().to_owned();
    assert_eq!(saving(&snug("recommend", &[&url])), saving(&snug("report", &[&url])));

    let (scope, _installed) = (Scope::create("reported", true), Snug::start("reported-snug", &[&url]));
    let is_recommended = |sizing: &&Value| sizing["status"]["recommended"].is_object();
    await_eq(|| (scope.list("Sizing").iter().filter(is_recommended).count(), scope.list("UsageHistory").len()), (3, 3));
    let after = yaml(&snug("report", &["-o", "json"]));
    assert_eq!([&before, &after].map(|report| &report["coverage"]["installed"]), [0, 3]);
    for (figure, amounts) in before["total"].as_object().unwrap() {
        for resource in ["cpu", "memory"] {
            let [before, after] = [amounts, &after["total"][figure]].map(|amounts| number(&amounts[resource]));
            assert!(
                (before - after).abs() <= before * 0.005,
                "{figure} {resource}: {before} before, and {after} after"
            );
        }
    }
    let console = Console::start(&["-n", "reported"]);
    let shown = saving(&snug("report", &[])).replace(" and ", " · ");
    await_eq(|| console.fetch("/", &[]).1.contains(&shown), true);
    assert!(console.fetch("/", &[]).1.contains("hpa.shrink-at-min-replicas"));
    CLUSTER.delete("Namespace", "reported");
}
