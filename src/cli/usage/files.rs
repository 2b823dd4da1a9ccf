//! Usage and policies in files.

use crate::cli::progress;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use serde_json::Value;

use crate::api::keys::DEFAULT_NAMESPACE;
use crate::api::metric_profile::DEFAULT_PROFILE;
use crate::api::recommendation_policy::KruizeSettings;
use crate::api::usage_history::UsageHistorySpec;
use crate::cli::input::{self, Manifest};
use crate::cli::output::complain;
use crate::formats::kruize::is_experiment;
use crate::formats::kruize::profile::read_profile;
use crate::formats::kruize::results::read_results;
use crate::formats::kubernetes::{Object, parse};
use crate::formats::manifests::{drop_nulls, text};
use crate::formats::promql::Profile;
use crate::formats::usage_csv::{is_csv, read_csv};
use crate::index::{CachedObject, Index, Kind, ObjectKey, StoredProfile};
use crate::model::intervals::{Measured, Measurements, Subject};
use crate::model::resources::Resources;
use crate::recommend::analysis::OfflineAnalysis;
use crate::settings::recommendation_policy::RecommendationPolicy;
use crate::tools::backtest::usage_series::UsageSeries;
use crate::tools::import::kruize::settings;
use crate::tools::views::findings::Severity;

pub struct UsageInput {
    measurements: Measurements,
    histories: Vec<OfflineAnalysis>,
    /// The index holds only the policies and profiles.
    pub index: Index,
    /// Every Kubernetes object in the input, but for the usage.
    pub manifests: Vec<Manifest>,
    /// The settings of Kruize's experiments, by the experiment's name.
    pub experiments: BTreeMap<String, KruizeSettings>,
}

impl UsageInput {
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut usage = Self {
            measurements: Measurements::new(),
            histories: Vec::new(),
            index: Index::new(DEFAULT_NAMESPACE),
            manifests: Vec::new(),
            experiments: BTreeMap::new(),
        };
        let files = input::files(paths, &[input::MANIFESTS, &["csv", "tsv", "gz"]].concat())?;
        for (index, file) in files.iter().enumerate() {
            progress::step_among(&format!("reading {}", input::name_of(file)), index, files.len());
            let text = input::text(file)?;
            if is_csv(&text) {
                let warnings = read_csv(&text, &stem(file), &mut usage.measurements)
                    .map_err(|problem| anyhow!("{}: {problem}", input::name_of(file)))?;
                input::warn(file, &warnings);
            } else {
                input::each_entry(file, &text, |entry| usage.add(file, entry))?;
            }
        }
        Ok(usage)
    }

    fn add(&mut self, file: &Path, entry: &Value) -> Result<(), String> {
        if is_experiment(entry) {
            self.experiments.extend(text(&entry["experiment_name"]).zip(settings(entry)?));
            return read_results(entry, &mut self.measurements);
        }
        if entry["kind"] == "UsageHistory" {
            self.histories.push(read_history(entry)?);
            return Ok(());
        }
        if entry["apiVersion"].is_string() && read_profile(entry).is_none() {
            let mut object = entry.clone();
            drop_nulls(&mut object);
            self.manifests.push(Manifest { file: input::name_of(file), object });
        }
        let kinds = [Kind::RecommendationPolicy, Kind::MetricProfile, Kind::AutoscalingPolicy];
        let (name, cached) = if let Some(read) = read_profile(entry) {
            let stored =
                Profile::read(&read.queries).map(|(profile, _)| StoredProfile { profile, warnings: Vec::new() });
            (read.name, CachedObject::MetricProfile(Some(stored)))
        } else if let Some(kind) = kinds.into_iter().find(|kind| entry["kind"] == kind.name()) {
            (text(&entry["metadata"]["name"]).unwrap_or_default(), CachedObject::read(&kind, &entry.to_string())?)
        } else if entry["kind"].is_string() {
            return Ok(());
        } else {
            return Err("it holds no usage, policy or profile that snug can read; give CSV, or \
                 Kruize's updateResults or listExperiments"
                .into());
        };
        let (problems, warnings) = cached.review();
        warnings.iter().for_each(|warning| complain(Severity::Warning, &format!("{name}: {warning}")));
        self.index.record(&ObjectKey::of_cluster(&name), cached);
        problems.into_iter().next().map_or(Ok(()), Err)
    }

    pub fn take_analyses(&mut self, accelerator: Option<&String>) -> Vec<OfflineAnalysis> {
        let all = std::mem::take(&mut self.measurements);
        let count = all.len();
        let each = all.into_iter().enumerate().map(|(index, (subject, mut containers))| {
            progress::step_among(&format!("computing {subject}"), index, count);
            warn_of_flaws(&subject, &containers);
            for measured in containers.values_mut() {
                measured.accelerator = measured.accelerator.take().or(accelerator.cloned());
            }
            OfflineAnalysis::from_intervals(subject, containers)
        });
        each.chain(self.histories.drain(..)).collect()
    }

    /// Leaves out the usage of whole namespaces, which have no request to replay.
    pub fn take_series(&mut self) -> Vec<UsageSeries> {
        let all = std::mem::take(&mut self.measurements).into_iter().filter(|(subject, _)| !subject.is_namespace());
        let all = all.inspect(|(subject, containers)| warn_of_flaws(subject, containers));
        let measured = all.map(|(subject, containers)| UsageSeries::from_intervals(subject, containers));
        measured.chain(self.histories.drain(..).map(UsageSeries::from_history)).collect()
    }

    /// Returns the MetricProfile that the policy names, or else the only one in the input, or else the default.
    pub fn profile(&self, policy: Option<&RecommendationPolicy>) -> anyhow::Result<&Profile> {
        let profiles = &self.index.cluster.profiles;
        let only = if profiles.len() == 1 { profiles.keys().next() } else { None };
        let name = policy.and_then(|policy| policy.metric_profile.as_ref()).or(only);
        self.index
            .cluster
            .metric_profile(name.map_or(DEFAULT_PROFILE, String::as_str))
            .map_err(|reason| anyhow!(reason.message))
    }
}

