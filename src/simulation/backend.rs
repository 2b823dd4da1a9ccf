//! How the simulated API server answers the applier's calls. snug can crash before any write.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::LazyLock;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::adversary::{Answer, WriteKind};
use super::controllers::owned_by;
use super::server::{is_ready, resources};
use super::{World, workload_of};
use crate::api::TargetRef;
use crate::api::delivery::PodRef;
use crate::api::pod_records::{Attempt, Originals, PodRecord};
use crate::api::scale_point::OriginalTargets;
use crate::api::sizing::{READY, sizing_name};
use crate::applier::backend::{ApiWrite, Backend, WriteError};
use crate::cluster::CallError;
use crate::index::Index;
use crate::model::event::Event;
use crate::model::reason::Code;
use crate::model::resources::{Field, Resource, Resources};
use crate::model::updates::RESTARTED_AT;
use crate::model::usage::Usage;
use crate::model::workload::{OwnerRef, WorkloadId};
use crate::reconcile::lane::Lane;
use crate::reconcile::pods::TemplatePatch;
use crate::telemetry::metrics::Metrics;

/// Every history counts into these metrics.
pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);
const HPA: &str = "HorizontalPodAutoscaler";

/// One reconcile's connection to the world.
pub struct Connection<'a> {
    world: RefCell<&'a mut World>,
    /// The limiters that the simulation checks count only routine changes.
    lane: Lane,
    has_crashed: Cell<bool>,
    has_met_its_bug: Cell<bool>,
}

impl<'a> Connection<'a> {
    pub fn new(world: &'a mut World, lane: Lane) -> Self {
        Self { world: world.into(), lane, has_crashed: false.into(), has_met_its_bug: false.into() }
    }

    pub fn has_met_its_bug(&self) -> bool {
        self.has_met_its_bug.get()
    }

    pub fn has_crashed(&self) -> bool {
        self.has_crashed.get()
    }
}

impl Backend for Connection<'_> {
    fn now(&self) -> Timestamp {
        self.world.borrow().clock()
    }

    fn index(&self) -> impl Deref<Target = Index> {
        Ref::map(self.world.borrow(), |world| &world.snug.index)
    }

    fn metrics(&self) -> &Metrics {
        &METRICS
    }

    async fn write(&self, _: &str, write: ApiWrite<'_>) -> Result<String, WriteError> {
        let mut world = self.world.borrow_mut();
        if self.has_crashed() || world.is_unlucky(4) {
            self.has_crashed.set(true);
            return Err(WriteError::NotLeader);
        }
        let Precondition { kind, name, field, value } = precondition(&write);
        if world.buggy_workload.is_some_and(|workload| name.contains(workload)) {
            self.has_met_its_bug.set(true);
            std::panic::resume_unwind(Box::new("a bug"));
        }
        let found = world.server.get(kind, &name).and_then(|object| object["metadata"][field].as_str());
        if found != value || world.is_unlucky(3) {
            return Err(CallError::answered("write", 409, "the object has been modified").into());
        }
        match WriteKind::from_write(&write).and_then(|write| world.meet_adversary(write, kind, &name)) {
            Some(Answer::Refuse) => return Err(CallError::answered("write", 403, "the adversary denied it").into()),
            Some(Answer::Ignore) => {}
            Some(Answer::UndoAfter(_)) | None => world.apply(kind, &name, write, self.lane)?,
        }
        Ok(world.server.version_of(kind, &name).unwrap_or_default())
    }

    async fn pod_version(&self, _: &str, name: &str) -> Result<Option<String>, CallError> {
        Ok(self.world.borrow().server.version_of("Pod", name))
    }

    fn publish(&self, _: &str, workload: &OwnerRef, event: Event) {
        let mut world = self.world.borrow_mut();
        world.log(format!("  {}: {}", event.reason, event.message));
        if Code::is_among(&event.reason, &[Code::Reverted, Code::IncreaseBackedOut]) {
            world.adversary.note_relief(&workload.reference.name);
        }
        if Code::Reverted.is(&event.reason) {
            world.check_revert_had_a_symptom(&event.message);
        }
    }

    /// The wait always runs out, so the next reconcile may start from a stale Sizing.
    async fn await_sizing(&self, _: &WorkloadId, _: &str) {}

    /// The simulated Pods report no usage.
    async fn usage(&self, _: &WorkloadId, _: &BTreeSet<String>) -> Usage {
        Usage::default()
    }

    async fn webhook_mutates(&self) -> Result<bool, CallError> {
        Ok(!self.world.borrow_mut().is_unlucky(5))
    }

    /// Each workload has a PodDisruptionBudget that allows a disruption only while all its Pods are ready.
    async fn dry_run_eviction(&self, _: &str, pod: &PodRef) -> Result<(), CallError> {
        if self.world.borrow().server.pods_of(workload_of(&pod.name)).into_iter().all(is_ready) {
            return Ok(());
        }
        let mut refusal = CallError::answered("evict a Pod", 429, "it would violate the budget");
        refusal.causes.push("DisruptionBudget".into());
        Err(refusal)
    }
}

