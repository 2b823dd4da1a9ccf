//! What other controllers leave snug to do to a workload.

use super::workload::IndexedWorkload;
use crate::model::reason::{Code, Reason};
use crate::model::updates::AllowedOperations;
use crate::model::workload::{OwnerRef, Workload, WorkloadKind};
use crate::settings::Method;

impl IndexedWorkload<'_> {
    pub fn allowed_operations(&self) -> AllowedOperations {
        self.restriction().map_or(AllowedOperations::Patch, |(allowed_operations, _)| allowed_operations)
    }

    /// The nearest method to the chosen one that fights no other owner.
    pub fn method(&self, chosen: Method) -> Method {
        match (self.allowed_operations(), chosen) {
            (AllowedOperations::Patch, _) | (_, Method::Deferred) => chosen,
            (AllowedOperations::Resize | AllowedOperations::EvictIfDown, _) => Method::Hybrid,
            (_, Method::Patch) if self.kind().is_batch() => Method::Deferred,
            (_, Method::Patch) => Method::Immediate,
            _ => chosen,
        }
    }

    /// Why the method differs from the chosen one, if it does.
    pub fn why_method_differs(&self, chosen: Method) -> Option<Reason> {
        let (_, why) = self.restriction()?;
        let method = self.method(chosen);
        (method != chosen).then(|| {
            Code::MethodLimited
                .because(format!("apply.method {chosen} works as {method} for this workload, because {why}"))
        })
    }

    /// Finds what another controller leaves snug to do, and why, if that is less than everything.
    fn restriction(&self) -> Option<(AllowedOperations, &'static str)> {
        let Workload { identity: OwnerRef { reference, .. }, owner, .. } = self.object;
        Some(match reference.kind {
            WorkloadKind::Custom(_) => {
                (AllowedOperations::Resize, "snug does not know how its controller replaces Pods")
            }
            WorkloadKind::Group => (AllowedOperations::Resize, "its Pods are grouped by a label, and have no template"),
            _ if reference.class().is_some() || self.namespace.class_label(reference).is_some() => {
                (AllowedOperations::Evict, "its node classes share one template")
            }
            WorkloadKind::Service => (AllowedOperations::EvictIfDown, "Knative decides when its Pods come and go"),
            _ if owner.is_some() => (AllowedOperations::Evict, "another controller writes its template"),
            WorkloadKind::Rollout => (AllowedOperations::Restart, "a new template would start a whole Argo update"),
            _ if self.namespace.owners.rollouts_using(reference).next().is_some() => {
                (AllowedOperations::Evict, "a Rollout uses its template")
            }
            _ => return None,
        })
    }
}
