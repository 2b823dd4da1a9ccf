//! Each workload's next Pod.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::text;
use crate::index::{Index, IndexedWorkload, Requeue, choice};
use crate::model::heap::Heap;
use crate::model::pod::{Container, Role};
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Field, Resources, Side, describe_changes};
use crate::model::workload::{WorkloadId, WorkloadKind};
use crate::reconcile::{DesiredState, desired_state};

#[derive(Default, Serialize)]
pub struct OfflinePlan {
    pub workloads: Vec<PlannedWorkload>,
    /// Mistakes in the input that did not stop the plan.
    #[serde(skip)]
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct PlannedWorkload {
    namespace: String,
    kind: WorkloadKind,
    name: String,
    containers: Vec<PlannedContainer>,
    reasons: Vec<String>,
}

#[derive(Serialize)]
struct PlannedContainer {
    name: String,
    /// The resources, in the shape that they have in a Pod's spec.
    resources: BTreeMap<&'static str, BTreeMap<String, String>>,
    /// The container's CPU and memory during a startup boost.
    #[serde(skip_serializing_if = "Option::is_none")]
    startup: Option<Resources>,
    /// The JVM heap that snug sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    heap: Option<Heap>,
    #[serde(skip)]
    before: Resources,
    #[serde(skip)]
    after: Resources,
}

impl OfflinePlan {
    pub fn new(mut index: Index, now: Timestamp) -> Self {
        let mut plan = Self::default();
        let mut ids = index.affected(&Requeue::Cluster);
        // DaemonSets go first, since what they are given decides the room that nodes have for the rest.
        ids.sort_by_key(|id| id.workload.kind != WorkloadKind::DaemonSet);
        for id in ids {
            let Some(workload) = index.workload(&id).filter(|workload| !workload.is_parent_cr()) else { continue };
            let resolved = workload.resolve(now);
            let desired = desired_state(&workload, &resolved, now);
            plan.problems.extend(
                resolved.errors.iter().map(|error| format!("{}/{}: {}", id.namespace, id.workload, error.message)),
            );
            plan.workloads.push(PlannedWorkload::new(&id, &workload, &desired, &resolved.errors));
            // Each approval takes quota from those after it, as it would in a cluster.
            index.assume(&id, desired.into_status());
        }
        plan.workloads.sort_by(|a, b| (&a.namespace, &a.kind, &a.name).cmp(&(&b.namespace, &b.kind, &b.name)));
        plan
    }
}

impl PlannedWorkload {
    fn new(id: &WorkloadId, workload: &IndexedWorkload<'_>, desired: &DesiredState, errors: &[Reason]) -> Self {
        let is_sized =
            |name: &String| desired.guarded.target.as_ref().is_some_and(|target| target.containers.contains_key(name));
        let mut containers: Vec<&Container> = desired
            .next_pod
            .pod
            .containers
            .iter()
            .filter(|one| one.role != Role::Init || is_sized(&one.name))
            .collect();
        containers.sort_by_key(|container| container.role);
        let baseline = workload.representative_pod().all_sizes();

        let startup =
            desired.next_pod.boost.iter().flatten().next().map(|startup| startup.pod.sizes()).unwrap_or_default();
        let boost = desired.next_pod.boost.as_ref().map(|boost| match boost {
            Ok(_) => Code::Boosted
                .because(format!("while it starts, {}", describe_changes(&desired.next_pod.pod.sizes(), &startup))),
            Err(reason) => reason.code.because(format!("no startup boost: {}", reason.message)),
        });
        // The lines below only choose which reasons to print, so that none is printed twice or says nothing.
        let (Ok(approval) | Err(approval)) = &desired.next_pod.is_sized;
        let approval = Some(approval).filter(|reason| ![Code::Approved, Code::InvalidSetting].contains(&reason.code));
        let passed_over = choice::passed_over(workload).into_iter();
        let passed_over =
            passed_over.filter(|(_, reason)| approval.is_none_or(|approval| approval.code != reason.code));
        let passed_over: Vec<Reason> = passed_over
            .map(|(one, reason)| reason.code.because(format!("Recommendation {}: {}", one.origin.name, reason.message)))
            .collect();
        Self {
            namespace: id.namespace.clone(),
            kind: id.workload.kind.clone(),
            name: id.workload.name.clone(),
            containers: containers
                .into_iter()
                .map(|container| {
                    PlannedContainer::new(container, baseline.get(&container.name), startup.get(&container.name))
                })
                .collect(),
            reasons: errors
                .iter()
                .chain(approval)
                .chain(&passed_over)
                .chain(&boost)
                .map(Reason::to_string)
                .chain(desired.next_pod.notes.iter().map(ToString::to_string))
                .collect(),
        }
    }

    fn title(&self) -> String {
        format!("{}/{}", self.kind.lowercase(), self.name)
    }
}

impl PlannedContainer {
    fn new(container: &Container, before: Option<&Resources>, startup: Option<&Resources>) -> Self {
        let after = container.resources;
        Self {
            name: container.name.clone(),
            resources: as_in_a_spec(container),
            startup: startup.copied().filter(|&startup| startup != after),
            heap: container.launch.given,
            before: before.copied().unwrap_or_default(),
            after,
        }
    }
}

/// Returns all that the container has under `resources`, storage and devices included.
pub fn as_in_a_spec(container: &Container) -> BTreeMap<&'static str, BTreeMap<String, String>> {
    let sized = Field::ALL
        .into_iter()
        .filter_map(|field| Some((field.0, field.1.to_string(), field.1.show(container.resources[field]?))));
    let other = container.other.iter().map(|other| (other.side, other.name.clone(), other.amount.clone()));
    let mut resources: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for (side, name, amount) in sized.chain(other) {
        resources.entry(Side::key(side)).or_default().insert(name, amount);
    }
    resources
}

impl fmt::Display for OfflinePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.workloads.is_empty() {
            return writeln!(
                f,
                "No workloads in the input. Add Deployments, StatefulSets or other objects that run Pods."
            );
        }
        let rows = self.workloads.iter().flat_map(|workload| {
            workload.containers.iter().map(|container| {
                let amounts = text::transitions(&container.before, &container.after);
                [workload.namespace.clone(), workload.title(), container.name.clone()]
                    .into_iter()
                    .chain(amounts)
                    .collect()
            })
        });
        let header = [&["NAMESPACE", "WORKLOAD", "CONTAINER"][..], &text::FIELD_HEADINGS].concat();
        let reasons = self.workloads.iter().map(|workload| {
            let heaps = workload.containers.iter().filter_map(|c| Some(format!("{} gets {}", c.name, c.heap?)));
            (format!("{}/{}", workload.namespace, workload.title()), heaps.chain(workload.reasons.clone()).collect())
        });
        text::table(f, &header, rows)?;
        f.write_str(&text::notes(reasons))
    }
}
