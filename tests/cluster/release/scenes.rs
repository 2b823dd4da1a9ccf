//! Leads each workload of the capture to its state. A state that is in the middle of a wait, such as a soak, has long
//! enough left for a later test to start snug over it.

use serde_json::{Value, json};

use super::{AS_WRITTEN, HOME, TENANT, live_objects};
use crate::control::injector;
use crate::name;
use crate::released::states::{STATES, missing};
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{
    annotated, container, gated, hungry_container, merged, owned_by, policy, recommendation, recommendation_policy,
    workload, yaml,
};
use crate::support::{await_eq, await_true, run};

const USUAL: &str = "{requests: {cpu: 20m, memory: 16Mi}, limits: {memory: 64Mi}}";
const BOOST: &str =
    "startup-boost.enabled: 'true', startup-boost.cpu.multiplier: '2', startup-boost.max-boost-duration: 1h";
/// `largestNode` lets a target exceed the one real node, so that its kubelet refuses the resize.
const SETTINGS: &str = "limiterQuotaPerWindow: 300\nlargestNode: {cpu: 4000}\nreconciliation: {mode: Continuous}\n";

pub fn play_all() {
    set_cluster_settings(SETTINGS);
    let scope = &Scope::create(TENANT, true);
    scope.apply(yaml("{kind: ResourceQuota, metadata: {name: roomy}, spec: {hard: {requests.cpu: '100000'}}}"));
    await_true(|| scope.get("ResourceQuota", "roomy")["status"]["used"].is_object());
    // This scene runs alone, because the webhook that opens the breaker would undo every other workload's size too.
    breaker_open(scope);
    // This scene runs early, because its restart would otherwise wait for other scenes' rollouts, which never end.
    restarted(scope);
    let scenes = [
        admitted,
        in_place,
        stepping,
        guarded,
        backed_off,
        boosted,
        bumped_up,
        mid_disruption,
        patched,
        scaled,
        jvms,
        commanded,
        governed,
        measured,
        unused_policies,
    ];
    std::thread::scope(|threads| scenes.into_iter().for_each(|scene| _ = threads.spawn(move || scene(scope))));
    // This scene runs last, because a resize that does not fit keeps the scheduler from placing any more Pods.
    without_node_capacity(scope);
    set_cluster_settings(&format!("{SETTINGS}enableNewWorkloadsProactiveUpdate: true\n"));
}

fn set_cluster_settings(settings: &str) {
    let data = json!({"settings.yaml": settings, "cluster-defaults.yaml": "snug.dev/guard.watch: 2h\n"});
    Scope(HOME.into()).apply(json!({"kind": "ConfigMap", "metadata": {"name": "cluster-defaults"}, "data": data}));
}

fn deployment(app: &str, replicas: usize, settings: &str) -> Value {
    let deployment = merged(workload("Deployment", app), &format!("spec: {{replicas: {replicas}}}"));
    with_container(annotated(deployment, settings), container("app", USUAL))
}

fn with_container(mut workload: Value, app: Value) -> Value {
    workload["metadata"]["annotations"][AS_WRITTEN] = app["resources"].to_string().into();
    let spec = json!({"containers": [app], "automountServiceAccountToken": false});
    json_patch::merge(&mut workload["spec"]["template"]["spec"], &spec);
    workload
}

fn without_auto_deploy(workload: Value) -> Value {
    merged(workload, "metadata: {annotations: {snug.dev/auto-deploy: null}}")
}

fn recommend(scope: &Scope, app: &str, requests: &str) {
    scope.apply(recommendation("Deployment", app, requests));
}

/// Creates the workload, and returns its Pods once their containers are up.
fn start(scope: &Scope, workload: Value) -> Vec<Value> {
    let (app, replicas) = (name(&workload).to_owned(), workload["spec"]["replicas"].as_u64().unwrap() as usize);
    scope.apply(workload);
    let is_up = |pod: &Value| pod["status"]["containerStatuses"][0]["ready"] == true;
    await_true(|| scope.await_pods(&app, replicas).iter().all(is_up));
    scope.await_pods(&app, replicas)
}

