//! Tests workloads of Knative, Argo, KEDA and other controllers, with minimal CRDs that are installed after snug. The
//! tests create the objects that the real controllers would.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{RELEASE, SMALL, web, with_method};
use crate::node::Tenant;
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{annotated, container, merged, minimal_crd, owned_by, pod_of, recommendation, yaml};
use crate::support::{await_eq, await_true};
use crate::{cpu, name, uids};

fn start(namespace: &str, kinds: &[&str]) -> Tenant {
    LazyLock::force(&RELEASE);
    kinds.iter().for_each(|kind| _ = CLUSTER.apply(minimal_crd(kind, &format!("{}s", kind.to_lowercase()))));
    Tenant::create(namespace)
}

/// Applies an object, and retries because a new CRD takes a moment to be served.
fn create(scope: &Scope, object: Value) -> Value {
    await_true(|| scope.try_apply(object.clone()).is_ok());
    scope.apply(object)
}

fn owned_workload(kind: &str, name: &str, owner: &Value, replicas: usize) -> Value {
    let mut object = web(kind, replicas, SMALL);
    object["metadata"] = json!({"name": name, "ownerReferences": owned_by(owner)});
    object
}

#[track_caller]
fn await_cpu(scope: &Scope, expected: &[&str]) {
    let app = |pod: &Value| pod["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"].clone();
    await_eq(|| scope.ready_pods().iter().map(app).collect::<Vec<_>>(), expected);
}

/// Creates a Revision of the Service as Knative would, and returns the Revision's Deployment.
fn add_revision(scope: &Scope, service: &Value, name: &str) -> Value {
    let configuration = create(
        scope,
        json!({"kind": "Configuration", "metadata": {"name": "web", "ownerReferences": owned_by(service)}}),
    );
    let revision = create(
        scope,
        json!({"kind": "Revision", "metadata": {"name": name, "ownerReferences": owned_by(&configuration)}}),
    );
    let labels = json!({"serving.knative.dev/service": "web", "serving.knative.dev/serviceUID": service["metadata"]["uid"], "serving.knative.dev/revision": name});
    let mut deployment = owned_workload("Deployment", &format!("{name}-deployment"), &revision, 1);
    for place in ["/metadata", "/spec/template/metadata"] {
        deployment.pointer_mut(place).unwrap()["labels"] = labels.clone();
    }
    deployment["spec"]["selector"]["matchLabels"] = labels;
    deployment["spec"]["template"]["spec"]["containers"] =
        json!([container("app", SMALL), container("queue-proxy", "requests: {cpu: 25m}")]);
    scope.apply(deployment)
}

#[test]
fn a_knative_service_keeps_its_size_across_revisions_and_zero_and_is_never_patched() {
    let tenant = start("knative", &["Service", "Configuration", "Revision"]);
    let scope = &tenant.0;
    let service = create(scope, with_method(web("Service", 1, SMALL), "PatchImmediateRollout"));
    let first = add_revision(scope, &service, "web-00001");
    let before = scope.await_ready_pods(1);
    scope.apply(recommendation("Service", "web", "cpu: 20m"));
    await_cpu(scope, &["20m"]);
    assert_eq!(uids(&scope.ready_pods()), uids(&before));
    assert_eq!(scope.get("Deployment", name(&first))["spec"], first["spec"]);
    scope.await_event("Resized");

    scope.patch("Deployment", name(&first), yaml("spec: {replicas: 0}"));
    await_eq(|| scope.get("Sizing", "service-web")["status"]["pods"]["total"].clone(), 0);
    scope.patch("Deployment", name(&first), yaml("spec: {replicas: 1}"));
    add_revision(scope, &service, "web-00002");
    for pod in scope.await_ready_pods(2) {
        let proxy = &pod["spec"]["containers"][1]["resources"];
        assert_eq!((cpu(&pod), proxy), ("20m".into(), &yaml("requests: {cpu: 25m}")));
    }
    assert_eq!(
        (scope.list("Sizing").len(), scope.events("Resized").len()),
        (1, 1),
        "cold starts are sized at admission"
    );

    scope.patch(
        "Service",
        "web",
        yaml("spec: {template: {metadata: {annotations: {autoscaling.knative.dev/maxScale: '9'}}}}"),
    );
    let config = yaml("{kind: ConfigMap, metadata: {name: config-autoscaler}, data: {max-scale-limit: '5'}}");
    Scope::create("knative-serving", false).apply(config);
    await_eq(|| scope.reason("Sizing", "service-web", "KnativeAnnotationsValid"), "InvalidKnativeAnnotation");
    scope.assert_snug("restore ksvc/web --wait --timeout 90s", 0, "Restored");
    await_cpu(scope, &["10m", "10m"]);
}

