//! What the Pod as a whole must stay within.
//!
//! No bound is tighter than the original Pod: snug limits its own changes, and does not repair a template.

use crate::api::target::Target;
use crate::model::constraints::Constraints;
use crate::model::limit_range::within_ratio;
use crate::model::pod::Pod;
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Amounts, Field, Resource, Resources};

pub struct Bound<'a> {
    pub field: Field,
    pub test: Test,
    source: BoundSource<'a>,
}

#[derive(Clone, Copy)]
pub enum Test {
    /// The containers' sum must be at most this.
    AtMost(Quantity),
    AtLeast(Quantity),
    /// The Pod's limit divided by its request must be at most this.
    Ratio(Quantity),
}

#[derive(Clone, Copy)]
enum BoundSource<'a> {
    LimitRange(&'a str),
    PodLevel,
    Headroom(&'a str),
    Budget(u32),
    Node(&'a str),
    LargestNode,
    Room,
}

impl Bound<'_> {
    pub fn holds(&self, pod: &Pod) -> bool {
        match self.test {
            Test::AtMost(most) => pod.container_sum(self.field).is_none_or(|sum| sum <= most),
            Test::AtLeast(least) => pod.container_sum(self.field).is_none_or(|sum| sum >= least),
            Test::Ratio(ratio) => {
                let total = pod.total();
                within_ratio(total[self.field.1.request()], total[self.field.1.limit()], ratio)
            }
        }
    }

    pub fn is_quota_headroom(&self) -> bool {
        matches!(self.source, BoundSource::Headroom(_))
    }

    /// Says that this bound caused `changes`.
    pub fn explain(&self, changes: &str) -> Reason {
        let (code, source) = match self.source {
            BoundSource::LimitRange(name) => (Code::LimitRange, format!("LimitRange {name}")),
            BoundSource::PodLevel => (Code::PodLevelResources, "the pod-level spec.resources".into()),
            BoundSource::Headroom(name) => (Code::QuotaHeadroom, format!("the headroom in ResourceQuota {name}")),
            BoundSource::Budget(pods) => {
                (Code::ResourceQuota, format!("sharing the ResourceQuota among {pods} Pods, surge included,"))
            }
            BoundSource::Node(name) => {
                (Code::NodeCapacity, format!("the room on {name}, the largest node that it can use,"))
            }
            BoundSource::LargestNode => (Code::NodeCapacity, "the largestNode setting".into()),
            BoundSource::Room => (Code::NodeCapacity, "the room for a new Pod on its nodes".into()),
        };
        code.because(format!("{source} moves the Pod's {changes}"))
    }
}

/// Lists the bounds on a Pod that goes from `original` toward `desired`.
pub fn for_pod<'a>(
    original: &Pod,
    desired: &Pod,
    target: &Target,
    constraints: &Constraints<'a>,
    running: Option<&Pod>,
) -> Vec<Bound<'a>> {
    let node = node_capacity(original, desired, constraints);
    let held = running.map(Pod::footprint).unwrap_or_default();
    let mut bounds = Vec::new();
    for field in Field::ALL {
        let resource = field.1;
        let before = original.container_sum(field).unwrap_or_default();
        let mut bound = |test, source| bounds.push(Bound { field, test, source });

        let ranges = constraints.limit_ranges.iter().map(|&range| (&range.pod, BoundSource::LimitRange(&range.name)));
        if field == resource.request() {
            for (range, source) in ranges.clone() {
                if let Some(ratio) = range.ratio[resource] {
                    bound(Test::Ratio(ratio), source);
                }
            }
            if let Some(most) = original.pod_level[field].or(original.pod_level.limits[resource]) {
                bound(Test::AtMost(most.max(before)), BoundSource::PodLevel);
            }
        }
        // Everything else judges a pod-level amount in place of the containers' sum.
        if original.pod_level[field].is_some() {
            continue;
        }
        for (range, source) in ranges {
            if let Some(least) = range.min[resource] {
                bound(Test::AtLeast(least.min(before)), source);
            }
            if let Some(most) = range.max[resource] {
                bound(Test::AtMost(most.max(before)), source);
            }
        }

        // These bounds move as the cluster does, and a running Pod never shrinks because of that.
        let held = held.or_zero(field);
        let quotas = constraints.quotas.iter().filter(|quota| constraints.counts_headroom && quota.covers(original));
        let headrooms =
            quotas.filter_map(|&quota| Some((quota.headroom(field)? + held, BoundSource::Headroom(&quota.name))));
        let budget =
            target.budget.as_ref().and_then(|budget| Some((budget.ceiling[field]?, BoundSource::Budget(budget.pods))));
        let node = node.and_then(|(capacity, source)| {
            Some((Resources { requests: capacity, ..Resources::default() }[field]?, source))
        });
        // A running Pod's own kubelet decides whether there is room for it.
        let room = if running.is_none() && field == resource.request() { target.room[resource] } else { None };
        let room = room.map(|room| (room, BoundSource::Room));
        for (most, source) in budget.into_iter().chain(headrooms).chain(node).chain(room) {
            let for_containers = most.max(held) - original.overhead[resource].unwrap_or_default();
            bound(Test::AtMost(for_containers.max(before)), source);
        }
    }
    bounds
}

