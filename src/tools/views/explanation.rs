//! Why one workload is the size that it is, as its Sizing records it.

use crate::api::actions::Action;
use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::summary::{Reader, Subject};
use super::text::{self, printable};
use crate::api::guard::{BackOff, Guard};
use crate::api::reliability::{BumpUp, Incident};
use crate::api::sizing::{Change, Note, PodNote, PodTally, RecommenderStatus, Report, Sizing};
use crate::model::heap::Heap;
use crate::model::history::History;
use crate::model::resources::{Field, Resource, Resources};
use crate::model::workload::WorkloadKind;
use crate::settings::KEYS;
use crate::tools::sizing_state::NoteKind;

#[derive(Serialize)]
pub struct Explanation {
    pub namespace: String,
    pub kind: WorkloadKind,
    pub name: String,
    /// The answer in two or three sentences.
    pub summary: Vec<String>,
    /// The Recommendation that the workload follows, where a user wrote it.
    #[serde(skip)]
    users_recommendation: Option<String>,
    pub policy: Option<String>,
    /// The Recommendation that the target came from.
    pub recommendation: Option<String>,
    pub recommender: Option<Box<RecommenderStatus>>,
    pub conditions: Vec<ConditionRow>,
    pub containers: Vec<ContainerStages>,
    /// What moved a number between one stage and the next, in order.
    pub reasons: Vec<Note>,
    /// Decreases that are withheld or watched.
    pub guarded: Vec<Note>,
    pub guard: Option<Box<Guard>>,
    pub pods: Option<PodTally>,
    /// The Pods that are boosted now.
    pub boosts: Vec<PodNote>,
    pub reliability: Option<Incidents>,
    pub settings: Vec<Setting>,
    pub changes: Vec<Change>,
    pub actions: Vec<Action>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Incidents {
    pub oom_kills: u64,
    pub cpu_pressure_events: u64,
    pub recent: Vec<Incident>,
    pub bump_ups: Vec<BumpUp>,
}

#[derive(Serialize)]
pub struct ConditionRow {
    pub r#type: String,
    pub status: String,
    #[serde(flatten)]
    pub note: Note,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerStages {
    pub name: String,
    pub baseline: Option<Resources>,
    pub recommended: Option<Resources>,
    pub target: Option<Resources>,
    pub bump_up: Option<Resources>,
    pub next_pod: Option<Resources>,
    /// What the running Pods have on average, where they have no target and differ from the next Pod.
    pub running: Option<Resources>,
    pub startup: Option<Resources>,
    pub runtime: Option<String>,
    pub baseline_heap: Option<Heap>,
    pub recommended_heap: Option<Heap>,
    pub next_heap: Option<Heap>,
}

#[derive(Serialize)]
pub struct Setting {
    pub key: String,
    pub value: String,
    pub source: String,
}

impl Explanation {
    pub fn new(sizing: Sizing, history: &History, reader: Reader<'_>, now: Timestamp) -> Self {
        let id = sizing.id();
        let mut status = sizing.status.unwrap_or_default();
        let summary = Subject { id: &id, status: &status, history, now }.summary(reader);
        let users_recommendation = status.user_recommendation.clone();
        let target = status.target.unwrap_or_default();
        let boost = status.boost.unwrap_or_default();
        let recommendation = target.has_recommendation().then(|| target.recommendation.name.clone());
        let names: BTreeSet<&String> = status.next_pod.keys().chain(status.recommended.keys()).collect();
        let containers = names.into_iter().map(|name| ContainerStages {
            name: name.clone(),
            baseline: status.baseline.get(name).or(status.injected.get(name)).copied(),
            recommended: status.recommended.get(name).or(target.recommended.get(name)).copied(),
            target: target.containers.get(name).copied(),
            bump_up: target.floors.get(name).copied(),
            next_pod: status.next_pod.get(name).copied(),
            running: status.running.get(name).copied(),
            startup: boost.next_pod.get(name).copied(),
            runtime: status
                .runtime_profile
                .as_ref()
                .and_then(|profile| profile.container_runtime_languages.get(name).cloned()),
            baseline_heap: status.jvm_heap_baselines.get(name).copied(),
            recommended_heap: target.jvm.recommended.get(name).copied(),
            next_heap: status.next_heaps.get(name).copied(),
        });
        let settings = KEYS.iter().filter_map(|key| {
            let (value, source) = match status.settings.remove(&key.name) {
                Some(set) => (set.value, set.source),
                None => (key.default?.into(), "built-in".into()),
            };
            Some(Setting { key: key.name.clone(), value, source })
        });
        let conditions = status.conditions.into_iter().map(|condition| ConditionRow {
            r#type: condition.type_,
            status: condition.status,
            note: Note { reason: condition.reason, message: condition.message },
        });
        let (guarded, reasons) =
            status.reasons.into_iter().partition(|note| NoteKind::from_note(note).is_about_the_guard());
        Self {
            namespace: id.namespace,
            summary,
            users_recommendation,
            kind: sizing.spec.target_ref.kind(),
            name: sizing.spec.target_ref.name,
            policy: status.policy.map(|policy| policy.name),
            recommendation,
            recommender: status.recommender,
            conditions: conditions.collect(),
            containers: containers.collect(),
            reasons,
            guarded,
            guard: status.guard,
            pods: status.pods,
            boosts: boost.pods,
            reliability: status.reliability.map(|all| Incidents {
                oom_kills: all.oom_kills,
                cpu_pressure_events: all.cpu_pressure_events,
                recent: all.recent,
                bump_ups: all.bump_ups,
            }),
            settings: settings.collect(),
            changes: status.changes,
            actions: status.actions,
        }
    }
}

impl ContainerStages {
    /// Lists the stages that the container has, from the template to the Pod.
    pub fn each(&self) -> impl Iterator<Item = (&'static str, Resources)> {
        let stages = [
            ("baseline", self.baseline),
            ("recommended", self.recommended),
            ("target", self.target),
            ("bump-up", self.bump_up),
            ("next Pod", self.next_pod),
            ("running Pods", self.running),
            ("while it starts", self.startup),
        ];
        stages.into_iter().filter_map(|(stage, resources)| Some((stage, resources?)))
    }

    fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.each().map(|(stage, resources)| {
            let amounts = Field::ALL.map(|field| text::amount(field, resources[field]));
            [self.name.clone(), stage.into()].into_iter().chain(amounts).collect()
        })
    }
}

/// A heading and its lines, of which there may be none.
pub type Section = (String, Vec<String>);

impl Explanation {
    /// Explains how the recommendation came about.
    pub fn derivation(&self) -> Vec<Section> {
        let written = self.users_recommendation.iter().map(|name| {
            let each = self.containers.iter().filter_map(|one| Some(format!("{}: {}", one.name, one.recommended?)));
            (format!("From your Recommendation {name}"), each.collect())
        });
        let is_shown =
            |recommender: &&RecommenderStatus| self.users_recommendation.is_none() || !recommender.reports.is_empty();
        let computed = self.recommender.as_deref().filter(is_shown).map(|recommender| {
            let date = recommender.computed_at.as_ref().map(|at| format!(" at {}", at.0)).unwrap_or_default();
            let reports = recommender.reports.iter().map(|Report { container, model, term, resources }| {
                format!("{container}: the {model} model over the {term} term gives {resources}")
            });
            (
                format!("Computed by {}{date}", recommender.policy),
                reports.chain(recommender.workings.iter().cloned()).collect(),
            )
        });
        let heaps = self.containers.iter().flat_map(|container| {
            let stages = [
                ("baseline", container.baseline_heap),
                ("recommended", container.recommended_heap),
                ("next Pod", container.next_heap),
            ];
            stages.into_iter().filter_map(|(stage, heap)| Some(format!("{}: {stage}: {}", container.name, heap?)))
        });
        let heaps = ("Heaps".into(), heaps.collect());
        written.chain(computed).chain([heaps]).collect()
    }

    /// Lists what keeps the next Pod from the Recommendation.
    pub fn adjustments(&self) -> [Section; 2] {
        let reasons = ("Adjustments".into(), self.reasons.iter().map(Note::to_string).collect());
        let back_offs = self.guard.iter().flat_map(|guard| &guard.back_offs).map(|back_off| {
            let BackOff { container, size, cause, at, until, strikes, .. } = back_off;
            format!("{}  {container}: {size} was reverted when {cause}; that was revert {strikes}, and the size is not tried again until {}", at.0, until.0)
        });
        let guard = ("Guard".into(), self.guarded.iter().map(Note::to_string).chain(back_offs).collect());
        [reasons, guard]
    }

