use serde_json::{Value, json};

use crate::{documented_policy, snug};

const SHOP: &str = include_str!("../../docs/example/shop.yaml");
const RECOMMENDATION: &str = include_str!("../../docs/example/recommendation.yaml");

fn example() -> String {
    format!("{SHOP}---\n{RECOMMENDATION}")
}

fn planned(input: &str) -> Value {
    let ran = snug(&["plan", "-f", "-", "-o", "json"], input);
    assert_eq!((ran.code, ran.err.as_str()), (0, ""));
    serde_json::from_str(&ran.out).unwrap()
}

fn cpu(plan: &Value, workload: usize) -> &Value {
    &plan["workloads"][workload]["containers"][0]["resources"]["requests"]["cpu"]
}

#[test]
fn the_json_has_each_workloads_next_pod() {
    let resources = json!({"requests": {"cpu": "100m", "memory": "200Mi"}, "limits": {"memory": "400Mi", "ephemeral-storage": "1Gi"}});
    let workload = json!({"namespace": "shop", "kind": "Deployment", "name": "web", "containers": [{"name": "app", "resources": resources}], "reasons": []});
    assert_eq!(
        planned(&example().replace("{memory: 256Mi}", "{memory: 256Mi, ephemeral-storage: 1Gi}")),
        json!({"workloads": [workload]})
    );
}

#[test]
fn the_readme_shows_what_the_example_directory_gives() {
    let ran = snug(&["plan", "-f", "docs/example"], "");
    assert!(ran.out.contains("500m → 100m") && include_str!("../../README.md").contains(&ran.out), "{}", ran.out);
}

#[test]
fn a_namespace_counts_as_opted_in_only_if_it_is_absent_or_labelled() {
    let without_namespace = example().split_once("---\n").unwrap().1.to_owned();
    assert_eq!(cpu(&planned(&without_namespace), 0), "100m");
    let unlabelled = planned(&example().replace("snug.dev/enabled", "other"));
    assert_eq!(cpu(&unlabelled, 0), "500m");
    assert!(unlabelled["workloads"][0]["reasons"][0].as_str().unwrap().starts_with("NamespaceNotEnabled: "));
}

#[test]
fn manifests_as_people_save_them_plan_alike() {
    let variants = [
        format!("\u{feff}{}", example().replace('\n', "\r\n")),
        format!(
            "# note\n---\n{RECOMMENDATION}---\n---\napiVersion: v1\nkind: Service\n---\napiVersion: other.io/v1\nkind: Job\n---\n{SHOP}"
        ),
        example().replace("\"true\"", "True").replace("cpu: 100m", "cpu: 0.1").replace("200Mi", "209715200"),
        example().replace("spec:\n  selector:", "status:\nspec:\n  replicas: '2'\n  strategy:\n  selector:"),
    ];
    for variant in variants {
        assert_eq!(planned(&variant), planned(&example()), "{variant}");
    }
}

#[test]
fn workloads_share_a_quota_as_they_would_in_a_cluster() {
    let one = example().split_once("---\n").unwrap().1.replace("cpu: 100m", "cpu: 1");
    let quota = "apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: q, namespace: shop}\nspec: {hard: {cpu: 3200m}}";
    let plan = planned(&[&one, &one.replace("web", "api"), quota].join("---\n"));
    assert_eq!([cpu(&plan, 0), cpu(&plan, 1)], ["1", "600m"]);
}

