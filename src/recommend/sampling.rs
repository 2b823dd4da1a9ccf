//! Makes samples of what sources report: whose they are, and whether they are of a start or of steady running.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::capacity;
use crate::formats::prometheus::Series;
use crate::index::{Index, IndexedWorkload, NamespaceIndex, OwnPod};
use crate::model::history::{SUSTAINED, Sample};
use crate::model::pod_names;
use crate::model::resources::{Amounts, Resource};
use crate::model::running::RunningPod;
use crate::model::small_map::SmallMap;
use crate::model::time::{earlier_by, later_by};
use crate::model::usage::{Reading, STARTUP};
use crate::model::workload::{WorkloadKind, WorkloadRef};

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
    let pods: HashMap<&String, &RunningPod> = workload.pods().iter().map(|own| (&own.pod.name, own.pod)).collect();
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
    if kind.is_batch() && sample.is_startup {
        Sample { is_startup: false, cpu: sample.cpu_peak.or(sample.cpu), ..sample }
    } else {
        sample
    }
}

/// Who owns which Pods in a namespace, copied out so that sorting many samples holds no lock.
pub struct Owners {
    workloads: BTreeSet<WorkloadRef>,
    /// The containers of each workload's template, and the most that they can have had. Injected containers are not
    /// measured.
    containers: BTreeMap<WorkloadRef, (Vec<String>, Amounts)>,
    pods: HashMap<Arc<str>, Option<WorkloadRef>>,
    /// For each Pod that exists, when it was made and the most that each of its containers can have had since.
    capacities: HashMap<Arc<str>, (Timestamp, SmallMap<Amounts>)>,
}

impl Owners {
    pub fn new(index: &Index, namespace: &NamespaceIndex) -> Self {
        let workloads = namespace.workload_names();
        let largest_node = capacity::of_cluster(index);
        let containers = index.workloads_in(namespace).map(|workload| {
            let names = workload.template().long_running().map(|container| container.name.clone()).collect();
            (workload.reference().clone(), (names, capacity::of_template(&workload, largest_node)))
        });
        let capacities = index.workloads_in(namespace).flat_map(|workload| {
            workload.pods().into_iter().filter_map(move |OwnPod { pod, .. }| {
                let names = pod.spec.long_running().map(|container| &container.name);
                let most = names.map(|name| (name.clone(), capacity::of_container(&workload, pod, name))).collect();
                Some((pod.name.as_str().into(), (pod.created?, most)))
            })
        });
        let pods = namespace.pods().filter_map(|pod| {
            let owner =
                pod.controller.as_ref().map_or(Some(None), |controller| namespace.owners.owner_of(controller))?;
            Some((pod.name.as_str().into(), owner.map(|managed| managed.workload.identity.reference.clone())))
        });
        Self { containers: containers.collect(), pods: pods.collect(), capacities: capacities.collect(), workloads }
    }

    /// Groups samples by workload. A Pod that exists is matched by its owner, and any other by its name.
    pub fn sort(&mut self, samples: Vec<Sample>) -> BTreeMap<WorkloadRef, Vec<Sample>> {
        let mut sorted: BTreeMap<&WorkloadRef, Vec<Sample>> = BTreeMap::new();
        for sample in samples {
            let owner = self
                .pods
                .entry(sample.pod.clone())
                .or_insert_with(|| pod_names::owner(&sample.pod, &self.workloads).cloned());
            let Some((workload, (containers, most))) =
                owner.as_ref().and_then(|owner| self.containers.get_key_value(owner))
            else {
                continue;
            };
            if containers.iter().any(|name| **name == *sample.container) {
                // An earlier Pod of a StatefulSet had the same name.
                let known = self.capacities.get(&sample.pod).filter(|(created, _)| *created < sample.end);
                let of_pod = known.and_then(|(_, containers)| containers.get(&*sample.container));
                let sample = capacity::within(sample, of_pod.copied().unwrap_or_default().or(*most));
                sorted.entry(workload).or_default().push(for_kind(&workload.kind, sample));
            }
        }
        sorted.into_iter().map(|(workload, samples)| (workload.clone(), samples)).collect()
    }
}
