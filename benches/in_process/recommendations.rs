//! What the default strategy requests for each trace, slot by slot, as `snug backtest` works it out.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::backtest::Backtest;
use crate::backtest::usage_series::{UsageRow, UsageSeries};
use crate::index::Index;
use crate::model::intervals::{Interval, Metric, Stats, Subject};
use crate::model::resources::{Amounts, Sizes};
use crate::traces::{SLOT_SECONDS, SLOTS_IN_A_DAY, TRACES, Trace};

const DAYS: usize = 10;

/// The requests on each trace's last day.
pub struct Recommendations(Vec<Vec<Amounts>>);

impl Recommendations {
    pub fn new() -> Self {
        let mut backtest = Backtest::new(Index::new(""), BTreeMap::new());
        let last_day = |trace: &Trace| {
            let (_, mut requests) = backtest.replay(&series(trace), "adaptive").unwrap();
            requests.split_off(requests.len() - SLOTS_IN_A_DAY)
        };
        Self(TRACES.iter().map(last_day).collect())
    }

    /// Workloads that share a trace are at different times of its day.
    pub fn get(&self, workload: usize, slot: usize) -> Amounts {
        self.0[workload % self.0.len()][(slot + workload / self.0.len() * 37) % SLOTS_IN_A_DAY]
    }
}

fn series(trace: &Trace) -> UsageSeries {
    let rows = trace.iter().take(DAYS * SLOTS_IN_A_DAY).zip(1..).map(|(&[cores, bytes], slot)| {
        let stats = |value: f64| Stats { avg: Some(value), max: Some(value), ..Stats::default() }.checked();
        let interval = Interval {
            end: Timestamp::from_second(1_700_006_400 + slot * SLOT_SECONDS).unwrap(),
            length: Some(SignedDuration::from_secs(SLOT_SECONDS)),
            metrics: vec![(Metric::CpuUsage, stats(cores)), (Metric::MemoryUsage, stats(bytes))],
            ..Interval::default()
        };
        UsageRow { container: "app".into(), interval, pod_hours: 0.0, written: Vec::new() }
    });
    UsageSeries { subject: Subject::new("shop", "deployment", "web"), baseline: Sizes::new(), rows: rows.collect() }
}
