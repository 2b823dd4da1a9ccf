use serde_json::{Value, json};

use crate::fixtures::{Cluster, annotated, daemon_pod, merged, pooled_node, recommendation, sizes_in, workload};
use crate::index::Kind;

const ASKED: &str = "app 2/- -/-";
const NODES: [(&str, &str); 4] = [("a1", "small"), ("a2", "small"), ("b1", "large"), ("c1", "new")];

fn agent(settings: &str) -> Value {
    merged(annotated(workload("DaemonSet", "agent", ASKED), settings), "status: {desiredNumberScheduled: 4}")
}

fn by_class() -> Value {
    let class =
        |value: &str, cpu: &str| json!({"value": value, "containers": [{"name": "app", "requests": {"cpu": cpu}}]});
    let mut all = recommendation("DaemonSet", "agent", "app 1/- -/-");
    all["spec"]["nodeClasses"] = json!([class("small", "50m"), class("large", "900m")]);
    all
}

fn cluster(settings: &str) -> Cluster {
    let nodes = NODES.map(|(node, pool)| pooled_node(node, pool));
    // Pods are listed before their nodes, and before their DaemonSet.
    Cluster::with(
        NODES.map(|(node, _)| daemon_pod(node, ASKED)).into_iter().chain([agent(settings), by_class()]).chain(nodes),
    )
}

fn resizes(cluster: &mut Cluster, name: &str) -> Vec<String> {
    let plan = cluster.reconcile(name);
    let each = plan.pods.iter().filter_map(|pod| match &pod.step {
        crate::reconcile::pods::Step::Resize { attempt, .. } => Some(format!("{} {}", pod.name, attempt.to["app"])),
        _ => None,
    });
    each.collect()
}

#[test]
fn each_class_gets_its_own_size_and_one_that_has_none_gets_the_whole_daemon_sets() {
    let mut cluster = cluster("node-class-label: pool");
    assert_eq!(resizes(&mut cluster, "agent"), [""; 0]);
    assert_eq!(resizes(&mut cluster, "agent@small"), ["agent-a1 cpu request 50m", "agent-a2 cpu request 50m"]);
    assert_eq!(resizes(&mut cluster, "agent@large"), ["agent-b1 cpu request 900m"]);
    assert_eq!(resizes(&mut cluster, "agent@new"), ["agent-c1 cpu request 1"]);
    let replicas = ["agent", "agent@small", "agent@large"].map(|name| cluster.status(name).replicas.unwrap());
    assert_eq!(replicas, [0, 2, 1]);

    let for_node = |node: &str| {
        let term = format!("{{matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]}}");
        let affinity = format!(
            "{{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{term}]}}}}}}"
        );
        sizes_in(
            &cluster.admit(merged(daemon_pod(node, ASKED), &format!("spec: {{nodeName: null, affinity: {affinity}}}"))),
        )
    };
    assert_eq!(
        ["a1", "b1", "unseen"].map(for_node),
        ["app: cpu request 50m", "app: cpu request 900m", "app: cpu request 1"]
    );
    let room_taken = |node: &str| cluster.index.cluster.nodes.all()[node].daemons.cpu.unwrap().as_milli();
    assert_eq!(["a1", "b1", "c1"].map(room_taken), [50, 900, 1000]);
}

#[test]
fn each_class_has_a_canary_of_its_own() {
    let mut cluster = cluster("node-class-label: pool, guard.soak: 5m");
    assert_eq!(resizes(&mut cluster, "agent@small"), ["agent-a1 cpu request 50m"]);
    assert_eq!(resizes(&mut cluster, "agent@large"), ["agent-b1 cpu request 900m"]);
}

#[test]
fn a_new_class_goes_on_from_its_daemon_sets_size_and_not_from_the_template() {
    let mut cluster = cluster("");
    let status = cluster.status("agent");
    assert!(status.reasons.iter().any(|note| note.message.contains("set snug.dev/node-class-label")));
    NODES.iter().for_each(|(node, _)| cluster.apply(cluster.admit(daemon_pod(node, ASKED))));
    cluster.apply(agent("node-class-label: pool, guard.soak: 5m"));
    assert_eq!(resizes(&mut cluster, "agent@small"), ["agent-a1 cpu request 50m"]);
    assert_eq!(cluster.status("agent@small").next_pod["app"].to_string(), "cpu request 1");
}

#[test]
fn a_pod_follows_its_nodes_label_and_goes_back_to_the_daemon_set_when_the_setting_goes() {
    let mut cluster = cluster("node-class-label: pool");
    ["agent", "agent@small", "agent@large", "agent@new"].iter().for_each(|name| _ = cluster.reconcile(name));
    cluster.apply(pooled_node("c1", "large"));
    assert_eq!(resizes(&mut cluster, "agent@large").len(), 2);
    cluster.reconcile("agent@new");
    assert!(cluster.wait("360h").reconcile("agent@new").expired.is_some());

    cluster.apply(agent(""));
    assert_eq!((resizes(&mut cluster, "agent").len(), cluster.status("agent").replicas), (4, Some(4)));
    assert_eq!(resizes(&mut cluster, "agent@small"), [""; 0]);
}

#[test]
fn no_class_loses_a_pod_while_another_lacks_one() {
    let mut cluster = cluster("node-class-label: pool, apply.method: recreate");
    cluster.delete(Kind::Pod, "agent-b1");
    cluster.reconcile("agent@small");
    assert!(cluster.wait("1m").reconcile("agent@small").disruption.is_none());
    cluster.apply(daemon_pod("b1", ASKED));
    assert!(cluster.reconcile("agent@small").disruption.is_some());
}

#[test]
fn a_label_with_a_value_for_each_node_makes_twenty_classes_and_a_warning() {
    let each =
        (0..30).map(|node| format!("n{node}")).flat_map(|node| [pooled_node(&node, &node), daemon_pod(&node, ASKED)]);
    let mut cluster = Cluster::with([agent("node-class-label: pool")].into_iter().chain(each));
    assert_eq!(cluster.index.workloads().count(), 21);
    assert_eq!(cluster.index.workload(&cluster.id("agent")).unwrap().pods().len(), 10);
    assert!(cluster.status("agent").reasons.iter().any(|note| note.reason == "TooManyValues"));
}

#[test]
fn the_template_that_classes_share_is_never_patched_or_restarted() {
    for method in ["PatchImmediateRollout", "WebhookImmediateRollout"] {
        let mut cluster = cluster(&format!("node-class-label: pool, apply.method: {method}"));
        let plan = cluster.reconcile("agent");
        assert!(plan.disruption.is_none() && !cluster.status("agent").target.unwrap().in_template, "{method}");
    }
}
