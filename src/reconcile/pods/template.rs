//! `PatchImmediateRollout`: the target goes into the template, and the workload's controller does the rest.
//!
//! The originals go into the template's annotations in the same write. So they can never be missing, a rollback takes
//! them along, and Pods inherit them.

use super::context::Context;
use super::plan::{Action, ContainerPatch, PlannedDisruption, PodPlan, PodsPlan, TemplatePatch, Wait};
use super::resize::state_at_right_spec;
use super::state::{Blocker, PodState, Shortfall};
use super::{circuit_breaker, gates, proof, relief};
use crate::api::delivery::DisruptionKind;
use crate::api::keys::MANAGER;
use crate::api::pod_records::Originals;
use crate::index::{OwnPod, originals};
use crate::model::pod::Pod;
use crate::model::resources::{Field, Resources, describe_changes};
use crate::model::time::{earliest, later_by};
use crate::model::updates::{Ownership, Strategy};
use crate::model::workload::WorkloadKind;
use crate::reconcile::backoff::{self, NextTry, TEMPLATE};
use crate::reconcile::inputs::{InputRequest, PrecheckFailure};
use crate::settings::cluster::ReconciliationMode;
use crate::sizing::in_place::{memory_in_use, tightens_memory};
use crate::sizing::{lasting_size, to_write};

/// The template as it should be written, if the target is delivered through it or an earlier patch has to be undone.
pub fn wanted(context: &Context<'_>) -> Option<Pod> {
    let Context { workload, target, constraints, .. } = context;
    if workload.reference().is_derived() {
        return None;
    }
    let original = originals::of_template(workload.object);
    if !target.in_template {
        return (target.is_baseline() && *original != workload.object.template).then(|| original.into_owned());
    }
    let sized = lasting_size(&workload.representative_pod(), target, constraints);
    let baseline = workload.baseline();
    Some(original.with_sizes(&to_write(&original, &baseline, &baseline.with_sizes(&sized.sizes()))))
}

/// Finds the state of a Pod that gets its size from the template.
pub fn plan_pod<'a>(context: &Context<'_>, wanted: &Pod, OwnPod { pod, outgoing }: OwnPod<'a>) -> PodPlan<'a> {
    let steady = originals::steady(pod);
    let pairs = || wanted.long_running().filter_map(|then| Some((steady.container(&then.name)?, then)));
    if context.workload.object.template.sizes() != wanted.sizes() {
        let state = match pairs().find_map(|(now, then)| memory_in_use(now, then, context.usage_of(pod))) {
            Some(in_use) => PodState::Obstructed(in_use),
            None => PodState::NeedsReplacement(changes(context, wanted)),
        };
        let needs_usage = context.hold.is_none() && pairs().any(|(now, then)| tightens_memory(now, then));
        return PodPlan { needs_usage, ..PodPlan::new(pod, state) };
    }
    let differs = pairs().any(|(now, then)| {
        let mut written = Field::ALL.into_iter().filter(|&field| then.resources[field].is_some());
        written.any(|field| then.resources[field] != now.resources[field])
    });
    let state = match (outgoing, differs) {
        (true, _) => PodState::Outgoing,
        (false, true) => PodState::BehindTemplate,
        (false, false) => state_at_right_spec(pod),
    };
    PodPlan::new(pod, state)
}

/// Patches the template if it lacks the target and every gate allows.
pub fn patch(context: &Context<'_>, plan: &mut PodsPlan<'_>, wanted: &Pod) -> Result<(), InputRequest> {
    let workload = context.workload.object;
    if workload.template.sizes() == wanted.sizes() {
        plan.delivery.patched = true;
        return Ok(());
    }
    let replaces_pods = !plan.pods.is_empty() && workload.updates.strategy != Strategy::OnDelete;
    let outcome = match check_template(context, plan, wanted) {
        Err(wait) => Err(wait),
        Ok(()) if !replaces_pods => check_quiet_patch(context, plan),
        Ok(()) => match check_rollout(context, plan, wanted) {
            // The webhook has no part in a patched template's Pods.
            Ok(()) => gates::precheck(context, plan, None)?.or_else(|wait| match wait.blocker {
                Blocker::Precheck(PrecheckFailure::WebhookUnreachable(_)) if is_rescue(context, plan) => {
                    plan.disrupts = true;
                    Ok(())
                }
                _ => Err(wait),
            }),
            Err(wait) => Err(wait),
        },
    };
    let wait = outcome.err().unwrap_or_else(|| {
        begin(context, plan, wanted);
        Blocker::PatchUnderWay.into()
    });
    plan.recheck = earliest(plan.recheck, wait.recheck);
    for pod in plan.pods.iter_mut().filter(|pod| matches!(pod.state, PodState::NeedsReplacement(_))) {
        pod.block(wait.clone());
    }
    plan.shortfall = Some(Shortfall::TemplateNotPatched(wait.blocker));
    Ok(())
}

