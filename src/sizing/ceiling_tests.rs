//! Ceilings that a container declares, and whole cores.

use serde_json::Value;

use crate::fixtures::{
    Cluster, annotated, intermediate_owner, launched, merged, owned_by, pod, recommendation, running, workload, yaml,
};
use crate::index::CachedObject;

const GUARANTEED: &str = "app 4/4 2Gi/2Gi";
const FROM_LIMIT: &str = "valueFrom: {resourceFieldRef: {resource: limits.memory}}";

/// A Deployment with one running Pod. `fields` go into the container, which mounts any volume named `scratch`.
fn cluster(fields: &str, volume: &str, settings: &str, recommended: &str) -> Cluster {
    let complete = |object: Value, path: &str| {
        let volumes = format!("volumes: [{{name: scratch, emptyDir: {{{volume}}}}}]");
        merged(launched(launched(object, fields), "volumeMounts: [{name: scratch}]"), &path.replace("SPEC", &volumes))
    };
    Cluster::with([
        complete(annotated(workload("Deployment", "web", GUARANTEED), settings), "spec: {template: {spec: {SPEC}}}"),
        intermediate_owner("ReplicaSet", "web-1", owned_by("Deployment", "web")),
        complete(running("p", owned_by("ReplicaSet", "web-1"), GUARANTEED), "spec: {nodeName: node, SPEC}"),
        yaml("{kind: Node, metadata: {name: node}, status: {allocatable: {cpu: 7500m}}}"),
        recommendation("Deployment", "web", recommended),
    ])
}

fn env(name: &str, rest: &str) -> String {
    format!("env: [{{name: {name}, {rest}}}]")
}

/// The next Pod's memory limit, and whether the running Pod is resized to it.
fn memory(mut cluster: Cluster) -> (String, bool) {
    let is_resized = !cluster.reconcile("web").pods.is_empty();
    let limit = crate::model::resources::Resource::Memory.limit();
    (limit.show(cluster.status("web").next_pod["app"][limit]), is_resized)
}

