//! `snug off` and `snug on`, and the commands that act on every namespace.

use serde_json::{Value, json};

use super::{set_up, with_kubelet};
use crate::support::api::{CLUSTER, Scope};
use crate::support::console::Console;
use crate::support::manifests::{annotated, merged, pod_of, recommendation, workload};
use crate::support::process::SNUG;
use crate::support::{await_eq, run};
use crate::{cpu, name};

fn annotations(scope: &Scope) -> Vec<Value> {
    scope.list("Deployment").iter().map(|deployment| deployment["metadata"]["annotations"].clone()).collect()
}

fn await_cpu(scope: &Scope, app: &str, expected: &str) {
    await_eq(|| cpu(&scope.await_pod(app)), expected);
}

/// Removes what earlier tests have left, which a command for every namespace would wait for.
pub fn disable_other_namespaces() {
    for namespace in CLUSTER.list("Namespace") {
        CLUSTER.patch("Namespace", name(&namespace), json!({"metadata": {"labels": {"snug.dev/enabled": null}}}));
    }
}

#[test]
fn off_restores_every_pod_and_hpa_and_on_brings_back_the_state_before() {
    disable_other_namespaces();
    let ((scope, _snug), home) = (set_up("off"), Scope("off-snug".into()));
    let hpa_target = || {
        let hpa = scope.get("HorizontalPodAutoscaler", "scaled");
        hpa["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"].clone()
    };
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "scaled"});
    let hpa = json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "scaled"}, "spec": {"scaleTargetRef": target, "maxReplicas": 1}});
    scope.apply(hpa);
    scope.apply(annotated(workload("Deployment", "scaled"), "hpa.preserve-horizontal-scale-point: 'true'"));
    scope.apply(workload("Deployment", "paused"));
    scope.apply(merged(workload("Deployment", "pending"), "spec: {template: {spec: {nodeSelector: {no: node}}}}"));
    with_kubelet(&scope, || {
        scope.await_ready_pods(2);
        for app in ["scaled", "paused", "pending"] {
            scope.apply(recommendation("Deployment", app, "cpu: 125m"));
        }
        ["scaled", "paused"].iter().for_each(|app| scope.await_state(&format!("deployment-{app}"), "AtTarget"));
        await_eq(hpa_target, 64);
        scope.assert_snug("pause deployment/paused --wait", 0, "paused");
        let before = annotations(&scope);

        home.assert_snug("off", 0, "snug is off since 20");
        scope.await_state("deployment-scaled", "SwitchedOff");
        scope.apply(recommendation("ReplicaSet", "later", "cpu: 125m"));
        let later = scope.apply(merged(workload("ReplicaSet", "later"), "spec: {replicas: 0}"));
        scope.await_state("replicaset-later", "SwitchedOff");
        let new_pod = || cpu(&scope.create_pod(&pod_of(&later), true).unwrap());
        assert_eq!(
            (new_pod(), cpu(&scope.await_pod("scaled")), hpa_target()),
            ("100m".into(), "125m".into(), 64.into())
        );
        scope.assert_snug("status", 0, ", by admin");
        assert!(home.snug("doctor").1.contains("snug is off since"));
        let (_, overview) = Console::start(&[]).fetch("/", &[]);
        assert!(overview.contains("snug is off since"), "{overview}");
        scope.assert_snug("off", 2, "snug on and snug off are for the whole cluster");

        let said: Value = serde_json::from_str(&home.snug("off --restore --wait --timeout 30s -o json").1).unwrap();
        let ours = said["workloads"].as_array().unwrap().iter().filter(|outcome| outcome["namespace"] == "off");
        assert_eq!(ours.map(|outcome| &outcome["result"]).collect::<Vec<_>>(), ["done"; 4], "{said}");
        assert!(scope.list("Pod").iter().all(|pod| cpu(pod) == "100m"));
        assert_eq!((hpa_target(), annotations(&scope)), (80.into(), before.clone()));

        home.assert_snug("on", 0, "snug is on");
        await_cpu(&scope, "scaled", "125m");
        await_eq(hpa_target, 64);
        scope.await_state("deployment-paused", "Paused");
        assert_eq!((new_pod(), annotations(&scope)), ("125m".into(), before));
    });
}

#[test]
fn resuming_every_namespace_keeps_the_opt_outs_that_owners_made() {
    disable_other_namespaces();
    let (scope, _snug) = set_up("opted-out");
    let idle = |name| merged(workload("Deployment", name), "spec: {replicas: 0}");
    scope.apply(annotated(idle("in-git"), "disable-proactive-update: 'true'"));
    ["by-command", "web"].into_iter().for_each(|name| _ = scope.apply(idle(name)));
    await_eq(|| scope.list("Sizing").len(), 3);
    scope.assert_snug("pause deployment/by-command --wait", 0, "paused");
    let before = annotations(&scope);

    run(SNUG, &["pause", "-A", "--all"]);
    scope.await_state("deployment-web", "Paused");
    let (_, previewed) = scope.snug("resume --all --dry-run");
    for part in ["deployment/web\n", "deployment/in-git stays paused", "deployment/by-command stays paused"] {
        assert!(previewed.contains(part), "{previewed}");
    }
    run(SNUG, &["resume", "-A", "--all"]);
    assert_eq!(annotations(&scope), before);

    await_eq(|| scope.reason("Sizing", "deployment-web", "Ready") == "Paused", false);
    scope.apply(idle("other"));
    scope.await_state("deployment-other", "NoRecommendation");
    run(SNUG, &["pause", "-A", "--all", "--wait"]);
    scope.assert_snug("pause deployment/web", 0, "");
    run(SNUG, &["resume", "-A", "--all"]);
    let pause =
        |name| scope.get("Deployment", name)["metadata"]["annotations"]["snug.dev/disable-proactive-update"].clone();
    assert_eq!([pause("web"), pause("other")], ["true".into(), Value::Null]);
}

#[test]
fn a_restore_lists_a_patched_template_with_no_sizing_and_waits_for_no_orphan() {
    disable_other_namespaces();
    let ((scope, _snug), home) = (set_up("left-over"), Scope("left-over-snug".into()));
    let idle = |name| merged(workload("Deployment", name), "spec: {replicas: 0}");
    scope.apply(annotated(idle("patched"), "apply.method: PatchImmediateRollout"));
    scope.apply(recommendation("Deployment", "patched", "cpu: 125m"));
    ["orphaned", "deleted"].into_iter().for_each(|name| _ = scope.apply(idle(name)));
    scope.await_event("TemplatePatched");
    scope.await_state("deployment-orphaned", "NoRecommendation");
    // The garbage collector orphans only the kinds that it knows, and learns of a new one every 30 seconds.
    scope.await_state("deployment-deleted", "NoRecommendation");
    scope.delete("Deployment", "deleted");
    await_eq(|| scope.get("Sizing", "deployment-deleted"), Value::Null);
    run("kubectl", &["delete", "deployment", "orphaned", "--cascade=orphan", "--namespace", &scope.0]);
    disable_other_namespaces();
    scope.await_state("deployment-patched", "NamespaceNotEnabled");
    scope.delete("Sizing", "deployment-patched");

    let (code, said) = home.snug("off --restore --wait --timeout 20s");
    assert!(
        code == 1 && said.contains("its template is still patched") && !said.contains("deployment/orphaned"),
        "{said}"
    );
}
