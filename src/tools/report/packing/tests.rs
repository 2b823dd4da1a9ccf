use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::fixtures::{merged, owned_by, running, seeded};
use crate::index::{Kind, ObjectKey};
use crate::tools::report::inventory::Inventory;
use crate::tools::report::residents;

/// Twelve nodes of 4 cores and 16 GiB in three zones. `patch` is merged into the first `patched` of them.
fn nodes(patched: usize, patch: &str) -> Vec<Value> {
    let each = (0..12).map(|index| {
        let labels = json!({"topology.kubernetes.io/zone": format!("zone-{}", index % 3)});
        let status = json!({"allocatable": {"cpu": "4", "memory": "16Gi", "pods": "30"}});
        let node =
            json!({"kind": "Node", "metadata": {"name": format!("n{index}"), "labels": labels}, "status": status});
        if index < patched { merged(node, patch) } else { node }
    });
    each.collect()
}

/// Pods of one ReplicaSet, which run on the nodes in turn.
fn pods(name: &str, count: usize, sizes: &str, patch: &str) -> Vec<Value> {
    let each = (0..count).map(|index| {
        let pod = running(&format!("{name}-{index}"), owned_by("ReplicaSet", name), sizes);
        let home = format!("{{metadata: {{labels: {{app: {name}}}}}, spec: {{nodeName: n{}}}}}", index % 12);
        merged(merged(pod, &home), patch)
    });
    each.collect()
}

/// Returns how many nodes each cause keeps, and how many Pods have no place.
fn packed(objects: Vec<Vec<Value>>) -> (String, usize) {
    let mut inventory = Inventory::default();
    for object in objects.concat() {
        let kind = if object["kind"] == "Node" { Kind::Node } else { Kind::Pod };
        let key = ObjectKey { namespace: "shop".into(), name: object["metadata"]["name"].as_str().unwrap().into() };
        inventory.add(&kind, key, &object.to_string());
    }
    assert_eq!(inventory.gap, None);
    let residents: Vec<Resident> =
        inventory.pods.iter().filter_map(|(key, (pod, peers))| residents::as_it_is(key, pod, peers)).collect();
    let machines: Vec<_> = inventory.nodes.values().cloned().collect();
    let pools = pack(&machines, &residents);
    let pins = pools.iter().flat_map(|pool| &pool.pins).map(|(cause, nodes)| format!("{nodes} {cause}"));
    (pins.collect::<Vec<_>>().join("; "), pools.iter().map(|pool| pool.unplaced).sum())
}

