//! Nodes, each with the share that DaemonSets take of it worked out ahead of admission.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::key::ObjectKey;
use super::occupancy::{Occupancy, WaitingPod};
use crate::model::limit_range::with_defaults;
use crate::model::placement::{Node, Placement};
use crate::model::pod::Pod;
use crate::model::quantity::Quantity;
use crate::model::resources::{Amounts, Resource};
use crate::model::running::RunningPod;
use crate::model::usage::Pressure;
use crate::model::workload::CLASS_SEPARATOR;

#[derive(Default)]
pub struct Nodes {
    nodes: BTreeMap<String, Node>,
    daemons: HashMap<ObjectKey, Daemon>,
    /// What the next Pod of each DaemonSet requests, as its Sizing says.
    daemon_sizes: HashMap<ObjectKey, Amounts>,
    /// The `node-class-label` of each DaemonSet that has one.
    class_labels: HashMap<ObjectKey, String>,
    pub occupancy: Occupancy,
    pressure: HashMap<String, Pressure>,
    /// The nodes whose kubelets have said that they pin cores.
    pinning: HashSet<String>,
}

#[derive(Clone, PartialEq)]
struct Daemon {
    placement: Arc<Placement>,
    requests: Amounts,
}

impl Nodes {
    pub fn all(&self) -> &BTreeMap<String, Node> {
        &self.nodes
    }

    /// Whether the Pod is bound to a node that is not known to be down.
    pub fn is_working_under(&self, pod: &RunningPod) -> bool {
        pod.node.as_ref().is_some_and(|name| self.nodes.get(name).is_none_or(Node::is_ready))
    }

    /// Whether some node has room for a waiting Pod, at the size that it arrived with.
    pub fn would_schedule(&self, pod: &WaitingPod) -> bool {
        self.nodes.values().any(|node| self.occupancy.would_admit(node, pod))
    }

    /// Picks the one node on which increases have to make way for a waiting Pod, if they are all that it waits for.
    pub fn node_to_clear(&self, pod: &WaitingPod) -> Option<&Node> {
        let node = self.nodes.values().find(|node| self.occupancy.is_crowded_out(node, pod))?;
        (!self.would_schedule(pod)).then_some(node)
    }

    pub fn allocatable_cpu(&self, node: &str) -> Option<Quantity> {
        self.nodes.get(node)?.allocatable.cpu
    }

