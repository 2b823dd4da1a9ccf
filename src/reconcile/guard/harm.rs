//! Whether a decrease has hurt the Pods that have it.
//!
//! A symptom is blamed on it when it is far more common among those Pods than among the others, and than it was before.

use jiff::{SignedDuration, Timestamp};
use strum::VariantArray;

use super::decreases::{is_below, is_in};
use crate::api::guard::{Decrease, Guard, Suspicion};
use crate::index::IndexedWorkload;
use crate::index::originals::{has_restarted_unasked, steady};
use crate::model::guard_signals::Flags;
use crate::model::resources::{Resource, Resources, Sizes};
use crate::model::running::{ContainerStatus, RunningPod};
use crate::model::time::{earlier_by, later_by, stored};
use crate::settings::{Method, Settings};

/// A symptom is blamed on a decrease once it is this many times as common among the Pods that have it.
const TIMES_AS_COMMON: usize = 4;
/// Among a few Pods nothing can be four times as common as one incident, so this many more percentage points count too.
const MORE_PERCENTAGE_POINTS: usize = 50;
/// How far back a symptom counts as one that a Pod had already.
const SYMPTOM_WINDOW: SignedDuration = SignedDuration::from_hours(1);
/// How long a suspicion is held before it counts. An outage that all Pods share reaches some of them first, as their
/// probes are out of step.
const SUSPICION_DELAY: SignedDuration = SignedDuration::from_secs(20);
/// A kubelet marks a Pod unready within this time of taking it on, which is no loss of readiness.
const FIRST_STATUS_DELAY: SignedDuration = SignedDuration::from_secs(2);
/// How long a Pod that is starting has to become ready.
const START_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// How long Pods have to recover after a revert.
pub const REVERT_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Copy, PartialEq, strum::Display, strum::VariantArray)]
enum Symptom {
    OOMKill,
    Restart,
    Unready,
    Throttling,
    Condition,
}

pub enum Harm {
    None,
    Suspected { suspicion: Suspicion, decided_at: Timestamp },
    Done(String),
}

/// A workload's Pods, with their sizes apart from any boost, and the symptoms that they show.
pub struct ObservedPods<'a> {
    pods: Vec<(&'a RunningPod, Sizes)>,
    /// What Prometheus flagged before the decrease, and what it flags now.
    flags: Option<&'a [Flags; 2]>,
    canary: Option<String>,
    /// Symptoms before this time may be those of a decrease that was reverted, and must not excuse the next.
    pub recovered_at: Timestamp,
    is_batch: bool,
    /// Whether the method makes resizes that restart a container.
    may_restart: bool,
    now: Timestamp,
}

impl Symptom {
    fn describe(self, pod: &str) -> String {
        match self {
            Self::OOMKill => format!("Pod {pod} was OOM-killed"),
            Self::Restart => format!("Pod {pod} restarted"),
            Self::Unready => format!("Pod {pod} lost readiness"),
            Self::Throttling => format!("Pod {pod} was heavily throttled"),
            Self::Condition => format!("the policy's guard condition held for Pod {pod}"),
        }
    }
}

impl<'a> ObservedPods<'a> {
    pub fn new(
        workload: &IndexedWorkload<'a>,
        settings: &Settings,
        guard: &Guard,
        flags: Option<&'a [Flags; 2]>,
        now: Timestamp,
    ) -> Self {
        let live = workload.pods().into_iter().filter(|own| !own.pod.terminating).chain(workload.failed_pods());
        let mut pods: Vec<&RunningPod> = live.map(|own| own.pod).chain(workload.pods_with_unsaved_kills()).collect();
        pods.sort_by_key(|pod| &pod.uid);
        pods.dedup_by_key(|pod| pod.uid.clone());
        let reverted = guard.back_offs.iter().map(|back_off| back_off.at.0).max();
        Self {
            pods: pods.into_iter().map(|pod| (pod, steady(pod).sizes())).collect(),
            flags,
            canary: guard.soak.as_ref().and_then(|soak| Some(soak.canary.as_ref()?.uid.clone())),
            recovered_at: reverted.map_or(Timestamp::MIN, |at| later_by(at, REVERT_TIMEOUT)),
            is_batch: workload.kind().is_batch(),
            may_restart: matches!(workload.method(settings.method), Method::InPlace | Method::Immediate),
            now,
        }
    }

