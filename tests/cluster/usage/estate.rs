use serde_json::{Value, json};

use super::RECOMMENDATION_TIMEOUT;
use crate::control::injector;
use crate::node::{CHART, Release, Tenant};
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{annotated, container, merged, recommendation, workload, yaml};
use crate::support::{await_eq, await_true, await_within, run};
use crate::{cpu, is_near, name, resources, uids};

const SETTINGS: &str = "group-by: task, node-class-label: pool, injected-containers: 'true', pod-level-requests: 'true', \
                        runtime-ceilings: 'true', auto-deploy: 'true'";

/// Builds a Job whose container is named after it, as `kubectl create job` does.
fn job(name: &str, task: &str, resources: &str, script: &str) -> Value {
    let mut step = container(name, resources);
    step["command"] = json!(["sh", "-c", script]);
    let metadata = json!({"labels": {"task": task, "app": name}});
    let spec = json!({"containers": [step], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0});
    json!({"kind": "Job", "metadata": {"name": name}, "spec": {"template": {"metadata": metadata, "spec": spec}}})
}

fn build(run: u32) -> Value {
    let script = "head -c 30m /dev/zero > /dev/shm/held; sleep 60";
    job(&format!("build-{run}"), "Nightly_Build", "requests: {cpu: 30m, memory: 200Mi}", script)
}

/// Applies a Deployment with these fields in its Pod spec, and a Recommendation for it.
fn deploy(scope: &Scope, name: &str, fields: &str, recommended: &str) -> Value {
    let mut advice = recommendation("Deployment", name, "{}");
    advice["spec"]["containers"] = yaml(recommended);
    scope.apply(advice);
    scope.apply(merged(workload("Deployment", name), &format!("spec: {{template: {{spec: {{{fields}}}}}}}")));
    scope.await_state(&format!("deployment-{name}"), "AtTarget");
    scope.await_pod(name)
}

fn logged_ceilings(scope: &Scope, app: &str) -> Vec<f64> {
    let line = || {
        let log = run("kubectl", &["logs", "--namespace", &scope.0, "--selector", &format!("app={app}")]);
        log.lines().find_map(|line| line.strip_prefix("ceilings ")).map(String::from)
    };
    await_true(|| line().is_some());
    line().unwrap().split(' ').map(|number| number.parse().unwrap()).collect()
}

fn covered(scope: &Scope) -> f64 {
    let coverage = &yaml(&scope.snug("status -o json").1)["coverage"][0];
    let share = |resource: &str| {
        coverage["covered"][resource].as_f64().unwrap() / coverage["requested"][resource].as_f64().unwrap()
    };
    share("cpu").min(share("memory"))
}

