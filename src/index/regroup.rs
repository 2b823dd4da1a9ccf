//! Records an object in its namespace, and keeps each Pod in the group or node class that it belongs to.

use super::cluster_scoped::ClusterScoped;
use super::key::ObjectKey;
use super::namespace::NamespaceIndex;
use super::object::{CachedObject, Owner};
use super::originals;
use super::requeue::Requeue;
use crate::model::running::RunningPod;
use crate::model::workload::{WorkloadId, WorkloadKind, WorkloadRef};

/// The Pods whose workload may be another after a change of some other object.
enum Regrouping {
    None,
    /// The Pods under the controller with this UID.
    Under(String),
    All,
}

impl NamespaceIndex {
    pub(super) fn take_in(&mut self, cluster: &mut ClusterScoped, name: &str, cached: CachedObject) -> Vec<Requeue> {
        if let CachedObject::Pod(pod) = cached {
            return self.record_pod(cluster, name, pod);
        }
        let regrouping = self.regrouping_for(name, &cached);
        let is_daemon_set = matches!(cached, CachedObject::Owner(WorkloadKind::DaemonSet, _));
        let mut requeues = self.store(name, cached);
        if is_daemon_set {
            self.follow_daemon_set(&WorkloadRef { kind: WorkloadKind::DaemonSet, name: name.into() });
        }
        requeues.extend(match regrouping {
            Regrouping::None => Vec::new(),
            Regrouping::Under(uid) => {
                let names =
                    self.pods.keys_in_group(&uid).chain(self.failed_pods.keys_in_group(&uid)).cloned().collect();
                self.place_again(cluster, names)
            }
            Regrouping::All => self.regroup(cluster),
        });
        requeues
    }

    /// Works out every group and node class afresh.
    pub(super) fn regroup(&mut self, cluster: &mut ClusterScoped) -> Vec<Requeue> {
        if !self.rederive(cluster) {
            return Vec::new();
        }
        let may_move = |pod: &&RunningPod| {
            pod.real_controller.is_some()
                || !pod.labels.is_empty()
                || pod.controller.as_ref().is_some_and(|owner| self.class_label(&owner.reference).is_some())
        };
        let names = self.pods.values().chain(self.failed_pods.values()).filter(may_move).map(|pod| pod.name.clone());
        let mut requeues = self.place_again(cluster, names.collect());
        let daemon_sets: Vec<WorkloadRef> = self.derived.rules.class_labels.keys().cloned().collect();
        daemon_sets.iter().for_each(|daemon_set| _ = self.recount(daemon_set));
        requeues.retain(|requeue| !matches!(requeue, Requeue::Workload(_)));
        requeues.push(Requeue::Namespace(self.name.clone()));
        requeues
    }

    pub(super) fn place_again(&mut self, cluster: &mut ClusterScoped, names: Vec<String>) -> Vec<Requeue> {
        let mut requeues = Vec::new();
        for name in names {
            let Some(mut pod) = self.pods.get(&name).or(self.failed_pods.get(&name)).cloned() else { continue };
            pod.leave();
            requeues.extend(self.record_pod(cluster, &name, Some(originals::with_history(pod))));
        }
        requeues
    }

    fn record_pod(&mut self, cluster: &mut ClusterScoped, name: &str, pod: Option<RunningPod>) -> Vec<Requeue> {
        let key = name.to_owned();
        let has_ended = |before: &&RunningPod| {
            pod.as_ref().is_none_or(|pod| pod.failed || (pod.terminating && !before.terminating))
        };
        if let Some(ended) = self.pods.get(&key).filter(has_ended).cloned() {
            self.note_end(&ended);
        }
        let pod = pod.map(|pod| self.place(cluster, pod));
        let before = self.pods.get(&key);
        let key = ObjectKey { namespace: self.name.clone(), name: key };
        let crowded = cluster.nodes.move_pod(&key, before, pod.as_ref().filter(|pod| !pod.failed));
        let boosted = pod.iter().any(originals::may_need_a_boost_step).then_some(key);
        let owners: Vec<_> = before.into_iter().chain(&pod).filter_map(|pod| pod.controller.clone()).collect();

        let mut requeues = self.store(name, CachedObject::Pod(pod));
        requeues.extend(boosted.map(Requeue::Boost).into_iter().chain(crowded.map(Requeue::Node)));
        for owner in &owners {
            self.prune(owner);
            let recounted = self.recount(&owner.reference).into_iter();
            requeues.extend(
                recounted.map(|workload| Requeue::Workload(WorkloadId { namespace: self.name.clone(), workload })),
            );
        }
        requeues
    }

    /// Says which Pods have to be placed again once this object is recorded.
    fn regrouping_for(&self, name: &str, cached: &CachedObject) -> Regrouping {
        let has_groups = !self.group_keys().is_empty();
        let decides_groups = |workload: &WorkloadRef| {
            workload.is_derived() || (has_groups && (workload.kind == WorkloadKind::Job || workload.kind.is_custom()))
        };
        let is_everything = match cached {
            CachedObject::Namespace(layer) => *layer != self.layer,
            CachedObject::Sizing(now) => {
                let [before, now] = [self.sizing_named(name), now.as_ref()].map(|one| one.map(|one| &one.workload));
                before != now && before.into_iter().chain(now).any(decides_groups)
            }
            CachedObject::Recommendation(now) => {
                let [before, now] = [self.recommendation(name), now.as_ref()].map(|one| {
                    let one = one.filter(|one| decides_groups(&one.workload) || !one.classes.is_empty())?;
                    Some((&one.workload, one.is_own, Vec::from_iter(one.classes.iter().map(|(value, _)| value))))
                });
                before != now
            }
            CachedObject::Owner(kind, owner) => return self.regrouping_for_owner(kind, name, owner.as_ref()),
            _ => false,
        };
        if is_everything { Regrouping::All } else { Regrouping::None }
    }

    fn regrouping_for_owner(&self, kind: &WorkloadKind, name: &str, owner: Option<&Owner>) -> Regrouping {
        let before = || self.owners.named(&WorkloadRef { kind: kind.clone(), name: name.into() });
        let has_groups = !self.group_keys().is_empty();
        match (kind, owner) {
            (WorkloadKind::DaemonSet, _) => {
                let [before, now] = [before(), owner.and_then(Owner::entry)]
                    .map(|entry| entry.map(|entry| (&entry.workload.identity, &entry.layer)));
                if before == now { Regrouping::None } else { Regrouping::All }
            }
            // A Job in a file has no Pods to stand for its group.
            (WorkloadKind::Job, Some(Owner::Workload(job))) if has_groups && job.workload.identity.uid.is_empty() => {
                Regrouping::All
            }
            (WorkloadKind::Job, Some(job)) if has_groups => Regrouping::Under(job.uid().into()),
            (WorkloadKind::Custom(_), _) if has_groups && before().is_some() != owner.is_some() => Regrouping::All,
            _ => Regrouping::None,
        }
    }
}
