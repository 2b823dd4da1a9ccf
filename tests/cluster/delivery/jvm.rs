use serde_json::{Value, json};

use super::{RELEASE, Scene, web};
use crate::support::api::CLUSTER;
use crate::support::manifests::{container, merged, policy, recommendation, yaml};
use crate::support::{await_eq, await_true, run};
use crate::{name, uids};

/// Each container's name and the way it sets its heap. Every JVM is also given `-Dkept=yes`, which must survive.
const WAYS: [(&str, &str); 10] = [
    ("defaults", "command: [java, -Dkept=yes, Heap]"),
    ("share", "command: [java, -XX:MaxRAMPercentage=75, -XX:InitialRAMPercentage=25, -Dkept=yes, Heap]"),
    (
        "flags",
        "args: [-Xmx1m], command: [java, -Xms200m, -Xmx300m, -Dkept=yes, Heap], env: [{name: JAVA_TOOL_OPTIONS, value: -Xmx90m}]",
    ),
    ("tool", "env: [{name: JAVA_TOOL_OPTIONS, value: -Xmx300m -Dkept=yes}]"),
    (
        "launcher",
        "env: [{name: JDK_JAVA_OPTIONS, value: -Xmx300m -Dkept=yes}, {name: JAVA_TOOL_OPTIONS, value: -Xmx90m}]",
    ),
    ("strongest", "command: [java, -Xmx90m, Heap], env: [{name: _JAVA_OPTIONS, value: -Xmx300m -Dkept=yes}]"),
    ("shell", "command: [sh, -c, 'exec java $JAVA_OPTS Heap'], env: [{name: JAVA_OPTS, value: -Xmx300m -Dkept=yes}]"),
    ("script", "command: [/start.sh, Heap]"),
    ("imported", "envFrom: [{configMapRef: {name: options}}]"),
    ("referred", "env: [{name: _JAVA_OPTIONS, valueFrom: {configMapKeyRef: {name: options, key: _JAVA_OPTIONS}}}]"),
];
/// snug can read the heaps of this many leading entries of [`WAYS`], and can also set the heap of the next entry.
const READABLE: usize = 7;

/// Waits for the line in which the JVM logs its own heap settings, and returns it.
fn reported(scene: &Scene, pod: &Value, container: &str) -> String {
    let line = || {
        let log = run("kubectl", &["logs", "--namespace", &scene.scope().0, name(pod), container]);
        log.lines().find_map(|line| line.strip_prefix("heap ")).map(String::from)
    };
    await_true(|| line().is_some());
    line().unwrap()
}

#[test]
fn a_real_jvm_has_the_heap_that_snug_reads_and_after_a_drift_the_one_that_it_sets() {
    std::sync::LazyLock::force(&RELEASE);
    run("tests/lab/java-image", &[]);
    let options =
        yaml("{kind: ConfigMap, metadata: {name: options}, data: {_JAVA_OPTIONS: -Xms64m -Xmx300m -Dkept=yes}}");
    crate::support::api::Scope::create("jvm", true).apply(options);
    let mut jvms = web("Deployment", 1, "{}");
    let sized = |name| container(name, "{requests: {cpu: 10m, memory: 512Mi}, limits: {memory: 512Mi}}");
    jvms["spec"]["template"]["spec"]["containers"] =
        json!(WAYS.map(|(name, way)| merged(sized(name), &format!("{{image: 'lab/java:1', {way}}}"))));
    let spec = |fallback: &str| {
        format!(
            "limitPolicies: {{memory: {{keepRatio: true}}}}, inPlaceFallback: {{reasonPolicies: {{JVMHeapDrift: {fallback}}}}}"
        )
    };
    let scene = Scene::under_policy("jvm", jvms, "inplace", &spec("hold"));
    let (scope, baselines) = (scene.scope(), scene.sizing()["status"]["jvmHeapBaselines"].clone());
    for (way, _) in &WAYS[..READABLE] {
        let [xms, xmx] = ["xms", "xmx"].map(|size| baselines[way][size].as_str().unwrap());
        assert_eq!(reported(&scene, &scene.before[0], way), format!("{xms} {xmx} yes"), "{way}");
    }
    assert_eq!(baselines.as_object().unwrap().len(), READABLE);
    for why in ["the script /start.sh may set it", "a variable from envFrom may set it", "from valueFrom, may set it"] {
        scope.assert_snug("explain -v deployment/web", 0, why);
    }

    let mut recommended = recommendation("Deployment", "web", "{}");
    recommended["spec"]["containers"] = json!(WAYS.map(
        |(name, _)| json!({"name": name, "requests": {"memory": "256Mi"}, "heap": {"xms": "32Mi", "xmx": "96Mi"}})
    ));
    scope.apply(recommended);
    scene.await_state("JVMHeapDrift");
    let limits = |pod: &Value| -> Vec<Value> {
        pod["spec"]["containers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["resources"]["limits"]["memory"].clone())
            .collect()
    };
    let held = scope.await_pod("web");
    assert_eq!((&held["metadata"]["uid"], limits(&held)), (uids(&scene.before)[0], limits(&scene.before[0])));

    scene.staying_up(|| {
        CLUSTER.apply(policy("jvm", "inplace", &spec("recreate")));
        scene.await_state("AtTarget");
    });
    let pod = scope.await_ready_pods(1).remove(0);
    for (index, (way, _)) in WAYS.into_iter().enumerate() {
        let expected = if index <= READABLE { ("32Mi 96Mi yes", "256Mi") } else { ("64Mi 300Mi yes", "512Mi") };
        assert_eq!((&*reported(&scene, &pod, way), limits(&pod)[index].as_str().unwrap()), expected, "{way}");
    }
    await_eq(|| scope.events("JVMHeapNotSet").len(), 2);
}
