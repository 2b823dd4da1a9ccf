//! Something that refuses, ignores or undoes each kind of write, and the bounds that snug keeps against it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::server::resources;
use super::{WORKLOADS, World, workload_of};
use crate::api::pod_records::{Boost, PodRecord};
use crate::applier::backend::ApiWrite;
use crate::fixtures::resized_by;

/// The most writes of one kind to one object that the adversary gets to defeat, for one target. A Sizing is saved
/// before and after each of 24 refused disruptions.
const MAX_DEFEATS: u32 = 50;
/// A Pod's annotations are written for each resize, for its refusal, for its end and for a boost.
const MAX_RECORD_DEFEATS: u32 = 3 * MAX_DEFEATS;
/// The most disruptions of a workload for one target. With up to four replicas, that is eight replacements, twelve
/// rescues and a few patches.
const MAX_DISRUPTIONS: u32 = 24;
/// Enough rounds for a loop to pass any of the bounds.
const ROUNDS: usize = 150;
const LONGEST_QUIET: SignedDuration = SignedDuration::from_hours(36);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub enum WriteKind {
    Resize,
    PodRecord,
    Eviction,
    Template,
    Scaler,
    Sizing,
    Recommendation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Refuse,
    Ignore,
    UndoAfter(SignedDuration),
}

#[derive(Default)]
pub struct Adversary {
    answers: BTreeMap<WriteKind, Answer>,
    undoings: Vec<Undoing>,
    undone_sizings: BTreeSet<String>,
    /// For each workload, its target, and what has been counted for that.
    counts: BTreeMap<String, Counts>,
}

#[derive(Default)]
struct Counts {
    target: Value,
    defeats: BTreeMap<(WriteKind, String), u32>,
    disruptions: u32,
}

struct Undoing {
    at: Timestamp,
    write: WriteKind,
    kind: &'static str,
    name: String,
    before: Value,
}

impl WriteKind {
    pub fn from_write(write: &ApiWrite<'_>) -> Option<Self> {
        Some(match write {
            ApiWrite::ResizePod { .. } => Self::Resize,
            ApiWrite::AnnotatePod { .. } => Self::PodRecord,
            ApiWrite::Evict(_) | ApiWrite::ExpirePod(_) => Self::Eviction,
            ApiWrite::RestartWorkload { .. } | ApiWrite::PatchTemplate { .. } => Self::Template,
            ApiWrite::SetScalerTargets(_) => Self::Scaler,
            ApiWrite::SetSizingStatus { .. } => Self::Sizing,
            ApiWrite::SetRecommendationStatus(_) => Self::Recommendation,
            ApiWrite::CreateSizing { .. } | ApiWrite::DeleteSizing { .. } | ApiWrite::ReleaseFields(_) => return None,
        })
    }
}

impl Adversary {
    /// Whether snug can rely on what it has stored. Without that it keeps its bounds, and little else.
    pub fn spares_records(&self) -> bool {
        [WriteKind::PodRecord, WriteKind::Sizing]
            .iter()
            .all(|kind| self.answers.get(kind).is_none_or(|a| *a == Answer::Refuse))
    }

    /// Whether Pods can have values that neither their owner nor snug gave them last.
    pub fn resizes_pods(&self) -> bool {
        [WriteKind::Resize, WriteKind::Eviction]
            .iter()
            .any(|kind| matches!(self.answers.get(kind), Some(Answer::UndoAfter(_))))
    }

    pub fn is_present(&self) -> bool {
        !self.answers.is_empty()
    }

    /// Relief is a new goal, whether or not the target's id changes with it.
    pub fn note_relief(&mut self, workload: &str) {
        self.counts.remove(workload);
    }
}

impl World {
    /// Gives each workload a new target under an adversary, and follows every timer.
    pub fn face_an_adversary(&mut self) {
        use strum::VariantArray;
        while !self.adversary.is_present() {
            for &kind in WriteKind::VARIANTS {
                let delay = SignedDuration::from_secs(self.random.choice([1, 20, 600, 3600, 86_400]).unwrap());
                let answers = [Answer::Refuse, Answer::Ignore, Answer::UndoAfter(delay), Answer::UndoAfter(delay)];
                let one_in = if matches!(kind, WriteKind::PodRecord | WriteKind::Sizing) { 8 } else { 2 };
                if self.random.u8(0..one_in) == 0 {
                    self.adversary.answers.insert(kind, self.random.choice(answers).unwrap());
                }
            }
        }
        self.log(format!("an adversary comes: {:?}", self.adversary.answers));
        for name in WORKLOADS {
            self.recommend(name);
            self.ask(name);
        }
        let mut last_defeat = (self.now, 0);
        for _ in 0..ROUNDS {
            let due: Vec<Undoing> = self.adversary.undoings.extract_if(.., |undoing| undoing.at <= self.now).collect();
            due.into_iter().rev().for_each(|undoing| self.undo(undoing));
            self.work_until_idle();
            let defeats: u32 = self.adversary.counts.values().flat_map(|counts| counts.defeats.values()).sum();
            last_defeat = if defeats == last_defeat.1 { last_defeat } else { (self.now, defeats) };
            let quiet = self.now.duration_since(last_defeat.0);
            let undoings = self.adversary.undoings.iter().map(|undoing| undoing.at);
            match undoings.chain(self.snug.next_timer()).min() {
                Some(due) if quiet < LONGEST_QUIET => {
                    self.now = due.max(self.now + quiet.max(SignedDuration::from_secs(1)))
                }
                _ => return,
            }
        }
    }

