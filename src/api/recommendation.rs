//! `Recommendation`: what a workload should have.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::sizing::{shortened, sizing_name};
use super::target_ref::TargetRef;
use crate::model::group::lasting_names;
use crate::model::heap::{Heap, Heaps, LEAST_HEAP};
use crate::model::history::Span;
use crate::model::quantity::Quantity;
use crate::model::resources::{Amounts, Resource, Resources, Sizes};
use crate::model::time::stored;
use crate::model::workload::{WorkloadKind, WorkloadRef};
use crate::model::{is_dns_label, is_label_value};

/// The most node classes that one DaemonSet is split into.
pub const MAX_NODE_CLASSES: usize = 20;

/// The condition that says whether this is the Recommendation that its workload follows.
pub const ACCEPTED: &str = "Accepted";

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "snug.dev", version = "v1", kind = "Recommendation", namespaced, category = "snug")]
#[kube(status = "RecommendationStatus", doc = "The resources that a workload's containers should have.")]
#[kube(printcolumn(name = "Kind", type_ = "string", json_path = ".spec.targetRef.kind"))]
#[kube(printcolumn(name = "Workload", type_ = "string", json_path = ".spec.targetRef.name"))]
#[kube(printcolumn(
    name = "Accepted",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Accepted\")].status"
))]
#[kube(printcolumn(
    name = "Reason",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Accepted\")].reason"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct RecommendationSpec {
    pub target_ref: TargetRef,
    /// Any of the Pod's containers, injected ones included. A container that is not named keeps its resources.
    #[schemars(length(min = 1, max = 100))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub containers: Vec<RecommendedContainer>,
    /// A DaemonSet's sizes for each value of its `snug.dev/node-class-label`. `containers` serves every other node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["value"]))]
    pub node_classes: Vec<NodeClass>,
    /// The span of usage that the Recommendation was computed from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<Observed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeClass {
    /// The value of the node label.
    #[schemars(length(max = 63))]
    pub value: String,
    /// A container that is not named here gets what `spec.containers` gives it.
    #[schemars(length(min = 1, max = 100))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub containers: Vec<RecommendedContainer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Observed {
    /// The learning period of snug's own Recommendations counts from here.
    pub from: Time,
    /// The validity period counts from here.
    pub until: Time,
    /// How many of a group's runs were measured. A group learns by these, and not by days.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>")]
    pub runs: Option<u32>,
}

