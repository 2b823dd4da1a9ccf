//! Tests the guard with signals from a real Prometheus.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{WITHOUT_RECOMMENDER, add_node, with_kubelet};
use crate::prometheus::Prometheus;
use crate::support::api::{CLUSTER, Scope};
use crate::support::await_eq;
use crate::support::manifests::{annotated, container, merged, policy, recommendation, workload};
use crate::support::process::Snug;
use crate::{cpu, name};

/// Writes five minutes of OpenMetrics, starting at `from`, in which the Pod `throttled` is throttled in every period.
fn throttling(pods: &[Value], throttled: &str, from: i64) -> String {
    let mut text = String::new();
    for metric in ["periods", "throttled_periods"] {
        for pod in pods.iter().map(name) {
            let rate = if metric == "periods" || pod == throttled { 10 } else { 0 };
            for second in 0..300 {
                let labels = format!(r#"namespace="signals",pod="{pod}",container="app""#);
                text += &format!("container_cpu_cfs_{metric}_total{{{labels}}} {} {}\n", rate * second, from + second);
            }
        }
    }
    text + "# EOF\n"
}

#[test]
fn throttling_and_a_policys_condition_revert_a_decrease_across_a_restart() {
    add_node();
    let scope = Scope::create("signals", true);
    let mut limited = merged(annotated(workload("Deployment", "limited"), "guard.soak: 1h"), "spec: {replicas: 2}");
    limited["spec"]["template"]["spec"]["containers"] =
        json!([container("app", "{requests: {cpu: 100m}, limits: {cpu: 200m}}")]);
    let requests = |app: &str, count| {
        let mut all: Vec<_> =
            scope.await_pods(app, count).iter().map(|pod| cpu(pod).as_str().unwrap().to_owned()).collect();
        all.sort();
        all
    };
    let first = Snug::start("signals-snug", &[WITHOUT_RECOMMENDER]);
    scope.apply(limited);
    scope.apply(workload("Deployment", "web"));
    with_kubelet(&scope, || {
        scope.await_ready_pods(3);
        scope.apply(recommendation("Deployment", "web", "cpu: 50m"));
        let mut tighter = recommendation("Deployment", "limited", "cpu: 50m");
        tighter["spec"]["containers"][0]["limits"] = json!({"cpu": "60m"});
        scope.apply(tighter);
        await_eq(|| [requests("limited", 2), requests("web", 1)].concat(), ["100m", "50m", "50m"]);
        drop(first);

        let (now, guard) =
            (Timestamp::now().as_second(), scope.get("Sizing", "deployment-limited")["status"]["guard"].clone());
        let series =
            throttling(&scope.await_pods("limited", 2), guard["soak"]["canary"]["name"].as_str().unwrap(), now);
        let prometheus = Prometheus::with("127.0.0.1", &series, "{}", &[]);
        let condition = format!(
            r#"label_replace(vector(time()), "app", "$WORKLOAD$", "", "") > {now} and on (app) label_replace(vector(1), "app", "web", "", "")"#
        );
        CLUSTER.apply(merged(
            policy("signals", "inplace", ""),
            &json!({"spec": {"guard": {"condition": condition}}}).to_string(),
        ));
        let _second = Snug::start(
            "signals-snug",
            &[WITHOUT_RECOMMENDER, "--prometheus-url", &format!("http://127.0.0.1:{}", prometheus.port)],
        );
        await_eq(|| [requests("limited", 2), requests("web", 1)].concat(), ["100m"; 3]);
        scope.assert_snug("explain -v deployment/limited", 0, "was heavily throttled");
        scope.assert_snug("explain -v deployment/web", 0, "guard condition reported harm");
    });
    CLUSTER.delete("AutoscalingPolicy", "signals");
    CLUSTER.delete("Namespace", "signals");
}
