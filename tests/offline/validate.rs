use serde_json::{Value, json};

use crate::{documented_policy, snug};

const SHOP: &str = include_str!("../../docs/example/shop.yaml");

fn annotated(annotation: &str) -> String {
    SHOP.replace("snug.dev/auto-deploy: \"true\"", annotation)
}

#[test]
fn the_documented_policy_is_valid_as_people_save_it() {
    let clean = documented_policy();
    let variants = [
        format!("\u{feff}# note\n---\n{clean}---\n").replace('\n', "\r\n"),
        clean
            .replace("true", "True")
            .replace("\"off\"", "off")
            .replace("\"2\"", "2")
            .replace("priority: 10", "priority: '10'"),
        clean,
    ];
    for variant in variants {
        let ran = snug(&["validate", "-f", "-"], &variant);
        assert_eq!((ran.code, ran.out.as_str()), (0, "Objects checked: 1. Errors: 0. Warnings: 0.\n"), "{variant}");
    }
}

#[test]
fn every_mistake_is_found_in_one_run() {
    let inputs = [
        annotated("live.stormforge.io/schedule: sometimes"),
        documented_policy().replacen("Europe/Berlin", "Europe/Berlim", 1).replace("priority:", "priorty:"),
        "{apiVersion: v1, kind: Namespace, metadata: {name: unlabelled, annotations: {snug.dev/auto-deploy: sure}}}".into(),
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-defaults}, data: {settings.yaml: 'limiterBurst: -1'}}".into(),
        "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: empty}}".into(),
    ];
    let ran = snug(&["validate", "-f", "-"], &inputs.join("\n---\n"));
    let expected = [
        "Deployment web: live.stormforge.io/schedule is \"sometimes\"; write @hourly",
        "Europe/Berlim 0 22 * * *\"; write an IANA time zone",
        "spec.priorty is not a field of an AutoscalingPolicy",
        "Namespace unlabelled: snug.dev/auto-deploy is \"sure\"",
        "limiterBurst is -1; write",
        "DaemonSet empty: the Pod template is missing",
        "Errors: 6.",
    ];
    assert!(ran.code == 1 && expected.iter().all(|part| ran.out.contains(part)), "{}", ran.out);
}

#[test]
fn a_key_with_no_effect_is_only_a_warning() {
    let cases = [
        (
            annotated("snug.dev/shedule: '@daily'"),
            "snug.dev/shedule is unknown and has no effect; the nearest key is schedule",
        ),
        (
            annotated("snug.dev/containers.cpu.requests.patch-path: /x"),
            "snug.dev/containers.cpu.requests.patch-path is not supported and has no effect",
        ),
        (
            SHOP.replace("      labels: {app: web}", "      annotations: {snug.dev/schedule: P1D}"),
            "snug.dev/schedule has no effect on the Pod template; move it to the workload's own metadata",
        ),
    ];
    for (input, message) in cases {
        let ran = snug(&["validate", "-f", "-", "-o", "json"], &input);
        let finding = json!({"severity": "warning", "file": "standard input", "kind": "Deployment", "namespace": "shop", "name": "web", "message": message});
        assert_eq!(
            (ran.code, serde_json::from_str::<Value>(&ran.out).unwrap()),
            (0, json!({"objects": 2, "findings": [finding]}))
        );
    }
}

#[test]
fn knatives_annotations_are_checked_against_its_config_wherever_that_comes() {
    let service = "{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: hello, annotations: {autoscaling.knative.dev/target: 5}},
      spec: {template: {metadata: {annotations: {autoscaling.knative.dev/maxScale: 9, autoscaling.knative.dev/windw: 1m}}, spec: {containers: [{}]}}}}";
    let config = "{apiVersion: v1, kind: ConfigMap, metadata: {name: config-autoscaler}, data: {max-scale-limit: 5, allow-zero-initial-scale: sure}}";
    let ran = snug(&["validate", "-f", "-"], &format!("{service}\n---\n{config}"));
    let expected = [
        "Service hello: autoscaling.knative.dev/maxScale is \"9\"; write from 1 to the cluster's limit of 5",
        "autoscaling.knative.dev/target is refused there; move it",
        "windw is unknown to Knative and has no effect; the nearest key is window",
        "ConfigMap config-autoscaler: allow-zero-initial-scale is \"sure\"",
        "Errors: 3. Warnings: 1.",
    ];
    assert!(ran.code == 1 && expected.iter().all(|part| ran.out.contains(part)), "{}", ran.out);
}

#[test]
fn stormforges_objects_are_warned_of_with_the_annotations_that_replace_them() {
    let optimizer = "{apiVersion: optimize.stormforge.io/v1, kind: WorkloadOptimizer, metadata: {name: web}, spec: {
      workloadTargetRef: {kind: deployments, name: web}, autoDeploy: true, apply: {method: InPlacePodResizing},
      thresholds: {cpu: {minPercentChange: 5}}, reliability: {oom: {memoryBumpUp: {applyImmediately: Always}}},
      containerSettings: [{name: '*', cpu: {requests: {min: 20m, max: '0'}}}, {name: proxy, cpu: {requests: {min: 5m, patchPath: /x}}}],
      hpaSettings: {metrics: [{resource: {name: cpu}, target: {type: Utilization, max: 80}}]}, workloadGroup: {name: all}}}";
    let rules = "{apiVersion: optimize.stormforge.io/v1, kind: ClusterOptimizationConfiguration, metadata: {name: all},
      spec: {rules: [{name: base, settings: [{name: learning-period, value: PT1H}]}]}}";
    let report = snug(&["validate", "-f", "-", "-o", "json"], &format!("{optimizer}\n---\n{rules}")).json();
    let messages: Vec<_> = report["findings"].as_array().unwrap().iter().map(|finding| &finding["message"]).collect();
    let unread = "snug does not read StormForge's objects, so it has no effect";
    let expected = [
        unread,
        concat!(
            r#"annotate deployments/web with {snug.dev/apply.method: "InPlacePodResizing", snug.dev/auto-deploy: "true", "#,
            r#"snug.dev/auto-deploy.thresholds.cpu.percent: "5", snug.dev/containers.cpu.requests.min: "20m,proxy=5m", "#,
            r#"snug.dev/hpa.cpu.target-utilization.max: "80", "#,
            r#"snug.dev/reliability.oom.memory-bump-up.apply-immediately: "Always"}"#
        ),
        "snug has no setting for spec.containerSettings.1.cpu.requests.patchPath, spec.workloadGroup.name",
        unread,
        r#"annotate what rule base selects with {snug.dev/learning-period: "PT1H"}"#,
        r#"snug.dev/learning-period is "PT1H"; write at least 1d"#,
    ];
    assert_eq!(messages, expected);
}

#[test]
fn what_helm_prints_is_read_and_its_flaws_go_to_standard_error() {
    let labelled = SHOP.replace("      labels: {app: web}", "      labels: {app: web, commit: 7e41093, app: web}");
    let ran = snug(&["validate", "-f", "-"], &format!("Pulled: example.com/shop:1\n---\n{labelled}"));
    let expected =
        ["warning: standard input: the messages of Helm", "Deployment web: spec.template.metadata.labels.app is"];
    assert!(ran.code == 0 && expected.iter().all(|part| ran.err.contains(part)), "{}", ran.err);
}
