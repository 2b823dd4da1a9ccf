//! Measures what it costs the recommender to evaluate every workload once.

use crate::measure::cpu_time;
use crate::support::api::CLUSTER;
use crate::support::await_within;
use crate::support::manifests::yaml;
use crate::support::process::Snug;
use crate::traces::TRACES;
use crate::{Bench, SETTLE_TIMEOUT, history};

const ROUNDS_TIMED: u64 = 5;

const PERCENTILE: &str = "strategyType: percentile, strategyPercentile: {cpu: 95, memory: 99}, historyWindowDuration: {cpu: 360h, memory: 360h}, buffer: {memory: 20%}";

/// Takes the place of the default preset.
fn use_policy(spec: &str) {
    CLUSTER.apply(yaml(&format!("{{kind: RecommendationPolicy, metadata: {{name: adaptive}}, spec: {{{spec}}}}}")));
}

pub fn measure(bench: &Bench) {
    let strategies = [
        ("Percentile", PERCENTILE),
        ("Adaptive", "strategyType: adaptive"),
        ("Kruize", "strategyType: kruize, kruize: {terms: [long]}"),
    ];
    let snug = bench.start(&["--roles=recommender"]);
    for (name, spec) in strategies {
        use_policy(&format!("{spec}, evaluationPeriod: 1s"));
        println!("{name}: {:.0} ms of CPU a round", time_rounds(&snug, bench.workloads as u64));
    }
    CLUSTER.delete("RecommendationPolicy", "adaptive");
    let size = |workload| history::replayed("Deployment", "web", workload)["spec"]["containers"][0].to_string().len();
    let stored = (0..TRACES.len()).map(size).sum::<usize>() / TRACES.len();
    println!("Stored: {:.1} KiB a container", stored as f64 / 1024.0);
}

fn time_rounds(snug: &Snug, count: u64) -> f64 {
    let evaluations = || snug.metric("snug_evaluations_total");
    let after = |rounds: u64| {
        let goal = evaluations() + rounds * count;
        await_within(SETTLE_TIMEOUT, || evaluations() >= goal, true);
        (evaluations(), cpu_time(snug.child.id()))
    };
    // The first rounds write the Recommendations, so they are not timed.
    let before = after(3);
    let then = after(ROUNDS_TIMED);
    (then.1 - before.1).as_secs_f64() * 1000.0 * count as f64 / (then.0 - before.0) as f64
}
