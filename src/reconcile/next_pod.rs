//! What a workload's next Pod will be.

use jiff::Timestamp;

use super::boost::Wish;
use super::guard::{self, Guarded};
use super::target::bump_ups::{self, Observation};
use super::target::{self, Approval};
use crate::api::sizing::Note;
use crate::api::target::Budget;
use crate::index::{IndexedWorkload, permission};
use crate::model::pod::Pod;
use crate::model::reason::{Code, Reason};
use crate::model::time::earliest;
use crate::settings::Resolved;
use crate::sizing::size;

pub struct DesiredState {
    pub approval: Approval,
    pub guarded: Guarded,
    /// Whether new Pods are given the target.
    pub standing: Result<Reason, Reason>,
    pub pod: Pod,
    pub reasons: Vec<Note>,
    pub incidents: Observation,
    /// Unset if boosts are not enabled.
    pub boost: Option<Result<Startup, Reason>>,
}

/// The next Pod while it starts.
pub struct Startup {
    pub pod: Pod,
    pub budget: Option<Budget>,
}

pub fn forecast(workload: &IndexedWorkload<'_>, resolved: &Resolved<'_>, now: Timestamp) -> DesiredState {
    let incidents = bump_ups::observe(workload, resolved, now);
    let mut approval = target::approve(workload, resolved, &incidents.record.bump_ups, now);
    let guarded = guard::evaluate(workload, resolved, approval.target.as_ref(), now);
    let standing = match (permission::suspension(workload, &resolved.settings), &approval.target, &approval.outcome) {
        (Some(reason), ..) => Err(reason),
        (_, Some(target), Err(reason)) if !target.has_recommendation() => {
            Ok(reason.code.because(format!("only bump-ups apply: {}", reason.message)))
        }
        (_, Some(_), Err(reason)) => Ok(reason.code.because(format!("the last target is kept: {}", reason.message))),
        (.., outcome) => outcome.clone(),
    };
    // `snug apply` must not say that a Recommendation is in force when its decrease is not even being tried.
    if let Some(hold) = guarded.reasons.iter().find(|reason| reason.code == Code::AwaitingReleaseUsage) {
        approval.outcome = approval.outcome.and(Err(hold.clone()));
    }
    let mut pod = workload.representative_pod();
    let mut reasons: Vec<Note> = resolved.layers.warnings().iter().map(Into::into).collect();
    reasons.extend(workload.limit_on(resolved.settings.method).iter().map(Into::into));
    reasons.extend(guarded.reasons.iter().map(Into::into));
    match (guarded.target.as_ref().filter(|_| standing.is_ok()), workload.constraints()) {
        (None, _) => pod = pod.with_sizes(&workload.defaulted(&workload.template()).sizes()),
        (Some(_), Err(doubt)) => reasons.push((&doubt).into()),
        (Some(target), Ok(constraints)) => {
            let sized = size(&pod, target, &constraints.lasting(), None);
            pod = sized.pod.unwrap_or(pod);
            reasons.extend(target.adjustments.iter().cloned().chain(sized.reasons.iter().map(Into::into)));
        }
    }
    let bump_ups = bump_ups::describe(workload, resolved, &incidents.record.bump_ups, approval.target.as_ref(), now);
    reasons.extend(bump_ups.iter().map(Into::into));

    let boost = Wish::of(workload, resolved, &pod, now).map(|wish| {
        let mut wish = wish?;
        let budget = wish.budget();
        let pod = wish.grant(budget.clone(), &workload.constraints()?.lasting(), None)?;
        reasons.extend(wish.reasons.iter().map(Into::into));
        Ok(Startup { pod, budget })
    });
    // Startup values lapse with their Recommendation.
    let expiries = workload
        .recommendations()
        .into_iter()
        .filter_map(|recommendation| target::expiry(workload, &resolved.settings, recommendation));
    approval.recheck = earliest(approval.recheck, expiries.filter(|&expiry| boost.is_some() && now < expiry).min());
    // A bump-up runs out even while the target is frozen.
    let ends = incidents.record.bump_ups.iter().map(|bump_up| bump_up.until.0).filter(|&end| now < end);
    approval.recheck = earliest(earliest(approval.recheck, ends.min()), guarded.recheck);
    DesiredState { approval, guarded, standing, pod, reasons, incidents, boost }
}
