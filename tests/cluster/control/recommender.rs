//! Tests recommendation policies, stored history, and metrics.k8s.io, for which a CRD of the same name stands in.

use jiff::Timestamp;
use serde_json::json;

use super::{report_running, set_up};
use crate::support::api::{CLUSTER, Scope, request};
use crate::support::manifests::{annotated, minimal_crd, policy, recommendation_policy, workload, yaml};
use crate::support::process::Snug;
use crate::support::{await_eq, await_true};
use crate::{is_near, name};

fn report_usage(scope: &Scope, app: &str, usage: &str) {
    let pod = report_running(scope, &scope.await_pod(app));
    let mut statuses = pod["status"]["containerStatuses"].clone();
    statuses[0]["state"]["running"]["startedAt"] = "2020-01-01T00:00:00Z".into();
    scope.patch("Pod", &format!("{}/status", name(&pod)), json!({"status": {"containerStatuses": statuses}}));
    let containers = json!([{"name": "app", "usage": yaml(usage)}, {"name": "injected", "usage": yaml(usage)}]);
    let metrics = json!({"kind": "PodMetrics", "metadata": {"name": name(&pod)}, "timestamp": Timestamp::now(), "window": "15.2s", "containers": containers});
    await_true(|| scope.try_apply(metrics.clone()).is_ok());
}

#[test]
fn history_is_saved_at_shutdown_and_a_corrupt_one_is_rebuilt_alone() {
    let scope = Scope::create("metered", true);
    super::add_node();
    CLUSTER.apply(minimal_crd("PodMetrics", "pods"));
    for app in ["sound", "damaged"] {
        scope.apply(workload("Deployment", app));
        report_usage(&scope, app, "{cpu: 500000000n, memory: 512000Ki}");
    }
    let start = || Snug::start("metered-snug", &["--shutdown-delay", "0s"]);
    let mut snug = start();
    for app in ["sound", "damaged"] {
        assert!(scope.await_recommender(app, "Preliminary").contains("metrics.k8s.io"));
        assert!(is_near(&scope.computed(app)["requests"], [550.0, 600.0], 0.02), "{}", scope.computed(app));
    }
    snug.signal("TERM");
    assert!(snug.child.wait().unwrap().success());

    let mut containers = scope.get("UsageHistory", "deployment-damaged")["spec"]["containers"].clone();
    assert_eq!(containers.as_array().unwrap().len(), 1);
    containers[0]["series"] = "AAAA".into();
    scope.patch("UsageHistory", "deployment-damaged", json!({"spec": {"containers": containers}}));
    for app in ["sound", "damaged"] {
        report_usage(&scope, app, "{cpu: 500m, memory: 100Mi}");
        scope.delete("Recommendation", &format!("snug-deployment-{app}"));
    }
    let _snug = start();
    await_true(|| is_near(&scope.computed("damaged")["requests"], [550.0, 120.0], 0.02));
    await_true(|| is_near(&scope.computed("sound")["requests"], [550.0, 600.0], 0.02));
    assert_eq!(scope.events("HistoryCorrupt").len(), 1);
    await_true(|| scope.get("UsageHistory", "deployment-damaged")["spec"]["containers"][0]["series"] != "AAAA");

    CLUSTER.apply(recommendation_policy("metered", "limits: {requestMax: {memory: 200Mi}}"));
    scope.apply(annotated(workload("Deployment", "sound"), "recommendation-policy: metered"));
    await_true(|| is_near(&scope.computed("sound")["requests"], [500.0, 200.0], 0.01));
    scope.apply(annotated(workload("Deployment", "sound"), "recommendation-policy: gone"));
    scope.await_recommender("sound", "PolicyNotFound");
    assert_eq!(scope.computed("sound")["requests"]["memory"], "200Mi");
    CLUSTER.delete("CustomResourceDefinition", "pods.metrics.k8s.io");
    CLUSTER.delete("Namespace", "metered");
}

#[test]
fn a_wrong_policy_or_profile_is_refused_and_so_is_deleting_one_in_use() {
    let (scope, _snug) = set_up("refusing");
    let refusal = |object| CLUSTER.try_apply(object).err().unwrap_or_default();
    await_true(|| {
        refusal(recommendation_policy("refusing", "evaluationPeriod: often"))
            .contains("spec.evaluationPeriod is \"often\"; write")
    });
    assert!(refusal(recommendation_policy("refusing", "strategyPercentile: {cpu: 49}")).contains("50"));
    assert!(
        refusal(recommendation_policy("refusing", "historyWindowDuration: null"))
            .contains("the percentile strategy needs")
    );
    assert!(
        refusal(yaml("{kind: MetricProfile, metadata: {name: p}, spec: {queries: {}}}"))
            .contains("cpuUsage.avg is missing")
    );

    CLUSTER.apply(recommendation_policy("refusing", "buffer: {cpu: 0.5, memory: 10%}"));
    let deletion = || {
        let path = CLUSTER.path("RecommendationPolicy", "refusing");
        request("DELETE", &path, "application/json", &json!({"dryRun": ["All"]})).err().unwrap_or_default()
    };
    CLUSTER.apply(policy("refusing", "off", "recommendationPolicyName: refusing"));
    await_true(|| deletion().contains("in use by AutoscalingPolicy refusing"));
    scope.apply(annotated(workload("Deployment", "web"), "recommendation-policy: refusing"));
    CLUSTER.delete("AutoscalingPolicy", "refusing");
    await_true(|| deletion().contains("in use by deployment/web in namespace refusing"));
    scope.delete("Deployment", "web");
    await_eq(deletion, "");
}
