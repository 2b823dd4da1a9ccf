//! The status stage, and the one exit at which states become reasons.
//!
//! - `sizing`: the Sizing's status, with its `conditions`, its tally of `pods`, and its lists of `changes` and
//!   `actions`.
//! - `health`: whether Pods are failing, which keeps a workload from being `Ready`.
//! - `reasons`: the code and the words for each state of a Pod.
//! - `events`: the Events that a change of status calls for.
//! - `read_back`: reads a saved status back, for those who have nothing else to go by.

mod actions;
mod changes;
mod conditions;
mod events;
pub mod health;
mod pods;
pub mod read_back;
pub mod reasons;
mod requests;
mod results;
mod sizing;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

pub use self::changes::MAX_CHANGES;
use self::health::Health;
use self::results::StageResults;
use super::autoscalers::Autoscalers;
use super::conditions::Conditions;
use super::desired::DesiredState;
use super::pods::Pods;
use crate::api::recommendation::ACCEPTED;
use crate::api::sizing::SizingStatus;
use crate::index::{ClusterScoped, IndexedWorkload, NamespaceIndex, Recommendation, choice};
use crate::model::event::Event;
use crate::model::resources::{ByResource, Resource};
use crate::model::running::RunningPod;
use crate::model::time::later_by;
use crate::model::workload::{OwnerRef, WorkloadKind, WorkloadRef};
use crate::settings::Resolved;

/// How long a plain Job has to last before it gets a Sizing and a history. A CI cluster runs thousands of short ones.
const PLAIN_JOB_DELAY: SignedDuration = SignedDuration::from_hours(1);
/// Keeps a workload with many Recommendations from holding a worker. Each write requeues it for the next ones.
const MAX_ACCEPTANCES_PER_RECONCILE: usize = 20;

#[derive(Debug, PartialEq)]
pub struct SizingWrite {
    pub workload: OwnerRef,
    pub existing: ExistingSizing,
    pub status: SizingStatus,
    /// The Events, which are published once the status is saved, so a restart neither loses the state behind them nor repeats them.
    pub events: Vec<Event>,
    /// How many episodes of CPU pressure and OOM kills the status adds.
    pub incidents: ByResource<u64>,
}

/// What is under the Sizing's name, with its resourceVersion.
#[derive(Debug, PartialEq)]
pub enum ExistingSizing {
    None,
    Own(String),
    /// An earlier workload of the same name left it.
    Stale(String),
}

#[derive(Debug, PartialEq)]
pub struct RecommendationWrite {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub conditions: Vec<Condition>,
}

/// From when the workload should have a Sizing, if ever. A Sizing that exists is always kept true.
pub fn sizing_due_at(workload: &IndexedWorkload<'_>) -> Option<Timestamp> {
    // An object of a custom kind may only make other workloads, and have no Pods of its own.
    let runs_pods = || !workload.kind().is_custom() || !workload.pods().is_empty();
    if workload.status().is_some() {
        return Some(Timestamp::MIN);
    }
    if !workload.is_in_enabled_namespace() || workload.sizing_name_taken_by().is_some() || !runs_pods() {
        return None;
    }
    Some(match workload.object.created {
        Some(created) if is_plain_job(workload) => later_by(created, PLAIN_JOB_DELAY),
        _ => Timestamp::MIN,
    })
}

/// Whether the workload is a Job that nothing asks snug to size, and that has not been killed.
fn is_plain_job(workload: &IndexedWorkload<'_>) -> bool {
    let shows_something = |pod: &&RunningPod| !pod.annotations.is_empty() || pod.kills().next().is_some();
    *workload.kind() == WorkloadKind::Job
        && workload.recommendations().is_empty()
        && workload.policy().is_none()
        && !workload.has_own_settings()
        && !workload.pods_past_and_present().iter().any(shows_something)
}

/// Plans the write of the Sizing's status, if that has changed.
pub fn update(
    workload: &IndexedWorkload<'_>,
    resolved: &Resolved<'_>,
    desired: &DesiredState,
    pods: &Pods<'_>,
    autoscalers: &Autoscalers,
    health: &Health,
    now: Timestamp,
) -> Option<SizingWrite> {
    let blank = SizingStatus::default();
    let previous = workload.status().unwrap_or(&blank);
    let results = StageResults { workload, resolved, desired, pods, autoscalers, health, previous, now };
    let status = sizing::status(&results);
    if status == *previous {
        return None;
    }
    let existing = match workload.sizing().map(|stored| stored.resource_version.clone()) {
        None => ExistingSizing::None,
        Some(version) if workload.status().is_some() => ExistingSizing::Own(version),
        Some(version) => ExistingSizing::Stale(version),
    };
    let events = if workload.is_in_enabled_namespace() { events::list(&results, &status) } else { Vec::new() };
    let incidents = ByResource::from_fn(|resource| {
        incident_count(&status, resource).saturating_sub(incident_count(previous, resource))
    });
    Some(SizingWrite { workload: workload.object.identity.clone(), existing, status, events, incidents })
}

fn incident_count(status: &SizingStatus, resource: Resource) -> u64 {
    status.reliability.as_ref().map_or(0, |record| match resource {
        Resource::Cpu => record.cpu_pressure_events,
        Resource::Memory => record.oom_kills,
    })
}

/// Plans the `Accepted` condition of each Recommendation that names a workload, where that has changed.
pub fn acceptances(
    cluster: &ClusterScoped,
    namespace: &NamespaceIndex,
    workload: &WorkloadRef,
    now: Timestamp,
) -> Vec<RecommendationWrite> {
    let all = namespace.recommendations_for(workload);
    let in_force = namespace.sizing(workload).and_then(|sizing| sizing.status.target.as_deref());
    let winner = choice::winner(&all, in_force);
    let write = |&recommendation: &&Recommendation| {
        let Recommendation { origin, resource_version, conditions: previous, .. } = recommendation;
        let outcome = choice::acceptance(recommendation, winner, cluster, namespace);
        let conditions = vec![Conditions { previous, generation: origin.generation, now }.make(ACCEPTED, &outcome)];
        (conditions != *previous).then(|| RecommendationWrite {
            name: origin.name.clone(),
            uid: origin.uid.clone(),
            resource_version: resource_version.clone(),
            conditions,
        })
    };
    all.iter().filter_map(write).take(MAX_ACCEPTANCES_PER_RECONCILE).collect()
}
