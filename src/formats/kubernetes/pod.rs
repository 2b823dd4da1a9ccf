//! A Pod's spec, in a Pod or a template.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

pub use super::container::ContainerSpec;
use super::container::Requirements;
use super::resource_list::ResourceList;
use super::{Text, TextMap};
use crate::model::placement::{AffinityTerm, Placement, Toleration};
use crate::model::pod::{Container, OtherResource, Pod, Role, ScopeTraits};
use crate::model::resources::{Resource, Side};
use crate::model::selector::{Requirement, Selector};

/// A Pod's spec. `Volumes` is a type parameter so that admission, which has no use for them, can skip them.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec<'a, Volumes = IgnoredAny> {
    #[serde(borrow)]
    pub containers: Vec<ContainerSpec<'a>>,
    #[serde(default)]
    pub init_containers: Vec<ContainerSpec<'a>>,
    resources: Option<Requirements>,
    overhead: Option<ResourceList>,
    pub node_name: Option<Text<'a>>,
    #[serde(default)]
    node_selector: TextMap<'a>,
    #[serde(default)]
    affinity: Affinity,
    #[serde(default)]
    tolerations: Vec<Toleration>,
    priority_class_name: Option<String>,
    active_deadline_seconds: Option<IgnoredAny>,
    os: Option<Os<'a>>,
    pub volumes: Option<Volumes>,
}

#[derive(Debug, Deserialize)]
struct Os<'a> {
    #[serde(borrow)]
    name: Text<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
    pod_affinity: PodAffinity,
    pod_anti_affinity: PodAffinity,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: NodeSelector,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Vec<AffinityTerm>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<PodAffinityTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<WeightedTerm>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WeightedTerm {
    pod_affinity_term: PodAffinityTerm,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodAffinityTerm {
    namespaces: Vec<IgnoredAny>,
    namespace_selector: Option<IgnoredAny>,
}

impl<Volumes> PodSpec<'_, Volumes> {
    pub fn to_pod(&self) -> Pod {
        let init = self.init_containers.iter().map(|container| {
            let restarts = container.restart_policy.as_ref().is_some_and(|policy| policy.0 == "Always");
            container.to_container(if restarts { Role::Sidecar } else { Role::Init })
        });
        let regular = self.containers.iter().map(|container| container.to_container(Role::Regular));
        Pod {
            containers: init.chain(regular).collect(),
            pod_level: self.resources.as_ref().map(Requirements::to_resources).unwrap_or_default(),
            overhead: self.overhead.as_ref().map(|list| list.amounts).unwrap_or_default(),
            placement: Arc::new(self.placement()),
            scope: ScopeTraits {
                has_deadline: self.active_deadline_seconds.is_some(),
                priority_class: self.priority_class_name.clone().filter(|name| !name.is_empty()),
                cross_namespace_affinity: self.affinity.pod_affinity.crosses_namespaces()
                    || self.affinity.pod_anti_affinity.crosses_namespaces(),
            },
            windows: self.os.as_ref().is_some_and(|os| os.name.0 == "windows"),
        }
    }

    fn placement(&self) -> Placement {
        // An extended resource always has a limit; its request is optional.
        let limits = self.containers.iter().filter_map(|container| container.resources.as_ref()?.side(Side::Limit));
        Placement {
            node_name: self.node_name.as_ref().map(String::from).filter(|name| !name.is_empty()),
            node_selector: equalities(&self.node_selector),
            affinity: self.affinity.node_affinity.required.node_selector_terms.clone(),
            tolerations: self.tolerations.clone(),
            devices: limits.flat_map(ResourceList::devices).collect(),
        }
    }
}

pub(super) fn equalities(labels: &TextMap<'_>) -> Selector {
    Selector(labels.iter().map(|(key, value)| Requirement::equals(key.into(), value.into())).collect())
}

impl ContainerSpec<'_> {
    fn to_container(&self, role: Role) -> Container {
        let restarts = |resource: &Resource| {
            let mut policies = self.resize_policy.iter();
            policies.any(|policy| {
                policy.resource_name.0 == resource.name() && policy.restart_policy.0 == "RestartContainer"
            })
        };
        let other = Side::ALL.into_iter().flat_map(|side| {
            let list = self.resources.as_ref().and_then(|resources| resources.side(side));
            let entries = list.into_iter().flat_map(|list| list.other.iter().cloned());
            entries.map(move |(name, amount)| OtherResource { side, name, amount })
        });
        Container {
            name: (&self.name).into(),
            role,
            resources: self.resources.as_ref().map(Requirements::to_resources).unwrap_or_default(),
            restarts_on: Resource::ALL.into_iter().filter(restarts).collect(),
            other: other.collect(),
            launch: self.launch(),
        }
    }
}

impl PodAffinity {
    fn crosses_namespaces(&self) -> bool {
        let mut terms = self.required.iter().chain(self.preferred.iter().map(|weighted| &weighted.pod_affinity_term));
        terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
    }
}
