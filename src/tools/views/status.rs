//! The state of each workload, as its Sizing records it.

use std::fmt;

use kube::ResourceExt;
use serde::Serialize;

use super::text;
use crate::api::recommendation::ACCEPTED;
use crate::api::sizing::{Note, PodTally, READY, RECOMMENDER_READY, Sizing, TARGET_APPROVED};
use crate::index::Recommendation;
use crate::model::reason::Code;
use crate::model::resources::{Resource, Resources};
use crate::model::workload::WorkloadKind;

const NOT_SEEN: &str =
    "snug has not read it; check that snug is running, and that the namespace is labelled snug.dev/enabled=true";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub workloads: Vec<WorkloadStatus>,
    pub unused_recommendations: Vec<UnusedRecommendation>,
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
    /// Absent while there is no target to count against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pods: Option<PodTally>,
    reasons: Vec<String>,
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

impl From<Sizing> for WorkloadStatus {
    fn from(sizing: Sizing) -> Self {
        let namespace = sizing.namespace().unwrap_or_default();
        let status = sizing.status.unwrap_or_default();
        let ready = status.condition(READY);
        // A Recommendation can be held back while every Pod is at the last target.
        let waiting = status.condition(TARGET_APPROVED).filter(|approved| {
            approved.status == "True" && !Code::is_among(&approved.reason, &[Code::Approved, Code::InvalidSetting])
        });
        let stalled = status.condition(RECOMMENDER_READY).filter(|recommender| {
            let is_routine = Code::is_among(&recommender.reason, &[Code::NotEnoughData, Code::InvalidSetting]);
            recommender.status == "False" && !is_routine
        });
        let held = waiting
            .into_iter()
            .chain(stalled)
            .map(|held| Note { reason: held.reason.clone(), message: held.message.clone() });
        let reasons = status.reasons.iter().cloned().chain(held).map(|note| note.to_string()).collect();
        let containers = status.next_pod.iter().map(|(name, &resources)| ContainerStatus {
            name: name.clone(),
            baseline: status.baseline.get(name).copied().unwrap_or_default(),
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
            pods: status.pods,
            reasons,
        }
    }
}

impl UnusedRecommendation {
    pub fn of(namespace: String, recommendation: Recommendation) -> Option<Self> {
        let (reason, message) =
            match recommendation.conditions.into_iter().find(|condition| condition.type_ == ACCEPTED) {
                // It is no news that a user's own outranks the computed one.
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
        let requests = Resource::ALL.map(|resource| {
            let sum = |of: fn(&ContainerStatus) -> &Resources| {
                self.containers.iter().filter_map(|c| of(c).requests[resource]).reduce(|a, b| a + b)
            };
            text::transition(
                resource.request(),
                sum(|container| &container.baseline),
                sum(|container| &container.resources),
            )
        });
        let pods = self.pods.as_ref().map_or("-".into(), |pods| format!("{}/{}", pods.at_target, pods.total));
        let [cpu, memory] = requests;
        vec![self.namespace.clone(), self.title(), cpu, memory, pods, self.reason.clone(), self.method.clone()]
    }

    fn notes(&self) -> Vec<String> {
        // A size that follows the load is nearly always in one of these.
        let is_routine = |note: &str| {
            Code::is_among(note.split(':').next().unwrap_or(note), &[Code::Watching, Code::AwaitingSchedule])
        };
        let needs_words = !self.ready && self.reason != <&str>::from(Code::NoRecommendation);
        let first = needs_words.then(|| format!("{}: {}", self.reason, self.message));
        let rest = self.reasons.iter().filter(|&note| !is_routine(note) && Some(note) != first.as_ref());
        first.iter().chain(rest).cloned().collect()
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.workloads.is_empty() {
            writeln!(
                f,
                "No workloads found. snug sizes those in namespaces labelled snug.dev/enabled=true; -A looks in all of them."
            )?;
        } else {
            let header = ["NAMESPACE", "WORKLOAD", "CPU REQUEST", "MEMORY REQUEST", "AT TARGET", "STATUS", "METHOD"];
            text::table(f, &header, self.workloads.iter().map(WorkloadStatus::row))?;
        }
        let workloads = self
            .workloads
            .iter()
            .map(|workload| (format!("{}/{}", workload.namespace, workload.title()), workload.notes()));
        let unused = self.unused_recommendations.iter().map(|unused| {
            (
                format!("{}/recommendation/{}", unused.namespace, unused.name),
                vec![format!("{}: {}", unused.reason, unused.message)],
            )
        });
        f.write_str(&text::notes(workloads.chain(unused)))
    }
}
