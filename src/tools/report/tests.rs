use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::inventory::Inventory;
use super::pricing::Pricing;
use super::summary::{Report, Scope};
use super::{html, plain};
use crate::fixtures::{
    Cluster, NOW, annotated, deployment_id, merged, owned_by, recommendation, running, sample, workload, yaml,
};
use crate::formats::promql::costs::NodeCost;
use crate::index::ObjectKey;
use crate::model::history::{Recorder, Sample};
use crate::model::resources::ByResource;
use crate::tools::estate::{Estate, PastUsage};
use crate::tools::views::fleet::Prices;

/// Four nodes of 4 cores, each with one Pod of `web` that asks for 3 and needs 1.
fn objects() -> Vec<Value> {
    let web = annotated(workload("Deployment", "web", "app 3/- 1Gi/-"), "auto-deploy: 'false'");
    let each = (0..4).flat_map(|index| {
        let pod = running(&format!("web-{index}"), owned_by("Deployment", "web"), "app 3/- 1Gi/-");
        let node = json!({"kind": "Node", "metadata": {"name": format!("n{index}")}, "status": {"allocatable": {"cpu": "4", "memory": "16Gi"}}});
        [node, merged(pod, &format!("{{metadata: {{labels: {{team: <b>|x}}}}, spec: {{nodeName: n{index}}}}}"))]
    });
    each.chain([merged(web, "spec: {replicas: 4}"), recommendation("Deployment", "web", "app 1/- -/-")]).collect()
}

fn report(objects: Vec<Value>, samples: Vec<Sample>, pricing: &Pricing) -> Report {
    let mut inventory = Inventory::default();
    for (object, kind) in objects
        .iter()
        .filter_map(|one| Some((one, Inventory::KINDS.into_iter().find(|kind| one["kind"] == kind.name())?)))
    {
        let key = ObjectKey { namespace: "shop".into(), name: object["metadata"]["name"].as_str().unwrap().into() };
        inventory.add(&kind, key, &object.to_string());
    }
    let mut estate = Estate::new(Cluster::with(objects).index, NOW);
    let mut recorder = Recorder::default();
    recorder.record(samples);
    estate.usage.insert(deployment_id("web"), PastUsage { history: recorder.history, until: NOW });
    estate.size_the_rest(&BTreeMap::new());
    Report::new(Scope { group_by: Some("team".into()), ..Scope::default() }, &estate, &inventory, pricing)
}

#[test]
fn savings_and_spare_nodes_are_priced_by_the_flags_or_by_each_node() {
    let cost = |cpu, total| NodeCost { hourly: ByResource { cpu: Some(cpu), memory: None }, total };
    let by_node = [("n0", cost(1.0, None)), ("n1", cost(3.0, Some(20.0))), ("gone", cost(8.0, None))];
    let cases = [
        (Pricing::default(), None, None),
        (Pricing::new(Prices(cost(0.5, None).hourly), BTreeMap::new(), "€".into()), Some(4.0), Some(6.0)),
        (
            Pricing::new(Prices::default(), by_node.map(|(node, cost)| (node.into(), cost)).into(), "$".into()),
            Some(24.0),
            Some(52.0),
        ),
    ];
    for (pricing, of_requests, of_nodes) in cases {
        let report = report(objects(), Vec::new(), &pricing);
        let hourly = [report.total.available.cost, report.pools[0].saving].map(|cost| cost.map(|cost| cost / 730.0));
        assert_eq!((report.total.available.size.cpu, report.pools[0].needed_now, report.pools[0].needed), (8.0, 4, 1));
        assert_eq!(hourly, [of_requests, of_nodes]);
    }
}

#[test]
fn nodes_that_are_spare_already_are_not_put_down_to_snug_and_a_node_given_twice_counts_once() {
    let node = |name, taints| json!({"kind": "Node", "metadata": {"name": name}, "spec": {"taints": taints}, "status": {"allocatable": {"cpu": "4", "memory": "16Gi"}}});
    let leaving = json!([{"key": "ToBeDeletedByClusterAutoscaler", "value": "1", "effect": "NoSchedule"}]);
    let more = vec![node("n0", json!([])), node("n8", json!([])), node("n9", leaving)];
    let pricing = Pricing::new(Prices(ByResource { cpu: Some(0.5), memory: None }), BTreeMap::new(), "$".into());
    let report = report([objects(), more].concat(), Vec::new(), &pricing);
    let said = plain::markdown(&report).to_string();
    assert!(said.contains("3 of 6 nodes could go, which cost") && said.contains("Another 2 could go"), "{said}");
    assert_eq!((report.pools.len(), report.pools[0].saving), (1, Some(6.0 * 730.0)));
}

#[test]
fn nodes_are_kept_for_the_replicas_that_an_autoscaler_ran_at_its_peak() {
    let hpa: Value = yaml(
        "{kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 20, metrics: [{type: Pods}]}}",
    );
    let pods = |ago: &str, count| {
        (0..count).map(|pod| Sample { pod: format!("{pod}").into(), ..sample(ago, 0.5, 1e8) }).collect::<Vec<_>>()
    };
    let samples = || [pods("-30h", 16), pods("-7h", 10), pods("0s", 4)].concat();
    let needed = |objects| report(objects, samples(), &Pricing::default()).pools[0].needed;
    assert_eq!([needed(objects()), needed([objects(), vec![hpa]].concat())], [1, 3]);
}

#[test]
fn pods_that_no_node_has_room_for_are_no_saving() {
    let waiting = "{spec: {nodeName: null}, status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}}";
    let objects =
        objects().into_iter().map(|one| if one["metadata"]["name"] == "web-0" { merged(one, waiting) } else { one });
    let report = report(objects.collect(), Vec::new(), &Pricing::default());
    assert_eq!((report.total.available.size.cpu, report.coverage.unschedulable_pods), (6.0, 1));
}

#[test]
fn a_label_stays_text_in_every_format() {
    let report = report(objects(), Vec::new(), &Pricing::default());
    let page = html::page(&report);
    assert!(
        page.contains("&lt;b&gt;|x") && !page.contains("<b>") && !page.contains("http") && !page.contains("<script")
    );
    assert!(plain::markdown(&report).to_string().contains(r"| \<b\>\|x | 1 |"));
    assert!(plain::csv(&report).unwrap().contains("\nshop,deployment/web,<b>|x,4.00,recommended,12.000,4.000,,"));
}
