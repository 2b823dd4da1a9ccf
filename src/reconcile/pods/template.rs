//! `PatchImmediateRollout`: the target goes into the template, and the workload's controller does the rest.
//!
//! The originals go into the template's annotations in the same write. So they can never be missing,
//! a rollback takes them along, and Pods inherit them.

use jiff::SignedDuration;

use super::replace::{Wait, spares_every_pod};
use super::resize::{arrival, outgoing_revision};
use super::{Action, LOOK_AGAIN, Plan, PodPlan, Rollout, circuit_breaker};
use crate::api::delivery::{DisruptionKind, Repatched};
use crate::api::keys::MANAGER;
use crate::api::pod_records::Originals;
use crate::index::{OwnPod, originals};
use crate::model::pod::{Pod, Role};
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Field, Resources, describe_changes};
use crate::model::time::{doubling, earliest, later_by, stored};
use crate::model::updates::{Ownership, Strategy};
use crate::model::workload::WorkloadKind;
use crate::settings::cluster::ReconciliationMode;
use crate::sizing::in_place::{memory_in_use, tightens_memory};
use crate::sizing::{lasting_size, to_write};

const FIRST_BACK_OFF: SignedDuration = SignedDuration::from_mins(5);
const LONGEST_BACK_OFF: SignedDuration = SignedDuration::from_hours(24);

#[derive(Debug, PartialEq)]
pub struct TemplatePatch {
    pub containers: Vec<ContainerPatch>,
    /// Unset when the template goes back to its owner.
    pub record: Option<Originals>,
}

#[derive(Debug, PartialEq)]
pub struct ContainerPatch {
    pub name: String,
    pub role: Role,
    /// What changes, and what snug already owns: an apply deletes whatever it leaves out.
    pub set: Resources,
    pub remove: Vec<Field>,
}

impl<'a> Rollout<'a> {
    /// The template as it should be written, if this target goes that way.
    pub(super) fn wanted_template(&self) -> Option<Pod> {
        let written = &self.workload.object.template;
        let original = originals::of_template(self.workload.object);
        if !self.target.in_template {
            return (self.target.is_baseline() && *original != *written).then(|| original.into_owned());
        }
        let sized = lasting_size(&self.workload.representative_pod(), self.target, self.constraints);
        let baseline = self.workload.baseline();
        Some(original.with_sizes(&to_write(&original, &baseline, &baseline.with_sizes(&sized.sizes()))))
    }