#[test]
fn a_mistake_exits_1_and_names_the_place_the_value_and_the_fix() {
    let cases = [
        (
            "cpu: 500m",
            "cpu: 5 cores",
            "Deployment web: spec.template.spec.containers[0].resources.requests.cpu: \"5 cores\" is not a quantity; write",
        ),
        (
            "memory: 200Mi",
            "memory: 200MB",
            "Recommendation web: spec.containers[0].requests.memory: \"200MB\" is not a quantity; write",
        ),
        ("memory: 200Mi", "memroy: 200Mi", "unknown field `memroy`, expected `cpu` or `memory`"),
        (
            "memory: 200Mi}",
            "memory: 200Mi}\n      limit: {cpu: 1}",
            "spec.containers.0.limit is not a field of a Recommendation; check",
        ),
        (
            "auto-deploy: \"true\"",
            "auto-deploy: sure",
            "shop/deployment/web: workload setting snug.dev/auto-deploy is \"sure\"; write",
        ),
        (
            "apiVersion: apps/v1\n",
            "apiVersion: v1\n",
            "there is no \"Deployment\" in apiVersion \"v1\"; write Deployment and apps/v1",
        ),
        ("kind: Recommendation", "kind: Recomendation", "snug.dev has no kind \"Recomendation\""),
        ("  name: web\n", "  name: [web\n", "standard input: "),
    ];
    for (right, wrong, expected) in cases {
        let ran = snug(&["plan", "-f", "-"], &example().replace(right, wrong));
        assert!(ran.code == 1 && ran.err.contains(expected), "{wrong}: {}", ran.err);
    }
    assert!(snug(&["plan", "-f", "absent.yaml"], "").err.contains("cannot read absent.yaml"));
}

#[test]
fn a_recommendation_for_nothing_in_the_input_is_a_warning() {
    let ran = snug(&["plan", "-f", "-"], RECOMMENDATION);
    assert!(
        ran.code == 0 && ran.err.contains("names deployment/web in namespace shop, which is not in the input"),
        "{}",
        ran.err
    );
}

#[test]
fn oversized_and_explosive_input_is_refused() {
    let bomb: String = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    for (input, expected) in
        [(" ".repeat(65 << 20), "larger than 64 MiB"), (format!("a0: &a0 [x]\n{bomb}"), "standard input")]
    {
        let ran = snug(&["plan", "-f", "-"], &input);
        assert!(ran.code == 1 && ran.err.contains(expected), "{}", ran.err);
    }
}

#[test]
fn text_from_a_file_cannot_drive_the_terminal() {
    let ran = snug(&["plan", "-f", "-"], &example().replace("  name: web\n", "  name: \"web\\e[2J\"\n"));
    assert!(ran.out.contains("web\\u{1b}[2J") && !(ran.out + &ran.err).contains('\u{1b}'));
}

#[test]
fn policies_and_autoscalers_in_the_input_count() {
    let unannotated = example().replace("snug.dev/auto-deploy", "other");
    let hpa = "apiVersion: autoscaling/v1\nkind: HorizontalPodAutoscaler\nmetadata: {name: h, namespace: shop}\nspec: {scaleTargetRef: {kind: Deployment, name: web}}";
    let policy = &documented_policy().replace("mode: \"off\"", "mode: oncreate");
    assert_eq!(cpu(&planned(&unannotated), 0), "500m");
    assert_eq!(cpu(&planned(&[&unannotated, policy.as_str()].join("\n---\n")), 0), "100m");
    assert_eq!(cpu(&planned(&[&unannotated, policy.as_str(), hpa].join("\n---\n")), 0), "500m");
}

#[test]
fn other_projects_workloads_are_planned_and_a_jvm_gets_its_heap() {
    let objects = [
        ("serving.knative.dev/v1", "Service", "{}", "user-container"),
        ("apps.kruise.io/v1alpha1", "CloneSet", "{name: app}", "app"),
    ];
    for (version, kind, container, name) in objects {
        let input = format!(
            "{{apiVersion: {version}, kind: {kind}, metadata: {{name: web, annotations: {{snug.dev/auto-deploy: true}}}}, spec: {{template: {{spec: {{containers: [{container}]}}}}}}}}
---
{{apiVersion: snug.dev/v1, kind: Recommendation, metadata: {{name: web}}, spec: {{targetRef: {{apiVersion: {version}, kind: {kind}, name: web}},
  containers: [{{name: {name}, requests: {{memory: 1Gi}}, heap: {{xms: 64Mi, xmx: 512Mi}}}}]}}}}"
        );
        let planned = snug(&["plan", "-f", "-", "-o", "json"], &input).json();
        let expected = json!({"name": name, "resources": {"requests": {"memory": "1Gi"}}, "heap": {"xms": "64Mi", "xmx": "512Mi"}});
        assert_eq!(
            (&planned["workloads"][0]["kind"], &planned["workloads"][0]["containers"][0]),
            (&json!(kind), &expected)
        );
    }
}
