use super::*;
use crate::fixtures::{Cluster, NOW, annotated, deployment_id, recommendation, workload};
use crate::index::{CachedObject, Kind, ObjectKey};
use crate::tools::export::ExportStage;

fn cluster(settings: &str, recommended: &str) -> Cluster {
    let web = annotated(workload("Deployment", "web", "app 1/2 1Gi/1Gi"), settings);
    Cluster::with([web, recommendation("Deployment", "web", recommended)])
}

fn plan_in(cluster: &Cluster, texts: &[&str]) -> Update {
    let export = Export::new(&cluster.index, &deployment_id("web"), ExportStage::Recommended, NOW).unwrap().unwrap();
    let files: Vec<File> = texts
        .iter()
        .zip('a'..)
        .map(|(text, name)| File { path: format!("{name}.yaml"), text: (*text).into() })
        .collect();
    Update::plan(&files, &[export], &cluster.index, 10)
}

fn plan(texts: &[&str]) -> Update {
    plan_in(&cluster("", "app 250m/500m 1000Mi/1000Mi"), texts)
}

fn manifest(metadata: &str, container: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web{metadata}}}\nspec:\n  template:\n    spec:\n      containers:\n      - {{name: app{container}}}\n"
    )
}

const OLD: &str = ", resources: {requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2}}";
const NEW: &str = ", resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {cpu: 500m}}";
const MARKED: &str = "resources: {requests: {cpu: 1}}  # snug: shop/Deployment/web/app\n";

#[test]
fn a_large_change_is_made_once_and_a_small_one_is_left_out() {
    let update = plan(&[&manifest("", OLD)]);
    assert_eq!(update.texts[&0], manifest("", NEW));
    assert_eq!((update.changes[0].line, update.below_threshold), (8, 0));
    let again = plan(&[&update.texts[&0]]);
    assert_eq!((again.texts.len(), again.changes.len(), again.below_threshold), (0, 0, 1));
}

#[test]
fn the_one_place_that_decides_the_size_is_edited_and_any_doubt_is_reported() {
    let [with, image, env] = [OLD, ", image: web", ", env: []"].map(|container| manifest("", container));
    let elsewhere = manifest(", namespace: blog", OLD);
    let anchored = manifest("", ", resources: &all {requests: {cpu: 1}}}\n      - {name: other, resources: *all");
    let cases: [(&[&str], Option<usize>, &str); 17] = [
        (&[&image, &with], Some(1), ""),
        (&[&env, &image], Some(1), ""),
        (&[&with, MARKED], Some(1), ""),
        (&[&elsewhere, &with], Some(1), ""),
        (&[&with.replace("apps/v1", "example.com/v1")], None, ""),
        (&[&with, &with], None, "it matches a.yaml:8 and b.yaml:8"),
        (&[MARKED, MARKED], None, "mark just one"),
        (&[&anchored], None, "a YAML anchor"),
        (&[&with.replace("cpu: 1", "cpu: '${CPU}'")], None, "the cpu request is ${CPU}"),
        (&[&MARKED.replace("/app", "")], None, "a.yaml:1: write the marker beside its key"),
        (&[&MARKED.replace("/app", "/ap")], None, "names no container"),
        (&[&MARKED.replace("{requests: {cpu: 1}}", "small")], None, "no map of requests and limits"),
        (
            &["resources:\n  requests:  # snug: shop/deployment/web/app\n    cpu: 1\n"],
            None,
            "mark the key that has those",
        ),
        (&["web:  # snug: shop/deployment/web/app\n  resources: {}\n"], None, "mark the key that has those"),
        (&[&MARKED.replace("{requests: {cpu: 1}}", "{cpu: 1}")], None, "mark the key that has those"),
        (&[&with.replace("cpu: 1", "cpu: ")], None, "the cpu request is empty"),
        (&[&MARKED.replace("}}", "}")], None, "cannot be read"),
    ];
    for (texts, edited, problem) in cases {
        let update = plan(texts);
        assert_eq!(Vec::from_iter(update.texts.into_keys()), Vec::from_iter(edited), "{texts:?}");
        let problems = update.problems.concat();
        assert!(problems.contains(problem) && problems.is_empty() == problem.is_empty(), "{texts:?}: {problems}");
    }
    assert_eq!(plan(&[&elsewhere]).unplaced, ["shop/deployment/web/app"]);
}

