//! Percentiles of a series: plain, and weighted as VPA weights them.

use super::past::DAY;
use crate::model::history::Track;
use crate::model::history::scale::{MISSING, ValueCode, value_of};
use crate::model::history::series::Series;

/// Returns a percentile by nearest rank, and the number of slots behind it. A window that gaps leave less than half
/// full extends further back, because otherwise a few minutes after a long pause would decide the result.
pub fn percentile(series: &Series, window: i64, percent: u32) -> Option<(f64, usize)> {
    let all = series.codes.all();
    let newest_first = all.iter().rev().zip(0..).filter(|(code, _)| **code != MISSING);
    let within = newest_first.zip(0..).take_while(|((_, age), taken)| *age < window || *taken < window / 2);
    let mut codes: Vec<_> = within.map(|((&code, _), _)| code).collect();
    let count = codes.len();
    let rank = (count * percent as usize).div_ceil(100).checked_sub(1).filter(|&rank| rank < count)?;
    Some((value_of(*codes.select_nth_unstable(rank).1)?, count))
}

/// Returns a percentile in which a sample's weight halves with each day of its age. Memory has one sample a day, its
/// peak.
pub fn decayed(series: &Series, track: Track, window: i64, percent: u32) -> Option<f64> {
    let all = series.codes.all();
    let recent = &all[all.len().saturating_sub(window as usize)..];
    let slots = if track == Track::Memory { DAY } else { 1 };
    let decay = 0.5_f64.powf(slots as f64 / DAY as f64);
    let weights = std::iter::successors(Some(1.0), |weight| Some(weight * decay));
    // A histogram avoids sorting, since there are far fewer codes than samples.
    let mut histogram = vec![0.0; usize::from(*recent.iter().max()?) + 1];
    for (codes, weight) in recent.rchunks(slots).zip(weights) {
        histogram[usize::from(*codes.iter().max()?)] += weight;
    }
    histogram[usize::from(MISSING)] = 0.0;
    let mut short = histogram.iter().sum::<f64>() * f64::from(percent) / 100.0;
    let rank = histogram.iter().position(|weight| {
        short -= weight;
        short <= 0.0
    });
    value_of(ValueCode::try_from(rank?).ok()?)
}
