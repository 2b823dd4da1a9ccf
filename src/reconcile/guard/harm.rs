//! Whether a decrease has hurt the Pods that have it.
//!
//! A symptom is blamed on it when it is far more common among those Pods than among the others, and than it was before.

use jiff::{SignedDuration, Timestamp};
use strum::VariantArray;

use super::decreases::{is_below, is_in};
use crate::api::guard::{Decrease, Guard, Suspicion};
use crate::index::originals::{has_restarted_unasked, steady};
use crate::index::{IndexedWorkload, Nodes};
use crate::model::container_status::ContainerStatus;
use crate::model::guard_signals::Alarms;
use crate::model::resources::{Resources, Sizes};
use crate::model::running::RunningPod;
use crate::model::start::has_lost_readiness;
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
/// The same, for one Pod among at least [`MANY_PODS`]. Among so many, one has trouble of its own now and then.
const LONE_SUSPICION_DELAY: SignedDuration = SignedDuration::from_mins(2);
const MANY_PODS: usize = 10;
/// How long a symptom that has passed is remembered, in case it comes back.
const RELAPSE_WINDOW: SignedDuration = SignedDuration::from_mins(5);
/// How long a Pod that is starting has to become ready.
const READY_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// How long Pods have to recover after a revert.
const REVERT_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Copy, PartialEq, strum::Display, strum::VariantArray)]
enum Symptom {
    OOMKill,
    Restart,
    Unready,
    Condition,
}

pub enum Harm {
    None,
    Suspected { suspicion: Suspicion, recheck: Timestamp },
    Done(String),
}

struct Blame<'a> {
    pod: &'a RunningPod,
    /// Whether no other Pod could yet turn out to share the symptom.
    is_certain: bool,
    /// Whether one failed probe in one of many Pods would account for it.
    is_lone: bool,
}

/// A workload's Pods, with their sizes apart from any boost, and the symptoms that they show.
pub struct ObservedPods<'a> {
    pods: Vec<(&'a RunningPod, Sizes)>,
    nodes: &'a Nodes,
    /// Where the guard condition held before the decrease, and where it holds now.
    alarms: Option<&'a [Alarms; 2]>,
    canary: Option<String>,
    /// Symptoms before this time may be those of a decrease that was reverted, and must not excuse the next.
    pub recovered_at: Timestamp,
    /// Symptoms before this time are put down to the failure that snug last gave way for, and to no other decrease.
    pub explained_until: Timestamp,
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
            Self::Condition => format!("the policy's guard condition reported harm to Pod {pod}"),
        }
    }
}

impl<'a> ObservedPods<'a> {
    pub fn new(
        workload: &IndexedWorkload<'a>,
        settings: &Settings,
        guard: &Guard,
        alarms: Option<&'a [Alarms; 2]>,
        now: Timestamp,
    ) -> Self {
        let live = workload.pods().into_iter().filter(|own| !own.pod.terminating);
        let killed = workload.failed_pods().into_iter().filter(|own| own.pod.kills().next().is_some());
        let mut pods: Vec<&RunningPod> =
            live.chain(killed).map(|own| own.pod).chain(workload.pods_with_unsaved_kills()).collect();
        pods.sort_by_key(|pod| &pod.uid);
        pods.dedup_by_key(|pod| pod.uid.clone());
        let mut observed = Self {
            pods: pods.into_iter().map(|pod| (pod, steady(pod).sizes())).collect(),
            nodes: workload.nodes(),
            alarms,
            canary: guard.soak.as_ref().and_then(|soak| Some(soak.canary.as_ref()?.uid.clone())),
            recovered_at: Timestamp::MIN,
            explained_until: Timestamp::MIN,
            is_batch: workload.kind().is_batch(),
            may_restart: matches!(workload.method(settings.method), Method::InPlace | Method::Immediate),
            now,
        };
        observed.note_reverts(guard);
        observed
    }

