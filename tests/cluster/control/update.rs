//! Edits a checkout with `snug export --update`, and renders it with Helm and Kustomize before and after.

use std::fs::{self, read_to_string};
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::set_up;
use crate::support::api::CLUSTER;
use crate::support::manifests::{recommendation, workload, yaml};
use crate::support::{await_eq, run};

const WEB: &str = "# The shop's front.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      initContainers:
      - {name: migrate, image: lab/busybox:1}
      containers:
      - name: app
        image: lab/busybox:1
        resources:
          requests:
            memory: \"1Gi\"   # for the cache
            cpu: 1
";
const PATCH: &str = "resources: [base/api.yaml, web.yaml]
namespace: updated
patches:
- patch: |-
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: api}
    spec:
      template:
        spec:
          containers:
          - name: app
            resources: {requests: {cpu: 1, memory: '1Gi'}}
";
const VALUES: &str =
    "# Production.\r\nresources:  # snug: updated/deployment/chart/app\r\n  requests:\r\n    cpu: 1\r\n";
const APPLICATION: &str = "apiVersion: argoproj.io/v1alpha1
kind: Application
spec:
  source:
    helm:
      values: |
        resources: {}  # snug: updated/deployment/argo/app
";

fn template(name: &str, resources: &str) -> String {
    let (before, _) = WEB.split_once("        resources:").unwrap();
    format!("{}{resources}", before.replace("web", name))
}

#[test]
fn a_checkout_is_edited_in_place_and_renders_with_nothing_but_new_sizes() {
    let (scope, _snug) = set_up("updated");
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| format!("{}/{name}", directory.path().display());
    let of_values = "        resources:\n          {{- toYaml .Values.resources | nindent 10 }}\n";
    for (name, text) in [
        ("web.yaml", WEB),
        ("base/api.yaml", &template("api", "")),
        ("kustomization.yaml", PATCH),
        ("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
        ("chart/values.yaml", "resources: {requests: {cpu: 1, memory: 1Gi}}"),
        ("chart/templates/app.yaml", &template("'{{ .Release.Name }}'", of_values)),
        ("production.yaml", VALUES),
        ("application.yaml", APPLICATION),
    ] {
        fs::create_dir_all(path(name).rsplit_once('/').unwrap().0).unwrap();
        fs::write(path(name), text).unwrap();
    }
    fs::set_permissions(path("web.yaml"), fs::Permissions::from_mode(0o640)).unwrap();
    let rendered = || {
        let of_argo =
            yaml(&read_to_string(path("application.yaml")).unwrap())["spec"]["source"]["helm"]["values"].take();
        let of_argo = format!("resources={}", yaml(of_argo.as_str().unwrap())["resources"]);
        let texts = [
            run("kubectl", &["kustomize", &path("")]),
            run("helm", &["template", "chart", &path("chart"), "-f", &path("production.yaml")]),
            run("helm", &["template", "argo", &path("chart"), "--set-json", &of_argo]),
        ];
        texts.iter().flat_map(|text| text.split("\n---\n")).map(yaml).collect::<Vec<Value>>()
    };
    let mut expected = rendered();
    for object in expected.iter().cloned().chain([workload("Deployment", "elsewhere")]) {
        let name = scope.apply(object)["metadata"]["name"].take();
        scope.apply(recommendation("Deployment", name.as_str().unwrap(), "{cpu: 250m, memory: 200Mi}"));
    }
    await_eq(|| scope.list("Sizing").iter().filter(|sizing| sizing["status"]["recommended"].is_object()).count(), 5);

    let update = format!("export --update {}", path(""));
    scope.assert_snug(&format!("{update} --check"), 1, "This changes the size of 4 containers");
    assert_eq!(rendered(), expected);
    let (code, description) = scope.snug(&update);
    assert!(code == 0 && description.contains("it frees 3 cores and 3.22 GiB"), "{description}");
    assert!(description.contains("## No place found") && description.contains("- updated/deployment/elsewhere/app"));
    for object in &mut expected {
        object["spec"]["template"]["spec"]["containers"][0]["resources"] = yaml("requests: {cpu: 250m, memory: 200Mi}");
    }
    assert_eq!(rendered(), expected);
    let texts = ["web.yaml", "kustomization.yaml", "production.yaml"].map(|name| read_to_string(path(name)).unwrap());
    let edited = [WEB, PATCH, VALUES].map(|text| text.replace("cpu: 1", "cpu: 250m").replace("1Gi", "200Mi"));
    assert_eq!(texts, [edited[0].clone(), edited[1].clone(), format!("{}    memory: 200Mi\r\n", edited[2])]);
    assert_eq!(fs::metadata(path("web.yaml")).unwrap().permissions().mode() & 0o777, 0o640);
    scope.assert_snug(&format!("{update} --check"), 0, "No size needs to change");
    CLUSTER.delete("Namespace", "updated");
}
