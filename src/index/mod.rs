//! What snug knows of a cluster: slim projections of its objects, indexed for lookup. The index decides nothing.
//!
//! Watches fill it in `snug serve`, and files fill it in `snug plan`, through the same [`CachedObject`]s. Decisions
//! read it through an [`IndexedWorkload`], which shows one workload and cannot reach another namespace.

mod admission_entry;
mod allowed_operations;
pub mod choice;
mod cluster_scoped;
mod derived;
mod derived_state;
mod grouped;
mod guard_signals;
mod key;
mod kind;
mod namespace;
mod nodes;
mod object;
mod occupancy;
pub mod originals;
pub mod outside_resizes;
mod owners;
pub mod permission;
pub mod quota_ledger;
mod regroup;
mod requeue;
mod resolve;
mod role;
pub mod runtime;
mod scalers;
pub mod watched_limits;
mod workload;
mod workload_constraints;
mod workload_pods;
mod workload_template;

use std::collections::{BTreeMap, BTreeSet};

pub use self::admission_entry::AdmissionEntry;
pub use self::cluster_scoped::ClusterScoped;
pub use self::derived::MAX_GROUPS;
use self::grouped::put;
pub use self::key::ObjectKey;
pub use self::kind::Kind;
pub use self::namespace::NamespaceIndex;
pub use self::nodes::Nodes;
pub use self::object::{CachedObject, Owner, Recommendation, StoredProfile, StoredSizing, WorkloadEntry};
pub use self::occupancy::WaitingPod;
pub use self::requeue::Requeue;
pub use self::role::Role;
pub use self::workload::IndexedWorkload;
pub use self::workload_pods::OwnPod;
use crate::api::keys::{CLUSTER_DEFAULTS, SWITCH, SYSTEM_NAMESPACES};
use crate::api::sizing::{SizingStatus, sizing_name};
use crate::formats::knative;
use crate::model::running::RunningPod;
use crate::model::workload::{WorkloadId, WorkloadKind};
use crate::settings::policy::Policy;

const MAX_KINDS_PER_NAMESPACE: usize = 10;

pub struct Index {
    pub cluster: ClusterScoped,
    namespaces: BTreeMap<String, NamespaceIndex>,
}

impl Index {
    pub fn new(own_namespace: &str) -> Self {
        Self { cluster: ClusterScoped::new(own_namespace), namespaces: BTreeMap::new() }
    }

    /// Stores or removes one object, and returns what has to be reconciled because of it.
    pub fn record(&mut self, key: &ObjectKey, cached: CachedObject) -> Vec<Requeue> {
        let requeues = self.store(key, cached);
        // What calls for a reconcile of a workload is also all that can change what has been worked out from it.
        for requeue in &requeues {
            let (namespace, workload) = match requeue {
                Requeue::Workload(id) => (&id.namespace, Some(&id.workload)),
                Requeue::Namespace(name) => (name, None),
                Requeue::Cluster => {
                    self.namespaces.values_mut().for_each(|namespace| namespace.outdate(None));
                    continue;
                }
                _ => continue,
            };
            self.namespaces.get_mut(namespace).into_iter().for_each(|namespace| namespace.outdate(workload));
        }
        requeues
    }

