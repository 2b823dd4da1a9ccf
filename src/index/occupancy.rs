//! What the Pods on each node request, and which Pods wait for room.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::key::ObjectKey;
use crate::model::placement::{Node, Placement};
use crate::model::quantity::Quantity;
use crate::model::resources::{Amounts, ByResource, Resource};
use crate::model::running::RunningPod;

#[derive(Default)]
pub struct Occupancy {
    by_node: HashMap<String, Requested>,
    pods_by_node: HashMap<String, Vec<ObjectKey>>,
    /// How many Pods have a node.
    pub bound_pods: usize,
    /// The Pods that the scheduler has found no room for, by UID.
    waiting: BTreeMap<String, WaitingPod>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Requested {
    total: ByResource<Quantity>,
    /// The part of the total that snug has added.
    increases: ByResource<Quantity>,
}

pub struct WaitingPod {
    pub uid: String,
    pub name: String,
    pub since: Timestamp,
    pub placement: Arc<Placement>,
    /// What the Pod requests without any increase of its own.
    pub requests: Amounts,
    pub is_expendable: bool,
}

impl Occupancy {
    /// Whether the node has room for `wanted`, once Pods that request `freed` have left it.
    pub fn has_room(&self, node: &Node, wanted: Amounts, freed: Amounts) -> bool {
        Resource::ALL.into_iter().all(|resource| self.has_room_for(node, resource, wanted, freed))
    }

    pub fn has_room_for(&self, node: &Node, resource: Resource, wanted: Amounts, freed: Amounts) -> bool {
        let by_others = self.requested(node).total[resource] - freed[resource].unwrap_or_default();
        let both = wanted[resource].filter(|&amount| amount > Quantity::ZERO).zip(node.allocatable[resource]);
        both.is_none_or(|(wanted, allocatable)| by_others + wanted <= allocatable)
    }

    /// Whether the scheduler could put the Pod on the node now.
    pub fn would_admit(&self, node: &Node, pod: &WaitingPod) -> bool {
        pod.placement.allows_now(node) && self.has_room(node, pod.requests, Amounts::default())
    }

    /// Whether only snug's increases of other Pods keep the Pod off the node.
    pub fn is_crowded_out(&self, node: &Node, pod: &WaitingPod) -> bool {
        let increases = self.requested(node).increases;
        increases != ByResource::default()
            && !self.has_room(node, pod.requests, Amounts::default())
            && self.has_room(node, pod.requests, Amounts::from_fn(|resource| Some(increases[resource])))
            && pod.placement.allows_now(node)
    }

    /// Whether the Pod's own node would take it again at `requests`, once snug's increases there had been backed out.
    pub fn has_room_without_increases(&self, node: &Node, pod: &RunningPod, requests: Amounts) -> bool {
        let (increases, held) = (self.requested(node).increases, pod.spec.footprint());
        let freed =
            |resource: Resource| held.or_zero(resource.request()) - pod.increase[resource] + increases[resource];
        self.has_room(node, requests, Amounts::from_fn(|resource| Some(freed(resource))))
    }

    pub fn pods_on(&self, node: &str) -> &[ObjectKey] {
        self.pods_by_node.get(node).map_or(&[], Vec::as_slice)
    }

    pub fn waiting(&self) -> impl Iterator<Item = &WaitingPod> {
        self.waiting.values()
    }

    pub fn waiting_pod(&self, uid: &str) -> Option<&WaitingPod> {
        self.waiting.get(uid)
    }

    fn requested(&self, node: &Node) -> Requested {
        self.by_node.get(&node.name).copied().unwrap_or_default()
    }

    pub(super) fn move_pod(&mut self, key: &ObjectKey, before: Option<&RunningPod>, after: Option<&RunningPod>) {
        let [from, to] = [before, after].map(|pod| pod?.node.as_ref());
        if from != to {
            self.rehome(key, from, to);
        }
        if let Some(pod) = before {
            self.waiting.remove(&pod.uid);
            self.charge(pod, |requested, held| requested - held);
        }
        if let Some(pod) = after {
            self.waiting.extend(WaitingPod::new(pod).map(|waiting| (pod.uid.clone(), waiting)));
            self.charge(pod, |requested, held| requested + held);
        }
    }

    fn rehome(&mut self, key: &ObjectKey, from: Option<&String>, to: Option<&String>) {
        if let Some((node, pods)) = from.and_then(|node| Some((node, self.pods_by_node.get_mut(node)?))) {
            self.bound_pods -= pods.extract_if(.., |other| other == key).count();
            if pods.is_empty() {
                self.pods_by_node.remove(node);
            }
        }
        if let Some(node) = to {
            self.pods_by_node.entry(node.clone()).or_default().push(key.clone());
            self.bound_pods += 1;
        }
    }

    fn charge(&mut self, pod: &RunningPod, change: fn(Quantity, Quantity) -> Quantity) {
        let Some(node) = &pod.node else { return };
        let requested = self.by_node.entry(node.clone()).or_default();
        let footprint = pod.spec.footprint();
        for resource in Resource::ALL {
            requested.total[resource] = change(requested.total[resource], footprint.or_zero(resource.request()));
            requested.increases[resource] = change(requested.increases[resource], pod.increase[resource]);
        }
        if *requested == Requested::default() {
            self.by_node.remove(node);
        }
    }
}

impl WaitingPod {
    fn new(pod: &RunningPod) -> Option<Self> {
        let unschedulable = pod.unschedulable.filter(|found| !pod.terminating && found.is_for_room())?;
        let requests = pod.spec.footprint().requests;
        Some(Self {
            uid: pod.uid.clone(),
            name: pod.name.clone(),
            since: unschedulable.since.or(pod.created).unwrap_or_default(),
            placement: pod.spec.placement.clone(),
            requests: Amounts::from_fn(|resource| Some(requests[resource]? - pod.increase[resource])),
            is_expendable: unschedulable.is_expendable,
        })
    }
}