fn changes(context: &Context<'_>, wanted: &Pod) -> String {
    describe_changes(&context.workload.object.template.sizes(), &wanted.sizes())
}

/// Checks that snug may write to the template at all.
fn check_template(context: &Context<'_>, plan: &PodsPlan<'_>, wanted: &Pod) -> Result<(), Wait> {
    let workload = context.workload.object;
    let record = originals::record_in(workload).map_err(|error| Blocker::Unreadable(error.to_string()))?;
    if relief::is_owed_to_template(context) {
        return if plan.delivery.patched { check_repatches(context, plan, wanted) } else { Ok(()) };
    }
    if let Some(hold) = context.hold {
        return Err(Blocker::Held(hold.clone()).into());
    }
    if record.is_some_and(|record| {
        record.target.as_ref() == Some(&context.target.id) && record.applied == workload.template.sizes()
    }) {
        let why = "the template was patched for this target size, and only the room \
             in quotas or on nodes has changed since";
        return Err(Blocker::WouldNotDiffer(why).into());
    }
    if plan.delivery.patched { may_patch_again(context, plan, wanted) } else { Ok(()) }
}

/// Checks a patch that replaces no Pod, and so is no disruption.
fn check_quiet_patch(context: &Context<'_>, plan: &PodsPlan<'_>) -> Result<(), Wait> {
    gates::memory_fits_every_pod(plan)?;
    check_earlier_patches(context, plan)
}

/// Checks what holds back even a patch that need not wait its turn.
fn check_earlier_patches(context: &Context<'_>, plan: &PodsPlan<'_>) -> Result<(), Wait> {
    gates::no_setback(context, plan)?;
    if plan.has_unseen_disruption() {
        return Err(Blocker::PatchUnderWay.into());
    }
    gates::no_repetition(context, plan)
}

/// Checks a patch that starts a rollout.
fn check_rollout(context: &Context<'_>, plan: &PodsPlan<'_>, wanted: &Pod) -> Result<(), Wait> {
    let is_up = plan.running_pods().any(|pod| pod.ready);
    let is_broken = plan.may_be_broken_by_size() || is_rescue(context, plan);
    if is_up && !context.settings.allow_downtime {
        gates::rollout_keeps_a_pod(context)?;
    }
    if !is_rescue(context, plan) {
        gates::every_pod_may_stop(plan, context.now())?;
        gates::routine_disruption(context, plan, is_broken)?;
    } else {
        check_earlier_patches(context, plan)?;
        if !is_up || context.must_surge() {
            // The rollout can trade no ready Pod for one that does not fit.
            return Ok(());
        }
    }
    if is_up && (!is_broken || would_stop_the_last_ready_pod(context, plan)) {
        gates::all_replicas_available(context, plan)?;
    }
    let sizes = context.workload.defaulted(wanted).sizes();
    let fit = proof::rollout_would_fit(context, plan, |pod| pod.spec.with_sizes(&sizes));
    fit.map_err(|no_room| no_room.until(later_by(context.now(), proof::ROOM_RECHECK_INTERVAL)))
}

/// Whether the patch takes the template off a size that has done harm, while some Pod is down.
fn is_rescue(context: &Context<'_>, plan: &PodsPlan<'_>) -> bool {
    let ready = plan.running_pods().filter(|pod| pod.ready).count();
    ready < plan.pods.len().max(context.workload.replicas() as usize) && relief::is_owed_to_template(context)
}

