use serde_json::{Value, json};

use super::{WITHOUT_RECOMMENDER, add_node};
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{annotated, workload, yaml};
use crate::support::process::Snug;
use crate::support::{await_eq, await_true, run};

#[test]
fn the_leader_counts_workloads_and_notices_a_webhook_that_does_not_mutate() {
    add_node();
    let (scope, leader) = (Scope::create("counted", true), Snug::start("counted-snug", &[WITHOUT_RECOMMENDER]));
    await_true(|| leader.get("/metrics").contains("snug_workloads{"));
    let invalid = || {
        let text = leader.get("/metrics");
        let series =
            text.lines().find_map(|line| line.strip_prefix(r#"snug_workloads_in_trouble{trouble="invalid"} "#));
        series.unwrap().parse::<f64>().unwrap()
    };
    let before = invalid();
    let retarget = |path: &str| {
        let url = format!("https://127.0.0.1:{}{path}", leader.https);
        let patch = json!([{"op": "replace", "path": "/webhooks/1/clientConfig/url", "value": url}]).to_string();
        run("kubectl", &["patch", "mutatingwebhookconfiguration", "snug", "--type=json", "--patch", &patch]);
    };
    retarget("/nowhere");
    scope.apply(annotated(workload("Deployment", "web"), "schedule: often"));
    await_eq(|| (invalid() - before, leader.metric("snug_webhook_probe_failing")), (1.0, 1));
    retarget("/mutate");
    await_eq(|| leader.metric("snug_webhook_probe_failing"), 0);
    CLUSTER.delete("Namespace", "counted");
}

#[test]
fn the_charts_monitoring_selects_snugs_pods_and_its_queries_are_valid() {
    let values = "monitoring.serviceMonitor=true,monitoring.rules=true,monitoring.dashboard=true,monitoring.workloadMetrics=true,monitoring.labels.release=mine,splitRoles=true";
    let rendered = run("helm", &["template", "snug", "manifests/chart", "--set", values]);
    let objects: Vec<Value> = rendered.split("\n---\n").filter(|text| text.contains("\nkind: ")).map(yaml).collect();
    let find = |kind: &str, name: &str| {
        objects.iter().find(|one| one["kind"] == kind && one["metadata"]["name"] == name).unwrap()
    };
    let selects = |selector: &Value, labels: &Value| {
        selector.as_object().unwrap().iter().all(|(key, value)| labels[key] == *value)
    };
    let (monitor, service) = (find("ServiceMonitor", "snug"), find("Service", "snug-metrics"));
    assert!(selects(&monitor["spec"]["selector"]["matchLabels"], &service["metadata"]["labels"]));
    assert_eq!(
        [&monitor["spec"]["endpoints"][0]["port"], &monitor["metadata"]["labels"]["release"]],
        [&service["spec"]["ports"][0]["name"], &json!("mine")]
    );
    for name in ["snug", "snug-applier", "snug-recommender"] {
        assert!(selects(
            &service["spec"]["selector"],
            &find("Deployment", name)["spec"]["template"]["metadata"]["labels"]
        ));
    }

    let dashboard: Value =
        serde_json::from_str(find("ConfigMap", "snug-dashboard")["data"]["snug.json"].as_str().unwrap()).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries = targets.map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "5m"));
    assert!(rendered.contains("--workload-metrics") && monitor["spec"]["endpoints"][0]["honorLabels"] == true);
    let panels: Vec<_> =
        queries.enumerate().map(|(index, expr)| json!({"record": format!("panel_{index}"), "expr": expr})).collect();
    let groups =
        json!({"groups": [find("PrometheusRule", "snug")["spec"]["groups"][0], {"name": "panels", "rules": panels}]});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, groups.to_string()).unwrap();
    run("promtool", &["check", "rules", file.path().to_str().unwrap()]);
}
