//! The parameters of the percentile and adaptive strategies. `recommend` has the arithmetic that reads them.

use jiff::SignedDuration;

use crate::model::quantity::Quantity;
use crate::settings::effective::OptimizationGoal;

pub const HOURLY: SignedDuration = SignedDuration::from_hours(1);
pub const DAILY: SignedDuration = SignedDuration::from_hours(24);
pub const WEEKLY: SignedDuration = SignedDuration::from_hours(7 * 24);

/// How one resource's request is computed from its usage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RequestRule {
    pub estimator: Estimator,
    /// The percentile of usage. It and the window also size a JVM, whatever the estimator.
    pub percentile: u32,
    pub window: SignedDuration,
    pub buffer: Option<Measure>,
    pub min: Option<Measure>,
    pub max: Option<Measure>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Estimator {
    Percentile,
    /// VPA's decaying percentile, as a baseline for backtests.
    Decayed,
    Adaptive(Adaptive),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adaptive {
    pub goal: OptimizationGoal,
    /// How long the recommended size has to last.
    pub horizon: SignedDuration,
    /// Whether CPU can be raised before then.
    pub raises_at_once: bool,
    /// Whether the size is for a group's runs, each of which keeps it to its end.
    pub is_for_runs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    Percent(f64),
    /// An amount for the whole Pod, which its containers share.
    Amount(Quantity),
}

/// How a JVM's heap is computed from its usage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeapRule {
    pub percentile: u32,
    pub recent: SignedDuration,
    pub min_ratio: f64,
    pub buffer: Option<Measure>,
    /// The minimum and the maximum of Xms. `xmx` has those of Xmx.
    pub xms: [Option<Measure>; 2],
    pub xmx: [Option<Measure>; 2],
}

impl RequestRule {
    pub fn is_adaptive(&self) -> bool {
        matches!(self.estimator, Estimator::Adaptive(_))
    }
}

impl Measure {
    /// Returns this percentage of `whole`, or this amount times a container's `share`.
    pub fn resolve(self, whole: Option<f64>, share: f64) -> Option<f64> {
        match self {
            Self::Percent(percent) => Some(whole? * percent / 100.0),
            Self::Amount(amount) => Some(amount.as_f64() * share),
        }
    }
}

impl Default for HeapRule {
    fn default() -> Self {
        let recent = SignedDuration::from_hours(2);
        Self { percentile: 20, recent, min_ratio: 0.25, buffer: None, xms: [None; 2], xmx: [None; 2] }
    }
}
