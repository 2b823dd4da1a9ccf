use jiff::SignedDuration;
use proptest::prelude::*;

use super::Backtest;
use super::score::Score;
use super::usage_series::UsageSeries;
use crate::fixtures::{NOW, seeded};
use crate::index::Index;
use crate::model::intervals::{Interval, Measured, Metric, Stats, Subject};
use crate::model::resources::{Amounts, Resource};

const MI: f64 = 1_048_576.0;
const HOUR: usize = 12;
const DAY: usize = 24 * HOUR;

/// Builds a row for every five minutes. A level of 1 is a tenth of a core and 100 MiB, and `None` is a gap.
fn series(levels: impl IntoIterator<Item = Option<f64>>) -> UsageSeries {
    let intervals = levels.into_iter().zip(1..).filter_map(|(level, row)| {
        let stats = |unit: f64| Some(Ok(Stats { avg: Some(level? * unit), ..Stats::default() }));
        let metrics = vec![(Metric::CpuUsage, stats(0.1)?), (Metric::MemoryUsage, stats(100.0 * MI)?)];
        Some(Interval { end: NOW + SignedDuration::from_mins(5 * row), metrics, ..Interval::default() })
    });
    let measured = Measured { intervals: intervals.collect(), ..Measured::default() };
    UsageSeries::from_intervals(Subject::new("", "deployment", "web"), [("app".into(), measured)].into())
}

fn replay(series: &UsageSeries, strategy: &str, settings: &[(&str, &str)]) -> Vec<Amounts> {
    let mut backtest =
        Backtest::new(Index::new(""), settings.iter().map(|&(key, value)| (key.into(), value.into())).collect());
    backtest.prepare(strategy).unwrap();
    backtest.replay(series, strategy).unwrap().1
}

/// Some days of usage in a given shape with 2% of noise, and what a strategy requests for them.
struct Run {
    series: UsageSeries,
    requests: Vec<Amounts>,
}

impl Run {
    fn new(days: usize, strategy: &str, settings: &[(&str, &str)], shape: impl Fn(usize) -> Option<f64>) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let series = series((0..days * DAY).map(|row| Some(shape(row)? * (1.0 + 0.02 * random.f64()))));
        Self { requests: replay(&series, strategy, settings), series }
    }

    /// Returns the request at a row, in the shape's units.
    fn at(&self, row: usize, resource: Resource) -> f64 {
        self.requests[row][resource].unwrap().as_f64() / if resource == Resource::Cpu { 0.1 } else { 100.0 * MI }
    }

    /// Counts the rows, from `from` on, that used more than their request.
    fn over(&self, from: usize, resource: Resource) -> usize {
        let rows = self.series.rows.iter().zip(&self.requests).skip(from);
        rows.filter(|(row, request)| row.used()[resource] > request[resource].map(|amount| amount.as_f64())).count()
    }

    fn cpu_slack(&self, from_day: i64) -> f64 {
        let mut score = Score::default();
        score.add(&self.series, &self.requests, SignedDuration::from_hours(24 * from_day));
        score.fit.cpu.slack().unwrap()
    }
}

fn nightly(row: usize) -> Option<f64> {
    Some(if (2 * HOUR..3 * HOUR).contains(&(row % DAY)) { 10.0 } else { 1.0 })
}

const RELIABILITY: (&str, &str) = ("cpu.optimization-goal", "Reliability");
const DAILY: (&str, &str) = ("schedule", "0 12 * * *");

#[test]
fn cpu_rises_five_minutes_after_its_load_and_memory_on_the_hour_and_they_fall_over_an_hour_and_over_days() {
    let step = 4 * DAY + 3;
    let run = Run::new(7, "adaptive", &[], |row| Some(if (step..5 * DAY).contains(&row) { 3.0 } else { 1.0 }));
    assert!(run.at(step, Resource::Cpu) < 1.2 && (3.06..3.5).contains(&run.at(step + 1, Resource::Cpu)));
    assert!(run.at(4 * DAY + HOUR - 1, Resource::Memory) < 1.2 && run.at(4 * DAY + HOUR, Resource::Memory) > 3.06);
    assert!(run.at(5 * DAY + HOUR - 1, Resource::Cpu) > 3.0 && run.at(5 * DAY + HOUR, Resource::Cpu) < 1.2);
    assert!(run.at(7 * DAY - 1, Resource::Memory) > 2.0);
}

#[test]
fn a_nightly_batch_overruns_for_five_minutes_unless_the_goal_is_reliability() {
    let [balanced, reliable] = [&[][..], &[RELIABILITY]].map(|settings| Run::new(6, "adaptive", settings, nightly));
    assert_eq!([&balanced, &reliable].map(|run| run.over(2 * DAY, Resource::Cpu)), [4, 0]);
    assert!(reliable.at(6 * DAY - 1, Resource::Cpu) < 1.5);
    assert_eq!(balanced.over(DAY, Resource::Memory), 0);
}

#[test]
fn on_a_daily_schedule_cpu_rises_at_once_in_place_and_everything_else_waits_for_the_tick() {
    let is_tick = |row: usize| row % DAY == 4 * HOUR;
    for (method, rises_at_once) in [("inplace", true), ("recreate", false)] {
        let run = Run::new(6, "adaptive", &[DAILY, ("apply.method", method)], nightly);
        let between_ticks =
            (DAY..6 * DAY).filter(|&row| !is_tick(row)).map(|row| (run.requests[row - 1], run.requests[row]));
        let changes: Vec<_> = between_ticks.filter(|(before, after)| before != after).collect();
        assert_eq!(!changes.is_empty(), rises_at_once, "{method}");
        assert!(changes.iter().all(|(before, after)| before.cpu < after.cpu && before.memory == after.memory));
    }
}

