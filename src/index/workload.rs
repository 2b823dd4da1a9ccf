//! One workload as decisions see it: its object, Pods and Sizing, and the few things outside it that bear on it.
//!
//! The rest of the index is out of reach, so the methods of [`IndexedWorkload`] are the whole list of what a decision can read.

use std::sync::Arc;

use jiff::Timestamp;

use super::admission_entry::AdmissionEntry;
use super::cluster_scoped::ClusterScoped;
use super::kind::Kind;
use super::namespace::NamespaceIndex;
use super::nodes::Nodes;
use super::object::{Recommendation, StoredSizing, WorkloadEntry};
use crate::api::delivery::Delivery;
use crate::api::guard::Guard;
use crate::api::sizing::{PodTally, SizingStatus, owner_of_records, sizing_name, unreadable_sizing};
use crate::api::target::{Budget, Target};
use crate::formats::promql::Profile;
use crate::model::limited_container::LimitedContainer;
use crate::model::reason::Reason;
use crate::model::resize_support::ResizeSupport;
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

    pub(super) fn neighbour(&self, entry: &'a WorkloadEntry) -> Self {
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
        Some(self.neighbour(self.namespace.owners.identified(owner)?))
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

    /// Lists the workload's containers that are throttled under a CPU limit that snug has lowered.
    pub fn throttled(&self) -> &'a [LimitedContainer] {
        self.cluster.throttled.in_workload(&self.id())
    }

    /// Lists the workload's containers whose memory is about to reach its limit.
    pub fn near_limit(&self) -> &'a [LimitedContainer] {
        self.cluster.near_limit.in_workload(&self.id())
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
}