/// Creates the workload, and brings it to a request of 10m.
fn shrink(scope: &Scope, workload: Value) {
    let app = name(&workload).to_owned();
    start(scope, workload);
    recommend(scope, &app, "cpu: 10m");
    await_ready_reason(scope, &app, "AtTarget");
}

/// Adds the workload's one Pod only once snug has a Sizing for it.
fn scale_up(scope: &Scope, workload: Value, condition: &str, reason: &str) -> Value {
    scope.apply(merged(workload.clone(), "spec: {replicas: 0}"));
    await_eq(|| scope.reason("Sizing", &format!("deployment-{}", name(&workload)), condition), reason);
    start(scope, workload).remove(0)
}

#[track_caller]
fn await_ready_reason(scope: &Scope, app: &str, reason: &str) {
    scope.await_state(&format!("deployment-{app}"), reason);
}

#[track_caller]
fn await_states(app: &str) {
    await_eq(|| missing(STATES.iter().filter(|state| state.workload == app), &live_objects()), [""; 0]);
}

fn breaker_open(scope: &Scope) {
    let undo = json!({"op": "add", "path": "/spec/containers/0/resources/requests/cpu", "value": "20m"});
    let _undoer = injector::start(scope, undo, "IfNeeded");
    start(scope, deployment("breaker-open", 2, "apply.method: recreate"));
    recommend(scope, "breaker-open", "cpu: 10m");
    await_ready_reason(scope, "breaker-open", "BreakerOpen");
    CLUSTER.delete("MutatingWebhookConfiguration", "z-injector");
}

fn admitted(scope: &Scope) {
    recommend(scope, "admitted", "{cpu: 10m, memory: 24Mi}");
    scale_up(
        scope,
        deployment("admitted", 1, "containers.memory.limits.min: 32Mi, containers.memory.limits.max: 1Gi"),
        "Ready",
        "AtTarget",
    );
    scope.apply(merged(workload("CronJob", "nightly"), "spec: {schedule: '@yearly', suspend: true}"));
    scope.apply(recommendation("CronJob", "nightly", "cpu: 10m"));
    scope.await_state("cronjob-nightly", "AtTarget");
    recommend(scope, "absent", "cpu: 10m");
}

fn in_place(scope: &Scope) {
    shrink(scope, deployment("resized", 1, ""));
    start(scope, merged(deployment("stateful", 1, ""), "kind: StatefulSet"));
    scope.apply(recommendation("StatefulSet", "stateful", "cpu: 10m"));
    scope.await_state("statefulset-stateful", "AtTarget");
}

fn restarted(scope: &Scope) {
    let restarting =
        merged(container("app", USUAL), "resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]");
    shrink(scope, with_container(deployment("restarted", 2, "apply.method: inplace"), restarting));
}

/// The schedule never ticks, so the next step does not depend on the time of day at which a test runs.
fn stepping(scope: &Scope) {
    shrink(scope, deployment("mid-step", 1, "apply.max-percent-decrease: '20', schedule: '@never'"));
}

fn guarded(scope: &Scope) {
    start(scope, deployment("mid-soak", 2, "guard.soak: 1h"));
    recommend(scope, "mid-soak", "cpu: 10m");
    shrink(scope, deployment("raised", 1, ""));
    scope.apply(with_container(deployment("raised", 1, ""), container("app", &USUAL.replace("20m", "30m"))));
    await_states("raised");
    await_ready_reason(scope, "raised", "AtTarget");
}

