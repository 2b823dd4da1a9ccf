//! Whether a column's numbers can be in the unit that snug takes for them.

use super::headings::{Heading, MIB, Statistic};
use crate::model::intervals::Metric;
use crate::model::resources::{GIB, Resource};

/// No container runs in less memory.
const LEAST_BYTES: f64 = 65_536.0;
/// Only an idle helper runs in less memory, and 8 GiB counted in KiB comes to this.
const FEW_BYTES: f64 = 8.0 * MIB;
/// More than any container is given, and what 8 MiB of bytes come to when they are taken for MiB.
const MOST_BYTES: f64 = 8192.0 * GIB;
const MANY_CORES: f64 = 64.0;
const MOST_CORES: f64 = 128.0;

/// The range of a column's bare numbers above zero, as they are written.
#[derive(Clone, Copy)]
pub struct Scale {
    lowest: f64,
    highest: f64,
    are_whole: bool,
}

impl Scale {
    pub fn widened(scale: Option<Self>, number: f64) -> Option<Self> {
        if !number.is_finite() || number <= 0.0 {
            return scale;
        }
        let Self { lowest, highest, are_whole } =
            scale.unwrap_or(Self { lowest: number, highest: number, are_whole: true });
        Some(Self {
            lowest: lowest.min(number),
            highest: highest.max(number),
            are_whole: are_whole && number.fract() == 0.0,
        })
    }

    /// Refuses a unit that cannot be right, and returns a warning for one that is unlikely. `least_peak` is the lowest
    /// peak of memory among the table's containers, in bytes.
    pub fn check(self, name: &str, heading: &Heading, least_peak: f64) -> Result<Option<String>, String> {
        let Self { lowest, highest, are_whole } = self;
        // A least value or an RSS can be tiny, and a card's memory is no container's.
        let is_judged = heading.statistic != Some(Statistic::Min)
            && !matches!(heading.metric, Metric::MemoryRss | Metric::AcceleratorFrameBufferUsage | Metric::CpuThrottle);
        let is_total = heading.is_namespace || heading.statistic == Some(Statistic::Sum);
        let doubt = |number: f64, unit: &str, verdict: &str, example: &str| {
            if heading.states_unit {
                return format!(
                    "{name} has {number}, which in that unit is {verdict}; correct the heading, perhaps to {example}"
                );
            }
            format!(
                "{name} has {number}, which as {unit} is {verdict}; name the unit in the heading, as in \"{name} ({example})\""
            )
        };
        // One row that is too small shows that tables in two units were joined. A mean over a restart can be as small.
        let least = if heading.statistic.is_none() && !heading.states_unit { lowest } else { highest };
        let small = if heading.is_usage() { highest.min(least_peak / heading.unit) } else { highest };
        let unit = if heading.unit == MIB { "MiB" } else { "bytes" };
        // A measured load is never whole cores throughout, and millicores are.
        let is_in_whole_cores = are_whole && heading.is_usage() && heading.unit == 1.0;
        match heading.metric.resource() {
            _ if !is_judged => Ok(None),
            Some(Resource::Memory) if least * heading.unit < LEAST_BYTES => {
                Err(doubt(least, unit, "under 64Ki", "MiB"))
            }
            Some(Resource::Memory)
                if heading.unit >= MIB && lowest * heading.unit >= MOST_BYTES && !(is_total && heading.states_unit) =>
            {
                Err(doubt(highest, unit, "over 8Ti", "bytes"))
            }
            Some(Resource::Cpu) if !is_total && is_in_whole_cores && highest > MOST_CORES => {
                Err(doubt(highest, "cores", "unusually much", "millicores"))
            }
            _ if heading.states_unit => Ok(None),
            Some(Resource::Memory) if heading.unit == MIB && highest >= MIB && !is_total => {
                Ok(Some(doubt(highest, unit, "unusually much", "bytes")))
            }
            Some(Resource::Memory)
                if heading.unit == 1.0 && small < FEW_BYTES || highest * heading.unit < FEW_BYTES =>
            {
                Ok(Some(doubt(small, unit, "unusually little", "KiB")))
            }
            Some(Resource::Cpu) if !is_total && (highest > MANY_CORES || (is_in_whole_cores && highest >= 10.0)) => {
                Ok(Some(doubt(highest, "cores", "unusually much", "millicores")))
            }
            _ => Ok(None),
        }
    }
}
