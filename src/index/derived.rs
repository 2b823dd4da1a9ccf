//! Groups and node classes: the workloads that no object stands for.
//!
//! The index makes an entry for each, and puts its Pods under that entry in place of their controller. From there on it
//! is a workload like any other. An entry lasts while it has a Pod, a Sizing or a user's Recommendation.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster_scoped::ClusterScoped;
use super::derived_state::{Derived, Rules};
use super::namespace::NamespaceIndex;
use super::object::WorkloadEntry;
use super::originals;
use crate::api::recommendation::MAX_NODE_CLASSES;
use crate::model::group::may_be_a_run;
use crate::model::pod::Pod;
use crate::model::running::RunningPod;
use crate::model::workload::{OwnerRef, Workload, WorkloadKind, WorkloadRef};
use crate::settings::{Layer, Layers, Source};

/// The most groups in one namespace. A label with a value for each run would otherwise make objects without end.
pub const MAX_GROUPS: usize = 100;
/// How many ended runs a namespace remembers, since Prometheus is read some minutes after they have gone.
const MAX_ENDED_RUNS: usize = 2000;

impl NamespaceIndex {
    pub fn group_keys(&self) -> &[String] {
        &self.derived.rules.group_keys
    }

    pub fn class_label(&self, daemon_set: &WorkloadRef) -> Option<&String> {
        self.derived.rules.class_labels.get(daemon_set)
    }

    pub fn ended_runs(&self) -> impl Iterator<Item = &(String, WorkloadRef)> {
        self.derived.ended_runs.iter()
    }

    /// Returns a workload as its object has it, before its replicas were shared out among node classes.
    pub fn as_recorded(&self, workload: &WorkloadRef) -> Option<WorkloadEntry> {
        let mut entry = self.owners.named(workload)?.clone();
        entry.workload.replicas = self.derived.desired_pods.get(workload).copied().unwrap_or(entry.workload.replicas);
        Some(entry)
    }

