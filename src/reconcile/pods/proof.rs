//! Proof before disruption: that a Pod's replacement would differ from it, and would fit.

use super::{Plan, Rollout};
use crate::index::originals;
use crate::model::placement::Node;
use crate::model::pod::Pod;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Field, Resource, Resources};
use crate::model::running::RunningPod;
use crate::model::workload::WorkloadKind;
use crate::reconcile::boost;
use crate::sizing::lasting_size;

impl Rollout<'_> {
    /// What the webhook would make of the Pod that follows this one, its boost aside.
    pub(super) fn successor(&self, pod: &RunningPod) -> Pod {
        let steady = originals::steady(pod);
        let record = originals::so_far(pod, self.workload.object).unwrap_or_default();
        let original = self.workload.defaulted(&originals::of_running(&steady, &record, self.target));
        lasting_size(&original, self.target, self.constraints)
    }

    /// The successor, if it is worth having.
    pub(super) fn replacement(&self, pod: &RunningPod) -> Result<Pod, Reason> {
        let no_gain = |why: &str| Err(Code::ReplacementWouldNotDiffer.because(why));
        let record = originals::saved_on(pod);
        if record.target.as_ref() == Some(&self.target.id) && record.applied == pod.spec.sizes() && pod.is_confirmed() {
            return no_gain("it was created under this target, and only the room for it has changed since");
        }
        let replacement = self.successor(pod);
        if !pod.spec.differs_from(&replacement) && pod.is_confirmed() {
            return no_gain("a new Pod would get the same resources");
        }
        Ok(replacement)
    }

    /// A DaemonSet's Pods each need room on their own node. Other Pods are alike, so one speaks for all.
    pub(super) fn check_rollout_fit(
        &self,
        plan: &Plan<'_>,
        replacement: impl Fn(&RunningPod) -> Pod,
    ) -> Result<(), Reason> {
        let mut pods = plan.pods.iter().take(if self.constraints.is_daemon { usize::MAX } else { 1 });
        pods.try_for_each(|outlook| self.check_fit(outlook.pod, &replacement(outlook.pod), self.must_surge()))
    }

    /// With `surges`, the replacement has to fit while the Pod is still there.
    pub(super) fn check_fit(&self, pod: &RunningPod, replacement: &Pod, surges: bool) -> Result<(), Reason> {
        let wanted = replacement.footprint();
        let freed = if surges { Resources::default() } else { pod.spec.footprint() };
        let no_room = |why: String| Err(Code::ReplacementWouldNotFit.because(why));

        // A ReplicaSet does not wait for the old Pod to go. If the template fits the quota by then, that is what it gets.
        let is_hasty = !matches!(self.workload.kind(), WorkloadKind::StatefulSet | WorkloadKind::DaemonSet);
        let baseline = self.workload.baseline().footprint();
        for quota in self.constraints.quotas.iter().filter(|quota| quota.covers(replacement)) {
            let is_short = |field: &Field| {
                let counts = !is_hasty || wanted[*field] <= baseline[*field];
                let own = freed[*field].filter(|_| counts).unwrap_or_default();
                quota.headroom(*field).is_some_and(|headroom| wanted.or_zero(*field) > headroom + own)
            };
            if let Some(field) = Field::ALL.into_iter().find(is_short) {
                return no_room(format!("ResourceQuota {} has too little {field} left for a replacement", quota.name));
            }
        }

        let is_daemon = self.constraints.is_daemon;
        // snug does not know where a volume can go, only where it is.
        let is_tied = self.workload.object.has_claim_templates || self.workload.exclusive_claim().is_some();
        if !self.constraints.largest_node.is_empty() && !is_daemon {
            return Ok(());
        }
        // Admission trims a boost to the quota's headroom, but not to a node's.
        let wanted = boost::while_starting(self.workload, replacement, &self.constraints.lasting(), self.findings.now)
            .footprint();
        let has_room = |node: &Node| {
            let is_home = pod.node.as_ref() == Some(&node.name);
            let is_usable =
                if is_daemon { is_home } else { replacement.placement.allows_now(node) && (is_home || !is_tied) };
            is_usable
                && Resource::ALL.into_iter().all(|resource| {
                    let own = freed.requests[resource].filter(|_| is_home).unwrap_or_default();
                    self.workload
                        .nodes()
                        .free(node, resource)
                        .is_none_or(|free| wanted.or_zero(resource.request()) <= free + own)
                })
        };
        // A Pod with no node has nothing to lose.
        match pod.node.is_none() || self.constraints.nodes.values().any(has_room) {
            true => Ok(()),
            false => no_room("no node has room for a replacement; set largestNode if nodes are added on demand".into()),
        }
    }
}
