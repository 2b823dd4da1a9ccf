//! Reads the input that `-f FILE|DIR|-` names.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use flate2::read::MultiGzDecoder;
use serde_json::Value;
use walkdir::WalkDir;

use super::output::complain;
use crate::formats::manifests::{self, MAX_BYTES};
use crate::tools::views::findings::Severity;

/// An object, and the file that it came from.
pub struct Manifest {
    pub file: String,
    pub object: Value,
}

pub const MANIFESTS: &[&str] = &["yaml", "yml", "json"];

pub fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Manifest>> {
    let mut all = Vec::new();
    for file in files(paths, MANIFESTS)? {
        let name = name_of(&file);
        let read = manifests::read(&contents(&file)?).context(name.clone())?;
        warn(&file, &read.warnings);
        all.extend(read.values.into_iter().map(|object| Manifest { file: name.clone(), object }));
    }
    Ok(all)
}

pub fn files(paths: &[PathBuf], extensions: &[&str]) -> anyhow::Result<Vec<PathBuf>> {
    let each: anyhow::Result<Vec<_>> = paths.iter().map(|path| files_under(path, extensions, Purpose::Read)).collect();
    Ok(each?.concat())
}

/// Lists the files that an update may edit. Links under a directory are not followed, since they may lead out of it.
pub fn files_of_checkout(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let each: anyhow::Result<Vec<_>> = paths.iter().map(|path| files_under(path, MANIFESTS, Purpose::Edit)).collect();
    Ok(each?.concat())
}

/// Reads a file that will be written back, and so keeps its byte order mark.
pub fn exact_text(file: &Path) -> anyhow::Result<String> {
    ensure!(std::fs::metadata(file)?.len() <= MAX_BYTES as u64, "it is larger than {} MiB", MAX_BYTES >> 20);
    String::from_utf8(std::fs::read(file)?).ok().context("it is not UTF-8; save it as that")
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Read,
    Edit,
}

pub fn name_of(file: &Path) -> String {
    if file == Path::new("-") { "standard input".into() } else { file.display().to_string() }
}

pub fn warn(file: &Path, warnings: &[String]) {
    warnings.iter().for_each(|warning| complain(Severity::Warning, &format!("{}: {warning}", name_of(file))));
}

pub fn text(file: &Path) -> anyhow::Result<String> {
    manifests::decode(&contents(file)?).with_context(|| name_of(file))
}

/// Calls `take` with each object in a file, Kubernetes's or not, and adds the file and the entry's number to any error.
pub fn each_entry(file: &Path, text: &str, mut take: impl FnMut(&Value) -> Result<(), String>) -> anyhow::Result<()> {
    let name = name_of(file);
    let read = manifests::file_documents(text).context(name.clone())?;
    warn(file, &read.warnings);
    for (index, entry) in manifests::entries(read.values).iter().enumerate() {
        take(entry).map_err(|problem| anyhow!("{name}: entry {}: {problem}", index + 1))?;
    }
    Ok(())
}

/// Returns the path itself if it is a file, or else the files with these extensions anywhere below it, in name order.
fn files_under(path: &Path, extensions: &[&str], purpose: Purpose) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in
        WalkDir::new(path).follow_links(purpose == Purpose::Read).sort_by_file_name().into_iter().filter_entry(visible)
    {
        let file = entry.with_context(|| format!("cannot read {}", path.display()))?.into_path();
        let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
        // A kustomization file is no manifest, because Kustomize lets it go without a kind, but it can hold patches.
        let is_manifest = extensions.iter().any(|known| extension == *known)
            && (purpose == Purpose::Edit || file.file_stem().is_some_and(|stem| stem != "kustomization"));
        if is_manifest && file.is_file() && (purpose == Purpose::Read || !file.is_symlink()) {
            files.push(file);
        }
    }
    ensure!(
        !files.is_empty(),
        "{} has no files that end in {}; name a directory that does",
        path.display(),
        extensions.join(", ")
    );
    Ok(files)
}

/// Reads one byte past the limit, so that an oversized input is noticed without reading all of it.
fn contents(file: &Path) -> anyhow::Result<Vec<u8>> {
    let bounded = |source: &mut dyn Read| {
        let mut bytes = Vec::new();
        source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let read = if file == Path::new("-") {
        bounded(&mut io::stdin())
    } else {
        File::open(file).and_then(|mut file| bounded(&mut file))
    };
    let unzipped = |bytes: Vec<u8>| {
        if bytes.starts_with(&[0x1f, 0x8b]) { bounded(&mut MultiGzDecoder::new(&bytes[..])) } else { Ok(bytes) }
    };
    read.and_then(unzipped).with_context(|| format!("cannot read {}", name_of(file)))
}