fn read_history(entry: &Value) -> Result<OfflineAnalysis, String> {
    let json = entry.to_string();
    let Object { metadata, spec, .. } = parse::<Object<'_, UsageHistorySpec>>(&json)?;
    let spec = spec.ok_or("spec is missing")?;
    if spec.summary == Some(true) {
        return Err("it is only a summary of peaks, since Prometheus keeps the past; use --prometheus-url".into());
    }
    let history = spec.open()?;
    let target_ref = spec.target_ref;
    let current = history.keys().map(|name| (name.clone(), Resources::default())).collect();
    Ok(OfflineAnalysis::from_history(
        Subject::new(&metadata.namespace.0, &target_ref.kind, &target_ref.name),
        history,
        current,
        1,
    ))
}

fn warn_of_flaws(subject: &Subject, containers: &BTreeMap<String, Measured>) {
    for (name, flaws) in containers.iter().filter_map(|(name, measured)| Some((name, flaws(measured)?))) {
        complain(Severity::Warning, &format!("{subject} {name}: {flaws}"));
    }
}

fn flaws(measured: &Measured) -> Option<String> {
    let each = measured
        .intervals
        .iter()
        .flat_map(|interval| interval.metrics.iter().map(move |(metric, stats)| (interval.end, metric, stats.err())));
    let mut flawed = each.filter_map(|(end, metric, flaw)| Some((end, metric, flaw?)));
    let (end, metric, flaw) = flawed.next()?;
    let more = match flawed.count() {
        0 => String::new(),
        count => format!(", as are {count} more"),
    };
    Some(format!("{metric} at {end} is left out{more}, because {flaw}"))
}

/// Takes from a file's name the workload name for rows that give none.
fn stem(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.split('.').next().filter(|stem| !["", "-"].contains(stem)).unwrap_or("workload").into()
}
