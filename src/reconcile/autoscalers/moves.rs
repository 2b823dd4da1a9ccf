//! Keeps each scaler's targets in step with the requests that its Pods have at this moment.
//!
//! An HPA divides all usage by all requests. So target × what Pods have = original target × what they arrived with,
//! which holds through a rollout with Pods of both sizes, and needs no memory of how they came to differ.

use jiff::{SignedDuration, Timestamp};

use super::{MAX_MOVES, moves_so_far, originals, preserves, range, record};
use crate::api::pod_records::PodRecord;
use crate::api::scale_point::{MovedTarget, OriginalTargets, ScalerMoves};
use crate::index::IndexedWorkload;
use crate::index::originals::as_created;
use crate::model::pod::Pod;
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Sizes;
use crate::model::scaler::{Scaler, UtilizationMetric};
use crate::model::time::{later_by, stored};
use crate::reconcile::pods::{Plan, PodPlan, Step};
use crate::settings::Settings;

/// Reverts that are further apart are no fight.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(24);
/// A move that has not shown by then was refused.
const TRACE: SignedDuration = SignedDuration::from_secs(30);

/// A workload whose new Pods get a target.
pub struct Following<'a> {
    pub workload: &'a IndexedWorkload<'a>,
    pub settings: &'a Settings,
    pub next_pod: &'a Pod,
    pub plan: Option<&'a Plan<'a>>,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Moves {
    pub edits: Vec<ScalerEdit>,
    pub counts: Vec<ScalerMoves>,
    /// Unset while every target is its owner's, and rightly so.
    pub outcome: Option<Result<Reason, Reason>>,
}

#[derive(Debug, PartialEq)]
pub struct ScalerEdit {
    /// As it should be.
    pub scaler: Scaler,
    /// Unset if only the record changes.
    pub news: Option<Reason>,
}

/// With nothing to follow, every target goes back.
pub fn moves(scalers: &[&Scaler], following: Option<&Following<'_>>) -> Moves {
    let (mut moves, mut moved) = (Moves::default(), Vec::new());
    // A record from a later release is left as it is.
    for &scaler in scalers.iter().filter(|scaler| record(scaler).is_ok()) {
        let from = originals(scaler);
        let mut to = following.and_then(|following| following.targets(scaler, &from)).unwrap_or_else(|| from.clone());
        let count = following.and_then(|following| following.count(scaler, &from, &to));
        if count.as_ref().is_some_and(|count| count.count > MAX_MOVES) {
            to.clone_from(&from);
            moves.outcome = Some(Err(Code::HPATargetReverted.because(format!(
                "the target of {scaler} was put back or refused {MAX_MOVES} times, so snug has stopped moving it and \
                 sizing what it counts; have whatever writes it ignore that field, then run snug apply"
            ))));
        }
        moved.extend(describe(scaler, &from, &to));
        moves.counts.extend(count);
        moves.edits.extend(edit(scaler, &from, &to));
    }
    let moved = (!moved.is_empty()).then(|| Ok(Code::HPATargetMoved.because(moved.join("; "))));
    Moves { outcome: moves.outcome.or(moved), ..moves }
}

/// The moves that keep each scale point once every Pod has these sizes, in words.
pub fn moves_needed(workload: &IndexedWorkload<'_>, settings: &Settings, sizes: &Sizes) -> Vec<String> {
    let asked = workload.representative_pod();
    let pods = [Journey { has: vec![asked.with_sizes(sizes)], asked }];
    let scalers = workload.scalers().into_iter().filter(|_| preserves(settings) && !settings.hpa.ignore);
    let each = scalers.filter_map(|scaler| {
        let from = originals(scaler);
        describe(scaler, &from, &targets_for(scaler, &from, &pods, settings))
    });
    each.collect()
}

/// KEDA passes a target on in its own time. Until its HPA has it, a cut would add replicas.
pub fn await_keda(workload: &IndexedWorkload<'_>, scalers: &[&Scaler], edits: &[ScalerEdit], plan: &mut Plan<'_>) {
    let Some(hpa) = workload.keda_hpa() else { return };
    let meant =
        edits.iter().map(|edit| &edit.scaler).chain(scalers.iter().copied()).filter(|scaler| scaler.record.is_some());
    let is_behind = |has: &&UtilizationMetric| {
        let mut meant = meant.clone().flat_map(|scaler| &scaler.metrics);
        meant.any(|meant| {
            (meant.resource, &meant.container) == (has.resource, &has.container) && meant.percent > has.percent
        })
    };
    for metric in hpa.metrics.iter().filter(is_behind) {
        for outlook in &mut plan.pods {
            if let Some(Step::Resize { attempt, .. }) = &outlook.step
                && metric.request(&outlook.pod.spec.with_sizes(&attempt.to)) < metric.request(&outlook.pod.spec)
            {
                let why = format!("KEDA has not passed the new target on to {hpa}; check that KEDA is running");
                *outlook = PodPlan::of(outlook.pod, Code::HPATargetPending.because(why));
            }
        }
    }
}

