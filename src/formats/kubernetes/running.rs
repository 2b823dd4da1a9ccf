//! A stored Pod with its status.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::container::Requirements;
use super::pod::PodSpec;
use super::resource_list::ResourceList;
use super::{Object, parse};
use crate::formats::duration;
use crate::model::container_status::{ContainerStatus, Creation, Exit, ExitCause, Kill};
use crate::model::group::may_be_a_run;
use crate::model::resources::{ByResource, Resource};
use crate::model::running::{Progress, RunningPod, Termination, Unschedulable};
use crate::model::selector::Labels;
use crate::model::time::later_by;
use crate::model::workload::WorkloadKind;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// Annotations that ask for a Pod to be left running, each with the value that lifts it.
const PROTECTIONS: [(&str, &str); 4] = [
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "true"),
    ("descheduler.alpha.kubernetes.io/prefer-no-eviction", "false"),
    (DO_NOT_DISRUPT, "false"),
    ("karpenter.sh/do-not-evict", "false"),
];

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: String,
    reason: String,
    message: String,
    start_time: Option<Timestamp>,
    observed_generation: Option<i64>,
    conditions: Vec<PodCondition>,
    init_container_statuses: Vec<StatusEntry>,
    container_statuses: Vec<StatusEntry>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodCondition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StatusEntry {
    name: String,
    ready: Option<bool>,
    restart_count: u32,
    state: State,
    last_state: State,
    allocated_resources: Option<ResourceList>,
    resources: Option<Requirements>,
}

