//! Tests Kruize's arithmetic and notifications, through `snug recommend -o kruize`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::snug;

fn stats(value: f64, format: &str) -> Value {
    json!({"min": value, "max": value, "avg": value, "sum": 2.0 * value, "format": format})
}

/// Builds 15-minute results in which two Pods use half of what they request. `patch` changes each result's metrics.
fn results(count: i64, patch: impl Fn(i64) -> Value) -> Vec<Value> {
    let each = (1..=count).map(|index| {
        let (cores, mebibytes) = (|value| stats(value, "cores"), |value| stats(value, "MiB"));
        let mut metrics = json!({
            "cpuUsage": cores(0.5), "cpuRequest": cores(1.0), "cpuLimit": cores(1.0),
            "memoryUsage": mebibytes(100.0), "memoryRequest": mebibytes(200.0), "memoryLimit": mebibytes(200.0),
        });
        json_patch::merge(&mut metrics, &patch(index));
        let (card, length) = (metrics["card"].clone(), metrics["seconds"].as_i64().unwrap_or(900));
        let listed = metrics.as_object().unwrap().iter().map(|(name, info)| json!({"name": name, "results": {"aggregation_info": info, "metadata": {"accelerator_model_name": card}}}));
        let containers = json!([{"container_name": "app", "metrics": listed.collect::<Vec<_>>()}]);
        let [start, end] = [length, 0].map(|before| Timestamp::from_second(1_800_000_000 + 900 * index - before).unwrap());
        json!({"experiment_name": "e", "interval_start_time": start, "interval_end_time": end, "kubernetes_objects": [{"type": "deployment", "name": "web", "containers": containers}]})
    });
    each.collect()
}

/// Returns the four scopes that carry notifications: the container's recommendations, their one timestamp, its short
/// term, and that term's first engine.
fn scopes(input: &[Value]) -> [Value; 4] {
    let answer = snug(&["recommend", "-f", "-", "-o", "kruize"], &json!(input).to_string()).json();
    let first = |map: &Value| map.as_object().and_then(|map| map.values().next().cloned()).unwrap_or_default();
    let object = answer[0]["kubernetes_objects"][0]["containers"][0]["recommendations"].clone();
    let timestamp = first(&object["data"]);
    let term = timestamp["recommendation_terms"]["short_term"].clone();
    let engine = first(&term["recommendation_engines"]);
    [object, timestamp, term, engine]
}

fn codes(scopes: &[Value; 4]) -> BTreeSet<String> {
    let named = scopes.iter().zip(["object", "timestamp", "term", "engine"]);
    named
        .flat_map(|(scope, name)| {
            scope["notifications"].as_object().into_iter().flatten().map(move |(code, _)| format!("{name} {code}"))
        })
        .collect()
}

#[test]
fn each_notification_comes_from_its_condition_at_its_scope() {
    let usual = codes(&scopes(&results(3, |_| json!({}))));
    assert_eq!(
        Vec::from_iter(&usual),
        ["object 111000", "term 112101", "term 112102", "term 321001", "timestamp 111101", "timestamp 321001"]
    );
    let no_amounts = json!({"min": null, "max": null, "avg": null, "sum": null});
    let core = stats(50.0, "percentage");
    let cases = [
        (json!({"cpuRequest": null, "memoryLimit": null}), "timestamp 523001, timestamp 524002"),
        (json!({"cpuLimit": null, "memoryRequest": null}), "timestamp 423001, timestamp 524001"),
        (json!({"cpuRequest": {"avg": null}, "memoryRequest": {"avg": 0}}), "timestamp 223001, timestamp 224002"),
        (json!({"cpuRequest": {"avg": -1}, "memoryRequest": no_amounts}), "timestamp 223002, timestamp 224001"),
        (
            json!({"cpuLimit": {"format": null}, "memoryLimit": {"format": "cores"}}),
            "timestamp 223003, timestamp 224004",
        ),
        (json!({"cpuLimit": {"format": "MiB"}, "memoryLimit": {"format": null}}), "timestamp 223004, timestamp 224003"),
        (json!({"cpuUsage": null}), "term 321002, term 323003, timestamp 321002"),
        (json!({"cpuUsage": stats(0.0, "cores")}), "term 321002, term 323002, timestamp 321002"),
        (json!({"cpuUsage": stats(0.001, "cores"), "memoryUsage": stats(0.0, "MiB")}), "term 323001, term 324001"),
        (json!({"memoryUsage": {"format": "stones"}}), "term 224004, term 324002"),
        (json!({"memoryUsage": {"max": "NaN"}}), "engine 224002, term 324002"),
        (json!({"memoryUsage": no_amounts}), "engine 224001, term 324002"),
        (json!({"cpuUsage": {"sum": null}, "memoryUsage": {"sum": null}}), "engine 221001, term 221005"),
        (
            json!({"cpuUsage": stats(0.9995, "cores"), "memoryUsage": stats(200.0, "MiB")}),
            "engine 323004, engine 323005, engine 324003, engine 324004",
        ),
        (json!({"cpuUsage": stats(0.95, "cores")}), ""),
        (json!({"acceleratorCoreUsage": core, "card": "NVIDIA H200"}), "engine 128001"),
        (json!({"acceleratorCoreUsage": core, "card": "Tesla T4"}), "engine 328001"),
        (json!({"seconds": 0}), "object 120001, term 120001, term 221003"),
        (json!({"seconds": -60}), "object 120001, term 120001, term 221004"),
        (json!({"seconds": 500}), "object 120001"),
    ];
    for (patch, expected) in cases {
        let raised = codes(&scopes(&results(3, |_| patch.clone())));
        assert_eq!(raised.difference(&usual).cloned().collect::<Vec<_>>().join(", "), expected, "{patch}");
    }
    for (count, code, is_raised) in
        [(191, 111102, false), (192, 111102, true), (767, 111103, false), (768, 111103, true)]
    {
        assert_eq!(
            codes(&scopes(&results(count, |_| json!({})))).contains(&format!("timestamp {code}")),
            is_raised,
            "{count}"
        );
    }
}

#[test]
fn an_experiments_custom_model_picks_its_own_percentiles() {
    let tunables = json!({"balance": {"cpu_percentile": 50, "memory_percentile": 100, "accelerator_percentile": 10}});
    let settings = json!({"model_settings": {"models": ["balance"], "model_tunables": tunables}, "term_settings": {"terms": ["short"]}});
    let mut input = results(11, |index| {
        let (used, memory) = (index as f64, json!({"min": 90.5, "max": 100 + index}));
        json!({"cpuUsage": stats(used, "cores"), "cpuThrottle": stats(0.5, "cores"), "memoryUsage": memory, "acceleratorCoreUsage": stats(used * 9.0, "percentage"), "card": "NVIDIA-A100-SXM4-80GB"})
    });
    input.push(
        json!({"experiment_name": "e", "mode": "auto", "recommendation_settings": settings, "kubernetes_objects": []}),
    );
    let [_, timestamp, term, engine] = scopes(&input);
    let amount = |amount: f64, format: &str| json!({"amount": amount, "format": format});
    let limits = json!({"cpu": amount(6.5, "cores"), "memory": amount(111.0 + 1.05 * 21.0, "MiB"), "nvidia.com/mig-2g.20gb": amount(1.0, "cores")});
    assert_eq!((&engine["config"]["resources"]["limits"], &engine["pods_count"]), (&limits, &json!(2)));
    assert_eq!(engine["variation"]["resources"]["requests"]["cpu"]["amount"], 5.5);
    assert!(term["notifications"]["112103"].is_object() && timestamp["recommendation_terms"]["long_term"].is_null());
}
