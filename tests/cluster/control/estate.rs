//! Groups and node classes are backfilled from Prometheus, by what kube-state-metrics says of Pods that have gone.

use serde_json::json;

use super::add_node;
use crate::is_near;
use crate::prometheus::{DAY, Past, Prometheus, balanced};
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{annotated, container, merged, workload, yaml};
use crate::support::process::{SNUG, Snug};
use crate::support::{await_eq, await_true, run};

const NAMESPACE: &str = "backfilled";

fn described(mut past: Past, metric: &str, pod: &str, label: &str) -> Past {
    past.gauges.push((format!(r#"{metric}{{namespace="{NAMESPACE}",pod="{pod}",{label}}}"#), 1));
    past
}

#[test]
fn past_runs_and_past_daemon_pods_count_for_their_group_and_node_class() {
    let runs = (1..=12).map(|run| {
        let pod = format!("task-{run}");
        let past = Past::new(NAMESPACE, &pod, run * 60..run * 60 + 20, 0.1);
        described(past, "kube_pod_labels", &pod, r#"label_example_com_dag_id="etl""#)
    });
    let daemons = [("agent-bbbbb", "small", 0.25), ("agent-ccccc", "large", 1.0)].map(|(pod, node, scale)| {
        described(Past::new(NAMESPACE, pod, 0..2 * DAY, scale), "kube_pod_info", pod, &format!(r#"node="{node}""#))
    });
    let prometheus = Prometheus::start("127.0.0.1", &Vec::from_iter(runs.chain(daemons)), "{}", &[]);
    let url = format!("http://127.0.0.1:{}", prometheus.port);
    add_node();
    for pool in ["small", "large"] {
        let status = json!({"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "9"}});
        CLUSTER.apply(json!({"kind": "Node", "metadata": {"name": pool, "labels": {"pool": pool}}, "status": status}));
    }
    let scope = Scope::create(NAMESPACE, true);
    CLUSTER.patch("Namespace", NAMESPACE, annotated(json!({}), "group-by: example.com/dag-id, auto-deploy: 'true'"));
    let on_pools = "spec: {template: {spec: {tolerations: [{operator: Exists}], affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
        {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]}}}}}}";
    scope.apply(merged(annotated(workload("DaemonSet", "agent"), "node-class-label: pool"), on_pools));
    scope.await_pods("agent", 2);
    let task = |name: &str| {
        let metadata = json!({"name": name, "labels": {"example.com/dag-id": "etl"}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container("app", "requests: {cpu: 2, memory: 2Gi}")]}})
    };
    scope.create_pod(&task("task-now"), false).unwrap();
    let scanned = run(SNUG, &["recommend", "--prometheus-url", &url, "-n", NAMESPACE]);
    assert!(["group/etl", "daemonset/agent@small"].iter().all(|name| scanned.contains(name)), "{scanned}");

    let _snug = Snug::start("backfilled-snug", &["--prometheus-url", &url]);
    await_eq(|| scope.get("Recommendation", "snug-group-etl")["spec"]["observed"]["runs"].clone(), 12);
    await_true(|| crate::cpu(&scope.create_pod(&task("task-next"), true).unwrap()) != "2");
    let classes = || scope.get("Recommendation", "snug-daemonset-agent")["spec"]["nodeClasses"].clone();
    await_eq(|| classes().as_array().map(Vec::len), Some(2));
    for (class, scale) in classes().as_array().unwrap().iter().zip([1.0, 0.25]) {
        assert!(is_near(&class["containers"][0]["requests"], balanced().map(|amount| amount * scale), 0.05), "{class}");
    }
    assert_eq!(yaml(&scope.snug("status daemonset/agent -o json").1)["workloads"].as_array().unwrap().len(), 3);
    CLUSTER.delete("Namespace", NAMESPACE);
    ["small", "large"].iter().for_each(|node| CLUSTER.delete("Node", node));
}