#[derive(Debug, Default, Deserialize)]
struct State {
    waiting: Option<Run>,
    running: Option<Run>,
    terminated: Option<Run>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Run {
    reason: String,
    exit_code: i32,
    #[serde(rename = "containerID")]
    container_id: String,
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
}

/// Reads a Pod, keeping the annotations under `prefix`. A finished Pod gives nothing, unless it failed with an OOM kill
/// or with such an annotation.
pub fn read_pod(json: &str, prefix: &str) -> Result<Option<RunningPod>, String> {
    let Object { metadata, spec, status } = parse::<Object<'_, PodSpec<'_>, PodStatus>>(json)?;
    let spec = spec.ok_or("spec is missing")?;
    let status = status.unwrap_or_default();
    let entries = status.init_container_statuses.iter().chain(&status.container_statuses);
    let statuses: Vec<ContainerStatus> = entries.map(|entry| entry.to_status(&metadata.uid.0)).collect();
    let failed = status.phase == "Failed";
    let ours = || metadata.all_annotations().filter(|(key, _)| key.starts_with(prefix));
    let is_of_interest = ours().next().is_some() || statuses.iter().any(|status| !status.kills.is_empty());
    if status.phase == "Succeeded" || (failed && !is_of_interest) {
        return Ok(None);
    }
    let controller = metadata.controller();
    let revision = controller.as_ref().and_then(|owner| match owner.reference.kind {
        WorkloadKind::StatefulSet => metadata.labels.get("controller-revision-hash"),
        WorkloadKind::DaemonSet => metadata.labels.get("pod-template-generation"),
        _ => None,
    });
    let is_expendable = spec.priority.is_some_and(i32::is_negative);
    let mut spec = spec.to_pod();
    // The node is the scheduler's choice, not the Pod's: sizing must see the Pod as admission did.
    let node = Arc::make_mut(&mut spec.placement).node_name.take();
    let ready = status.conditions.iter().find(|condition| condition.r#type == "Ready");
    let protections = PROTECTIONS.into_iter().filter_map(|(key, lifted)| {
        let value = metadata.annotation(key).map(str::trim).filter(|value| !value.eq_ignore_ascii_case(lifted))?;
        // Karpenter also takes a duration, which counts from the Pod's start.
        let length = if key == DO_NOT_DISRUPT { duration::parse(value).ok() } else { None };
        let until = length.filter(|length| length.is_positive()).zip(status.start_time);
        Some((key, until.map(|(length, start)| later_by(start, length))))
    });
    let protection = protections.min_by_key(|(_, until)| until.is_some());
    Ok(Some(RunningPod {
        name: (&metadata.name).into(),
        uid: (&metadata.uid).into(),
        resource_version: (&metadata.resource_version).into(),
        labels: if may_be_a_run(controller.as_ref()) { metadata.labels.to_labels() } else { Labels::new() },
        controller,
        real_controller: None,
        revision: revision.map(String::from),
        terminating: metadata.deletion_timestamp.is_some(),
        failed,
        termination: status.termination(),
        unschedulable: if node.is_none() { status.unschedulable(is_expendable) } else { None },
        last_transition: status.last_transition().max(metadata.creation_timestamp),
        created: metadata.creation_timestamp,
        started: status.start_time,
        starting: node.is_some() && status.phase == "Pending",
        node,
        ready: ready.is_some_and(|ready| ready.status == "True")
            && status.container_statuses.iter().all(|entry| entry.ready != Some(false)),
        since: ready.and_then(|ready| ready.last_transition_time).or(metadata.creation_timestamp),
        protected_by: protection.map(|(key, _)| key),
        protected_until: protection.and_then(|(_, until)| until),
        spec: spec.into(),
        increase: ByResource::default(),
        annotations: Arc::new(ours().map(|(key, value)| (key.into(), value.into())).collect()),
        outside_resizes: Vec::new(),
        statuses,
        progress: if status.phase == "Running" { status.progress(metadata.generation) } else { Progress::Settled },
    }))
}

/// Returns the UID of a Pod that failed because it was preempted, and when that was.
pub fn read_preemption(json: &str) -> Option<(String, Timestamp)> {
    let Object { metadata, status, .. } = parse::<Object<'_, IgnoredAny, PodStatus>>(json).ok()?;
    let status = status.filter(|status| status.phase == "Failed")?;
    let by_scheduler = |c: &PodCondition| c.r#type == "DisruptionTarget" && c.reason == "PreemptionByScheduler";
    let preempted = status.reason == "Preempting" || status.conditions.iter().any(by_scheduler);
    if !preempted {
        return None;
    }
    Some(((&metadata.uid).into(), status.last_transition().max(metadata.creation_timestamp)?))
}

impl PodStatus {
    fn last_transition(&self) -> Option<Timestamp> {
        self.conditions.iter().filter_map(|condition| condition.last_transition_time).max()
    }

    fn termination(&self) -> Option<Termination> {
        let disruption = self.conditions.iter().find(|c| c.r#type == "DisruptionTarget" && c.status == "True");
        let mut messages = disruption.map(|condition| &condition.message).into_iter().chain([&self.message]);
        match self.reason.as_str() {
            _ if messages.any(|message| message.contains("was low on resource: memory")) => {
                Some(Termination::MemoryEviction)
            }
            "OutOfcpu" => Some(Termination::Rejection(Resource::Cpu)),
            "OutOfmemory" => Some(Termination::Rejection(Resource::Memory)),
            "" if disruption.is_none() => None,
            _ => Some(Termination::Other),
        }
    }

    fn unschedulable(&self, is_expendable: bool) -> Option<Unschedulable> {
        let refusal = self.conditions.iter().find(|c| c.r#type == "PodScheduled" && c.reason == "Unschedulable")?;
        let short_of = ByResource::from_fn(|resource| refusal.message.contains(&format!("Insufficient {resource}")));
        Some(Unschedulable { since: refusal.last_transition_time, short_of, is_expendable })
    }

    fn progress(&self, generation: i64) -> Progress {
        // Until the kubelet has seen this spec, its conditions are about an earlier one.
        if self.observed_generation.is_some_and(|observed| observed < generation) {
            return Progress::Unseen;
        }
        let holds = |kind: &str| self.conditions.iter().find(|c| c.r#type == kind && c.status == "True");
        match (holds("PodResizePending"), holds("PodResizeInProgress")) {
            (Some(pending), _) if pending.reason == "Infeasible" => Progress::Infeasible(pending.message.clone()),
            (Some(pending), _) => Progress::Deferred(pending.message.clone()),
            (None, Some(applying)) if applying.reason == "Error" => Progress::Error(applying.message.clone()),
            (None, Some(_)) => Progress::Applying,
            (None, None) => Progress::Settled,
        }
    }
}

impl StatusEntry {
    fn to_status(&self, pod_uid: &str) -> ContainerStatus {
        let ended = || [&self.last_state, &self.state].into_iter().filter_map(|state| state.terminated.as_ref());
        let kills = ended().filter(|run| run.to_exit().cause == ExitCause::OomKill).map(|run| {
            let whole = format!("{pod_uid}/{}/{}/{}", self.name, run.container_id, run.finished_at.unwrap_or_default());
            Kill { id: format!("{:08x}", crc32fast::hash(whole.as_bytes())), at: run.finished_at }
        });
        ContainerStatus {
            name: self.name.clone(),
            running: self.state.running.is_some(),
            running_since: self.state.running.as_ref().and_then(|run| run.started_at),
            ready: self.ready.unwrap_or(self.state.running.is_some()),
            creation: self.state.waiting.as_ref().and_then(|waiting| match waiting.reason.as_str() {
                "ContainerCreating" => Some(Creation::UnderWay),
                "CreateContainerError" | "RunContainerError" => Some(Creation::Refused),
                _ => None,
            }),
            restarts: self.restart_count,
            last_exit: ended().next_back().map(Run::to_exit),
            kills: kills.collect(),
            allocated: self.allocated_resources.as_ref().map(|list| list.amounts),
            actual: self.resources.as_ref().map(Requirements::to_resources),
        }
    }
}

impl Run {
    fn to_exit(&self) -> Exit {
        let cause = match self.reason.as_str() {
            "OOMKilled" => ExitCause::OomKill,
            "Unknown" | "ContainerStatusUnknown" => ExitCause::Unknown,
            _ => ExitCause::Code(self.exit_code),
        };
        // A container that never started is said to have started in 1970.
        let started = self.started_at.filter(|&time| time > Timestamp::UNIX_EPOCH).or(self.finished_at);
        Exit { cause, started, finished: self.finished_at }
    }
}