    pub(super) fn outlook_under(&self, wanted: &Pod, OwnPod { pod, outgoing }: OwnPod<'a>) -> PodPlan<'a> {
        let steady = originals::steady(pod);
        let pairs = || wanted.long_running().filter_map(|then| Some((steady.container(&then.name)?, then)));
        if self.workload.object.template.sizes() != wanted.sizes() {
            let usage = self.findings.usage.as_ref().and_then(|usage| usage.get(&pod.uid));
            let state = pairs().find_map(|(now, then)| memory_in_use(now, then, usage));
            let state = state.unwrap_or_else(|| Code::Replacing.because("the template does not have the target"));
            let needs_usage = self.hold.is_none() && pairs().any(|(now, then)| tightens_memory(now, then));
            return PodPlan { needs_usage, ..PodPlan::of(pod, state) };
        }
        let differs = pairs().any(|(now, then)| {
            Field::ALL
                .into_iter()
                .any(|field| then.resources[field].is_some() && then.resources[field] != now.resources[field])
        });
        let state = match (outgoing, differs) {
            (true, _) => outgoing_revision(),
            (_, true) => Code::Deferred.because("the template has the target, and this Pod does not"),
            _ => arrival(pod),
        };
        PodPlan::of(pod, state)
    }

    pub(super) fn patch(&self, plan: &mut Plan<'_>, wanted: Pod) {
        let written = &self.workload.object.template;
        if written.sizes() == wanted.sizes() {
            plan.delivery.patched = true;
            return;
        }
        let changes = describe_changes(&written.sizes(), &wanted.sizes());
        let wait = self.begin_patch(plan, &wanted).err();
        match &wait {
            Some(wait) => plan.recheck = earliest(plan.recheck, wait.recheck),
            None => {
                plan.action = Some((Action::Patch(self.patch_for(&wanted)), Code::TemplatePatched.because(&changes)))
            }
        }
        let wait = wait.unwrap_or_else(|| Code::Replacing.because("the template is being patched").into());
        for outlook in plan.pods.iter_mut().filter(|outlook| outlook.state.code == Code::Replacing) {
            outlook.state.message.clone_from(&changes);
            wait.show(outlook);
        }
        plan.shortfall = Some(wait.reason);
    }

    fn begin_patch(&self, plan: &mut Plan<'_>, wanted: &Pod) -> Result<(), Wait> {
        let (workload, now) = (self.workload.object, self.findings.now);
        let record = originals::record_in(workload).map_err(|error| Code::Unreadable.because(error.to_string()))?;
        if let Some(hold) = self.hold {
            return Err(hold.clone().into());
        }
        let record = record.filter(|record| record.target.as_ref() == Some(&self.target.id));
        if record.as_ref().is_some_and(|record| record.applied == workload.template.sizes()) {
            let why = "the template was patched for this target, and only the room for it has changed since";
            return Err(Code::ReplacementWouldNotDiffer.because(why).into());
        }
        if plan.delivery.patched {
            self.may_patch_again(plan, wanted)?;
        }
        if !plan.pods.is_empty() && workload.updates.strategy != Strategy::OnDelete {
            let is_up = plan.pods.iter().any(|outlook| outlook.pod.ready);
            if let Some(downtime) = self.roll_downtime().filter(|_| is_up && !self.settings.allow_downtime) {
                return Err(downtime.into());
            }
            spares_every_pod(plan)?;
            self.workload_gate(plan)?;
            if is_up && (!plan.is_broken() || self.would_stop_the_last_ready_pod(plan)) {
                self.all_available(plan)?;
            }
            let sizes = self.workload.defaulted(wanted).sizes();
            let fit = self.check_rollout_fit(plan, |pod| pod.spec.with_sizes(&sizes));
            fit.map_err(|reason| Wait { reason, recheck: Some(later_by(now, LOOK_AGAIN)) })?;
            self.clear(plan, None)?;
        } else if let Some(in_use) = plan.pods.iter().find(|outlook| outlook.state.code == Code::MemoryInUse) {
            return Err(in_use.state.clone().into());
        } else if plan.delivery.pending.as_ref().is_some_and(|pending| !pending.begun) {
            return Err(circuit_breaker::refusal(&plan.delivery)
                .unwrap_or_else(|| Code::Replacing.because("the template is being patched"))
                .into());
        }
        circuit_breaker::record(plan, DisruptionKind::Patch, None, workload, now);
        if std::mem::take(&mut plan.delivery.patched) {
            let recent = plan.delivery.repatched.take().filter(|last| now < later_by(last.at.0, LONGEST_BACK_OFF * 2));
            let count = recent.map_or(1, |last| last.count.saturating_add(1));
            plan.delivery.repatched = Some(Repatched { count, at: stored(now) });
        }
        Ok(())
    }

    /// A StatefulSet may work down from its highest ordinal without looking at the lower ones.
    fn would_stop_the_last_ready_pod(&self, plan: &Plan<'_>) -> bool {
        let pods = || plan.pods.iter().map(|outlook| outlook.pod);
        let lowest = pods().min_by_key(|pod| (pod.name.len(), &pod.name));
        *self.workload.kind() == WorkloadKind::StatefulSet
            && pods().filter(|pod| pod.ready).count() == 1
            && lowest.is_some_and(|pod| !pod.ready)
    }

    /// Someone has written over the patch.
    fn may_patch_again(&self, plan: &Plan<'_>, wanted: &Pod) -> Result<(), Wait> {
        let (workload, reconciliation) = (self.workload.object, &self.workload.cluster_settings().reconciliation);
        let amount = |pod: &Pod, claim: &Ownership| pod.container(&claim.container).map(|c| c.resources[claim.field]);
        let contested =
            workload.ownership.iter().filter(|claim| amount(wanted, claim) != amount(&workload.template, claim));
        let rivals: Vec<&String> =
            contested.map(|claim| &claim.manager).filter(|&manager| manager != MANAGER).collect();
        let overwritten = |rest: String| -> Reason {
            Code::Overwritten
                .because(format!("{} changed the template back; {rest}", rivals.first().map_or("someone", |name| name)))
        };

        let gives_way = rivals.iter().any(|rival| reconciliation.conflicting_managers.contains(rival));
        if reconciliation.mode == ReconciliationMode::EventBased || !self.settings.auto_deploy || gives_way {
            return Err(overwritten("it stays so until the next target or snug apply".into()).into());
        }
        let due = plan
            .delivery
            .repatched
            .as_ref()
            .map(|last| later_by(last.at.0, doubling(FIRST_BACK_OFF, last.count).min(LONGEST_BACK_OFF)));
        match due.filter(|&due| self.findings.now < due) {
            Some(due) => {
                Err(Wait { reason: overwritten(format!("snug patches it again at {due}")), recheck: Some(due) })
            }
            None => Ok(()),
        }
    }

    fn patch_for(&self, wanted: &Pod) -> TemplatePatch {
        let workload = self.workload.object;
        let containers = workload.template.containers.iter().zip(&wanted.containers).filter_map(|(now, then)| {
            let is_ours = |field| {
                workload.ownership.contains(&Ownership { manager: MANAGER.into(), container: now.name.clone(), field })
            };
            let changes = |field: Field| now.resources[field] != then.resources[field];
            let set = Resources::from_fn(|field| then.resources[field].filter(|_| changes(field) || is_ours(field)));
            let remove: Vec<Field> =
                Field::ALL.into_iter().filter(|&field| changes(field) && set[field].is_none()).collect();
            (!set.is_empty() || !remove.is_empty()).then(|| ContainerPatch {
                name: now.name.clone(),
                role: now.role,
                set,
                remove,
            })
        });
        let (defaulted, written) = (self.workload.baseline().sizes(), originals::of_template(workload).sizes());
        let record = self.target.in_template.then(|| Originals {
            applied: wanted.sizes(),
            target: Some(self.target.id.clone()),
            written: Some(written).filter(|written| *written != defaulted),
            containers: defaulted,
            ..Originals::default()
        });
        TemplatePatch { containers: containers.collect(), record }
    }
}
