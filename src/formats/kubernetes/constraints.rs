//! LimitRanges, ResourceQuotas, Nodes and PersistentVolumeClaims.

use serde::Deserialize;

use super::resource_list::ResourceList;
use super::{Object, parse};
use crate::model::limit_range::{Bounds, LimitRange};
use crate::model::placement::{Node, Taint};
use crate::model::quantity::Quantity;
use crate::model::quota::Quota;
use crate::model::resources::{Amounts, Field, Resources};
use crate::model::selector::{Operator, Requirement, Selector};

#[derive(Default, Deserialize)]
#[serde(default)]
struct LimitRangeSpec {
    /// The API server stores an empty list as null.
    limits: Option<Vec<LimitRangeItem>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LimitRangeItem {
    r#type: String,
    min: ResourceList,
    max: ResourceList,
    max_limit_request_ratio: ResourceList,
    default: ResourceList,
    default_request: ResourceList,
}

pub fn read_limit_range(json: &str) -> Result<LimitRange, String> {
    let Object { metadata, spec, .. } = parse::<Object<'_, LimitRangeSpec>>(json)?;
    let mut range = LimitRange { name: (&metadata.name).into(), ..LimitRange::default() };
    for item in spec.and_then(|spec| spec.limits).unwrap_or_default() {
        let bounds =
            Bounds { min: item.min.amounts, max: item.max.amounts, ratio: item.max_limit_request_ratio.amounts };
        match item.r#type.as_str() {
            "Pod" => range.pod = bounds,
            "Container" => {
                // The API server fills these in when it stores the range; a manifest lacks them.
                let limits = item.default.amounts.or(bounds.max);
                range.defaults = Resources { requests: item.default_request.amounts.or(limits).or(bounds.min), limits };
                range.container = bounds;
            }
            _ => {}
        }
    }
    Ok(range)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QuotaPart {
    hard: QuotaAmounts,
    used: QuotaAmounts,
    scopes: Vec<String>,
    scope_selector: ScopeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Selector,
}

#[derive(Default, Deserialize)]
struct QuotaAmounts {
    cpu: Option<Quantity>,
    memory: Option<Quantity>,
    #[serde(rename = "requests.cpu")]
    requests_cpu: Option<Quantity>,
    #[serde(rename = "requests.memory")]
    requests_memory: Option<Quantity>,
    #[serde(rename = "limits.cpu")]
    limits_cpu: Option<Quantity>,
    #[serde(rename = "limits.memory")]
    limits_memory: Option<Quantity>,
}

impl QuotaAmounts {
    /// Lists every amount given for the field, since `cpu` is another name for `requests.cpu`.
    fn all(&self, field: Field) -> impl Iterator<Item = Quantity> {
        let named = Resources {
            requests: Amounts { cpu: self.requests_cpu, memory: self.requests_memory },
            limits: Amounts { cpu: self.limits_cpu, memory: self.limits_memory },
        };
        let bare = Resources { requests: Amounts { cpu: self.cpu, memory: self.memory }, ..Resources::default() };
        named[field].into_iter().chain(bare[field])
    }
}

pub fn read_quota(json: &str) -> Result<Quota, String> {
    let Object { metadata, spec, status } = parse::<Object<'_, QuotaPart, QuotaPart>>(json)?;
    let spec = spec.unwrap_or_default();
    let status = status.unwrap_or_default();
    let mut scopes = spec.scope_selector.match_expressions;
    scopes.0.extend(spec.scopes.into_iter().map(|key| Requirement { key, operator: Operator::Exists, values: vec![] }));
    Ok(Quota {
        name: (&metadata.name).into(),
        // Admission enforces the status, which follows the spec after a delay.
        hard: Resources::from_fn(|field| spec.hard.all(field).chain(status.hard.all(field)).min()),
        used: Resources::from_fn(|field| status.used.all(field).max()),
        scopes,
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeStatus {
    allocatable: Option<ResourceList>,
    capacity: ResourceList,
    addresses: Vec<NodeAddress>,
    daemon_endpoints: DaemonEndpoints,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAddress {
    r#type: String,
    address: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DaemonEndpoints {
    kubelet_endpoint: Endpoint,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Endpoint {
    port: u16,
}

impl NodeStatus {
    fn kubelet(&self) -> Option<String> {
        let port = Some(self.daemon_endpoints.kubelet_endpoint.port).filter(|&port| port > 0)?;
        let of_type = |kind: &&str| self.addresses.iter().find(|address| address.r#type == **kind);
        let host = &["InternalIP", "ExternalIP", "Hostname"].iter().find_map(of_type)?.address;
        Some(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
    }
}

pub fn read_node(json: &str) -> Result<Node, String> {
    let Object { metadata, spec, status } = parse::<Object<'_, NodeSpec, NodeStatus>>(json)?;
    let NodeSpec { unschedulable, mut taints } = spec.unwrap_or_default();
    let status = status.unwrap_or_default();
    if unschedulable {
        taints.push(Taint { key: Taint::CORDONED.into(), value: String::new(), effect: "NoSchedule".into() });
    }
    let kubelet = status.kubelet();
    let allocatable = status.allocatable.unwrap_or(status.capacity);
    Ok(Node {
        name: (&metadata.name).into(),
        labels: metadata.labels.to_labels(),
        taints,
        allocatable: allocatable.amounts,
        other: allocatable.other_amounts().collect(),
        daemons: Amounts::default(),
        kubelet,
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    access_modes: Vec<String>,
}

/// Whether Pods on several nodes can mount the claim at once.
pub fn is_shared_claim(json: &str) -> Result<bool, String> {
    let modes = parse::<Object<'_, ClaimSpec>>(json)?.spec.unwrap_or_default().access_modes;
    Ok(modes.iter().any(|mode| mode.ends_with("Many")))
}
