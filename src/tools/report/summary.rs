//! The report's figures, which every format shows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::figures::{Amount, Figures};
use super::inventory::Inventory;
use super::nodes::{self, Pool};
use super::pricing::Pricing;
use crate::index::{IndexedWorkload, ObjectKey};
use crate::model::history::Track;
use crate::model::resources::{ByResource, Resource};
use crate::model::workload::WorkloadId;
use crate::recommend::learning::is_preliminary;
use crate::tools::estate::Estate;
use crate::tools::views::fleet::{FleetRow, Prices, holds};

/// The group of the workloads that lack the label.
const NO_VALUE: &str = "(none)";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten)]
    pub scope: Scope,
    pub generated_at: Timestamp,
    /// The time that the usage covers.
    pub period: Option<Period>,
    pub prices: PriceList,
    pub coverage: Coverage,
    pub total: Figures,
    pub groups: Vec<Group>,
    pub held: Vec<Held>,
    pub pools: Vec<Pool>,
    /// Why there are no pools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_pools: Option<String>,
    /// Every workload, the largest saving first.
    pub workloads: Vec<WorkloadLine>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    pub cluster: String,
    pub namespace: Option<String>,
    /// The label that groups the workloads, or `None` for their namespace.
    pub group_by: Option<String>,
    /// What was missing from the input.
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Period {
    pub from: Timestamp,
    pub until: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PriceList {
    /// The price of a core and of a GiB, which with OpenCost is the mean over its nodes.
    pub hourly: Prices,
    pub currency: String,
    pub from_open_cost: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    pub workloads: usize,
    /// The workloads that have a Recommendation.
    pub sized: usize,
    /// The sized workloads whose Recommendation rests on less usage than the learning period.
    pub preliminary: usize,
    /// The workloads whose figures are an installed snug's.
    pub installed: usize,
    /// The sized workloads' share of what all Pods request now, from 0 to 1. It is unknown without Pods.
    pub share: Option<ByResource<f64>>,
    pub unschedulable_pods: u32,
}

#[derive(Default, Serialize)]
pub struct Group {
    pub name: String,
    pub workloads: usize,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Serialize)]
