//! What containers use now.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::resources::Amounts;
use super::small_map::SmallMap;

/// A container counts as starting for at least this long.
pub const STARTUP: SignedDuration = SignedDuration::from_mins(1);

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
    pub fn pressure(self, threshold_percent: u32, now: Timestamp) -> Option<Pressure> {
        let stall = self.cpu_stall?;
        let threshold = f64::from(threshold_percent);
        if stall.last_minute >= threshold && stall.last_10_seconds >= threshold {
            return Some(Pressure::High { pods: self.pods, stall: stall.last_minute, at: now });
        }
        (stall.last_minute < threshold / 2.0).then_some(Pressure::Calm)
    }
}
