//! Sorts Prometheus's samples by workload, with what was known of a namespace copied out so that this holds no lock.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::capacity;
use super::sampling::for_kind;
use crate::formats::prometheus::Series;
use crate::formats::promql::pod_label;
use crate::index::{Index, IndexedWorkload, NamespaceIndex, OwnPod};
use crate::model::group::{MAIN_CONTAINER, lasting_name};
use crate::model::history::Sample;
use crate::model::pod::{Pod, Role};
use crate::model::pod_names;
use crate::model::resources::Amounts;
use crate::model::small_map::SmallMap;
use crate::model::workload::{WorkloadKind, WorkloadRef};

pub struct Owners {
    /// The workloads that name their own Pods.
    named: BTreeSet<WorkloadRef>,
    /// Each workload's Pod as it is measured, and the most that its containers can have had.
    measured: BTreeMap<WorkloadRef, (Pod, Amounts)>,
    pods: HashMap<Arc<str>, Option<WorkloadRef>>,
    existing: HashSet<String>,
    /// For each Pod that exists, when it was made and the most that each of its containers can have had since.
    capacities: HashMap<Arc<str>, (Timestamp, SmallMap<Amounts>)>,
    /// The namespace's `group-by`, as kube-state-metrics spells those labels.
    group_labels: Vec<String>,
    /// The class of each node, for each DaemonSet that has classes.
    classes: BTreeMap<WorkloadRef, HashMap<String, WorkloadRef>>,
}

impl Owners {
    pub fn new(index: &Index, namespace: &NamespaceIndex, now: Timestamp) -> Self {
        let workloads = || index.workloads_in(namespace);
        let largest_node = capacity::of_cluster(index);
        let measured = workloads().map(|workload| {
            let pod = workload.measured_pod(&workload.resolve(now).settings);
            (workload.reference().clone(), (pod, capacity::of_template(&workload, largest_node)))
        });
        let capacities = workloads().flat_map(|workload| {
            workload.pods().into_iter().filter_map(move |OwnPod { pod, .. }| {
                let names = pod.spec.long_running().map(|container| &container.name);
                let most = names.map(|name| (name.clone(), capacity::of_container(&workload, pod, name))).collect();
                Some((pod.name.as_str().into(), (pod.created?, most)))
            })
        });
        let ended = namespace.ended_runs().map(|(pod, group)| (pod.as_str().into(), Some(group.clone())));
        let pods = namespace.pods().filter_map(|pod| {
            let owner =
                pod.controller.as_ref().map_or(Some(None), |controller| namespace.owners.owner_of(controller))?;
            Some((pod.name.as_str().into(), owner.map(|managed| managed.workload.identity.reference.clone())))
        });
        let classes = workloads().filter(|workload| workload.classes().next().is_some()).map(|workload| {
            let nodes = index.cluster.nodes.all().keys();
            let each = nodes.filter_map(|node| {
                Some((node.clone(), namespace.class_on(&index.cluster, workload.reference(), node)?))
            });
            (workload.reference().clone(), each.collect())
        });
        let references = workloads().map(|workload: IndexedWorkload<'_>| workload.reference().clone());
        Self {
            named: references.filter(|workload| !workload.is_derived()).collect(),
            measured: measured.collect(),
            pods: ended.chain(pods).collect(),
            existing: namespace.pods().map(|pod| pod.name.clone()).collect(),
            capacities: capacities.collect(),
            group_labels: namespace.group_keys().iter().map(|key| pod_label(key)).collect(),
            classes: classes.collect(),
        }
    }

    /// Lists the labels of kube-state-metrics that would tell the group or the node class of a Pod that has gone.
    pub fn wanted_labels(&self) -> Vec<String> {
        self.group_labels.iter().cloned().chain((!self.classes.is_empty()).then(|| "node".into())).collect()
    }

    /// Takes note of series that have a `pod` and some of [`Self::wanted_labels`].
    pub fn learn(&mut self, described: &[Series]) {
        for Series { labels, .. } in described {
            let Some(pod) = labels.get("pod").filter(|pod| !self.pods.contains_key(pod.as_str())) else { continue };
            let derived = match pod_names::owner(pod, &self.named) {
                Some(owner) => labels.get("node").and_then(|node| self.classes.get(owner)?.get(node).cloned()),
                None => {
                    self.group_labels.iter().find_map(|label| labels.get(label)).map(|value| WorkloadRef::group(value))
                }
            };
            self.pods.extend(derived.map(|derived| (pod.as_str().into(), Some(derived))));
        }
    }

    /// Whether a run has ended, given its last sample and how far Prometheus has been read.
    pub fn has_ended(&self, pod: &str, last_sample: Timestamp, read_until: Timestamp) -> bool {
        last_sample < read_until && !self.existing.contains(pod)
    }

    /// Groups samples by workload. A Pod that exists is matched by its owner, and any other by its labels or its name.
    /// A node class's samples are its DaemonSet's too.
    pub fn sort(&mut self, samples: Vec<Sample>) -> BTreeMap<WorkloadRef, Vec<Sample>> {
        let mut sorted: BTreeMap<WorkloadRef, Vec<Sample>> = BTreeMap::new();
        for mut sample in samples {
            let owner = self.pods.entry(sample.pod.clone());
            let Some(owner) = owner.or_insert_with(|| pod_names::owner(&sample.pod, &self.named).cloned()) else {
                continue;
            };
            let whole = owner.class().map(|_| owner.whole());
            let Some((pod, most)) = self.measured.get(whole.as_ref().unwrap_or(owner)) else { continue };
            let is_group = owner.kind == WorkloadKind::Group;
            if is_group {
                sample.container = name_in_group(pod, &sample).into();
            }
            if !pod.container(&sample.container).map_or(is_group, |container| container.role != Role::Init) {
                continue;
            }
            // An earlier Pod of a StatefulSet had the same name.
            let known = self.capacities.get(&sample.pod).filter(|(created, _)| *created < sample.end);
            let of_pod = known.and_then(|(_, containers)| containers.get(&*sample.container));
            let sample = for_kind(&owner.kind, capacity::within(sample, of_pod.copied().unwrap_or_default().or(*most)));
            if let Some(whole) = whole {
                sorted.entry(whole).or_default().push(sample.clone());
            }
            match sorted.get_mut(owner) {
                Some(samples) => samples.push(sample),
                None => _ = sorted.insert(owner.clone(), vec![sample]),
            }
        }
        sorted
    }
}

/// Finds a container's lasting name without its Pod's spec, going by the names in the group's last run.
fn name_in_group(last_run: &Pod, Sample { pod, container, .. }: &Sample) -> String {
    let named_after_run = pod.starts_with(container.as_ref()).then_some(MAIN_CONTAINER);
    let mut candidates = [container, lasting_name(container)].into_iter().chain(named_after_run);
    candidates.find(|name| last_run.container(name).is_some()).unwrap_or(lasting_name(container)).into()
}
