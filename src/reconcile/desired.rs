//! What the target and guard stages have decided, and what that makes of a workload's next Pod.

use jiff::Timestamp;

use super::boost::BoostRequest;
use super::derived;
use super::guard::Guarded;
use super::target::bump_ups::{self, Incidents};
use super::target::{self, Approval};
use crate::api::sizing::{Note, SizingStatus};
use crate::api::target::{Budget, Target};
use crate::index::{IndexedWorkload, permission};
use crate::model::pod::Pod;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Field;
use crate::model::workload::WorkloadKind;
use crate::settings::Resolved;
use crate::sizing::size;

pub struct DesiredState {
    pub incidents: Incidents,
    pub approval: Approval,
    pub guarded: Guarded,
    pub next_pod: NextPod,
    /// When any of this may change with time alone.
    pub recheck: Option<Timestamp>,
}

pub struct NextPod {
    /// Whether new Pods are given the target, and why.
    pub is_sized: Result<Reason, Reason>,
    /// The Pod once any startup boost has ended.
    pub pod: Pod,
    /// Unset if boosts are not enabled.
    pub boost: Option<Result<BoostedPod, Reason>>,
    /// Everything that moved the Pod away from its Recommendation, for display.
    pub notes: Vec<Note>,
}

/// The next Pod while it starts.
pub struct BoostedPod {
    pub pod: Pod,
    pub budget: Option<Budget>,
}

impl DesiredState {
    pub(super) fn new(
        workload: &IndexedWorkload<'_>,
        resolved: &Resolved<'_>,
        incidents: Incidents,
        approval: Approval,
        guarded: Guarded,
        now: Timestamp,
    ) -> Self {
        let is_sized = new_pods_are_sized(workload, resolved, &approval);
        let mut notes: Vec<Note> = resolved.layers.warnings().iter().map(Into::into).collect();
        notes.extend(workload.why_method_differs(resolved.settings.method).iter().map(Into::into));
        let recommender = workload.status().and_then(|status| status.recommender.as_deref());
        notes.extend(recommender.into_iter().flat_map(|recommender| recommender.notes.iter().cloned()));
        notes.extend(derived::notes(workload, &resolved.settings).iter().map(Into::into));
        notes.extend(guarded.reasons.iter().map(Into::into));
        let pod = steady_pod(workload, if is_sized.is_ok() { guarded.target.as_ref() } else { None }, &mut notes);
        if *workload.kind() == WorkloadKind::Group && derived::names_a_container(&pod, guarded.target.as_ref()) {
            notes.retain(|note| !Code::ContainerNotFound.is(&note.reason));
        }
        let bump_ups = &incidents.record.bump_ups;
        notes.extend(
            bump_ups::describe(workload, resolved, bump_ups, approval.target.as_ref(), now).iter().map(Into::into),
        );
        let boost =
            BoostRequest::new(workload, resolved, &pod, now).map(|request| boosted(workload, request?, &mut notes));

        // A bump-up runs out even while the target is frozen, and startup values lapse with their Recommendation.
        let mut ends: Vec<Timestamp> = bump_ups.iter().map(|bump_up| bump_up.until.0).collect();
        if boost.is_some() {
            let recommendations = workload.recommendations().into_iter();
            ends.extend(recommendations.filter_map(|one| target::expiry(workload, &resolved.settings, one)));
        }
        let recheck = ends.into_iter().filter(|&end| now < end).chain(approval.recheck).chain(guarded.recheck).min();
        Self { incidents, approval, guarded, next_pod: NextPod { is_sized, pod, boost, notes }, recheck }
    }

    /// Whether a ResourceQuota holds the target below what its Recommendation asks, or may need an increase back.
    pub fn depends_on_quota(&self, workload: &IndexedWorkload<'_>) -> bool {
        let Some(budget) = self.guarded.target.as_ref().and_then(|target| target.budget.as_ref()) else { return false };
        let original = workload.representative_pod().footprint();
        !budget.ceiling.is_empty() || Field::ALL.into_iter().any(|field| budget.per_pod[field] > original[field])
    }

    /// The part of a Sizing's status that later decisions read, for tools that have no applier to save one.
    pub fn into_status(self) -> SizingStatus {
        SizingStatus {
            pod_requests: self.next_pod.pod.footprint().requests,
            target: self.guarded.target.map(Box::new),
            guard: Some(self.guarded.record.into()),
            ..SizingStatus::default()
        }
    }
}

fn new_pods_are_sized(
    workload: &IndexedWorkload<'_>,
    resolved: &Resolved<'_>,
    approval: &Approval,
) -> Result<Reason, Reason> {
    if let Some(suspension) = permission::suspension(workload, &resolved.settings) {
        return Err(suspension);
    }
    match (&approval.target, &approval.outcome) {
        (Some(target), Err(held)) => {
            let what = if target.has_recommendation() {
                "the last target size is kept"
            } else {
                "only temporary raises apply"
            };
            Ok(held.code.because(format!("{what}: {}", held.message)))
        }
        (_, outcome) => outcome.clone(),
    }
}

/// Sizes the representative Pod. With no target, it has its template's sizes.
fn steady_pod(workload: &IndexedWorkload<'_>, target: Option<&Target>, notes: &mut Vec<Note>) -> Pod {
    let pod = workload.representative_pod();
    match (target, workload.constraints()) {
        (None, _) => pod.with_sizes(&workload.defaulted(&workload.template()).sizes()),
        (Some(_), Err(unreadable)) => {
            notes.push((&unreadable).into());
            pod
        }
        (Some(target), Ok(constraints)) => {
            let sized = size(&pod, target, &constraints.lasting(), None);
            notes.extend(target.adjustments.iter().cloned().chain(sized.reasons.iter().map(Into::into)));
            sized.pod.unwrap_or(pod)
        }
    }
}

fn boosted(
    workload: &IndexedWorkload<'_>,
    mut request: BoostRequest<'_>,
    notes: &mut Vec<Note>,
) -> Result<BoostedPod, Reason> {
    let budget = request.budget();
    let pod = request.grant(budget.clone(), &workload.constraints()?.lasting(), None)?;
    notes.extend(request.reasons.iter().map(Into::into));
    Ok(BoostedPod { pod, budget })
}
