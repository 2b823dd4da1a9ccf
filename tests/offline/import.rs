use serde_json::{Value, json};

use crate::{Ran, snug};

/// Runs `snug import`, and checks that `snug validate` accepts the output of a successful run.
#[track_caller]
fn import(args: &[&str], input: &str) -> Ran {
    let ran = snug(&[&["import", "-o", "json", "-f", "-", "--"], args].concat(), input);
    assert!(ran.code != 0 || snug(&["validate", "-f", "-"], &ran.out).code == 0, "{}", ran.out);
    ran
}

fn containers(ran: &Ran) -> Value {
    ran.json()["items"][0]["spec"]["containers"].clone()
}

fn experiment(entry: &Value) -> String {
    let data = json!({"2026-01-01T00:00:00.000Z": {}, "2026-01-02T00:00:00.000Z": entry});
    let containers = json!([{"container_name": "app", "recommendations": {"data": data}}]);
    json!([{"kubernetes_objects": [{"type": "statefulset", "name": "db", "namespace": "shop", "containers": containers}]}]).to_string()
}

fn requests(cpu: (f64, &str), memory: (f64, &str)) -> Value {
    json!({"requests": {"cpu": {"amount": cpu.0, "format": cpu.1}, "memory": {"amount": memory.0, "format": memory.1}}})
}

#[test]
fn every_shape_and_unit_of_kruize_gives_the_same_recommendation() {
    let in_terms = |config: Value| json!({"recommendation_terms": {"short_term": {"recommendation_engines": {"cost": {"config": {}}, "performance": {"config": config}}}}});
    let usual = requests((0.2499, "cores"), (511.2, "MiB"));
    let shapes = [
        experiment(&json!({"duration_based": {"short_term": {"config": usual}}})),
        experiment(&in_terms(requests((250.0, "m"), (536_870_912.0, "bytes")))),
        experiment(&in_terms(json!({"resources": requests((0.25, "cores"), (0.5, "Gi"))}))),
        experiment(&json!({"recommendation_engines": {"cost": {"config": {"resources": usual}}}})),
        format!(
            r#"{{"experiments": {{"e": {{"apis": {{"recommendations": {{"response": {}}}}}}}}}}}"#,
            experiment(&in_terms(usual))
        ),
    ];
    for shape in shapes {
        assert_eq!(
            containers(&import(&["kruize"], &shape)),
            json!([{"name": "app", "requests": {"cpu": "250m", "memory": "512Mi"}}]),
            "{shape}"
        );
    }
}

#[test]
fn what_is_no_usable_amount_is_skipped_with_its_reason_and_never_becomes_zero() {
    let cases = [
        ((0.0, "MiB"), "0 bytes is no usable"),
        ((-5.0, "MiB"), "no usable amount"),
        ((5.0, "stones"), "its unit is unknown"),
    ];
    for (memory, reason) in cases {
        let ran = import(
            &["kruize"],
            &experiment(&json!({"duration_based": {"short_term": {"config": requests((1.0, "cores"), memory)}}})),
        );
        assert!(
            containers(&ran) == json!([{"name": "app", "requests": {"cpu": "1"}}]) && ran.err.contains(reason),
            "{}",
            ran.err
        );
    }
}

#[test]
fn a_model_and_a_term_can_be_picked_and_one_that_is_missing_is_named() {
    let engines = json!({"recommendation_engines": {"mine": {"config": requests((2.0, "cores"), (1.0, "GiB"))}}});
    let input = experiment(&json!({"recommendation_terms": {"long_term": engines}}));
    let pick =
        |model| snug(&["import", "kruize", "-f", "-", "-o", "json", "--model", model, "--term", "long_term"], &input);
    assert_eq!(containers(&pick("mine"))[0]["requests"]["cpu"], "2");
    assert!(
        containers(&pick("cost")).is_null()
            && pick("cost").err.contains("no cost long recommendation for it, only mine long")
    );
}

#[test]
fn krrs_values_may_be_wrapped_bare_unset_or_unknown() {
    let scan = |kind: &str| {
        let recommended = json!({"requests": {"cpu": {"value": 0.0065}, "memory": 1e8}, "limits": {"cpu": null, "memory": {"value": "?"}}, "info": {"memory": "HPA detected"}});
        json!({"object": {"namespace": "shop", "kind": kind, "name": "web", "container": "app"}, "recommended": recommended})
    };
    let ran = import(&["krr"], &json!({"scans": [scan("Deployment"), scan("StrimziPodSet")]}).to_string());
    assert_eq!(containers(&ran), json!([{"name": "app", "requests": {"cpu": "7m", "memory": "96Mi"}}]));
    assert!(
        ran.err.contains("HPA detected") && ran.err.contains("which API group a strimzipodset is in"),
        "{}",
        ran.err
    );
}

#[test]
fn a_vpa_gives_its_targets_for_what_it_controls() {
    let ran = import(
        &["vpa"],
        "kind: VerticalPodAutoscalerList\r\nitems:\r\n- metadata: {name: v}
  spec:
    targetRef: {kind: DaemonSet, name: agent}
    resourcePolicy: {containerPolicies: [{containerName: '*', controlledResources: [memory]}, {containerName: side, mode: Off}]}
  status: {recommendation: {containerRecommendations: [{containerName: app, target: {cpu: 1, memory: 262144k}}, {containerName: side, target: {cpu: 1}}]}}",
    );
    assert_eq!(containers(&ran), json!([{"name": "app", "requests": {"memory": "250Mi"}}]));
    assert!(
        ran.err.contains("until its updateMode is Off") && ran.err.contains("container side: it is skipped"),
        "{}",
        ran.err
    );
}

#[test]
fn cloudpilots_policies_keep_their_fields_unless_they_are_disabled_or_unknown() {
    let ran = import(
        &["cloudpilot"],
        "data: [{name: idle, enable: 'False', spec: {}}, {name: all, enable: true, spec: {priority: '5', limitPolicy: old, limitPolicies: {cpu: {multiplier: 1.5}}, driftThresholds: {cpu: ''}}}]
---
{apiVersion: evpa.cloudpilot.ai/v1, kind: RecommendationPolicy, metadata: {name: p}, spec: {strategyType: percentile, evaluationPeriod: 1m0s,
  strategyPercentile: {cpu: 95, memory: 99}, historyWindowDuration: {cpu: 24h0m0s, memory: 720h}}}",
    );
    let items = &ran.json()["items"];
    assert_eq!((&items[0]["kind"], items.as_array().unwrap().len()), (&json!("RecommendationPolicy"), 2));
    assert_eq!(
        items[1]["spec"],
        json!({"priority": 5, "limitPolicies": {"cpu": {"multiplier": "1.5"}}, "driftThresholds": {}})
    );
    assert!(
        ["not enabled", "spec.limitPolicy is left out", "longer than the 15 days"]
            .iter()
            .all(|note| ran.err.contains(note)),
        "{}",
        ran.err
    );
}

#[test]
fn another_systems_file_is_refused_with_what_to_give_instead() {
    for system in ["kruize", "krr", "vpa", "cloudpilot"] {
        let ran = import(&[system], r#"{"something": "else"}"#);
        assert!(
            ran.code == 1
                && ran.out.is_empty()
                && ran.err.contains("standard input: entry 1: it ")
                && ran.err.contains("; give"),
            "{}",
            ran.err
        );
    }
}