#[test]
fn a_limit_stays_above_a_fixed_ceiling_and_waits_for_a_new_pod_under_one_taken_from_it() {
    let heap =
        format!("env: [{{name: LIMIT, {FROM_LIMIT}}}, {{name: NODE_OPTIONS, value: '--max-old-space-size=$(LIMIT)'}}]");
    let cases = [
        (String::new(), "", "400Mi", true),
        (env("GOMEMLIMIT", "value: 1000MiB"), "", "1100Mi", true),
        (env("GOMEMLIMIT", "value: '1048576000'"), "", "1100Mi", true),
        (env("GOMEMLIMIT", "value: 100MiB"), "", "400Mi", true),
        (env("GOMEMLIMIT", "value: 'off'"), "", "400Mi", true),
        (env("GOMEMLIMIT", "value: 8GiB"), "", "2Gi", false),
        (env("GOMEMLIMIT", "valueFrom: {configMapKeyRef: {name: a, key: b}}"), "", "2Gi", false),
        (env("GOMEMLIMIT", FROM_LIMIT), "", "400Mi", false),
        (env("NODE_OPTIONS", "value: '--trace-warnings --max-old-space-size=1000'"), "", "1228Mi", true),
        ("command: [node, --max_old_space_size, '1000', a.js]".into(), "", "1228Mi", true),
        ("command: [sh, -c, 'cd /a && node --max-old-space-size=1000 a.js']".into(), "", "1228Mi", true),
        ("command: [node, a.js]".into(), "", "400Mi", false),
        ("command: [sh, -c, 'GOMEMLIMIT=1000MiB exec /app']".into(), "", "1100Mi", true),
        ("command: [env, GOMEMLIMIT=1000MiB, /app]".into(), "", "1100Mi", true),
        (r#"args: ['export NODE_OPTIONS="--max-old-space-size=1000"; npm start']"#.into(), "", "1228Mi", true),
        ("command: [node, a.js], envFrom: [{}]".into(), "", "2Gi", false),
        ("command: [node, a.js], envFrom: [{prefix: APP_}]".into(), "", "400Mi", false),
        (heap, "", "400Mi", false),
        (env("DOTNET_GCHeapHardLimit", "value: '0x3E800000'"), "", "1228Mi", true),
        (env("DOTNET_GCHeapHardLimitPercent", "value: 4B"), "", "400Mi", false),
        (env("BPL_JVM_THREAD_COUNT", "value: '50'"), "", "608Mi", false),
        (String::new(), "medium: Memory, sizeLimit: 512Mi", "912Mi", true),
        (env("GOMEMLIMIT", "value: 1000MiB"), "medium: Memory, sizeLimit: 512Mi", "1612Mi", true),
        (String::new(), "medium: Memory", "400Mi", false),
        (String::new(), "sizeLimit: 512Mi", "400Mi", true),
    ];
    for (fields, volume, limit, is_resized) in cases {
        let mut cluster = cluster(&fields, volume, "", "app -/- 400Mi/-");
        let status = cluster.status("web");
        let is_explained = status.reasons.iter().any(|note| note.reason == "RuntimeCeiling")
            || cluster.ready("web") == "RuntimeCeiling";
        assert_eq!(is_explained, limit != "400Mi" || !is_resized, "{fields} {volume}");
        assert_eq!(memory(cluster), (limit.into(), is_resized), "{fields} {volume}");
    }
}

#[test]
fn a_limit_that_the_user_states_outranks_a_ceiling() {
    for fields in [env("GOMEMLIMIT", "value: 1000MiB"), env("GOMEMLIMIT", FROM_LIMIT)] {
        assert_eq!(memory(cluster(&fields, "", "", "app -/- 400Mi/400Mi")), ("400Mi".into(), true));
        let bounded = cluster(&fields, "", "containers.memory.limits.max: 400Mi", "app -/- 400Mi/-");
        assert_eq!(memory(bounded), ("400Mi".into(), true));
    }

    let mut computed = cluster(&env("GOMEMLIMIT", "value: 1000MiB"), "", "", "app -/- 400Mi/-");
    computed.record("web", CachedObject::Recommendation(None));
    let mut own =
        merged(recommendation("Deployment", "web", "app -/- 400Mi/400Mi"), "metadata: {name: snug-deployment-web}");
    own["metadata"]["ownerReferences"] = owned_by("Deployment", "web");
    computed.apply(own);
    computed.ask("web");
    assert_eq!(memory(computed).0, "1100Mi");
}

#[test]
fn a_ceiling_keeps_a_pod_guaranteed_under_keep_ratio() {
    let settings = "containers.memory.optimization-policy: KeepRatio";
    let mut cluster = cluster(&env("GOMEMLIMIT", "value: 1000MiB"), "", settings, "app -/- 400Mi/-");
    assert_eq!(cluster.status("web").next_pod, pod("app 4/4 1100Mi/1100Mi").sizes());
}

#[test]
fn a_container_with_pinned_cores_keeps_whole_ones() {
    let cases = [
        ("auto", false, "2350m", "2350m"),
        ("auto", true, "2350m", "3"),
        ("auto", true, "100m", "1"),
        ("auto", true, "9", "7"),
        ("false", true, "2350m", "2350m"),
        ("true", false, "2350m", "3"),
    ];
    for (setting, is_pinning, recommended, cores) in cases {
        let mut cluster =
            cluster("", "", &format!("cpu.whole-cores: '{setting}'"), &format!("app {recommended}/- -/-"));
        cluster.record("node", CachedObject::PinsCores(is_pinning));
        let expected = pod(&format!("app {cores}/{cores} 2Gi/2Gi")).sizes();
        assert_eq!(cluster.status("web").next_pod, expected, "{setting} {is_pinning} {recommended}");
    }
}

#[test]
fn a_kubelets_refusal_shows_that_cores_are_pinned_and_that_is_remembered() {
    let mut cluster = cluster("", "", "", "app 2350m/- -/-");
    let message = r#"Resize is infeasible for Guaranteed Pods alongside CPU Manager policy "static""#;
    let refusal = format!(
        "status: {{conditions: [{{type: PodResizePending, status: 'True', reason: Infeasible, message: '{message}'}}]}}"
    );
    cluster.apply(merged(running("p", owned_by("ReplicaSet", "web-1"), GUARANTEED), &refusal));
    assert_eq!(cluster.status("web").next_pod, pod("app 3/3 2Gi/2Gi").sizes());
    cluster.record("p", CachedObject::Pod(None));
    assert_eq!(cluster.status("web").next_pod, pod("app 3/3 2Gi/2Gi").sizes());
}

#[test]
fn requests_that_kept_limits_cap_leave_a_pod_burstable() {
    let kept = "containers.cpu.optimization-policy: RequestsOnly, containers.memory.optimization-policy: RequestsOnly";
    let web = annotated(workload("Deployment", "web", "app 40m/80m 50Mi/100Mi"), kept);
    let mut cluster = Cluster::with([web, recommendation("Deployment", "web", "app 150m/- 300Mi/-")]);
    assert_eq!(cluster.status("web").next_pod, pod("app 79m/80m 100Mi/100Mi").sizes());
}
