//! The tracks of each container, and the span of time that they cover.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use litemap::LiteMap;

use super::scale::{ValueCode, value_of};
use super::series::Series;
use super::track::Track;
use crate::model::resources::Resource;
use crate::model::small_map::SmallMap;
use crate::model::time::earlier_by;
use crate::model::workload::WorkloadKind;

/// A day of samples counts for at most this many days of the learning period.
const MAX_DAYS_PER_SAMPLED_DAY: i64 = 7;
const SECONDS_IN_A_DAY: i64 = 86_400;

/// A workload's usage, by container name.
pub type History = SmallMap<ContainerHistory>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerHistory {
    /// The time from the container's first steady sample, which may have aged out, to its last.
    pub span: Option<Span>,
    pub tracks: LiteMap<Track, Series>,
    /// How many of a group's runs have had the container measured, and have ended.
    pub runs: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Span {
    /// Combines two containers' spans. The later start counts, because a new container has its own learning period to
    /// serve.
    pub fn shared(self, other: Self) -> Self {
        Self { from: self.from.max(other.from), until: self.until.max(other.until) }
    }

    pub fn length(self) -> SignedDuration {
        self.until.duration_since(self.from)
    }
}

impl ContainerHistory {
    pub fn get(&self, track: Track, end: Timestamp) -> Option<f64> {
        self.tracks.get(&track)?.get(track.slot(end))
    }

    /// Lists each sample of a track, with the second at which its slot begins.
    pub fn samples(&self, track: Track) -> impl DoubleEndedIterator<Item = (i64, f64)> {
        let slots =
            self.tracks.get(&track).into_iter().flat_map(|series| {
                (series.first..=series.last()).filter_map(move |slot| Some((slot, series.get(slot)?)))
            });
        slots.map(move |(slot, value)| (slot * track.seconds(), value))
    }

    /// Lists the steady usage of the day that ends with its newest sample.
    pub fn last_day(&self, resource: Resource) -> impl Iterator<Item = f64> {
        let mut samples = self.samples(Track::steady(resource)).rev().peekable();
        let newest = samples.peek().map_or(0, |&(at, _)| at);
        samples.take_while(move |(at, _)| newest - at < SECONDS_IN_A_DAY).map(|(_, value)| value)
    }

    /// Returns the highest sample of a track, in the slots that begin within these Unix seconds.
    pub fn peak_in(&self, track: Track, seconds: Range<i64>) -> Option<f64> {
        let series = self.tracks.get(&track)?;
        let codes = series.codes.all();
        let within = codes.iter().zip(series.first..).filter(|(_, slot)| seconds.contains(&(slot * track.seconds())));
        value_of(*within.map(|(code, _)| code).max()?)
    }

    pub fn peak(&self, track: Track) -> Option<f64> {
        value_of(*self.tracks.get(&track)?.codes.all().iter().max()?)
    }

    /// Returns the span, shortened where it holds too few samples. A Job's span is kept whole, because gaps are normal
    /// there.
    fn observed(&self, kind: &WorkloadKind) -> Option<Span> {
        let span = self.span?;
        let filled = |series: &Series| series.codes.filled();
        let slots = [Track::Cpu, Track::Memory].iter().filter_map(|track| self.tracks.get(track)).map(filled).max()?;
        let longest = SignedDuration::from_secs(slots as i64 * Track::Cpu.seconds() * MAX_DAYS_PER_SAMPLED_DAY);
        Some(if kind.is_batch() { span } else { Span { from: span.from.max(earlier_by(span.until, longest)), ..span } })
    }

    pub(super) fn update(&mut self, track: Track, slot: i64, change: impl FnOnce(ValueCode) -> ValueCode) {
        self.tracks.entry(track).or_default().update(slot, track.most_slots(), change);
    }

    /// Cuts the tracks that `is_cut` picks down to a span of time.
    pub(super) fn keep(&mut self, from: Timestamp, until: Timestamp, is_cut: impl Fn(Track) -> bool) {
        let cut = self.tracks.iter_mut().filter(|(track, _)| is_cut(**track));
        cut.for_each(|(track, series)| series.keep(track.slot(from) + 1..=track.slot(until)));
        self.tracks.retain(|_, series| !series.codes.is_empty());
        let is_steady = Resource::ALL.iter().any(|&resource| self.tracks.contains_key(&Track::steady(resource)));
        self.span = match self.span {
            Some(span) if is_steady => Some(Span { until: span.until.min(until), ..span }),
            _ => None,
        };
    }
}

pub fn span<'a>(history: &History, kind: &WorkloadKind, containers: impl Iterator<Item = &'a String>) -> Option<Span> {
    containers.filter_map(|name| history.get(name)?.observed(kind)).reduce(Span::shared)
}
