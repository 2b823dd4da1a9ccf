//! Keeps each scaler's targets in step with the requests that its Pods have at this moment.
//!
//! An HPA divides all usage by all requests. So target × what Pods have = original target × what they arrived with,
//! which holds through a rollout with Pods of both sizes, and needs no memory of how they came to differ.

use jiff::Timestamp;

use super::original_targets::{MAX_MOVES, allowed_range, moves_so_far, originals, preserves_scale_point, record_on};
use crate::api::pod_records::PodRecord;
use crate::api::scale_point::{MovedTarget, OriginalTargets, ScalerMoves};
use crate::index::IndexedWorkload;
use crate::index::originals::as_created;
use crate::model::pod::Pod;
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Sizes;
use crate::model::running::RunningPod;
use crate::model::scaler::{Scaler, UtilizationMetric};
use crate::model::time::{earliest, later_by, stored};
use crate::reconcile::backoff::{COUNT_RETENTION, SCALER};
use crate::settings::Settings;

/// What the earlier stages have decided about the sizes of a workload's Pods.
pub struct PodSizes<'a> {
    pub next_pod: &'a Pod,
    pub new_pods_are_sized: bool,
    /// The resizes that this reconcile sends, other than retries.
    pub resizes: Vec<(&'a RunningPod, &'a Sizes)>,
    /// The same for those that wait for the limiter.
    pub rate_limited: Vec<(&'a RunningPod, &'a Sizes)>,
    /// Whether any resize is sent or waits.
    pub is_resizing: bool,
}

/// A workload whose scalers' targets follow its Pods.
pub struct Following<'a> {
    pub workload: &'a IndexedWorkload<'a>,
    pub settings: &'a Settings,
    pub sizes: &'a PodSizes<'a>,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Moves {
    pub writes: Vec<ScalerWrite>,
    pub counts: Vec<ScalerMoves>,
    pub outcome: Option<Result<Reason, Reason>>,
    pub recheck: Option<Timestamp>,
}

#[derive(Debug, PartialEq)]
pub struct ScalerWrite {
    /// The scaler as it should be, with the resourceVersion that it was read at.
    pub scaler: Scaler,
    /// Unset if only snug's record on the scaler changes.
    pub event: Option<Reason>,
    /// Identifies what the Pods are being brought to, for the counts of tries.
    pub goal: String,
}

/// One Pod's size when it was created, and the sizes that it has now or is about to get.
struct PodChange {
    original: Pod,
    current: Vec<Pod>,
}

/// Plans each scaler's targets. With no Pods to follow, every target goes back to its original.
pub fn plan(scalers: &[&Scaler], following: Option<&Following<'_>>) -> Moves {
    let mut moves = Moves::default();
    let mut moved = Vec::new();
    // A scaler whose record is from a later release is left as it is.
    for &scaler in scalers.iter().filter(|scaler| record_on(scaler).is_ok()) {
        let from = originals(scaler);
        let mut to = following.and_then(|following| following.targets(scaler, &from)).unwrap_or_else(|| from.clone());
        let count = following.and_then(|following| following.count(scaler, &from, &to));
        if count.as_ref().is_some_and(|count| count.count > MAX_MOVES) {
            to.clone_from(&from);
            moves.outcome = Some(Err(Code::HPATargetReverted.because(format!(
                "snug's change to the utilization target of {scaler} was undone or refused \
                 {MAX_MOVES} times, so it no longer sizes what that scales on; have GitOps or \
                 other writers ignore that field, then run snug apply"
            ))));
        }
        moved.extend(describe(scaler, &from, &to));
        let write = write(scaler, &from, &to);
        let awaited = count.as_ref().filter(|count| write.is_some() && count.count <= MAX_MOVES);
        moves.recheck = earliest(moves.recheck, awaited.map(shown_by));
        moves.counts.extend(count);
        moves.writes.extend(write);
    }
    if moves.outcome.is_none() && !moved.is_empty() {
        moves.outcome = Some(Ok(Code::HPATargetMoved.because(moved.join("; "))));
    }
    moves
}

