//! Tests that Helm 4, which applies server-side and does not force, keeps working beside snug.

use std::fs::{create_dir_all, write};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::horizontal::{hpa, target};
use super::{WITHOUT_RECOMMENDER, add_node, with_kubelet};
use crate::support::api::{CLUSTER, Scope, api_version};
use crate::support::manifests::{annotated, merged, recommendation, workload};
use crate::support::process::Snug;
use crate::support::{await_eq, await_true, run};

fn chart(rest: &str, objects: &[Value]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    create_dir_all(directory.path().join("templates")).unwrap();
    write(directory.path().join("Chart.yaml"), format!("apiVersion: v2\nname: shop\nversion: 1.0.0\n{rest}")).unwrap();
    for (index, mut object) in objects.iter().cloned().enumerate() {
        object["apiVersion"] = api_version(object["kind"].as_str().unwrap()).into();
        write(directory.path().join(format!("templates/{index}.yaml")), object.to_string()).unwrap();
    }
    directory
}

fn helm(command: &str, chart: &TempDir, flags: &str) -> String {
    let args = command.split(' ').chain(["shop", chart.path().to_str().unwrap()]).chain(flags.split_whitespace());
    run("helm", &args.collect::<Vec<_>>())
}

#[test]
fn a_users_upgrade_succeeds_after_snug_has_moved_a_target_patched_a_template_and_restarted_a_workload() {
    add_node();
    let (scope, _snug) = (Scope::create("helmed", true), Snug::start("helmed-snug", &[WITHOUT_RECOMMENDER]));
    let stamped = "spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: never}}}}";
    let objects = [
        annotated(workload("Deployment", "web"), "hpa.preserve-horizontal-scale-point: 'true'"),
        hpa(),
        annotated(workload("Deployment", "patched"), "apply.method: PatchImmediateRollout"),
        annotated(merged(workload("Deployment", "rolled"), stamped), "apply.method: recreate"),
    ];
    let shop = chart("", &objects);
    helm("install", &shop, "-n helmed");
    let template = |name: &str| scope.get("Deployment", name)["spec"]["template"].clone();
    let patched_cpu = || template("patched")["spec"]["containers"][0]["resources"]["requests"]["cpu"].clone();
    let is_snugs = |object: &Value| {
        object["metadata"]["managedFields"].as_array().unwrap().iter().any(|entry| entry["manager"] == "snug")
    };
    with_kubelet(&scope, || {
        scope.await_ready_pods(3);
        for (name, cpu) in [("web", "cpu: 50m"), ("patched", "cpu: 200m"), ("rolled", "cpu: 200m")] {
            scope.apply(recommendation("Deployment", name, cpu));
        }
        await_eq(|| [target(&scope), patched_cpu()], [json!(80), json!("200m")]);
        await_true(|| template("rolled")["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"] != "never");
        await_true(|| {
            !["Deployment", "HorizontalPodAutoscaler"]
                .iter()
                .flat_map(|kind| scope.list(kind))
                .any(|one| is_snugs(&one))
        });
        assert!(helm("upgrade", &shop, "-n helmed --server-side=true").contains("STATUS: deployed"));
    });
    CLUSTER.delete("Namespace", "helmed");
}

#[test]
fn the_chart_works_as_a_subchart_under_a_condition() {
    let source = std::fs::canonicalize("manifests/chart").unwrap();
    let dependency =
        format!("{{name: snug, version: '*', repository: 'file://{}', condition: snug.enabled}}", source.display());
    let parent = chart(&format!("dependencies: [{dependency}]"), &[]);
    run("helm", &["dependency", "build", "--skip-refresh", parent.path().to_str().unwrap()]);
    let rendered = helm("template", &parent, "--set snug.enabled=true,global.team=shop");
    assert!(rendered.contains("kind: Deployment") && rendered.contains("name: sizings.snug.dev"));
    assert_eq!(helm("template", &parent, "--set snug.enabled=false").trim(), "");
    assert_eq!(run("helm", &["template", "manifests/chart", "--set=enabled=false"]).trim(), "");
}

