use serde_json::{Value, json};

use super::set_up;
use crate::support::api::{CLUSTER, api_version};
use crate::support::manifests::{annotated, container, merged, minimal_crd, recommendation, workload, yaml};
use crate::support::process::SNUG;
use crate::support::{await_eq, run};

const TEMPLATE: &str =
    "{requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 200m, memory: 128Mi, ephemeral-storage: 1Gi}}";
const EXPORTED: &str = "{requests: {cpu: 250m, memory: 100Mi}, limits: {memory: 200Mi, ephemeral-storage: 1Gi}}";

fn pod_spec(object: &mut Value) -> &mut Value {
    let path = if object["kind"] == "CronJob" { "/spec/jobTemplate/spec/template/spec" } else { "/spec/template/spec" };
    object.pointer_mut(path).unwrap()
}

/// Builds a workload in which `app` and the sidecar `mesh` each follow a container that has no Recommendation.
fn manifest(kind: &str, resources: &str) -> Value {
    let mut object = annotated(workload(kind, "web"), "containers.cpu.optimization-policy: RemoveLimits");
    pod_spec(&mut object)["containers"] =
        json!([container("proxy", "{requests: {cpu: 5m}}"), container("app", resources)]);
    let mesh = merged(container("mesh", resources), "restartPolicy: Always");
    pod_spec(&mut object)["initContainers"] = json!([container("migrate", "{}"), mesh]);
    if kind == "Rollout" {
        pod_spec(&mut object)["containers"][1]["resources"]["claims"] = json!([{"name": "gpu"}]);
    }
    merged(
        object,
        &format!("{{apiVersion: {}, metadata: {{namespace: exported}}, spec: {{replicas: null}}}}", api_version(kind)),
    )
}

#[test]
fn exported_sizes_pass_through_kustomize_and_kruizes_format_and_come_in_order() {
    CLUSTER.apply(minimal_crd("Rollout", "rollouts"));
    let (scope, _snug) = set_up("exported");
    scope.assert_snug("export", 1, "--sizes recommended");
    let kinds = ["CronJob", "Deployment", "Rollout"];
    for kind in kinds {
        scope.apply(manifest(kind, TEMPLATE));
        let mut both = recommendation(kind, "web", "{cpu: 250m, memory: 100Mi}");
        let app = both["spec"]["containers"][0].take();
        both["spec"]["containers"] = json!([app, merged(app.clone(), "name: mesh")]);
        scope.apply(merged(both, &format!("metadata: {{name: {}}}", kind.to_lowercase())));
    }
    scope.apply(annotated(workload("Deployment", "api"), "auto-deploy: 'false'"));
    scope.apply(recommendation("Deployment", "api", "cpu: 50m"));
    await_eq(|| scope.list("Sizing").iter().filter(|sizing| sizing["status"]["recommended"].is_object()).count(), 4);
    let export = |flags: &[&str]| run(SNUG, &[&["export", "-n", "exported"], flags].concat());

    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| format!("{}/{name}", directory.path().display());
    let built = |uses: &str| {
        let items = kinds.map(|kind| manifest(kind, TEMPLATE));
        std::fs::write(path("base.yaml"), json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())
            .unwrap();
        std::fs::write(path("kustomization.yaml"), format!("resources: [base.yaml]\n{uses}")).unwrap();
        let objects = run("kubectl", &["kustomize", &path("")]);
        let mut objects: Vec<Value> = objects.split("\n---\n").map(yaml).collect();
        objects.sort_by_key(|object| object["kind"].to_string());
        objects
    };
    std::fs::write(path("sizes.yaml"), export(&[])).unwrap();
    assert_eq!(
        built("patches: [{path: sizes.yaml}]"),
        [("CronJob", EXPORTED), ("Deployment", EXPORTED), ("Rollout", TEMPLATE)]
            .map(|(kind, resources)| manifest(kind, resources))
    );
    export(&["--dir", &path("sizes")]);
    let whole = std::fs::read_to_string(path("sizes/kustomization.yaml")).unwrap();
    export(&["deployment/web", "--dir", &path("sizes")]);
    assert_eq!(std::fs::read_to_string(path("sizes/kustomization.yaml")).unwrap(), whole);
    assert_eq!(built("components: [sizes]"), kinds.map(|kind| manifest(kind, EXPORTED)));
    scope.assert_snug(&format!("export --dir {}", path("")), 1, "that snug did not write");

    let csv = export(&["--format=csv", "--sizes=recommended"]);
    let rows: Vec<_> = csv.lines().filter(|row| row.contains(",app,")).take(3).collect();
    assert_eq!(
        rows,
        [
            "exported,CronJob,web,app,250m,100Mi,,200Mi,100m,64Mi,200m,128Mi",
            "exported,Deployment,api,app,50m,64Mi,,128Mi,100m,64Mi,,128Mi",
            "exported,Deployment,web,app,250m,100Mi,,200Mi,100m,64Mi,200m,128Mi",
        ]
    );
    std::fs::write(path("kruize.json"), export(&["deployment/web", "-o", "kruize"])).unwrap();
    let imported = yaml(&run(SNUG, &["import", "kruize", "-f", &path("kruize.json"), "-o", "json"]));
    assert_eq!(
        imported["items"][0]["spec"]["containers"][0],
        yaml("{name: app, requests: {cpu: 250m, memory: 100Mi}, limits: {memory: 200Mi}}")
    );
    CLUSTER.delete("Namespace", "exported");
}
