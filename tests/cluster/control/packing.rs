//! Holds the report's count of nodes against the real scheduler.

use serde_json::{Value, json};

use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{container, merged, recommendation, workload, yaml};
use crate::support::process::{SNUG, install_crds};
use crate::support::{await_eq, run};

/// Each pool, with its number of nodes and the memory of one.
const POOLS: [(&str, usize, &str); 2] = [("general", 70, "32Gi"), ("storage", 30, "64Gi")];

/// Each workload's name, pool, replicas and recommended size, and its rules. Templates ask half as much again.
fn workloads() -> Vec<(&'static str, &'static str, u32, [u32; 2], String)> {
    let term = |app: &str, key: &str| format!("labelSelector: {{matchLabels: {{app: {app}}}}}, topologyKey: {key}");
    let apart = |app| {
        let term = term(app, "kubernetes.io/hostname");
        format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{{term}}}]}}}}")
    };
    let spread = |app| {
        format!(
            "topologySpreadConstraints: [{{{}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}}]",
            term(app, "topology.kubernetes.io/zone")
        )
    };
    vec![
        ("search", "general", 20, [2000, 6000], apart("search")),
        ("api", "general", 90, [1200, 2000], spread("api")),
        ("web", "general", 130, [700, 2500], String::new()),
        ("worker", "general", 160, [300, 1500], String::new()),
        ("db", "storage", 18, [1000, 12_000], apart("db")),
        ("cache", "storage", 40, [200, 4000], String::new()),
    ]
}

fn add_node(pool: &str, number: usize, memory: &str) {
    let name = format!("packed-{pool}-{number}");
    let labels = json!({"kubernetes.io/hostname": name, "karpenter.sh/nodepool": pool, "topology.kubernetes.io/zone": format!("zone-{}", number % 3), "packed": "true"});
    CLUSTER.apply(json!({"kind": "Node", "metadata": {"name": name, "labels": labels}}));
    CLUSTER.patch("Node", &name, yaml("spec: {taints: [{key: packed, effect: NoSchedule}]}"));
    let status = format!(
        "status: {{allocatable: {{cpu: 8, memory: {memory}, pods: 14}}, addresses: [{{type: InternalIP, address: 127.0.0.1}}]}}"
    );
    CLUSTER.patch("Node", &format!("{name}/status"), yaml(&status));
}

fn manifest(kind: &str, name: &str, [cpu, memory]: [u32; 2], pod: &str) -> Value {
    let app = container("app", &format!("{{requests: {{cpu: {cpu}m, memory: {memory}Mi}}}}"));
    let spec = format!("{{containers: [{app}], tolerations: [{{key: packed, operator: Exists}}], {pod}}}");
    merged(workload(kind, name), &format!("{{metadata: {{annotations: null}}, spec: {{template: {{spec: {spec}}}}}}}"))
}

/// Runs every workload on the first so many nodes of each pool. Returns how many Pods of each pool find no room.
fn schedule(scope: &Scope, nodes: [usize; 2], percent: u32) -> [usize; 2] {
    let kubectl = |args: &str| run("kubectl", &args.split(' ').chain(["-n", &scope.0]).collect::<Vec<_>>());
    kubectl("delete deployments,replicasets --all --wait=false");
    for (&(pool, most, _), kept) in POOLS.iter().zip(nodes) {
        let gone = (kept..most).map(|number| format!("packed-{pool}-{number}"));
        gone.filter(|name| !CLUSTER.get("Node", name).is_null()).for_each(|name| CLUSTER.delete("Node", &name));
    }
    await_eq(|| kubectl("get pods -l app!=agent -o name").lines().count(), 0);
    for (name, pool, replicas, size, rules) in workloads() {
        let pod = format!("nodeSelector: {{karpenter.sh/nodepool: {pool}}}, {rules}");
        scope.apply(merged(
            manifest("Deployment", name, size.map(|amount| amount * percent / 100), &pod),
            &format!("spec: {{replicas: {replicas}}}"),
        ));
    }
    let mut waiting = String::new();
    let decided = || {
        let path = r"jsonpath={range.items[*]}{.spec.nodeSelector.karpenter\.sh/nodepool}={.status.conditions[0].status},{end}";
        waiting = kubectl(&format!("get pods -l app!=agent -o {path}"));
        waiting.matches("=True").count() + waiting.matches("=False").count()
    };
    await_eq(decided, workloads().iter().map(|(_, _, replicas, ..)| *replicas as usize).sum::<usize>());
    POOLS.map(|(pool, ..)| waiting.matches(&format!("{pool}=False")).count())
}

#[test]
fn on_100_nodes_the_count_that_is_needed_is_within_5_percent_of_the_schedulers() {
    install_crds();
    let scope = Scope::create("packed", false);
    POOLS.iter().for_each(|&(pool, count, memory)| (0..count).for_each(|number| add_node(pool, number, memory)));
    scope.apply(manifest("DaemonSet", "agent", [300, 500], "nodeSelector: {packed: 'true'}"));
    await_eq(|| scope.list("Pod").iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count(), 100);
    assert_eq!(schedule(&scope, [70, 30], 150), [0, 0]);
    for (name, _, _, [cpu, memory], _) in workloads() {
        scope.apply(recommendation("Deployment", name, &format!("{{cpu: {cpu}m, memory: {memory}Mi}}")));
    }
    let report = yaml(&run(SNUG, &["report", "-n", "packed", "-o", "json"]));
    let pools =
        POOLS.map(|(name, ..)| report["pools"].as_array().unwrap().iter().find(|pool| pool["name"] == name).unwrap());
    let needed = pools.map(|pool| pool["needed"].as_u64().unwrap() as usize);
    assert!(
        pools[1]["pins"].to_string().contains("anti-affinity or host port of packed/deployment/db"),
        "{}",
        pools[1]
    );

    // The scheduler's least count lies between these two.
    assert_eq!(schedule(&scope, needed.map(|count| count * 105 / 100), 100), [0, 0], "{needed:?}");
    let too_few = schedule(&scope, needed.map(|count| (count * 95).div_ceil(100) - 1), 100);
    assert!(too_few.iter().all(|&waiting| waiting > 0), "{needed:?} {too_few:?}");
    run("kubectl", &["delete", "nodes", "-l", "packed", "--wait=false"]);
    run("kubectl", &["delete", "namespace", "packed"]);
}