    /// Counts a write that the adversary defeats, and says how it does.
    pub fn meet_adversary(&mut self, write: WriteKind, kind: &'static str, name: &str) -> Option<Answer> {
        let answer = *self.adversary.answers.get(&write)?;
        self.log(format!("the adversary meets {write:?} of {name} with {answer:?}"));
        let object = self.server.get(kind, name).cloned().unwrap_or_default();
        // Each start of a container can bring a boost, and each change of a Pod a new status.
        let is_boosted = object["metadata"]["annotations"][Boost::KEY].is_string();
        let start = if is_boosted { &object["status"]["containerStatuses"][0]["restartCount"] } else { &Value::Null };
        let is_new = write == WriteKind::Sizing
            && matches!(answer, Answer::UndoAfter(_))
            && !self.adversary.undone_sizings.remove(name);
        let is_of_pods = write == WriteKind::PodRecord;
        let defeats = self.counts_of(name).defeats.entry((write, format!("{name} {start}"))).or_default();
        *defeats += u32::from(!is_new);
        assert!(
            *defeats <= if is_of_pods { MAX_RECORD_DEFEATS } else { MAX_DEFEATS },
            "{write:?} of {name} is tried without bound"
        );
        if let Answer::UndoAfter(delay) = answer {
            self.adversary.undoings.push(Undoing {
                at: self.now + delay,
                write,
                kind,
                name: name.into(),
                before: object,
            });
        }
        Some(answer)
    }

    pub fn check_disruptions_are_bounded(&mut self, name: &str) {
        if self.adversary.is_present() {
            let most = if self.adversary.spares_records() { MAX_DISRUPTIONS } else { MAX_DISRUPTIONS + MAX_DEFEATS };
            let counts = self.counts_of(name);
            counts.disruptions += 1;
            assert!(counts.disruptions <= most, "{name} is disrupted without bound");
        }
    }

    fn counts_of(&mut self, object: &str) -> &mut Counts {
        let workload = workload_of(object.trim_start_matches("deployment-"));
        let sizing = self.server.get("Sizing", &format!("deployment-{workload}"));
        let target = sizing.map(|sizing| sizing["status"]["delivery"]["target"].clone()).unwrap_or_default();
        let is_trusted = self.adversary.answers.get(&WriteKind::Sizing).is_none_or(|answer| *answer == Answer::Refuse);
        let counts = self.adversary.counts.entry(workload.into()).or_default();
        if is_trusted && counts.target != target {
            *counts = Counts { target, ..Counts::default() };
        }
        counts
    }

    fn undo(&mut self, Undoing { write, kind, name, before, .. }: Undoing) {
        self.log(format!("the adversary undoes {write:?} of {name}"));
        let put_back = |pointers: &'static [&str]| {
            |object: &mut Value| {
                for (parent, field) in pointers.iter().filter_map(|pointer| pointer.rsplit_once('/')) {
                    let value = before.pointer(parent).map(|parent| parent[field].clone()).unwrap_or_default();
                    let parent = object.pointer_mut(parent).unwrap().as_object_mut().unwrap();
                    _ = if value.is_null() { parent.remove(field) } else { parent.insert(field.into(), value) };
                }
            }
        };
        match write {
            WriteKind::Resize => self.resize_back(&name, &before),
            // An eviction is undone by resizing its replacement, as a startup booster does.
            WriteKind::Eviction => {
                let pods = self.server.names("Pod").into_iter().filter(|pod| workload_of(pod) == workload_of(&name));
                pods.for_each(|pod| self.resize_back(&pod, &before));
            }
            WriteKind::PodRecord => self.edit(kind, &name, put_back(&["/metadata/annotations"])),
            WriteKind::Template => self.edit(kind, &name, put_back(&["/spec/template"])),
            WriteKind::Scaler => self.edit(kind, &name, put_back(&["/spec", "/metadata/annotations"])),
            WriteKind::Recommendation => self.edit(kind, &name, put_back(&["/status"])),
            WriteKind::Sizing => {
                let version = self.server.version;
                self.edit(kind, &name, put_back(&["/status"]));
                if self.server.version != version {
                    // The counts that snug stored are lost, so what bounds the rest is how often it saves them again.
                    let counts = self.counts_of(&name);
                    counts.defeats.retain(|(write, _), _| *write == WriteKind::Sizing);
                    counts.disruptions = 0;
                    self.adversary.undone_sizings.insert(name);
                }
            }
        }
    }

    fn resize_back(&mut self, name: &str, before: &Value) {
        let Some(pod) = self.server.get("Pod", name) else { return };
        let (from, to) = (resources(pod), resources(before));
        if from == to || self.server.why_not_resizable(&from, &to).is_some() {
            return;
        }
        // An HPA's target follows the Pods, so it has a new goal now.
        self.counts_of(name).defeats.retain(|(write, _), _| *write != WriteKind::Scaler);
        // The resize may restart the container.
        self.note_symptom(name);
        // Not every resize leaves its manager's name where snug looks.
        let managers = if self.random.bool() { resized_by("booster", "app", self.now) } else { json!([]) };
        self.edit("Pod", name, |pod| {
            pod["spec"]["containers"][0]["resources"] = json!(to);
            pod["metadata"]["managedFields"] = managers;
        });
    }
}
