//! Everything that a release stored opens whole with today's types. `tests/released` holds the fixtures.

use std::collections::BTreeSet;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::metric_profile::MetricProfile;
use crate::api::pod_records::{Attempt, Boost, Originals, PodRecord};
use crate::api::policy::AutoscalingPolicy;
use crate::api::recommendation::Recommendation;
use crate::api::recommendation_policy::RecommendationPolicy;
use crate::api::scale_point::OriginalTargets;
use crate::api::sizing::Sizing;
use crate::api::usage_history::{UsageHistory, restore, store};
use crate::model::history::Track;
use crate::model::reason::Code;

/// The lines of one file of every locked release.
macro_rules! released {
    ($file:literal) => {
        released!($file of "52e03a6")
    };
    ($file:literal of $($commit:literal),+) => {
        [$(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/", $commit, "/", $file))),+]
            .into_iter()
            .flat_map(str::lines)
    };
}

fn stored() -> impl Iterator<Item = Value> {
    released!("stored.jsonl").map(|line| serde_json::from_str(line).unwrap())
}

/// The path of each stored value that is missing or different after it has been read and written again.
fn lost(path: &str, stored: &Value, again: &Value) -> Vec<String> {
    match stored {
        Value::Object(fields) if again.is_object() => {
            fields.iter().flat_map(|(key, field)| lost(&format!("{path}.{key}"), field, &again[key])).collect()
        }
        Value::Array(items) if again.as_array().is_some_and(|again| again.len() == items.len()) => {
            items.iter().enumerate().flat_map(|(at, item)| lost(&format!("{path}[{at}]"), item, &again[at])).collect()
        }
        _ if stored == again => Vec::new(),
        // People write numbers and switches bare or in quotes, and snug keeps both as text.
        Value::Bool(_) | Value::Number(_) if path.contains(".spec.") && again.as_str() == Some(&stored.to_string()) => {
            Vec::new()
        }
        _ => vec![format!("{path}: {stored} became {again}")],
    }
}

fn reopen<Object: Serialize + DeserializeOwned>(stored: &Value) -> Value {
    let object: Object = serde_path_to_error::deserialize(stored).unwrap();
    serde_json::to_value(object).unwrap()
}

fn reopen_record<Record: PodRecord>(stored: &str) -> String {
    Record::decode(stored).unwrap().encode()
}

#[test]
fn every_stored_object_opens_and_loses_nothing() {
    let mut kinds = BTreeSet::new();
    for object in stored().filter(|object| object["apiVersion"].as_str().unwrap().starts_with("snug.dev/")) {
        let kind = object["kind"].as_str().unwrap();
        let again = match kind {
            "AutoscalingPolicy" => reopen::<AutoscalingPolicy>(&object),
            "MetricProfile" => reopen::<MetricProfile>(&object),
            "Recommendation" => reopen::<Recommendation>(&object),
            "RecommendationPolicy" => reopen::<RecommendationPolicy>(&object),
            "Sizing" => reopen::<Sizing>(&object),
            "UsageHistory" => reopen::<UsageHistory>(&object),
            _ => Value::Null,
        };
        assert_eq!(lost(&format!("{kind} {}", object["metadata"]["name"]), &object, &again), [""; 0]);
        kinds.insert(kind.to_owned());
    }
    assert!(kinds.len() >= 6, "{kinds:?}");
}

#[test]
fn every_stored_annotation_opens_and_loses_nothing() {
    let mut keys = BTreeSet::new();
    for object in stored() {
        let places = [&object["metadata"], &object["spec"]["template"]["metadata"]];
        for (key, text) in places.into_iter().filter_map(|metadata| metadata["annotations"].as_object()).flatten() {
            let text = text.as_str().unwrap();
            if !key.starts_with("snug.dev/") || !text.starts_with('{') {
                continue;
            }
            let again = match key.as_str() {
                Originals::KEY => reopen_record::<Originals>(text),
                Attempt::KEY => reopen_record::<Attempt>(text),
                Boost::KEY => reopen_record::<Boost>(text),
                OriginalTargets::KEY => reopen_record::<OriginalTargets>(text),
                _ => Value::Null.to_string(),
            };
            let [record, again] = [text, &again].map(|text| serde_json::from_str(text).unwrap());
            assert_eq!(lost(&format!("{} {key}", object["metadata"]["name"]), &record, &again), [""; 0]);
            keys.insert(key.clone());
        }
    }
    assert!(keys.len() >= 4, "{keys:?}");
}

/// A changed scale or a renumbered track would still decode, so this checks values against the capture's made-up usage.
#[test]
fn a_stored_history_opens_to_the_usage_that_went_into_it() {
    const MIB: f64 = 1_048_576.0;
    let expected = [
        (Track::Cpu, 0.09..0.32),
        (Track::Memory, 250.0 * MIB..350.0 * MIB),
        (Track::HeapLow, 118.0 * MIB..122.0 * MIB),
        (Track::HeapLive, 98.0 * MIB..102.0 * MIB),
    ];
    let is_measured =
        |object: &Value| object["kind"] == "UsageHistory" && object["spec"]["targetRef"]["name"] == "measured";
    let histories: Vec<Value> = stored().filter(is_measured).collect();
    assert!(!histories.is_empty());
    for object in histories {
        let history = serde_json::from_value::<UsageHistory>(object).unwrap().spec.open().unwrap();
        for (track, range) in &expected {
            let series = &history["app"].tracks[track];
            let middle = series.get(series.first.midpoint(series.last())).unwrap();
            assert!(range.contains(&middle), "{track:?}: {middle}");
        }
        let span = history["app"].span.unwrap();
        assert_eq!(history["app"].tracks[&Track::Cpu].last(), Track::Cpu.slot(span.until));
        assert!(restore(&store(&history)).unwrap() == history);
    }
}

#[test]
fn every_released_reason_is_still_a_code() {
    // `snug status` alone says NotSeen, and nothing stores it.
    let gone = released!("reasons.txt").filter(|reason| *reason != "NotSeen" && reason.parse::<Code>().is_err());
    assert_eq!(gone.collect::<Vec<_>>(), [""; 0]);
}