/// The object that a write is for, and the value that a field of its metadata must have.
struct Precondition<'a> {
    kind: &'static str,
    name: String,
    field: &'static str,
    /// Unset if the object must not exist.
    value: Option<&'a str>,
}

fn precondition<'a>(write: &ApiWrite<'a>) -> Precondition<'a> {
    let version = |kind, name: &str, value| Precondition { kind, name: name.into(), field: "resourceVersion", value };
    let uid = |kind, name: &str, value| Precondition { kind, name: name.into(), field: "uid", value };
    match *write {
        ApiWrite::CreateSizing { workload } => version("Sizing", &sizing_name(&workload.reference), None),
        ApiWrite::DeleteSizing { workload, resource_version }
        | ApiWrite::SetSizingStatus { workload, resource_version, .. } => {
            version("Sizing", &sizing_name(&workload.reference), Some(resource_version))
        }
        ApiWrite::SetRecommendationStatus(write) => {
            version("Recommendation", &write.name, Some(&write.resource_version))
        }
        ApiWrite::SetScalerTargets(scaler) => version(HPA, &scaler.name, Some(&scaler.resource_version)),
        ApiWrite::Evict(pod) | ApiWrite::ExpirePod(pod) => uid("Pod", &pod.name, Some(&pod.uid)),
        ApiWrite::RestartWorkload { workload, resource_version, .. }
        | ApiWrite::PatchTemplate { workload, resource_version, .. } => {
            version("Deployment", &workload.name, Some(resource_version))
        }
        ApiWrite::ReleaseFields(release) => {
            version(release.kind.label(), &release.name, Some(&release.resource_version))
        }
        ApiWrite::AnnotatePod { pod, .. } | ApiWrite::ResizePod { pod, .. } => match pod.resource_version {
            Some(resource_version) => version("Pod", pod.name, Some(resource_version)),
            None => uid("Pod", pod.name, Some(pod.uid)),
        },
    }
}

impl World {
    /// Makes a write whose precondition holds, unless an admission rule refuses it.
    fn apply(&mut self, kind: &'static str, name: &str, write: ApiWrite<'_>, lane: Lane) -> Result<(), CallError> {
        let meets_admission = matches!(
            write,
            ApiWrite::Evict(_)
                | ApiWrite::RestartWorkload { .. }
                | ApiWrite::PatchTemplate { .. }
                | ApiWrite::ResizePod { .. }
        );
        if let ApiWrite::ResizePod { sizes, .. } = write {
            self.check_resize(name, &sizes["app"])?;
        }
        if meets_admission && self.is_unlucky(8) {
            self.log(format!("a policy denies a write to {name}"));
            return Err(CallError::answered("write", 403, "a policy denied it"));
        }
        match write {
            ApiWrite::CreateSizing { workload } => {
                let owner = owned_by(
                    "Deployment",
                    &json!({"metadata": {"name": workload.reference.name, "uid": workload.uid}}),
                );
                let spec = json!({"targetRef": TargetRef::from(&workload.reference)});
                self.put(kind, name, Some(json!({"metadata": {"ownerReferences": owner}, "spec": spec})));
            }
            ApiWrite::DeleteSizing { .. } => self.put(kind, name, None),
            ApiWrite::SetSizingStatus { status, .. } => {
                let ready = status.condition(READY).map(|ready| format!("{}: {}", ready.reason, ready.message));
                self.log(format!("{name} is saved: {}", ready.unwrap_or_default()));
                self.edit(kind, name, |sizing| sizing["status"] = json!(status));
            }
            ApiWrite::SetRecommendationStatus(write) => {
                self.merge(kind, name, json!({"status": {"conditions": write.conditions}}));
            }
            ApiWrite::SetScalerTargets(scaler) => {
                let percent = scaler.metrics[0].percent;
                self.log(format!("the target of {name}'s HPA is {percent}%"));
                self.edit(kind, name, |hpa| {
                    hpa["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"] = percent.into();
                    json_patch::merge(
                        hpa,
                        &json!({"metadata": {"annotations": {OriginalTargets::KEY: scaler.record}}}),
                    );
                });
            }
            ApiWrite::Evict(_) | ApiWrite::ExpirePod(_) => {
                self.log(format!("{name} is evicted"));
                self.check_outage(workload_of(name), name);
                self.check_disruption(name, lane);
                self.put(kind, name, None);
            }
            ApiWrite::RestartWorkload { restarted_at, .. } => {
                let template = json!({"metadata": {"annotations": {RESTARTED_AT: restarted_at}}});
                self.change_template(name, lane, |written| json_patch::merge(written, &template));
            }
            ApiWrite::PatchTemplate { patch, .. } => {
                self.change_template(name, lane, |template| patch_template(template, patch))
            }
            ApiWrite::ReleaseFields(_) => panic!("the simulated server gives snug no fields to release"),
            ApiWrite::AnnotatePod { records, .. } => {
                self.log(format!("{name} is annotated: {}", json!(records).to_string().replace(['\\', '"'], "")));
                self.merge(kind, name, json!({"metadata": {"annotations": records}}));
                self.check_nothing_compounds(self.server.get(kind, name).unwrap());
            }
            ApiWrite::ResizePod { sizes, .. } => self.resize(name, sizes["app"], lane),
        }
        Ok(())
    }

