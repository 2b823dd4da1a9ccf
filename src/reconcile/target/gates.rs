//! The gates that a Recommendation must pass to be approved unasked. `snug apply` passes them all.
//!
//! A new gate is a function here, called from [`any_change`] or [`new_recommendation`].

use jiff::Timestamp;

use super::derive::Derivation;
use super::goal;
use crate::index::{IndexedWorkload, Recommendation};
use crate::model::reason::{Code, Reason};
use crate::model::resources::{ByResource, Field, Sizes};
use crate::model::time::later_by;
use crate::model::workload::WorkloadKind;
use crate::recommend::learning::LEARNING_RUNS;
use crate::settings::Settings;

/// Why a Recommendation is not approved.
pub struct Held {
    pub reason: Reason,
    /// When time alone lifts the hold.
    pub until: Option<Timestamp>,
}

impl From<Reason> for Held {
    fn from(reason: Reason) -> Self {
        Self { reason, until: None }
    }
}

/// The gates for a new Recommendation, and for each further step toward one that is approved.
pub fn any_change(derivation: &Derivation<'_>, recommendation: &Recommendation) -> Result<(), Held> {
    learning_period(derivation, recommendation)?;
    Ok(validity(derivation.workload, derivation.settings, recommendation, derivation.now)?)
}

/// The further gates for a new Recommendation. Its later steps skip them, so that thresholds cannot strand those.
pub fn new_recommendation(
    derivation: &Derivation<'_>,
    recommendation: &Recommendation,
    sizes: &Sizes,
) -> Result<(), Held> {
    thresholds(derivation, recommendation, sizes)?;
    schedule(derivation, recommendation)
}

fn learning_period(derivation: &Derivation<'_>, recommendation: &Recommendation) -> Result<(), Held> {
    let Derivation { workload, settings, now, .. } = *derivation;
    if !recommendation.is_own || !workload.cluster_settings().waits_for_learning {
        return Ok(());
    }
    let name = &recommendation.origin.name;
    if *workload.kind() == WorkloadKind::Group {
        let runs = recommendation.runs.unwrap_or(0);
        let message = format!(
            "Recommendation {name} rests on {runs} of {LEARNING_RUNS} runs that \
                 snug waits for; snug apply applies it now"
        );
        return if runs >= LEARNING_RUNS { Ok(()) } else { Err(Code::LearningPeriod.because(message).into()) };
    }
    let began = recommendation.observed_from.or(workload.object.created).unwrap_or(now);
    let ends = later_by(began, settings.learning_period);
    // Where a Recommendation states its span of usage, that has to cover the period, which only a newer one can do.
    let (reached, until) = match recommendation.observed_from {
        Some(_) => (recommendation.made.unwrap_or(now), None),
        None => (now, Some(ends)),
    };
    if reached >= ends {
        return Ok(());
    }
    let awaited = if now < ends {
        format!("until {ends}")
    } else {
        format!("until its Pods have run again, since their usage spans less than {:#}", settings.learning_period)
    };
    let message = format!(
        "snug is learning what the workload uses, so Recommendation {name} is \
         preliminary {awaited}; snug apply applies it now"
    );
    Err(Held { reason: Code::LearningPeriod.because(message), until })
}

pub fn validity(
    workload: &IndexedWorkload<'_>,
    settings: &Settings,
    recommendation: &Recommendation,
    now: Timestamp,
) -> Result<(), Reason> {
    let name = &recommendation.origin.name;
    match expiry(workload, settings, recommendation).filter(|&expiry| expiry <= now) {
        Some(expiry) => Err(Code::Expired.because(format!("Recommendation {name} expired at {expiry}; update it"))),
        None => Ok(()),
    }
}

/// A validity period counts only if it exceeds the schedule's, or a Recommendation would expire before its tick.
pub fn expiry(
    workload: &IndexedWorkload<'_>,
    settings: &Settings,
    recommendation: &Recommendation,
) -> Option<Timestamp> {
    let (made, validity) = recommendation.made.zip(settings.validity_period)?;
    workload.ticks(settings).period(made).is_none_or(|period| validity > period).then(|| later_by(made, validity))
}

fn thresholds(derivation: &Derivation<'_>, recommendation: &Recommendation, sizes: &Sizes) -> Result<(), Held> {
    let Derivation { workload, settings, last, .. } = *derivation;
    let thresholds = settings.thresholds;
    if thresholds == ByResource::default() {
        return Ok(());
    }
    let present = derivation.present(true);
    let moves_a_resource = goal::find(workload, settings, sizes, last).containers.iter().any(|(name, wanted)| {
        let present = present.get(name).copied().unwrap_or_default();
        let mut fields = Field::ALL.into_iter().filter(|&field| wanted[field].is_some());
        fields.any(|field| thresholds[field.1].is_exceeded(present[field], wanted[field]))
    });
    let moves_a_heap = recommendation.heaps.iter().any(|(name, heap)| {
        let present = last.and_then(|last| last.jvm.recommended.get(name));
        thresholds.memory.is_exceeded(present.map(|heap| heap.xmx), Some(heap.xmx))
    });
    if moves_a_resource || moves_a_heap {
        return Ok(());
    }
    let message = format!(
        "Recommendation {} changes no resource by more than auto-deploy.thresholds; snug apply applies it now",
        recommendation.origin.name
    );
    Err(Code::BelowThreshold.because(message).into())
}

/// Holds snug's own Recommendations until a tick of the schedule. A user's is taken up at once.
fn schedule(derivation: &Derivation<'_>, recommendation: &Recommendation) -> Result<(), Held> {
    let tick = derivation.next_tick(derivation.last);
    if !recommendation.is_own || tick.is_some_and(|tick| tick <= derivation.now) {
        return Ok(());
    }
    let when = tick.map_or("only by snug apply, as the schedule is @never".into(), |tick| {
        format!("at {tick}, when the schedule next allows a change")
    });
    let message = format!("Recommendation {} is considered {when}", recommendation.origin.name);
    Err(Held { reason: Code::AwaitingSchedule.because(message), until: tick })
}
