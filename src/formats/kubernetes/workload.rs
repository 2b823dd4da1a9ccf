//! Kubernetes' own six workload kinds. Their fields do not clash, so one view reads them all.

use jiff::SignedDuration;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pod::{PodSpec, equalities};
use super::{Metadata, Object, Text, TextMap, controllers, managed_fields, parse};
use crate::formats::knative;
use crate::model::pod::Pod;
use crate::model::selector::{Labels, Selector};
use crate::model::updates::{self, RESTARTED_AT, Updates};
use crate::model::workload::{IntermediateOwner, OwnerRef, Workload, WorkloadKind, WorkloadRef};

const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";
pub(super) const ARGO_REVISION: &str = "rollout.argoproj.io/revision";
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

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Text<'_>")]
pub(super) struct Count(pub u32);

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LabelSelector<'a> {
    #[serde(borrow)]
    match_labels: TextMap<'a>,
    match_expressions: Selector,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Template<'a> {
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
    spec: Option<PodSpec<'a, Vec<Volume>>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<Claim>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Claim {
    claim_name: String,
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
pub(super) struct RollingUpdate<'a> {
    #[serde(borrow)]
    max_surge: Option<Text<'a>>,
    max_unavailable: Option<Text<'a>>,
    partition: Option<Count>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    #[serde(alias = "currentNumberScheduled")]
    replicas: u32,
    #[serde(alias = "updatedNumberScheduled")]
    updated_replicas: u32,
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
pub enum Reading {
    Workload(Box<Workload>),
    IntermediateOwner(IntermediateOwner),
}

/// Keeps the template annotation named `record`.
pub fn read_workload<'a>(kind: &WorkloadKind, json: &'a str, record: &str) -> Result<(Metadata<'a>, Reading), String> {
    if !kind.is_built_in() {
        return controllers::read(kind, json)
            .map(|(metadata, workload)| (metadata, Reading::Workload(workload.into())));
    }
    let Object { metadata, spec, status } = parse::<Object<'_, Spec<'_>, Status>>(json)?;
    let (mut spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
    let paused = spec.paused.0.eq_ignore_ascii_case("true");
    let holds =
        |kind: &str| status.conditions.iter().any(|condition| condition.r#type == kind && condition.status == "True");
    let (failed, finished) = (holds("Failed"), holds("Failed") || holds("Complete"));
    if let Some(job) = spec.job_template.take() {
        spec = job.spec;
    }
    let replicas = match kind.is_batch() && (paused || finished) {
        true => 0,
        false => status.desired_number_scheduled.or(spec.replicas.map(|count| count.0)).unwrap_or(1),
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
        return Ok((metadata, Reading::IntermediateOwner(link)));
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
    let workload = Workload {
        record: template.metadata.annotation(record).map(String::from),
        ownership: managed_fields::ownership(json),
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
        surge,
        revision,
        ..workload
    };
    Ok((metadata, Reading::Workload(Box::new(workload))))
}

/// What replaces the object at each release or run, and is the workload in its place.
fn parent(kind: &WorkloadKind, metadata: &Metadata<'_>) -> Option<OwnerRef> {
    let owner = metadata.controller()?;
    match (kind, &owner.reference.kind) {
        (WorkloadKind::ReplicaSet, _) | (WorkloadKind::Job, WorkloadKind::CronJob) => Some(owner),
        (WorkloadKind::Deployment, _) if knative::is_revision(&owner) => knative::service_of(metadata),
        _ => None,
    }
}

impl Template<'_> {
    /// What every kind has. It stands for one Pod, which nothing replaces.
    pub fn workload(&self, kind: &WorkloadKind, metadata: &Metadata<'_>) -> Workload {
        let volumes = self.spec.iter().flat_map(|pod| pod.volumes.iter().flatten());
        let claims = volumes.filter_map(|volume| volume.persistent_volume_claim.as_ref());
        let reference = WorkloadRef { kind: kind.clone(), name: (&metadata.name).into() };
        Workload {
            identity: OwnerRef { reference, uid: (&metadata.uid).into() },
            resource_version: (&metadata.resource_version).into(),
            created: metadata.creation_timestamp,
            labels: metadata.labels.to_labels(),
            owner: metadata.parent_cr(),
            template: self.spec.as_ref().map_or_else(Pod::default, PodSpec::to_pod),
            template_from: None,
            autoscaling: Labels::new(),
            template_keys: self.metadata.all_annotations().map(|(key, _)| key.into()).collect(),
            record: None,
            ownership: Vec::new(),
            claims: claims.map(|claim| claim.claim_name.clone()).collect(),
            has_claim_templates: false,
            updates: Updates::default(),
            selector: Selector::default(),
            replicas: 1,
            surge: 0,
            revision: None,
        }
    }
}

impl From<LabelSelector<'_>> for Selector {
    fn from(LabelSelector { match_labels, match_expressions }: LabelSelector<'_>) -> Self {
        Self([match_expressions.0, equalities(&match_labels).0].concat())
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

impl RollingUpdate<'_> {
    /// The strategy, and how many extra Pods it may run.
    pub fn read(&self, kind: &WorkloadKind, replicas: u32) -> Result<(updates::Strategy, u32), String> {
        let (surge, unavailable) = match kind {
            WorkloadKind::Deployment | WorkloadKind::Rollout => ("25%", "25%"),
            _ => ("0", "1"),
        };
        let pods = |name: &str, written: &Option<Text<'_>>, default: &str, round_up: bool| {
            let text = written.as_ref().map_or(default, |text| &text.0);
            let of_replicas =
                |percent: u32| replicas.saturating_mul(percent).saturating_add(99 * u32::from(round_up)) / 100;
            let pods = text.strip_suffix('%').map_or_else(|| text.parse(), |percent| percent.parse().map(of_replicas));
            pods.map_err(|_| format!("{name}: {text:?} is not a count; write it like 1 or 25%"))
        };
        let surge = pods("maxSurge", &self.max_surge, surge, true)?;
        let unavailable = pods("maxUnavailable", &self.max_unavailable, unavailable, *kind == WorkloadKind::DaemonSet)?;
        // With no surge, as in any restart by Argo, a controller takes one Pod down so as to move at all.
        let max_unavailable = unavailable.max((surge == 0 || *kind == WorkloadKind::Rollout).into());
        let partition = self.partition.map_or(0, |count| count.0);
        Ok((updates::Strategy::Rolling { max_unavailable, partition }, surge.min(replicas)))
    }
}

impl Count {
    pub fn seconds(count: Option<Self>) -> SignedDuration {
        SignedDuration::from_secs(count.map_or(0, |count| count.0.into()))
    }
}

impl TryFrom<Text<'_>> for Count {
    type Error = String;

    fn try_from(Text(text): Text<'_>) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("{text:?} is not a count; write a whole number such as 3"))
    }
}