    /// Counts the Pods that have the decrease.
    pub fn count_with(&self, decrease: &Decrease) -> usize {
        self.pods.iter().filter(|(_, sizes)| is_in(decrease, sizes)).count()
    }

    pub fn has_yet_to_reach(&self, decrease: &Decrease) -> bool {
        self.pods
            .iter()
            .any(|(pod, sizes)| !pod.failed && sizes.contains_key(&decrease.container) && !is_below(decrease, sizes))
    }

    pub fn has_canary(&self) -> bool {
        self.pods.iter().any(|(pod, _)| !pod.failed && self.canary.as_ref() == Some(&pod.uid))
    }

    /// Finds the most that any Pod with the decrease has. A later, smaller increase leaves that above the decrease's
    /// own size.
    pub fn largest_with(&self, decrease: &Decrease) -> Resources {
        let changed = || {
            self.pods
                .iter()
                .filter(|(_, sizes)| is_in(decrease, sizes))
                .filter_map(|(_, sizes)| sizes.get(&decrease.container))
        };
        Resources::from_fn(|field| {
            changed()
                .map(|has| has[field])
                .filter(|&has| field.exceeds(decrease.from[field], has))
                .fold(decrease.to[field], Option::max)
        })
    }

    /// Notes what is wrong already, as a decrease begins.
    pub fn note_earlier_symptoms(&self, decrease: &mut Decrease) {
        let since = earlier_by(self.now, SYMPTOM_WINDOW).max(self.recovered_at);
        self.note(decrease, |symptom, (pod, _), decrease| self.seen_since(symptom, pod, decrease, since));
    }

    /// Notes what goes wrong with the Pods that the decrease has not reached, which they will still show when it does.
    pub fn note_symptoms_elsewhere(&self, decrease: &mut Decrease) {
        self.note(decrease, |symptom, (pod, sizes), decrease| {
            !is_in(decrease, sizes) && self.shows(symptom, pod, decrease)
        });
    }

    pub fn is_well(&self, pod: &RunningPod, decrease: &Decrease) -> bool {
        let since = earlier_by(self.now, SYMPTOM_WINDOW);
        Symptom::VARIANTS.iter().all(|&symptom| !self.seen_since(symptom, pod, decrease, since))
    }

    /// When a Pod that is still starting will have taken too long.
    pub fn next_start_deadline(&self) -> Option<Timestamp> {
        let unready = self.pods.iter().filter(|(pod, _)| !pod.ready);
        unready.filter_map(|(pod, _)| Some(later_by(pod.since?, START_TIMEOUT))).filter(|&time| time > self.now).min()
    }

    pub fn harm(&self, guard: &Guard) -> Harm {
        let mut harm = Harm::None;
        for (&symptom, decrease) in
            Symptom::VARIANTS.iter().flat_map(|symptom| guard.decreases().map(move |decrease| (symptom, decrease)))
        {
            let earlier = guard.suspicion.as_ref().filter(|earlier| earlier.symptom == symptom.to_string());
            let Some((pod, is_certain)) = self.blame(symptom, decrease, earlier) else { continue };
            let new = || Suspicion { symptom: symptom.to_string(), pod: pod.name.clone(), at: stored(self.now) };
            let suspicion = earlier.cloned().unwrap_or_else(new);
            let due = later_by(suspicion.at.0, SUSPICION_DELAY);
            if is_certain || due <= self.now {
                return Harm::Done(symptom.describe(&pod.name));
            }
            if earlier.is_some() || matches!(harm, Harm::None) {
                harm = Harm::Suspected { suspicion, decided_at: due };
            }
        }
        harm
    }

    /// Finds a Pod that the decrease has hurt, and whether that is certain already. A Pod that is under suspicion
    /// counts even if it has recovered.
    fn blame(
        &self,
        symptom: Symptom,
        decrease: &Decrease,
        earlier: Option<&Suspicion>,
    ) -> Option<(&'a RunningPod, bool)> {
        let (changed, others): (Vec<_>, Vec<_>) = self.pods.iter().partition(|(_, sizes)| is_in(decrease, sizes));
        let is_suspect = |pod: &RunningPod| earlier.is_some_and(|earlier| earlier.pod == pod.name);
        let is_alarmed = symptom == Symptom::Condition && self.flags.is_some_and(|[_, now]| now.alarmed.contains(""));
        let hurt: Vec<_> = changed
            .iter()
            .filter(|(pod, _)| is_alarmed || is_suspect(pod) || self.shows(symptom, pod, decrease))
            .collect();
        let shared = others.iter().filter(|(pod, _)| self.shows(symptom, pod, decrease)).count();
        let background = (decrease.background.get(&symptom.to_string()).copied().unwrap_or(0))
            .max(percent(shared, others.len()))
            .max(self.flagged_before(symptom, decrease));
        let is_certain = background == 0 && (symptom == Symptom::OOMKill || others.is_empty());
        let share = percent(hurt.len(), changed.len());
        let is_blamed = share > background.saturating_mul(TIMES_AS_COMMON)
            || (hurt.len() > 1 && share >= background.saturating_add(MORE_PERCENTAGE_POINTS));
        let (pod, _) = hurt.first()?;
        is_blamed.then_some((*pod, is_certain))
    }