pub struct Held {
    pub cause: String,
    pub fix: String,
    #[serde(flatten)]
    pub amount: Amount,
    /// The workloads, the largest part first.
    pub workloads: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadLine {
    pub namespace: String,
    pub workload: String,
    pub group: String,
    /// Its replicas, or for a Job the Pods that it has on average over time.
    pub pods: f64,
    pub is_sized: bool,
    pub is_preliminary: bool,
    #[serde(flatten)]
    pub figures: Figures,
}

impl Report {
    pub fn new(scope: Scope, estate: &Estate, inventory: &Inventory, pricing: &Pricing) -> Self {
        let rows = estate.rows();
        let prices_of = |id: &WorkloadId| {
            let pods = estate.index.workload(id).map(|workload| workload.pods()).unwrap_or_default();
            pricing.on(pods.iter().filter_map(|own| own.pod.node.as_ref()))
        };
        let line = |row: &FleetRow| {
            let workload = estate.index.workload(&row.id)?;
            Some(WorkloadLine {
                namespace: row.id.namespace.clone(),
                workload: row.id.workload.to_string(),
                group: group_of(&workload, scope.group_by.as_deref(), inventory),
                pods: row.pods,
                is_sized: row.is_recommended,
                is_preliminary: is_preliminary(&workload, &workload.resolve(estate.now).settings),
                figures: Figures::new(row, prices_of(&row.id)),
            })
        };
        let mut workloads: Vec<WorkloadLine> = rows.iter().filter_map(line).collect();
        workloads.sort_by(|a, b| b.figures.available.weight().total_cmp(&a.figures.available.weight()));
        let held = holds(&rows).into_iter().map(|hold| {
            let mut amount = Amount::default();
            hold.parts.iter().for_each(|(row, part)| amount += Amount::new(*part, prices_of(&row.id)));
            let workloads =
                hold.parts.iter().map(|(row, _)| format!("{}/{}", row.id.namespace, row.id.workload)).collect();
            Held { cause: hold.cause.into(), fix: hold.fix.into(), amount, workloads }
        });
        let mut total = Figures::default();
        workloads.iter().for_each(|line| total += line.figures);
        let pools = nodes::pools(estate, inventory, pricing);
        Self {
            generated_at: estate.now,
            period: period(estate),
            prices: PriceList {
                hourly: pricing.mean,
                currency: pricing.currency.clone(),
                from_open_cost: pricing.is_by_node(),
            },
            coverage: Coverage::new(estate, inventory, &scope, &workloads),
            total,
            groups: groups(&workloads),
            held: held.collect(),
            no_pools: pools.as_ref().err().cloned(),
            pools: pools.unwrap_or_default(),
            workloads,
            scope,
        }
    }
}

/// Looks for the label on the workload, then on its Pods, and then on its namespace.
fn group_of(workload: &IndexedWorkload<'_>, label: Option<&str>, inventory: &Inventory) -> String {
    let namespace = workload.namespace_name();
    let Some(label) = label else { return namespace.into() };
    let of_pods = || {
        let mut keys = workload
            .pods()
            .into_iter()
            .map(|own| ObjectKey { namespace: namespace.into(), name: own.pod.name.clone() });
        keys.find_map(|key| inventory.pods.get(&key)?.1.labels.get(label))
    };
    let value = workload
        .whole()
        .object
        .labels
        .get(label)
        .or_else(of_pods)
        .or_else(|| inventory.namespaces.get(namespace)?.0.get(label));
    value.filter(|value| !value.is_empty()).map_or(NO_VALUE.into(), String::clone)
}

fn groups(workloads: &[WorkloadLine]) -> Vec<Group> {
    let mut all = BTreeMap::<&String, Group>::new();
    for line in workloads {
        let group = all.entry(&line.group).or_insert_with(|| Group { name: line.group.clone(), ..Group::default() });
        group.workloads += 1;
        group.figures += line.figures;
    }
    let mut all: Vec<Group> = all.into_values().collect();
    all.sort_by(|a, b| b.figures.available.weight().total_cmp(&a.figures.available.weight()));
    all
}

fn period(estate: &Estate) -> Option<Period> {
    let containers = estate.usage.values().flat_map(|past| past.history.values());
    let spans = containers.filter_map(|history| Some((history.samples(Track::Memory).next()?.0, history.span?.until)));
    let (from, until) = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    Some(Period { from: Timestamp::from_second(from).ok()?, until })
}

impl Coverage {
    fn new(estate: &Estate, inventory: &Inventory, scope: &Scope, workloads: &[WorkloadLine]) -> Self {
        let (mut all, mut sized) = (ByResource::<f64>::default(), ByResource::<f64>::default());
        let in_scope = |key: &ObjectKey| scope.namespace.as_ref().is_none_or(|namespace| *namespace == key.namespace);
        for (key, (pod, _)) in
            inventory.pods.iter().filter(|(key, (pod, _))| in_scope(key) && pod.unschedulable.is_none())
        {
            let status = estate.index.pod(key).and_then(|(_, workload)| workload?.status());
            let requests = pod.spec.footprint().requests.to_figures();
            all += requests;
            if status.is_some_and(|status| !status.recommended.is_empty()) {
                sized += requests;
            }
        }
        let share = |resource: Resource| if all[resource] > 0.0 { sized[resource] / all[resource] } else { 1.0 };
        Self {
            workloads: workloads.len(),
            sized: workloads.iter().filter(|line| line.is_sized).count(),
            preliminary: workloads.iter().filter(|line| line.is_preliminary).count(),
            installed: estate
                .index
                .workloads()
                .filter(|workload| workload.sizing().is_some_and(|sizing| !sizing.resource_version.is_empty()))
                .count(),
            share: (all != ByResource::default()).then(|| ByResource::from_fn(share)),
            unschedulable_pods: estate.index.workloads().filter_map(|workload| workload.status()?.unschedulable).sum(),
        }
    }
}
