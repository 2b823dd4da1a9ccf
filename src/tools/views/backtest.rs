//! What `snug backtest` finds: scores side by side, or the requests row by row.

use std::fmt;

use serde::Serialize;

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
    pub cpu_slack: Option<f64>,
    cpu_samples_over: Option<f64>,
    pub memory_slack: Option<f64>,
    memory_days_over: Option<f64>,
    changes: u64,
    core_hours: f64,
    gib_hours: f64,
    cost: Option<f64>,
}

impl StrategyScore {
    /// Prices are for a core-hour and a GiB-hour.
    pub fn new(name: &str, Score { fit, changes }: Score, prices: ByResource<Option<f64>>) -> Self {
        let hours = ByResource { cpu: fit.cpu.requested, memory: fit.memory.requested / GIB };
        let costs = Resource::ALL.into_iter().filter_map(|resource| Some(prices[resource]? * hours[resource]));
        Self {
            name: name.into(),
            cpu_slack: fit.cpu.slack(),
            cpu_samples_over: fit.cpu.samples_over(),
            memory_slack: fit.memory.slack(),
            memory_days_over: fit.memory.days_over(),
            changes,
            core_hours: hours.cpu,
            gib_hours: hours.memory,
            cost: costs.reduce(|a, b| a + b),
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.strategies.iter().map(|outcome| {
            let shares = [outcome.cpu_slack, outcome.cpu_samples_over, outcome.memory_slack, outcome.memory_days_over];
            let shares = shares.map(|share| share.map_or("-".into(), |share| format!("{:.1}%", share * 100.0)));
            let rest = [outcome.changes.to_string(), outcome.cost.map_or("-".into(), |cost| format!("{cost:.2}"))];
            [outcome.name.clone()].into_iter().chain(shares).chain(rest).collect()
        });
        let header =
            ["STRATEGY", "CPU SLACK", "CPU SAMPLES OVER", "MEMORY SLACK", "MEMORY DAYS OVER", "CHANGES", "COST"];
        text::table(f, &header, rows)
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
