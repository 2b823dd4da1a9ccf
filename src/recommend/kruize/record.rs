//! A container's usage, reduced to the few numbers for each interval that Kruize's models read.

use jiff::{SignedDuration, Timestamp};

use super::notices::{Notice, Notices};
use crate::model::figures::Figures;
use crate::model::history::{ContainerHistory, RETENTION, Track};
use crate::model::intervals::{Flaw, Interval, Measured, Metric, Stats, Unit};
use crate::model::resources::{ByResource, Field, Resource, Resources};

#[derive(Clone, Debug)]
pub struct Record {
    /// A point for each interval, oldest first.
    pub(super) points: Vec<Point>,
    pub current: Figures,
    /// Why any part of `current` is missing.
    pub(super) notices: Notices,
    pub memory_unit: Unit,
    pub(super) accelerator: Option<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Point {
    pub end: Timestamp,
    pub length: SignedDuration,
    /// What one Pod needed.
    pub need: ByResource<Option<Result<f64, Flaw>>>,
    pub memory_swing: f64,
    /// How many Pods ran, and the resource whose usage they were counted from.
    pub pods: Option<(f64, Resource)>,
    pub accelerator_core: Option<f64>,
    pub accelerator_memory: Option<f64>,
    pub frame_buffer: Option<f64>,
}

impl Record {
    pub fn from_intervals(measured: &Measured, is_namespace: bool) -> Self {
        let mut notices = Notices::new();
        let current = Figures::from_fn(|field| {
            current(measured.intervals.last()?, field, is_namespace).map_err(|notice| notices.insert(notice)).ok()
        });
        Self {
            points: measured.intervals.iter().map(|interval| Point::from_interval(interval, is_namespace)).collect(),
            current,
            notices,
            memory_unit: measured.memory_unit.unwrap_or(Unit::BYTES),
            accelerator: measured.accelerator.clone(),
        }
    }

    /// Reduces stored history to quarters of an hour. A quarter that is partly covered counts only for the time that is
    /// covered.
    pub fn from_history(history: &ContainerHistory, current: Resources) -> Self {
        let track = Track::CpuPeak;
        let mut points = Vec::new();
        if let Some(span) = history.span {
            let last = track.slot(span.until);
            let ends = ((last - track.slots_in(RETENTION)).max(track.slot(span.from))..=last)
                .map(|slot| (slot + 1) * track.seconds());
            points.extend(ends.filter_map(|end| Point::from_quarter(history, end, span.until)));
        }
        let notices = Field::ALL.into_iter().filter(|&field| current[field].is_none()).map(Notice::unset).collect();
        Self { points, current: current.into(), notices, memory_unit: Unit::BYTES, accelerator: None }
    }

    pub fn pods(&self) -> Option<(f64, Resource)> {
        self.points.iter().rev().find_map(|point| point.pods)
    }
}

fn current(newest: &Interval, field: Field, is_namespace: bool) -> Result<f64, Notice> {
    use Metric::*;
    let metric = [[CpuRequest, CpuLimit], [MemoryRequest, MemoryLimit]][field.1 as usize][field.0 as usize];
    let amount = match newest.get(metric) {
        None | Some(Ok(Stats { avg: None, sum: Some(0.0), .. })) => return Err(Notice::unset(field)),
        Some(stats) => {
            stats.and_then(|stats| if is_namespace { stats.sum } else { stats.avg }.ok_or(Flaw::AmountMissing))
        }
    };
    let amount = amount.and_then(|amount| if amount > 0.0 { Ok(amount) } else { Err(Flaw::AmountInvalid) });
    amount.map_err(|flaw| Notice::for_flaw(field.1, flaw))
}

impl Point {
    fn from_interval(interval: &Interval, is_namespace: bool) -> Self {
        let [cpu, memory] = [Metric::CpuUsage, Metric::MemoryUsage].map(|metric| interval.stats(metric));
        let pods = cpu.pods().map(|pods| (pods, Resource::Cpu)).or(memory.pods().map(|pods| (pods, Resource::Memory)));
        let pods = if is_namespace { None } else { pods };
        let each = |sum: f64| pods.map_or(0.0, |(pods, _)| sum / pods);
        let cpu_need = |usage: Stats| {
            let throttle = interval.stats(Metric::CpuThrottle);
            let peak = usage.peak().unwrap_or(0.0) + throttle.peak().unwrap_or(0.0);
            if peak < 1.0 { peak } else { peak.max(each(usage.sum.unwrap_or(0.0) + throttle.sum.unwrap_or(0.0))) }
        };
        let memory_need = |usage: Stats| usage.peak().unwrap_or(0.0).max(each(usage.sum.unwrap_or(0.0)));
        let highest = |metric| interval.stats(metric).max.filter(|&max| max > 0.0);
        Self {
            end: interval.end,
            length: interval.length.unwrap_or_default(),
            need: ByResource {
                cpu: interval.get(Metric::CpuUsage).map(|usage| usage.map(cpu_need)),
                memory: interval.get(Metric::MemoryUsage).map(|usage| usage.map(memory_need)),
            },
            memory_swing: memory.swing().max(interval.stats(Metric::MemoryRss).swing()),
            pods,
            accelerator_core: highest(Metric::AcceleratorCoreUsage),
            accelerator_memory: highest(Metric::AcceleratorMemoryUsage),
            frame_buffer: highest(Metric::AcceleratorFrameBufferUsage),
        }
    }

    fn from_quarter(history: &ContainerHistory, end: i64, newest: Timestamp) -> Option<Self> {
        let step = Track::Memory.seconds();
        let memory = [0, 1, 2].map(|back| history.get(Track::Memory, Timestamp::from_second(end - back * step).ok()?));
        let end = Timestamp::from_second(end).ok()?;
        let cpu = history.get(Track::CpuPeak, end);
        let peak = memory.into_iter().flatten().reduce(f64::max);
        cpu.or(peak).map(|_| Self {
            end: end.min(newest),
            length: SignedDuration::from_secs(step * memory.iter().flatten().count().max(1) as i64),
            need: ByResource {
                cpu: cpu.map(|cpu| Ok(cpu + history.get(Track::Throttle, end).unwrap_or(0.0))),
                memory: peak.map(Ok),
            },
            memory_swing: peak.unwrap_or(0.0) - history.get(Track::MemoryLow, end).unwrap_or(0.0),
            pods: history.get(Track::Pods, end).map(|pods| (pods.round(), Resource::Cpu)),
            ..Self::default()
        })
    }
}