    fn note(&self, decrease: &mut Decrease, has: impl Fn(Symptom, &(&RunningPod, Sizes), &Decrease) -> bool) {
        for symptom in [Symptom::OOMKill, Symptom::Restart, Symptom::Unready] {
            let share = percent(self.pods.iter().filter(|pod| has(symptom, pod, decrease)).count(), self.pods.len());
            if share > 0 {
                let known = decrease.background.entry(symptom.to_string()).or_default();
                *known = share.max(*known);
            }
        }
    }

    /// The share of Pods that Prometheus flagged before the decrease. Those Pods may be gone, so they are only counted.
    fn flagged_before(&self, symptom: Symptom, decrease: &Decrease) -> usize {
        let count = match (symptom, self.flags) {
            (Symptom::Throttling, Some([before, _])) => {
                before.throttled.iter().filter(|(_, container)| *container == decrease.container).count()
            }
            (Symptom::Condition, Some([before, _])) if before.alarmed.contains("") => self.pods.len(),
            (Symptom::Condition, Some([before, _])) => before.alarmed.len(),
            _ => 0,
        };
        percent(count, self.pods.len())
    }

    fn shows(&self, symptom: Symptom, pod: &RunningPod, decrease: &Decrease) -> bool {
        self.seen_since(symptom, pod, decrease, decrease.at.0)
    }

    fn seen_since(&self, symptom: Symptom, pod: &RunningPod, decrease: &Decrease, since: Timestamp) -> bool {
        self.last_seen(symptom, pod, decrease).is_some_and(|seen| seen >= since)
    }

    fn last_seen(&self, symptom: Symptom, pod: &RunningPod, decrease: &Decrease) -> Option<Timestamp> {
        let status = pod.status(&decrease.container);
        let flags = self.flags.map(|[_, now]| now);
        let is_restarted_by_resize = self.may_restart
            && self.canary.as_ref() != Some(&pod.uid)
            && pod.spec.container(&decrease.container).is_some_and(|container| !container.restarts_on.is_empty());
        let goes_on = match symptom {
            Symptom::OOMKill => return status?.kills.iter().map(|kill| kill.at.unwrap_or(self.now)).max(),
            _ if pod.failed => false,
            Symptom::Restart => return self.last_restart(pod, status?),
            Symptom::Unready => self.is_unready(pod, is_restarted_by_resize),
            Symptom::Throttling => {
                decrease.lowered().any(|field| field == Resource::Cpu.limit())
                    && flags?.throttled.contains(&(pod.name.clone(), decrease.container.clone()))
            }
            Symptom::Condition => flags?.alarmed.contains(&pod.name),
        };
        goes_on.then_some(self.now)
    }

    fn last_restart(&self, pod: &RunningPod, status: &ContainerStatus) -> Option<Timestamp> {
        let running_since = if status.running { status.running_since } else { None };
        has_restarted_unasked(pod, &status.name).then_some(running_since.unwrap_or(self.now))
    }

    /// A Pod that is starting, or that a resize has restarted, is given time.
    fn is_unready(&self, pod: &RunningPod, is_restarted_by_resize: bool) -> bool {
        if pod.ready || self.is_batch || pod.node.is_none() {
            return false;
        }
        let is_canary = self.canary.as_ref() == Some(&pod.uid);
        let Some(since) = pod.since else { return is_canary };
        let is_starting = pod.started.or(pod.created).is_some_and(|start| since <= later_by(start, FIRST_STATUS_DELAY));
        is_canary || !(is_starting || is_restarted_by_resize) || later_by(since, START_TIMEOUT) <= self.now
    }
}

fn percent(count: usize, total: usize) -> usize {
    (count * 100).div_ceil(total.max(1))
}
