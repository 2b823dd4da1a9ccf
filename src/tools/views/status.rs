//! The state of each workload, as its Sizing records it.

use std::collections::BTreeMap;
use std::fmt;

use kube::ResourceExt;
use serde::Serialize;

use super::summary::trial;
use super::{coverage, text};
use crate::api::recommendation::ACCEPTED;
use crate::api::sizing::{
    EffectiveRequests, Note, PodTally, READY, RECOMMENDER_READY, Sizing, SizingStatus, TARGET_APPROVED,
};
use crate::index::Recommendation;
use crate::model::resources::{Resource, Resources};
use crate::model::workload::WorkloadKind;
use crate::reconcile::coverage::Coverage;
use crate::tools::sizing_state::{ApprovalState, NoteKind, Readiness, SizingState, condition_note};

const NOT_SEEN: &str =
    "snug has not read it; check that snug is running, and that the namespace is labelled snug.dev/enabled=true";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Present while snug is off, to say since when and by whom.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub off: Option<String>,
    pub workloads: Vec<WorkloadStatus>,
    pub unused_recommendations: Vec<UnusedRecommendation>,
    /// How much of each labelled namespace's requests snug sizes. It is left out for a single workload.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub coverage: Vec<Coverage>,
}

#[derive(Serialize)]
pub struct WorkloadStatus {
    namespace: String,
    kind: WorkloadKind,
    name: String,
    method: String,
    ready: bool,
    reason: String,
    message: String,
    containers: Vec<ContainerStatus>,
    /// The tally is absent while there is no target to count against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pods: Option<PodTally>,
    reasons: Vec<String>,
    /// What the scheduler counts for one Pod: as its owner wrote it, as the Pods have it, and as recommended.
    requests: EffectiveRequests,
    #[serde(skip)]
    is_recommended: bool,
    /// The notes that the text view prints under its table.
    #[serde(skip)]
    highlights: Vec<Note>,
}

#[derive(Serialize)]
struct ContainerStatus {
    name: String,
    baseline: Resources,
    /// What the next Pod gets.
    resources: Resources,
}

#[derive(Serialize)]
pub struct UnusedRecommendation {
    namespace: String,
    name: String,
    reason: String,
    message: String,
}

impl WorkloadStatus {
    pub fn new(sizing: Sizing, now: jiff::Timestamp) -> Self {
        let namespace = sizing.namespace().unwrap_or_default();
        let status = sizing.status.unwrap_or_default();
        let ready = status.condition(READY);
        let state = SizingState::from_status(&status);
        let notes = notes(&status, &state);
        let plainly = |note: Note| match (NoteKind::from_note(&note), trial(&status, now)) {
            (NoteKind::Soaking, Some(message)) => Note { message, ..note },
            _ => note,
        };
        let containers = status.next_pod.iter().map(|(name, &resources)| ContainerStatus {
            name: name.clone(),
            baseline: status.baseline.get(name).or(status.injected.get(name)).copied().unwrap_or_default(),
            resources,
        });
        Self {
            namespace,
            kind: sizing.spec.target_ref.kind(),
            name: sizing.spec.target_ref.name,
            method: status.settings.get("apply.method").map(|method| method.value.clone()).unwrap_or_default(),
            ready: ready.is_some_and(|ready| ready.status == "True"),
            reason: ready.map(|ready| ready.reason.clone()).unwrap_or_default(),
            message: ready.map(|ready| ready.message.clone()).unwrap_or_default(),
            containers: containers.collect(),
            requests: status.effective_requests(),
            is_recommended: !status.recommended.is_empty(),
            highlights: highlights(&status, &state, &notes).into_iter().map(plainly).collect(),
            reasons: notes.iter().map(Note::to_string).collect(),
            pods: status.pods,
        }
    }
}

/// Lists the status's own notes, and then the conditions that hold a new size back without showing in `Ready`.
fn notes(status: &SizingStatus, state: &SizingState) -> Vec<Note> {
    let mut notes = status.reasons.clone();
    // A Recommendation can be held back while every Pod is at the last target.
    let has_target = status.condition(TARGET_APPROVED).is_some_and(|approved| approved.status == "True");
    if has_target && !matches!(state.approval, Some(ApprovalState::Approved | ApprovalState::InvalidSetting)) {
        notes.extend(condition_note(status, TARGET_APPROVED));
    }
    if state.has_recommender_failed {
        notes.extend(condition_note(status, RECOMMENDER_READY));
    }
    notes
}

/// Says why the workload is not ready, unless it only lacks a Recommendation, and adds the notes that are not routine.
fn highlights(status: &SizingStatus, state: &SizingState, notes: &[Note]) -> Vec<Note> {
    let is_ready = status.condition(READY).is_some_and(|ready| ready.status == "True");
    let why_unready = if is_ready || state.readiness == Some(Readiness::NoRecommendation) {
        None
    } else {
        Some(condition_note(status, READY).unwrap_or(Note { reason: String::new(), message: String::new() }))
    };
    let rest =
        notes.iter().filter(|&note| !NoteKind::from_note(note).is_routine() && Some(note) != why_unready.as_ref());
    why_unready.iter().chain(rest).cloned().collect()
}

