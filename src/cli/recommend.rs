//! `snug recommend`.

use crate::model::resources::ByResource;
use crate::tools::report::inventory::Inventory;
use crate::tools::report::plain;
use crate::tools::report::pricing::Pricing;
use crate::tools::report::summary::{Report, Scope};
use crate::tools::views::findings::Severity;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, ensure};

use super::connection::Connection;
use super::import;
use super::misuse::misuse;
use super::output::{Output, complain, fitted, print};
use super::sources::PrometheusFlags;
use super::usage::{self, Survey, UsageInput, scan};
use crate::api::recommendation_policy::KruizeMode;
use crate::recommend::analysis::OfflineAnalysis;
use crate::recommend::kruize::{Term, Tuning};
use crate::settings::recommendation_policy::{RecommendationMethod, RecommendationPolicy};
use crate::tools::import::Imports;
use crate::tools::views::kruize;
use crate::tools::views::savings::Savings;

#[derive(clap::Args)]
pub struct Args {
    /// Usage as CSV, UsageHistories or Kruize's JSON, with any RecommendationPolicies, profiles and experiments
    #[arg(short, long = "filename", value_name = "FILE|DIR|-", num_args = 1..)]
    files: Vec<PathBuf>,
    /// A preset, or a RecommendationPolicy among the files [default: the only one there, else what an installed snug would use]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["model", "term"])]
    policy: Option<String>,
    /// Use this model of Kruize's: cost, performance or a custom one. With -o kruize, any number
    #[arg(long, value_delimiter = ',')]
    model: Vec<String>,
    /// Use this term of Kruize's: short, medium or long. With -o kruize, any number
    #[arg(long, value_delimiter = ',', value_parser = Term::read)]
    term: Vec<Term>,
    /// The card behind accelerator usage that does not name one, such as NVIDIA-A100-SXM4-40GB
    #[arg(long, value_name = "MODEL")]
    accelerator: Option<String>,
    #[command(flatten)]
    prometheus: PrometheusFlags,
}

