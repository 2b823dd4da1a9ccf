use serde_json::{Value, json};

use super::Scene;
use crate::fixtures::{cluster_settings, merged, running, workload, yaml};
use crate::index::{CachedObject, Kind};

const LARGE: &str = "app 2/- -/-";

fn unschedulable(since: jiff::Timestamp) -> Value {
    let message = "0/1 nodes are available: 1 Insufficient cpu.";
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message, "lastTransitionTime": since});
    json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": [condition], "containerStatuses": []}})
}

impl Scene {
    fn fill(&mut self, cpu: &str) -> &mut Self {
        self.cluster.apply(merged(running("filler", json!([]), &format!("app {cpu}/- -/-")), "spec: {nodeName: node}"));
        self.settle()
    }

    fn create_unschedulable(&mut self, name: &str) -> &mut Self {
        let pending = unschedulable(self.cluster.now);
        self.admit(name).edit_pod(name, pending);
        self.settle()
    }

    fn add_node(&mut self, name: &str, cpu: u32, zone: &str) {
        let metadata = json!({"name": name, "labels": {"zone": zone}});
        self.cluster.apply(json!({"kind": "Node", "metadata": metadata, "status": {"allocatable": {"cpu": cpu}}}));
    }
}

#[test]
fn an_increase_that_leaves_a_pod_unschedulable_is_backed_out_for_new_pods() {
    for method in ["WebhookHybridRollout", "WebhookDeferredRollout", "recreate"] {
        let mut scene = Scene::new(0, &format!("apply.method: {method}"));
        scene.recommend(LARGE).create("p0").fill("5").create_unschedulable("p1");
        assert_eq!((scene.wait("19s").cpu(), scene.cluster.ready("web")), ("2 2 2".into(), "PodUnschedulable".into()));
        assert_eq!((scene.wait("1s").cpu(), scene.count("IncreaseBackedOut")), ("2 100m 100m".into(), 1), "{method}");
        assert_eq!(scene.delete("p1").wait("59m").cpu(), "2 100m");
        assert_eq!(scene.wait("1m").cpu(), "2 2");
    }
}

#[test]
fn a_wait_that_the_template_would_share_or_that_a_new_node_will_end_backs_nothing_out() {
    let mut full = Scene::new(0, "");
    assert_eq!(full.recommend(LARGE).fill("8").create_unschedulable("p0").wait("1h").cpu(), "2 2");

    let mut autoscaled = Scene::new(0, "");
    autoscaled.cluster.apply(cluster_settings("largestNode: {cpu: 8}"));
    assert_eq!(autoscaled.recommend(LARGE).fill("7").create_unschedulable("p0").wait("9m").cpu(), "2 2");
    assert_eq!(autoscaled.wait("1m").cpu(), "100m 100m");
}

