//! How much of the time a workload that runs to completion has Pods.

use jiff::Timestamp;

use super::container::History;
use super::track::Track;
use crate::model::workload::WorkloadKind;

/// A history that is shorter still counts as this long, or a first run would count as running all the time.
const SHORTEST_PERIOD_SECONDS: i64 = 86_400;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RunTime {
    /// The share of the time in which any Pod ran.
    share: f64,
    /// The same, with each slot counted once for each Pod that was seen in it.
    pods: f64,
}

impl RunTime {
    /// A summary, which has no count of Pods and no single slots, gives no run time.
    pub fn from_history(history: &History, until: Timestamp) -> Self {
        let slot = Track::Memory.seconds();
        let each = history.values().filter(|one| one.tracks.contains_key(&Track::Pods)).filter_map(|one| {
            let starts: Vec<i64> = one.samples(Track::Memory).map(|(at, _)| at).collect();
            let period = (until.as_second() - starts.first()?).max(SHORTEST_PERIOD_SECONDS) as f64;
            let mut time = Self::default();
            for (index, &start) in starts.iter().enumerate() {
                // On average a run leaves half of its last slot unused.
                let share =
                    slot as f64 / period * if starts.get(index + 1) == Some(&(start + slot)) { 1.0 } else { 0.5 };
                let seen = one.get(Track::Pods, Timestamp::from_second(start + slot).ok()?);
                time = Self { share: time.share + share, pods: time.pods + share * seen.map_or(1.0, f64::round) };
            }
            Some(time)
        });
        each.max_by(|a, b| a.share.total_cmp(&b.share)).unwrap_or_default()
    }

    /// A group's runs overlap. Those of a CronJob that share a slot mostly follow each other, and so count once.
    pub fn mean_pods(self, kind: &WorkloadKind) -> f64 {
        if *kind == WorkloadKind::Group { self.pods } else { self.share }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{NOW, sample};
    use crate::model::history::{Recorder, Sample};

    #[test]
    fn a_job_counts_for_the_time_that_it_runs() {
        // Each case has the minutes between runs, the minutes of a run, and how many Pods run at once.
        let cases = [(60, 3, 1, [4, 4]), (1440, 120, 1, [8, 8]), (60, 30, 4, [46, 183])];
        for (every, length, pods, expected) in cases {
            let minutes = (-4320..0).filter(|minute: &i32| minute.rem_euclid(every) < length);
            let samples = minutes.flat_map(|minute| {
                (0..pods).map(move |pod| Sample {
                    pod: format!("{pod}").into(),
                    ..sample(&format!("{}m", minute + 1), 1.0, 1e9)
                })
            });
            let mut recorder = Recorder::default();
            recorder.record(samples);
            let time = RunTime::from_history(&recorder.history, NOW);
            let percent =
                [WorkloadKind::CronJob, WorkloadKind::Group].map(|kind| (time.mean_pods(&kind) * 100.0).round() as i32);
            assert_eq!(percent, expected, "{every} {length}");
        }
    }
}