impl UnusedRecommendation {
    /// Returns `None` for a Recommendation that is in use.
    pub fn new(namespace: String, recommendation: Recommendation) -> Option<Self> {
        let (reason, message) =
            match recommendation.conditions.into_iter().find(|condition| condition.type_ == ACCEPTED) {
                // snug's own Recommendation is not listed, since a user's is expected to outrank it.
                Some(accepted) if accepted.status == "True" || recommendation.is_own => return None,
                Some(refused) => (refused.reason, refused.message),
                None => ("NotSeen".into(), NOT_SEEN.into()),
            };
        Some(Self { namespace, name: recommendation.origin.name, reason, message })
    }
}

impl WorkloadStatus {
    fn title(&self) -> String {
        format!("{}/{}", self.kind.lowercase(), self.name)
    }

    fn row(&self) -> Vec<String> {
        let (EffectiveRequests { baseline, recommended, .. }, requested) =
            (self.requests, self.requests.readable_mean());
        let requests =
            Resource::ALL.map(|resource| text::transition(resource.request(), baseline[resource], requested[resource]));
        let recommended = Resource::ALL.map(|resource| text::amount(resource.request(), recommended[resource]));
        let recommended = if self.is_recommended { recommended.join(", ") } else { "-".into() };
        let soaking = self.highlights.iter().find(|note| NoteKind::from_note(note) == NoteKind::Soaking);
        let reason = match soaking {
            Some(note) if self.ready => &note.reason,
            _ => &self.reason,
        };
        // During a soak, the Pods that are at the last target have yet to get the new one.
        let pods = self.pods.as_ref().map_or("-".into(), |pods| match soaking {
            Some(_) => format!("canary/{}", pods.total),
            None => format!("{}/{}", pods.at_target, pods.total),
        });
        let [cpu, memory] = requests;
        vec![self.namespace.clone(), self.title(), cpu, memory, recommended, pods, reason.clone(), self.method.clone()]
    }
}

impl Status {
    /// Lists the notes under the workloads that they are about. A note that several share comes once, and first.
    fn notes_by_subject(&self) -> Vec<(String, Vec<String>)> {
        let is_its_own = |note: &&Note| self.off.as_ref().is_none_or(|off| !note.message.ends_with(off));
        // A gate's messages differ only in names and times.
        let key = |note: &Note| {
            if NoteKind::from_note(note) == NoteKind::Gate { note.reason.clone() } else { note.to_string() }
        };
        let name = |workload: &WorkloadStatus| format!("{}/{}", workload.namespace, workload.title());
        let readable = |note: &Note| text::with_utc_times(&note.to_string());
        let mut sharers = BTreeMap::<String, Vec<(&WorkloadStatus, &Note)>>::new();
        for workload in &self.workloads {
            for note in workload.highlights.iter().filter(is_its_own) {
                sharers.entry(key(note)).or_default().push((workload, note));
            }
        }
        sharers.retain(|_, all| all.len() > 1);
        let shared = sharers.values().filter_map(|all| {
            let (first, note) = all.first()?;
            Some((format!("{}, such as {}", text::counted(all.len(), "workload"), name(first)), vec![readable(note)]))
        });
        let own = self.workloads.iter().map(|workload| {
            let notes = workload.highlights.iter().filter(is_its_own).filter(|note| !sharers.contains_key(&key(note)));
            (name(workload), notes.map(readable).collect())
        });
        shared.chain(own).collect()
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.off.iter().try_for_each(|off| writeln!(f, "{}.\n", text::printable(off)))?;
        if self.workloads.is_empty() {
            writeln!(
                f,
                "No workloads found. snug sizes those in namespaces labelled snug.dev/enabled=true; -A looks in all of them."
            )?;
        } else {
            let header = [
                "NAMESPACE",
                "WORKLOAD",
                "CPU REQUEST",
                "MEMORY REQUEST",
                "RECOMMENDED",
                "AT TARGET",
                "STATUS",
                "METHOD",
            ];
            text::table(f, &header, self.workloads.iter().map(WorkloadStatus::row))?;
        }
        let workloads = self.notes_by_subject().into_iter();
        let unused = self.unused_recommendations.iter().map(|unused| {
            (
                format!("{}/recommendation/{}", unused.namespace, unused.name),
                vec![format!("{}: {}", unused.reason, unused.message)],
            )
        });
        f.write_str(&text::notes(workloads.chain(unused)))?;
        self.coverage.iter().try_for_each(|namespace| {
            writeln!(f, "\n{}.", text::printable(&coverage::summary(namespace)))?;
            namespace.gaps.iter().try_for_each(|gap| writeln!(f, "  {}.", text::printable(&coverage::describe(gap))))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{Cluster, NOW, annotated, recommendation, workload};

    #[test]
    fn a_recommendation_shows_before_it_is_applied_and_a_shared_reason_is_said_once() {
        let row = |name: &str| {
            let unasked = annotated(workload("Deployment", name, "app 1/- -/-"), "auto-deploy: 'false'");
            let status = Cluster::with([unasked, recommendation("Deployment", name, "app 250m/- -/-")]).status(name);
            let spec = json!({"targetRef": {"kind": "Deployment", "name": name}});
            let sizing = json!({"metadata": {"namespace": "shop"}, "spec": spec, "status": status});
            WorkloadStatus::new(serde_json::from_value(sizing).unwrap(), NOW)
        };
        let workloads = ["api", "cart", "web"].map(row).into();
        let said =
            Status { off: None, workloads, unused_recommendations: Vec::new(), coverage: Vec::new() }.to_string();
        let counts = ["250m, -", "3 workloads, such as shop/deployment/api", "snug only recommends here"];
        assert_eq!(counts.map(|part| said.matches(part).count()), [3, 1, 1], "{said}");
    }
}
