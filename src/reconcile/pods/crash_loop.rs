//! Evicts a Pod that is down at the wrong size. It waits for no rollout and no other replica, since it may be what they wait for.
//!
//! A resize cannot cure one that crash-loops on OOM: while its container is down, the Pod's own cgroup
//! keeps the old limit, whatever its status says.

use super::circuit_breaker::{self, PATIENCE};
use super::replace::{IN_TURN, Wait, protection};
use super::{Action, LOOK_AGAIN, Plan, Rollout};
use crate::api::delivery::{DisruptionKind, PodRef};
use crate::index::originals::{enforced, raises_memory_limit};
use crate::model::pod::Pod;
use crate::model::reason::Code;
use crate::model::running::RunningPod;
use crate::model::time::{earliest, later_by};
use crate::model::updates::AllowedOperations;
use crate::model::workload::WorkloadKind;
use crate::settings::Method;

impl Rollout<'_> {
    pub(super) fn rescue(&self, plan: &mut Plan<'_>, wanted_template: Option<&Pod>) {
        let may_evict =
            !self.workload.kind().is_batch() && self.workload.allowed_operations() >= AllowedOperations::Rescue;
        if self.hold.is_some() || self.settings.method == Method::Deferred || !may_evict {
            return;
        }
        let is_broken = plan.is_broken();
        for index in 0..plan.pods.len() {
            let outlook = &mut plan.pods[index];
            let (successor, is_due) = match wanted_template {
                _ if outlook.pod.ready || outlook.step.is_some() => continue,
                None if outlook.state.code != Code::OutgoingRevision => {
                    let cannot_resize =
                        outlook.state.code == Code::ContainerNotRunning && self.falls_back(Code::ResizeFailed);
                    (self.successor(outlook.pod), cannot_resize || self.is_candidate(outlook))
                }
                // Of the controllers that roll a patch out, only this one waits for the broken Pod to be ready first.
                Some(wanted)
                    if *self.workload.kind() == WorkloadKind::StatefulSet
                        && *wanted == self.workload.object.template =>
                {
                    (
                        outlook.pod.spec.with_sizes(&self.workload.defaulted(wanted).sizes()),
                        self.target.in_template && is_broken,
                    )
                }
                _ => continue,
            };
            let (pod, is_due) = (outlook.pod, is_due && successor.sizes() != enforced(outlook.pod));
            let written_off = later_by(pod.since.unwrap_or(self.findings.now), PATIENCE);
            let cause = match starved(pod, &successor) {
                Some(name) => format!(
                    "container {name} keeps being OOM-killed at its old limit, which only a new Pod leaves behind"
                ),
                None if is_due && (written_off <= self.findings.now || (is_broken && pod.restarts() > 0)) => {
                    "it is off target, and does not become ready".into()
                }
                None => {
                    outlook.recheck = earliest(outlook.recheck, is_due.then_some(written_off));
                    continue;
                }
            };
            (outlook.state, outlook.next, outlook.is_rescue) =
                (Code::CrashLooping.because(cause), "it is being evicted".into(), true);
            if let Err(wait) = self.evict_down(plan, index, &successor) {
                wait.show(&mut plan.pods[index]);
            }
        }
    }

    fn evict_down(&self, plan: &mut Plan<'_>, index: usize, successor: &Pod) -> Result<(), Wait> {
        let (pod, workload, now) = (plan.pods[index].pod, self.workload.object, self.findings.now);
        protection([pod])?;
        if plan.delivery.rescues > self.workload.replicas().max(1) {
            plan.delivery.breaker = Some("Pods that were down came back no better".into());
        }
        self.brakes(plan)?;
        if plan.question.is_some() || plan.delivery.pending.as_ref().is_some_and(|pending| !pending.begun) {
            return Err(Code::Replacing.because(IN_TURN).into());
        }
        self.settled(plan)?;
        self.check_fit(pod, successor, false)
            .map_err(|reason| Wait { reason, recheck: Some(later_by(now, LOOK_AGAIN)) })?;

        let victim = PodRef::from_pod(pod);
        self.clear(plan, Some(&victim))?;
        circuit_breaker::record(plan, DisruptionKind::Rescue, Some(victim.clone()), workload, now);
        plan.delivery.rescues += 1;
        plan.action = Some((
            Action::Evict(victim),
            Code::Evicted.because(format!("Pod {}: {}", pod.name, plan.pods[index].state)),
        ));
        Ok(())
    }
}

/// A container that is down by OOM, not for the first time, and would have a higher limit in the successor.
fn starved<'a>(pod: &'a RunningPod, successor: &Pod) -> Option<&'a String> {
    let has = enforced(pod);
    let mut down =
        pod.statuses.iter().filter(|status| status.is_down_by_oom && status.restarts > 0).map(|status| &status.name);
    down.find(|&name| {
        has.get(name)
            .zip(successor.container(name))
            .is_some_and(|(has, then)| raises_memory_limit(has, &then.resources))
    })
}
