//! What containers use now.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::quantity::Quantity;
use super::resources::Amounts;
use super::small_map::SmallMap;

/// A container counts as starting for at least this long.
pub const STARTUP: SignedDuration = SignedDuration::from_mins(1);

/// A node is busy once it uses this share of its allocatable CPU.
pub const BUSY_PERCENT: u128 = 70;

/// A Pod's usage, by container name. Memory is the working set.
pub type PodUsage = SmallMap<Amounts>;

/// Usage by Pod UID. A Pod that is missing is unknown, not idle.
pub type Usage = HashMap<String, PodUsage>;

/// A Pod's readings, each with its container's name.
pub type PodReadings = Vec<(String, Reading)>;

/// A single measurement of a container, timed by its node's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    pub at: Timestamp,
    pub started: Option<Timestamp>,
    pub cpu: Option<CpuReading>,
    pub memory: Option<f64>,
    pub parts: MemoryParts,
    /// The percentage of the last minute in which some task waited for memory.
    pub memory_stall: Option<f64>,
}

/// What tells a container's own memory from page cache, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MemoryParts {
    pub rss: Option<f64>,
    /// The page cache that is outside the working set.
    pub inactive_file: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CpuReading {
    /// The core-seconds used since the container started.
    Counter(f64),
    Rate(f64, SignedDuration),
}

impl Reading {
    /// Returns the mean usage in cores, and the time that it covers. A mean across a long gap would hide every peak, so
    /// that gives `None`.
    pub fn cpu_since(&self, before: Option<&Self>) -> Option<(f64, SignedDuration)> {
        let total = match self.cpu? {
            CpuReading::Rate(cores, window) => return Some((cores, window)),
            CpuReading::Counter(total) => total,
        };
        let (from, used) = match before.filter(|before| before.started == self.started) {
            Some(&Self { at, cpu: Some(CpuReading::Counter(earlier)), .. }) => (at, total - earlier),
            _ => (self.started?, total),
        };
        let length = self.at.duration_since(from);
        // A start is known only to the second.
        (used >= 0.0 && (5..=300).contains(&length.as_secs())).then(|| (used / length.as_secs_f64(), length))
    }
}

/// The usage that one kubelet reports.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub pods: Usage,
    /// The raw readings, by Pod UID.
    pub readings: HashMap<String, PodReadings>,
    /// The node's CPU stall, unset where the kernel or the kubelet does not measure it.
    pub cpu_stall: Option<Stall>,
    /// The CPU that the whole node uses.
    pub cpu_used: Option<Quantity>,
    /// Each container's CPU stall over the last minute, by Pod UID.
    pub container_stalls: HashMap<String, SmallMap<f64>>,
}

/// The percentage of time in which some task on a node waited for a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stall {
    pub last_10_seconds: f64,
    pub last_minute: f64,
}

/// A node's CPU pressure, where it is clearly high or low. Between the two thresholds an episode neither begins nor
/// ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Pressure {
    Calm,
    High { pods: Usage, stall: f64, at: Timestamp },
}

impl Summary {
    pub fn is_busy(&self, allocatable: Option<Quantity>) -> Option<bool> {
        Some(self.cpu_used? >= allocatable?.scaled(BUSY_PERCENT, 100))
    }

    /// A container that its own limit throttles adds to the node's stall, so that alone shows no shortage.
    pub fn pressure(self, threshold_percent: u32, is_busy: Option<bool>, now: Timestamp) -> Option<Pressure> {
        let stall = self.cpu_stall?;
        let threshold = f64::from(threshold_percent);
        if stall.last_minute >= threshold && stall.last_10_seconds >= threshold && is_busy == Some(true) {
            return Some(Pressure::High { pods: self.pods, stall: stall.last_minute, at: now });
        }
        (stall.last_minute < threshold / 2.0 || is_busy == Some(false)).then_some(Pressure::Calm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{NOW, quantity};

    #[test]
    fn a_node_that_stalls_is_short_of_cpu_only_if_it_is_busy() {
        for (used, expected) in [(Some("1400m"), Some(true)), (Some("100m"), Some(false)), (None, None)] {
            let cpu_stall = Some(Stall { last_10_seconds: 60.0, last_minute: 60.0 });
            let summary = Summary { cpu_stall, cpu_used: used.map(quantity), ..Summary::default() };
            let is_busy = summary.is_busy(Some(quantity("2")));
            assert_eq!(summary.pressure(30, is_busy, NOW).map(|pressure| pressure != Pressure::Calm), expected);
        }
    }
}
