//! `snug export --update`.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use tempfile::NamedTempFile;

use super::input;
use super::output::{Output, complain, print, print_view};
use crate::index::Index;
use crate::tools::export::Export;
use crate::tools::inspect::Inspector;
use crate::tools::update::description::Description;
use crate::tools::update::{File, Update};
use crate::tools::views::findings::Severity;

#[derive(clap::Args)]
#[command(next_help_heading = "Updating a checkout")]
pub struct UpdateFlags {
    /// Edit the sizes in this file, or in the YAML and JSON under this directory, and print a pull request's
    /// description. May be repeated
    #[arg(long = "update", id = "update", value_name = "PATH", conflicts_with_all = ["format", "dir"])]
    pub paths: Vec<PathBuf>,
    /// Leave out a resource whose request and limit both change by less than this
    #[arg(long, value_name = "PERCENT", default_value = "10", requires = "update", value_parser = percent)]
    threshold: u32,
    /// Change no file, and exit 1 if one would change or a match is in doubt
    #[arg(long, requires = "update")]
    pub check: bool,
}

pub async fn run(
    args: &UpdateFlags,
    exports: &[Export],
    index: &Index,
    inspector: &Inspector,
    output: Option<Output>,
) -> anyhow::Result<ExitCode> {
    let (real_paths, files): (Vec<PathBuf>, Vec<File>) = read(&args.paths)?.into_iter().unzip();
    let update = Update::plan(&files, exports, index, args.threshold);
    let mut usage = BTreeMap::new();
    for id in update.changes.iter().map(|change| &change.id) {
        if !usage.contains_key(id)
            && let Ok(Some((history, _))) = inspector.history(id).await
        {
            usage.insert(id.clone(), history);
        }
    }
    if !args.check {
        // Every new file is written before any is put in place, so that a full disk leaves the checkout as it was.
        let staged =
            update.texts.iter().map(|(&file, text)| stage(&real_paths[file], text).map(|new| (new, &real_paths[file])));
        for (new, path) in staged.collect::<anyhow::Result<Vec<_>>>()? {
            new.persist(path).with_context(|| format!("cannot replace {}", path.display()))?;
        }
    }
    update.problems.iter().for_each(|problem| complain(Severity::Warning, problem));
    let description = Description { update: &update, usage, threshold_percent: args.threshold };
    match output {
        None => print(&description.to_string())?,
        Some(_) => print_view(output, &description)?,
    }
    let is_clean = update.changes.is_empty() && update.problems.is_empty();
    Ok(if args.check && !is_clean { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Reads each file once, by its real path, however many links or arguments lead to it.
fn read(paths: &[PathBuf]) -> anyhow::Result<BTreeMap<PathBuf, File>> {
    let mut files = BTreeMap::new();
    for path in input::files_of_checkout(paths)? {
        let name = path.strip_prefix(".").unwrap_or(&path).display().to_string();
        let real = path.canonicalize().with_context(|| format!("cannot read {name}"))?;
        match input::exact_text(&real) {
            Ok(text) => _ = files.entry(real).or_insert(File { path: name, text }),
            Err(error) => complain(Severity::Warning, &format!("{name}: it is passed over: {error:#}")),
        }
    }
    Ok(files)
}

/// Writes the text beside the file that it will replace, with the same permissions.
fn stage(path: &Path, text: &str) -> anyhow::Result<NamedTempFile> {
    let write = || {
        let mut new = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        new.write_all(text.as_bytes())?;
        new.as_file().set_permissions(fs::metadata(path)?.permissions())?;
        new.as_file().sync_all().map(|()| new)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn percent(text: &str) -> Result<u32, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|percent| *percent <= 100)
        .ok_or("write a whole number from 0 to 100")
}
