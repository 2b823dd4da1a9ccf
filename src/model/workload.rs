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

/// Joins a DaemonSet's name and the value of one of its node classes, as in `daemonset/agent@gpu`. No object's name
/// and no label's value has it.
pub const CLASS_SEPARATOR: char = '@';

impl WorkloadRef {
    pub fn group(value: &str) -> Self {
        Self { kind: WorkloadKind::Group, name: value.into() }
    }

    /// Names one node class of this DaemonSet.
    pub fn with_class(&self, value: &str) -> Self {
        Self { kind: self.kind.clone(), name: format!("{}{CLASS_SEPARATOR}{value}", self.name) }
    }

    /// Returns the value of the node label, if this is one node class of a DaemonSet.
    pub fn class(&self) -> Option<&str> {
        if self.kind == WorkloadKind::DaemonSet { Some(self.name.split_once(CLASS_SEPARATOR)?.1) } else { None }
    }

    /// Returns the DaemonSet of a node class, and any other workload as it is.
    pub fn whole(&self) -> Self {
        Self { kind: self.kind.clone(), name: self.without_class(&self.name).into() }
    }

    fn without_class<'t>(&self, text: &'t str) -> &'t str {
        self.class().and_then(|_| text.rsplit_once(CLASS_SEPARATOR)).map_or(text, |(whole, _)| whole)
    }

    /// Whether this is a group or a node class, which snug derives from Pods and which has no object of its own.
    pub fn is_derived(&self) -> bool {
        self.kind == WorkloadKind::Group || self.class().is_some()
    }
}

impl OwnerRef {
    pub fn with_class(&self, value: &str) -> Self {
        Self { reference: self.reference.with_class(value), uid: format!("{}{CLASS_SEPARATOR}{value}", self.uid) }
    }

    pub fn whole(&self) -> Self {
        Self { reference: self.reference.whole(), uid: self.whole_uid().into() }
    }

    pub fn whole_uid(&self) -> &str {
        self.reference.without_class(&self.uid)
    }
}

/// Whether the text could name a workload. The names of groups and of node classes hold a label's value.
pub fn is_workload_name(text: &str) -> bool {
    super::is_object_name(&text.replace(['_', CLASS_SEPARATOR], "-"))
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
    /// The labels of a Job's template, which decide its group. Other kinds have none here.
    pub template_labels: Labels,
    /// snug's record in the template's annotations, unparsed.
    pub record: Option<String>,
    pub ownership: Vec<Ownership>,
    /// Whether snug is the field manager of something that it should give up.
    pub has_fields_to_release: bool,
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

impl Workload {
    /// Makes a workload of a single Pod that nothing replaces.
    pub fn new(identity: OwnerRef, template: Pod) -> Self {
        Self {
            identity,
            resource_version: String::new(),
            created: None,
            labels: Labels::new(),
            owner: None,
            template,
            template_from: None,
            autoscaling: Labels::new(),
            template_keys: Vec::new(),
            template_labels: Labels::new(),
            record: None,
            ownership: Vec::new(),
            has_fields_to_release: false,
            claims: Vec::new(),
            has_claim_templates: false,
            updates: Updates::default(),
            selector: Selector::default(),
            replicas: 1,
            has_ready_pods: false,
            is_without_pods: false,
            surge: 0,
            revision: None,
        }
    }
}

/// What stands between Pods and their workload: a ReplicaSet, a Job, a Knative Revision's Deployment or a
/// DeploymentConfig's ReplicationController.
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