#[test]
fn a_rollout_with_a_workload_ref_is_resized_and_restarted_through_restart_at() {
    let tenant = start("argo", &["Rollout"]);
    let scope = &tenant.0;
    let base = scope.apply(merged(web("Deployment", 0, SMALL), "{metadata: {name: base}, spec: {selector: {matchLabels: {base: a}}, template: {metadata: {labels: {base: a}}}}}"));
    let workload_ref = "spec: {template: null, workloadRef: {apiVersion: apps/v1, kind: Deployment, name: base}, strategy: {canary: {}}}";
    let rollout = create(scope, merged(with_method(web("Rollout", 2, SMALL), "WebhookImmediateRollout"), workload_ref));
    scope.apply(merged(
        owned_workload("ReplicaSet", "web-6d4b75", &rollout, 2),
        "spec: {template: {metadata: {labels: {rollouts-pod-template-hash: 6d4b75}}}}",
    ));
    let before = scope.await_ready_pods(2);
    scope.apply(recommendation("Rollout", "web", "cpu: 20m"));
    await_cpu(scope, &["20m", "20m"]);
    assert_eq!(uids(&scope.ready_pods()), uids(&before));

    let guaranteed =
        "containers.cpu.optimization-policy: RequestsAndLimits, containers.cpu.limits.limit-request-ratio: '1'";
    scope.patch("Rollout", "web", annotated(annotated(json!({}), guaranteed), &guaranteed.replace("cpu", "memory")));
    scope.apply(recommendation("Rollout", "web", "{cpu: 20m, memory: 16Mi}"));
    let restart_at = || scope.get("Rollout", "web")["spec"]["restartAt"].clone();
    await_true(|| restart_at().is_string());
    before.iter().for_each(|pod| scope.delete("Pod", name(pod)));
    scope.patch("Rollout", "web", json!({"status": {"restartedAt": restart_at()}}));
    scope.await_state("rollout-web", "AtTarget");
    assert!(scope.await_ready_pods(2).iter().all(|pod| pod["status"]["qosClass"] == "Guaranteed"));
    assert_eq!((scope.events("RolledOut").len(), &scope.get("Deployment", "base")["spec"]), (1, &base["spec"]));
}

#[test]
fn kedas_target_moves_on_the_scaled_object_and_goes_back() {
    let tenant = start("keda", &["ScaledObject"]);
    let scope = &tenant.0;
    scope.apply(annotated(web("Deployment", 1, "requests: {cpu: 40m}"), "hpa.preserve-horizontal-scale-point: 'true'"));
    scope.await_ready_pods(1);
    let triggers = "[{type: cron, metadata: {}}, {type: cpu, metricType: Utilization, metadata: {value: '40', containerName: app}}]";
    let scaled = create(
        scope,
        yaml(&format!(
            "{{kind: ScaledObject, metadata: {{name: web}}, spec: {{scaleTargetRef: {{name: web}}, triggers: {triggers}}}}}"
        )),
    );
    let sync_hpa = |percent: u32| {
        let metric =
            format!("{{name: cpu, container: app, target: {{type: Utilization, averageUtilization: {percent}}}}}");
        let spec = yaml(&format!(
            "{{scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}, maxReplicas: 1, metrics: [{{type: ContainerResource, containerResource: {metric}}}]}}"
        ));
        let metadata = json!({"name": "keda-hpa-web", "ownerReferences": owned_by(&scaled)});
        scope.apply(json!({"kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": spec}))
    };
    let hpa = sync_hpa(40);
    scope.apply(recommendation("Deployment", "web", "cpu: 20m"));
    let value = || scope.get("ScaledObject", "web")["spec"]["triggers"][1]["metadata"]["value"].clone();
    await_eq(value, "80");
    scope.await_state("deployment-web", "HPATargetPending");
    assert_eq!(scope.get("HorizontalPodAutoscaler", "keda-hpa-web")["spec"], hpa["spec"]);
    assert_eq!(cpu(&scope.await_pod("web")), "40m");
    sync_hpa(80);
    await_cpu(scope, &["20m"]);

    CLUSTER.patch("Namespace", "keda", yaml("metadata: {labels: {snug.dev/enabled: null}}"));
    await_eq(value, "40");
    assert_eq!(scope.existing("ScaledObject", "web")["metadata"]["annotations"], Value::Null);
}

#[test]
fn any_controller_can_be_named_and_an_operators_template_is_left_alone() {
    let tenant = start("widgets", &["Gadget"]);
    let scope = &tenant.0;
    scope.apply(recommendation("Widget", "web", "cpu: 20m"));
    await_eq(|| scope.reason("Recommendation", "web", "Accepted"), "WorkloadNotFound");
    CLUSTER.apply(minimal_crd("Widget", "widgets"));
    let mut widget = create(
        scope,
        annotated(yaml("{kind: Widget, metadata: {name: web}, spec: {selector: 7}}"), "auto-deploy: 'true'"),
    );
    widget["spec"] = web("Deployment", 1, SMALL)["spec"].take();
    await_eq(|| cpu(&scope.create_pod(&pod_of(&widget), true).unwrap()), "20m");
    let pod = scope.create_pod(&pod_of(&widget), false).unwrap();
    scope.await_state("widget-web", "AtTarget");
    scope.apply(recommendation("Widget", "web", "cpu: 30m"));
    await_cpu(scope, &["30m"]);
    scope.assert_snug("restore widget/web --wait --timeout 90s", 0, "Restored");
    await_cpu(scope, &["10m"]);
    scope.delete("Pod", name(&pod));

    // snug has no permission to read Gadgets, and needs none to size a StatefulSet that a Gadget owns.
    let gadget = create(scope, yaml("{kind: Gadget, metadata: {name: operator}}"));
    let operated = annotated(
        owned_workload("StatefulSet", "db", &gadget, 1),
        "auto-deploy: 'true', apply.method: PatchImmediateRollout",
    );
    let operated = scope.apply(operated);
    scope.apply(recommendation("Gadget", "operator", "cpu: 40m"));
    await_cpu(scope, &["40m"]);
    assert_eq!(scope.get("StatefulSet", "db")["spec"], operated["spec"]);
    scope.apply(recommendation("Gadget", "lone", "cpu: 40m"));
    await_true(|| {
        scope.get("Recommendation", "lone")["status"]
            .to_string()
            .contains("add gadgets.example.com to the chart's otherKinds")
    });
}
