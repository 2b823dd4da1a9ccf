//! Everything that is to be written for one workload. A workload that has converged has an empty agenda.

pub mod admission;
pub mod autoscalers;
pub mod boost;
pub mod cluster_scoped;
pub mod fleet_summary;
pub mod guard;
pub mod limiter;
mod next_pod;
pub mod pods;
pub mod status;
pub mod target;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use self::autoscalers::{Following, Moves, ScalerEdit};
use self::boost::BoostStep;
pub use self::next_pod::{DesiredState, forecast};
use self::pods::goal::Course;
use self::pods::{Action, Canary, Findings, InputRequest, Plan, Rollout, Step};
use self::status::Decisions;
use self::status::report::{self, Conditions};
use crate::api::recommendation::ACCEPTED;
use crate::api::sizing::SizingStatus;
use crate::index::permission::exclusion;
use crate::index::{Index, IndexedWorkload, NamespaceIndex, ObjectKey, Recommendation, choice};
use crate::model::event::Event;
use crate::model::pod::Pod;
use crate::model::reason::Reason;
use crate::model::resources::{ByResource, Side, differences};
use crate::model::running::RunningPod;
use crate::model::time::earliest;
use crate::model::workload::{OwnerRef, WorkloadId};
use crate::settings::Resolved;

#[derive(Debug, Default, PartialEq)]
pub struct Agenda {
    /// If set, nothing else is: find the answer, and ask for the agenda again.
    pub question: Option<InputRequest>,
    /// Written first: no Pod moves toward a target that is not on record.
    pub sizing: Option<SizingUpdate>,
    /// Next, so that no HPA sees a smaller request against its old target.
    pub scalers: Vec<ScalerEdit>,
    pub pods: Vec<PodStep>,
    pub disruption: Option<WorkloadAction>,
    pub recommendations: Vec<RecommendationUpdate>,
    /// Whether it spends a token of the limiter for disruptions.
    pub disrupts: bool,
    /// Whether a Pod is waiting for one of the limiter for resizes.
    pub is_throttled: bool,
    /// When to look again even if nothing changes.
    pub recheck: Option<Timestamp>,
}

#[derive(Debug, PartialEq)]
pub struct WorkloadAction {
    pub workload: OwnerRef,
    /// Of the workload, when the action was decided.
    pub resource_version: String,
    pub action: Action,
    pub news: Reason,
}

#[derive(Debug, PartialEq)]
pub struct SizingUpdate {
    pub workload: OwnerRef,
    pub stored: Stored,
    pub status: SizingStatus,
    pub news: Vec<Event>,
    /// How many OOM kills and episodes of pressure it adds.
    pub incidents: ByResource<u64>,
}

/// What is under the Sizing's name, with its resourceVersion.
#[derive(Debug, PartialEq)]
pub enum Stored {
    Nothing,
    Own(String),
    /// Left by an earlier workload of the same name.
    Namesake(String),
}

#[derive(Debug, PartialEq)]
pub struct PodStep<S = Step> {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// Unset for a Pod that has outlived it.
    pub workload: Option<OwnerRef>,
    /// The spec that the step was decided on.
    pub spec: Pod,
    pub step: S,
}

impl PodStep {
    pub fn lowers_a_request(&self) -> bool {
        let Step::Resize { attempt, .. } = &self.step else { return false };
        differences(&self.spec.sizes(), &attempt.to)
            .any(|change| change.field.0 == Side::Request && change.to < change.from)
    }
}