    fn store(&mut self, key: &ObjectKey, mut cached: CachedObject) -> Vec<Requeue> {
        let ObjectKey { namespace, name } = key;
        let cluster = &mut self.cluster;
        let requeue_if = |changed: bool, requeue: Requeue| if changed { vec![requeue] } else { vec![] };
        let everything = |changed: bool| requeue_if(changed, Requeue::Cluster);
        let each_of = |ids: BTreeSet<WorkloadId>| ids.into_iter().map(Requeue::Workload).collect();
        let mut requeues = Vec::new();
        let home = match &mut cached {
            CachedObject::Node(node) => {
                if !cluster.nodes.put(name, node.take()) {
                    return Vec::new();
                }
                for namespace in self.namespaces.values_mut() {
                    requeues.extend(namespace.place_again(cluster, namespace.classed_pods_on(name)));
                }
                requeues.extend([Requeue::Node(name.clone()), Requeue::NodeBounds]);
                return requeues;
            }
            CachedObject::Pressure(pressure) => {
                return requeue_if(cluster.nodes.put_pressure(name, pressure.take()), Requeue::Node(name.clone()));
            }
            CachedObject::PinsCores(pins) => {
                return requeue_if(cluster.nodes.put_pinning(name, *pins), Requeue::Node(name.clone()));
            }
            CachedObject::Throttled(containers) => {
                return each_of(cluster.throttled.replace(std::mem::take(containers)));
            }
            CachedObject::NearLimit(containers) => {
                return each_of(cluster.near_limit.replace(std::mem::take(containers)));
            }
            CachedObject::GuardSignals(id, signals) => {
                let changed = put(&mut cluster.signals, id.clone(), signals.clone()) != *signals;
                return requeue_if(changed, Requeue::Workload(id.clone()));
            }
            CachedObject::Support(support) => {
                return everything(std::mem::replace(&mut cluster.support, *support) != *support);
            }
            CachedObject::AutoscalingPolicy(policy) => return everything(cluster.put_policy(name, policy.take())),
            // A RecommendationPolicy decides the default schedule.
            CachedObject::RecommendationPolicy(policy) => {
                return everything(put(&mut cluster.recommendation_policies, name.clone(), policy.clone()) != *policy);
            }
            // The recommender goes over every workload by itself, so its profiles requeue nothing.
            CachedObject::MetricProfile(profile) => {
                put(&mut cluster.profiles, name.clone(), profile.take());
                return Vec::new();
            }
            CachedObject::ClusterConfig(config) => {
                let before = std::mem::replace(&mut cluster.config, config.clone());
                if before.defaults != config.defaults {
                    self.namespaces.values_mut().for_each(|namespace| _ = namespace.regroup(cluster));
                }
                return everything(before != *config);
            }
            CachedObject::Switch(off) => {
                let before = std::mem::replace(&mut cluster.off, off.clone());
                if let Some(before) = &before {
                    cluster.switched_on_by.clone_from(&before.ended_by);
                }
                return everything(before != *off);
            }
            CachedObject::Stale(kind, Some(since)) => {
                cluster.stale.entry(kind.clone()).or_insert(*since);
                return Vec::new();
            }
            CachedObject::Stale(kind, None) => {
                return everything(cluster.stale.remove(kind).is_some() && cluster.stale.is_empty());
            }
            CachedObject::KnativeConfig(config) => {
                return everything(std::mem::replace(&mut cluster.knative, config.clone()) != *config);
            }
            CachedObject::Access(kind, access) => {
                return everything(put(&mut cluster.access, kind.clone(), access.clone()) != *access);
            }
            CachedObject::Namespace(settings) => {
                if SYSTEM_NAMESPACES.contains(&name.as_str()) || *name == cluster.own_namespace {
                    *settings = None;
                }
                name
            }
            CachedObject::Owner(WorkloadKind::DaemonSet, owner) => {
                let workload = owner.as_ref().and_then(Owner::entry).map(|entry| &entry.workload);
                let template = workload.filter(|workload| !workload.is_without_pods).map(|workload| &workload.template);
                requeues = requeue_if(cluster.nodes.put_daemon(key, template), Requeue::NodeBounds);
                namespace
            }
            CachedObject::Sizing(sizing)
                if let Some(daemon_set) = daemon_set_of(sizing.as_ref(), self.namespaces.get(namespace), name) =>
            {
                let requests = sizing.as_ref().map(|sizing| sizing.status.pod_requests).unwrap_or_default();
                let key = ObjectKey { namespace: namespace.clone(), name: daemon_set };
                requeues = requeue_if(cluster.nodes.put_daemon_size(&key, requests), Requeue::NodeBounds);
                namespace
            }
            _ => namespace,
        };
        let namespace = self.namespaces.entry(home.clone()).or_insert_with(|| NamespaceIndex::new(home));
        requeues.extend(namespace.take_in(cluster, name, cached));
        if namespace.is_empty() {
            self.namespaces.remove(home);
        }
        requeues
    }

    /// Lists every object of a kind that is in the index.
    pub fn keys(&self, kind: &Kind) -> Vec<ObjectKey> {
        let cluster = &self.cluster;
        let at = |namespace: &str, name: &str| ObjectKey { namespace: namespace.into(), name: name.into() };
        match kind {
            Kind::ClusterConfig => vec![at(&cluster.own_namespace, CLUSTER_DEFAULTS)],
            Kind::Switch => vec![at(&cluster.own_namespace, SWITCH)],
            Kind::KnativeConfig => vec![at("", knative::CONFIG_MAP)],
            Kind::AutoscalingPolicy => cluster.policies.iter().map(|policy| at("", &policy.name)).collect(),
            Kind::RecommendationPolicy => cluster.recommendation_policies.keys().map(|name| at("", name)).collect(),
            Kind::MetricProfile => cluster.profiles.keys().map(|name| at("", name)).collect(),
            Kind::Node => cluster.nodes.all().keys().map(|name| at("", name)).collect(),
            Kind::Namespace => self.namespaces.keys().map(|name| at("", name)).collect(),
            _ => self
                .namespaces
                .values()
                .flat_map(|namespace| namespace.names(kind).into_iter().map(|name| at(&namespace.name, name)))
                .collect(),
        }
    }