    fn change_template(&mut self, name: &str, lane: Lane, change: impl FnOnce(&mut Value)) {
        self.edit("Deployment", name, |deployment| change(&mut deployment["spec"]["template"]));
        let template = self.server.get("Deployment", name).unwrap()["spec"]["template"].clone();
        self.log(format!("{name} is rolled out with {}", resources(&template)));
        self.check_nothing_compounds(&template);
        if !self.server.pods_of(name).is_empty() {
            self.check_disruption(name, lane);
        }
    }

    fn check_resize(&mut self, name: &str, to: &Resources) -> Result<(), CallError> {
        let from = resources(self.server.get("Pod", name).unwrap());
        self.log(format!("{name} is asked to go from {from} to {to}"));
        assert_eq!(self.server.why_not_resizable(&from, to), None, "a resize is invalid");
        if self.server.can_afford(to.requests.cpu.unwrap_or_default() - from.requests.cpu.unwrap_or_default()) {
            Ok(())
        } else {
            Err(CallError::answered("resize a Pod", 403, "exceeded quota"))
        }
    }

    fn resize(&mut self, name: &str, to: Resources, lane: Lane) {
        let pod = self.server.get("Pod", name).unwrap();
        let attempt = pod["metadata"]["annotations"][Attempt::KEY].as_str().map(|text| Attempt::decode(text).unwrap());
        let is_withdrawal = attempt.is_some_and(|attempt| attempt.failure.is_some());
        let restarts = pod["spec"]["containers"][0]["resizePolicy"].is_array()
            && resources(pod).only(Resource::Memory) != to.only(Resource::Memory);
        if restarts && !is_withdrawal && is_ready(pod) {
            self.check_outage(workload_of(name), name);
            self.check_disruption(name, lane);
        } else if !restarts && !is_withdrawal {
            self.check_resize_rate(lane);
        }
        self.edit("Pod", name, |pod| {
            if resources(pod).requests.cpu != to.requests.cpu {
                pod["metadata"].as_object_mut().unwrap().remove("managedFields");
            }
            pod["spec"]["containers"][0]["resources"] = json!(to);
        });
        self.check_nothing_compounds(self.server.get("Pod", name).unwrap());
    }
}

fn patch_template(template: &mut Value, patch: &TemplatePatch) {
    let mut size = resources(template);
    for container in &patch.containers {
        for field in Field::ALL {
            size[field] = if container.remove.contains(&field) { None } else { container.set[field].or(size[field]) };
        }
    }
    template["spec"]["containers"][0]["resources"] = json!(size);
    let record = patch.record.as_ref().map(Originals::encode);
    json_patch::merge(template, &json!({"metadata": {"annotations": {Originals::KEY: record}}}));
}