#[test]
fn a_manifest_with_no_namespace_is_not_guessed_to_be_one_of_two() {
    let mut cluster = cluster("", "app 250m/500m -/-");
    let twin = workload("Deployment", "web", "app 1/- -/-").to_string();
    let kind = Kind::Owner(deployment_id("web").workload.kind);
    cluster
        .index
        .record(&ObjectKey { namespace: "blog".into(), name: "web".into() }, CachedObject::read(&kind, &twin).unwrap());
    assert!(plan_in(&cluster, &[&manifest("", OLD)]).problems[0].contains("blog has such a workload too"));
    assert_eq!(plan_in(&cluster, &[&manifest(", namespace: shop", OLD)]).changes.len(), 1);
}

#[test]
fn a_limit_that_comes_from_elsewhere_is_written_where_it_has_to_change() {
    let expected = "resources: {requests: {cpu: 250m}, limits: {cpu: 500m}}  # snug: shop/Deployment/web/app\n";
    assert_eq!(plan(&[MARKED]).texts[&0], expected);
}

#[test]
fn a_limit_is_never_removed_and_no_request_is_put_above_it() {
    let without_limit =
        |sizes| plan_in(&cluster("containers.cpu.optimization-policy: RemoveLimits", sizes), &[&manifest("", OLD)]);
    let lower = without_limit("app 250m/- -/-");
    assert!(lower.texts[&0].contains("limits: {cpu: 2}") && lower.notes[0].ends_with("do that by hand"));
    let higher = without_limit("app 3/- -/-");
    assert!(higher.texts.is_empty() && higher.problems[0].ends_with("remove that limit by hand"));
}

#[test]
fn a_file_is_for_the_namespace_that_its_kustomization_builds_it_into() {
    let (sized, bare, default) =
        (manifest("", OLD), manifest("", ", image: web"), manifest(", namespace: default", OLD));
    let overlay = |namespace: &str, rest: &str| format!("namespace: {namespace}\nresources: [../base]\n{rest}");
    let patch = "patches: [{path: p.yaml}]";
    let operation = "- {op: replace, path: /spec/template/spec/containers/0/resources/requests/cpu, value: 2}\n";
    let inline = format!("patches:\n- target: {{name: web}}\n  patch: |\n    {operation}");
    // Each case has the base, shop's extra lines and patch, any other overlay, and the file edited or the problem.
    let cases = [
        (&default, "", "", None, Ok("base/web.yaml")),
        (&bare, patch, &*sized, Some(overlay("staging", patch)), Ok("shop/p.yaml")),
        (&bare, "", "", Some(overlay("staging", patch)), Err("is built into staging too")),
        (&sized, patch, operation, None, Err("a JSON patch in ./shop/kustomization.yaml")),
        (&sized, &inline, "", None, Err("a JSON patch")),
        (&sized, &inline.replace("name: web", "name: api"), "", None, Ok("base/web.yaml")),
    ];
    for (base, rest, patch, other, expected) in cases {
        let own = [
            ("base/kustomization.yaml", "resources: [web.yaml]".into()),
            ("base/web.yaml", base.clone()),
            ("./shop/kustomization.yaml", overlay("shop", rest)),
            ("shop/p.yaml", patch.into()),
        ];
        let others = other
            .into_iter()
            .flat_map(|text| [("staging/kustomization.yaml", text), ("staging/p.yaml", sized.clone())]);
        let files: Vec<File> =
            own.into_iter().chain(others).map(|(path, text)| File { path: path.into(), text }).collect();
        let cluster = cluster("", "app 250m/500m -/-");
        let export =
            Export::new(&cluster.index, &deployment_id("web"), ExportStage::Recommended, NOW).unwrap().unwrap();
        let Update { changes, problems, .. } = Update::plan(&files, &[export], &cluster.index, 10);
        match expected {
            Ok(path) => assert!(problems.is_empty() && changes[0].path == path, "{rest}: {problems:?}"),
            Err(problem) => assert!(changes.is_empty() && problems[0].contains(problem), "{rest}: {problems:?}"),
        }
    }
}
