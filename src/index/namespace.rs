//! What the index holds of one namespace.

use std::collections::{BTreeMap, BTreeSet};

use super::admission_entry::Admissions;
use super::derived_state::Derived;
use super::grouped::{Grouped, InGroup, put};
use super::kind::Kind;
use super::object::{CachedObject, Recommendation, StoredSizing, UnreadableObject};
use super::owners::Owners;
use super::quota_ledger::Ledgers;
use super::requeue::Requeue;
use crate::api::sizing::sizing_name;
use crate::model::limit_range::LimitRange;
use crate::model::quota::Quota;
use crate::model::running::{RunningPod, Termination};
use crate::model::scaler::{Scaler, ScalerKind, Vpa};
use crate::model::workload::{OwnerRef, WorkloadId, WorkloadKind, WorkloadRef};
use crate::settings::Layer;

const MAX_UNSAVED_KILLS: usize = 100;
const MAX_COMPARED_REPLICAS: usize = 4;

#[derive(Default)]
pub struct NamespaceIndex {
    pub name: String,
    /// The namespace's settings, which are present only once it has opted in.
    pub(super) layer: Option<Layer>,
    pub(super) limit_ranges: BTreeMap<String, Result<LimitRange, String>>,
    pub(super) quotas: BTreeMap<String, Result<Quota, String>>,
    pub(super) ledgers: Ledgers,
    pub(super) admissions: Admissions,
    pub owners: Owners,
    pub(super) pods: Grouped<String, RunningPod>,
    pub(super) failed_pods: Grouped<String, RunningPod>,
    /// The last Pod of each controller, by its UID, that a kubelet evicted or rejected at a size of snug's. The
    /// controllers of StatefulSets and DaemonSets delete such a Pod at once.
    pub(super) turned_away: Grouped<String, RunningPod>,
    /// Pods with an OOM kill that their Sizing does not count yet, by UID and with their workloads. A Pod can be
    /// deleted before its kill has been saved.
    pub(super) unsaved_kills: BTreeMap<String, (OwnerRef, RunningPod)>,
    scalers: Grouped<(ScalerKind, String), Scaler>,
    pub(super) vpas: Grouped<String, Vpa>,
    pub(super) shared_claims: BTreeSet<String>,
    pub(super) derived: Derived,
    pub(super) recommendations: Grouped<String, Recommendation>,
    pub(super) sizings: BTreeMap<String, Box<StoredSizing>>,
    /// The Sizings, scalers and VPAs that cannot be read, by kind and name.
    pub(super) unreadable: BTreeMap<(&'static str, String), UnreadableObject>,
}

impl InGroup for RunningPod {
    type Group = String;

    fn group(&self) -> Option<&String> {
        self.controller.as_ref().map(|controller| &controller.uid)
    }
}

impl InGroup for Recommendation {
    type Group = WorkloadRef;

    fn group(&self) -> Option<&WorkloadRef> {
        Some(&self.workload)
    }
}

impl InGroup for Scaler {
    type Group = WorkloadRef;

    fn group(&self) -> Option<&WorkloadRef> {
        Some(&self.workload)
    }
}

impl InGroup for Vpa {
    type Group = WorkloadRef;

