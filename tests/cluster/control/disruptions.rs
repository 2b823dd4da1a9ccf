use jiff::Timestamp;
use serde_json::{Value, json};

use super::{report_running, set_cluster_settings, set_up, with_kubelet};
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{annotated, merged, policy, recommendation, workload, yaml};
use crate::support::process::Snug;
use crate::support::{await_eq, await_true, run};
use crate::{cpu, uids};

const HIGH_LIMITER_QUOTA: &str = "limiterQuotaPerWindow: 300";

fn deployment(name: &str, replicas: usize, settings: &str) -> Value {
    annotated(merged(workload("Deployment", name), &format!("spec: {{replicas: {replicas}}}")), settings)
}

/// Starts a workload that snug will evict and one that it will roll. Once both are ready, gives each a Recommendation.
fn start_pair(scope: &Scope) -> Vec<Value> {
    set_cluster_settings(scope, HIGH_LIMITER_QUOTA);
    scope.apply(deployment("many", 3, "apply.method: recreate"));
    scope.apply(deployment("single", 1, "apply.method: recreate"));
    let pods = scope.await_ready_pods(4);
    ["many", "single"].iter().for_each(|name| _ = scope.apply(recommendation("Deployment", name, "cpu: 250m")));
    pods
}

fn await_pair(scope: &Scope, reason: &str) {
    ["deployment-many", "deployment-single"].iter().for_each(|sizing| scope.await_state(sizing, reason));
}

#[test]
fn with_the_webhook_unreachable_no_pod_is_evicted_or_rolled() {
    let (scope, snug) = set_up("unreachable");
    let point_at = |port: u16| {
        let mut webhooks = CLUSTER.get("MutatingWebhookConfiguration", "snug")["webhooks"].clone();
        for webhook in webhooks.as_array_mut().unwrap() {
            webhook["clientConfig"]["url"] = format!("https://127.0.0.1:{port}/mutate").into();
        }
        CLUSTER.patch("MutatingWebhookConfiguration", "snug", json!({"webhooks": webhooks}));
    };
    with_kubelet(&scope, || {
        point_at(crate::support::process::free_port());
        let before = start_pair(&scope);
        await_pair(&scope, "WebhookUnreachable");
        assert_eq!((uids(&scope.list("Pod")), snug.metric("snug_disruptions_total")), (uids(&before), 0));
        point_at(snug.https);
        await_pair(&scope, "AtTarget");
    });
}

#[test]
fn a_webhook_that_undoes_snugs_values_opens_the_breaker() {
    let (scope, snug) = set_up("breaker");
    let undo = json!({"op": "add", "path": "/spec/containers/0/resources/requests/cpu", "value": "100m"});
    let undoer = super::injector::start(&scope, undo, "IfNeeded");
    with_kubelet(&scope, || {
        start_pair(&scope);
        await_pair(&scope, "BreakerOpen");
        let made = ["evict", "roll"].map(|kind| snug.metric(&format!("snug_disruptions_total{{kind=\"{kind}\"}}")));
        assert_eq!(made, [2, 1]);
        scope.await_event("BreakerOpen");

        drop(undoer);
        scope.assert_snug("apply --all --wait --timeout 60s", 0, "AtTarget");
        let conditions = scope.existing("Sizing", "deployment-many")["status"]["conditions"].take();
        assert!(conditions.as_array().unwrap().iter().all(|condition| condition["type"] != "BreakerOpen"));
    });
}