    /// Lists the custom workload kinds that a policy, or an object in a labelled namespace, names. Each namespace has a
    /// share, in which the kinds that exist come first.
    pub fn custom_kinds(&self) -> BTreeSet<WorkloadKind> {
        let by_objects = self.enabled_namespaces().flat_map(|namespace| {
            let is_unread = |kind| self.cluster.access.get(kind).is_none_or(Result::is_err);
            let named = namespace.named_kinds().filter(|kind| kind.is_custom()).map(|kind| (is_unread(kind), kind));
            named.collect::<BTreeSet<_>>().into_iter().take(MAX_KINDS_PER_NAMESPACE).map(|(_, kind)| kind)
        });
        let by_policies = self.cluster.policies.iter().flat_map(Policy::kinds);
        let named = by_objects.chain(by_policies).filter(|kind| kind.is_custom());
        named.flat_map(|kind| kind.intermediate().into_iter().chain([kind.clone()])).collect()
    }

    /// Lists the workloads that a requeue covers. Only the applier knows which wait for headroom or rest on other
    /// nodes, and adds those itself.
    pub fn affected(&self, requeue: &Requeue) -> Vec<WorkloadId> {
        let namespaces: Vec<&NamespaceIndex> = match requeue {
            Requeue::Workload(id) => return vec![id.clone()],
            Requeue::Boost(_) | Requeue::Headroom(_) | Requeue::NodeBounds => return Vec::new(),
            Requeue::Node(node) => {
                let owners = self.cluster.nodes.occupancy.pods_on(node).iter().filter_map(|key| self.pod(key)?.1);
                return owners.map(|workload| workload.id()).collect::<BTreeSet<_>>().into_iter().collect();
            }
            Requeue::Namespace(name) => self.namespace(name).into_iter().collect(),
            Requeue::Cluster => self.namespaces.values().collect(),
        };
        let ids = namespaces.into_iter().flat_map(|namespace| {
            namespace.mentioned().into_iter().map(|workload| WorkloadId { namespace: namespace.name.clone(), workload })
        });
        ids.collect()
    }

    /// Lists the Pods whose startup boosts a requeue covers.
    pub fn affected_boosts(&self, requeue: &Requeue) -> Vec<ObjectKey> {
        match requeue {
            Requeue::Boost(key) => vec![key.clone()],
            // A boost whose end was given up is tried again for a new target, or at `snug apply`.
            Requeue::Workload(id) => {
                let pods = self.workload(id).map(|workload| workload.pods()).unwrap_or_default();
                let boosted =
                    pods.into_iter().filter(|own| originals::boost_on(own.pod).is_some_and(|b| b.tries.is_some()));
                boosted.map(|own| ObjectKey { namespace: id.namespace.clone(), name: own.pod.name.clone() }).collect()
            }
            Requeue::Cluster => {
                let keys = self.namespaces.values().flat_map(|namespace| {
                    let pods = namespace.pods().filter(|pod| originals::may_need_a_boost_step(pod));
                    pods.map(|pod| ObjectKey { namespace: namespace.name.clone(), name: pod.name.clone() })
                });
                keys.collect()
            }
            _ => Vec::new(),
        }
    }

    /// Finds a Pod, and its workload if it has one.
    pub fn pod(&self, key: &ObjectKey) -> Option<(&RunningPod, Option<IndexedWorkload<'_>>)> {
        let namespace = self.namespace(&key.namespace)?;
        let pod = namespace.pods.get(&key.name)?;
        let owner = pod.controller.as_ref().and_then(|controller| namespace.owners.owner_of(controller)?);
        Some((pod, owner.map(|entry| IndexedWorkload::new(&self.cluster, namespace, entry))))
    }

