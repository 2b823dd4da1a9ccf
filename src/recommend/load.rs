//! The CPU that follows the load, where a request can be raised within minutes. `docs/concepts/adaptive.md` has it in words.

use super::estimate::Estimate;
use super::past::{DAY, HOUR, Past, WEEK, ranked};
use crate::model::history::{ContainerHistory, Track};
use crate::model::resources::Resource;
use crate::settings::OptimizationGoal;

/// How far past the request the estimate goes before the request follows. Each raise leaves this much to spare, so that
/// a load that creeps up is not a resize each time.
pub const RAISE_PERCENT: u128 = 6;
/// The slots of earlier days that foretell a peak: from ten minutes before this time of day, to a quarter of an hour
/// past the next hourly evaluation.
const BEFORE: usize = 2;
const AHEAD: usize = HOUR + 3;

pub fn estimate(goal: OptimizationGoal, history: &ContainerHistory) -> Option<Estimate> {
    let series = history.tracks.get(&Track::Cpu)?;
    let codes = series.codes.all();
    let past = Past { codes: &codes, resource: Resource::Cpu };
    let peak = match history.tracks.get(&Track::SustainedCpu) {
        Some(sustained) => {
            let first = sustained.last().max(series.last()) + 1 - HOUR as i64;
            // The newest slot may hold only seconds so far, and counts through its sustained load.
            let closed = (first..series.last()).filter_map(|slot| series.get(slot));
            closed.chain((first..=sustained.last()).filter_map(|slot| sustained.get(slot))).reduce(f64::max)
        }
        None => None,
    };
    let peak = peak.or_else(|| past.peak(0, HOUR))?;
    let (margin, expected) = match goal {
        OptimizationGoal::Savings => (0.0, None),
        OptimizationGoal::Balanced => (0.04, None),
        OptimizationGoal::Reliability => (0.15, expected_peak(&past).filter(|&expected| expected > peak)),
    };
    let factor = (1.0 + margin) * (1.0 + RAISE_PERCENT as f64 / 100.0);
    let basis = match expected {
        Some(expected) => format!("the peak of {} that earlier days had at this time", past.show(expected)),
        None => format!("the last hour's peak of {}", past.show(peak)),
    };
    let working = format!("following the load, {basis} × {factor:.2}");
    let slots = codes.len().min(if expected.is_some() { WEEK } else { HOUR });
    Some(Estimate { value: expected.unwrap_or(peak) * factor, working, slots })
}

/// Finds the peak that the coming hour has had on most of the last seven days, or a week ago.
fn expected_peak(past: &Past<'_>) -> Option<f64> {
    let on_day = |slots_ago: usize| past.peak(slots_ago - AHEAD, BEFORE + AHEAD);
    let mut daily: Vec<f64> = (DAY..=WEEK).step_by(DAY).filter_map(on_day).collect();
    ranked(&mut daily, 0.5, f64::total_cmp).into_iter().chain(on_day(WEEK)).reduce(f64::max)
}