#[test]
fn a_pod_that_names_its_node_does_not_wait_for_a_new_one() {
    let mut scene = Scene::new(0, "");
    scene.cluster.apply(cluster_settings("largestNode: {cpu: 8}"));
    scene.recommend(LARGE).fill("7").create_unschedulable("p0");
    let terms = json!([{"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["another"]}]}]);
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    scene.edit_pod("p0", json!({"spec": {"affinity": affinity}}));
    assert_eq!(scene.wait("20s").cpu(), "100m 100m");
}

#[test]
fn running_pods_give_up_an_increase_that_crowds_out_a_pod_at_its_templates_size() {
    let mut own = Scene::new(1, "");
    assert_eq!(own.recommend(LARGE).fill("6").create_unschedulable("p1").wait("20s").cpu(), "100m 100m 100m");

    let mut other = Scene::new(1, "");
    let pending = unschedulable(other.recommend(LARGE).fill("5").cluster.now).to_string();
    other.cluster.apply(merged(running("theirs", json!([]), "app 2/- -/-"), &pending));
    assert_eq!([other.wait("119s").cpu(), other.wait("1s").cpu()], ["2 2", "100m 100m"]);
    assert_eq!(other.amounts("/limits/cpu"), "4 200m");

    let mut spare = Scene::new(1, "");
    let pending = unschedulable(spare.recommend(LARGE).fill("5").cluster.now).to_string();
    let placeholder = merged(running("theirs", json!([]), "app 2/- -/-"), "spec: {priority: -10}");
    spare.cluster.apply(merged(placeholder, &pending));
    assert_eq!(spare.wait("1h").cpu(), "2 2");
}

#[test]
fn an_increase_that_has_outlived_its_target_still_makes_way() {
    let mut scene = Scene::new(1, "apply.method: WebhookDeferredRollout");
    scene.recommend(LARGE).delete("p0").create("p0").edit("metadata: {annotations: {snug.dev/auto-deploy: 'false'}}");
    scene.cluster.record("deployment-web", CachedObject::gone(&Kind::Sizing));
    assert_eq!((scene.settle().cpu(), scene.cluster.status("web").target), ("2 100m".into(), None));
    assert_eq!(scene.fill("6").create_unschedulable("p1").wait("20s").cpu(), "100m 100m 100m");
}

#[test]
fn a_pod_that_names_its_node_gets_no_increase_that_its_kubelet_would_reject() {
    let named = || {
        let mut scene = Scene::new(1, "apply.method: WebhookDeferredRollout");
        scene.edit("spec: {template: {spec: {nodeName: node}}}").recommend(LARGE);
        scene
    };
    assert_eq!([named().cpu(), named().fill("5").cpu()], ["100m 2", "100m 100m"]);

    let mut rejected = named();
    rejected.admit("p1").report("p1", "status: {phase: Failed, reason: OutOfcpu}");
    assert_eq!((rejected.cpu(), rejected.count("IncreaseBackedOut")), ("100m 2 100m".into(), 1));
    assert_eq!((rejected.wait("1h").cpu(), rejected.count("IncreaseBackedOut")), ("100m 2 2".into(), 1));
}

#[test]
fn the_node_cap_counts_what_keeps_pods_off_the_largest_node() {
    let apart = |key: &str| {
        format!(
            "affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: {key}}}]}}}}"
        )
    };
    let spread = |when: &str| format!("topologySpreadConstraints: [{{topologyKey: zone, whenUnsatisfiable: {when}}}]");
    let app = "name: app, resources: {requests: {cpu: 100m}}";
    let cases = [
        ("hostname: any".into(), "32"),
        (apart("kubernetes.io/hostname"), "16"),
        (format!("containers: [{{{app}, ports: [{{containerPort: 80, hostPort: 80}}]}}]"), "16"),
        (format!("containers: [{{{app}, ports: [{{containerPort: 80}}]}}]"), "32"),
        (apart("zone"), "12"),
        (spread("DoNotSchedule"), "12"),
        (spread("ScheduleAnyway"), "32"),
        ("volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]".into(), "8"),
    ];
    for (placement, cpu) in cases {
        let mut scene = Scene::new(2, "apply.method: WebhookDeferredRollout");
        [("node", 8, "a"), ("near", 12, "a"), ("far", 16, "b"), ("largest", 32, "b")]
            .into_iter()
            .for_each(|(name, cpu, zone)| scene.add_node(name, cpu, zone));
        scene.edit(&format!("spec: {{template: {{spec: {{{placement}}}}}}}")).recommend("app 99/- -/-");
        assert_eq!(scene.cpu(), format!("100m 100m {cpu}"), "{placement}");
    }
}

#[test]
fn the_node_cap_counts_a_daemon_set_as_snug_sizes_it() {
    let mut scene = Scene::new(0, "");
    scene.cluster.apply(workload("DaemonSet", "agent", "app 500m/- -/-"));
    assert_eq!(scene.recommend("app 99/- -/-").cpu(), "7500m");
    scene.cluster.apply(crate::fixtures::recommendation("DaemonSet", "agent", "app 2/- -/-"));
    scene.cluster.reconcile("agent");
    assert_eq!(scene.cluster.status("agent").pod_requests.cpu, Some(crate::fixtures::quantity("2")));
    assert_eq!(scene.settle().cpu(), "6");
}

#[test]
fn increases_go_back_as_far_as_a_neighbour_needs_their_quota() {
    let quota = |used: &str| {
        yaml(&format!(
            "{{kind: ResourceQuota, metadata: {{name: q}}, spec: {{hard: {{cpu: 2}}}}, status: {{used: {{cpu: {used}}}}}}}"
        ))
    };
    for (neighbour, expected) in [("500m", "600m 600m 600m"), ("1100m", "300m 300m 300m"), ("3", "600m 600m 600m")] {
        let mut scene = Scene::new(2, "apply.method: WebhookHybridRollout");
        scene.cluster.apply(quota("200m"));
        assert_eq!(scene.recommend("app 600m/- -/-").cpu(), "600m 600m 600m");
        scene.cluster.apply(quota("1200m"));
        let mut api = workload("StatefulSet", "api", &format!("app {neighbour}/- -/-"));
        api["spec"]["replicas"] = 1.into();
        scene.cluster.apply(api);
        assert_eq!(scene.settle().cpu(), expected, "{neighbour}");
    }
}