    /// Pairs each of these nodes with its kubelet's address, where it has one.
    pub fn kubelets<'n>(&self, nodes: impl Iterator<Item = &'n str>) -> BTreeMap<String, String> {
        nodes.filter_map(|node| Some((node.into(), self.nodes.get(node)?.kubelet.clone()?))).collect()
    }

    /// Lists the nodes that are known to pin cores.
    pub fn pinning(&self) -> impl Iterator<Item = &Node> {
        self.pinning.iter().filter_map(|name| self.nodes.get(name))
    }

    /// Stores whether a node pins cores, and returns whether that is new.
    pub(super) fn put_pinning(&mut self, node: &str, pins: bool) -> bool {
        if pins { self.pinning.insert(node.into()) } else { self.pinning.remove(node) }
    }

    /// What a DaemonSet, or one of its node classes, is counted at on each of its nodes.
    pub(super) fn daemon_requests(&self, key: &ObjectKey) -> Option<Amounts> {
        let otherwise = match key.name.split_once(CLASS_SEPARATOR) {
            Some((name, _)) => self.daemon_requests(&ObjectKey { name: name.into(), ..key.clone() })?,
            None => self.daemons.get(key)?.requests,
        };
        Some(self.daemon_sizes.get(key).copied().unwrap_or_default().or(otherwise))
    }

    fn daemon_requests_on(&self, key: &ObjectKey, node: &Node) -> Option<Amounts> {
        match self.class_labels.get(key).and_then(|label| node.labels.get(label)) {
            Some(value) => self
                .daemon_requests(&ObjectKey { name: format!("{}{CLASS_SEPARATOR}{value}", key.name), ..key.clone() }),
            None => self.daemon_requests(key),
        }
    }

    /// Replaces the `node-class-label`s of one namespace's DaemonSets.
    pub(super) fn put_class_labels(&mut self, namespace: &str, labels: impl Iterator<Item = (String, String)>) {
        let before: HashMap<_, _> = self.class_labels.extract_if(|key, _| key.namespace == namespace).collect();
        let after: HashMap<_, _> =
            labels.map(|(name, label)| (ObjectKey { namespace: namespace.into(), name }, label)).collect();
        let has_changed = before != after;
        self.class_labels.extend(after);
        if has_changed {
            self.share_again();
        }
    }

    pub fn pressure(&self, node: &str) -> Option<&Pressure> {
        self.pressure.get(node)
    }

    /// Leaves out a reading of high pressure that is two minutes old, which is from an earlier term as leader.
    pub fn recent_pressure(&self, node: &str, now: Timestamp) -> Option<&Pressure> {
        let is_old = |pressure: &&Pressure| matches!(pressure, Pressure::High { at, .. } if now.duration_since(*at).as_mins() >= 2);
        self.pressure(node).filter(|pressure| !is_old(pressure))
    }

    /// Stores a node's pressure, and returns whether that is new.
    pub(super) fn put_pressure(&mut self, node: &str, pressure: Option<Pressure>) -> bool {
        let before = self.pressure.remove(node);
        self.pressure.extend(pressure.map(|pressure| (node.into(), pressure)));
        self.pressure(node).is_some_and(|now| Some(now) != before.as_ref())
    }

    /// Follows a change of a Pod, and returns a node on which increases may now have to make way.
    pub(super) fn move_pod(
        &mut self,
        key: &ObjectKey,
        before: Option<&RunningPod>,
        after: Option<&RunningPod>,
    ) -> Option<String> {
        self.occupancy.move_pod(key, before, after);
        if let Some(waiting) = after.and_then(|pod| self.occupancy.waiting_pod(&pod.uid)) {
            return Some(self.node_to_clear(waiting)?.name.clone());
        }
        let node = self.nodes.get(after.or(before)?.node.as_ref()?)?;
        let claim = |pod: &RunningPod| (pod.node.is_some(), pod.spec.footprint().requests);
        let is_crowded = || self.occupancy.waiting().any(|waiting| self.occupancy.is_crowded_out(node, waiting));
        (before.map(claim) != after.map(claim) && is_crowded()).then(|| node.name.clone())
    }

    /// Returns whether anything changed. Most Node events are heartbeats.
    pub(super) fn put(&mut self, name: &str, node: Option<Node>) -> bool {
        let Some(mut node) = node else {
            self.pressure.remove(name);
            self.pinning.remove(name);
            return self.nodes.remove(name).is_some();
        };
        node.daemons = self.share_of(&node);
        self.nodes.insert(name.into(), node).as_ref() != self.nodes.get(name)
    }

    /// Returns whether anything changed.
    pub(super) fn put_daemon(&mut self, key: &ObjectKey, template: Option<&Pod>) -> bool {
        let daemon = template.map(|template| {
            let pod = with_defaults(template, &[]);
            Daemon { requests: pod.footprint().requests, placement: pod.placement }
        });
        if self.daemons.get(key) == daemon.as_ref() {
            return false;
        }
        match daemon {
            Some(daemon) => self.daemons.insert(key.clone(), daemon),
            None => self.daemons.remove(key),
        };
        self.share_again();
        true
    }

    /// Returns whether anything changed.
    pub(super) fn put_daemon_size(&mut self, key: &ObjectKey, requests: Amounts) -> bool {
        let before = self.daemon_requests(key);
        self.daemon_sizes.remove(key);
        self.daemon_sizes.extend((!requests.is_empty()).then(|| (key.clone(), requests)));
        let has_changed = self.daemon_requests(key) != before;
        if has_changed {
            self.share_again();
        }
        has_changed
    }

    fn share_again(&mut self) {
        let shares: Vec<Amounts> = self.nodes.values().map(|node| self.share_of(node)).collect();
        self.nodes.values_mut().zip(shares).for_each(|(node, share)| node.daemons = share);
    }

    fn share_of(&self, node: &Node) -> Amounts {
        let present = self.daemons.iter().filter(|(_, daemon)| daemon.placement.allows(node));
        // A DaemonSet that is too large for the node can never take any of it.
        let fits = |requests: &Amounts| {
            Resource::ALL.into_iter().all(|r| node.allocatable[r].is_none() || requests[r] <= node.allocatable[r])
        };
        let requests: Vec<Amounts> =
            present.filter_map(|(key, _)| self.daemon_requests_on(key, node)).filter(fits).collect();
        Amounts::from_fn(|resource| Some(requests.iter().filter_map(|requests| requests[resource]).sum()))
    }
}
