//! Nodes, each with the share that DaemonSets take of it worked out ahead of admission.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::key::ObjectKey;
use crate::model::limit_range::with_defaults;
use crate::model::placement::{Node, Placement};
use crate::model::pod::Pod;
use crate::model::quantity::Quantity;
use crate::model::resources::{Amounts, ByResource, Resource};
use crate::model::running::RunningPod;
use crate::model::usage::Pressure;

#[derive(Default)]
pub struct Nodes {
    nodes: BTreeMap<String, Node>,
    daemons: HashMap<ObjectKey, Daemon>,
    /// What the Pods on each node request.
    taken: HashMap<String, ByResource<Quantity>>,
    pressure: HashMap<String, Pressure>,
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

    /// What is left of the node's allocatable amount, if it states one.
    pub fn free(&self, node: &Node, resource: Resource) -> Option<Quantity> {
        Some(node.allocatable[resource]? - self.taken.get(&node.name).map(|taken| taken[resource]).unwrap_or_default())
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

    pub(super) fn move_pod(&mut self, before: Option<&RunningPod>, after: Option<&RunningPod>) {
        let mut charge = |pod: Option<&RunningPod>, change: fn(Quantity, Quantity) -> Quantity| {
            let Some((pod, node)) = pod.and_then(|pod| Some((pod, pod.node.as_ref()?))) else { return };
            let taken = self.taken.entry(node.clone()).or_default();
            let footprint = pod.spec.footprint();
            for resource in Resource::ALL {
                taken[resource] = change(taken[resource], footprint.or_zero(resource.request()));
            }
            if *taken == ByResource::default() {
                self.taken.remove(node);
            }
        };
        charge(before, |taken, held| taken - held);
        charge(after, |taken, held| taken + held);
    }

    /// Returns whether anything changed. Most Node events are heartbeats.
    pub(super) fn put(&mut self, name: &str, node: Option<Node>) -> bool {
        let Some(mut node) = node else {
            self.pressure.remove(name);
            return self.nodes.remove(name).is_some();
        };
        node.daemons = share(&self.daemons, &node);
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
        for node in self.nodes.values_mut() {
            node.daemons = share(&self.daemons, node);
        }
        true
    }
}

fn share(daemons: &HashMap<ObjectKey, Daemon>, node: &Node) -> Amounts {
    let present: Vec<&Daemon> = daemons.values().filter(|daemon| daemon.placement.allows(node)).collect();
    Amounts::from_fn(|resource| Some(present.iter().filter_map(|daemon| daemon.requests[resource]).sum()))
}