#[test]
fn a_weekly_peak_is_expected_the_second_time() {
    let weekly = |row: usize| Some(if (DAY..DAY + 6 * HOUR).contains(&(row % (7 * DAY))) { 4.0 } else { 1.0 });
    for settings in [&[RELIABILITY][..], &[DAILY, ("apply.method", "recreate")]] {
        let run = Run::new(9, "adaptive", settings, weekly);
        assert!(Resource::ALL.iter().all(|&resource| run.at(8 * DAY, resource) > 3.9), "{settings:?}");
        assert_eq!(run.over(2 * DAY, Resource::Memory), 0);
    }
    assert!(Run::new(9, "balanced", &[], weekly).at(8 * DAY, Resource::Memory) < 1.5);
}

#[test]
fn memory_stays_ahead_of_a_leak() {
    for settings in [&[][..], &[DAILY]] {
        let run = Run::new(8, "adaptive", settings, |row| Some(1.0 + 0.2 * row as f64 / DAY as f64));
        assert_eq!(run.over(5 * DAY, Resource::Memory), 0, "{settings:?}");
    }
}

#[test]
fn an_idle_workload_rests_at_the_floor_and_one_burst_does_not_blow_it_up() {
    let idle = Run::new(4, "adaptive", &[], |_| Some(0.001));
    assert!(idle.requests[HOUR..].iter().all(|request| *request == idle.requests[HOUR]));
    assert_eq!(
        Resource::ALL.map(|resource| idle.at(HOUR, resource)).map(|level| (level * 100.0).round()),
        [10.0, 10.0]
    );
    let bursts = Run::new(4, "adaptive", &[], |row| Some(if row % 61 == 0 { 5.0 } else { 0.001 }));
    assert!((2 * DAY..4 * DAY).all(|row| bursts.at(row, Resource::Cpu) < 5.0 * 1.3 * 2.0));
}

#[test]
fn a_gap_is_not_taken_for_idleness() {
    let run = Run::new(14, "adaptive", &[], |row| (!(4 * DAY..13 * DAY).contains(&row)).then_some(2.0));
    for resource in Resource::ALL {
        assert!((4 * DAY..5 * DAY).all(|row| (2.0..2.5).contains(&run.at(row, resource))), "{resource}");
    }
}

#[test]
fn a_goal_sets_the_risk() {
    let noise = |row: usize| Some(1.0 + fastrand::Rng::with_seed(row as u64).f64().powi(8));
    let runs = ["Savings", "Balanced", "Reliability"].map(|goal| {
        Run::new(5, "adaptive", &[("cpu.optimization-goal", goal), ("memory.optimization-goal", goal)], noise)
    });
    assert!(runs.each_ref().map(|run| run.cpu_slack(3)).is_sorted_by(|a, b| a < b));
    assert!(runs.each_ref().map(|run| run.over(3 * DAY, Resource::Cpu)).is_sorted_by(|a, b| a >= b));
    assert!(runs.each_ref().map(|run| run.at(5 * DAY - 1, Resource::Memory)).is_sorted_by(|a, b| a < b));
}

#[test]
fn rows_are_empty_until_the_gates_let_a_value_through_and_steps_apply() {
    let series = series((0..3 * DAY).map(|row| Some(if row < 2 * DAY { 1.0 } else { 10.0 })));
    let first =
        |settings: &[(&str, &str)]| replay(&series, "krr", settings).iter().position(|request| !request.is_empty());
    assert_eq!(
        [first(&[]), first(&[("learning-period", "P1D")]), first(&[("auto-deploy", "false")])],
        [Some(HOUR), Some(DAY), None]
    );
    let stepped = replay(&series, "krr", &[("apply.max-percent-increase", "50")]);
    let memory = [0, 1, 2].map(|hour| Resource::Memory.show(stepped[2 * DAY + hour * HOUR].memory.unwrap()));
    assert_eq!(memory, ["117Mi", "175Mi", "262Mi"]);
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn changing_later_samples_never_changes_an_earlier_request(
        seed: u64,
        from in 1..2 * DAY,
        strategy in prop::sample::select(vec!["adaptive", "adaptive", "balanced", "vpa", "krr"]),
        schedule in prop::sample::select(vec!["0 * * * *", "@hourly", "PT6H"]),
    ) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut levels = |rows: usize, gaps: f64, most: f64| -> Vec<_> {
            (0..rows).map(|_| (random.f64() > gaps).then(|| 0.1 + random.f64() * most)).collect()
        };
        let past = levels(from, 0.1, 2.0);
        // Even the row itself has no say in its own request.
        let futures = [(Some(0.1), levels(HOUR, 0.0, 1.0)), (Some(90.0), levels(DAY, 0.7, 50.0))];
        let [a, b] = futures.map(|(row, rest)| replay(&series([past.clone(), vec![row], rest].concat()), strategy, &[("schedule", schedule)]));
        let known = past.iter().flatten().count();
        prop_assert_eq!(&a[..=known], &b[..=known]);
    }
}