fn backed_off(scope: &Scope) {
    // The script's `sleep 1` lets the container runtime notice the OOM kill before the container exits.
    let script = "while sleep 4; do dd if=/dev/zero of=/dev/null bs=40M count=1 || { sleep 1; exit 137; }; done";
    let mut app = container("app", USUAL);
    app["command"] = json!(["sh", "-c", script]);
    start(scope, with_container(deployment("backed-off", 2, "guard.soak: 1h"), app));
    let mut too_small = recommendation("Deployment", "backed-off", "memory: 16Mi");
    too_small["spec"]["containers"][0]["limits"] = json!({"memory": "32Mi"});
    scope.apply(too_small);
    await_states("backed-off");
    await_true(|| scope.get("Sizing", "deployment-backed-off")["status"]["guard"]["reverting"].is_null());
    await_ready_reason(scope, "backed-off", "AtTarget");
}

/// A readiness gate that stays shut keeps each boost on.
fn boosted(scope: &Scope) {
    let mut recommended = recommendation("Deployment", "mid-boost", "cpu: 10m");
    recommended["spec"]["containers"][0]["startup"] = json!({"cpu": "50m"});
    scope.apply(recommended);
    scale_up(scope, gated(deployment("mid-boost", 1, BOOST)), "Ready", "AtTarget");

    boost_again(scope, "boosted-again");
    scope.open_gate(&boost_again(scope, "boost-over"));
    await_states("boost-over");
}

/// Ends a Pod's first boost and restarts its container. Returns the Pod once it has its second boost.
fn boost_again(scope: &Scope, app: &str) -> Value {
    let again = gated(deployment(app, 1, &format!("{BOOST}, startup-boost.on-restart: 'true'")));
    let pod = scale_up(scope, again, "StartupBoostReady", "Boosted");
    scope.open_gate(&pod);
    await_true(|| scope.await_pod(app)["metadata"]["annotations"]["snug.dev/startup-boost"].is_null());
    let shut = r#"{"status": {"conditions": [{"type": "snug.dev/test", "status": "False"}]}}"#;
    run("kubectl", &["patch", "pod", name(&pod), "--namespace", TENANT, "--subresource=status", "--patch", shut]);
    let stop = "(sleep 1; kill 1) >/dev/null 2>&1 &";
    run("kubectl", &["exec", "--namespace", TENANT, name(&pod), "--", "sh", "-c", stop]);
    let status = || scope.await_pod(app)["status"]["containerStatuses"][0].take();
    await_eq(|| status()["resources"]["requests"]["cpu"].take(), "40m");
    pod
}

fn bumped_up(scope: &Scope) {
    let bumping = deployment("bumped-up", 1, "reliability.oom.memory-bump-up.enabled: 'true'");
    start(scope, with_container(bumping, hungry_container(USUAL)));
    await_ready_reason(scope, "bumped-up", "AtTarget");
}

/// Each new Pod's readiness gate stays shut, so neither disruption ends.
fn mid_disruption(scope: &Scope) {
    scope.open_gate(&start(scope, gated(deployment("mid-rollout", 1, "apply.method: recreate")))[0]);
    recommend(scope, "mid-rollout", "cpu: 10m");
    await_two_running(scope, "mid-rollout");

    let pods = start(scope, gated(deployment("mid-eviction", 2, "apply.method: recreate")));
    pods.iter().for_each(|pod| scope.open_gate(pod));
    recommend(scope, "mid-eviction", "cpu: 10m");
    await_true(|| scope.await_pods("mid-eviction", 2).iter().any(|pod| crate::cpu(pod) == "10m"));
    await_two_running(scope, "mid-eviction");
}

fn await_two_running(scope: &Scope, app: &str) {
    await_true(|| scope.await_pods(app, 2).iter().all(|pod| pod["status"]["phase"] == "Running"));
}

fn patched(scope: &Scope) {
    const METHOD: &str = "apply.method: PatchImmediateRollout";
    // Kubernetes defaults the memory request, so what the owner wrote differs from what Pods have.
    let defaulted = container("app", "{requests: {cpu: 20m}, limits: {memory: 64Mi}}");
    shrink(scope, with_container(deployment("patched", 1, METHOD), defaulted));

    recommend(scope, "overwritten", "cpu: 10m");
    for _ in 0..2 {
        scope.apply(deployment("overwritten", 0, METHOD));
        await_eq(|| crate::cpu(&scope.get("Deployment", "overwritten")["spec"]["template"]), "10m");
    }
    scope.apply(deployment("overwritten", 0, METHOD));
    await_ready_reason(scope, "overwritten", "Overwritten");
}