impl Following<'_> {
    /// A target that has been moved follows its Pods until they are back, even if the setting has gone.
    fn targets(&self, scaler: &Scaler, originals: &[u32]) -> Option<Vec<u32>> {
        let is_moved = scaler.metrics.iter().zip(originals).any(|(metric, &original)| metric.percent != original);
        let may_move = (preserves(self.settings) && scaler.owner.is_none()) || is_moved;
        let pods = (may_move && !self.settings.hpa.ignore).then(|| self.pods())?;
        Some(targets_for(scaler, originals, &pods, self.settings))
    }

    /// Those that the HPA goes by, or failing those the next one.
    fn pods(&self) -> Vec<Journey> {
        let mut pods: Vec<_> =
            self.workload.pods().into_iter().map(|own| own.pod).filter(|pod| !pod.terminating).collect();
        if pods.is_empty() {
            return vec![Journey { asked: self.workload.representative_pod(), has: vec![self.next_pod.clone()] }];
        }
        if pods.iter().any(|pod| pod.ready) {
            pods.retain(|pod| pod.ready);
        }
        let resizes: Vec<_> = self
            .plan
            .iter()
            .flat_map(|plan| &plan.pods)
            .filter_map(|outlook| match &outlook.step {
                Some(Step::Resize { attempt, .. }) => Some((&outlook.pod.uid, &attempt.to)),
                _ => None,
            })
            .collect();
        let each = pods.into_iter().map(|pod| {
            let soon = resizes.iter().filter(|(uid, _)| **uid == pod.uid).map(|(_, to)| pod.spec.with_sizes(to));
            Journey { asked: as_created(pod, self.workload.object), has: soon.chain([pod.spec.clone()]).collect() }
        });
        each.collect()
    }

    fn count(&self, scaler: &Scaler, from: &[u32], to: &[u32]) -> Option<ScalerMoves> {
        let last =
            moves_so_far(self.workload, scaler).filter(|_| preserves(self.settings) && !self.settings.hpa.ignore);
        let is_fresh =
            scaler.metrics.iter().zip(from).zip(to).any(|((metric, from), to)| metric.percent == *from && to != from);
        let is_same_move = |last: &ScalerMoves| {
            !is_fresh || (last.resource_version == scaler.resource_version && self.now < later_by(last.at.0, TRACE))
        };
        match last {
            Some(last) if last.count > MAX_MOVES || (to != from && is_same_move(last)) => Some(last.clone()),
            _ => is_fresh.then(|| ScalerMoves {
                scaler: scaler.to_string(),
                from: from.into(),
                count: last.filter(|last| self.now < later_by(last.at.0, FORGOTTEN_AFTER)).map_or(0, |last| last.count)
                    + 1,
                at: stored(self.now),
                resource_version: scaler.resource_version.clone(),
            }),
        }
    }
}

/// One Pod as it arrived, and as it is or is about to be.
struct Journey {
    asked: Pod,
    has: Vec<Pod>,
}

fn targets_for(scaler: &Scaler, originals: &[u32], pods: &[Journey], settings: &Settings) -> Vec<u32> {
    let each = scaler.metrics.iter().zip(originals).map(|(metric, &original)| {
        let range = range(settings, metric.resource, original);
        target_for(metric, original, pods).map_or(original, |target| target.clamp(*range.start(), *range.end()))
    });
    each.collect()
}

/// The lower request counts, so a target rises before a cut and falls after a raise. An HPA acts at once on a target
/// that is too low, and waits minutes on one that is too high.
fn target_for(metric: &UtilizationMetric, original: u32, pods: &[Journey]) -> Option<u32> {
    let each = pods.iter().filter_map(|pod| {
        Some((metric.request(&pod.asked)?, pod.has.iter().filter_map(|pod| metric.request(pod)).min()?))
    });
    let (asked, has) = each.fold((Quantity::ZERO, Quantity::ZERO), |sums, pod| (sums.0 + pod.0, sums.1 + pod.1));
    (has > Quantity::ZERO).then(|| (f64::from(original) * asked.as_f64() / has.as_f64()).round() as u32)
}

fn edit(before: &Scaler, from: &[u32], to: &[u32]) -> Option<ScalerEdit> {
    let (mut scaler, mut targets) = (before.clone(), Vec::new());
    for ((metric, &original), &applied) in scaler.metrics.iter_mut().zip(from).zip(to) {
        metric.percent = applied;
        let moved = MovedTarget { resource: metric.resource, container: metric.container.clone(), original, applied };
        targets.extend((applied != original).then_some(moved));
    }
    scaler.record = (!targets.is_empty()).then(|| OriginalTargets { targets }.encode());
    let code = if scaler.record.is_some() { Code::HPATargetMoved } else { Code::HPATargetRestored };
    let present: Vec<u32> = before.metrics.iter().map(|metric| metric.percent).collect();
    let news = describe(before, &present, to).map(|changes| code.because(changes));
    (scaler != *before).then_some(ScalerEdit { scaler, news })
}

fn describe(scaler: &Scaler, from: &[u32], to: &[u32]) -> Option<String> {
    let changed = scaler.metrics.iter().zip(from).zip(to).filter(|((_, from), to)| from != to);
    let changes: Vec<String> = changed.map(|((metric, from), to)| format!("{metric} {from}% to {to}%")).collect();
    (!changes.is_empty()).then(|| format!("{scaler}: target for {}", changes.join(", ")))
}
