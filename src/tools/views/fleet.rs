//! A summary of every workload: a row for each, their totals, and ways to pick and order them.

use crate::api::forecast::HeldSaving;
use crate::model::history::RunTime;
use crate::tools::sizing_state::{Exclusion, SizingState};
use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::sizing::{READY, Sizing, SizingStatus};
use crate::model::history::History;
use crate::model::reason;
use crate::model::resources::{ByResource, GIB, Resource};
use crate::model::workload::WorkloadId;
use crate::reconcile::fleet_summary::{Footprint, Phase, Problem, problems};

const DAY: i64 = 86_400;
pub const HOURS_IN_A_MONTH: f64 = 730.0;

pub struct MeanUsage {
    /// What each container used in its busiest Pod, on average over the last day that has samples.
    containers: BTreeMap<String, ByResource<Option<f64>>>,
    run_time: RunTime,
}

pub struct FleetRow {
    pub id: WorkloadId,
    pub phase: Phase,
    pub problems: Vec<(Problem, String)>,
    /// The reason of the Sizing's `Ready` condition.
    pub reason: String,
    /// The message of the Sizing's `Ready` condition, without its advice.
    pub cause: String,
    pub policy: Option<String>,
    pub replicas: Option<u32>,
    /// How many Pods the figures count: the replicas that have a node, or a Job's Pods on average over time.
    pub pods: f64,
    pub footprint: Footprint,
    pub holds: Vec<HeldSaving>,
    pub is_recommended: bool,
    /// True also where a problem outranks the pause as its phase.
    pub is_paused: bool,
    /// Why snug leaves the workload alone, where no resume would end that.
    pub exclusion: Option<Exclusion>,
    /// The mean usage, added up over all replicas.
    pub used: Option<ByResource<f64>>,
    /// The times of the workload's last OOM kills.
    pub kills: Vec<Timestamp>,
}

/// The prices of a core and of a GiB, for an hour.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Prices(pub ByResource<Option<f64>>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Filter {
    /// Words that must all be in the namespace, the kind or the name.
    pub search: Option<String>,
    pub namespace: Option<String>,
    pub state: Option<Phase>,
    /// The AutoscalingPolicy that wins the workload.
    pub policy: Option<String>,
    pub sort: Order,
}

/// All but `name` put the most first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Order {
    #[default]
    Name,
    State,
    Replicas,
    Cpu,
    Memory,
    Savings,
}

/// A row's position in an order. No two rows share a rank.
pub type Rank = (i64, String, String, String);

impl MeanUsage {
    /// `until` is the time up to which the history is complete.
    pub fn from_history(history: &History, until: Timestamp) -> Self {
        let each = history.iter().map(|(name, history)| {
            let mean = ByResource::from_fn(|resource| {
                let day: Vec<f64> = history.last_day(resource).collect();
                (!day.is_empty()).then(|| day.iter().sum::<f64>() / day.len() as f64)
            });
            (name.clone(), mean)
        });
        Self { containers: each.collect(), run_time: RunTime::from_history(history, until) }
    }

    pub fn per_pod(&self, status: &SizingStatus) -> Option<ByResource<f64>> {
        let sum = |resource: Resource| {
            status
                .baseline
                .keys()
                .chain(status.injected.keys())
                .filter_map(|name| self.containers.get(name)?[resource])
                .reduce(|a, b| a + b)
        };
        Some(ByResource { cpu: sum(Resource::Cpu)?, memory: sum(Resource::Memory)? })
    }
}

impl FleetRow {
    pub fn new(sizing: &Sizing, used: Option<&MeanUsage>, now: Timestamp) -> Self {
        let blank = Default::default();
        Self::from_status(sizing.id(), sizing.status.as_ref().unwrap_or(&blank), used, now)
    }

    pub fn from_status(id: WorkloadId, status: &SizingStatus, used: Option<&MeanUsage>, now: Timestamp) -> Self {
        let problems = problems(status, now);
        let of_runs = || used.map_or(0.0, |used| used.run_time.mean_pods(&id.workload.kind));
        let pods = status.scheduled_replicas().map_or_else(of_runs, f64::from);
        let incidents = status.reliability.iter().flat_map(|all| &all.recent);
        Self {
            id,
            phase: Phase::from_status(status, !problems.is_empty()),
            problems,
            reason: status.condition(READY).map(|ready| ready.reason.clone()).unwrap_or_default(),
            cause: status.condition(READY).map(|ready| reason::cause(&ready.message).into()).unwrap_or_default(),
            policy: status.policy.as_ref().map(|policy| policy.name.clone()),
            replicas: status.replicas,
            pods,
            footprint: Footprint::per_pod(status).times(pods),
            holds: status.forecast.iter().flat_map(|forecast| forecast.held.clone()).collect(),
            is_paused: Phase::from_status(status, false) == Phase::Paused,
            exclusion: SizingState::from_status(status).exclusion,
            is_recommended: !status.recommended.is_empty(),
            used: used.and_then(|used| used.per_pod(status)).map(|pod| pod * pods),
            kills: incidents.filter(|one| one.resource == Resource::Memory).map(|kill| kill.at.0).collect(),
        }
    }