    pub fn note_reverts(&mut self, guard: &Guard) {
        let recovered =
            |reverted: Option<Timestamp>| reverted.map_or(Timestamp::MIN, |at| later_by(at, REVERT_TIMEOUT));
        self.recovered_at = recovered(guard.back_offs.iter().map(|back_off| back_off.at.0).max());
        self.explained_until = recovered(guard.floors.iter().map(|floor| floor.at.0).max());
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

    /// Finds the most that any Pod with the decrease has of what it lowers. A later, smaller increase leaves that above
    /// the decrease's own size.
    pub fn largest_with(&self, decrease: &Decrease) -> Resources {
        let changed = || {
            self.pods
                .iter()
                .filter(|(_, sizes)| is_in(decrease, sizes))
                .filter_map(|(_, sizes)| sizes.get(&decrease.container))
        };
        Resources::from_fn(|field| {
            decrease.lowered().find(|&lowered| lowered == field)?;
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
        unready.filter_map(|(pod, _)| ready_deadline(pod)).filter(|&time| time > self.now).min()
    }

    pub fn harm(&self, guard: &Guard) -> Harm {
        let is_remembered = |suspicion: &&Suspicion| self.now < later_by(suspicion.at.0, RELAPSE_WINDOW);
        let earlier =
            if guard.decreases().next().is_some() { guard.suspicion.as_ref().filter(is_remembered) } else { None };
        let mut suspected = None;
        for (&symptom, decrease) in
            Symptom::VARIANTS.iter().flat_map(|symptom| guard.decreases().map(move |decrease| (symptom, decrease)))
        {
            let earlier = guard.suspicion.as_ref().filter(|earlier| earlier.symptom == symptom.to_string());
            let Some(blame) = self.blame(symptom, decrease, earlier) else { continue };
            let earlier = earlier.filter(|earlier| earlier.pod == blame.pod.name);
            let must_go_on = blame.is_lone || symptom == Symptom::Unready;
            let earlier = earlier.filter(|earlier| !must_go_on || is_remembered(earlier));
            let since = earlier.map_or(stored(self.now).0, |earlier| earlier.at.0);
            let due = later_by(since, if blame.is_lone { LONE_SUSPICION_DELAY } else { SUSPICION_DELAY });
            let seen = self.last_seen(symptom, blame.pod, decrease).unwrap_or(self.now);
            let is_proven = if must_go_on { due <= seen.min(self.now) } else { blame.is_certain || due <= self.now };
            if is_proven {
                return Harm::Done(symptom.describe(&blame.pod.name));
            }
            let has_passed = must_go_on && earlier.is_none() && later_by(seen, SUSPICION_DELAY) < self.now;
            if earlier.is_some() || (suspected.is_none() && !has_passed) {
                let suspicion =
                    Suspicion { symptom: symptom.to_string(), pod: blame.pod.name.clone(), at: stored(since) };
                suspected = Some((suspicion, due));
            }
        }
        let may_relapse = earlier.filter(|earlier| earlier.symptom == Symptom::Unready.to_string());
        match suspected.or(may_relapse.map(|earlier| (earlier.clone(), self.now))) {
            Some((suspicion, due)) if self.now < due => Harm::Suspected { suspicion, recheck: due },
            Some((suspicion, _)) => Harm::Suspected { recheck: later_by(suspicion.at.0, RELAPSE_WINDOW), suspicion },
            None => Harm::None,
        }
    }

    /// Finds a Pod that the decrease seems to have hurt. One that is under suspicion already comes first.
    fn blame(&self, symptom: Symptom, decrease: &Decrease, earlier: Option<&Suspicion>) -> Option<Blame<'a>> {
        let (changed, others): (Vec<_>, Vec<_>) = self.pods.iter().partition(|(_, sizes)| is_in(decrease, sizes));
        let is_suspect = |pod: &RunningPod| earlier.is_some_and(|earlier| earlier.pod == pod.name);
        let is_alarmed = |pod: &RunningPod| {
            symptom == Symptom::Condition && (is_suspect(pod) || self.alarms.is_some_and(|[_, now]| now.contains("")))
        };
        let hurt =
            changed.iter().map(|(pod, _)| *pod).filter(|pod| is_alarmed(pod) || self.shows(symptom, pod, decrease));
        let hurt: Vec<&RunningPod> = hurt.collect();
        let shared = others.iter().filter(|(pod, _)| self.shows(symptom, pod, decrease)).count();
        let background = (decrease.background.get(&symptom.to_string()).copied().unwrap_or(0))
            .max(percent(shared, others.len()))
            .max(if symptom == Symptom::Condition { self.alarmed_before() } else { 0 });
        let share = percent(hurt.len(), changed.len());
        let is_blamed = share > background.saturating_mul(TIMES_AS_COMMON)
            || (hurt.len() > 1 && share >= background.saturating_add(MORE_PERCENTAGE_POINTS));
        let is_by_a_probe = matches!(symptom, Symptom::Restart | Symptom::Unready);
        if !is_blamed {
            return None;
        }
        Some(Blame {
            pod: hurt.iter().find(|pod| is_suspect(pod)).or(hurt.first())?,
            is_certain: background == 0 && (symptom == Symptom::OOMKill || others.is_empty()),
            is_lone: is_by_a_probe && hurt.len() == 1 && changed.len() >= MANY_PODS,
        })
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

    /// The share of Pods for which the guard condition held before the decrease. They may be gone, so they are only
    /// counted.
    fn alarmed_before(&self) -> usize {
        let count =
            self.alarms.map_or(0, |[before, _]| if before.contains("") { self.pods.len() } else { before.len() });
        percent(count, self.pods.len())
    }

    fn shows(&self, symptom: Symptom, pod: &RunningPod, decrease: &Decrease) -> bool {
        self.seen_since(symptom, pod, decrease, decrease.at.0.max(self.explained_until))
    }

    fn seen_since(&self, symptom: Symptom, pod: &RunningPod, decrease: &Decrease, since: Timestamp) -> bool {
        self.last_seen(symptom, pod, decrease).is_some_and(|seen| seen >= since)
    }

    fn last_seen(&self, symptom: Symptom, pod: &RunningPod, decrease: &Decrease) -> Option<Timestamp> {
        let status = pod.status(&decrease.container);
        let is_restarted_by_resize = self.may_restart
            && self.canary.as_ref() != Some(&pod.uid)
            && pod.spec.container(&decrease.container).is_some_and(|container| !container.restarts_on.is_empty());
        let goes_on = match symptom {
            Symptom::OOMKill => return status?.kills.iter().map(|kill| kill.at.unwrap_or(self.now)).max(),
            _ if pod.failed => false,
            Symptom::Restart => return self.last_restart(pod, status?),
            Symptom::Unready => self.is_unready(pod, is_restarted_by_resize),
            Symptom::Condition => self.alarms?[1].contains(&pod.name),
        };
        goes_on.then_some(self.now)
    }

    fn last_restart(&self, pod: &RunningPod, status: &ContainerStatus) -> Option<Timestamp> {
        let running_since = if status.running { status.running_since } else { None };
        has_restarted_unasked(pod, &status.name).then_some(running_since.unwrap_or(self.now))
    }

    /// A Pod that is starting, or that a resize has restarted, is given time. One that waits for a node, an image or a
    /// volume has not begun to start.
    fn is_unready(&self, pod: &RunningPod, is_restarted_by_resize: bool) -> bool {
        let has_run = pod.statuses.iter().any(|status| status.running || status.last_exit.is_some());
        if pod.ready || self.is_batch || !self.nodes.is_working_under(pod) || !has_run || pod.starting {
            return false;
        }
        let is_overdue = pod.since.is_some() && ready_deadline(pod).is_some_and(|deadline| deadline <= self.now);
        (has_lost_readiness(pod) && !is_restarted_by_resize) || is_overdue
    }
}

/// When an unready Pod will have taken too long, counted from when its containers first ran.
fn ready_deadline(pod: &RunningPod) -> Option<Timestamp> {
    let first_runs =
        pod.statuses.iter().filter(|status| status.restarts == 0).filter_map(|status| status.running_since);
    Some(later_by(first_runs.chain(pod.since).chain(pod.started).max()?, READY_TIMEOUT))
}

fn percent(count: usize, total: usize) -> usize {
    (count * 100).div_ceil(total.max(1))
}
