//! Each role decides with its own view of the cluster as it would with all of it.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::admission::{Arrival, admit};
use super::reconcile_offline;
use crate::fixtures::{
    Cluster, NOW, annotated, deployment_id, intermediate_owner, later, merged, owned_by, policy, recommendation,
    running, seeded, switched_off, workload, yaml,
};
use crate::formats::kubernetes::pod::PodSpec;
use crate::formats::kubernetes::{Object, parse};
use crate::index::{Index, Role};
use crate::model::history::History;
use crate::model::usage::Usage;
use crate::recommend::evaluation::Inputs;

const TEMPLATE: &str = "app 2/2 1Gi/1Gi";

fn objects(chosen: &[bool]) -> Vec<Value> {
    let mut web = annotated(workload("Deployment", "web", TEMPLATE), "guard.soak: 5m, recommendation-policy: custom");
    web["metadata"]["creationTimestamp"] = json!(later(if chosen[0] { "-2h" } else { "0s" }));
    let web =
        merged(web, "spec: {template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}}");
    let always = [web, intermediate_owner("ReplicaSet", "web-1", owned_by("Deployment", "web"))];
    let own = format!("metadata: {{name: snug-deployment-web, ownerReferences: {}}}", owned_by("Deployment", "web"));
    let pod =
        |name, containers| merged(running(name, owned_by("ReplicaSet", "web-1"), containers), "spec: {nodeName: node}");
    let optional = [
        recommendation("Deployment", "web", if chosen[1] { "app 1500m/- 512Mi/-" } else { "app 7/- 2Gi/-" }),
        merged(recommendation("Deployment", "web", "app 1/- 512Mi/-"), &own),
        yaml("{kind: RecommendationPolicy, metadata: {name: custom}, spec: {strategyType: adaptive}}"),
        pod("p0", TEMPLATE),
        pod("p1", "app 2/2 1Gi/1Gi; injected 1/1 1Gi/1Gi"),
        yaml("{kind: Node, metadata: {name: node}, status: {allocatable: {cpu: 8, memory: 16Gi}}}"),
        yaml("{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 12}}, status: {used: {cpu: 4}}}"),
        yaml("{kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteMany]}}"),
        workload("DaemonSet", "agent", "app 2/- -/-"),
        policy("all", "updateSchedule: [{name: always, mode: inplace}]"),
    ];
    let off = chosen[2..6].iter().all(|&is| is).then(|| switched_off(""));
    let picked = optional.into_iter().zip(&chosen[6..]).filter_map(|(object, &is)| is.then_some(object));
    always.into_iter().chain(picked).chain(off).collect()
}

fn decision(role: Role, index: &Index) -> String {
    let id = deployment_id("web");
    match role {
        Role::Webhook => {
            let json = running("new", owned_by("ReplicaSet", "web-1"), TEMPLATE).to_string();
            let Object { metadata, spec, .. } = parse::<Object<'_, PodSpec<'_>>>(&json).unwrap();
            let arrival = Arrival { namespace: "shop", metadata: &metadata, pod: &spec.unwrap().to_pod() };
            format!("{:?}", admit(index, &arrival, None, NOW))
        }
        Role::Applier => format!("{:?}", reconcile_offline(index, &id, &Usage::new(), &Ok(()), NOW)),
        Role::Recommender => {
            let workload = index.workload(&id).unwrap();
            format!("{:?}", Inputs::new(&workload, &workload.resolve(NOW), &History::default(), NOW))
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn each_roles_view_gives_the_same_decision_as_the_full_view(chosen in prop::array::uniform16(any::<bool>()), has_sizing: bool) {
        let mut full = Cluster::with(objects(&chosen));
        let status = has_sizing.then(|| full.status("web"));
        for role in [Role::Webhook, Role::Applier, Role::Recommender] {
            let mut view = Cluster { role: Some(role), ..Cluster::with([]) };
            objects(&chosen).into_iter().for_each(|object| view.apply(object));
            status.iter().for_each(|status| view.save("web", status));
            prop_assert_eq!(decision(role, &view.index), decision(role, &full.index), "{:?}", role);
        }
    }
}

#[test]
fn a_webhook_withholds_a_first_decrease_from_a_workload_that_has_run() {
    let mut chosen = [false; 16];
    [chosen[0], chosen[1], chosen[6]] = [true; 3];
    assert!(decision(Role::Webhook, &Cluster::with(objects(&chosen)).index).starts_with("Unchanged"));
}

#[test]
fn a_webhook_keeps_the_injected_sidecars_that_count_against_a_quota() {
    let mut chosen = [false; 16];
    [chosen[1], chosen[6], chosen[10]] = [true; 3];
    let mut status = Cluster::with(objects(&chosen)).status("web");
    status.injected = crate::fixtures::pod("injected 1/1 1Gi/1Gi").sizes();
    assert!(status.target.is_some());
    let mut view = Cluster { role: Some(Role::Webhook), ..Cluster::with([]) };
    objects(&chosen).into_iter().for_each(|object| view.apply(object));
    view.save("web", &status);
    let pod = view.index.workload(&deployment_id("web")).unwrap().for_admission().representative_pod();
    assert!(pod.container("injected").is_some());
}