/// Describes the moves that would keep each scale point once every Pod has these sizes.
pub fn moves_needed(workload: &IndexedWorkload<'_>, settings: &Settings, sizes: &Sizes) -> Vec<String> {
    if !preserves_scale_point(settings) || settings.hpa.ignore {
        return Vec::new();
    }
    let original = workload.representative_pod();
    let pods = [PodChange { current: vec![original.with_sizes(sizes)], original }];
    let each = workload.scalers().into_iter().filter_map(|scaler| {
        let from = originals(scaler);
        describe(scaler, &from, &targets_for(scaler, &from, &pods, settings))
    });
    each.collect()
}

impl Following<'_> {
    /// A target that has been moved follows its Pods until they are back, even if the setting has gone.
    fn targets(&self, scaler: &Scaler, originals: &[u32]) -> Option<Vec<u32>> {
        let is_moved = scaler.metrics.iter().zip(originals).any(|(metric, &original)| metric.percent != original);
        let is_off = self.workload.switched_off().is_some();
        let may_move = (preserves_scale_point(self.settings) && scaler.owner.is_none() && !is_off) || is_moved;
        if !may_move || self.settings.hpa.ignore {
            return None;
        }
        let ahead_of = |resizes: &[_]| targets_for(scaler, originals, &self.pods(resizes), self.settings);
        let PodSizes { resizes, rate_limited, .. } = self.sizes;
        let (least, most) = (ahead_of(resizes), ahead_of(&[&resizes[..], rate_limited].concat()));
        // A target that has gone ahead of a resize stays there while that waits for the limiter.
        let each = scaler.metrics.iter().zip(least).zip(most);
        Some(each.map(|((metric, least), most)| metric.percent.min(most).max(least)).collect())
    }

    /// Lists the Pods that the HPA goes by, or the next Pod if there are none.
    fn pods(&self, resizes: &[(&RunningPod, &Sizes)]) -> Vec<PodChange> {
        let mut pods: Vec<_> =
            self.workload.pods().into_iter().map(|own| own.pod).filter(|pod| !pod.terminating).collect();
        if pods.is_empty() {
            let current = vec![self.sizes.next_pod.clone()];
            return vec![PodChange { original: self.workload.representative_pod(), current }];
        }
        if pods.iter().any(|pod| pod.ready) {
            pods.retain(|pod| pod.ready);
        }
        let each = pods.into_iter().map(|pod| {
            let resizes = resizes.iter().filter(|(resized, _)| resized.uid == pod.uid);
            let current = resizes.map(|(_, to)| pod.spec.with_sizes(to)).chain([Pod::clone(&pod.spec)]).collect();
            PodChange { original: as_created(pod, self.workload.object), current }
        });
        each.collect()
    }

    /// Counts each time that a target is moved off its original, which shows a fight with whatever puts it back, and
    /// each time that a move has not shown, which shows that something refuses it.
    fn count(&self, scaler: &Scaler, from: &[u32], to: &[u32]) -> Option<ScalerMoves> {
        let is_counting = preserves_scale_point(self.settings) && !self.settings.hpa.ignore;
        let last = if is_counting { moves_so_far(self.workload, scaler) } else { None };
        let present: Vec<u32> = scaler.metrics.iter().map(|metric| metric.percent).collect();
        let leaves_original = present.iter().zip(from).zip(to).any(|((now, from), to)| now == from && to != from);
        let moves = |count| ScalerMoves {
            scaler: scaler.to_string(),
            from: from.into(),
            to: to.into(),
            count,
            at: stored(self.now),
            resource_version: scaler.resource_version.clone(),
        };
        let Some(last) = last else {
            return (to != from && (leaves_original || (is_counting && to != present))).then(|| moves(1));
        };
        let is_awaited = (last.at.0..shown_by(last)).contains(&self.now);
        let has_shown = last.to.is_empty() || last.to == present;
        let earlier = if self.now < later_by(last.at.0, COUNT_RETENTION) { last.count } else { 0 };
        let restated = || Some(ScalerMoves { to: to.into(), ..last.clone() });
        match to {
            // A move is planned only together with its resizes, so it is not dropped while those wait for the limiter.
            _ if last.count > MAX_MOVES || (to == present && !self.sizes.rate_limited.is_empty()) => Some(last.clone()),
            _ if to == from => None,
            _ if to == present => restated(),
            _ if leaves_original && is_awaited && last.resource_version == scaler.resource_version => restated(),
            // Helm writes only when someone upgrades, so its putting the target back is no fight.
            _ if leaves_original && scaler.helm_wrote_at >= Some(last.at.0) => Some(moves(earlier.max(1))),
            _ if leaves_original => Some(moves(earlier + 1)),
            _ if has_shown => Some(moves(earlier.max(1))),
            _ if is_awaited => restated(),
            _ => Some(moves(earlier + 1)),
        }
    }
}

