//! Makes samples of what sources report: whose they are, and whether they are of a start or of steady running.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::index::{Index, IndexedWorkload, NamespaceIndex};
use crate::model::history::Sample;
use crate::model::pod_names;
use crate::model::running::RunningPod;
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
        ..Sample::default()
    })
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
    /// The containers of each workload's template. Injected containers are not measured.
    containers: BTreeMap<WorkloadRef, Vec<String>>,
    pods: HashMap<Arc<str>, Option<WorkloadRef>>,
}

impl Owners {
    pub fn new(index: &Index, namespace: &NamespaceIndex) -> Self {
        let workloads = namespace.workload_names();
        let containers = workloads.iter().filter_map(|workload| {
            let template =
                IndexedWorkload::new(&index.cluster, namespace, namespace.owners.named(workload)?).template();
            Some((workload.clone(), template.long_running().map(|container| container.name.clone()).collect()))
        });
        let pods = namespace.pods().filter_map(|pod| {
            let owner =
                pod.controller.as_ref().map_or(Some(None), |controller| namespace.owners.owner_of(controller))?;
            Some((pod.name.as_str().into(), owner.map(|managed| managed.workload.identity.reference.clone())))
        });
        Self { containers: containers.collect(), pods: pods.collect(), workloads }
    }

    /// Groups samples by workload. A Pod that exists is matched by its owner, and any other by its name.
    pub fn sort(&mut self, samples: Vec<Sample>) -> BTreeMap<WorkloadRef, Vec<Sample>> {
        let mut sorted: BTreeMap<&WorkloadRef, Vec<Sample>> = BTreeMap::new();
        for sample in samples {
            let owner = self
                .pods
                .entry(sample.pod.clone())
                .or_insert_with(|| pod_names::owner(&sample.pod, &self.workloads).cloned());
            let Some((workload, containers)) = owner.as_ref().and_then(|owner| self.containers.get_key_value(owner))
            else {
                continue;
            };
            if containers.iter().any(|name| **name == *sample.container) {
                sorted.entry(workload).or_default().push(for_kind(&workload.kind, sample));
            }
        }
        sorted.into_iter().map(|(workload, samples)| (workload.clone(), samples)).collect()
    }
}
