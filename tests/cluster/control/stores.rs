//! Tests the servers that answer PromQL, as their owners run them: with limits, and with series dropped.

use std::process::Command;

use axum::Router;
use axum::http::StatusCode;

use crate::is_near;
use crate::prometheus::{DAY, Past, Prometheus, balanced, open_metrics};
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{workload, yaml};
use crate::support::process::SNUG;
use crate::support::stand_in::serve_plain;

/// Runs `snug recommend`, and returns what it prints and what it complains of.
fn recommend(namespace: &str, port: u16) -> [String; 2] {
    let url = format!("--prometheus-url=http://127.0.0.1:{port}");
    let ran = Command::new(SNUG).args(["recommend", &url, "-n", namespace, "--policy=balanced", "-o=json"]).output();
    let ran = ran.unwrap();
    [ran.stdout, ran.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn prometheus_3_and_victoria_metrics_give_the_right_size_under_tight_limits_and_a_thin_scrape() {
    let scope = Scope::create("stores", false);
    scope.apply(workload("Deployment", "web"));
    let all = open_metrics(&[Past::new("stores", "web-6d4b75cb6d-x2x4z", 0..3 * DAY, 1.0)]);
    // The scrape is thinner still than that of Grafana's chart, which also drops the start time.
    let kept = all.lines().filter(|line| !line.contains("start_time"));
    let past: String = kept.flat_map(|line| [line, "\n"]).collect();
    for server in [
        Prometheus::version_3(&past, &["--query.max-samples=1000"]),
        Prometheus::victoria_metrics(&past, &["-search.maxMemoryPerQuery=6000"]),
    ] {
        let [printed, complaints] = recommend("stores", server.port);
        assert!(!complaints.contains("error"), "{complaints}");
        let requests = &yaml(&printed)["items"][0]["spec"]["containers"][0]["requests"];
        assert!(is_near(requests, balanced(), 0.03), "{requests} for {:?}", balanced());
        assert!(complaints.contains("has no container_start_time_seconds") && !complaints.contains("throttl"));
    }
    CLUSTER.delete("Namespace", "stores");
}

#[test]
fn a_server_that_refuses_unknown_parameters_is_sent_none_and_its_own_error_is_shown() {
    Scope::create("strict", false).apply(workload("Deployment", "web"));
    let answer = async |form: String| {
        let names = form.split('&').filter_map(|pair| pair.split('=').next());
        let unknown = names.filter(|name| !["query", "start", "end", "step", "time", "timeout"].contains(name));
        let message = format!("{} unknown parameters, and the quota is spent", unknown.count());
        (StatusCode::BAD_REQUEST, format!(r#"{{"error": {{"code": 400, "message": "{message}"}}}}"#))
    };
    let server = serve_plain(Router::new().fallback(answer));
    let [_, complaints] = recommend("strict", server.port);
    assert!(complaints.contains("0 unknown parameters, and the quota is spent"), "{complaints}");
    CLUSTER.delete("Namespace", "strict");
}