    pub fn rank(&self, order: Order, prices: Prices) -> Rank {
        let most = match order {
            Order::Name => 0.0,
            Order::State => -(self.phase as u8 as f64),
            Order::Replicas => self.replicas.unwrap_or(0).into(),
            Order::Cpu => self.footprint.requested.cpu * 1000.0,
            Order::Memory => self.footprint.requested.memory,
            Order::Savings => prices.weigh(self.footprint.available()) * 1e6,
        };
        let WorkloadId { namespace, workload } = &self.id;
        (-most as i64, namespace.clone(), workload.name.clone(), workload.kind.lowercase())
    }
}

impl Prices {
    /// Returns what the amounts cost for a month, or `None` if neither price is set.
    pub fn monthly(self, amounts: ByResource<f64>) -> Option<f64> {
        self.cost(amounts).map(|cost| cost * HOURS_IN_A_MONTH)
    }

    /// Returns what these core-hours and byte-hours cost, or `None` if neither price is set.
    pub fn cost(self, hours: ByResource<f64>) -> Option<f64> {
        let each = [self.0.cpu.map(|price| price * hours.cpu), self.0.memory.map(|price| price * hours.memory / GIB)];
        each.into_iter().flatten().reduce(|a, b| a + b)
    }

    /// Turns CPU and memory into one number to sort by.
    pub fn weigh(self, amounts: ByResource<f64>) -> f64 {
        self.monthly(amounts).unwrap_or(amounts.in_cores())
    }
}

impl Filter {
    /// Returns the rows that match, in the order of `sort`.
    pub fn pick<'a>(&self, rows: &'a [FleetRow], prices: Prices) -> Vec<&'a FleetRow> {
        let search = self.search.as_deref().unwrap_or_default().to_lowercase();
        let is_wanted = |row: &&FleetRow| {
            let WorkloadId { namespace, workload } = &row.id;
            let title = format!("{namespace}/{workload} {namespace}/{}", workload.name);
            search.split_whitespace().all(|word| title.contains(word))
                && self.namespace.as_ref().is_none_or(|namespace| *namespace == row.id.namespace)
                && self.state.is_none_or(|state| state == row.phase || (state == Phase::Paused && row.is_paused))
                && (self.policy.is_none() || self.policy == row.policy)
        };
        let mut picked: Vec<&FleetRow> = rows.iter().filter(is_wanted).collect();
        picked.sort_by_cached_key(|row| row.rank(self.sort, prices));
        picked
    }
}

#[derive(Default)]
pub struct Totals {
    pub footprint: Footprint,
    /// Requests that snug would lower are summed apart from those that it would raise, so that one large need cannot hide all
    /// the waste.
    pub excess: ByResource<f64>,
    pub shortfall: ByResource<f64>,
    pub used: ByResource<f64>,
    /// How many of the workloads that have replicas have no usage on record.
    pub unmeasured: usize,
}

impl Totals {
    pub fn from_rows(rows: &[FleetRow]) -> Self {
        let mut totals = Self::default();
        for row in rows {
            totals.footprint += row.footprint;
            totals.excess += row.footprint.available().at_least_zero();
            totals.shortfall += (row.footprint.available() * -1.0).at_least_zero();
            totals.used += row.used.unwrap_or_default();
            totals.unmeasured += usize::from(row.used.is_none() && row.replicas.is_some_and(|replicas| replicas > 0));
        }
        totals
    }

    /// What would be requested if every workload had its recommended size, and nothing held a saving.
    pub fn needed(&self) -> ByResource<f64> {
        self.footprint.attainable - self.footprint.held
    }
}

/// A saving that one cause holds, over all workloads.
pub struct Hold<'a> {
    pub cause: &'a str,
    pub fix: &'a str,
    /// Each workload, with what is held of it.
    pub parts: Vec<(&'a FleetRow, ByResource<f64>)>,
    pub amounts: ByResource<f64>,
}

