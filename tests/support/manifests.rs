//! Builds Kubernetes objects for tests to apply.

use serde_json::{Value, json};

use super::api::api_version;

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub fn merged(mut object: Value, patch: &str) -> Value {
    json_patch::merge(&mut object, &yaml(patch));
    object
}

pub fn container(name: &str, resources: &str) -> Value {
    json!({"name": name, "image": "lab/busybox:1", "resources": yaml(resources)})
}

/// Builds a workload with auto-deploy on, no canary, and one container, `app`, that requests 100m and 64Mi with a
/// memory limit of 128Mi.
pub fn workload(kind: &str, name: &str) -> Value {
    let app = container("app", "{requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 128Mi}}");
    let restart = if kind.ends_with("Job") { "Never" } else { "Always" };
    let template = json!({
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [app], "restartPolicy": restart, "terminationGracePeriodSeconds": 0},
    });
    let spec = match kind {
        "Job" => json!({"template": template}),
        "CronJob" => json!({"schedule": "* * * * *", "jobTemplate": {"spec": {"template": template}}}),
        _ => json!({"selector": {"matchLabels": {"app": name}}, "template": template}),
    };
    json!({"kind": kind, "metadata": {"name": name, "annotations": {"snug.dev/auto-deploy": "true", "snug.dev/guard.soak": "0s"}}, "spec": spec})
}

/// Builds a Recommendation for the container `app`, named after its workload.
pub fn recommendation(kind: &str, name: &str, requests: &str) -> Value {
    json!({
        "kind": "Recommendation",
        "metadata": {"name": name},
        "spec": {
            "targetRef": {"apiVersion": api_version(kind), "kind": kind, "name": name},
            "containers": [{"name": "app", "requests": yaml(requests)}],
        },
    })
}

/// Builds a Pod as the stored `owner` would create it.
pub fn pod_of(owner: &Value) -> Value {
    let template = &owner["spec"]["template"];
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "pod-", "labels": template["metadata"]["labels"], "ownerReferences": owned_by(owner)},
        "spec": template["spec"],
    })
}

/// Builds the owner references of an object that the stored `owner` controls.
pub fn owned_by(owner: &Value) -> Value {
    let (version, kind, metadata) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]);
    json!([{"apiVersion": version, "kind": kind, "name": metadata["name"], "uid": metadata["uid"], "controller": true}])
}

pub fn review(namespace: &str, pod: &Value) -> Value {
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "705ab4f5-6393-11e8-b7cc-42010a800002",
            "kind": {"group": "", "version": "v1", "kind": "Pod"},
            "resource": {"group": "", "version": "v1", "resource": "pods"},
            "namespace": namespace,
            "operation": "CREATE",
            "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller", "groups": ["system:authenticated"]},
            "object": pod,
            "oldObject": null,
            "dryRun": false,
        },
    })
}

/// Adds snug's annotations. `settings` is the inside of a YAML map, whose keys lack the `snug.dev/` prefix.
pub fn annotated(mut object: Value, settings: &str) -> Value {
    for (key, value) in yaml(&format!("{{{settings}}}")).as_object().unwrap() {
        object["metadata"]["annotations"][format!("snug.dev/{key}")] = value.clone();
    }
    object
}

/// Builds an AutoscalingPolicy for every Deployment in a namespace, named after that namespace. `spec` is the inside of
/// a YAML map.
pub fn policy(namespace: &str, mode: &str, spec: &str) -> Value {
    let targets = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "namespace": namespace}]);
    let schedule = json!([{"name": "always", "mode": mode}]);
    let policy = json!({"kind": "AutoscalingPolicy", "metadata": {"name": namespace}, "spec": {"targetRefs": targets, "updateSchedule": schedule}});
    merged(policy, &format!("spec: {{{spec}}}"))
}

/// Builds a container that is OOM-killed at start unless its limit is above 100Mi. If it survives, it becomes ready.
pub fn hungry_container(resources: &str) -> Value {
    // The script's `sleep 1` lets the container runtime notice the OOM kill before the container exits.
    let script = "dd if=/dev/zero of=/dev/null bs=100M count=1 || { sleep 1; exit 137; }; touch /fed; trap exit TERM; sleep 9999 & wait";
    let mut container = container("app", resources);
    container["command"] = json!(["sh", "-c", script]);
    merged(container, "readinessProbe: {exec: {command: [ls, /fed]}, periodSeconds: 1, timeoutSeconds: 20}")
}

/// Adds a readiness gate, so that the workload's Pods become ready only when the condition `snug.dev/test` is set.
pub fn gated(workload: Value) -> Value {
    merged(workload, "spec: {template: {spec: {readinessGates: [{conditionType: snug.dev/test}]}}}")
}

/// Builds a CRD that accepts any fields, to stand in for another project's kind.
pub fn minimal_crd(kind: &str, plural: &str) -> Value {
    let (group, version) = api_version(kind).split_once('/').unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, a test"}},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    })
}

/// Builds a RecommendationPolicy that recommends the last hour's peak with no buffer, and is evaluated every second.
/// `spec` is the inside of a YAML map.
pub fn recommendation_policy(name: &str, spec: &str) -> Value {
    let peak = "{strategyType: percentile, strategyPercentile: {cpu: 100, memory: 100}, historyWindowDuration: {cpu: 1h, memory: 1h}, evaluationPeriod: 1s}";
    merged(
        json!({"kind": "RecommendationPolicy", "metadata": {"name": name}, "spec": yaml(peak)}),
        &format!("spec: {{{spec}}}"),
    )
}
