//! Which of a namespace's workloads goes first when the limiter cannot serve them all: the one with the largest change.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::index::IndexedWorkload;
use crate::model::resources::{ByResource, Resource};
use crate::model::time::later_by;
use crate::model::workload::{WorkloadId, WorkloadRef};

/// A workload that has waited this long goes ahead of larger ones, which is well within the time that a canary has.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(3);
/// How long after it was due a workload keeps its place.
const PLACE_TIMEOUT: SignedDuration = SignedDuration::from_secs(5);

/// The workloads that wait for the limiter, by namespace.
#[derive(Default)]
pub struct Precedence(BTreeMap<String, BTreeMap<WorkloadRef, Place>>);

#[derive(Clone, Copy, Default)]
pub struct Demand {
    /// How far all its Pods are from their recommendation, in cores, with memory at its usual price.
    worth: f64,
    pods: usize,
}

struct Place {
    demand: Demand,
    since: Timestamp,
    lapses: Timestamp,
}

impl Demand {
    pub fn new(workload: &IndexedWorkload<'_>, max_pods: usize) -> Self {
        let requests = workload.status().map(|status| status.effective_requests()).unwrap_or_default();
        let distance = |resource: Resource| {
            let both = requests.requested[resource].zip(requests.recommended[resource]);
            both.map_or(0.0, |(now, then)| (now.as_f64() - then.as_f64()).abs())
        };
        let pods = workload.replicas().max(1) as usize;
        let per_pod = ByResource::from_fn(distance).in_cores();
        Self { worth: per_pod * pods as f64, pods: pods.min(max_pods) }
    }
}

impl Place {
    /// The highest goes first, and among equals the one that has waited longest.
    fn rank(&self, now: Timestamp) -> (f64, SignedDuration) {
        let waited = now.duration_since(self.since);
        (if waited >= LONGEST_WAIT { f64::INFINITY } else { self.demand.worth }, waited)
    }
}

impl Precedence {
    /// How many tokens the workload has to leave for those that go before it.
    pub fn tokens_ahead(&self, id: &WorkloadId, demand: Demand, now: Timestamp) -> usize {
        let Some(waiting) = self.0.get(&id.namespace) else { return 0 };
        let since = waiting.get(&id.workload).map_or(now, |place| place.since);
        let own = (Place { demand, since, lapses: now }.rank(now), &id.workload);
        let others = waiting.iter().filter(|(other, place)| **other != id.workload && now < place.lapses);
        others.filter(|(other, place)| (place.rank(now), *other) > own).map(|(_, place)| place.demand.pods).sum()
    }

    /// Keeps the workload's place until it asks again at `due`.
    pub fn wait(&mut self, id: &WorkloadId, demand: Demand, due: Timestamp, now: Timestamp) {
        let waiting = self.0.entry(id.namespace.clone()).or_default();
        let since = waiting.get(&id.workload).map_or(now, |place| place.since);
        waiting.insert(id.workload.clone(), Place { demand, since, lapses: later_by(due, PLACE_TIMEOUT) });
    }

    pub fn leave(&mut self, id: &WorkloadId) {
        if let Some(waiting) = self.0.get_mut(&id.namespace) {
            waiting.remove(&id.workload);
            if waiting.is_empty() {
                self.0.remove(&id.namespace);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Cluster, NOW, deployment_id, recommendation, workload};

    fn at(seconds: i64) -> Timestamp {
        later_by(NOW, SignedDuration::from_secs(seconds))
    }

    #[test]
    fn tokens_are_left_for_larger_changes_until_those_go_or_the_smaller_has_waited_long() {
        let mut cluster = Cluster::with([]);
        let [(large, of_large), (small, of_small)] =
            [("large", "1/- 1Gi/-"), ("small", "2/- 12Gi/-")].map(|(name, sizes)| {
                cluster.apply(crate::fixtures::annotated(
                    workload("Deployment", name, "app 2/- 16Gi/-"),
                    "auto-deploy: 'false'",
                ));
                cluster.apply(recommendation("Deployment", name, &format!("app {sizes}")));
                cluster.reconcile(name);
                let id = deployment_id(name);
                let demand = Demand::new(&cluster.index.workload(&id).unwrap(), 20);
                (id, demand)
            });
        let mut precedence = Precedence::default();
        precedence.wait(&small, of_small, at(200), at(0));
        precedence.wait(&large, of_large, at(190), at(100));
        let ahead = |precedence: &Precedence, seconds| {
            [(&large, of_large), (&small, of_small)]
                .map(|(id, demand)| precedence.tokens_ahead(id, demand, at(seconds)))
        };
        assert_eq!([100, 180, 300].map(|seconds| ahead(&precedence, seconds)), [[0, 1], [1, 0], [0, 0]]);
        precedence.leave(&large);
        assert_eq!(ahead(&precedence, 100), [0, 0]);
    }
}