impl From<Span> for Observed {
    fn from(span: Span) -> Self {
        Self { from: stored(span.from), until: stored(span.until), runs: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecommendedContainer {
    /// The container's name.
    #[schemars(length(max = 63), pattern("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// A resource that is left out keeps its request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "positive_amounts")]
    pub requests: Option<Amounts>,
    /// The recommended limits. A limit policy that was set for the workload outranks them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "positive_amounts")]
    pub limits: Option<Amounts>,
    /// Requests during a startup boost, where one is enabled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "positive_amounts")]
    pub startup: Option<Amounts>,
    /// The heap of a JVM. It needs `requests.memory`, and reaches only new Pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap: Option<Heap>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecommendationStatus {
    /// Whether snug follows this Recommendation, and if not, why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// The amounts have no `type`, because int-or-string would refuse `cpu: 0.5`, which a Pod accepts.
fn positive_amounts(_: &mut SchemaGenerator) -> Schema {
    const NONZERO: &str = r"^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)";
    let amount = |description: &str, suffixes: &str| {
        json_schema!({
            "description": description,
            "x-kubernetes-preserve-unknown-fields": true,
            "pattern": format!("{NONZERO}({suffixes}|[eE][-+]?[0-9]{{1,2}})?$"),
            "maxLength": 64,
            "minimum": 0,
            "exclusiveMinimum": true,
            "not": {"enum": [true, false]},
        })
    };
    json_schema!({
        "type": "object",
        "properties": {
            "cpu": amount("Cores, such as 250m or 2.", "[numk]"),
            "memory": amount("Bytes, such as 300Mi or 1.5G.", "[KMGTP]i|[mkMGTP]"),
        },
    })
}

/// Returns the name of the Recommendation that snug's own sources keep for a workload.
pub fn computed_name(workload: &WorkloadRef) -> String {
    shortened(format!("snug-{}", sizing_name(&workload.whole())))
}

impl RecommendationSpec {
    pub fn new(workload: &WorkloadRef, sizes: &Sizes, startup: &Sizes, span: Option<Span>) -> Self {
        let some = |amounts: Amounts| Some(amounts).filter(|amounts| !amounts.is_empty());
        let containers = sizes.iter().map(|(name, resources)| RecommendedContainer {
            name: name.clone(),
            requests: some(resources.requests),
            limits: some(resources.limits),
            startup: startup.get(name).and_then(|startup| some(startup.requests)),
            heap: None,
        });
        let observed = span.map(Observed::from);
        Self { target_ref: workload.into(), containers: containers.collect(), node_classes: Vec::new(), observed }
    }

    /// Returns the Recommendation as one of its node classes has it.
    pub fn for_class(&self, class: &NodeClass) -> Self {
        let is_left_out = |one: &&RecommendedContainer| class.containers.iter().all(|own| own.name != one.name);
        let containers = class.containers.iter().chain(self.containers.iter().filter(is_left_out)).cloned().collect();
        Self {
            target_ref: self.target_ref.clone(),
            containers,
            node_classes: Vec::new(),
            observed: self.observed.clone(),
        }
    }

    /// Gives a group's containers the names that they go by from run to run.
    pub fn with_lasting_names(mut self) -> Self {
        if self.target_ref.kind() == WorkloadKind::Group {
            let names: Vec<&str> = self.containers.iter().map(|container| container.name.as_str()).collect();
            let lasting: Vec<String> = lasting_names(&names, &[]).into_iter().map(String::from).collect();
            self.containers.iter_mut().zip(lasting).for_each(|(container, name)| container.name = name);
        }
        self
    }

    pub fn with_heaps(mut self, heaps: &Heaps) -> Self {
        self.containers.iter_mut().for_each(|container| container.heap = heaps.get(&container.name).copied());
        self
    }

    /// Returns the heaps in whole mebibytes. They are valid only if [`Self::sizes`] succeeds.
    pub fn heaps(&self) -> Heaps {
        let whole = |size: Quantity| size.round_up(Resource::Memory.step());
        let named = self.containers.iter().filter_map(|container| Some((container.name.clone(), container.heap?)));
        named.map(|(name, heap)| (name, Heap { xms: whole(heap.xms), xmx: whole(heap.xmx) })).collect()
    }

    /// Returns the startup requests. They are valid only if [`Self::sizes`] succeeds.
    pub fn startup(&self) -> Sizes {
        let startup = |container: &RecommendedContainer| {
            let requests = plausible("startup", container.startup).ok().filter(|requests| !requests.is_empty())?;
            Some((container.name.clone(), Resources { requests, ..Resources::default() }))
        };
        self.containers.iter().filter_map(startup).collect()
    }

    /// Returns the sizes in whole millicores and bytes, or what is wrong with them.
    pub fn sizes(&self) -> Result<Sizes, String> {
        WorkloadKind::checked(self.target_ref.api_version(), &self.target_ref.kind)
            .map_err(|problem| format!("spec.targetRef.{problem}"))?;
        self.check_names()?;
        checked_sizes("spec.containers", &self.containers)
    }

    fn check_names(&self) -> Result<(), String> {
        let workload = WorkloadRef::from(&self.target_ref);
        if workload.class().is_some() {
            return Err("spec.targetRef.name: name the DaemonSet, and list its classes in spec.nodeClasses".into());
        }
        if workload.kind == WorkloadKind::Group && !is_label_value(&workload.name) {
            return Err(format!("spec.targetRef.name: {:.100?} is no label's value; write the group's", workload.name));
        }
        if !self.node_classes.is_empty() && workload.kind != WorkloadKind::DaemonSet {
            return Err("spec.nodeClasses: only a DaemonSet has node classes; remove them".into());
        }
        if self.node_classes.len() > MAX_NODE_CLASSES {
            return Err(format!("spec.nodeClasses: the list is too long; name at most {MAX_NODE_CLASSES}"));
        }
        let mut values = BTreeSet::new();
        for (index, NodeClass { value, containers }) in self.node_classes.iter().enumerate() {
            let place = format!("spec.nodeClasses[{index}]");
            if !(value.is_empty() || is_label_value(value)) || !values.insert(value) {
                return Err(format!(
                    "{place}.value: {value:.100?} is no label's value, or is listed twice; correct it"
                ));
            }
            checked_sizes(&format!("{place}.containers"), containers)?;
        }
        Ok(())
    }
}

fn checked_sizes(place: &str, containers: &[RecommendedContainer]) -> Result<Sizes, String> {
    if containers.is_empty() {
        return Err(format!("{place}: the list is empty; name at least one container"));
    }
    let mut names = BTreeSet::new();
    let checked = containers.iter().enumerate().map(|(index, container)| {
        let resources = if names.insert(&container.name) {
            container.resources()
        } else {
            Err(format!(".name: {:?} is listed twice; merge the two entries", container.name))
        };
        Ok((container.name.clone(), resources.map_err(|problem| format!("{place}[{index}]{problem}"))?))
    });
    checked.collect()
}

impl RecommendedContainer {
    fn resources(&self) -> Result<Resources, String> {
        if !is_dns_label(&self.name) {
            return Err(format!(
                ".name: {:?} is no container name; use lowercase letters, digits and hyphens",
                self.name
            ));
        }
        let resources =
            Resources { requests: plausible("requests", self.requests)?, limits: plausible("limits", self.limits)? };
        let startup = plausible("startup", self.startup)?;
        if resources.is_empty() && startup.is_empty() {
            return Err(format!(": {:?} has no amounts; add requests.cpu or requests.memory", self.name));
        }
        if let Some(heap @ Heap { xms, xmx }) = self.heap {
            if xmx < LEAST_HEAP || !(Resource::Memory.step()..=xmx).contains(&xms) {
                return Err(format!(
                    ".heap: a JVM would not start with {heap}; write an xmx of 16Mi or more, and an xms from 1Mi to that"
                ));
            }
            if resources.requests.memory.is_none_or(|request| request <= xmx) {
                return Err(format!(".heap: {heap} does not fit; write a requests.memory above the xmx"));
            }
        }
        for resource in Resource::ALL {
            if let (Some(request), Some(limit)) = (resources.requests[resource], resources.limits[resource])
                && request > limit
            {
                let (request, limit) = (resource.show(request), resource.show(limit));
                return Err(format!(
                    ".limits.{resource}: {limit} is below the request of {request}; raise or remove it"
                ));
            }
        }
        Ok(resources)
    }
}

/// Rounds up to whole units. An amount out of range is refused as a mistaken suffix, such as `128m` of memory.
fn plausible(key: &str, amounts: Option<Amounts>) -> Result<Amounts, String> {
    let mut amounts = amounts.unwrap_or_default();
    for resource in Resource::ALL {
        let Some(amount) = &mut amounts[resource] else { continue };
        let most = Quantity::units(resource.most() as u64);
        let example = if resource == Resource::Cpu { "250m" } else { "128Mi" };
        if !(resource.step()..=most).contains(amount) {
            let [amount, least, most] = [*amount, resource.step(), most].map(|amount| resource.show(amount));
            return Err(format!(
                ".{key}.{resource}: {amount} is not between {least} and {most}; write it like {example}"
            ));
        }
        *amount = amount.round_up(resource.unit());
    }
    Ok(amounts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{pod, yaml};

    fn sizes(containers: &str) -> Result<Sizes, String> {
        yaml::<RecommendationSpec>(&format!("{{targetRef: {{kind: Job, name: j}}, containers: [{containers}]}}"))
            .sizes()
    }

    #[test]
    fn fractions_round_up_to_whole_millicores_and_bytes() {
        let rounded = sizes("{name: app, requests: {cpu: 0.0101, memory: 1.2Gi}}");
        assert_eq!(rounded, Ok(pod("app 11m/- 1288490189/-").sizes()));
    }

    #[test]
    fn a_mistake_names_the_place_the_value_and_the_fix() {
        let cases = [
            ("", "spec.containers: the list is empty; name"),
            (
                "{name: a, requests: {memory: 1Gi}, heap: {xms: 1Mi, xmx: 512m}}",
                "spec.containers[0].heap: a JVM would not start",
            ),
            (
                "{name: a, requests: {cpu: 1}, heap: {xms: 1Gi, xmx: 1Gi}}",
                "spec.containers[0].heap: Xms 1Gi, Xmx 1Gi does not fit;",
            ),
            ("{name: a}", "spec.containers[0]: \"a\" has no amounts; add"),
            (
                "{name: a, requests: {memory: 128m}}",
                "spec.containers[0].requests.memory: 128m is not between 1Mi and 1Pi; write",
            ),
            ("{name: a, requests: {cpu: 0}}", "spec.containers[0].requests.cpu: 0 is not between 1m and"),
            ("{name: a, requests: {cpu: 1}, startup: {cpu: 1Gi}}", "spec.containers[0].startup.cpu: 1073741824 is not"),
            (
                "{name: a, requests: {cpu: 2}, limits: {cpu: 1}}",
                "spec.containers[0].limits.cpu: 1 is below the request of 2;",
            ),
            (
                "{name: a, requests: {cpu: 1}}, {name: a, requests: {cpu: 2}}",
                "spec.containers[1].name: \"a\" is listed twice;",
            ),
        ];
        for (containers, expected) in cases {
            let problem = sizes(containers).unwrap_err();
            assert!(problem.starts_with(expected), "{problem}");
        }
    }
}
