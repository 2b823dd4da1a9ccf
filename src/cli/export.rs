//! `snug export`.

use super::update;
use clap::builder::ArgPredicate;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::connection::Connection;
use super::misuse::misuse;
use super::output::{Output, complain, print, print_objects, yaml};
use crate::formats::manifests;
use crate::index::Requeue;
use crate::model::workload::{WorkloadId, WorkloadRef};
use crate::tools::export::{Export, ExportStage};
use crate::tools::inspect::sizings::target;
use crate::tools::inspect::snapshot::{self, Snapshot};
use crate::tools::update::kustomize;
use crate::tools::views::export::{csv, experiment, json_patch, merge_patch};
use crate::tools::views::findings::Severity;

/// This first line marks a file as snug's to overwrite.
const HEADING: &str = "# Written by snug export.\n";

#[derive(clap::Args)]
pub struct Args {
    /// Only this workload, such as deployment/web
    #[arg(value_parser = target)]
    target: Option<WorkloadRef>,
    /// Strategic merge patches for Kustomize, CSV, or the JSON of Kruize's v1 API
    #[arg(long, default_value = "kustomize")]
    format: Format,
    /// The sizes in force, or those that snug apply would lead to, which is the default with --update
    #[arg(long, default_value = "approved", default_value_if("update", ArgPredicate::IsPresent, "recommended"))]
    sizes: SizesFlag,
    /// Write a Kustomize Component in this directory, and print nothing
    #[arg(long, value_name = "DIR", conflicts_with = "format")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    update: update::UpdateFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Kustomize,
    Csv,
    Kruize,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum SizesFlag {
    Approved,
    Recommended,
}

pub async fn run(args: &Args, connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    let format = if output == Some(Output::Kruize) { Format::Kruize } else { args.format };
    if output.is_some() && (args.format == Format::Csv || args.dir.is_some()) {
        return Err(misuse("-o does not go with --format csv or --dir; leave it out"));
    }
    let is_update = !args.update.paths.is_empty();
    ensure!(!is_update || format != Format::Kruize, misuse("-o kruize does not go with --update; write json or yaml"));
    let inspector = connection.inspector(false).await?;
    inspector.check_connection().await?;
    let snapshot = Snapshot::take(&inspector, inspector.scope.as_deref(), snapshot::is_read_by_applier).await?;
    snapshot.warning().iter().for_each(|warning| complain(Severity::Warning, warning));

    let stage = if args.sizes == SizesFlag::Approved { ExportStage::Approved } else { ExportStage::Recommended };
    let mut ids = snapshot.index.affected(&Requeue::Cluster);
    ids.retain(|id| {
        args.target.as_ref().is_none_or(|target| {
            [id.workload.clone(), id.workload.whole()].iter().any(|one| one.to_string() == target.to_string())
        })
    });
    ids.sort_by_cached_key(|id| (id.namespace.clone(), id.workload.to_string()));
    let mut exports = Vec::new();
    let mut has_failures = false;
    let now = Timestamp::now();
    for id in &ids {
        let export = Export::new(&snapshot.index, id, stage, now);
        has_failures |= export.is_err();
        exports.extend(export.inspect_err(|why| warn(id, &format!("it is left out: {why}"))).ok().flatten());
    }
    if !is_update {
        exports.iter().for_each(|export| export.caveats.iter().for_each(|caveat| warn(&export.id, caveat)));
    }
    exports.retain(|export| export.containers().next().is_some());
    let needed =
        if stage == ExportStage::Approved { "an approved size; try --sizes recommended" } else { "a Recommendation" };
    ensure!(!exports.is_empty(), "no matching workload here has {needed}, or look elsewhere with -n or -A");
    if is_update {
        let code = update::run(&args.update, &exports, &snapshot.index, &inspector, output).await?;
        return Ok(if has_failures && args.update.check { ExitCode::FAILURE } else { code });
    }

    match (format, &args.dir) {
        (Format::Csv, _) => print(&csv(&exports)?)?,
        (Format::Kruize, _) => {
            print(&(serde_json::to_string_pretty(&exports.iter().map(experiment).collect::<Value>())? + "\n"))?
        }
        (Format::Kustomize, Some(directory)) => {
            let patches = patches(&exports, inspector.scope.is_none())?;
            write_component(directory, patches, has_failures || args.target.is_some())?
        }
        (Format::Kustomize, None) => {
            let patches = with_holders(&exports).filter(|(export, holder)| {
                let can_merge = holder.kind.is_built_in();
                if !can_merge {
                    warn(&export.id, "it is left out: its kind takes a JSON Patch, which --dir writes");
                }
                can_merge
            });
            print_objects(output, &patches.map(|(export, holder)| merge_patch(export, holder)).collect::<Vec<_>>())?;
        }
    }
    Ok(if has_failures { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn warn(id: &WorkloadId, message: &str) {
    complain(Severity::Warning, &format!("{}/{}: {message}", id.namespace, id.workload));
}

/// Pairs each export with the object that holds its template, and warns of any whose template a controller writes.
fn with_holders(exports: &[Export]) -> impl Iterator<Item = (&Export, &WorkloadRef)> {
    exports.iter().filter_map(|export| {
        if export.holder.is_none() {
            let why = if export.id.workload.is_derived() {
                "it has no template; --format csv has its sizes"
            } else {
                "another controller has its template"
            };
            warn(&export.id, &format!("it is left out: {why}"));
        }
        Some((export, export.holder.as_ref()?))
    })
}

/// Kustomize applies a Component before an overlay sets the namespace, so a patch names its namespace only when the
/// export covers several.
fn patches(exports: &[Export], names_namespaces: bool) -> anyhow::Result<Vec<Value>> {
    if names_namespaces {
        let warning =
            "with -A, a patch matches only a manifest that names its namespace; if an overlay sets that, use -n";
        complain(Severity::Warning, warning);
    }
    let patches = with_holders(exports).map(|(export, holder)| {
        let patch = if holder.kind.is_built_in() { merge_patch(export, holder) } else { json_patch(export, holder) };
        // Kustomize reads a name as a regular expression.
        let mut target =
            json!({"group": holder.kind.group(), "kind": holder.kind, "name": holder.name.replace('.', "[.]")});
        if names_namespaces {
            target["namespace"] = export.id.namespace.as_str().into();
        }
        anyhow::Ok(json!({"target": target, "patch": yaml(&patch)?}))
    });
    patches.collect()
}

/// A partial export keeps the file's other patches. Otherwise their workloads would fall back to the sizes in their
/// base.
fn write_component(directory: &Path, mut patches: Vec<Value>, is_partial: bool) -> anyhow::Result<()> {
    let file = directory.join("kustomization.yaml");
    let is_foreign =
        |name: &&str| fs::read(directory.join(name)).is_ok_and(|text| !text.starts_with(HEADING.trim_end().as_bytes()));
    if let Some(name) = kustomize::FILE_NAMES.into_iter().find(is_foreign) {
        anyhow::bail!("{} has a {name} that snug did not write; name a directory of its own", directory.display());
    }
    if is_partial && let Ok(earlier) = fs::read(&file) {
        let earlier = manifests::read(&earlier).with_context(|| format!("cannot read {}", file.display()))?.values;
        patches.extend(earlier.iter().filter_map(|component| component["patches"].as_array()).flatten().cloned());
    }
    patches.sort_by_cached_key(|patch| ["namespace", "kind", "name"].map(|key| patch["target"][key].to_string()));
    patches.dedup_by(|a, b| a["target"] == b["target"]);
    let component = json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": patches});
    let text = format!("{HEADING}{}", serde_saphyr::to_string(&component)?);
    fs::create_dir_all(directory)
        .and_then(|()| fs::write(&file, text))
        .with_context(|| format!("cannot write {}", file.display()))
}
