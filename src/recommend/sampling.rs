//! Makes samples of what sources report: whether they are of a start or of steady running.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::capacity;
use crate::formats::prometheus::Series;
use crate::index::IndexedWorkload;
use crate::model::history::{SUSTAINED, Sample};
use crate::model::resources::Resource;
use crate::model::running::RunningPod;
use crate::model::time::{earlier_by, later_by};
use crate::model::usage::{Reading, STARTUP};
use crate::model::workload::WorkloadKind;

/// The longest that usage counts as startup. A container that is still not ready by then has shown how it runs.
const STARTUP_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);

/// Makes a sample from a reading. It is dated by snug's clock, so that a node with a wrong clock cannot misplace it.
pub fn sample(
    pod: &RunningPod,
    container: &str,
    reading: &Reading,
    before: Option<&Reading>,
    now: Timestamp,
) -> Option<Sample> {
    let started = pod.status(container)?.running_since?;
    if before.is_some_and(|before| before.at >= reading.at) || reading.at < started {
        return None;
    }
    let cpu = reading.cpu_since(before);
    let length = cpu.map_or(SignedDuration::ZERO, |(_, length)| length);
    let began = earlier_by(reading.at, length);
    let was_ready = pod.ready && pod.since.is_none_or(|since| since <= began);
    Some(Sample {
        pod: pod.name.as_str().into(),
        container: container.into(),
        end: now,
        length,
        is_startup: began < later_by(started, if was_ready { STARTUP } else { STARTUP_TIMEOUT }),
        cpu: cpu.map(|(cores, _)| cores),
        memory: reading.memory,
        parts: reading.parts,
        ..Sample::default()
    })
}

/// Lists the load that each container of a ready Pod has kept up, from its CPU in each of the last two minutes.
pub fn sustained_loads<'a>(
    workload: &IndexedWorkload<'_>,
    minutes: &'a [Series],
    now: Timestamp,
) -> Vec<(&'a str, f64)> {
    let pods: HashMap<&String, &RunningPod> =
        workload.measured_pods().iter().map(|own| (&own.pod.name, own.pod)).collect();
    let each = minutes.iter().filter_map(|Series { labels, points }| {
        let (pod, container) = (pods.get(labels.get("pod")?)?, labels.get("container")?);
        let started = pod.status(container)?.running_since?;
        let steady_from = later_by(started, STARTUP).max(pod.since.unwrap_or(started));
        let [(_, earlier), (_, later)] = points[..] else { return None };
        let cores = earlier.min(later);
        let is_possible = capacity::is_possible(cores, Resource::Cpu, capacity::of_container(workload, pod, container));
        (pod.ready && later_by(steady_from, SUSTAINED) <= now && is_possible).then_some((container.as_str(), cores))
    });
    each.collect()
}

/// Counts a Job's startup usage as steady, because its start is its work. The peak CPU replaces the mean, which would
/// cover more time than the Job has run.
pub fn for_kind(kind: &WorkloadKind, sample: Sample) -> Sample {
    let sample = Sample { is_run: *kind == WorkloadKind::Group, ..sample };
    if kind.is_batch() && sample.is_startup {
        Sample { is_startup: false, cpu: sample.cpu_peak.or(sample.cpu), ..sample }
    } else {
        sample
    }
}
