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
/// The most by which a summary overstates usage, as a factor.
const MOST_ROUNDING: f64 = 1.06;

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
/// the source does. A container starts afresh if the source no longer has its peak of memory, as after a loss of data.
pub fn keep_learning(summary: &History, history: &mut History) {
    for (name, stored) in summary.iter() {
        let has_the_peak = |read: &&mut ContainerHistory| {
            read.peak(Track::Memory).map(|peak| peak * MOST_ROUNDING) >= stored.peak(Track::Memory)
        };
        let Some(ContainerHistory { span: Some(span), runs, .. }) = history.get_mut(name).filter(has_the_peak) else {
            continue;
        };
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::sample;
    use crate::model::history::Recorder;

    #[test]
    fn a_count_of_runs_is_kept_only_while_the_source_still_has_the_peak() {
        let history = |memory| {
            let mut recorder = Recorder::default();
            recorder.record([sample("0s", 1.0, memory)]);
            recorder.history
        };
        let mut summary = history(104e6);
        summary.values_mut().for_each(|container| container.runs = 10);
        for (memory, runs) in [(100e6, 10), (50e6, 0)] {
            let mut read = history(memory);
            keep_learning(&summary, &mut read);
            assert_eq!(read["app"].runs, runs, "{memory}");
        }
    }
}
