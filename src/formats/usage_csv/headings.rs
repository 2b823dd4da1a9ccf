//! What the heading of a column of numbers says: its metric, its statistic and its unit.

use strum::VariantArray;

use crate::model::intervals::Metric;
use crate::model::resources::{GIB, Resource};

pub const MIB: f64 = 1_048_576.0;

/// The spellings of each unit, with what it measures and its size in cores, bytes or percent.
const UNITS: [(&[&str], Option<Resource>, f64); 11] = [
    (&["cores", "core", "vcpu", "vcpus"], Some(Resource::Cpu), 1.0),
    (&["m", "millicores", "millicore", "mcores", "mcpu", "millis"], Some(Resource::Cpu), 1e-3),
    (&["n", "nanocores"], Some(Resource::Cpu), 1e-9),
    (&["b", "bytes"], Some(Resource::Memory), 1.0),
    (&["ki", "kib"], Some(Resource::Memory), 1024.0),
    (&["mi", "mib"], Some(Resource::Memory), MIB),
    (&["gi", "gib"], Some(Resource::Memory), GIB),
    (&["kb"], Some(Resource::Memory), 1e3),
    (&["mb"], Some(Resource::Memory), 1e6),
    (&["gb"], Some(Resource::Memory), 1e9),
    (&["%", "percent", "pct"], None, 1.0),
];

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Statistic {
    Min,
    Max,
    Avg,
    Sum,
}

#[derive(Clone, Copy)]
pub struct Heading {
    pub metric: Metric,
    /// Unset for a column that holds the metric's only value.
    pub statistic: Option<Statistic>,
    /// The size of the column's unit, in cores, bytes or percent.
    pub unit: f64,
    pub states_unit: bool,
    pub is_namespace: bool,
}

/// Returns a heading in lowercase, without spaces or punctuation.
pub fn plain(written: &str) -> String {
    written.to_lowercase().replace(|c: char| !c.is_alphanumeric() && c != '%', "")
}

pub fn unit_size(name: &str, metric: Metric) -> Option<f64> {
    let fits = UNITS.iter().find(|(names, resource, _)| *resource == metric.resource() && names.contains(&name));
    fits.map(|(.., size)| *size)
}

impl Heading {
    pub fn read(written: &str) -> Option<Self> {
        let whole = plain(written);
        let name = whole.replace("namespace", "").replace("container", "");
        let name = name.replace("average", "avg").replace("mean", "avg").replace("peak", "max");
        let without = |&statistic: &Statistic| (Some(statistic), name.replacen(<&str>::from(statistic), "", 1));
        let mut readings = [(None, name.clone())].into_iter().chain(Statistic::VARIANTS.iter().map(without));
        let (statistic, (metric, stated)) =
            readings.find_map(|(statistic, rest)| Some((statistic, metric_and_unit(&rest)?)))?;
        // Kruize's demos name columns like `memoryUsage_max`, and fill them in MiB.
        let is_from_demo = written.split_once('_').zip(statistic).is_some_and(|((stem, ending), statistic)| {
            ending.eq_ignore_ascii_case(statistic.into())
                && plain(stem).trim_start_matches("namespace").replace("container", "").parse::<Metric>().is_ok()
        });
        let implied = if is_from_demo && metric.resource() == Some(Resource::Memory) { MIB } else { 1.0 };
        Some(Self {
            metric,
            statistic,
            unit: stated.unwrap_or(implied),
            states_unit: stated.is_some(),
            is_namespace: whole.contains("namespace"),
        })
    }

    pub fn is_usage(&self) -> bool {
        matches!(self.metric, Metric::CpuUsage | Metric::MemoryUsage)
    }
}

fn metric_and_unit(name: &str) -> Option<(Metric, Option<f64>)> {
    let with_unit = |unit: &&str| {
        let stem = name.strip_suffix(unit)?;
        let metric = metric(stem.strip_suffix("in").unwrap_or(stem))?;
        Some((metric, Some(unit_size(unit, metric)?)))
    };
    metric(name)
        .map(|metric| (metric, None))
        .or_else(|| UNITS.iter().flat_map(|(names, ..)| *names).find_map(with_unit))
}

fn metric(name: &str) -> Option<Metric> {
    let memory = ["memory", "mem", "ram"].into_iter().find_map(|word| name.strip_prefix(word));
    let name = memory.map_or(name.into(), |rest| format!("memory{rest}"));
    let name = name.strip_prefix('v').filter(|rest| rest.starts_with("cpu")).unwrap_or(&name);
    let name = name.replace("workingset", "usage").replace("used", "usage");
    [name.trim_end_matches('s'), &name, &format!("{name}usage")].into_iter().find_map(|name| name.parse().ok())
}