impl<S> PodStep<S> {
    fn new(pod: &RunningPod, workload: Option<&IndexedWorkload<'_>>, step: S) -> Self {
        Self {
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            resource_version: pod.resource_version.clone(),
            workload: workload.map(|workload| workload.object.identity.clone()),
            spec: pod.spec.clone(),
            step,
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct RecommendationUpdate {
    pub name: String,
    pub resource_version: String,
    pub conditions: Vec<Condition>,
}

pub fn agenda(cluster: &Index, id: &WorkloadId, findings: &Findings) -> Agenda {
    let Some(namespace) = cluster.namespace(&id.namespace) else { return Agenda::default() };
    // A Sizing that exists is never left saying something false.
    let covered = cluster.workload(id).filter(|workload| workload.status().is_some() || is_due_a_sizing(workload));
    let mut agenda = match covered {
        Some(workload) => Agenda::of(&workload, findings),
        None => {
            Agenda { scalers: autoscalers::moves(&namespace.scalers_of(&id.workload), None).edits, ..Agenda::default() }
        }
    };
    if namespace.is_enabled() && agenda.question.is_none() {
        let all = namespace.recommendations_for(&id.workload);
        let updates =
            all.iter().filter_map(|recommendation| acceptance(recommendation, &all, cluster, namespace, findings.now));
        agenda.recommendations = updates.collect();
    }
    agenda
}

/// Another controller's object may only make other workloads, and have no Pods of its own.
fn is_due_a_sizing(workload: &IndexedWorkload<'_>) -> bool {
    workload.is_in_enabled_namespace()
        && workload.namesake().is_none()
        && (!workload.kind().is_custom() || !workload.pods().is_empty())
}

/// What a Pod's startup boost needs next.
pub fn pod_agenda(cluster: &Index, key: &ObjectKey, now: Timestamp) -> Option<PodStep<BoostStep>> {
    let (pod, workload) = cluster.pod(key)?;
    Some(PodStep::new(pod, workload.as_ref(), boost::next_step(pod, workload.as_ref(), now)?))
}

impl Agenda {
    fn of(workload: &IndexedWorkload<'_>, findings: &Findings) -> Self {
        let now = findings.now;
        let resolved = workload.resolve(now);
        let forecast = forecast(workload, &resolved, now);
        let course = Course::of(workload, &resolved, &forecast.guarded, now);
        let canary = Canary::of(&forecast.guarded, &resolved.settings);
        let constraints = workload.constraints();
        let mut plan = course.as_ref().map(|Course { target, settings, hold, delivery }| {
            let constraints = constraints.as_ref()?;
            let (hold, canary) = (hold.as_ref(), canary.as_ref());
            Ok(Rollout { workload, target, constraints, settings, hold, canary, findings }.plan(delivery.clone()))
        });
        if let Some(Ok(Plan { question: question @ Some(_), .. })) = plan {
            return Self { question, ..Self::default() };
        }

        let moves =
            move_scalers(workload, &resolved, &forecast, plan.as_mut().and_then(|plan| plan.as_mut().ok()), now);
        let decisions = Decisions {
            moves: &moves,
            workload,
            resolved: &resolved,
            forecast: &forecast,
            plan: plan.as_ref().map(|plan| plan.as_ref().map_err(|&doubt| doubt)),
            to_baseline: course.as_ref().is_some_and(Course::is_to_baseline),
            now,
        };
        let mut agenda = Self {
            sizing: sizing_update(&decisions),
            recheck: forecast.approval.recheck,
            scalers: moves.edits,
            ..Self::default()
        };
        if let Some(Ok(plan)) = plan {
            agenda.take_on(plan, workload);
        }
        agenda
    }

    fn take_on(&mut self, plan: Plan<'_>, workload: &IndexedWorkload<'_>) {
        let object = &workload.object.identity;
        let gives_up = plan.delivery.removal.as_ref().map(|removal| removal.until.0);
        self.recheck = earliest(earliest(self.recheck, plan.recheck), gives_up);
        self.disrupts = plan.disrupts;
        self.is_throttled = plan.is_throttled;
        self.disruption = plan.action.map(|(action, news)| WorkloadAction {
            workload: object.clone(),
            resource_version: workload.object.resource_version.clone(),
            action,
            news,
        });
        self.pods.extend(
            plan.pods.into_iter().filter_map(|outlook| Some(PodStep::new(outlook.pod, Some(workload), outlook.step?))),
        );
    }
}

/// Targets follow the Pods while new ones differ from their owner's template, or running ones are being resized back.
fn move_scalers(
    workload: &IndexedWorkload<'_>,
    resolved: &Resolved<'_>,
    forecast: &DesiredState,
    plan: Option<&mut Plan<'_>>,
    now: Timestamp,
) -> Moves {
    let (is_excluded, is_patched) = (exclusion(workload).is_some(), workload.object.record.is_some());
    // A patched template outlasts snug's say in the workload, and so must the target that goes with it.
    if is_excluded && is_patched {
        return Moves::default();
    }
    let is_resizing = plan.as_ref().is_some_and(|plan| {
        plan.is_throttled || plan.pods.iter().any(|outlook| matches!(outlook.step, Some(Step::Resize { .. })))
    });
    let following =
        Following { workload, settings: &resolved.settings, next_pod: &forecast.pod, plan: plan.as_deref(), now };
    let follows = !is_excluded && (forecast.standing.is_ok() || is_patched || is_resizing);
    let scalers = workload.own_scalers();
    let moves = autoscalers::moves(&scalers, follows.then_some(&following));
    if let Some(plan) = plan {
        autoscalers::await_keda(workload, &scalers, &moves.edits, plan);
    }
    moves
}

fn sizing_update(decisions: &Decisions<'_>) -> Option<SizingUpdate> {
    let (workload, blank) = (decisions.workload, SizingStatus::default());
    let previous = workload.status().unwrap_or(&blank);
    let status = Some(decisions.status(previous)).filter(|status| status != previous)?;
    let object = workload.object.identity.clone();
    let stored = match workload.sizing().map(|stored| stored.resource_version.clone()) {
        None => Stored::Nothing,
        Some(version) if workload.status().is_some() => Stored::Own(version),
        Some(version) => Stored::Namesake(version),
    };
    let incidents = decisions.forecast.incidents.news.iter().cloned();
    let news = incidents.chain(decisions.change(previous).map(Event::normal));
    let news = news.chain(decisions.forecast.guarded.news.iter().cloned()).chain(report::news(previous, &status));
    let news = news.filter(|_| workload.is_in_enabled_namespace()).collect();
    let [before, after] = [previous, &status]
        .map(|status| status.reliability.as_ref().map_or((0, 0), |all| (all.cpu_pressure_events, all.oom_kills)));
    let incidents = ByResource { cpu: after.0.saturating_sub(before.0), memory: after.1.saturating_sub(before.1) };
    Some(SizingUpdate { workload: object, stored, status, news, incidents })
}

/// A Recommendation's new status, if it needs one.
fn acceptance(
    recommendation: &Recommendation,
    all: &[&Recommendation],
    cluster: &Index,
    namespace: &NamespaceIndex,
    now: Timestamp,
) -> Option<RecommendationUpdate> {
    let outcome = choice::acceptance(recommendation, all, &cluster.cluster, namespace);
    let conditions = vec![
        Conditions { previous: &recommendation.conditions, generation: recommendation.origin.generation, now }
            .of(ACCEPTED, &outcome),
    ];
    let (name, resource_version) = (recommendation.origin.name.clone(), recommendation.resource_version.clone());
    (conditions != recommendation.conditions).then_some(RecommendationUpdate { name, resource_version, conditions })
}

#[cfg(test)]
mod tests;
