//! Gives every YAML example in the docs to the program that would read it, and follows the first pages' steps.

use std::fs::{read_to_string, write};

use serde_json::{Value, json};
use walkdir::WalkDir;

use super::off::disable_other_namespaces;
use super::{set_up, with_kubelet};
use crate::support::api::Scope;
use crate::support::manifests::{merged, recommendation, workload, yaml};
use crate::support::process::SNUG;
use crate::support::run;

/// Wraps an example that is a fragment in the object that it belongs in. Returns `None` for chart values.
fn whole(example: &str) -> Option<Value> {
    let fields = yaml(example);
    let first = fields.as_object().unwrap().keys().next().unwrap();
    let within = |object, path: &str| merged(object, &path.replace("FIELDS", &fields.to_string()));
    Some(match first.as_str() {
        _ if fields["kind"].is_string() => fields.clone(),
        _ if example.starts_with("# values.yaml") => return None,
        key if key.starts_with("snug.dev/") => {
            within(workload("Deployment", "web"), "{apiVersion: apps/v1, metadata: {annotations: FIELDS}}")
        }
        _ => within(recommendation("Deployment", "web", "cpu: 1"), "{apiVersion: snug.dev/v1, spec: FIELDS}"),
    })
}

#[test]
fn every_yaml_example_is_accepted() {
    let (_scope, _snug) = set_up("documented");
    for name in ["shop", "snug-system", "airflow", "logging"] {
        Scope::create(name, false);
    }
    let pages = WalkDir::new("docs")
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
        .chain(["README.md".into(), "certs/README.md".into()]);
    let pages: Vec<_> = pages
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .map(|path| read_to_string(path).unwrap())
        .collect();
    let examples: Vec<_> = pages
        .iter()
        .flat_map(|page| page.split("```yaml\n").skip(1))
        .map(|rest| rest.split("```").next().unwrap())
        .collect();
    assert!(examples.len() > 15);

    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| format!("{}/{name}", directory.path().display());
    let file = path("kustomization.yaml");
    let assert_valid = |file: &str| {
        assert_eq!(
            yaml(&run(SNUG, &["validate", "-f", file, "-o", "json"]))["findings"],
            json!([]),
            "{}",
            read_to_string(file).unwrap()
        )
    };
    for example in examples {
        let object = whole(example);
        write(&file, object.as_ref().map_or(example.into(), Value::to_string)).unwrap();
        match object.as_ref().map(|object| object["apiVersion"].as_str().unwrap()) {
            None => {
                write(path("chart.yaml"), run("helm", &["template", "snug", "manifests/chart", "--values", &file]))
                    .unwrap();
                assert_valid(&path("chart.yaml"));
            }
            Some("kustomize.config.k8s.io/v1beta1") => {
                std::fs::copy("docs/example/shop.yaml", path("shop.yaml")).unwrap();
                std::fs::create_dir_all(path("sizes")).unwrap();
                write(path("sizes/kustomization.yaml"), "{kind: Component, patches: []}").unwrap();
                run("kubectl", &["kustomize", &path("")]);
            }
            // Argo's and Flux's controllers and schemas are not installed, so these examples are only parsed.
            Some("argoproj.io/v1alpha1" | "kustomize.toolkit.fluxcd.io/v1") => {
                assert!(yaml(example)["spec"].is_object())
            }
            Some(_) => {
                assert_valid(&file);
                run("kubectl", &["apply", "--dry-run=server", "--filename", &file]);
            }
        }
    }
    run(SNUG, &["validate", "-f", "docs/example"]);
}

/// Lists a page's commands for snug and kubectl, up to its first section of reference.
fn commands(page: &str) -> Vec<String> {
    let page = read_to_string(page).unwrap();
    let steps = page.split("## The off switch").next().unwrap();
    let blocks = steps.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    let lines = blocks.flat_map(|(language, block)| {
        let prompt = if language == "console" { "$ " } else { "" };
        block.lines().filter_map(move |line| line.strip_prefix(prompt))
    });
    lines.filter(|line| line.starts_with("snug ") || line.starts_with("kubectl ")).map(String::from).collect()
}

#[test]
fn the_quick_start_the_rollout_and_the_runbook_work_as_written() {
    disable_other_namespaces();
    let (scope, _snug) = set_up("manual");
    let unsized_workload = |kind, name| merged(workload(kind, name), "metadata: {annotations: null}");
    scope.apply(unsized_workload("Deployment", "web"));
    scope.apply(merged(unsized_workload("StatefulSet", "db"), "spec: {replicas: 0}"));
    scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
    with_kubelet(&scope, || {
        scope.await_ready_pods(1);
        scope.await_state("deployment-web", "AutoDeployOff");
        for page in ["start/quick-start", "guides/rollout", "operate/runbook"] {
            let commands = commands(&format!("docs/{page}.md"));
            assert!(commands.len() > 5, "{page}");
            for command in commands {
                // snug runs outside this cluster, and its kubelet is a stand-in, so the doctor has findings.
                let rest = if command.starts_with("snug doctor") { "|| [ $? = 1 ]" } else { "" };
                let command = command.split('#').next().unwrap().replace("shop", "manual");
                let command = command.replace(" annotate ", " annotate --overwrite ");
                // A restore of the whole cluster would wait for other tests' Pods, which have no kubelet.
                let command =
                    command.replace("off --restore --wait", "off --restore").replace("--wait", "--wait --timeout 1m");
                run("bash", &["-c", &format!(r#"snug() {{ "$0" "$@"; }}; {command} {rest}"#), SNUG]);
            }
            scope.assert_snug("resume deployment/web --wait", 0, "resumed");
        }
    });
}
