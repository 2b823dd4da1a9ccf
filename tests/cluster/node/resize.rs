use serde_json::{Value, json};

use super::{CHART, Release, Tenant};
use crate::support::api::Scope;
use crate::support::manifests::{container, merged, recommendation, workload, yaml};
use crate::support::{await_eq, run};
use crate::{cpu, name, resources};

/// Reads the CPU shares, CPU quota and memory limit from inside the container, in the terms of cgroup v1.
pub fn cgroup(scope: &Scope, pod: &Value, container: &str) -> Vec<i64> {
    let script = "cd /sys/fs/cgroup && if [ -e cpu.weight ]; then cat cpu.weight cpu.max memory.max; \
        else cat cpu/cpu.shares cpu/cpu.cfs_quota_us memory/memory.limit_in_bytes; fi";
    let printed = run(
        "kubectl",
        &["exec", "--namespace", &scope.0, name(pod), "--container", container, "--", "sh", "-c", script],
    );
    let numbers: Vec<i64> = printed.replace("max", "-1").split_whitespace().map(|n| n.parse().unwrap()).collect();
    match numbers[..] {
        [weight, quota, _period, memory] => {
            vec![shares(&scope.get("Pod", name(pod)), container, weight), quota, memory]
        }
        _ => numbers,
    }
}

/// Many numbers of shares have the same weight, so this checks the weight against the shares of the container's request.
fn shares(pod: &Value, container: &str, weight: i64) -> i64 {
    let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| pod["status"][list].as_array());
    let status = statuses.into_iter().flatten().flatten().find(|status| status["name"] == container).unwrap();
    let request = status["resources"]["requests"]["cpu"].as_str().unwrap_or("0");
    let millicores: i64 = request.strip_suffix('m').unwrap_or(&format!("{request}000")).parse().unwrap();
    let shares = (millicores * 1024 / 1000).max(2);
    // runc's scale is linear before 1.3.2, and a curve from then on.
    let log = (shares as f64).log2();
    let weights =
        [1 + (shares - 2) * 9999 / 262_142, 10_f64.powf((log * log + 125.0 * log) / 612.0 - 7.0 / 34.0).ceil() as i64];
    assert!(weights.contains(&weight), "a request of {request} has the weight {weight}");
    shares
}

pub fn assert_undisturbed(scope: &Scope, before: &Value) {
    let identity = |pod: &Value| {
        let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| &pod["status"][list][0]);
        json!([pod["metadata"]["uid"], statuses.map(|status| [&status["containerID"], &status["restartCount"]])])
    };
    assert_eq!(identity(&scope.get("Pod", name(before))), identity(before));
}

fn with_containers(mut object: Value, list: &str, container: Value) -> Value {
    object["spec"]["template"]["spec"][list] = json!([container]);
    object
}

fn await_target(scope: &Scope, sizing: &str, cpu: &str) {
    await_eq(|| scope.get("Sizing", sizing)["status"]["podRequests"]["cpu"].clone(), cpu);
    scope.await_state(sizing, "AtTarget");
}

#[test]
fn pods_start_at_their_size_and_reach_a_new_one_without_a_restart() {
    let _release = Release::install(CHART, &[]);
    let tenant = Tenant::create("resize");
    let scope = &tenant.0;
    let recommending = |app: &str, proxy: &str| {
        let containers =
            format!("spec: {{containers: [{{name: app, requests: {app}}}, {{name: proxy, requests: {proxy}}}]}}");
        merged(recommendation("Deployment", "web", "{}"), &containers)
    };
    scope.apply(recommending("{cpu: 125m, memory: 100Mi}", "{cpu: 25m}"));
    await_eq(|| scope.reason("Recommendation", "web", "Accepted"), "WorkloadNotFound");
    let proxy = merged(
        container("proxy", "{requests: {cpu: 10m}, limits: {cpu: 200m, memory: 32Mi}}"),
        "restartPolicy: Always",
    );
    scope.apply(with_containers(workload("Deployment", "web"), "initContainers", proxy));
    let pod = tenant.await_running("web");
    assert_eq!(pod["metadata"]["generation"].as_i64().unwrap_or(1), 1, "it was resized, not sized at admission");
    assert_eq!(cgroup(scope, &pod, "app"), [128, -1, 200 << 20]);

    scope.apply(recommending("{cpu: 250m, memory: 150Mi}", "{cpu: 125m}"));
    await_target(scope, "deployment-web", "375m");
    assert_eq!(cgroup(scope, &pod, "app"), [256, -1, 300 << 20]);
    assert_eq!(cgroup(scope, &pod, "proxy"), [128, 25_000, 32 << 20]);
    assert_undisturbed(scope, &pod);
    scope.await_event("Resized");
}

