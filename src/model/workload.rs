//! Workloads: the objects that own Pods and that users annotate.

use std::fmt;

use jiff::Timestamp;

pub use super::kind::{WorkloadKind, group_of};
use super::pod::Pod;
use super::selector::{Labels, Selector};
use super::updates::{Ownership, Updates};

/// Names a workload within a namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadRef {
    pub kind: WorkloadKind,
    pub name: String,
}

impl fmt::Display for WorkloadRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.lowercase(), self.name)
    }
}

/// Names a workload within the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadId {
    pub namespace: String,
    pub workload: WorkloadRef,
}

/// Identifies one object. An object of the same name that is created later has another UID.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnerRef {
    pub reference: WorkloadRef,
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub identity: OwnerRef,
    pub resource_version: String,
    /// The creation time, which a manifest lacks.
    pub created: Option<Timestamp>,
    pub labels: Labels,
    /// The workload's own controller, such as an operator's custom resource.
    pub owner: Option<OwnerRef>,
    /// The Pod template as written, with any values that snug has patched in. Some controllers' objects have none.
    pub template: Pod,
    /// The workload whose template an Argo Rollout uses.
    pub template_from: Option<WorkloadRef>,
    /// Knative's annotations on the template.
    pub autoscaling: Labels,
    /// The keys of the template's annotations, among which a setting has no effect.
    pub template_keys: Vec<String>,
    /// snug's record in the template's annotations, unparsed.
    pub record: Option<String>,
    pub ownership: Vec<Ownership>,
    /// The PersistentVolumeClaims that the template mounts.
    pub claims: Vec<String>,
    /// Whether each Pod has PersistentVolumeClaims of its own.
    pub has_claim_templates: bool,
    pub updates: Updates,
    pub selector: Selector,
    pub replicas: u32,
    /// Whether its controller counts any Pod as ready, which even a role that watches no Pods can know.
    pub has_ready_pods: bool,
    /// Whether its controller has looked at it and has made no Pod, as when a quota refuses them all.
    pub is_without_pods: bool,
    /// Extra Pods that may exist during a rollout.
    pub surge: u32,
    /// The revision that new Pods get, for kinds that have revisions.
    pub revision: Option<String>,
}

/// A ReplicaSet, a Job or a Knative Revision's Deployment, which stands between Pods and their workload.
#[derive(Clone, Debug, PartialEq)]
pub struct IntermediateOwner {
    pub uid: String,
    pub parent: OwnerRef,
    pub revision: Option<String>,
    /// The replicas of a Revision's Deployment, which its Knative Service does not state. Other kinds have zero.
    pub replicas: u32,
    /// Whether the object is scaled to zero or completed. A cluster has too many of these to keep in the index.
    pub idle: bool,
}