fn scaled(scope: &Scope) {
    const PRESERVE: &str = "hpa.preserve-horizontal-scale-point: 'true'";
    let hpa = |app: &str, metric: String| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": app});
        let spec = json!({"scaleTargetRef": target, "maxReplicas": 1, "metrics": [yaml(&metric)]});
        json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": app}, "spec": spec})
    };
    let as_written = |mut scaler: Value| {
        scaler["metadata"]["annotations"][AS_WRITTEN] = scaler["spec"].to_string().into();
        scaler
    };
    let target = |percent: u32| format!("target: {{type: Utilization, averageUtilization: {percent}}}");
    scope.apply(as_written(hpa("hpa", format!("{{type: Resource, resource: {{name: cpu, {}}}}}", target(40)))));
    shrink(scope, deployment("hpa", 1, PRESERVE));

    let scaled_object = scope.apply(as_written(yaml(
        "{kind: ScaledObject, metadata: {name: keda}, spec: {scaleTargetRef: {name: keda},
          triggers: [{type: cpu, metricType: Utilization, metadata: {value: '40', containerName: app}}]}}",
    )));
    let sync_hpa = |percent: u32| {
        let metric = format!("{{name: cpu, container: app, {}}}", target(percent));
        let mut owned_hpa = hpa("keda", format!("{{type: ContainerResource, containerResource: {metric}}}"));
        owned_hpa["metadata"]["ownerReferences"] = owned_by(&scaled_object);
        scope.apply(owned_hpa);
    };
    sync_hpa(40);
    start(scope, deployment("keda", 1, PRESERVE));
    recommend(scope, "keda", "cpu: 10m");
    await_states("keda");
    sync_hpa(80);
    await_ready_reason(scope, "keda", "AtTarget");
}

/// snug knows a JVM by its variables, so these containers need not run one.
fn jvms(scope: &Scope) {
    let jvm = |app: &str, options: &str| {
        let mut java = container("app", "{requests: {cpu: 20m, memory: 512Mi}, limits: {memory: 512Mi}}");
        java["env"] = json!([{"name": "_JAVA_OPTIONS", "value": options}]);
        with_container(deployment(app, 1, ""), java)
    };
    let mut recommended = recommendation("Deployment", "jvm", "memory: 256Mi");
    recommended["spec"]["containers"][0]["heap"] = json!({"xms": "32Mi", "xmx": "96Mi"});
    scope.apply(recommended);
    scale_up(scope, jvm("jvm", "-Xms64m -Xmx300m"), "Ready", "AtTarget");
    shrink(scope, jvm("jvm-share", "-XX:MaxRAMPercentage=50"));
}

fn commanded(scope: &Scope) {
    start(scope, without_auto_deploy(deployment("applied", 1, "")));
    recommend(scope, "applied", "cpu: 10m");
    await_ready_reason(scope, "applied", "AutoDeployOff");
    scope.assert_snug("apply deployment/applied --wait --timeout 90s", 0, "done");
    for (command, app) in [("pause", "paused"), ("restore", "restored")] {
        shrink(scope, deployment(app, 1, ""));
        scope.assert_snug(&format!("{command} deployment/{app} --wait --timeout 90s"), 0, "done");
    }
}