/// A StatefulSet may work down from its highest ordinal without looking at the lower ones.
fn would_stop_the_last_ready_pod(context: &Context<'_>, plan: &PodsPlan<'_>) -> bool {
    let lowest = plan.running_pods().min_by_key(|pod| (pod.name.len(), &pod.name));
    *context.workload.kind() == WorkloadKind::StatefulSet
        && plan.running_pods().filter(|pod| pod.ready).count() == 1
        && lowest.is_some_and(|pod| !pod.ready)
}

/// Checks whether to patch a template again after someone has written over the patch.
fn may_patch_again(context: &Context<'_>, plan: &PodsPlan<'_>, wanted: &Pod) -> Result<(), Wait> {
    let reconciliation = &context.workload.cluster_settings().reconciliation;
    let gives_way = overwriters(context, wanted).any(|manager| reconciliation.conflicting_managers.contains(manager));
    if reconciliation.mode == ReconciliationMode::EventBased || !context.settings.auto_deploy || gives_way {
        return Err(overwritten(
            context,
            wanted,
            "snug leaves that until the target size changes or you run snug apply",
        )
        .into());
    }
    check_repatches(context, plan, wanted)
}

fn check_repatches(context: &Context<'_>, plan: &PodsPlan<'_>, wanted: &Pod) -> Result<(), Wait> {
    match TEMPLATE.next_try(plan.delivery.repatched.as_ref(), &context.workload.object.identity.uid, context.now()) {
        NextTry::Now => Ok(()),
        NextTry::At(due) => Err(overwritten(context, wanted, &format!("snug patches it again at {due}")).until(due)),
        NextTry::GivenUp => Err(overwritten(context, wanted, "snug has given up until you run snug apply").into()),
    }
}

/// Lists the field managers of the amounts in which the template differs from what it should be.
fn overwriters<'a>(context: &Context<'a>, wanted: &Pod) -> impl Iterator<Item = &'a String> {
    let workload = context.workload.object;
    let amount = |pod: &Pod, claim: &Ownership| pod.container(&claim.container).map(|c| c.resources[claim.field]);
    let contested =
        workload.ownership.iter().filter(move |claim| amount(wanted, claim) != amount(&workload.template, claim));
    contested.map(|claim| &claim.manager).filter(|&manager| manager != MANAGER)
}

fn overwritten(context: &Context<'_>, wanted: &Pod, next: &str) -> Blocker {
    let manager = overwriters(context, wanted).next().map_or("someone", |name| name);
    Blocker::Overwritten(format!("{manager} changed the template back; {next}"))
}

fn begin(context: &Context<'_>, plan: &mut PodsPlan<'_>, wanted: &Pod) {
    let now = context.now();
    circuit_breaker::record(plan, DisruptionKind::Patch, None, context.workload.object, now);
    if std::mem::take(&mut plan.delivery.patched) {
        plan.delivery.repatched = Some(backoff::tried(plan.delivery.repatched.as_ref(), "", now));
    }
    let cause = PodState::NeedsReplacement(changes(context, wanted));
    plan.disruption =
        Some(PlannedDisruption { action: Action::Patch(patch_for(context, wanted).into()), pod: None, cause });
}

fn patch_for(context: &Context<'_>, wanted: &Pod) -> TemplatePatch {
    let workload = context.workload.object;
    let containers = workload.template.containers.iter().zip(&wanted.containers).filter_map(|(now, then)| {
        let is_ours = |field| {
            workload.ownership.contains(&Ownership { manager: MANAGER.into(), container: now.name.clone(), field })
        };
        let changes = |field: Field| now.resources[field] != then.resources[field];
        let set =
            Resources::from_fn(|field| if changes(field) || is_ours(field) { then.resources[field] } else { None });
        let remove: Vec<Field> =
            Field::ALL.into_iter().filter(|&field| changes(field) && set[field].is_none()).collect();
        if set.is_empty() && remove.is_empty() {
            return None;
        }
        Some(ContainerPatch { name: now.name.clone(), role: now.role, set, remove })
    });
    let defaulted = context.workload.baseline().sizes();
    let written = originals::of_template(workload).sizes();
    let record = context.target.in_template.then(|| Originals {
        applied: wanted.sizes(),
        target: Some(context.target.id.clone()),
        written: (written != defaulted).then_some(written),
        containers: defaulted,
        ..Originals::default()
    });
    TemplatePatch { containers: containers.collect(), record }
}