    fn group(&self) -> Option<&WorkloadRef> {
        Some(&self.workload)
    }
}

impl NamespaceIndex {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Stores or removes an object, as it is. `take_in` is what first puts a Pod in its group.
    pub(super) fn store(&mut self, name: &str, cached: CachedObject) -> Vec<Requeue> {
        let namespace = &self.name.clone();
        let whole = |changed: bool| if changed { vec![Requeue::Namespace(namespace.into())] } else { vec![] };
        let key = name.to_owned();
        let was_unreadable = |kind: Kind| self.unreadable.remove(&(kind.label(), key.clone()));
        let mut requeues = whole(cached.kind_if_ever_unreadable().and_then(was_unreadable).is_some());
        let touched: Vec<WorkloadRef> = match cached {
            CachedObject::Unreadable(object) => {
                let place = (object.kind.label(), key);
                let is_new = self.unreadable.get(&place) != Some(&object);
                self.store(name, CachedObject::gone(&object.kind));
                self.unreadable.insert(place, object);
                return whole(is_new);
            }
            CachedObject::ClusterConfig(_)
            | CachedObject::Switch(_)
            | CachedObject::Stale(..)
            | CachedObject::AutoscalingPolicy(_)
            | CachedObject::RecommendationPolicy(_)
            | CachedObject::MetricProfile(_) => vec![],
            CachedObject::Node(_)
            | CachedObject::Pressure(_)
            | CachedObject::PinsCores(_)
            | CachedObject::Throttled(_)
            | CachedObject::NearLimit(_)
            | CachedObject::GuardSignals(..)
            | CachedObject::Support(_)
            | CachedObject::KnativeConfig(_)
            | CachedObject::Access(..) => vec![],
            CachedObject::Namespace(layer) => return whole(std::mem::replace(&mut self.layer, layer) != self.layer),
            CachedObject::LimitRange(range) => return whole(put(&mut self.limit_ranges, key, range.clone()) != range),
            CachedObject::Quota(quota) => {
                let terms = |quota: &Option<Result<Quota, String>>| {
                    quota.clone().map(|quota| quota.map(|quota| (quota.hard, quota.scopes)))
                };
                let same_terms = terms(&quota) == terms(&put(&mut self.quotas, key, quota));
                return if same_terms { vec![Requeue::Headroom(namespace.into())] } else { whole(true) };
            }
            CachedObject::Claim(true) => return whole(self.shared_claims.insert(key)),
            CachedObject::Claim(false) => return whole(self.shared_claims.remove(name)),
            CachedObject::Scaler(kind, scaler) => self.record_scaler((kind, key), scaler),
            CachedObject::Vpa(scaler) => {
                let named = put_naming_workload(&mut self.vpas, key, scaler);
                self.owners.with_relatives(named)
            }
            CachedObject::Owner(kind, owner) => {
                let touched = self.owners.record(WorkloadRef { kind, name: key }, owner);
                // A workload that is new or has grown may need quota that its neighbours' increases hold.
                if self.has_quota() && !touched.is_empty() {
                    requeues.push(Requeue::Headroom(namespace.into()));
                }
                touched
            }
            CachedObject::Recommendation(recommendation) => {
                let named = put_naming_workload(&mut self.recommendations, key, recommendation);
                self.owners.with_relatives(named)
            }
            CachedObject::Sizing(sizing) => {
                let now = sizing.as_ref().map(|sizing| sizing.workload.clone());
                let before = put(&mut self.sizings, key, sizing.map(Box::new));
                self.forget_saved_kills();
                before.map(|before| before.workload).into_iter().chain(now).collect()
            }
            CachedObject::Pod(mut pod) => {
                pod.iter_mut().for_each(|pod| self.share_with_replicas(pod));
                let now = pod.as_ref().and_then(|pod| pod.controller.clone());
                pod.iter().filter(|pod| pod.kills().next().is_some()).for_each(|pod| self.keep_kills(pod));
                pod.iter().for_each(|pod| self.keep_if_turned_away(pod));
                let (failed, live) = if pod.as_ref().is_some_and(|pod| pod.failed) { (pod, None) } else { (None, pod) };
                let before = self.failed_pods.put(key.clone(), failed).or(self.pods.put(key, live));
                let controllers = before.and_then(|before| before.controller).into_iter().chain(now);
                let owners = controllers.filter_map(|controller| self.owners.owner_of(&controller).flatten());
                owners.map(|entry| entry.workload.identity.reference.clone()).collect()
            }
        };
        let ids = touched.into_iter().map(|workload| WorkloadId { namespace: namespace.into(), workload });
        ids.map(Requeue::Workload).chain(requeues).collect()
    }

    fn share_with_replicas(&self, pod: &mut RunningPod) {
        let Some(controller) = &pod.controller else { return };
        for replica in self.pods.in_group(&controller.uid).take(MAX_COMPARED_REPLICAS) {
            if replica.spec == pod.spec {
                pod.spec = replica.spec.clone();
            }
            if replica.annotations == pod.annotations {
                pod.annotations = replica.annotations.clone();
            }
        }
    }

