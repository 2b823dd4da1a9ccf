//! The kinds of object that can be workloads.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Serialize, Serializer};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    Job,
    CronJob,
    /// An Argo Rollout.
    Rollout,
    /// A Knative Service.
    Service,
    /// The Pods that share a value of a `group-by` label. No object stands for it.
    Group,
    /// Any other controller's kind. Metrics label every one of them `Other`.
    #[strum(serialize = "Other")]
    Custom(Arc<CustomKind>),
}

/// A controller's kind that snug knows only by name. Two that differ only in version are equal.
#[derive(Debug)]
pub struct CustomKind {
    api_version: String,
    name: String,
}

impl WorkloadKind {
    pub const KNOWN: [Self; 9] = {
        use WorkloadKind::*;
        [Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob, Rollout, Service, Group]
    };

    /// Finds the kind by name and group. Other projects reuse Kubernetes' names in their own groups, which always have
    /// a dot.
    pub fn named(api_version: &str, name: &str) -> Self {
        let written = group_of(api_version);
        let is_meant = |known: &Self| {
            api_version.is_empty() || known.group() == written || (known.is_built_in() && !written.contains('.'))
        };
        let known = Self::KNOWN.into_iter().find(|known| known.name() == name && is_meant(known));
        known.unwrap_or_else(|| Self::Custom(CustomKind { api_version: api_version.into(), name: name.into() }.into()))
    }

    /// Finds and validates a kind that a user has written. The error starts with the field that is wrong.
    pub fn checked(api_version: &str, name: &str) -> Result<Self, String> {
        let kind = Self::named(api_version, name);
        let is_plausible =
            (kind.group().contains('.') && api_version.len() < 254 && super::is_object_name(kind.group()))
                || (api_version, name) == ("v1", "ReplicationController");
        match kind {
            Self::Custom(_) if is_plausible && super::is_object_name(name) => Ok(kind),
            Self::Custom(_) => Err(format!(
                "kind: {name:.100?} in {api_version:.100?} runs no Pods; name a Deployment or the like, or another \
                 controller with its whole apiVersion"
            )),
            _ if kind.is_built_in() && !["", kind.api_version()].contains(&api_version) => {
                Err(format!("apiVersion: {api_version:.100?} has no {kind}; write {}", kind.api_version()))
            }
            _ => Ok(kind),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Custom(custom) => &custom.name,
            known => known.into(),
        }
    }

    pub fn api_version(&self) -> &str {
        match self {
            Self::Job | Self::CronJob => "batch/v1",
            Self::Rollout => "argoproj.io/v1alpha1",
            Self::Service => "serving.knative.dev/v1",
            Self::Group => "snug.dev/v1",
            Self::Custom(custom) => &custom.api_version,
            _ => "apps/v1",
        }
    }

    pub fn group(&self) -> &str {
        group_of(self.api_version())
    }

    /// Spells the kind as kubectl takes it, adding the group where the name alone would mean a known kind.
    pub fn lowercase(&self) -> String {
        let is_ambiguous =
            self.is_custom() && Self::KNOWN.iter().any(|known| known.name().eq_ignore_ascii_case(self.name()));
        let name = self.name().to_ascii_lowercase();
        if is_ambiguous { format!("{name}.{}", self.group()) } else { name }
    }

    pub fn is_built_in(&self) -> bool {
        *self <= Self::CronJob
    }

    pub fn is_custom(&self) -> bool {
        matches!(self, Self::Custom(_))
    }

    /// Returns the other kind that stands between this one and its Pods, and that must be watched with it.
    pub fn intermediate(&self) -> Option<Self> {
        let is_deployment_config = (self.group(), self.name()) == ("apps.openshift.io", "DeploymentConfig");
        is_deployment_config.then(|| Self::named("v1", "ReplicationController"))
    }

    /// Whether stopping one of its Pods loses work.
    pub fn is_batch(&self) -> bool {
        matches!(self, Self::Job | Self::CronJob | Self::Group)
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

impl fmt::Display for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for WorkloadKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl CustomKind {
    fn key(&self) -> (&str, &str) {
        (group_of(&self.api_version), &self.name)
    }
}

impl PartialEq for CustomKind {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for CustomKind {}

impl PartialOrd for CustomKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for CustomKind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl Hash for CustomKind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_its_name_and_its_group() {
        let cases = [
            ("", "Deployment", Ok("deployment")),
            ("argoproj.io/v1alpha1", "Rollout", Ok("rollout")),
            ("apps.kruise.io/v1alpha1", "CloneSet", Ok("cloneset")),
            ("apps.kruise.io/v1beta1", "StatefulSet", Ok("statefulset.apps.kruise.io")),
            ("v1", "ReplicationController", Ok("replicationcontroller")),
            ("batch/v1", "Deployment", Err("apiVersion")),
            ("apps/v1", "Deploymnet", Err("kind")),
            ("v1", "Service", Err("kind")),
            ("", "CloneSet", Err("kind")),
            ("../a.b/v1", "CloneSet", Err("kind")),
        ];
        for (version, name, expected) in cases {
            let read = WorkloadKind::checked(version, name).map(|kind| kind.lowercase());
            assert_eq!(read.as_deref().map_err(|error| error.split(':').next().unwrap()), expected, "{name}");
        }
        assert_eq!(WorkloadKind::named("a.b/v1", "C"), WorkloadKind::named("a.b/v2", "C"));
    }
}
