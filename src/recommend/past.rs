//! A series as the adaptive strategy reads it: counted back from its newest sample, in slots of five minutes.

use crate::model::history::scale::{MISSING, ValueCode, value_of};
use crate::model::resources::Resource;

pub const HOUR: usize = 12;
pub const DAY: usize = 24 * HOUR;
pub const WEEK: usize = 7 * DAY;

pub struct Past<'a> {
    pub codes: &'a [ValueCode],
    pub resource: Resource,
}

impl Past<'_> {
    /// Lists the samples in the `slots` slots that end `back` slots ago.
    pub fn samples(&self, back: usize, slots: usize) -> impl Iterator<Item = ValueCode> {
        let end = self.codes.len().saturating_sub(back);
        self.codes[end.saturating_sub(slots)..end].iter().copied().filter(|&code| code != MISSING)
    }

    pub fn peak(&self, back: usize, slots: usize) -> Option<f64> {
        self.value(self.samples(back, slots).max()?)
    }

    /// Decodes a sample as at least one step, because a value near zero would make any ratio to it huge.
    pub fn value(&self, code: ValueCode) -> Option<f64> {
        Some(value_of(code)?.max(self.resource.step().as_f64()))
    }

    pub fn show(&self, value: f64) -> String {
        self.resource.show(self.resource.rounded(value))
    }
}

/// Returns a percentile, by nearest rank.
pub fn ranked<T: Copy>(values: &mut [T], share: f64, order: fn(&T, &T) -> std::cmp::Ordering) -> Option<T> {
    let rank = ((values.len() as f64 * share).ceil() as usize).min(values.len()).checked_sub(1)?;
    Some(*values.select_nth_unstable_by(rank, order).1)
}
