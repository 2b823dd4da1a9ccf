//! What `snug backtest` finds: scores side by side, or the requests row by row.

use std::fmt;

use serde::Serialize;

use super::fleet::Prices;
use super::text::{self, inert};
use crate::model::resources::{Amounts, ByResource, GIB, Resource};
use crate::tools::backtest::score::Score;
use crate::tools::backtest::usage_series::UsageSeries;

#[derive(Serialize)]
pub struct Comparison {
    pub workloads: usize,
    pub strategies: Vec<StrategyScore>,
}

/// Slack and the figures for going over are shares of 1. Each is `None` if no row had a request.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StrategyScore {
    pub name: String,
    core_hours: f64,
    gib_hours: f64,
    cost: Option<f64>,
    against_today: Ratios,
    against_vpa: Ratios,
    cpu_samples_over: Option<f64>,
    cpu_use_over: Option<f64>,
    memory_days_over: Option<f64>,
    memory_use_over: Option<f64>,
    changes: u64,
    cpu_changes_per_day: Option<f64>,
    pub cpu_slack: Option<f64>,
    pub memory_slack: Option<f64>,
}

/// The bill, as a multiple of another.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Ratios {
    core_hours: Option<f64>,
    gib_hours: Option<f64>,
    cost: Option<f64>,
}

impl StrategyScore {
    pub fn new(name: &str, Score { fit, changes, container_days }: Score, vpa: &Score, prices: Prices) -> Self {
        let requested = ByResource::from_fn(|resource| fit[resource].requested);
        Self {
            name: name.into(),
            core_hours: requested.cpu,
            gib_hours: requested.memory / GIB,
            cost: prices.cost(requested),
            against_today: Ratios::new(|resource| fit[resource].against_today(), prices),
            against_vpa: Ratios::new(|resource| (requested[resource], vpa.fit[resource].requested), prices),
            cpu_samples_over: fit.cpu.samples_over(),
            cpu_use_over: fit.cpu.use_over(),
            memory_days_over: fit.memory.days_over(),
            memory_use_over: fit.memory.use_over(),
            changes,
            cpu_changes_per_day: ratio(fit.cpu.changes as f64, container_days),
            cpu_slack: fit.cpu.slack(),
            memory_slack: fit.memory.slack(),
        }
    }
}

impl Ratios {
    /// `pair` gives a resource's own hours, and those to compare with.
    fn new(pair: impl Fn(Resource) -> (f64, f64), prices: Prices) -> Self {
        let (own, other) = (ByResource::from_fn(|r| pair(r).0), ByResource::from_fn(|r| pair(r).1));
        Self {
            core_hours: ratio(own.cpu, other.cpu),
            gib_hours: ratio(own.memory, other.memory),
            cost: prices.cost(own).zip(prices.cost(other)).and_then(|(own, other)| ratio(own, other)),
        }
    }
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown =
            |value: Option<f64>, decimals: usize| value.map_or("-".into(), |value| format!("{value:.decimals$}"));
        let percent = |share: Option<f64>| share.map_or("-".into(), |share| format!("{:.2}%", share * 100.0));
        let has_prices = self.strategies.iter().any(|score| score.cost.is_some());
        let bills =
            self.strategies.iter().map(|score @ StrategyScore { against_today: today, against_vpa: vpa, .. }| {
                let figures = [
                    [shown(Some(score.core_hours), 1), shown(today.core_hours, 2), shown(vpa.core_hours, 2)],
                    [shown(Some(score.gib_hours), 1), shown(today.gib_hours, 2), shown(vpa.gib_hours, 2)],
                    [shown(score.cost, 2), shown(today.cost, 2), shown(vpa.cost, 2)],
                ];
                [score.name.clone()]
                    .into_iter()
                    .chain(figures.into_iter().take(2 + usize::from(has_prices)).flatten())
                    .collect()
            });
        let header = [
            "STRATEGY",
            "CORE-HOURS",
            "×TODAY",
            "×VPA",
            "GIB-HOURS",
            "×TODAY",
            "×VPA",
            "COST IN ALL",
            "×TODAY",
            "×VPA",
        ];
        text::table(f, &header[..if has_prices { 10 } else { 7 }], bills)?;
        if has_prices {
            writeln!(f, "Costs are for the whole period that was replayed, in the currency of the prices.")?;
        }
        writeln!(f)?;
        let risks = self.strategies.iter().map(|score| {
            let shares = [score.cpu_samples_over, score.cpu_use_over, score.memory_days_over, score.memory_use_over];
            [score.name.clone()]
                .into_iter()
                .chain(shares.map(percent))
                .chain([shown(score.cpu_changes_per_day, 1)])
                .collect()
        });
        let header = [
            "STRATEGY",
            "CPU SAMPLES OVER",
            "CPU USE OVER",
            "MEMORY DAYS OVER",
            "MEMORY USE OVER",
            "CPU CHANGES A DAY",
        ];
        text::table(f, &header, risks)?;
        writeln!(f, "\n×TODAY and ×VPA are multiples of the containers' own requests, and of the strategy vpa's.")?;
        writeln!(f, "OVER is the share of samples, of days or of all usage that was above the request.")
    }
}

/// Writes the requests as CSV, in the order of the input. The namespace and the container get a column only if it is
/// needed to tell rows apart.
pub fn requests_csv(replays: &[(&UsageSeries, Vec<Amounts>)]) -> Result<String, csv::Error> {
    let has_namespaces = replays.windows(2).any(|pair| pair[0].0.subject.namespace != pair[1].0.subject.namespace);
    let has_containers = replays.iter().any(|(series, _)| series.baseline.len() > 1);
    let is_shown = [true, has_namespaces, true, has_containers, true, true];
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write = |cells: [&str; 6]| {
        writer.write_record(cells.iter().zip(is_shown).filter(|(_, shown)| *shown).map(|(cell, _)| cell))
    };
    write(["time", "namespace", "workload", "container", "cpu", "memory"])?;

    let mut lines = Vec::new();
    for (subject, row, requests) in replays
        .iter()
        .flat_map(|(series, all)| series.rows.iter().zip(all).map(|(row, requests)| (&series.subject, row, requests)))
    {
        let unwritten = row.written.is_empty().then(|| (0, row.interval.end.as_second().to_string()));
        lines.extend(
            row.written.iter().cloned().chain(unwritten).map(|(place, time)| (place, time, subject, row, requests)),
        );
    }
    lines.sort_by_key(|(place, ..)| *place);
    for (_, time, subject, row, requests) in lines {
        let kind = if subject.kind == "deployment" { String::new() } else { format!("{}/", subject.kind) };
        let [namespace, workload, container] =
            [&subject.namespace, &(kind + &subject.name), &row.container].map(|name| inert(name));
        let [cpu, memory] = Resource::ALL
            .map(|resource| requests[resource].map(|amount| amount.as_f64().to_string()).unwrap_or_default());
        write([&time, &namespace, &workload, &container, &cpu, &memory])?;
    }
    Ok(String::from_utf8_lossy(&writer.into_inner().map_err(csv::IntoInnerError::into_error)?).into())
}