/// When a move that has not shown in its scaler counts as refused.
fn shown_by(moves: &ScalerMoves) -> Timestamp {
    SCALER.due(moves.count, moves.at.0, &moves.scaler)
}

fn targets_for(scaler: &Scaler, originals: &[u32], pods: &[PodChange], settings: &Settings) -> Vec<u32> {
    let each = scaler.metrics.iter().zip(originals).map(|(metric, &original)| {
        let range = allowed_range(settings, metric.resource, original);
        target_for(metric, original, pods).map_or(original, |target| target.clamp(*range.start(), *range.end()))
    });
    each.collect()
}

/// Goes by the lower of each Pod's requests, so that a target rises before a decrease and falls after an increase. An
/// HPA acts at once on a target that is too low, and waits minutes on one that is too high.
fn target_for(metric: &UtilizationMetric, original: u32, pods: &[PodChange]) -> Option<u32> {
    let requests = pods.iter().filter_map(|pod| {
        Some((metric.request(&pod.original)?, pod.current.iter().filter_map(|pod| metric.request(pod)).min()?))
    });
    let (before, now) = requests.fold((Quantity::ZERO, Quantity::ZERO), |sums, pod| (sums.0 + pod.0, sums.1 + pod.1));
    (now > Quantity::ZERO).then(|| (f64::from(original) * before.as_f64() / now.as_f64()).round() as u32)
}

fn write(before: &Scaler, from: &[u32], to: &[u32]) -> Option<ScalerWrite> {
    let mut scaler = before.clone();
    let mut targets = Vec::new();
    for ((metric, &original), &applied) in scaler.metrics.iter_mut().zip(from).zip(to) {
        metric.percent = applied;
        if applied != original {
            targets.push(MovedTarget {
                resource: metric.resource,
                container: metric.container.clone(),
                original,
                applied,
            });
        }
    }
    scaler.record = (!targets.is_empty()).then(|| OriginalTargets { targets }.encode());
    let code = if scaler.record.is_some() { Code::HPATargetMoved } else { Code::HPATargetRestored };
    let present: Vec<u32> = before.metrics.iter().map(|metric| metric.percent).collect();
    let event = describe(before, &present, to).map(|changes| code.because(changes));
    (scaler != *before).then_some(ScalerWrite { scaler, event, goal: String::new() })
}

fn describe(scaler: &Scaler, from: &[u32], to: &[u32]) -> Option<String> {
    let changed = scaler.metrics.iter().zip(from).zip(to).filter(|((_, from), to)| from != to);
    let changes: Vec<String> = changed.map(|((metric, from), to)| format!("{metric} {from}% to {to}%")).collect();
    (!changes.is_empty()).then(|| format!("{scaler}: utilization target for {}", changes.join(", ")))
}
