//! `snug backtest`.

use super::progress;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use jiff::SignedDuration;

use super::connection::Connection;
use super::misuse::misuse;
use super::output::{Output, complain, print, print_view};
use super::prices::PriceFlags;
use super::sources::PrometheusFlags;
use super::usage::{Survey, UsageInput, analyses, scan};
use crate::formats::duration;
use crate::index::Index;
use crate::model::resources::Amounts;
use crate::settings::Layer;
use crate::settings::recommendation_policy::{ADAPTIVE, BALANCED};
use crate::tools::backtest::Backtest;
use crate::tools::backtest::score::Score;
use crate::tools::backtest::usage_series::UsageSeries;
use crate::tools::views::backtest::{Comparison, StrategyScore, requests_csv};
use crate::tools::views::findings::Severity;

const VPA: &str = "vpa";

#[derive(clap::Args)]
pub struct Args {
    /// Usage as CSV, UsageHistories or Kruize's JSON, with any policies and profiles
    #[arg(short, long = "filename", value_name = "FILE|DIR|-", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Presets, vpa, krr, or RecommendationPolicies among the files [default: those, adaptive, balanced, vpa and krr]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    strategy: Vec<String>,
    /// Print the requests in force at each row as CSV, for one strategy
    #[arg(long, conflicts_with_all = ["warm_up", "cpu_price", "memory_price"])]
    series: bool,
    /// When requests may be cut, such as @daily [default: on the hour]
    #[arg(long)]
    schedule: Option<String>,
    /// Give each workload a setting, such as apply.max-percent-decrease=20. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
    /// Leave this much of each workload's start out of the scores
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = duration::parse)]
    warm_up: SignedDuration,
    #[command(flatten)]
    prices: PriceFlags,
    #[command(flatten)]
    prometheus: PrometheusFlags,
}

pub async fn run(args: &Args, connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    if args.series && (output.is_some() || args.strategy.len() > 1) {
        return Err(misuse("--series prints CSV for one strategy; name one at most, and leave out -o"));
    }
    let prometheus = args.prometheus.connect_or_find(!args.files.is_empty(), connection).await?;
    let mut usage = UsageInput::read(&args.files)?;
    let mut all_series = usage.take_series();
    if let Some(prometheus) = prometheus {
        let mut survey = Survey::from_cluster(&Survey::connect(connection, false).await?).await?;
        survey.warnings.iter().for_each(|warning| complain(Severity::Warning, warning));
        let ids = survey.ids();
        scan(&prometheus, usage.profile(None)?, &mut survey.estate, &ids).await?;
        all_series
            .extend(analyses(&survey.estate).into_iter().map(|(_, analysis)| UsageSeries::from_history(analysis)));
    }
    all_series.retain(|series| !series.rows.is_empty());
    ensure!(
        !all_series.is_empty(),
        "there is no usage of a workload in the input; give CSV, a UsageHistory, or --prometheus-url"
    );

    let strategies = strategies(args, &usage.index);
    let has_policies = !usage.index.cluster.policies.is_empty();
    let mut settings: BTreeMap<_, _> = args.set.iter().cloned().collect();
    settings.extend(args.schedule.clone().map(|schedule| ("schedule".into(), schedule)));
    let mut backtest = Backtest::new(usage.index, settings);
    strategies.iter().try_for_each(|name| backtest.prepare(name)).map_err(misuse)?;

    // Every strategy is compared with VPA's rule, whether or not that is shown.
    let reference = (!strategies.iter().any(|name| name == VPA)).then(|| VPA.to_owned());
    backtest.prepare(VPA).map_err(misuse)?;
    let mut scores = BTreeMap::new();
    for name in strategies.iter().chain(&reference) {
        let mut replays = Vec::new();
        let mut score = Score::default();
        let mut unselected = 0;
        for (index, series) in all_series.iter().enumerate() {
            progress::step_among(&format!("replaying {} under {name}", series.subject), index, all_series.len());
            let (is_selected, requests) = backtest.replay(series, name).map_err(misuse)?;
            unselected += usize::from(has_policies && !is_selected);
            score.add(series, &requests, args.warm_up);
            replays.push((series, requests));
        }
        if unselected > 0 && scores.is_empty() {
            complain(
                Severity::Warning,
                &format!("no AutoscalingPolicy selects {unselected} of the workloads, which have no labels here"),
            );
        }
        if args.series {
            let has_any =
                replays.iter().flat_map(|(_, requests)| requests).any(|requests| *requests != Amounts::default());
            return print(&requests_csv(&replays)?).map(|()| conclude(has_any));
        }
        scores.insert(name.as_str(), score);
    }
    let score = |name: &str| scores.get(name).copied().unwrap_or_default();
    let each = strategies.iter().map(|name| StrategyScore::new(name, score(name), &score(VPA), args.prices.hourly()));
    let comparison = Comparison { workloads: all_series.len(), strategies: each.collect() };
    print_view(output, &comparison)?;
    Ok(conclude(comparison.strategies.iter().any(|outcome| outcome.cpu_slack.or(outcome.memory_slack).is_some())))
}

fn conclude(has_requests: bool) -> ExitCode {
    if !has_requests {
        complain(
            Severity::Warning,
            "no row has a request; give usable values for longer than the first hour, any warm-up and any learning period, \
             and check that no setting, policy or schedule holds every change",
        );
    }
    ExitCode::SUCCESS
}

/// Lists the strategies to replay. By default those that the input names come first, so that `--series` takes one of
/// them.
fn strategies(args: &Args, index: &Index) -> Vec<String> {
    let set = args.set.iter().filter(|(key, _)| key == "recommendation-policy").map(|(_, name)| name.as_str());
    let named = index.cluster.policies.iter().filter_map(|policy| policy.layer.value("recommendation-policy"));
    let defaults = set
        .chain(named)
        .chain(index.cluster.recommendation_policies.keys().map(String::as_str))
        .chain([ADAPTIVE, BALANCED, VPA, "krr"]);
    let wanted: Vec<&str> =
        if args.strategy.is_empty() { defaults.collect() } else { args.strategy.iter().map(String::as_str).collect() };
    let mut names = Vec::new();
    for name in wanted {
        if names.iter().all(|known| known != name) {
            names.push(name.to_owned());
        }
    }
    names
}

fn setting(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it like learning-period=P7D")?;
    let key = key.trim_start_matches("snug.dev/");
    let layer = Layer::read([(format!("snug.dev/{key}").as_str(), value)]);
    let problem = layer.problems().chain(layer.warnings.iter().map(|warning| warning.message.clone())).next();
    problem.map_or(Ok((key.into(), value.into())), Err)
}
