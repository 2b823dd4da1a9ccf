//! A series holds one value for each slot of time, to within a percent.

use std::ops::RangeInclusive;

use super::codes::Codes;
use super::scale::{MISSING, ValueCode, value_of};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    /// The number of the first slot, counted from 1970.
    pub first: i64,
    pub codes: Codes,
}

impl Series {
    pub fn last(&self) -> i64 {
        self.first + self.codes.len() as i64 - 1
    }

    pub fn get(&self, slot: i64) -> Option<f64> {
        value_of(self.codes.get(usize::try_from(slot - self.first).ok()?)?)
    }

    /// Changes a slot, unless it lies `most` slots or more before the newest one.
    pub fn update(&mut self, slot: i64, most: i64, change: impl FnOnce(ValueCode) -> ValueCode) {
        if slot > self.last() {
            self.keep(slot - most + 1..=slot);
        }
        if self.codes.is_empty() {
            self.first = slot;
        } else if slot <= self.last() - most {
            return;
        }
        let (before, after) = ((self.first - slot).max(0) as usize, (slot - self.last()).max(0) as usize);
        self.codes.pad(before, after);
        self.first = self.first.min(slot);
        let index = (slot - self.first) as usize;
        self.codes.set(index, change(self.codes.get(index).unwrap_or(MISSING)));
    }

    /// Keeps only these slots, and drops any gap that this leaves at either end.
    pub fn keep(&mut self, slots: RangeInclusive<i64>) {
        let is_kept =
            |&index: &usize| self.codes.get(index) != Some(MISSING) && slots.contains(&(self.first + index as i64));
        let indices = || 0..self.codes.len();
        let kept = indices().find(is_kept).zip(indices().rfind(is_kept)).map_or(0..0, |(first, last)| first..last + 1);
        self.first += kept.start as i64;
        self.codes.keep(kept);
    }
}
