//! Tests snug behind proxies and over IPv6.

use std::process::Command;

use axum::Router;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{WITHOUT_RECOMMENDER, add_node};
use crate::cpu;
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{pod_of, recommendation, workload, yaml};
use crate::support::process::{SNUG, Snug, free_port, install_crds};
use crate::support::stand_in::serve_plain;
use crate::support::tunnel::Tunnel;
use crate::support::{await_eq, run};

fn kubeconfig(edit: impl FnOnce(&mut Value)) -> NamedTempFile {
    let mut config = yaml(&run("kubectl", &["config", "view", "--flatten", "--minify", "-o=json"]));
    edit(&mut config["clusters"][0]["cluster"]);
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

/// Runs snug with only these variables, and returns what it complains of.
fn complaints(args: &str, kubeconfig: &NamedTempFile, variables: &[(&str, &str)]) -> String {
    let mut command = Command::new(SNUG);
    command.args(args.split(' ')).env_clear().env("KUBECONFIG", kubeconfig.path()).envs(variables.iter().copied());
    String::from_utf8(command.output().unwrap().stderr).unwrap()
}

#[test]
fn commands_reach_the_cluster_and_prometheus_through_http_and_socks_proxies() {
    install_crds();
    Scope::create("proxied", false).apply(workload("Deployment", "web"));
    let tunnel = Tunnel::start();
    let [http, socks] = ["http://me:sesame@", "socks5://"].map(|start| format!("{start}127.0.0.1:{}", tunnel.port));
    let local = kubeconfig(|_| {});
    let remote = kubeconfig(|cluster| {
        cluster["server"] = cluster["server"].as_str().unwrap().replace("127.0.0.1", "api.cluster.test").into();
        cluster["tls-server-name"] = "127.0.0.1".into();
    });
    let with_own_proxy = kubeconfig(|cluster| cluster["proxy-url"] = socks.as_str().into());
    for (config, variables, expected) in [
        (&remote, vec![("HTTPS_PROXY", http.as_str())], "CONNECT api.cluster.test:"),
        (&remote, vec![("https_proxy", &http), ("NO_PROXY", "other.test")], "Basic bWU6c2VzYW1l"),
        (&remote, vec![("HTTPS_PROXY", &socks)], "SOCKS api.cluster.test"),
        (&with_own_proxy, vec![("NO_PROXY", "127.0.0.1")], "SOCKS"),
        (&local, vec![("HTTPS_PROXY", &http)], ""),
    ] {
        assert_eq!(complaints("status -n proxied", config, &variables), "", "{variables:?}");
        let requests = tunnel.take_requests();
        assert!(requests.contains(expected) && requests.is_empty() == expected.is_empty(), "{variables:?}: {requests}");
    }

    let server = serve_plain(Router::new().fallback(async || r#"{"status": "error", "error": "reached"}"#));
    let args = format!("recommend -n proxied --prometheus-url=http://metrics.test:{}", server.port);
    assert!(complaints(&args, &local, &[("HTTP_PROXY", &http)]).contains("reached"));
    assert!(tunnel.take_requests().contains("CONNECT metrics.test:"));
    CLUSTER.delete("Namespace", "proxied");
}

#[test]
fn the_api_server_gets_pods_sized_over_ipv6() {
    add_node();
    let (scope, port) = (Scope::create("six", true), free_port());
    let snug = Snug::spawn("six-snug", port, &[WITHOUT_RECOMMENDER, &format!("--webhook-url=https://[::1]:{port}")]);
    snug.await_ready();
    let owner = scope.apply(workload("StatefulSet", "db"));
    scope.apply(recommendation("StatefulSet", "db", "cpu: 250m"));
    await_eq(|| cpu(&scope.create_pod(&pod_of(&owner), true).unwrap()).clone(), "250m");
    CLUSTER.delete("Namespace", "six");
}
