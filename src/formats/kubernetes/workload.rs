//! Kubernetes' own six workload kinds. Their fields do not clash, so one view reads them all.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pod::equalities;
use super::workload_parts::{ARGO_REVISION, Count, LabelSelector, RollingUpdate, Template};
use super::{Metadata, Object, Text, controllers, knative, managed_fields, parse};
use crate::model::updates::{self, RESTARTED_AT, Updates};
use crate::model::workload::{IntermediateOwner, OwnerRef, Workload, WorkloadKind};

const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";
const DAEMON_SET_REVISION: &str = "deprecated.daemonset.template.generation";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(alias = "parallelism")]
    replicas: Option<Count>,
    #[serde(borrow)]
    selector: LabelSelector<'a>,
    template: Option<Template<'a>>,
    #[serde(alias = "updateStrategy")]
    strategy: Strategy<'a>,
    #[serde(alias = "suspend")]
    paused: Text<'a>,
    min_ready_seconds: Option<Count>,
    volume_claim_templates: Vec<IgnoredAny>,
    job_template: Option<Box<JobTemplate<'a>>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct JobTemplate<'a> {
    #[serde(borrow)]
    spec: Spec<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy<'a> {
    #[serde(borrow)]
    r#type: Text<'a>,
    rolling_update: RollingUpdate<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    #[serde(alias = "currentNumberScheduled")]
    replicas: u32,
    #[serde(alias = "updatedNumberScheduled")]
    updated_replicas: u32,
    #[serde(alias = "numberReady")]
    ready_replicas: u32,
    desired_number_scheduled: Option<u32>,
    update_revision: Option<String>,
    conditions: Vec<Condition>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

/// What an object of a workload kind turns out to be.
pub enum WorkloadObject {
    Workload(Box<Workload>),
    IntermediateOwner(IntermediateOwner),
}

/// Reads an object of a workload kind, keeping the template annotation named `record`. `manager` is snug's own.
pub fn read_workload<'a>(
    kind: &WorkloadKind,
    json: &'a str,
    record: &str,
    manager: &str,
) -> Result<(Metadata<'a>, WorkloadObject), String> {
    if !kind.is_built_in() {
        let (metadata, workload) = controllers::read(kind, json)?;
        let uid = (&metadata.uid).into();
        // OpenShift makes a ReplicationController with no replicas and then scales it, so none counts as idle.
        let link = |parent| IntermediateOwner { uid, parent, revision: None, replicas: 0, idle: false };
        let object = match parent(kind, &metadata) {
            Some(parent) => WorkloadObject::IntermediateOwner(link(parent)),
            None => WorkloadObject::Workload(workload.into()),
        };
        return Ok((metadata, object));
    }
    let Object { metadata, spec, status } = parse::<Object<'_, Spec<'_>, Status>>(json)?;
    let mut spec = spec.unwrap_or_default();
    let status = status.unwrap_or_default();
    let paused = spec.paused.0.eq_ignore_ascii_case("true");
    let holds =
        |kind: &str| status.conditions.iter().any(|condition| condition.r#type == kind && condition.status == "True");
    let failed = holds("Failed");
    let finished = holds("Failed") || holds("Complete");
    if let Some(job) = spec.job_template.take() {
        spec = job.spec;
    }
    let replicas = if kind.is_batch() && (paused || finished) {
        0
    } else {
        status.desired_number_scheduled.or(spec.replicas.map(|count| count.0)).unwrap_or(1)
    };
    let revision = match kind {
        // After a rollback, Pods of an earlier generation are up to date. Only the counts say so.
        WorkloadKind::DaemonSet
            if status.observed_generation >= metadata.generation
                && status.updated_replicas >= status.replicas.max(1) =>
        {
            None
        }
        WorkloadKind::DaemonSet => metadata.annotation(DAEMON_SET_REVISION).map(String::from),
        WorkloadKind::StatefulSet => status.update_revision,
        _ => metadata.annotation(ARGO_REVISION).or(metadata.annotation(DEPLOYMENT_REVISION)).map(String::from),
    };
    if let Some(parent) = parent(kind, &metadata) {
        // Several Revisions can serve side by side for good, so none is outgoing.
        let (revision, counted) = if *kind == WorkloadKind::Deployment { (None, replicas) } else { (revision, 0) };
        // A failed Job links its Pods' OOM kills to its CronJob.
        let idle = replicas == 0 && status.replicas == 0 && !failed;
        let link = IntermediateOwner { uid: (&metadata.uid).into(), parent, revision, replicas: counted, idle };
        return Ok((metadata, WorkloadObject::IntermediateOwner(link)));
    }

    let template = spec.template.unwrap_or_default();
    let mut workload = template.workload(kind, &metadata);
    if workload.template.containers.is_empty() {
        return Err("the Pod template is missing; add it, with its containers".into());
    }
    if workload.template.container("").is_some() {
        return Err("a container of the Pod template has no name; add one".into());
    }
    if workload.owner.as_ref().is_some_and(knative::is_revision) {
        workload.template.containers.retain(|container| container.name != knative::QUEUE_PROXY);
    }
    let (strategy, surge) = spec.strategy.read(kind, replicas)?;
    let unfinished = match strategy {
        updates::Strategy::OnDelete => false,
        updates::Strategy::Rolling { partition, .. } if partition > 0 => {
            status.updated_replicas < replicas.saturating_sub(partition)
        }
        _ => status.updated_replicas < status.replicas,
    };
    let record = template.metadata.annotation(record).map(String::from);
    let ownership = managed_fields::ownership(json);
    // Without a record, a claim on no amount is that of a restart, which stays in the template.
    let is_changed = record.is_some() || ownership.iter().all(|claim| claim.manager != manager);
    let workload = Workload {
        has_fields_to_release: managed_fields::must_release(json, manager, is_changed),
        record,
        ownership,
        has_claim_templates: !spec.volume_claim_templates.is_empty(),
        updates: Updates {
            min_ready: Count::seconds(spec.min_ready_seconds),
            strategy,
            paused,
            under_way: !kind.is_batch() && (unfinished || status.observed_generation < metadata.generation),
            generation: metadata.generation,
            restarted_at: template.metadata.annotation(RESTARTED_AT).map(String::from),
        },
        // A CronJob has no selector; its Pods at least carry the template's labels.
        selector: if *kind == WorkloadKind::CronJob {
            equalities(&template.metadata.labels)
        } else {
            spec.selector.into()
        },
        replicas,
        has_ready_pods: status.ready_replicas > 0,
        is_without_pods: status.observed_generation > 0 && status.replicas == 0,
        surge,
        revision,
        ..workload
    };
    Ok((metadata, WorkloadObject::Workload(Box::new(workload))))
}

/// Returns the owner that replaces this object at each release or run, and so is the workload in its place.
fn parent(kind: &WorkloadKind, metadata: &Metadata<'_>) -> Option<OwnerRef> {
    let owner = metadata.controller()?;
    match (kind, &owner.reference.kind) {
        (WorkloadKind::ReplicaSet, _) | (WorkloadKind::Job, WorkloadKind::CronJob) => Some(owner),
        (_, above) if above.intermediate().as_ref() == Some(kind) => Some(owner),
        (WorkloadKind::Deployment, _) if knative::is_revision(&owner) => knative::service_of(metadata),
        _ => None,
    }
}

impl Strategy<'_> {
    fn read(&self, kind: &WorkloadKind, replicas: u32) -> Result<(updates::Strategy, u32), String> {
        match (kind, self.r#type.0.as_ref()) {
            (_, "Recreate") => Ok((updates::Strategy::Recreate, 0)),
            (_, "OnDelete") | (WorkloadKind::ReplicaSet | WorkloadKind::Job | WorkloadKind::CronJob, _) => {
                Ok((updates::Strategy::OnDelete, 0))
            }
            _ => self.rolling_update.read(kind, replicas).map_err(|problem| format!("rollingUpdate.{problem}")),
        }
    }
}
