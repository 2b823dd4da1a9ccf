use serde_json::{Value, json};

use super::{report_running, set_up};
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{merged, recommendation, workload, yaml};
use crate::support::process::SNUG;
use crate::support::{await_eq, await_true, run};
use crate::{cpu, name, resources};

fn running_deployment(scope: &Scope, name: &str, patch: &str) -> Value {
    scope.apply(merged(workload("Deployment", name), patch));
    report_running(scope, &scope.await_pod(name))
}

fn await_cpu(scope: &Scope, pod: &Value, expected: &str) {
    await_eq(|| cpu(&scope.get("Pod", name(pod))), expected);
}

#[test]
fn a_resize_is_done_only_once_the_pods_status_shows_it() {
    let (scope, snug) = set_up("confirmed");
    let pod = running_deployment(&scope, "web", "{}");
    scope.apply(recommendation("Deployment", "web", "{cpu: 250m, memory: 100Mi}"));
    await_eq(
        || resources(&scope.get("Pod", name(&pod))),
        yaml("{requests: {cpu: 250m, memory: 100Mi}, limits: {memory: 200Mi}}"),
    );
    await_true(|| scope.get("Sizing", "deployment-web")["status"]["pods"].to_string().contains("waiting until"));
    assert_eq!(scope.reason("Sizing", "deployment-web", "Ready"), "Resizing");

    report_running(&scope, &pod);
    scope.await_state("deployment-web", "AtTarget");
    scope.await_event("Resized");
    assert!(snug.metric(r#"snug_resizes_total{result="confirmed"}"#) >= 1);

    let table = run("kubectl", &["get", "sizings", "--namespace", &scope.0]);
    let row: Vec<&str> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row[..8], ["deployment-web", "250m", "100Mi", "1", "1", "True", "AtTarget", "WebhookHybridRollout"]);
    assert!(run(SNUG, &["status", "-A", "deploy/web"]).contains("100m → 250m"));
    let status: Value = serde_json::from_str(&run(SNUG, &["status", "-n", &scope.0, "-o", "json"])).unwrap();
    assert_eq!(["total", "atTarget"].map(|count| &status["workloads"][0]["pods"][count]), [1, 1]);
}

#[test]
fn nothing_is_touched_without_the_label_without_auto_deploy_or_under_deferred() {
    let (scope, _snug) = set_up("untouched");
    let unlabelled = Scope::create("untouched-unlabelled", false);
    let cases = [
        (&unlabelled, "web", "{}"),
        (&scope, "manual", "metadata: {annotations: null}"),
        (&scope, "deferred", "metadata: {annotations: {snug.dev/apply.method: WebhookDeferredRollout}}"),
    ];
    let before = cases.map(|(scope, name, patch)| running_deployment(scope, name, patch));
    cases.iter().for_each(|(scope, name, _)| _ = scope.apply(recommendation("Deployment", name, "cpu: 250m")));
    scope.await_state("deployment-manual", "AutoDeployOff");
    scope.await_state("deployment-deferred", "Deferred");

    for (((scope, app, _), before), new) in cases.iter().zip(before).zip(["100m", "100m", "250m"]) {
        scope.patch("Deployment", app, json!({"spec": {"replicas": 2}}));
        let (old, added): (Vec<Value>, Vec<Value>) =
            scope.await_pods(app, 2).into_iter().partition(|pod| name(pod) == name(&before));
        assert_eq!((&old[0]["metadata"], cpu(&added[0])), (&before["metadata"], new.into()), "{app}");
    }
    assert_eq!(
        (unlabelled.list("Sizing"), &unlabelled.existing("Recommendation", "web")["status"]),
        (vec![], &Value::Null)
    );
    assert!(run(SNUG, &["status", "-n", &unlabelled.0]).contains("NotSeen"));
}

#[test]
fn settings_follow_the_precedence_as_each_level_changes() {
    let (scope, _snug) = set_up("precedence");
    scope.apply(merged(workload("Deployment", "web"), "metadata: {annotations: null}"));
    let in_effect = || scope.get("Sizing", "deployment-web")["status"]["settings"]["auto-deploy"].clone();
    await_eq(in_effect, json!({"value": "false", "source": "built-in"}));
    let defaults = "{kind: ConfigMap, metadata: {name: cluster-defaults}, data: {cluster-defaults.yaml: 'live.stormforge.io/auto-deploy: Enabled'}}";
    Scope("precedence-snug".into()).apply(yaml(defaults));
    await_eq(in_effect, json!({"value": "Enabled", "source": "cluster-defaults"}));
    CLUSTER.patch("Namespace", &scope.0, yaml("metadata: {annotations: {snug.dev/auto-deploy: 'false'}}"));
    await_eq(in_effect, json!({"value": "false", "source": "namespace"}));
    scope.patch("Deployment", "web", yaml("metadata: {annotations: {snug.dev/auto-deploy: sure}}"));
    scope.await_state("deployment-web", "InvalidSetting");
    scope.await_event("InvalidSetting");
}

#[test]
fn a_bad_recommendation_is_refused_or_reported_and_stops_no_other() {
    let (scope, _snug) = set_up("bad");
    let bad = |patch: &str| merged(recommendation("Deployment", "bad", "cpu: 1"), patch);
    let amounts = |amounts: &str| bad(&format!("spec: {{containers: [{{name: app, {amounts}}}]}}"));
    let refused =
        ["memory: 1GB", "cpu: '-1'", "cpu: -1", "cpu: 0", "cpu: 0m", "cpu: 1Gi", "cpu: true", "cpu: '1e999'", "gpu: 1"];
    let refused = refused.map(|requests| amounts(&format!("requests: {{{requests}}}"))).into_iter();
    for object in
        refused.chain(["spec: {containers: []}", "spec: {targetRef: {kind: Pod}}", "spec: {targetRef: null}"].map(bad))
    {
        assert!(scope.try_apply(object.clone()).is_err_and(|refusal| refusal.contains("spec.")), "{object}");
    }

    for reported in [
        "requests: {cpu: {a: b}}",
        "requests: {memory: 128m}",
        "requests: {cpu: '1e99'}",
        "requests: {cpu: 2}, limits: {cpu: 1}",
    ] {
        let generation = scope.apply(amounts(reported))["metadata"]["generation"].clone();
        await_eq(
            || scope.get("Recommendation", "bad")["status"]["conditions"][0]["observedGeneration"].clone(),
            generation,
        );
        assert_eq!(scope.reason("Recommendation", "bad", "Accepted"), "InvalidRecommendation", "{reported}");
    }
    scope.apply(merged(
        workload("Deployment", "huge"),
        "spec: {template: {spec: {containers: [{name: app, image: i, resources: {limits: {cpu: 100E}}}]}}}",
    ));
    let pod = running_deployment(&scope, "good", "{}");
    scope.apply(recommendation("Deployment", "good", "cpu: 0.25"));
    await_cpu(&scope, &pod, "250m");
}

#[test]
fn a_resize_that_the_api_server_refuses_is_reported() {
    let (scope, _snug) = set_up("refused");
    let pod = running_deployment(&scope, "web", "{}");
    // Removes the resources from the container's status, as a kubelet that is too old to resize would report it.
    let mut status = pod["status"].clone();
    status["containerStatuses"][0].as_object_mut().unwrap().remove("resources");
    scope.patch("Pod", &format!("{}/status", name(&pod)), json!({"status": status}));
    scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
    scope.await_state("deployment-web", "PodNotResizable");
    scope.await_event("PodNotResizable");
    assert_eq!(cpu(&scope.get("Pod", name(&pod))), "100m");
}

#[test]
fn a_release_that_asks_for_more_keeps_it_and_its_outgoing_pod_is_left_alone() {
    let (scope, _snug) = set_up("release");
    scope.apply(recommendation("Deployment", "web", "cpu: 50m"));
    await_eq(|| scope.reason("Recommendation", "web", "Accepted"), "WorkloadNotFound");
    let old = running_deployment(&scope, "web", "{}");
    scope.await_state("deployment-web", "AtTarget");

    let mut release = workload("Deployment", "web");
    release["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "400m".into();
    scope.apply(release);
    let new = scope.await_pods("web", 2).into_iter().find(|pod| name(pod) != name(&old)).unwrap();
    assert_eq!(cpu(&new), "400m");
    scope.await_event("NewRelease");
    scope.await_state("deployment-web", "OutgoingRevision");

    // Marks the new Pod as running but not ready, so that the rollout stays half done.
    await_true(|| scope.get("Pod", name(&new))["spec"]["nodeName"].is_string());
    scope.patch("Pod", &format!("{}/status", name(&new)), json!({"status": {"phase": "Running"}}));
    scope.apply(recommendation("Deployment", "web", "cpu: 200m"));
    await_cpu(&scope, &new, "200m");
    assert_eq!(cpu(&scope.get("Pod", name(&old))), "50m");
}

#[test]
fn a_sizing_goes_with_its_workload_and_comes_back_if_deleted() {
    let (scope, _snug) = set_up("lifecycle");
    scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
    scope.apply(merged(workload("Deployment", "web"), "spec: {replicas: 0}"));
    scope.await_state("deployment-web", "AtTarget");
    scope.delete("Sizing", "deployment-web");
    scope.await_state("deployment-web", "AtTarget");

    scope.delete("Deployment", "web");
    let again =
        scope.apply(merged(workload("Deployment", "web"), "{metadata: {annotations: null}, spec: {replicas: 0}}"));
    scope.await_state("deployment-web", "AutoDeployOff");
    let sizing = scope.get("Sizing", "deployment-web");
    assert_eq!(
        (&sizing["metadata"]["ownerReferences"][0]["uid"], &sizing["status"]["target"]),
        (&again["metadata"]["uid"], &Value::Null)
    );
    scope.delete("Deployment", "web");
    await_eq(|| scope.list("Sizing").len(), 0);
}