#[test]
fn the_limiter_spaces_disruptions_across_workloads() {
    let (scope, _snug) = set_up("limited");
    with_kubelet(&scope, || {
        set_cluster_settings(&scope, "{limiterQuotaPerWindow: 1, limiterWindowSeconds: 2, limiterBurst: 1}");
        for name in ["a", "b", "c"] {
            scope.apply(deployment(name, 1, "apply.method: recreate"));
        }
        scope.await_ready_pods(3);
        ["a", "b", "c"].iter().for_each(|name| _ = scope.apply(recommendation("Deployment", name, "cpu: 250m")));
        await_eq(|| scope.events("RolledOut").len(), 3);
    });
    let restarted = |web: &Value| {
        web["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    let mut times: Vec<Timestamp> = scope.list("Deployment").iter().map(restarted).collect();
    times.sort();
    assert!(times[2].duration_since(times[0]).as_secs() >= 3, "{times:?}");
}

#[test]
fn a_kill_in_mid_rollout_repeats_neither_the_rollout_nor_the_step() {
    let (scope, snug) = set_up("killed");
    set_cluster_settings(&scope, HIGH_LIMITER_QUOTA);
    scope.apply(deployment("web", 1, "apply.method: recreate, apply.max-percent-decrease: '20'"));
    report_running(&scope, &scope.await_pod("web"));
    scope.apply(recommendation("Deployment", "web", "cpu: 50m"));
    scope.await_pods("web", 2);
    snug.signal("KILL");

    let next = Snug::start("killed-snug", &[]);
    await_true(|| next.metric("snug_reconciles_total") > 0);
    with_kubelet(&scope, || {
        scope.await_state("deployment-web", "AtTarget");
        assert_eq!((scope.list("ReplicaSet").len(), cpu(&scope.await_pod("web"))), (2, "80m".into()));
        scope.assert_snug("apply deployment/web --wait --timeout 60s", 0, "AtTarget");
        assert_eq!((scope.list("ReplicaSet").len(), cpu(&scope.await_pod("web"))), (3, "64m".into()));
    });
}

#[test]
fn converged_workloads_cause_no_writes() {
    let (scope, snug) = set_up("quiet");
    set_cluster_settings(
        &scope,
        "{limiterQuotaPerWindow: 300, enableNewWorkloadsProactiveUpdate: true, reconciliation: {mode: Continuous}}",
    );
    CLUSTER.apply(policy("quiet", "inplace", ""));
    let methods = ["inplace", "recreate", "PatchImmediateRollout"].map(|method| (method.to_lowercase(), method));
    with_kubelet(&scope, || {
        methods
            .iter()
            .for_each(|(name, method)| _ = scope.apply(deployment(name, 2, &format!("apply.method: {method}"))));
        scope.await_ready_pods(6);
        methods.iter().for_each(|(name, _)| _ = scope.apply(recommendation("Deployment", name, "cpu: 250m")));
        methods.iter().for_each(|(name, _)| scope.await_state(&format!("deployment-{name}"), "AtTarget"));
    });
    await_eq(|| CLUSTER.get("AutoscalingPolicy", "quiet")["status"]["managedWorkloadCount"].clone(), 3);

    for (name, _) in &methods {
        await_eq(|| scope.reason("Sizing", &format!("deployment-{name}"), "RecommenderReady"), "NotEnoughData");
    }

    // Takes the count of writes from the API server, so that a write that changes nothing counts too.
    let writes = || {
        let metrics = run("kubectl", &["get", "--raw", "/metrics"]);
        let ours = metrics
            .lines()
            .filter(|line| line.starts_with("apiserver_request_total") && line.contains("group=\"snug.dev\""))
            .filter(|line| !line.contains("recommendationpolicies"));
        let writes =
            ours.filter(|line| !["GET", "LIST", "WATCH"].iter().any(|verb| line.contains(&format!("verb=\"{verb}\""))));
        let counters =
            ["snug_resizes_total", "snug_disruptions_total", "snug_webhook_probes_total"].map(|name| snug.metric(name));
        (writes.map(String::from).collect::<Vec<_>>(), counters)
    };
    let reconcile_everything = |round| super::reconcile_everything(&snug, round);
    reconcile_everything(0);
    let before = writes();
    (1..4).for_each(reconcile_everything);
    assert_eq!(writes(), before);
}

#[test]
fn a_resize_that_never_shows_falls_back_or_holds() {
    let (scope, _snug) = set_up("unapplied");
    set_cluster_settings(&scope, HIGH_LIMITER_QUOTA);
    for fallback in ["hold", "recreate"] {
        scope.apply(deployment(
            fallback,
            2,
            &format!("apply.method: inplace, apply.resize-timeout: 1s, apply.fallback.ResizeFailed: {fallback}"),
        ));
        scope.await_pods(fallback, 2).iter().for_each(|pod| _ = report_running(&scope, pod));
        scope.apply(recommendation("Deployment", fallback, "cpu: 250m"));
    }
    scope.await_event("Evicted");
    scope.await_state("deployment-hold", "ResizeFailed");
    assert!(
        matches!(&scope.events("Evicted")[..], [only] if only.contains("Pod recreate-") && only.contains("ResizeFailed"))
    );
}

#[test]
fn continuous_reconciliation_patches_again_and_then_backs_off() {
    let (scope, _snug) = set_up("reverted");
    set_cluster_settings(&scope, "reconciliation: {mode: Continuous}");
    let web = deployment("web", 0, "apply.method: PatchImmediateRollout");
    let requests =
        || scope.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"].clone();
    scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
    for _ in 0..2 {
        scope.apply(web.clone());
        await_eq(requests, yaml("{cpu: 250m, memory: 64Mi}"));
    }
    scope.apply(web);
    scope.await_state("deployment-web", "Overwritten");
    scope.assert_snug("explain -v deployment/web", 0, "test changed the template back; snug patches it again at");
    scope.assert_snug("restore deployment/web --wait --timeout 60s", 0, "Restored");
}

#[test]
fn a_patch_that_the_api_server_refuses_is_reported_and_not_hammered() {
    let (scope, _snug) = set_up("frozen-template");
    let rule = "{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE]}";
    let freeze = format!(
        "{{matchConstraints: {{resourceRules: [{rule}]}}, validations: [{{expression: 'object.spec.template == oldObject.spec.template', message: frozen}}]}}"
    );
    CLUSTER.apply(yaml(&format!("{{kind: ValidatingAdmissionPolicy, metadata: {{name: freeze}}, spec: {freeze}}}")));
    let only_here =
        "matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: frozen-template}}}";
    CLUSTER.apply(yaml(&format!("{{kind: ValidatingAdmissionPolicyBinding, metadata: {{name: freeze}}, spec: {{policyName: freeze, validationActions: [Deny], {only_here}}}}}")));
    let web = deployment("web", 0, "apply.method: PatchImmediateRollout");
    let mut edits = 0..;
    await_true(|| {
        let edit = format!("spec: {{template: {{metadata: {{annotations: {{edit: '{}'}}}}}}}}", edits.next().unwrap());
        scope.try_apply(merged(web.clone(), &edit)).is_err_and(|refusal| refusal.contains("denied request: frozen"))
    });
    scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
    scope.await_event("DisruptionRefused");
    scope.assert_snug("explain -v deployment/web", 0, "frozen; the next try is at");
}
