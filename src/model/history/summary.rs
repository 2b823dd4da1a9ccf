//! The part of a history that is stored where Prometheus keeps the rest: enough for charts, in under 2 KiB.

use super::container::{ContainerHistory, History};
use super::scale::{HIGHEST, ValueCode, ZERO};
use super::series::Series;
use super::track::Track;

/// The tracks that charts read or that Prometheus lacks, each with the hours over which its highest value stands.
const KEPT: [(Track, i64); 9] = [
    (Track::Pressure, 6),
    (Track::Cpu, 3),
    (Track::Memory, 3),
    (Track::CpuRequest, 6),
    (Track::MemoryRequest, 6),
    (Track::CpuLimit, 6),
    (Track::MemoryLimit, 6),
    (Track::CpuRecommended, 6),
    (Track::MemoryRecommended, 6),
];
/// Usage is rounded up to this many steps of the scale, each of which is 1%.
const USAGE_STEPS: ValueCode = 4;

/// Returns the track as a summary has it, if at all. Each period repeats one value, which compresses to almost nothing.
pub fn summarize(track: Track, series: &Series) -> Option<Series> {
    let (_, hours) = KEPT.into_iter().find(|(kept, _)| *kept == track)?;
    let slots: Vec<(i64, ValueCode)> = (series.first..).zip(series.codes.all().iter().copied()).collect();
    let period = |slot: i64| (slot * track.seconds()).div_euclid(hours * 3600);
    let codes = slots.chunk_by(|(a, _), (b, _)| period(*a) == period(*b)).flat_map(|slots| {
        let highest = slots.iter().map(|&(_, code)| code).max().unwrap_or_default();
        let is_usage = matches!(track, Track::Cpu | Track::Memory | Track::Pressure) && highest > ZERO;
        let code = if is_usage { highest.next_multiple_of(USAGE_STEPS).min(HIGHEST) } else { highest };
        std::iter::repeat_n(code, slots.len())
    });
    Some(Series { first: series.first, codes: codes.collect::<Vec<_>>().into() })
}

/// Carries over how long each container has been measured, and for how many runs, since either can go back further than
/// the source does. A container that the source no longer has starts afresh.
pub fn keep_learning(summary: &History, history: &mut History) {
    for (name, stored) in summary.iter() {
        let Some(ContainerHistory { span: Some(span), runs, .. }) = history.get_mut(name) else { continue };
        span.from = stored.span.map_or(span.from, |stored| stored.from.min(span.from));
        *runs = stored.runs.max(*runs);
    }
}

/// Returns the part of a summary that no source of usage can give again.
pub fn without_usage(summary: &History) -> History {
    let each = summary.iter().map(|(name, history)| {
        let mut tracks = history.tracks.clone();
        tracks.retain(|track, _| !track.is_from_source());
        (name.clone(), ContainerHistory { tracks, ..ContainerHistory::default() })
    });
    each.collect()
}
