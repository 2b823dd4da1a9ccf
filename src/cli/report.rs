//! `snug report`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, bail, ensure};

use super::connection::Connection;
use super::misuse::misuse;
use super::output::{Output, complain, print, print_view};
use super::prices::MoneyFlags;
use super::sources::PrometheusFlags;
use super::usage::{Survey, UsageInput, scan};
use crate::api::metric_profile::DEFAULT_PROFILE;
use crate::model::workload::WorkloadId;
use crate::tools::estate::Estate;
use crate::tools::report::pricing::Pricing;
use crate::tools::report::summary::{Report, Scope};
use crate::tools::report::{html, plain};
use crate::tools::views::findings::Severity;
use crate::usage::prometheus::Prometheus;

#[derive(clap::Args)]
pub struct Args {
    /// Read these in place of a cluster: usage as CSV or UsageHistories, with any manifests, Nodes and Pods
    #[arg(short, long = "filename", value_name = "FILE|DIR|-", num_args = 1.., conflicts_with = "prometheus_url")]
    files: Vec<PathBuf>,
    /// A table for the terminal, Markdown, a row for each workload, one HTML file with charts, or JSON
    #[arg(long, default_value = "table")]
    format: Format,
    /// Sum up by this label of workloads, Pods or namespaces, such as team [default: by namespace]
    #[arg(long, value_name = "LABEL")]
    group_by: Option<String>,
    #[command(flatten)]
    money: MoneyFlags,
    #[command(flatten)]
    prometheus: PrometheusFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Markdown,
    Csv,
    Html,
    Json,
}

pub async fn run(args: &Args, connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    ensure!(output.is_none() || args.format == Format::Table, misuse("-o does not go with --format; leave one out"));
    let mut scope = Scope { group_by: args.group_by.clone(), ..Scope::default() };
    let (mut survey, prometheus) = if args.files.is_empty() {
        from_cluster(args, connection, &mut scope).await?
    } else {
        (from_files(args, connection, &mut scope)?, None)
    };
    let flags = args.money.prices.hourly();
    let costs = match prometheus {
        Some(prometheus) if flags.0.cpu.and(flags.0.memory).is_none() => {
            prometheus.node_costs().await.map_err(|error| survey.warnings.push(error)).unwrap_or_default()
        }
        _ => BTreeMap::new(),
    };
    let Survey { mut estate, inventory, warnings } = survey;
    warnings.iter().for_each(|warning| complain(Severity::Warning, warning));
    estate.size_the_rest(&BTreeMap::new());
    let pricing = Pricing::new(flags, costs, args.money.currency.clone());
    let report = Report::new(Scope { warnings, ..scope }, &estate, &inventory, &pricing);
    ensure!(
        report.coverage.sized > 0,
        "no workload here has usage or a Recommendation yet; look elsewhere with -n, name a Prometheus that has their \
         usage with --prometheus-url, or give usage with -f"
    );
    match args.format {
        Format::Table => print_view(output, &report)?,
        Format::Json => print_view(Some(Output::Json), &report)?,
        Format::Markdown => print(&plain::markdown(&report).to_string())?,
        Format::Csv => print(&plain::csv(&report)?)?,
        Format::Html => print(&html::page(&report))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Takes what an installed snug has as it stands, and reads the usage of every other workload from Prometheus.
async fn from_cluster(
    args: &Args,
    connection: &Connection,
    scope: &mut Scope,
) -> anyhow::Result<(Survey, Option<Prometheus>)> {
    let inspector = Survey::connect(connection, true).await?;
    (scope.cluster, scope.namespace) = (connection.name(), inspector.scope.clone());
    let mut survey = Survey::from_cluster(&inspector).await?;
    survey.list_nodes_and_pods(&inspector).await?;
    let (installed, others): (Vec<_>, Vec<_>) = survey.estate.index.workloads().partition(Estate::is_installed_for);
    let has_sizes = !installed.is_empty() || others.iter().any(|workload| !workload.recommendations().is_empty());
    let others: Vec<WorkloadId> = others.iter().map(|workload| workload.id()).collect();
    if !installed.is_empty() {
        survey.list_saved_usage(&inspector).await;
    }
    let prometheus = match args.prometheus.connect_or_find(false, connection).await {
        Err(error) if args.prometheus.is_named() || !has_sizes => return Err(error),
        Err(_) if !others.is_empty() => {
            survey.warnings.push("no Prometheus was found, so workloads outside snug's namespaces have no usage; name one with --prometheus-url".into());
            None
        }
        found => found.ok().flatten(),
    };
    if let Some(prometheus) = &prometheus {
        let profile =
            survey.estate.index.cluster.metric_profile(DEFAULT_PROFILE).map_err(|why| anyhow!(why.message))?.clone();
        scan(prometheus, &profile, &mut survey.estate, &others).await?;
    }
    Ok((survey, prometheus))
}

fn from_files(args: &Args, connection: &Connection, scope: &mut Scope) -> anyhow::Result<Survey> {
    let mut usage = UsageInput::read(&args.files)?;
    let mut survey = Survey::from_files(&usage.manifests, connection);
    if let Some(unreadable) = survey.warnings.first() {
        bail!("{unreadable}");
    }
    survey.estate.add_files(&usage.take_analyses(None));
    scope.cluster = "the files given".into();
    Ok(survey)
}
