//! A Pod's spec, in a Pod or a template.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::affinity::{Affinity, Spread};
pub use super::container::{ContainerSpec, Requirements};
use super::resource_list::ResourceList;
use super::{Text, TextMap};
use crate::model::launch::Launch;
use crate::model::placement::{Placement, Toleration};
use crate::model::pod::{Container, OtherResource, Pod, Role, ScopeTraits};
use crate::model::quantity::Quantity;
use crate::model::resources::{Resource, Side};
use crate::model::selector::{Requirement, Selector};
use crate::model::small_map::SmallMap;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec<'a> {
    #[serde(borrow)]
    pub containers: Vec<ContainerSpec<'a>>,
    #[serde(default)]
    pub init_containers: Vec<ContainerSpec<'a>>,
    pub resources: Option<Requirements>,
    overhead: Option<ResourceList>,
    pub node_name: Option<Text<'a>>,
    #[serde(default)]
    node_selector: TextMap<'a>,
    #[serde(default)]
    affinity: Affinity,
    #[serde(default)]
    tolerations: Vec<Toleration>,
    priority_class_name: Option<String>,
    pub(super) priority: Option<i32>,
    active_deadline_seconds: Option<IgnoredAny>,
    os: Option<Os<'a>>,
    #[serde(default)]
    host_network: Text<'a>,
    topology_spread_constraints: Option<Vec<Spread>>,
    volumes: Option<Vec<Volume<'a>>>,
}

#[derive(Debug, Deserialize)]
struct Os<'a> {
    #[serde(borrow)]
    name: Text<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    empty_dir: Option<EmptyDir<'a>>,
    persistent_volume_claim: Option<Claim<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EmptyDir<'a> {
    #[serde(borrow)]
    medium: Text<'a>,
    size_limit: Option<Quantity>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Claim<'a> {
    #[serde(borrow)]
    claim_name: Text<'a>,
}

impl PodSpec<'_> {
    pub fn to_pod(&self) -> Pod {
        let init = self.init_containers.iter().map(|container| {
            let restarts = container.restart_policy.as_ref().is_some_and(|policy| policy.0 == "Always");
            container.to_container(if restarts { Role::Sidecar } else { Role::Init }, self.memory_volumes(container))
        });
        let regular = self
            .containers
            .iter()
            .map(|container| container.to_container(Role::Regular, self.memory_volumes(container)));
        Pod {
            containers: init.chain(regular).collect(),
            pod_level: self.resources.as_ref().map(Requirements::to_resources).unwrap_or_default(),
            overhead: self.overhead.as_ref().map(|list| list.amounts).unwrap_or_default(),
            placement: Arc::new(self.placement()),
            scope: ScopeTraits {
                has_deadline: self.active_deadline_seconds.is_some(),
                priority_class: self.priority_class_name.clone().filter(|name| !name.is_empty()),
                cross_namespace_affinity: self.affinity.crosses_namespaces(),
            },
            windows: self.os.as_ref().is_some_and(|os| os.name.0 == "windows")
                || self.node_selector.get("kubernetes.io/os") == Some("windows"),
        }
    }

    /// Lists the PersistentVolumeClaims that the Pod mounts.
    pub fn claims(&self) -> impl Iterator<Item = String> {
        let claims = self.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        claims.map(|claim| (&claim.claim_name).into())
    }

    /// Lists the size limit of each memory-backed volume that the container mounts.
    fn memory_volumes(&self, container: &ContainerSpec<'_>) -> impl Iterator<Item = Option<Quantity>> {
        self.volumes.iter().flatten().filter_map(|volume| {
            let in_memory = volume.empty_dir.as_ref().filter(|directory| directory.medium.0 == "Memory")?;
            let is_mounted = container.volume_mounts.iter().flatten().any(|mount| mount.name.0 == volume.name.0);
            is_mounted.then_some(in_memory.size_limit)
        })
    }

    fn placement(&self) -> Placement {
        let mut other = SmallMap::<Quantity>::new();
        for (name, amount) in self.containers.iter().flat_map(ContainerSpec::other_needs) {
            let sum = other.entry(name).or_default();
            *sum = *sum + amount;
        }
        for (name, amount) in self.init_containers.iter().flat_map(ContainerSpec::other_needs) {
            let most = other.entry(name).or_default();
            *most = amount.max(*most);
        }
        let mut ports = self.containers.iter().flat_map(|container| container.ports.iter().flatten());
        let is_host_network = self.host_network.0 == "true";
        let has_host_port = ports.any(|port| is_host_network || !["", "0"].contains(&port.host_port.0.as_ref()));
        Placement {
            node_name: self.node_name.as_ref().map(String::from).filter(|name| !name.is_empty()),
            node_selector: equalities(&self.node_selector),
            affinity: self.affinity.node_terms().into(),
            tolerations: self.tolerations.clone(),
            other,
            is_one_per_node: has_host_port || self.affinity.is_one_per_node(),
            topology_keys: self.affinity.topology_keys(self.topology_spread_constraints.as_deref().unwrap_or_default()),
        }
    }
}

pub(super) fn equalities(labels: &TextMap<'_>) -> Selector {
    Selector(labels.iter().map(|(key, value)| Requirement::equals(key.into(), value.into())).collect())
}

impl ContainerSpec<'_> {
    /// Lists what the container needs besides CPU and memory. A limit stands in for a missing request.
    fn other_needs(&self) -> SmallMap<Quantity> {
        let lists = [Side::Limit, Side::Request].into_iter().filter_map(|side| self.resources.as_ref()?.side(side));
        lists.flat_map(ResourceList::other_amounts).collect()
    }

    fn to_container(&self, role: Role, memory_volumes: impl Iterator<Item = Option<Quantity>>) -> Container {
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
        let launch = Launch { tunables: self.tunables(), ..self.launch() };
        Container {
            name: (&self.name).into(),
            generated_name: None,
            role,
            resources: self.resources.as_ref().map(Requirements::to_resources).unwrap_or_default(),
            restarts_on: Resource::ALL.into_iter().filter(restarts).collect(),
            other: other.collect(),
            claims: self.resources.as_ref().and_then(|resources| resources.claims.clone()).unwrap_or_default(),
            ceilings: self.ceilings(&launch, memory_volumes),
            launch,
            probes: self.probes(),
        }
    }
}