#[test]
fn runs_node_classes_sidecars_pinned_pods_and_runtimes_in_one_namespace_are_all_covered() {
    let _release = Release::install(CHART, &["replicas=1", "splitRoles=true", "kubeletInsecureTLS=true"]);
    run("tests/lab/runtime-image", &[]);
    let tenant = Tenant::create("estate");
    let scope = &tenant.0;
    let node = CLUSTER.list("Node").remove(0);
    CLUSTER.patch("Node", name(&node), yaml("metadata: {labels: {pool: large}}"));

    // With no setting, snug says what it leaves out.
    let proxy = merged(container("proxy", "requests: {cpu: 100m, memory: 200Mi}"), "restartPolicy: Always");
    let injector =
        injector::start(scope, json!({"op": "add", "path": "/spec/initContainers", "value": [proxy]}), "Never");
    scope.apply(workload("Deployment", "meshed"));
    await_true(|| {
        scope.await_pod("meshed")["spec"]["initContainers"].is_array() || {
            scope.delete("Pod", name(&scope.await_pod("meshed")));
            false
        }
    });
    let meshed = tenant.await_running("meshed");
    drop(injector);
    CLUSTER.delete("MutatingWebhookConfiguration", "z-injector");
    scope.apply(job("stray", "Nightly_Build", "requests: {cpu: 100m, memory: 200Mi}", "sleep 999"));
    tenant.await_running("stray");
    scope.assert_snug(
        "status",
        0,
        "go to injected sidecars, as in deployment/meshed; set snug.dev/injected-containers=true",
    );
    scope.assert_snug(
        "status",
        0,
        "go to Pods with no lasting owner, as in job/stray; annotate the namespace with snug.dev/group-by=",
    );
    assert!(covered(scope) < 0.5 && scope.snug("doctor").1.contains("snug covers"));
    run("kubectl", &["delete", "job", "stray", "--namespace", &scope.0, "--cascade=foreground"]);

    CLUSTER.patch("Namespace", &scope.0, annotated(json!({}), SETTINGS));
    (1..=10).for_each(|run| _ = scope.apply(build(run)));
    let hungry = "dd if=/dev/zero of=/dev/null bs=80M count=1 || { sleep 1; exit 137; }";
    scope.apply(job("hungry", "hungry", "{requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 32Mi}}", hungry));

    scope.apply(workload("DaemonSet", "agent"));
    let agent = tenant.await_running("agent");
    let classes = "spec: {nodeClasses: [{value: large, containers: [{name: app, requests: {cpu: 40m}}]}]}";
    scope.apply(merged(recommendation("DaemonSet", "agent", "cpu: 20m"), classes));
    await_eq(
        || scope.get("Pod", name(&agent))["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"].clone(),
        "40m",
    );
    scope.assert_snug("explain -v daemonset/agent@large", 0, "40m");

    let init = merged(container("migrate", "requests: {cpu: 500m}"), "command: ['true']");
    let sizes = "[{name: app, requests: {cpu: 20m}}, {name: migrate, requests: {cpu: 10m}}]";
    let migrating = deploy(scope, "migrating", &format!("initContainers: [{init}]"), sizes);
    assert_eq!(migrating["spec"]["initContainers"][0]["resources"]["requests"]["cpu"], "10m");
    let pod_level = "resources: {requests: {cpu: 400m, memory: 100Mi}, limits: {memory: 256Mi}}";
    let pooled = deploy(scope, "pooled", pod_level, "[{name: app, requests: {cpu: 20m, memory: 32Mi}}]");
    assert_eq!(pooled["spec"]["resources"]["requests"], json!({"cpu": "20m", "memory": "32Mi"}));

    let runtime = |fields: &str| {
        let app = container("app", "{requests: {cpu: 400m, memory: 800Mi}, limits: {cpu: 400m, memory: 800Mi}}");
        format!("containers: [{}]", merged(app, &format!("{{image: 'lab/runtimes:1', {fields}}}")))
    };
    let halved = "[{name: app, requests: {cpu: 200m, memory: 400Mi}}]";
    deploy(scope, "go", &runtime("env: [{name: GOMEMLIMIT, value: 720MiB}, {name: GOMAXPROCS, value: '6'}]"), halved);
    deploy(
        scope,
        "node",
        &runtime("command: [node, --max-old-space-size=600, --max-semi-space-size=1, /ceilings.js]"),
        halved,
    );
    ["go", "node"].iter().for_each(|app| _ = tenant.await_running(app));
    assert_eq!(logged_ceilings(scope, "go"), [360.0, 3.0]);
    // V8's limit has its young generation on top.
    assert!((300.0..310.0).contains(&logged_ceilings(scope, "node")[0]), "{:?}", logged_ceilings(scope, "node"));

    await_within(RECOMMENDATION_TIMEOUT, || scope.get("Job", "hungry")["status"]["succeeded"].clone(), 1);
    assert!(scope.get("Job", "hungry")["status"]["failed"].as_u64() >= Some(1));

    let group =
        || scope.list("Sizing").into_iter().find(|one| one["spec"]["targetRef"]["name"] == "Nightly_Build").unwrap();
    await_within(RECOMMENDATION_TIMEOUT, || group()["status"]["target"]["computed"].clone(), true);
    let ended: Vec<Value> = scope.list("Pod").into_iter().filter(|pod| name(pod).starts_with("build-")).collect();
    assert!(ended.len() == 10 && ended.iter().all(|pod| pod["status"]["phase"] == "Succeeded" && cpu(pod) == "30m"));
    // The webhook is another process, with a watch of its own.
    await_true(|| {
        let template = &build(11)["spec"]["template"];
        let pod = json!({"metadata": merged(template["metadata"].clone(), "name: build-11"), "spec": template["spec"]});
        resources(&scope.create_pod(&merged(pod, "{apiVersion: v1, kind: Pod}"), true).unwrap())["requests"]["memory"]
            != "200Mi"
    });
    scope.apply(build(11));
    let eleventh = resources(&tenant.await_running("build-11"))["requests"].clone();
    assert!(is_near(&merged(eleventh.clone(), "cpu: 10m"), [10.0, 31.0 * 1.2], 0.15), "{eleventh}");
    let of_runs = |kind: &str| scope.list(kind).iter().filter(|one| name(one).contains("build")).count();
    await_eq(|| ["Sizing", "Recommendation", "UsageHistory"].map(of_runs), [1; 3]);

    let computed = || scope.get("Recommendation", "snug-deployment-meshed")["spec"]["containers"][1]["name"].clone();
    await_within(RECOMMENDATION_TIMEOUT, computed, "proxy");
    scope.assert_snug("apply deployment/meshed --wait", 0, "");
    let resized = scope.await_pod("meshed");
    assert_eq!(uids(std::slice::from_ref(&resized)), uids(&[meshed]));
    assert_ne!(resized["status"]["initContainerStatuses"][0]["resources"]["requests"]["memory"], "200Mi");

    assert!(covered(scope) > 0.95, "{}", scope.snug("status").1);
    assert_eq!(scope.events("Evicted"), [""; 0]);
    scope.assert_snug("pause group/Nightly_Build --wait", 0, "paused");
    scope.assert_snug("export --format csv", 0, "DaemonSet,agent@large,app,40m");
    scope.delete("Sizing", "group-hungry");
    await_true(|| scope.list("UsageHistory").iter().all(|one| name(one) != "group-hungry"));
}