fn governed(scope: &Scope) {
    let govern = |app: &str, spec: &str| {
        let mut policy = policy(TENANT, "inplace", spec);
        policy["metadata"]["name"] = app.into();
        policy["spec"]["targetRefs"][0]["name"] = app.into();
        CLUSTER.apply(policy);
    };
    govern(
        "governed",
        "priority: 10, updateResources: [cpu, memory], driftThresholds: {cpu: 5%}, onPolicyRemoval: inplace,
         limitPolicies: {cpu: {keepLimit: true}, memory: {autoHeadroom: '2'}}, recommendationPolicyName: balanced,
         inPlaceFallback: {defaultPolicy: recreate, reasonPolicies: {PodResizePending: hold}}, guard: {watch: 3h},
         resourceStartupBoost: {enabled: true, resourceMultipliers: {cpu: 2}}",
    );
    shrink(scope, without_auto_deploy(deployment("governed", 1, "startup-boost.enabled: 'false'")));

    govern("policy-removed", "onPolicyRemoval: recreate");
    let orphan = gated(without_auto_deploy(deployment("policy-removed", 1, "")));
    scope.open_gate(&start(scope, orphan.clone())[0]);
    shrink(scope, orphan);
    CLUSTER.delete("AutoscalingPolicy", "policy-removed");
    await_two_running(scope, "policy-removed");
}

fn measured(scope: &Scope) {
    let queries = json!({
        "cpuUsage": {"avg": r#"max by (pod, container) (rate(container_cpu_usage_seconds_total{namespace="$NAMESPACE$"}[5m]))"#},
        "memoryUsage": {"max": r#"max by (pod, container) (max_over_time(container_memory_working_set_bytes{namespace="$NAMESPACE$"}[5m]))"#},
    });
    CLUSTER.apply(json!({"kind": "MetricProfile", "metadata": {"name": "measured"}, "spec": {"queries": queries}}));
    let tuning = "evaluationPeriod: 10s, buffer: {cpu: 10%, memory: 16Mi}, limits: {requestMin: {cpu: 25%}}";
    CLUSTER.apply(recommendation_policy("measured", &format!("metricProfile: measured, {tuning}")));
    CLUSTER.apply(yaml("{kind: RecommendationPolicy, metadata: {name: monitored}, spec: {strategyType: kruize, kruize: {mode: monitor, models: [cost], terms: [short]}}}"));
    for app in ["measured", "monitored"] {
        start(scope, without_auto_deploy(deployment(app, 1, &format!("recommendation-policy: {app}"))));
    }
}

/// Creates policies that select nothing, to store the fields that the other policies leave out.
fn unused_policies(_: &Scope) {
    CLUSTER.apply(policy(
        "unused",
        "inplace",
        "targetRefs: [{apiVersion: apps/v1, kind: Deployment, labelSelector: {matchLabels: {tier: none}}}],
         updateSchedule: [{name: nightly, mode: recreate, schedule: '0 22 * * *', duration: 4h, increasesOnly: true}],
         limitPolicies: {cpu: {removeLimit: true}, memory: {multiplier: '1.5'}}, disableRuntimeOptimization: true,
         guard: {soak: 15m, releaseHold: 12h, condition: 'vector(0) > 1'},
         resourceStartupBoost: {enabled: true, updateResources: [cpu], recommendationPolicyName: startup-balanced,
           minBoostDuration: 10s, minReadyDuration: 20s, maxBoostDuration: 5m, limitsOnly: true, onRestart: true,
           maxRestartBoosts: 2}",
    ));
    CLUSTER.apply(recommendation_policy(
        "unused",
        "limits: {requestMax: {cpu: '2'}}, jvm: {recentNonHeapWindow: 1h, heapUsedPercentile: 30,
           minHeapXmsRatioOfMemory: '0.3', minHeapXms: 64Mi, heapBuffer: 10%}",
    ));
}

fn without_node_capacity(scope: &Scope) {
    let settings = "apply.method: inplace, apply.fallback: hold, apply.resize-timeout: 1h";
    ["resize-failed", "mid-resize"].iter().for_each(|app| _ = start(scope, deployment(app, 1, settings)));
    recommend(scope, "resize-failed", "cpu: 3000");
    await_ready_reason(scope, "resize-failed", "PodResizePending");
    let whole_node = CLUSTER.get("Node", "lab")["status"]["allocatable"]["cpu"].take();
    recommend(scope, "mid-resize", &format!("cpu: {whole_node}"));
    await_true(|| scope.await_pod("mid-resize")["status"]["conditions"].to_string().contains("Deferred"));
}
