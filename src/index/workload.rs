//! One workload as decisions see it: its object, Pods and Sizing, and the few things outside it that bear on it.
//!
//! The rest of the index is out of reach, so the methods here are the whole list of what a decision can read.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;

use super::admission_entry::AdmissionEntry;
use super::cluster_scoped::ClusterScoped;
use super::grouped::Grouped;
use super::key::ObjectKey;
use super::kind::Kind;
use super::namespace::NamespaceIndex;
use super::nodes::Nodes;
use super::object::{Recommendation, StoredSizing, WorkloadEntry};
use super::originals;
use super::quota_ledger::{Claim, Ledger};
use crate::api::delivery::Delivery;
use crate::api::guard::Guard;
use crate::api::sizing::{PodTally, SizingStatus, owner_of_records, sizing_name, unreadable_sizing};
use crate::api::target::{Budget, Target};
use crate::formats::promql::Profile;
use crate::model::constraints::Constraints;
use crate::model::limit_range::{LimitRange, with_defaults};
use crate::model::limited_container::LimitedContainer;
use crate::model::placement::Placement;
use crate::model::pod::{Pod, Role};
use crate::model::reason::{Code, Reason};
use crate::model::resize_support::ResizeSupport;
use crate::model::running::RunningPod;
use crate::model::scaler::Vpa;
use crate::model::workload::{OwnerRef, Workload, WorkloadId, WorkloadKind, WorkloadRef};
use crate::settings::cluster::ClusterSettings;
use crate::settings::recommendation_policy::RecommendationPolicy;
use crate::settings::schedule::Ticks;
use crate::settings::switch::SwitchedOff;
use crate::settings::{Layer, Settings};

#[derive(Clone, Copy)]
pub struct IndexedWorkload<'a> {
    pub object: &'a Workload,
    pub(super) cluster: &'a ClusterScoped,
    pub(super) namespace: &'a NamespaceIndex,
    pub(super) layer: &'a Layer,
    status: Option<&'a SizingStatus>,
    /// False at admission, whose answer must not depend on whether its process also watches Pods.
    sees_pods: bool,
}

/// One of a workload's Pods.
#[derive(Clone, Copy)]
pub struct OwnPod<'a> {
    pub pod: &'a RunningPod,
    /// Whether the Pod is of a revision that its controller is replacing.
    pub outgoing: bool,
}

impl<'a> IndexedWorkload<'a> {
    pub fn new(cluster: &'a ClusterScoped, namespace: &'a NamespaceIndex, entry: &'a WorkloadEntry) -> Self {
        let WorkloadEntry { workload, layer } = entry;
        // A manifest has no UID, and matches by name.
        let (reference, uid) = (&workload.identity.reference, workload.identity.whole_uid());
        let is_its_own =
            |sizing: &&StoredSizing| sizing.owner_uid == uid || uid.is_empty() || reference.kind == WorkloadKind::Group;
        let sizing = namespace.sizing(reference).filter(is_its_own);
        Self {
            object: workload,
            cluster,
            namespace,
            layer: sizing.and_then(|sizing| sizing.layer.as_deref()).unwrap_or(layer),
            status: sizing.map(|sizing| &sizing.status),
            sees_pods: true,
        }
    }

    /// The workload as the webhook knows it, which watches no Pods and asks no kubelet.
    pub fn for_admission(self) -> Self {
        Self { sees_pods: false, ..self }
    }

    pub fn sees_pods(&self) -> bool {
        self.sees_pods
    }

    /// The DaemonSet of a node class, and any other workload itself.
    pub fn whole(&self) -> Self {
        let daemon_set = self.reference().class().and_then(|_| self.namespace.owners.named(&self.reference().whole()));
        daemon_set.map_or(*self, |entry| self.neighbour(entry))
    }