    /// Lists the nodes that run Pods of labelled namespaces, each with its kubelet's address.
    pub fn watched_kubelets(&self) -> BTreeMap<String, String> {
        if !self.cluster.config.settings.enabled {
            return BTreeMap::new();
        }
        let nodes = &self.cluster.nodes;
        let is_watched = |pod: &ObjectKey| self.namespace(&pod.namespace).is_some_and(NamespaceIndex::is_enabled);
        let names = nodes.all().keys().map(String::as_str);
        nodes.kubelets(names.filter(|node| nodes.occupancy.pods_on(node).iter().any(is_watched)))
    }

    /// Lists the node of each Pod, in a labelled namespace, that could have cores pinned to it.
    pub fn nodes_with_whole_cores(&self) -> impl Iterator<Item = &str> {
        let pods = self.enabled_namespaces().flat_map(NamespaceIndex::pods);
        pods.filter(|pod| pod.spec.with_whole_cores().next().is_some()).filter_map(|pod| pod.node.as_deref())
    }

    /// Records a status as if the applier had saved it, for tools that work offline.
    pub fn assume(&mut self, id: &WorkloadId, mut status: SizingStatus) {
        let Some(workload) = self.workload(id) else { return };
        if id.workload.kind == WorkloadKind::Group {
            status.baseline = workload.baseline().sizes();
        }
        let sizing = StoredSizing {
            workload: id.workload.clone(),
            uid: String::new(),
            layer: workload.sizing().and_then(|sizing| sizing.layer.clone()),
            owner_uid: workload.whole().object.identity.uid.clone(),
            resource_version: String::new(),
            generation: 0,
            apply_request: None,
            requested_by: Default::default(),
            status,
        };
        let key = ObjectKey { namespace: id.namespace.clone(), name: sizing_name(&id.workload) };
        self.record(&key, CachedObject::Sizing(Some(sizing)));
    }

    pub fn namespace(&self, name: &str) -> Option<&NamespaceIndex> {
        self.namespaces.get(name)
    }

    fn enabled_namespaces(&self) -> impl Iterator<Item = &NamespaceIndex> {
        self.namespaces.values().filter(|namespace| namespace.is_enabled())
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &NamespaceIndex> {
        self.namespaces.values()
    }

    /// Lists the workloads in labelled namespaces.
    pub fn workloads(&self) -> impl Iterator<Item = IndexedWorkload<'_>> {
        self.enabled_namespaces().flat_map(|namespace| self.workloads_in(namespace))
    }

    /// Names what may be a workload in a namespace, without the cost of looking at each.
    pub fn candidates_in(&self, namespace: &str) -> Vec<WorkloadId> {
        let enabled = self.namespace(namespace).filter(|namespace| namespace.is_enabled());
        let all = enabled.into_iter().flat_map(|namespace| namespace.owners.workloads.keys());
        all.map(|workload| WorkloadId { namespace: namespace.into(), workload: workload.clone() }).collect()
    }

    pub fn workloads_in<'a>(&'a self, namespace: &'a NamespaceIndex) -> impl Iterator<Item = IndexedWorkload<'a>> {
        let all =
            namespace.owners.workloads.values().map(|entry| IndexedWorkload::new(&self.cluster, namespace, entry));
        all.filter(IndexedWorkload::is_named)
    }

    /// Lists the workloads whose usage is collected, which is none while `enableWorkloadAutoscaler` is false. A Job, a
    /// group or a node class counts once it has a Sizing.
    pub fn measured(&self) -> impl Iterator<Item = IndexedWorkload<'_>> {
        let all = self.cluster.config.settings.enabled.then(|| self.workloads()).into_iter().flatten();
        let lasts = |workload: &IndexedWorkload<'_>| {
            *workload.kind() != WorkloadKind::Job && !workload.reference().is_derived()
        };
        all.filter(move |workload| lasts(workload) || workload.status().is_some())
    }

    pub fn workload(&self, id: &WorkloadId) -> Option<IndexedWorkload<'_>> {
        let namespace = self.namespace(&id.namespace)?;
        let workload = IndexedWorkload::new(&self.cluster, namespace, namespace.owners.workloads.get(&id.workload)?);
        workload.is_named().then_some(workload)
    }
}

/// Names the DaemonSet that a Sizing is for, or was for if it is gone.
fn daemon_set_of(sizing: Option<&StoredSizing>, namespace: Option<&NamespaceIndex>, name: &str) -> Option<String> {
    let workload = &sizing.or_else(|| namespace?.sizing_named(name))?.workload;
    (workload.kind == WorkloadKind::DaemonSet).then(|| workload.name.clone())
}
