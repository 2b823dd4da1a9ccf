//! A workload's usage, row by row in order of time.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::model::figures::Figures;
use crate::model::history::Track;
use crate::model::intervals::{Interval, Measured, Metric, Stats, Subject};
use crate::model::resources::{ByResource, Field, Resources, Sizes};
use crate::recommend::analysis::OfflineAnalysis;

const SLOT: SignedDuration = SignedDuration::from_mins(5);

pub struct UsageSeries {
    pub subject: Subject,
    /// The resources that each container had when it first appeared.
    pub baseline: Sizes,
    pub rows: Vec<UsageRow>,
}

pub struct UsageRow {
    pub container: String,
    pub interval: Interval,
    /// The hours that the row stands for, times its number of Pods.
    pub pod_hours: f64,
    /// The position in the input, and the time as it was written, of each row of CSV that is merged into this row.
    pub written: Vec<(usize, String)>,
}

impl UsageSeries {
    pub fn from_intervals(subject: Subject, containers: BTreeMap<String, Measured>) -> Self {
        let mut baseline = Sizes::new();
        let mut rows = Vec::new();
        for (container, mut measured) in subject.under_lasting_names(containers) {
            measured.intervals.sort_by_key(|interval| interval.end);
            let mut shortest = ShortestGap::default();
            let moments = measured.intervals.chunk_by_mut(|a, b| a.end == b.end).map(|same| shortest.measure(same));
            let moments: Vec<_> = moments.collect();
            measured.tidy();
            baseline.insert(container.clone(), measured.intervals.first().map(resources_in).unwrap_or_default());
            let each = measured.intervals.into_iter().zip(moments);
            rows.extend(each.map(|(interval, (pod_hours, written))| UsageRow {
                container: container.clone(),
                interval,
                pod_hours,
                written,
            }));
        }
        rows.sort_by_key(|row| row.interval.end);
        Self { subject, baseline, rows }
    }

    pub fn from_history(OfflineAnalysis { subject, history, current, .. }: OfflineAnalysis) -> Self {
        let mut rows = Vec::new();
        for (container, history) in history.iter().filter(|(name, _)| current.contains_key(*name)) {
            let samples = [Track::Cpu, Track::Memory].into_iter().flat_map(|track| history.samples(track));
            let ends: BTreeSet<i64> = samples.map(|(start, _)| start + SLOT.as_secs()).collect();
            for end in ends.into_iter().filter_map(|end| Timestamp::from_second(end).ok()) {
                let metrics =
                    [(Metric::CpuUsage, Track::Cpu), (Metric::MemoryUsage, Track::Memory)].map(|(metric, track)| {
                        // The value is lowered very slightly, or recording it again would round it up a step.
                        let value = history.get(track, end).map(|value| value * (1.0 - 1e-9));
                        (metric, Stats { min: None, max: value, avg: value, sum: None }.checked())
                    });
                let interval = Interval { end, length: Some(SLOT), metrics: metrics.into(), ..Interval::default() };
                let pod_hours = history.get(Track::Pods, end).map_or(1.0, f64::round) * hours(SLOT);
                rows.push(UsageRow { container: container.clone(), interval, pod_hours, written: Vec::new() });
            }
        }
        rows.sort_by_key(|row| row.interval.end);
        Self { subject, baseline: current, rows }
    }
}

impl UsageRow {
    /// Returns the mean of CPU, and the peak of memory.
    pub fn used(&self) -> ByResource<Option<f64>> {
        let [cpu, memory] = [Metric::CpuUsage, Metric::MemoryUsage].map(|metric| self.interval.stats(metric));
        ByResource { cpu: cpu.avg.or(cpu.max), memory: memory.peak() }
    }
}

/// Gives a row that has no start the length of the shortest gap so far. The usual gap will not do, since it would
/// depend on rows that come later.
#[derive(Default)]
struct ShortestGap {
    gap: Option<SignedDuration>,
    last: Option<Timestamp>,
}

impl ShortestGap {
    /// Takes the rows that end at one time, and returns their Pod-hours and how they were written.
    fn measure(&mut self, same: &mut [Interval]) -> (f64, Vec<(usize, String)>) {
        let mut length = SignedDuration::ZERO;
        let mut counted = 1.0_f64;
        let mut named = BTreeSet::new();
        for interval in &mut *same {
            let gap = self.last.replace(interval.end).map(|last| interval.end.duration_since(last));
            self.gap = self.gap.into_iter().chain(gap.filter(SignedDuration::is_positive)).min();
            length = length.max(interval.length.or(self.gap).unwrap_or(SLOT));
            counted = counted.max(interval.stats(Metric::CpuUsage).pods().unwrap_or(1.0));
            named.extend(interval.pod.clone());
            // A sample stands for an hour's usage at most, though its request is paid for until the next sample.
            interval.length.get_or_insert(length.min(SignedDuration::from_hours(1)));
        }
        (
            counted.max(named.len() as f64) * hours(length),
            same.iter_mut().filter_map(|one| one.written.take()).collect(),
        )
    }
}

fn hours(length: SignedDuration) -> f64 {
    length.as_secs_f64() / 3600.0
}

fn resources_in(interval: &Interval) -> Resources {
    let metrics = [Metric::CpuRequest, Metric::MemoryRequest, Metric::CpuLimit, Metric::MemoryLimit];
    let mut figures = Figures::default();
    for (field, metric) in Field::ALL.into_iter().zip(metrics) {
        figures[field] = interval.stats(metric).avg;
    }
    figures.to_resources(drop)
}