    /// Drops what has been worked out from a workload, or with none from them all, because it has changed.
    pub(super) fn outdate(&mut self, workload: Option<&WorkloadRef>) {
        match workload {
            Some(workload) => {
                self.ledgers.outdate(workload);
                self.admissions.outdate(workload);
            }
            None => (self.ledgers, self.admissions) = Default::default(),
        }
    }

    fn keep_if_turned_away(&mut self, pod: &RunningPod) {
        let is_turned_away = matches!(pod.termination, Some(Termination::MemoryEviction | Termination::Rejection(_)));
        if !is_turned_away || pod.annotations.is_empty() {
            return;
        }
        let Some(controller) = &pod.controller else { return };
        let controllers = self.turned_away.values().filter_map(|earlier| earlier.controller.clone());
        let gone: Vec<OwnerRef> = controllers.filter(|earlier| self.owners.owner_of(earlier).is_none()).collect();
        gone.into_iter().for_each(|earlier| _ = self.turned_away.put(earlier.uid, None));
        self.turned_away.put(controller.uid.clone(), Some(pod.clone()));
    }

    fn keep_kills(&mut self, pod: &RunningPod) {
        let owner = pod.controller.as_ref().and_then(|controller| self.owners.owner_of(controller)?);
        if let Some(owner) = owner
            && self.is_enabled()
            && self.unsaved_kills.len() < MAX_UNSAVED_KILLS
        {
            self.unsaved_kills.insert(pod.uid.clone(), (owner.workload.identity.clone(), pod.clone()));
        }
        self.forget_saved_kills();
    }

    fn forget_saved_kills(&mut self) {
        let mut unsaved = std::mem::take(&mut self.unsaved_kills);
        unsaved.retain(|_, (owner, pod)| {
            let record = self.sizing(&owner.reference).and_then(|sizing| sizing.status.reliability.as_ref());
            self.owners.identified(owner).is_some()
                && pod.kills().any(|kill| record.is_none_or(|record| !record.counted.contains(&kill.id)))
        });
        self.unsaved_kills = unsaved;
    }

    /// Whether a failed Pod's status shows this kill.
    pub fn shows_kill(&self, id: &str) -> bool {
        self.failed_pods.values().flat_map(RunningPod::kills).any(|kill| kill.id == id)
    }

    /// An HPA's status changes every few seconds, so a new resourceVersion alone requeues nothing.
    fn record_scaler(&mut self, key: (ScalerKind, String), scaler: Option<Scaler>) -> Vec<WorkloadRef> {
        let before = self.scalers.put(key, scaler.clone());
        let [before, after] =
            [before, scaler].map(|scaler| Some(Scaler { resource_version: String::new(), ..scaler? }));
        if before == after {
            return Vec::new();
        }
        self.owners.with_relatives([before, after].into_iter().flatten().map(|scaler| scaler.workload).collect())
    }

    pub(super) fn names(&self, kind: &Kind) -> Vec<&str> {
        let names: Vec<&String> = match kind {
            Kind::ClusterConfig
            | Kind::AutoscalingPolicy
            | Kind::RecommendationPolicy
            | Kind::MetricProfile
            | Kind::Node
            | Kind::Namespace => vec![],
            Kind::Switch | Kind::KnativeConfig => vec![],
            Kind::Scaler(kind) => self.scalers.keys().filter(|key| key.0 == *kind).map(|(_, name)| name).collect(),
            Kind::Vpa => self.vpas.keys().collect(),
            Kind::Claim => self.shared_claims.iter().collect(),
            Kind::LimitRange => self.limit_ranges.keys().collect(),
            Kind::Quota => self.quotas.keys().collect(),
            Kind::Owner(kind) => {
                let owners = self.owners.workloads.keys().chain(self.owners.intermediate_owners.keys());
                owners.filter(|owner| owner.kind == *kind && !owner.is_derived()).map(|owner| &owner.name).collect()
            }
            Kind::Recommendation => self.recommendations.keys().collect(),
            Kind::Sizing => self.sizings.keys().collect(),
            Kind::Pod => self.pods.keys().chain(self.failed_pods.keys()).collect(),
        };
        let unreadable = self.unreadable.keys().filter(|(label, _)| *label == kind.label()).map(|(_, name)| name);
        names.into_iter().chain(unreadable).map(String::as_str).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.layer.is_none()
            && self.limit_ranges.is_empty()
            && self.quotas.is_empty()
            && self.owners.workloads.is_empty()
            && self.owners.intermediate_owners.is_empty()
            && self.pods.is_empty()
            && self.failed_pods.is_empty()
            && self.scalers.is_empty()
            && self.vpas.is_empty()
            && self.shared_claims.is_empty()
            && self.recommendations.is_empty()
            && self.sizings.is_empty()
            && self.unreadable.is_empty()
    }