#[test]
fn with_the_roles_split_a_guaranteed_pod_that_predates_its_recommendation_shrinks() {
    let _release = Release::install(CHART, &["splitRoles=true", "replicas=1"]);
    let tenant = Tenant::create("split");
    let scope = &tenant.0;
    scope.apply(with_containers(
        workload("StatefulSet", "db"),
        "containers",
        container("app", "limits: {cpu: 500m, memory: 256Mi}"),
    ));
    let pod = tenant.await_running("db");
    scope.apply(recommendation("StatefulSet", "db", "{cpu: 125m, memory: 64Mi}"));
    await_target(scope, "statefulset-db", "125m");
    assert_eq!(cgroup(scope, &pod, "app"), [128, 12_500, 64 << 20]);
    assert_undisturbed(scope, &pod);

    scope.patch("StatefulSet", "db", json!({"spec": {"replicas": 2}}));
    let second = scope.await_pods("db", 2).remove(1);
    assert_eq!(resources(&second), yaml("{requests: {cpu: 125m, memory: 64Mi}, limits: {cpu: 125m, memory: 64Mi}}"));

    let may = |account: &str, action: &[&str]| {
        let mut kubectl = std::process::Command::new("kubectl");
        kubectl.args(["auth", "can-i", "--quiet", "--as", &format!("system:serviceaccount:snug-system:{account}")]);
        kubectl.args(action).output().unwrap().status.success()
    };
    await_eq(|| scope.reason("Sizing", "statefulset-db", "RecommenderReady"), "SourceFailed");
    scope.assert_snug("status", 0, "a self-signed kubelet needs --kubelet-insecure-tls");
    assert!(!may("snug-recommender", &["patch", "pods"]) && !may("snug-applier", &["create", "recommendations"]));
    assert!(may("snug-applier", &["patch", "pods", "--subresource", "resize"]));
    assert!(!may("snug", &["list", "pods"]) && !may("snug", &["list", "secrets", "--namespace", "snug-system"]));
    assert!(
        !may("snug-applier", &["get", "secret/snug-tls", "--namespace", "snug-system"])
            && !may("snug-applier", &["delete", "pods"])
    );
}

#[test]
fn what_cannot_be_done_in_place_is_held_or_withdrawn_and_restarts_nothing() {
    // `largestNode` claims a larger node than exists, so snug does not cap the target and the kubelet refuses it.
    let _release = Release::install(CHART, &["replicas=1", "settings.largestNode.cpu=4000"]);
    let tenant = Tenant::create("held");
    let scope = &tenant.0;
    let restarting = "resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]";
    let cases = [
        ("huge", container("app", "requests: {cpu: 100m}"), "cpu: 2000", "PodResizePending", json!("100m")),
        (
            "restarting",
            merged(container("app", "requests: {cpu: 100m, memory: 32Mi}"), restarting),
            "{cpu: 50m, memory: 64Mi}",
            "RestartRequired",
            json!("50m"),
        ),
        ("best-effort", container("app", "{}"), "cpu: 50m", "QoSChangeForbidden", Value::Null),
    ];
    for (app, container, requests, reason, reached) in cases {
        scope.apply(with_containers(workload("Deployment", app), "containers", container));
        let pod = tenant.await_running(app);
        scope.apply(recommendation("Deployment", app, requests));
        scope.await_state(&format!("deployment-{app}"), reason);
        scope.await_event(reason);
        await_eq(|| cpu(&scope.get("Pod", name(&pod))), reached);
        assert_undisturbed(scope, &pod);
    }
}