#[test]
fn each_providers_pods_meet_the_restricted_profile_and_query_through_their_own_credentials() {
    let restricted = "{pod-security.kubernetes.io/enforce: restricted}";
    CLUSTER
        .apply(merged(json!({"kind": "Namespace"}), &format!("metadata: {{name: providers, labels: {restricted}}}")));
    let scope = Scope("providers".into());
    scope.apply(json!({"kind": "ServiceAccount", "metadata": {"name": "snug"}}));
    for (provider, url, expected) in [
        (
            "aws",
            "https://aps-workspaces.eu-west-1.amazonaws.com/workspaces/w",
            ["--region=eu-west-1", ":8005/workspaces/w"],
        ),
        (
            "azure",
            "https://w.prometheus.monitor.azure.com",
            ["https://w.prometheus.monitor.azure.com", "url=http://127.0.0.1:8005\""],
        ),
        (
            "google",
            "https://monitoring.googleapis.com/v1/projects/p/location/global/prometheus",
            ["project-id=p\"", "url=http://127.0.0.1:8005\""],
        ),
        (
            "openshift",
            "https://thanos-querier.openshift-monitoring.svc:9091",
            ["serviceaccount/token", "openshift-service-ca.crt"],
        ),
    ] {
        let values = format!("--set=prometheus.provider={provider},prometheus.url={url}");
        let rendered = run("helm", &["template", "manifests/chart", &values, "-s", "templates/deployments.yaml"]);
        let spec = serde_saphyr::from_multiple::<Value>(&rendered)
            .unwrap()
            .into_iter()
            .find(|one| one["kind"] == "Deployment");
        let spec = spec.unwrap()["spec"]["template"]["spec"].take();
        let pod = scope.create_pod(&json!({"kind": "Pod", "metadata": {"name": "snug"}, "spec": spec}), true).unwrap();
        assert!(expected.iter().all(|part| pod.to_string().contains(part)), "{provider}: {pod}");
    }
    CLUSTER.delete("Namespace", "providers");
}

#[test]
fn each_role_can_have_its_own_resources_and_only_the_recommender_is_told_of_the_history_store() {
    let values =
        "--set=splitRoles=true,roleResources.webhook.requests.cpu=7m,history.store=prometheus,prometheus.url=http://p";
    let rendered = run("helm", &["template", "manifests/chart", values, "-s", "templates/deployments.yaml"]);
    let mut objects = serde_saphyr::from_multiple::<Value>(&rendered).unwrap();
    objects.retain(|object| object["kind"] == "Deployment");
    let each = objects.iter().map(|object| &object["spec"]["template"]["spec"]["containers"][0]).map(|container| {
        format!(
            "{} {}",
            container["resources"]["requests"]["cpu"],
            container["args"].to_string().contains("history-store")
        )
    });
    assert_eq!(each.collect::<Vec<_>>(), [r#""7m" false"#, r#""50m" false"#, r#""50m" true"#]);
}

#[test]
fn long_numbers_stay_whole_and_values_that_snug_cannot_start_with_are_refused() {
    let values = tempfile::NamedTempFile::new().unwrap();
    write(
        &values,
        "{image: {tag: 20260131}, podLabels: {built: 20260131}, prometheus: {url: 'http://p', headers: {T: 1234567}}}",
    )
    .unwrap();
    let rendered = run(
        "helm",
        &["template", "manifests/chart", "-f", values.path().to_str().unwrap(), "-s", "templates/deployments.yaml"],
    );
    assert!(rendered.contains("T=1234567") && !rendered.contains("e+0"), "{rendered}");
    for lifetime in ["365d", "P365D"] {
        let rendered =
            run("helm", &["template", "manifests/chart", "--set", &format!("certificate.lifetime={lifetime}")]);
        assert!(rendered.contains(&format!("--cert-lifetime={lifetime}")), "{lifetime}");
    }
    for (values, named) in [
        ("hostNetwork=true,webhook.port=10250", "the kubelet's"),
        ("webhook.port=8080", "healthPort"),
        ("prometheus.url=http://p,prometheus.username=me", "passwordKey"),
    ] {
        let output =
            std::process::Command::new("helm").args(["template", "manifests/chart", "--set", values]).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(named), "{values}");
    }
}