/// Returns why a BestEffort Pod must stay so: requests would bring it under a quota that does not count it now, and
/// that has demands of its own.
pub fn best_effort_barrier(pod: &Pod, constraints: &Constraints<'_>) -> Option<Reason> {
    let mut quotas = constraints.quotas.iter();
    let quota = quotas.find(|quota| quota.covers(pod) && !quota.covers_as(&pod.scope, pod.qos()))?;
    let message =
        format!("the Pod stays BestEffort, because requests would bring it under ResourceQuota {}", quota.name);
    Some(Code::ResourceQuota.because(message))
}

/// Whether `sized` asks for no more than the best node has, or than the Pod did as it `arrived`.
pub fn fits_a_node(arrived: &Pod, sized: &Pod, constraints: &Constraints<'_>) -> bool {
    let Some((capacity, _)) = node_capacity(arrived, sized, constraints) else { return true };
    let [before, after] = [arrived, sized].map(|pod| pod.footprint().requests);
    Resource::ALL.into_iter().all(|r| capacity[r].is_none() || after[r] <= capacity[r].max(before[r]))
}

/// Returns the capacity of the best single node. There is no bound if no request grows, or if no node could hold the
/// Pod at all.
fn node_capacity<'a>(
    original: &Pod,
    desired: &Pod,
    constraints: &Constraints<'a>,
) -> Option<(Amounts, BoundSource<'a>)> {
    let before = original.footprint().requests;
    let wanted = desired.footprint().requests;
    // In this function an unset request, `None`, is less than any amount.
    let least = Amounts::from_fn(|resource| before[resource].min(wanted[resource]));
    let mut pairs = original.containers.iter().zip(&desired.containers);
    if pairs.all(|(from, to)| Resource::ALL.iter().all(|&r| to.resources.requests[r] <= from.resources.requests[r])) {
        return None;
    }
    if !constraints.largest_node.is_empty() && !original.placement.is_pinned() {
        return Some((constraints.largest_node, BoundSource::LargestNode));
    }
    let granted = |capacity: Amounts, asked: Amounts| {
        Amounts::from_fn(|resource| asked[resource].min(capacity.or(asked)[resource]))
    };
    // Memory first: too little of it kills, where too little CPU only slows.
    let merit =
        |capacity: Amounts| [Resource::Memory, Resource::Cpu].map(|resource| granted(capacity, wanted)[resource]);

    let mut best: Option<(Amounts, BoundSource<'a>)> = None;
    for node in constraints.nodes_or(original.placement.only_node()).filter(|node| original.placement.allows(node)) {
        let capacity = constraints.capacity(node);
        if granted(capacity, wanted) == wanted {
            return Some((capacity, BoundSource::Node(&node.name)));
        }
        if granted(capacity, least) == least && best.is_none_or(|(best, _)| merit(capacity) > merit(best)) {
            best = Some((capacity, BoundSource::Node(&node.name)));
        }
    }
    best
}