    /// Lists the workloads that exist, and the missing ones that a Recommendation or an edited scaler names.
    pub(super) fn mentioned(&self) -> BTreeSet<WorkloadRef> {
        let edited = self
            .scalers
            .values()
            .filter(|scaler| scaler.record.is_some() || scaler.has_fields_to_release)
            .map(|scaler| &scaler.workload);
        let recommended = self.recommendations.values().map(|recommendation| &recommendation.workload);
        self.owners.workloads.keys().chain(recommended).chain(edited).cloned().collect()
    }

    pub(super) fn named_kinds(&self) -> impl Iterator<Item = &WorkloadKind> {
        let valid = self
            .recommendations
            .values()
            .filter(|recommendation| recommendation.sizes.is_ok())
            .map(|recommendation| &recommendation.workload);
        valid.chain(self.sizings.values().map(|sizing| &sizing.workload)).map(|workload| &workload.kind)
    }

    /// Lists a workload's scalers. The HPA that KEDA has made is left out, since its ScaledObject is the one to edit.
    pub fn scalers_of(&self, workload: &WorkloadRef) -> Vec<&Scaler> {
        let mut all: Vec<&Scaler> = self.scalers.in_group(workload).collect();
        if all.iter().any(|scaler| scaler.kind == ScalerKind::ScaledObject) {
            all.retain(|scaler| !scaler.is_made_by_keda());
        }
        all
    }

    pub fn keda_hpa(&self, workload: &WorkloadRef) -> Option<&Scaler> {
        self.scalers.in_group(workload).find(|scaler| scaler.is_made_by_keda())
    }

    pub fn is_enabled(&self) -> bool {
        self.layer.is_some()
    }

    pub fn has_quota(&self) -> bool {
        !self.quotas.is_empty()
    }

    pub fn recommendations_for(&self, workload: &WorkloadRef) -> Vec<&Recommendation> {
        self.recommendations.in_group(workload).collect()
    }

    pub fn recommendation(&self, name: &str) -> Option<&Recommendation> {
        self.recommendations.get(&name.into())
    }

    pub fn pods(&self) -> impl Iterator<Item = &RunningPod> {
        self.pods.values()
    }

    /// The Sizing that has the workload's name, which an earlier workload of that name may have left.
    pub fn sizing(&self, workload: &WorkloadRef) -> Option<&StoredSizing> {
        self.sizing_named(&sizing_name(workload))
    }

    pub(super) fn sizing_named(&self, name: &str) -> Option<&StoredSizing> {
        self.sizings.get(name).map(Box::as_ref)
    }
}

/// Sets or removes an object that names a workload, and returns the workloads that this bears on.
fn put_naming_workload<V: InGroup<Group = WorkloadRef> + PartialEq>(
    all: &mut Grouped<String, V>,
    key: String,
    value: Option<V>,
) -> Vec<WorkloadRef> {
    if all.get(&key) == value.as_ref() {
        return Vec::new();
    }
    let now = value.as_ref().and_then(V::group).cloned();
    all.put(key, value).as_ref().and_then(V::group).cloned().into_iter().chain(now).collect()
}
