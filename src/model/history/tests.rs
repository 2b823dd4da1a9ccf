use crate::model::workload::WorkloadKind;
use jiff::SignedDuration;
use proptest::prelude::*;

use super::scale::{code_of, value_of};
use super::*;
use crate::fixtures::{NOW, later, sample, seeded};

fn recorded(samples: impl IntoIterator<Item = Sample>) -> Recorder {
    let mut recorder = Recorder::default();
    samples.into_iter().for_each(|sample| _ = recorder.record([sample]));
    recorder
}

/// Returns a track's value at a time, to two significant digits.
fn at(recorder: &Recorder, track: Track, time: &str) -> Option<f64> {
    recorder.history.get("app")?.get(track, later(time)).map(|value| format!("{value:.1e}").parse().unwrap())
}

#[test]
fn a_slot_has_the_mean_of_its_busiest_pod_and_the_peak_memory_of_any() {
    let other = |sample| Sample { pod: "other".into(), ..sample };
    let recorder = recorded([
        sample("1m", 0.9, 1e8),
        other(sample("1m", 0.4, 3e8)),
        sample("2m", 0.1, 2e8),
        other(sample("2m", 0.4, 1e8)),
        sample("11m", 0.0, 1e8),
    ]);
    let tracks = [Track::Cpu, Track::CpuPeak, Track::Memory, Track::MemoryLow, Track::Pods];
    assert_eq!(tracks.map(|track| at(&recorder, track, "5m")), [0.5, 0.9, 3e8, 1e8, 2.0].map(Some));
    assert_eq!(["10m", "15m"].map(|time| at(&recorder, Track::Cpu, time)), [None, Some(0.0)]);
}

#[test]
fn startup_usage_is_kept_apart() {
    let recorder = recorded([Sample { is_startup: true, ..sample("1m", 2.0, 4e8) }, sample("2m", 0.1, 1e8)]);
    let tracks = [Track::Cpu, Track::Memory, Track::StartupCpu, Track::StartupMemory];
    assert_eq!(tracks.map(|track| at(&recorder, track, "2m")), [0.1, 1e8, 2.0, 4e8].map(Some));
}

#[test]
fn an_impossible_value_is_no_sample() {
    for value in [f64::NAN, f64::INFINITY, -1.0, 1e30] {
        assert_eq!(recorded([sample("1m", value, value)]).history, History::new());
    }
    assert_eq!(at(&recorded([sample("1m", 1.0, 0.0)]), Track::Memory, "1m"), None);
}

#[test]
fn fifteen_days_are_kept_and_a_longer_silence_starts_the_span_again() {
    let mut recorder = recorded((1..=400).map(|hour| sample(&format!("{hour}h"), 1.0, 1e8)));
    recorder.trim(later("400h"));
    assert_eq!(["39h", "40h"].map(|time| at(&recorder, Track::Cpu, time)), [None, Some(1.0)]);
    assert_eq!(recorder.history["app"].span, Some(Span { from: later("59m"), until: later("400h") }));
    let before_the_pause = recorder.history.clone();
    recorder.trim(later("760h"));
    assert_eq!(recorder.history, before_the_pause);
    recorder.trim(later("800h"));
    assert_eq!(recorder.history, History::new());
}

#[test]
fn a_few_samples_far_apart_are_a_long_span_only_for_a_job() {
    let history = recorded(["5m", "200h"].map(|time| sample(time, 1.0, 1e8))).history;
    let minutes = |kind| span(&history, &kind, history.keys()).unwrap().length().as_mins();
    assert_eq!([WorkloadKind::Deployment, WorkloadKind::CronJob].map(minutes), [70, 11_996]);
}

#[test]
fn another_source_replaces_only_the_time_that_it_covers() {
    let mut recorder = recorded(["1h", "2h", "3h"].map(|time| sample(time, 1.0, 4e8)));
    recorder.start_over();
    recorder.record([sample("2h", 0.5, 1e8)]);
    assert_eq!(["1h", "2h", "3h"].map(|time| at(&recorder, Track::Memory, time)), [Some(4e8), Some(1e8), None]);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_value_is_kept_to_within_a_percent(exponent in -5.0..15.0_f64) {
        let value = 10_f64.powf(exponent);
        let [below, above] = [f64::floor, f64::ceil].map(|round| value_of(code_of(value, round)).unwrap() / value);
        prop_assert!((0.99..=1.0).contains(&below) && (1.0..=1.01).contains(&above));
    }

    #[test]
    fn samples_at_any_times_in_any_order_stay_within_the_retention(hours in prop::collection::vec(-900..900_i64, 1..30)) {
        let recorder = recorded(hours.iter().map(|hour| sample(&format!("{hour}h"), 1.0, 1e8)));
        let newest = NOW + SignedDuration::from_hours(*hours.iter().max().unwrap());
        for (track, series) in &recorder.history["app"].tracks {
            prop_assert!(series.codes.len() as i64 <= track.most_slots());
            prop_assert!(series.last() == track.slot(newest) || *track == Track::SustainedCpu);
        }
    }
}
