mod estate;
mod evaluation;
mod heap;
mod page_cache;
mod percentile;
mod sampling;
mod shrink;

use serde_json::Value;

use crate::fixtures::{merged, sample, yaml};
use crate::model::history::{History, Recorder, Sample};
use crate::settings::recommendation_policy::RecommendationPolicy;

const MI: f64 = 1_048_576.0;

/// Returns a policy that takes the peak of the last day. `spec` is the inside of a YAML map of fields to override.
fn policy(spec: &str) -> Value {
    let peak =
        "{kind: RecommendationPolicy, metadata: {name: peak}, spec: {strategyType: percentile, evaluationPeriod: 1m,
        strategyPercentile: {cpu: 100, memory: 100}, historyWindowDuration: {cpu: 24h, memory: 24h}}}";
    merged(yaml(peak), &format!("spec: {{{spec}}}"))
}

/// Makes a sample for each of these minutes after `NOW`, from millicores and mebibytes.
fn minutes(minutes: impl Iterator<Item = i64>, cpu: f64, memory: f64) -> Vec<Sample> {
    minutes.map(|minute| sample(&format!("{minute}m"), cpu / 1000.0, memory * MI)).collect()
}

fn history(samples: impl IntoIterator<Item = Sample>) -> History {
    let mut recorder = Recorder::default();
    recorder.record(samples);
    recorder.history
}

#[test]
fn a_mistake_in_a_policy_names_the_field_the_value_and_the_fix() {
    let kruize =
        |rest: &str| format!("strategyType: kruize, strategyPercentile: null, historyWindowDuration: null, {rest}");
    let cases = [
        ("strategyType: null".into(), "spec.strategyType is missing; write"),
        ("strategyPercentile: {cpu: 49}".into(), "spec.strategyPercentile.cpu is \"49\"; write"),
        ("strategyPercentile: {memory: null}".into(), "spec.strategyPercentile.memory is missing; write"),
        ("historyWindowDuration: {cpu: 0s}".into(), "spec.historyWindowDuration.cpu is \"0s\"; write"),
        ("evaluationPeriod: null".into(), "spec.evaluationPeriod is missing; write"),
        ("buffer: {memory: -5%}".into(), "spec.buffer.memory is \"-5%\"; write"),
        ("limits: {requestMin: {cpu: 2}, requestMax: {cpu: 1}}".into(), "spec.limits.requestMin.cpu is above"),
        ("jvm: {heapUsedPercentile: 10}".into(), "spec.jvm.heapUsedPercentile is \"10\"; write"),
        ("jvm: {minHeapXmsRatioOfMemory: 1}".into(), "spec.jvm.minHeapXmsRatioOfMemory is \"1\"; write"),
        ("jvm: {maxHeapXmx: 512Ki}".into(), "spec.jvm.maxHeapXmx is \"512Ki\"; write"),
        ("jvm: {minHeapXms: 2Gi, maxHeapXms: 1Gi}".into(), "spec.jvm.minHeapXms is above"),
        ("source: vpa".into(), "spec.strategyType does not go with"),
        (kruize("buffer: {cpu: 5%}"), "spec.buffer does not go with"),
        (kruize("kruize: {models: [cost, performance]}"), "spec.kruize.models and terms name several"),
        (kruize("kruize: {models: [mine]}"), "spec.kruize.models has \"mine\"; write"),
        (kruize("kruize: {terms: [weekly]}"), "spec.kruize.terms has \"weekly\"; write"),
        (
            kruize("kruize: {models: [m], modelTunables: {m: {cpuPercentile: 101}}}"),
            "spec.kruize.modelTunables.m.cpuPercentile is \"101\"",
        ),
    ];
    for (spec, expected) in cases {
        let problem = RecommendationPolicy::read(&policy(&spec).to_string()).unwrap_err();
        assert!(problem.starts_with(expected), "{problem}");
    }
}