#[test]
fn each_node_that_stays_has_its_cause() {
    let small = "app 100m/- 100Mi/-";
    let term = |key: &str| format!("labelSelector: {{matchLabels: {{app: web}}}}, topologyKey: {key}");
    let apart = |key| {
        format!(
            "spec: {{affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{{}}}]}}}}}}",
            term(key)
        )
    };
    let spread = |key| {
        format!(
            "spec: {{topologySpreadConstraints: [{{{}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}}]}}",
            term(key)
        )
    };
    let daemons = pods(
        "agent",
        12,
        "app 2/- -/-",
        &json!({"metadata": {"ownerReferences": owned_by("DaemonSet", "agent")}}).to_string(),
    );
    let port = "spec: {containers: [{name: app, ports: [{hostPort: 80}]}]}";
    let gpu = "spec: {containers: [{name: app, resources: {limits: {example.com/gpu: 1}}}]}";
    let cases = [
        (vec![pods("web", 10, "app 1/- 1Gi/-", "{}")], "3 CPU requests"),
        (vec![pods("web", 5, "app 2500m/- 1Gi/-", "{}")], "5 CPU requests"),
        (vec![pods("web", 10, "app 100m/- 8Gi/-", "{}")], "5 memory requests"),
        (vec![pods("web", 100, "app -/- -/-", "{}")], "4 the limit of Pods on a node"),
        (vec![pods("web", 10, "app 1/- 1Gi/-", "{}"), daemons.clone()], "5 CPU requests"),
        (vec![daemons], ""),
        (
            vec![pods("web", 5, small, &apart("kubernetes.io/hostname"))],
            "1 the limit of Pods on a node; 4 the anti-affinity or host port of shop/replicaset/web",
        ),
        (
            vec![pods("web", 6, small, &spread("topology.kubernetes.io/zone"))],
            "1 the limit of Pods on a node; 2 the spread of shop/replicaset/web",
        ),
        (vec![pods("web", 6, small, &spread("kubernetes.io/hostname"))], "1 the limit of Pods on a node"),
        (
            vec![pods("web", 2, small, port), pods("api", 1, small, port)],
            "1 the limit of Pods on a node; 2 the anti-affinity or host port of shop/replicaset/web",
        ),
        (
            vec![pods("db", 3, small, "spec: {volumes: [{name: d, persistentVolumeClaim: {claimName: d}}]}")],
            "1 the limit of Pods on a node; 2 the node selector, affinity or volume of shop/replicaset/db",
        ),
        (
            vec![pods("job", 1, small, "metadata: {ownerReferences: null}")],
            "1 shop/pod/job-0, which has no controller to replace it",
        ),
        (
            vec![pods("web", 2, small, "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}")],
            "2 shop/replicaset/web, which asks not to be disrupted",
        ),
    ];
    let sorted = |text: &str| text.split("; ").map(String::from).collect::<std::collections::BTreeSet<_>>();
    for (pods, expected) in cases {
        let (pins, unplaced) = packed([vec![nodes(0, "")], pods].concat());
        assert_eq!((sorted(&pins), unplaced), (sorted(expected), 0));
    }
    let with_gpus = nodes(12, "status: {allocatable: {example.com/gpu: 2}}");
    assert!(packed(vec![with_gpus, pods("model", 6, small, gpu)]).0.contains("2 the devices or storage of"));
    assert_eq!(packed(vec![nodes(0, ""), pods("web", 4, small, &apart("topology.kubernetes.io/zone"))]).1, 1);
}

#[test]
fn a_pod_stays_in_its_pool_and_a_node_that_must_stay_takes_pods_first() {
    let web = || pods("web", 12, "app 1/- 1Gi/-", "spec: {tolerations: [{operator: Exists}]}");
    let cases = [
        (2, "metadata: {labels: {karpenter.sh/nodepool: spot}}", "3 CPU requests; 1 CPU requests"),
        (2, "spec: {taints: [{key: gpu, effect: NoSchedule}]}", "3 CPU requests; 1 CPU requests"),
        (2, "metadata: {labels: {node-role.kubernetes.io/control-plane: ''}}", "1 CPU requests; 2 the control plane"),
    ];
    for (patched, patch, expected) in cases {
        assert_eq!(packed(vec![nodes(patched, patch), web()]), (expected.into(), 0), "{patch}");
    }
    let cordoned = nodes(9, "spec: {unschedulable: true}");
    assert_eq!(packed(vec![cordoned, pods("web", 13, "app 1/- 1Gi/-", "{}")]), ("3 CPU requests".into(), 1));
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn the_nodes_that_stay_have_room_for_every_request_and_are_at_least_half_full(sizes in prop::collection::vec((1..2000_usize, 1..6_usize), 1..5)) {
        let workloads = sizes.iter().enumerate().map(|(index, (cpu, count))| pods(&format!("w{index}"), *count, &format!("app {cpu}m/- -/-"), "{}"));
        let (pins, unplaced) = packed([nodes(0, "")].into_iter().chain(workloads).collect());
        let kept: usize = pins.split("; ").map(|pin| pin.split(' ').next().unwrap().parse::<usize>().unwrap()).sum();
        let requested: usize = sizes.iter().map(|(cpu, count)| cpu * count).sum();
        prop_assert!(unplaced == 0 && requested <= kept * 4000 && (kept - 1) * 2000 <= requested, "{pins}");
    }
}