/// Lists what holds savings, the largest first.
pub fn holds(rows: &[FleetRow]) -> Vec<Hold<'_>> {
    let mut all = BTreeMap::new();
    for (row, HeldSaving { amounts, cause, fix }) in
        rows.iter().flat_map(|row| row.holds.iter().map(move |hold| (row, hold)))
    {
        let hold =
            all.entry((cause, fix)).or_insert(Hold { cause, fix, parts: Vec::new(), amounts: ByResource::default() });
        let amounts = amounts.to_figures() * row.pods;
        hold.amounts += amounts;
        match hold.parts.last_mut() {
            Some((last, earlier)) if last.id == row.id => *earlier += amounts,
            _ => hold.parts.push((row, amounts)),
        }
    }
    let mut all: Vec<Hold<'_>> = all.into_values().filter(|hold| hold.amounts.in_cores() > 0.0).collect();
    all.iter_mut().for_each(|hold| hold.parts.sort_by(|a, b| b.1.in_cores().total_cmp(&a.1.in_cores())));
    all.sort_by(|a, b| b.amounts.in_cores().total_cmp(&a.amounts.in_cores()));
    all
}

/// Returns the start of each of the last days in UTC, oldest first, with its number of OOM kills.
pub fn kills_by_day(rows: &[FleetRow], days: i64, now: Timestamp) -> Vec<(i64, usize)> {
    let day_of = |time: Timestamp| time.as_second().div_euclid(DAY);
    let count = |day| rows.iter().flat_map(|row| &row.kills).filter(|&&at| day_of(at) == day).count();
    (day_of(now) + 1 - days..=day_of(now)).map(|day| (day * DAY, count(day))).collect()
}

/// Lists the workloads that have a problem: the most pressing problem first, and then the largest workload.
pub fn with_problems(rows: &[FleetRow], prices: Prices) -> Vec<(&FleetRow, Problem, &str)> {
    let mut all: Vec<_> = rows
        .iter()
        .filter_map(|row| row.problems.first().map(|(problem, why)| (row, *problem, why.as_str())))
        .collect();
    all.sort_by_key(|(row, problem, _)| (*problem, Reverse(prices.weigh(row.footprint.requested) as u64)));
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{NOW, later, pod, sample, yaml};
    use crate::model::history::Recorder;

    fn row(namespace: &str, name: &str, replicas: u32, recommended: &str, used: Option<&MeanUsage>) -> FleetRow {
        let kill = json!({"at": later("-25h"), "resource": "memory", "pod": "p", "container": "app"});
        let template = pod("app 1/- 1Gi/-").sizes();
        let status = json!({
            "replicas": replicas, "baseline": template, "nextPod": template, "recommended": pod(recommended).sizes(),
            "reliability": {"oomKills": 1, "cpuPressureEvents": 0, "recent": [kill]},
        });
        let metadata = json!({"name": name, "namespace": namespace});
        let sizing = json!({"metadata": metadata, "spec": {"targetRef": {"kind": "Deployment", "name": name}}, "status": status});
        FleetRow::new(&serde_json::from_value(sizing).unwrap(), used, NOW)
    }

    #[test]
    fn rows_are_picked_by_every_part_of_a_filter_and_ordered() {
        let rows = [
            row("shop", "web", 2, "app 500m/- -/-", None),
            row("shop", "api", 3, "app 2/- -/-", None),
            row("blog", "web", 1, "app -/- 512Mi/-", None),
        ];
        let cases = [
            ("{}", "blog/web shop/api shop/web"),
            ("{sort: savings}", "shop/web blog/web shop/api"),
            ("{sort: cpu}", "shop/api shop/web blog/web"),
            ("{search: 'WEB deploy'}", "blog/web shop/web"),
            ("{search: web, namespace: shop, state: learning}", "shop/web"),
            ("{search: shop/web}", "shop/web"),
            ("{state: sized}", ""),
            ("{policy: nightly}", ""),
        ];
        for (filter, expected) in cases {
            let picked = yaml::<Filter>(filter).pick(&rows, Prices::default());
            let names: Vec<_> =
                picked.iter().map(|row| format!("{}/{}", row.id.namespace, row.id.workload.name)).collect();
            assert_eq!(names.join(" "), expected, "{filter}");
        }
    }

    #[test]
    fn totals_count_replicas_and_say_what_is_unmeasured() {
        let mut recorder = Recorder::default();
        recorder.record([sample("-30h", 9.0, GIB), sample("-1h", 0.1, GIB), sample("0s", 0.3, GIB)]);
        let used = MeanUsage::from_history(&recorder.history, NOW);
        let rows = [row("shop", "web", 2, "app 500m/- -/-", Some(&used)), row("shop", "api", 3, "", None)];
        let totals = Totals::from_rows(&rows);
        assert_eq!(
            (totals.footprint.requested.cpu, (totals.used.cpu * 100.0).round(), totals.unmeasured),
            (5.0, 40.0, 1)
        );
        let prices = Prices(ByResource { cpu: Some(0.5), memory: None });
        assert_eq!(
            [prices, Prices::default()].map(|prices| prices.monthly(totals.footprint.available())),
            [Some(365.0), None]
        );
        assert_eq!(kills_by_day(&rows, 3, NOW).iter().map(|(_, count)| *count).collect::<Vec<_>>(), [0, 2, 0]);
    }
}
