//! Usage as files hold it: for each interval, statistics over all of a container's Pods.

use std::collections::BTreeMap;
use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::group::lasting_name;
use super::resources::Resource;
use super::workload::{WorkloadKind, WorkloadRef};

/// A workload or a namespace, as another system names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub cluster: String,
    pub namespace: String,
    /// The kind in lowercase. It may be a kind that snug does not size.
    pub kind: String,
    pub name: String,
}

impl Subject {
    pub fn new(namespace: &str, kind: &str, name: &str) -> Self {
        Self { cluster: String::new(), namespace: namespace.into(), kind: kind.to_lowercase(), name: name.into() }
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::new(name, "namespace", name)
    }

    pub fn is_namespace(&self) -> bool {
        self.kind == "namespace"
    }

    pub fn workload(&self) -> Option<WorkloadRef> {
        let kind = WorkloadKind::KNOWN.into_iter().find(|kind| kind.lowercase() == self.kind)?;
        Some(WorkloadRef { kind, name: self.name.clone() })
    }

    /// The kind that its usage is sized as. One that snug does not know is taken for a Deployment.
    pub fn workload_kind(&self) -> WorkloadKind {
        self.workload().map_or(WorkloadKind::Deployment, |workload| workload.kind)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.namespace.is_empty() && !self.is_namespace() {
            write!(f, "{}/", self.namespace)?;
        }
        write!(f, "{}/{}", self.kind, self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(ascii_case_insensitive, serialize_all = "camelCase")]
pub enum Metric {
    CpuRequest,
    CpuLimit,
    CpuUsage,
    CpuThrottle,
    MemoryRequest,
    MemoryLimit,
    MemoryUsage,
    #[strum(to_string = "memoryRSS", serialize = "memoryRssUsage")]
    MemoryRss,
    /// The accelerator's core usage and memory usage are both percentages.
    AcceleratorCoreUsage,
    AcceleratorMemoryUsage,
    AcceleratorFrameBufferUsage,
}

impl Metric {
    /// Returns the resource in whose unit the metric is measured, or `None` for a percentage.
    pub fn resource(self) -> Option<Resource> {
        match self {
            Self::CpuRequest | Self::CpuLimit | Self::CpuUsage | Self::CpuThrottle => Some(Resource::Cpu),
            Self::AcceleratorCoreUsage | Self::AcceleratorMemoryUsage => None,
            _ => Some(Resource::Memory),
        }
    }
}

/// The statistics of one metric over one interval, in cores, bytes or percent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stats {
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub avg: Option<f64>,
    pub sum: Option<f64>,
}

impl Stats {
    pub fn checked(self) -> Result<Self, Flaw> {
        let mut values = [self.min, self.max, self.avg, self.sum].into_iter().flatten().peekable();
        values.peek().ok_or(Flaw::AmountMissing)?;
        values.all(|value| value.is_finite() && value >= 0.0).then_some(self).ok_or(Flaw::AmountInvalid)
    }

    /// Returns the maximum, or the mean where the maximum is missing or zero.
    pub fn peak(self) -> Option<f64> {
        self.max.filter(|&max| max > 0.0).or(self.avg).or(self.max)
    }

    pub fn pods(self) -> Option<f64> {
        Some(self.sum? / self.avg?).filter(|pods| pods.is_normal())
    }

    pub fn swing(self) -> f64 {
        self.max.unwrap_or(0.0) - self.min.unwrap_or(0.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Flaw {
    #[strum(to_string = "it has no amount")]
    AmountMissing,
    #[strum(to_string = "its amount is impossible")]
    AmountInvalid,
    #[strum(to_string = "it has no unit")]
    FormatMissing,
    #[strum(to_string = "its unit is unknown")]
    FormatInvalid,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interval {
    /// The Pod's name, where the input has a row for each Pod.
    pub pod: Option<String>,
    pub end: Timestamp,
    /// The interval's length, unset where the input gives only end times.
    pub length: Option<SignedDuration>,
    pub metrics: Vec<(Metric, Result<Stats, Flaw>)>,
    /// A CSV row's position among all the rows read, and its time as it was written.
    pub written: Option<(usize, String)>,
}

impl Interval {
    pub fn get(&self, metric: Metric) -> Option<Result<Stats, Flaw>> {
        self.metrics.iter().find(|(other, _)| *other == metric).map(|(_, stats)| *stats)
    }

    /// Returns the metric's statistics, which are empty if it is missing or flawed.
    pub fn stats(&self, metric: Metric) -> Stats {
        self.get(metric).and_then(Result::ok).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unit {
    pub name: &'static str,
    /// The size of one unit, in cores or bytes.
    pub size: f64,
}

impl Unit {
    pub const CORES: Self = Self { name: "cores", size: 1.0 };
    pub const BYTES: Self = Self { name: "bytes", size: 1.0 };
    pub const MIB: Self = Self { name: "MiB", size: 1_048_576.0 };
}

/// The intervals of one container, or of a whole namespace.
#[derive(Clone, Debug, Default)]
pub struct Measured {
    pub experiment: String,
    pub image: Option<String>,
    pub accelerator: Option<String>,
    pub memory_unit: Option<Unit>,
    pub intervals: Vec<Interval>,
}

pub type Measurements = BTreeMap<Subject, BTreeMap<String, Measured>>;

impl Subject {
    /// Puts the usage of a group's containers under the names that they go by from run to run.
    pub fn under_lasting_names(&self, containers: BTreeMap<String, Measured>) -> BTreeMap<String, Measured> {
        if self.workload_kind() != WorkloadKind::Group {
            return containers;
        }
        let mut merged = BTreeMap::<String, Measured>::new();
        for (name, mut measured) in containers {
            let intervals = std::mem::take(&mut measured.intervals);
            merged.entry(lasting_name(&name).into()).or_insert(measured).intervals.extend(intervals);
        }
        merged
    }
}

impl Measured {
    /// Sorts the intervals and gives each a length. Where several end at the same time, the higher values count.
    pub fn tidy(&mut self) {
        self.intervals.sort_by_key(|interval| interval.end);
        self.intervals.dedup_by(|next, kept| {
            let is_repeat = next.end == kept.end;
            if is_repeat {
                let peak = |stats: &Result<Stats, Flaw>| stats.ok().and_then(Stats::peak).unwrap_or(-1.0);
                kept.metrics.append(&mut next.metrics);
                kept.metrics.sort_by(|a, b| (a.0 as u8).cmp(&(b.0 as u8)).then(peak(&b.1).total_cmp(&peak(&a.1))));
                kept.metrics.dedup_by_key(|(metric, _)| *metric);
            }
            is_repeat
        });
        let mut gaps: Vec<_> = self.intervals.windows(2).map(|pair| pair[1].end.duration_since(pair[0].end)).collect();
        gaps.sort();
        let usual = gaps
            .get(gaps.len() / 2)
            .map_or(SignedDuration::from_mins(15), |&gap| gap.min(SignedDuration::from_hours(1)));
        self.intervals.iter_mut().for_each(|interval| _ = interval.length.get_or_insert(usual));
    }
}
