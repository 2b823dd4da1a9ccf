//! Tests that the commands find a cluster's Prometheus, and reach it through the API server.

use serde_json::json;

use crate::is_near;
use crate::node::Tenant;
use crate::prometheus::{DAY, Past, Prometheus, balanced};
use crate::support::manifests::{merged, workload, yaml};
use crate::support::process::SNUG;
use crate::support::{await_true, run};

/// Makes a Service for a port of the node, behind the Pod `host`.
fn expose(name: &str, port: u16) {
    let ports = json!([{"name": "http-web", "port": 9090, "targetPort": port}]);
    let spec = json!({"selector": {"app": "host"}, "ports": ports});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
    run("sh", &["-c", r#"echo "$0" | kubectl apply -n found -f -"#, &service.to_string()]);
}

#[test]
fn a_first_look_needs_no_url_and_passes_over_a_server_without_usage() {
    let tenant = Tenant::create("found");
    tenant.0.apply(merged(workload("Deployment", "host"), "spec: {template: {spec: {hostNetwork: true}}}"));
    tenant.0.apply(merged(workload("Deployment", "web"), "spec: {replicas: 0}"));
    let host = tenant.await_running("host")["status"]["podIP"].as_str().unwrap().to_owned();
    let (code, said) = tenant.0.snug("recommend");
    assert!(code == 2 && said.contains("no Service looks like a Prometheus"), "{said}");

    let servers =
        [("apps-prometheus", "elsewhere"), ("kube-prometheus-stack-prometheus", "found")].map(|(name, namespace)| {
            let minutes_ago = if namespace == "found" { 0..3 * DAY } else { 100..110 };
            let server =
                Prometheus::start(&host, &[Past::new(namespace, "web-6d4b75cb6d-x2x4z", minutes_ago, 1.0)], "{}", &[]);
            expose(name, server.port);
            server
        });
    await_true(|| tenant.0.snug("recommend").1.contains("reading usage from Service found/kube-prometheus-stack"));
    let found = yaml(&run(SNUG, &["recommend", "-n", "found", "--policy=balanced", "-o=json"]));
    assert!(is_near(&found["items"][0]["spec"]["containers"][0]["requests"], balanced(), 0.03), "{found}");
    drop(servers);
}