    /// Lists a DaemonSet's node classes.
    pub fn classes(&self) -> impl Iterator<Item = Self> + use<'a> {
        let whole = *self;
        self.namespace.owners.classes_of(self.reference()).map(move |entry| whole.neighbour(entry))
    }

    /// Whether the workload is a node class, or a DaemonSet that has some.
    pub fn is_split_by_class(&self) -> bool {
        self.whole().classes().next().is_some()
    }

    /// Whether Pods are left out of any group or node class like this one, because there are too many.
    pub fn has_too_many_values(&self) -> bool {
        self.namespace.is_full(self.reference())
    }

    pub fn group_keys(&self) -> &'a [String] {
        self.namespace.group_keys()
    }

    /// Whether a user's Recommendation names this group or node class, which then never expires.
    pub fn is_kept_by_a_user(&self) -> bool {
        self.namespace.named_by_users().any(|named| named == *self.reference())
    }

    /// Whether this group is the first by name in its namespace, which speaks for them all.
    pub fn is_first_group(&self) -> bool {
        *self.kind() == WorkloadKind::Group
            && self
                .namespace
                .owners
                .groups()
                .next()
                .is_some_and(|first| first.workload.identity == self.object.identity)
    }

    /// What owns the workload's UsageHistory and computed Recommendation, once that exists.
    pub fn owner_of_records(&self) -> Option<OwnerRef> {
        if !self.reference().is_derived() {
            return Some(self.object.identity.clone());
        }
        Some(OwnerRef { reference: owner_of_records(self.reference()), uid: self.sizing()?.uid.clone() })
    }

    fn neighbour(&self, entry: &'a WorkloadEntry) -> Self {
        Self { sees_pods: self.sees_pods, ..Self::new(self.cluster, self.namespace, entry) }
    }

    /// The switch, while snug is off.
    pub fn switched_off(&self) -> Option<&'a SwitchedOff> {
        self.cluster.off.as_ref()
    }

    pub fn switched_on_by(&self) -> Option<&'a String> {
        self.cluster.switched_on_by.as_ref()
    }

    /// Says why the workload's Sizing cannot be read. snug then leaves both alone.
    pub fn unreadable_sizing(&self) -> Option<Reason> {
        let unreadable = &self.namespace.unreadable;
        if unreadable.is_empty() {
            return None;
        }
        let name = sizing_name(self.reference());
        Some(unreadable_sizing(&name, &unreadable.get(&(Kind::Sizing.label(), name.clone()))?.problem))
    }

    /// Lists the workload's Recommendations. If none is a user's, a user's for its parent CR count too.
    pub fn recommendations(&self) -> Vec<&'a Recommendation> {
        let mut all = self.namespace.recommendations_for(self.whole().reference());
        if let Some(owner) = &self.object.owner
            && all.iter().all(|recommendation| recommendation.is_own)
        {
            let of_owner = self.namespace.recommendations_for(&owner.reference);
            all.extend(of_owner.into_iter().filter(|recommendation| !recommendation.is_own));
        }
        all.iter_mut().for_each(|one| *one = one.for_workload(self.reference()));
        all
    }

    /// The status of the workload's own Sizing, as the last reconcile saved it.
    pub fn status(&self) -> Option<&'a SizingStatus> {
        self.status
    }

    /// A new node class goes on from where its DaemonSet is, so that no Pod goes back to the template for it.
    fn status_so_far(&self) -> Option<&'a SizingStatus> {
        self.status.filter(|status| status.target.is_some() || !status.baseline.is_empty()).or(self.whole().status)
    }

    pub fn last_target(&self) -> Option<&'a Target> {
        self.status_so_far()?.target.as_deref()
    }

    /// The last approved target, which includes any decrease that the guard withholds.
    pub fn last_approved(&self) -> Option<&'a Target> {
        self.guard().and_then(|guard| guard.approved.as_deref()).or(self.last_target())
    }

    pub fn guard(&self) -> Option<&'a Guard> {
        self.status_so_far()?.guard.as_deref()
    }

    pub fn tally(&self) -> Option<&'a PodTally> {
        self.status()?.pods.as_ref()
    }

    pub fn delivery(&self) -> Option<&'a Delivery> {
        self.status()?.delivery.as_deref()
    }

    pub fn boost_budget(&self) -> Option<&'a Budget> {
        self.status()?.boost.as_ref()?.budget.as_ref()
    }

    /// A request from `snug apply` that has no answer yet.
    pub fn open_request(&self) -> Option<&'a String> {
        let answered = self.status()?.answer.as_ref().map(|answer| &answer.request);
        let request = self.namespace.sizing(&self.object.identity.reference)?.apply_request.as_ref();
        request.filter(|&request| Some(request) != answered)
    }

    /// The Sizing that has the workload's name, even if an earlier workload of that name left it.
    pub fn sizing(&self) -> Option<&'a StoredSizing> {
        self.namespace.sizing(self.reference())
    }

    /// Finds any Recommendation in the workload's namespace.
    pub fn recommendation_named(&self, name: &str) -> Option<&'a Recommendation> {
        Some(self.namespace.recommendation(name)?.for_workload(self.reference()))
    }

    pub fn recommendation_policy(&self, name: &str) -> Result<RecommendationPolicy, Reason> {
        self.cluster.recommendation_policy(name)
    }

    pub fn metric_profile(&self, name: &str) -> Result<&'a Profile, Reason> {
        self.cluster.metric_profile(name)
    }

    pub fn cluster_settings(&self) -> &'a ClusterSettings {
        &self.cluster.config.settings
    }

    pub fn resize_support(&self) -> ResizeSupport {
        self.cluster.support
    }

    pub fn nodes(&self) -> &'a Nodes {
        &self.cluster.nodes
    }

    /// Whether a failed Pod in the namespace shows this OOM kill in its status.
    pub fn failed_pod_shows_kill(&self, id: &str) -> bool {
        self.namespace.shows_kill(id)
    }

    pub fn is_in_enabled_namespace(&self) -> bool {
        self.namespace.is_enabled()
    }

    pub fn namespace_name(&self) -> &'a str {
        &self.namespace.name
    }

    pub fn reference(&self) -> &'a WorkloadRef {
        &self.object.identity.reference
    }

    pub fn id(&self) -> WorkloadId {
        WorkloadId { namespace: self.namespace.name.clone(), workload: self.object.identity.reference.clone() }
    }

    /// The times at which the workload's schedule allows a change.
    pub fn ticks<'s>(&self, settings: &'s Settings) -> Ticks<'s> {
        let name = format!("{}/{}", self.namespace.name, self.object.identity.reference);
        Ticks { schedule: &settings.schedule, zone: &settings.time_zone, seed: crc32fast::hash(name.as_bytes()) }
    }

    pub fn active_vpa(&self) -> Option<&'a Vpa> {
        let names = [&self.whole().object.identity].into_iter().chain(&self.object.owner);
        names.flat_map(|named| self.namespace.vpas.in_group(&named.reference)).find(|vpa| vpa.is_active)
    }

    pub fn passive_vpa(&self) -> Option<&'a Vpa> {
        self.namespace.vpas.in_group(self.whole().reference()).find(|vpa| !vpa.is_active)
    }

    /// Names a volume of the workload that a Pod on another node could not mount too.
    pub fn exclusive_claim(&self) -> Option<&'a String> {
        self.object.claims.iter().find(|&claim| !self.namespace.shared_claims.contains(claim))
    }

    /// Whether a volume may keep each Pod on its node. snug does not know where a volume can go, only where it is.
    pub fn is_tied_to_its_nodes(&self) -> bool {
        self.object.has_claim_templates || self.exclusive_claim().is_some()
    }

    pub fn kind(&self) -> &'a WorkloadKind {
        &self.object.identity.reference.kind
    }

    /// The custom resource that made this workload, if snug can read it.
    pub fn parent_cr(&self) -> Option<Self> {
        let owner = self.object.owner.as_ref().filter(|owner| owner.reference.kind.is_custom())?;
        Some(Self::new(self.cluster, self.namespace, self.namespace.owners.identified(owner)?))
    }

    /// Whether the workload is a custom resource that has made other workloads.
    pub fn is_parent_cr(&self) -> bool {
        self.namespace.owners.children_of(self.reference()).next().is_some()
    }

    /// Finds a workload of the same name and kind, in another API group, that has taken the name of this one's Sizing.
    pub fn sizing_name_taken_by(&self) -> Option<&'a WorkloadRef> {
        let own = &self.object.identity.reference;
        Some(&self.namespace.sizing(own)?.workload)
            .filter(|&other| other != own && self.namespace.owners.named(other).is_some())
    }

    /// The workload that holds this one's template: itself, or the target of a Rollout's `workloadRef`.
    fn template_source(&self) -> &'a Workload {
        let template_source = self.object.template_from.as_ref().and_then(|name| self.namespace.owners.named(name));
        template_source.map_or(self.object, |entry| &entry.workload)
    }

    /// How many Pods the workload is meant to have. Where its object does not say, the Pods that it has are counted.
    pub fn replicas(&self) -> u32 {
        let Workload { identity, replicas, .. } = self.object;
        match identity.reference.kind {
            WorkloadKind::Service => self
                .namespace
                .owners
                .owners_under(&identity.uid)
                .map(|intermediate| intermediate.replicas)
                .fold(0, u32::saturating_add),
            _ if identity.reference.is_derived() => self.pods().len() as u32,
            WorkloadKind::Custom(_) => self.pods().len() as u32,
            _ => *replicas,
        }
    }

    /// The most Pods that can exist at once: replicas plus surge.
    pub fn peak_pods(&self) -> u32 {
        self.replicas().max(self.object.replicas.saturating_add(self.object.surge))
    }

    /// The template as it is written. Where a controller's object has none, its newest Pod's originals stand in. A
    /// group has its last run's, or the sizes that its Sizing has kept of that.
    pub fn template(&self) -> Cow<'a, Pod> {
        let written = &self.template_source().template;
        if *self.kind() == WorkloadKind::Group && (written.containers.is_empty() || !self.sees_pods) {
            let kept = self.status().map(|status| Pod::default().with_containers(&status.baseline));
            return Cow::Owned(kept.unwrap_or_default());
        }
        let newest = written.containers.is_empty().then(|| self.pods().into_iter().max_by_key(|own| own.pod.created));
        newest.flatten().map_or(Cow::Borrowed(written), |own| Cow::Owned(originals::as_created(own.pod, self.object)))
    }

    /// The template as its owner wrote it, and as Kubernetes would default it.
    pub fn baseline(&self) -> Pod {
        let template_source = self.template_source();
        let unpatched =
            if template_source.record.is_some() { originals::of_template(template_source) } else { self.template() };
        self.defaulted(&unpatched)
    }

    /// The baseline, with any sidecars that are injected into the workload's Pods.
    pub fn representative_pod(&self) -> Pod {
        let mut pod = self.baseline();
        if *self.kind() == WorkloadKind::Group {
            return pod;
        }
        if let Some(example) = self.current_originals().next() {
            let mut injected = example.containers;
            injected.retain(|container| pod.container(&container.name).is_none());
            pod.containers.extend(injected);
            pod.containers.sort_by_key(|container| container.role == Role::Regular);
            pod.overhead = example.overhead;
            pod.scope = example.scope;
            // A RuntimeClass or the namespace can add to a Pod's node selector and tolerations.
            let Placement { node_selector, tolerations, .. } = Placement::clone(&example.placement);
            pod.placement = Placement { node_selector, tolerations, ..Placement::clone(&pod.placement) }.into();
        } else if let Some(status) = self.status() {
            pod = pod.with_containers(&status.injected);
        }
        pod
    }

    /// The Pod whose containers are measured and recommended for.
    pub fn measured_pod(&self, settings: &Settings) -> Pod {
        if settings.sizes_injected { self.representative_pod() } else { self.baseline() }
    }

    /// Whether a webhook adds this container to the workload's Pods.
    pub fn is_injected(&self, container: &str) -> bool {
        *self.kind() != WorkloadKind::Group && self.template().container(container).is_none()
    }

    /// What each Pod of the current revision arrived with.
    pub fn current_originals(&self) -> impl Iterator<Item = Pod> {
        self.measured_pods()
            .into_iter()
            .filter(|own| !own.outgoing)
            .map(|own| originals::as_created(own.pod, self.object))
    }

    pub fn defaulted(&self, template: &Pod) -> Pod {
        let ranges: Vec<&LimitRange> = self.namespace.limit_ranges.values().flatten().collect();
        with_defaults(template, &ranges)
    }

    pub fn constraints(&self) -> Result<Constraints<'a>, Reason> {
        let mut unreadable = self.namespace.unreadable.iter().filter(|(_, object)| object.kind != Kind::Sizing);
        let may_be_its_own = |named: &Option<WorkloadRef>| {
            named.as_ref().is_none_or(|named| named == self.whole().reference() || named == self.reference())
        };
        if let Some(((kind, name), object)) = unreadable.find(|(_, object)| may_be_its_own(&object.workload)) {
            return Err(cannot_be_read(kind, name, &object.problem));
        }
        Ok(Constraints {
            limit_ranges: all_readable("LimitRange", self.namespace.limit_ranges.iter())?,
            quotas: all_readable("ResourceQuota", self.namespace.quotas.iter())?,
            counts_headroom: true,
            nodes: self.cluster.nodes.all(),
            largest_node: self.cluster.config.settings.largest_node,
            daemon_share: (*self.kind() == WorkloadKind::DaemonSet).then(|| {
                let key = ObjectKey { namespace: self.namespace.name.clone(), name: self.reference().name.clone() };
                self.cluster.nodes.daemon_requests(&key).unwrap_or_default()
            }),
        })
    }

    /// Lists the workload's containers that are throttled under a CPU limit that snug has lowered.
    pub fn throttled(&self) -> &'a [LimitedContainer] {
        self.cluster.throttled.in_workload(&self.id())
    }

    /// Lists the workload's containers whose memory is about to reach its limit.
    pub fn near_limit(&self) -> &'a [LimitedContainer] {
        self.cluster.near_limit.in_workload(&self.id())
    }

    /// Lists the workload's Pods, terminating ones included, in a stable order.
    pub fn pods(&self) -> Vec<OwnPod<'a>> {
        self.own(&self.namespace.pods)
    }

    /// Lists the Pods whose usage is the workload's. A DaemonSet's includes that of its node classes.
    pub fn measured_pods(&self) -> Vec<OwnPod<'a>> {
        [*self].into_iter().chain(self.classes()).flat_map(|part| part.pods()).collect()
    }

    /// Lists every Pod that may show a failure, as it last was, even if it has ended or is gone.
    pub fn pods_past_and_present(&self) -> Vec<&'a RunningPod> {
        let known = [self.pods(), self.failed_pods(), self.own(&self.namespace.turned_away)].concat();
        let mut all: Vec<_> = known.iter().map(|own| own.pod).chain(self.pods_with_unsaved_kills()).collect();
        all.sort_by_key(|pod| &pod.uid);
        all.dedup_by_key(|pod| &pod.uid);
        all
    }

    /// Lists the workload's failed Pods that were OOM-killed, or that snug had changed.
    pub fn failed_pods(&self) -> Vec<OwnPod<'a>> {
        self.own(&self.namespace.failed_pods)
    }

    /// Lists the Pods whose OOM kills the Sizing does not count yet, as they last were, even if they are gone.
    pub fn pods_with_unsaved_kills(&self) -> impl Iterator<Item = &'a RunningPod> {
        let all = self.sees_pods.then(|| self.namespace.unsaved_kills.values()).into_iter().flatten();
        all.filter(|(owner, _)| *owner == self.object.identity).map(|(_, pod)| pod)
    }

    fn own(&self, pods: &'a Grouped<String, RunningPod>) -> Vec<OwnPod<'a>> {
        if !self.sees_pods {
            return Vec::new();
        }
        let Workload { identity, revision: current, .. } = self.object;
        let own = |pod, revision: &Option<String>| OwnPod {
            pod,
            outgoing: revision.is_some() && current.is_some() && revision != current,
        };
        let direct = pods.in_group(&identity.uid).map(|pod| own(pod, &pod.revision));
        let intermediates = self.namespace.owners.owners_under(&identity.uid);
        direct
            .chain(intermediates.flat_map(|intermediate| {
                pods.in_group(&intermediate.uid).map(move |pod| own(pod, &intermediate.revision))
            }))
            .collect()
    }

    /// The other workloads in its namespace.
    pub fn neighbours(&self) -> impl Iterator<Item = Self> {
        let others =
            self.namespace.owners.workloads.values().filter(|other| other.workload.identity != self.object.identity);
        others.filter(|other| !self.namespace.is_grouped_job(&other.workload)).map(|entry| self.neighbour(entry))
    }

    /// Reads what all the workloads in its namespace claim of a quota, which `claim` works out for one of them.
    pub fn with_ledger<T>(&self, quota: &str, claim: impl Fn(&Self) -> Claim, read: impl FnOnce(&Ledger) -> T) -> T {
        let NamespaceIndex { ledgers, owners, .. } = self.namespace;
        let claim = |workload: &WorkloadRef| {
            let entry = owners.named(workload).filter(|entry| !self.namespace.is_grouped_job(&entry.workload))?;
            Some(claim(&self.neighbour(entry)))
        };
        ledgers.consult((quota.into(), self.sees_pods), owners.workloads.keys(), claim, read)
    }

    /// Returns what admission needs of the workload. `compile` makes that if need be, and says when time alone may
    /// change it.
    pub fn admission_entry(
        &self,
        now: Timestamp,
        compile: impl Fn() -> (AdmissionEntry, Option<Timestamp>),
    ) -> Arc<AdmissionEntry> {
        // A workload that was fetched for one Pod is not in the index, and nothing would outdate its entry.
        let indexed = self.namespace.owners.named(self.reference());
        if !indexed.is_some_and(|entry| std::ptr::eq(&entry.workload, self.object)) {
            return compile().0.into();
        }
        self.namespace.admissions.consult(self.reference(), now, compile)
    }

    /// The Pods in its namespace that belong to no workload.
    pub fn stray_pods(&self) -> impl Iterator<Item = &'a RunningPod> {
        let namespace = self.namespace;
        self.sees_pods.then(|| namespace.pods.values()).into_iter().flatten().filter(|pod| {
            pod.controller.as_ref().and_then(|owner| namespace.owners.owner_of(owner)).flatten().is_none()
        })
    }
}

fn all_readable<'a, T>(
    kind: &str,
    all: impl Iterator<Item = (&'a String, &'a Result<T, String>)>,
) -> Result<Vec<&'a T>, Reason> {
    all.map(|(name, read)| read.as_ref().map_err(|problem| cannot_be_read(kind, name, problem))).collect()
}

fn cannot_be_read(kind: &str, name: &str, problem: &str) -> Reason {
    Code::Unreadable.because(format!("{kind} {name} cannot be read, so no Pod is changed: {problem}"))
}
