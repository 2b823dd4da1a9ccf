//! Whether a column's numbers can be in the unit that snug takes for them, where neither they nor the heading name one.

use super::headings::{Heading, MIB, Statistic};
use crate::model::intervals::Metric;
use crate::model::resources::{GIB, Resource};

/// No container runs in less memory.
const LEAST_BYTES: f64 = 65_536.0;
/// Only an idle helper runs in less memory, and 8 GiB counted in KiB comes to this.
const FEW_BYTES: f64 = 8.0 * MIB;
/// More than any container is given, and what 8 MiB of bytes come to when they are taken for MiB.
const MOST_BYTES: f64 = 8192.0 * GIB;
const MANY_CORES: f64 = 128.0;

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

    /// Refuses a unit that cannot be right, and returns a warning for one that is unlikely.
    pub fn check(self, name: &str, heading: &Heading) -> Result<Option<String>, String> {
        let Self { lowest, highest, are_whole } = self;
        // A least value or an RSS can be tiny, and a card's memory is no container's.
        let is_judged = !heading.states_unit
            && heading.statistic != Some(Statistic::Min)
            && !matches!(heading.metric, Metric::MemoryRss | Metric::AcceleratorFrameBufferUsage | Metric::CpuThrottle);
        let is_total = heading.is_namespace || heading.statistic == Some(Statistic::Sum);
        let doubt = |number: f64, unit: &str, verdict: &str, example: &str| {
            format!(
                "{name} has {number}, which as {unit} is {verdict}; name the unit in the heading, as in \"{name} ({example})\""
            )
        };
        // One row that is too small shows that tables in two units were joined. A mean over a restart can be as small.
        let least = if heading.statistic.is_none() { lowest } else { highest };
        let unit = if heading.unit == MIB { "MiB" } else { "bytes" };
        match heading.metric.resource() {
            _ if !is_judged => Ok(None),
            Some(Resource::Memory) if least * heading.unit < LEAST_BYTES => {
                Err(doubt(least, unit, "under 64Ki", "MiB"))
            }
            Some(Resource::Memory) if heading.unit == MIB && lowest * MIB >= MOST_BYTES => {
                Err(doubt(highest, unit, "over 8Ti", "bytes"))
            }
            Some(Resource::Memory) if heading.unit == MIB && highest >= MIB && !is_total => {
                Ok(Some(doubt(highest, unit, "unusually much", "bytes")))
            }
            Some(Resource::Memory) if highest * heading.unit < FEW_BYTES => {
                Ok(Some(doubt(highest, unit, "unusually little", "KiB")))
            }
            // A measured load is never whole cores throughout, and millicores are.
            Some(Resource::Cpu)
                if !is_total && (highest > MANY_CORES || (are_whole && highest >= 10.0 && heading.is_usage())) =>
            {
                let doubt = doubt(highest, "cores", "unusually much", "millicores");
                if are_whole && highest > MANY_CORES && heading.is_usage() { Err(doubt) } else { Ok(Some(doubt)) }
            }
            _ => Ok(None),
        }
    }
}