pub async fn run(args: &Args, connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    let prometheus = args.prometheus.connect_or_find(!args.files.is_empty(), connection).await?;
    let mut usage = UsageInput::read(&args.files)?;
    let is_report = output == Some(Output::Kruize);
    let named_policy = named_policy(args, &usage)?;
    let mut analyses = usage.take_analyses(args.accelerator.as_ref());
    let mut survey = Survey::from_files(&usage.manifests, connection);
    let mut scanned = Vec::new();
    if let Some(prometheus) = prometheus {
        survey = Survey::from_cluster(&Survey::connect(connection, false).await?).await?;
        let (profile, ids) = (usage.profile(named_policy.as_ref())?, survey.ids());
        scan(&prometheus, profile, &mut survey.estate, &ids).await?;
        scanned = usage::analyses(&survey.estate);
    }
    survey.warnings.iter().for_each(|warning| complain(Severity::Warning, warning));
    let mut ids = if output.is_none() { survey.estate.add_files(&analyses) } else { BTreeMap::new() };
    for (id, analysis) in scanned {
        ids.insert(analysis.subject.clone(), id);
        analyses.push(analysis);
    }
    ensure!(!analyses.is_empty(), "there is no usage in the input; give CSV, Kruize's results, or --prometheus-url");

    let mut experiments = Vec::new();
    let mut savings = Vec::new();
    let mut names = BTreeSet::new();
    for analysis in &analyses {
        let policy = match &named_policy {
            Some(policy) => policy.clone(),
            None if !is_report && args.model.is_empty() && args.term.is_empty() => usage
                .index
                .cluster
                .recommendation_policy(analysis.default_policy())
                .map_err(|why| misuse(why.message))?,
            None => policy_from_flags(args, &usage, analysis, is_report)?,
        };
        match &policy.method {
            RecommendationMethod::Kruize(tuning) if is_report => experiments.push(kruize::experiment(analysis, tuning)),
            _ if is_report => {
                return Err(misuse(format!("-o kruize needs the strategy kruize, and {} has another", policy.name)));
            }
            RecommendationMethod::Kruize(tuning) if tuning.reports_only => {
                return Err(misuse(format!(
                    "policy {} only reports, and makes no Recommendation; add -o kruize",
                    policy.name
                )));
            }
            method => {
                let follows = || misuse(format!("{} follows another recommender; use snug import", policy.name));
                savings.push((analysis, analysis.results(method).ok_or_else(follows)?));
            }
        }
        names.insert(policy.name);
    }
    let has_results = is_report || savings.iter().any(|(_, results)| !results.sizes.is_empty());
    match output {
        Some(Output::Kruize) => print(&(serde_json::to_string_pretty(&experiments)? + "\n"))?,
        None => {
            let is_chosen = named_policy.is_some() || !args.model.is_empty() || !args.term.is_empty();
            let chosen = savings
                .iter()
                .filter_map(|(analysis, results)| Some((ids.get(&analysis.subject)?.clone(), results.sizes.clone())));
            survey.estate.size_the_rest(&if is_chosen { chosen.collect() } else { BTreeMap::new() });
            let report = Report::new(Scope::default(), &survey.estate, &Inventory::default(), &Pricing::default());
            let totals = (report.total.requested.size != ByResource::default()).then(|| plain::headline(&report));
            let mut rows: BTreeMap<_, _> = survey.estate.rows().into_iter().map(|row| (row.id.clone(), row)).collect();
            let rows = ids.into_iter().filter_map(|(subject, id)| Some((subject, rows.remove(&id)?))).collect();
            print(&fitted(&Savings { policies: names, analyses: savings, rows, totals }))?;
        }
        Some(_) => {
            let mut objects = Imports::default();
            for (analysis, results) in savings {
                objects.notes.extend(results.caveats.iter().map(|caveat| format!("{}: {caveat}", analysis.subject)));
                results
                    .sizes
                    .iter()
                    .for_each(|(name, &resources)| objects.recommend(&analysis.subject, name, resources, None));
            }
            import::print(objects, connection, output)?;
        }
    }
    Ok(if has_results { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns `None` where each workload may have its own: by default, and where the flags ask for Kruize's models.
fn named_policy(args: &Args, usage: &UsageInput) -> anyhow::Result<Option<RecommendationPolicy>> {
    let in_files: Vec<&String> = usage.index.cluster.recommendation_policies.keys().collect();
    let name = match (&args.policy, &in_files[..]) {
        (Some(name), _) => name,
        _ if !args.model.is_empty() || !args.term.is_empty() => return Ok(None),
        (None, []) => return Ok(None),
        (None, [only]) => only,
        (None, _) => return Err(misuse("the input has several RecommendationPolicies; pick one with --policy")),
    };
    usage.index.cluster.recommendation_policy(name).map(Some).map_err(|reason| misuse(reason.message))
}

fn policy_from_flags(
    args: &Args,
    usage: &UsageInput,
    analysis: &OfflineAnalysis,
    is_report: bool,
) -> anyhow::Result<RecommendationPolicy> {
    let mut settings = usage.experiments.get(&analysis.experiment).cloned().unwrap_or_default();
    Tuning::read(&settings, false).map_err(|problem| anyhow!("experiment {}: {problem}", analysis.experiment))?;
    settings.mode = Some(if is_report { KruizeMode::Monitor } else { KruizeMode::Auto });
    let or_settings =
        |flag: Vec<String>, set: Option<Vec<String>>| Some(flag).filter(|names| !names.is_empty()).or(set);
    settings.models = or_settings(args.model.clone(), settings.models);
    let is_asked = |name: &String| settings.models.as_ref().is_none_or(|models| models.contains(name));
    settings.model_tunables.iter_mut().for_each(|tunables| tunables.retain(|name, _| is_asked(name)));
    settings.terms = or_settings(args.term.iter().map(Term::to_string).collect(), settings.terms);
    let tuning = Tuning::read(&settings, false).map_err(|problem| misuse(format!("--model and --term: {problem}")))?;
    let chosen = tuning
        .models
        .iter()
        .zip(&tuning.terms)
        .map(|(model, term)| format!("the {} model over the {term} term", model.name));
    Ok(RecommendationPolicy::new(&chosen.collect::<String>(), RecommendationMethod::Kruize(tuning)))
}
