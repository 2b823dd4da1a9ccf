//! Runs the current snug over the objects that each release stored. The stored Node would attract other tests' Pods, so
//! these tests have a cluster to themselves.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{add_node, report_running, with_kubelet};
use crate::release::{AS_WRITTEN, TENANT, etcd, live_objects, start_kubelet, start_snug};
use crate::released::Release;
use crate::released::states::{STATES, missing, workload_of};
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{annotated, recommendation, workload, yaml};
use crate::support::process::Snug;
use crate::support::{await_eq, await_true};
use crate::{name, resources};

#[test]
fn over_a_releases_stored_state_no_pod_changes_and_restore_works() {
    for release in Release::all() {
        let (scope, stored) = (Scope(TENANT.into()), etcd::load(&release));
        assert_nothing_is_pruned(&stored.0);
        let _kubelet = start_kubelet();
        add_node();
        let before = undisturbed(&live_objects());
        // snug has no source of usage here, so this Recommendation can come back only from the stored history.
        scope.delete("Recommendation", "snug-deployment-measured");

        let snug = start_snug(&[]);
        await_true(|| scope.computed("measured")["heap"].is_object());
        await_every_chance_to_act(&snug);
        for (object, after) in undisturbed(&live_objects()) {
            assert_eq!(Some(&after), before.get(&object), "{object}");
        }
        assert_eq!(undisturbed(&live_objects()).len(), before.len());
        assert_eq!(missing(STATES.iter().filter(|state| state.is_among(&stored.0)), &live_objects()), [""; 0]);
        assert_eq!(snug.metric("snug_unreadable_objects_total"), 0);

        // The Pods that the capture kept unready now become ready, which ends their boosts and rollouts.
        let (mut unready, ready) = (scope.list("Pod"), scope.ready_pods());
        unready.retain(|pod| !ready.iter().any(|other| name(other) == name(pod)));
        unready.iter().for_each(|pod| _ = report_running(&scope, pod));
        with_kubelet(&scope, || {
            scope.assert_snug("restore --all --replace --wait --timeout 80s", 0, "Restored");
            await_eq(|| not_as_written(&scope), [""; 0]);
        });
    }
}

/// The API server silently drops a stored field that today's CRDs lack.
fn assert_nothing_is_pruned(stored: &[Value]) {
    for object in stored.iter().filter(|object| object["apiVersion"] == "snug.dev/v1") {
        let scope = Scope(object["metadata"]["namespace"].as_str().unwrap_or_default().into());
        let served = scope.existing(object["kind"].as_str().unwrap(), name(object));
        assert_eq!([&served["spec"], &served["status"]], [&object["spec"], &object["status"]]);
    }
}

/// Collects what an upgrade must leave unchanged: Pods, the objects that create or scale them, and the certificate.
fn undisturbed(objects: &[Value]) -> BTreeMap<String, Value> {
    let kinds = ["Pod", "Deployment", "StatefulSet", "CronJob", "HorizontalPodAutoscaler", "ScaledObject", "Secret"];
    let each = objects.iter().filter(|object| kinds.iter().any(|kind| object["kind"] == *kind)).map(|object| {
        let [uid, annotations, deleted] =
            ["uid", "annotations", "deletionTimestamp"].map(|key| &object["metadata"][key]);
        (
            format!("{} {}", object["kind"], name(object)),
            json!([uid, annotations, deleted, object["spec"], object["data"]]),
        )
    });
    each.collect()
}

/// Waits for snug to resize one new workload and roll another, and then to reconcile every workload three more times.
/// Unchanged objects prove nothing until snug has been able to act.
fn await_every_chance_to_act(snug: &Snug) {
    let witness = Scope::create("witness", true);
    with_kubelet(&witness, || {
        for (count, method) in (1..).zip(["inplace", "recreate"]) {
            witness.apply(annotated(workload("Deployment", method), &format!("apply.method: {method}")));
            witness.await_ready_pods(count);
            witness.apply(recommendation("Deployment", method, "cpu: 250m"));
            witness.await_state(&format!("deployment-{method}"), "AtTarget");
        }
    });
    (0..3).for_each(|round| super::reconcile_everything(snug, round));
    CLUSTER.delete("RecommendationPolicy", "requeues-all");
    CLUSTER.delete("Namespace", "witness");
}

/// Names each template, Pod and autoscaler that differs from what its owner wrote.
fn not_as_written(scope: &Scope) -> Vec<String> {
    let (pods, mut differing) = (scope.list("Pod"), Vec::new());
    for object in live_objects() {
        let Some(written) = object["metadata"]["annotations"][AS_WRITTEN].as_str().map(yaml) else { continue };
        let (app, template) = (name(&object), &object["spec"]["template"]);
        let is_as_written = match object["kind"].as_str().unwrap() {
            "HorizontalPodAutoscaler" => object["spec"]["metrics"] == written["metrics"],
            "ScaledObject" => object["spec"] == written,
            "Deployment" | "StatefulSet" => {
                let own: Vec<_> = pods.iter().filter(|pod| workload_of(pod) == app).collect();
                let variables = |pod: &Value| pod["spec"]["containers"][0]["env"].clone();
                let is_restored =
                    |pod: &&Value| resources(pod) == defaulted(&written) && variables(pod) == variables(template);
                resources(template) == written && object["spec"]["replicas"] == own.len() && own.iter().all(is_restored)
            }
            // A ReplicaSet has a copy of its Deployment's annotations.
            _ => true,
        };
        differing.extend((!is_as_written).then(|| format!("{} {app}", object["kind"].as_str().unwrap())));
    }
    differing
}

/// Fills in each missing request from its limit, as Kubernetes does in a Pod.
fn defaulted(written: &Value) -> Value {
    let mut resources = json!({"requests": written["limits"]});
    json_patch::merge(&mut resources, written);
    resources
}
