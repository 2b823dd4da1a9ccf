use proptest::prelude::*;

use super::{MI, history, minutes, policy};
use crate::fixtures::{later, pod, seeded};
use crate::model::history::{History, Recorder, Sample, Track};
use crate::model::resources::{Resource, Sizes};
use crate::recommend::results::Results;
use crate::settings::recommendation_policy::{RecommendationMethod, RecommendationPolicy};

fn computed(spec: &str, history: &History, baseline: &str) -> Sizes {
    let RecommendationMethod::Rules(rules) = RecommendationPolicy::read(&policy(spec).to_string()).unwrap().method
    else {
        panic!()
    };
    Results::by_rules(&rules, Track::steady, history, &pod(baseline).sizes()).sizes
}

/// Compares sizes, allowing for the precision that stored history and rounding lose.
#[track_caller]
fn assert_near(computed: &Sizes, expected: &str) {
    let expected = pod(expected).sizes();
    let is_near = expected.iter().all(|(name, expected)| {
        Resource::ALL.into_iter().all(|resource| {
            let [is, should] = [&computed[name], expected].map(|resources| resources.or_zero(resource.request()));
            is.distance(should) <= should.scaled(1, 100) + resource.step()
        })
    });
    assert!(is_near && computed.len() == expected.len(), "{}", serde_json::json!(computed));
}

#[test]
fn buffers_bounds_and_floors_come_in_that_order_and_amounts_are_shared() {
    let side = minutes(1..=5, 100.0, 100.0).into_iter().map(|sample| Sample { container: "side".into(), ..sample });
    let history = history(minutes(1..=5, 100.0, 300.0).into_iter().chain(side));
    let requested = "app 900m/- 1000Mi/-; side 100m/- 1000Mi/-";
    let partly = "app 900m/- 1000Mi/-; side -/- -/-";
    let cases = [
        ("buffer: {cpu: 10%, memory: 50%}", requested, "app 110m/- 450Mi/-; side 110m/- 150Mi/-"),
        ("buffer: {cpu: 1, memory: 200Mi}", requested, "app 1/- 400Mi/-; side 200m/- 200Mi/-"),
        ("buffer: {cpu: 1, memory: 200Mi}", partly, "app 600m/- 450Mi/-; side 600m/- 150Mi/-"),
        (
            "limits: {requestMin: {cpu: 50%}, requestMax: {memory: 20%}}",
            partly,
            "app 450m/- 200Mi/-; side 100m/- 100Mi/-",
        ),
        ("buffer: {cpu: 900%}, limits: {requestMax: {cpu: 500m}}", requested, "app 450m/- 300Mi/-; side 50m/- 100Mi/-"),
        ("limits: {requestMin: {memory: 800Mi}}", partly, "app 100m/- 600Mi/-; side 100m/- 200Mi/-"),
        ("limits: {requestMax: {cpu: 2m, memory: 2Mi}}", requested, "app 10m/- 10Mi/-; side 10m/- 10Mi/-"),
        (
            "limits: {requestMax: {cpu: 800m}}",
            "app 4/- 1Gi/-; side 10m/- 1Gi/-",
            "app 100m/- 300Mi/-; side 80m/- 100Mi/-",
        ),
        ("", "app -/- -/-; unmeasured 1/- -/-", "app 100m/- 300Mi/-"),
    ];
    for (spec, baseline, expected) in cases {
        assert_near(&computed(spec, &history, baseline), expected);
    }
}

#[test]
fn each_resource_has_its_own_window_and_one_that_is_mostly_gap_reaches_back() {
    let spec = "historyWindowDuration: {cpu: 1h, memory: 3h}";
    let then_calm = |from| history([minutes(1..=60, 900.0, 900.0), minutes(from..=150, 100.0, 100.0)].concat());
    assert_near(&computed(spec, &then_calm(61), "app -/- -/-"), "app 100m/- 900Mi/-");
    assert_near(&computed(spec, &then_calm(141), "app -/- -/-"), "app 900m/- 900Mi/-");
}

#[test]
fn cpu_pressure_holds_back_part_of_a_decrease_and_raises_nothing() {
    for (at, stall, request, expected) in [
        ("1500m", 30.0, "1", "640m"),
        ("1500m", 80.0, "1", "1"),
        ("1500m", 80.0, "50m", "100m"),
        ("0m", 80.0, "1", "100m"),
    ] {
        let mut recorder = Recorder::new(history(minutes(1..=1600, 100.0, 100.0)));
        recorder.record_pressure(later(at), stall);
        assert_near(
            &computed("", &recorder.history, &format!("app {request}/- 1Gi/-")),
            &format!("app {expected}/- 100Mi/-"),
        );
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn stored_history_costs_a_percentile_about_one_percent(mut values in prop::collection::vec(300.0..30_000.0_f64, 1..288), percent in 50..=100_usize) {
        let samples = values.iter().zip(1..).flat_map(|(&value, slot)| minutes(5 * slot..=5 * slot, value, value));
        let requests = computed(&format!("strategyPercentile: {{cpu: {percent}, memory: {percent}}}"), &history(samples), "app -/- -/-")["app"].requests;
        values.sort_by(f64::total_cmp);
        let exact = values[(values.len() * percent).div_ceil(100) - 1];
        for value in [requests.cpu.unwrap().as_f64() * 1000.0, requests.memory.unwrap().as_f64() / MI] {
            prop_assert!((value / exact - 1.0).abs() < 0.014, "{value} for {exact}");
        }
    }
}