    /// Names the group that these labels stand for.
    pub fn group_labelled<'l>(&self, label: impl Fn(&str) -> Option<&'l str>) -> Option<WorkloadRef> {
        let mut values = self.group_keys().iter().filter_map(|key| label(key));
        values.find(|value| !value.is_empty()).map(WorkloadRef::group)
    }

    /// Names the group of a Pod, unless a lasting owner has it. A Job that is not in the index is taken to be a run.
    pub fn group_of<'l>(
        &self,
        controller: Option<&OwnerRef>,
        label: impl Fn(&str) -> Option<&'l str>,
    ) -> Option<WorkloadRef> {
        let is_lasting = |controller: &OwnerRef| {
            self.owners.root(controller) != controller
                || self.is_named_itself(&controller.reference)
                || (controller.reference.kind.is_custom() && self.owners.identified(controller).is_some())
        };
        let group = self.group_labelled(label)?;
        (may_be_a_run(controller) && !controller.is_some_and(is_lasting)).then_some(group)
    }

    /// Names the node class that a DaemonSet's Pod on this node belongs to.
    pub fn class_on(&self, cluster: &ClusterScoped, daemon_set: &WorkloadRef, node: &str) -> Option<WorkloadRef> {
        let label = self.class_label(daemon_set)?;
        Some(daemon_set.with_class(cluster.nodes.all().get(node)?.labels.get(label)?))
    }

    /// Whether the workload is a Job whose Pods belong to a group.
    pub(super) fn is_grouped_job(&self, workload: &Workload) -> bool {
        self.group_labelled(|key| workload.template_labels.get(key).map(String::as_str)).is_some()
            && !self.is_named_itself(&workload.identity.reference)
    }

    /// Whether anything is said of this owner in particular, such as a pause.
    fn is_named_itself(&self, workload: &WorkloadRef) -> bool {
        self.sizing(workload).is_some()
            || !self.recommendations_for(workload).is_empty()
            || self.owners.named(workload).is_some_and(|entry| entry.layer.differs_from_a_group())
    }

    /// Whether no further group, or no further node class of this workload's DaemonSet, can be made.
    pub fn is_full(&self, like: &WorkloadRef) -> bool {
        match like.kind {
            WorkloadKind::Group => self.owners.groups().nth(MAX_GROUPS - 1).is_some(),
            _ => self.owners.classes_of(&like.whole()).nth(MAX_NODE_CLASSES - 1).is_some(),
        }
    }

    /// Reads the settings again and makes the entries afresh. Returns whether any Pod may have to be placed again.
    pub(super) fn rederive(&mut self, cluster: &mut ClusterScoped) -> bool {
        let rules = self.rules(cluster);
        let before = std::mem::replace(&mut self.derived.rules, rules);
        let labels = self.derived.rules.class_labels.iter().map(|(name, label)| (name.name.clone(), label.clone()));
        cluster.nodes.put_class_labels(&self.name, labels);

        for (daemon_set, desired) in std::mem::take(&mut self.derived.desired_pods) {
            self.owners.workloads.entry(daemon_set).and_modify(|entry| entry.workload.replicas = desired);
        }
        let mut earlier: BTreeMap<_, _> = self.owners.workloads.extract_if(.., |name, _| name.is_derived()).collect();
        let had_any = !earlier.is_empty();
        for workload in self.named_derived() {
            let last_run = earlier.remove(&workload).map(|entry| entry.workload.template);
            self.make_entry(&workload, last_run.unwrap_or_default());
        }
        self.add_groups_of_manifests();
        had_any || before != Rules::default() || self.derived.rules != Rules::default()
    }

    fn rules(&self, cluster: &ClusterScoped) -> Rules {
        let Some(layer) = &self.layer else { return Rules::default() };
        let levels = vec![(Source::ClusterDefaults, &cluster.config.defaults), (Source::Namespace, layer)];
        let daemon_sets = self.owners.starting_with(WorkloadKind::DaemonSet, String::new());
        let class_labels =
            daemon_sets.filter(|entry| !entry.workload.identity.reference.is_derived()).filter_map(|entry| {
                let levels = [&levels[..], &[(Source::Workload, &entry.layer)]].concat();
                let label = Layers { kind: WorkloadKind::DaemonSet, levels }.settings().node_class_label?;
                Some((entry.workload.identity.reference.clone(), label))
            });
        let class_labels = class_labels.collect();
        Rules { group_keys: Layers { kind: WorkloadKind::Group, levels }.settings().group_by, class_labels }
    }

    /// Lists the groups and node classes that a Sizing or a user's Recommendation names.
    fn named_derived(&self) -> BTreeSet<WorkloadRef> {
        let of_sizings = self.sizings.values().map(|sizing| &sizing.workload).filter(|workload| workload.is_derived());
        of_sizings.cloned().chain(self.named_by_users()).collect()
    }

    pub(super) fn named_by_users(&self) -> impl Iterator<Item = WorkloadRef> {
        let named = self.recommendations.values().filter(|one| !one.is_own && one.sizes.is_ok()).flat_map(|one| {
            let classes = self.class_label(&one.workload).map(|_| &one.classes).into_iter().flatten();
            let group = (!self.group_keys().is_empty()).then(|| one.workload.clone());
            classes.map(|(value, _)| one.workload.with_class(value)).chain(group)
        });
        named.filter(WorkloadRef::is_derived)
    }

    fn add_groups_of_manifests(&mut self) {
        let jobs = self.owners.starting_with(WorkloadKind::Job, String::new()).map(|entry| &entry.workload);
        let runs = jobs.filter(|job| job.identity.uid.is_empty() && self.is_grouped_job(job)).filter_map(|job| {
            let mut template = job.template.clone();
            template.take_lasting_names(&[&job.identity.reference.name]);
            Some((self.group_labelled(|key| job.template_labels.get(key).map(String::as_str))?, template))
        });
        runs.collect::<Vec<_>>().into_iter().for_each(|(group, template)| self.make_entry(&group, template));
    }

    /// Makes the entry of a group, with its last run as its template, or of a node class whose DaemonSet is known.
    fn make_entry(&mut self, reference: &WorkloadRef, last_run: Pod) {
        let entry = match reference.class() {
            None => {
                let identity = OwnerRef { reference: reference.clone(), uid: format!("{}/{reference}", self.name) };
                WorkloadEntry {
                    workload: Workload { replicas: 0, ..Workload::new(identity, last_run) },
                    layer: Layer::EMPTY,
                }
            }
            Some(value) => {
                let Some(WorkloadEntry { workload, layer }) = self.owners.named(&reference.whole()) else { return };
                let workload = Workload {
                    identity: workload.identity.with_class(value),
                    template: originals::of_template(workload).into_owned(),
                    record: None,
                    ownership: Vec::new(),
                    has_fields_to_release: false,
                    ..workload.clone()
                };
                WorkloadEntry { workload, layer: layer.clone() }
            }
        };
        self.owners.workloads.insert(reference.clone(), entry.into());
    }

    /// Brings the node classes of a DaemonSet that has just been recorded up to date with it.
    pub(super) fn follow_daemon_set(&mut self, daemon_set: &WorkloadRef) {
        self.derived.desired_pods.remove(daemon_set);
        let classes = self.owners.classes_of(daemon_set).map(|class| class.workload.identity.reference.clone());
        classes.collect::<Vec<_>>().iter().for_each(|class| self.make_entry(class, Pod::default()));
        self.recount(daemon_set);
    }

    /// Puts a Pod in its group or node class, which is made if there is room for it.
    pub(super) fn place(&mut self, cluster: &ClusterScoped, mut pod: RunningPod) -> RunningPod {
        let daemon_set = pod.controller.as_ref().filter(|owner| self.class_label(&owner.reference).is_some());
        let derived = match daemon_set.zip(pod.home()) {
            Some((daemon_set, node)) => {
                self.derived.pods_by_node.extend((!pod.failed).then(|| (node.clone(), pod.name.clone())));
                self.owners.identified(daemon_set).and(self.class_on(cluster, &daemon_set.reference, node))
            }
            // The Pod of a Job waits for that Job, which may turn out to be a CronJob's.
            None if pod.controller.as_ref().is_some_and(|owner| self.owners.owner_of(owner).is_none()) => None,
            None => self.group_of(pod.controller.as_ref(), |key| pod.labels.get(key).map(String::as_str)),
        };
        let Some(derived) = derived else { return pod };
        if self.owners.named(&derived).is_none() && !pod.failed && !self.is_full(&derived) {
            self.make_entry(&derived, Pod::default());
        }
        let Some(WorkloadEntry { workload, .. }) = self.owners.workloads.get_mut(&derived).map(Box::as_mut) else {
            return pod;
        };
        pod.join(workload.identity.clone());
        if derived.kind != WorkloadKind::Group {
            return pod;
        }
        let is_new = self.pods.get(&pod.name).is_none_or(|known| known.controller != pod.controller);
        if workload.template.containers.is_empty() || (is_new && !pod.failed) {
            workload.template = originals::as_created(&pod, workload);
        }
        // The Pod's record goes by its containers' lasting names.
        originals::with_history(pod)
    }

    /// Notes that a Pod is going, has gone or has failed.
    pub(super) fn note_end(&mut self, pod: &RunningPod) {
        let Derived { pods_by_node, ended_runs, .. } = &mut self.derived;
        if let Some(node) = pod.home() {
            pods_by_node.remove(&(node.clone(), pod.name.clone()));
        }
        if let Some(group) = pod.controller.as_ref().filter(|owner| owner.reference.kind == WorkloadKind::Group) {
            ended_runs.drain(..(ended_runs.len() + 1).saturating_sub(MAX_ENDED_RUNS));
            ended_runs.push_back((pod.name.clone(), group.reference.clone()));
        }
    }

    /// Lists the Pods on a node whose class depends on the node's labels.
    pub(super) fn classed_pods_on(&self, node: &str) -> Vec<String> {
        let from_node = self.derived.pods_by_node.range((node.to_owned(), String::new())..);
        from_node.take_while(|(other, _)| other == node).map(|(_, pod)| pod.clone()).collect()
    }

    /// Drops the entry of a group or a node class that nothing keeps any more.
    pub(super) fn prune(&mut self, workload: &OwnerRef) {
        let is_kept = || {
            self.pods.count_in_group(&workload.uid) > 0
                || self.sizing(&workload.reference).is_some()
                || self.unsaved_kills.values().any(|(owner, _)| owner == workload)
                || self.named_by_users().any(|named| named == workload.reference)
        };
        if workload.reference.is_derived() && !is_kept() {
            self.owners.workloads.remove(&workload.reference);
        }
    }

    /// Shares a DaemonSet's replicas out among its node classes, and returns the workloads whose count has changed. A
    /// Pod that is missing counts for all of them, so that none is disrupted meanwhile.
    pub(super) fn recount(&mut self, workload: &WorkloadRef) -> Vec<WorkloadRef> {
        let whole = workload.whole();
        let Some(daemon_set) = self.class_label(&whole).and_then(|_| self.owners.named(&whole)) else {
            return Vec::new();
        };
        let desired = *self.derived.desired_pods.entry(whole.clone()).or_insert(daemon_set.workload.replicas);
        let identities = self.owners.classes_of(&whole).chain([daemon_set]).map(|entry| &entry.workload.identity);
        let counts: Vec<(WorkloadRef, u32)> =
            identities.map(|one| (one.reference.clone(), self.pods.count_in_group(&one.uid) as u32)).collect();
        let missing = desired.saturating_sub(counts.iter().map(|(_, pods)| pods).sum());
        let changed = counts.into_iter().filter_map(|(name, pods)| {
            let replicas = &mut self.owners.workloads.get_mut(&name)?.workload.replicas;
            (std::mem::replace(replicas, pods + missing) != pods + missing).then_some(name)
        });
        changed.collect()
    }
}