    /// Lists the workload's changes, requests, OOM kills and episodes of pressure, newest first.
    pub fn history(&self) -> Vec<(Timestamp, String)> {
        let incidents = self.reliability.iter().flat_map(|all| &all.recent).map(|one| (one.at.0, describe(one)));
        let actions = self.actions.iter().map(|action| (action.at.0, action.to_string()));
        let mut all: Vec<_> =
            incidents.chain(actions).chain(self.changes.iter().map(|one| (one.at.0, one.message.clone()))).collect();
        all.sort_by_key(|(at, _)| *at);
        all.into_iter().rev().collect()
    }

    pub fn setting(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.key == key)
    }

    /// Writes the workload's name and the summary.
    pub fn write_answer(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let policy = self.policy.as_ref().map(|name| format!(", under AutoscalingPolicy {name}")).unwrap_or_default();
        writeln!(f, "{}\n", printable(&format!("{}/{}/{}{policy}", self.namespace, self.kind.lowercase(), self.name)))?;
        self.summary.iter().try_for_each(|sentence| writeln!(f, "{}", printable(sentence)))?;
        writeln!(f)
    }

    fn recent_activity(&self) -> Vec<Section> {
        let pods = self.pods.iter().map(|PodTally { total, at_target, off_target, .. }| {
            let listed = off_target.iter().flat_map(pod_lines);
            let unlisted = total.saturating_sub(at_target + off_target.len());
            let more = (unlisted > 0).then(|| format!("and {unlisted} more"));
            (
                format!("Pods that are not at the target size ({} of {total})", total.saturating_sub(*at_target)),
                listed.chain(more).collect(),
            )
        });
        let boosts = ("Boosted Pods".into(), self.boosts.iter().flat_map(pod_lines).collect());
        let incidents = self.reliability.iter().map(|Incidents { oom_kills, cpu_pressure_events, recent, .. }| {
            let lines = recent.iter().map(|incident| format!("{}  {}", incident.at.0, describe(incident)));
            (format!("OOM kills ({oom_kills}) and CPU pressure ({cpu_pressure_events})"), lines.collect())
        });
        let changes = self.changes.iter().map(|change| format!("{}  {}", change.at.0, change.message));
        let actions = self.actions.iter().map(|action| format!("{}  {action}", action.at.0));
        let record = [("Changes".into(), changes.collect()), ("Who did what".into(), actions.collect())];
        pods.chain([boosts]).chain(incidents).chain(record).collect()
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_answer(f)?;
        let states = self
            .conditions
            .iter()
            .map(|state| vec![state.r#type.clone(), state.status.clone(), state.note.to_string()]);
        text::table(f, &["CONDITION", "STATUS", "REASON"], states)?;
        writeln!(f)?;
        let header = [&["CONTAINER", "STAGE"][..], &text::FIELD_HEADINGS].concat();
        text::table(f, &header, self.containers.iter().flat_map(ContainerStages::rows))?;
        writeln!(
            f,
            "{}",
            text::notes([self.derivation(), self.adjustments().into(), self.recent_activity()].concat())
        )?;

        let mut settings: Vec<&Setting> = self.settings.iter().collect();
        settings.sort_by_key(|setting| setting.source == "built-in");
        let rows = settings
            .into_iter()
            .map(|setting| vec![setting.key.clone(), setting.value.clone(), setting.source.clone()]);
        text::table(f, &["SETTING", "VALUE", "SOURCE"], rows)
    }
}

pub fn describe(Incident { resource, pod, container, .. }: &Incident) -> String {
    format!("{pod}, container {container}: {}", if *resource == Resource::Cpu { "CPU pressure" } else { "OOM kill" })
}

fn pod_lines(pod: &PodNote) -> [String; 2] {
    [format!("{}: {}", pod.name, pod.note), format!("  Next: {}", pod.next)]
}
