//! What a checkout's kustomizations do to its files: the namespaces that they put them in, and their JSON patches.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use crate::formats::yaml_source::{Node, Source};
use crate::model::workload::WorkloadId;

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const PATCH_LISTS: [&str; 2] = ["patches", "patchesJson6902"];
const PATH_LISTS: [&str; 4] = ["resources", "bases", "components", "patchesStrategicMerge"];

/// The namespaces that a file is built into. `None` stands for a build that leaves the file its own.
pub type Namespaces<'a> = BTreeSet<Option<&'a str>>;

#[derive(Default)]
pub struct Builds<'a> {
    namespaces: BTreeMap<usize, Namespaces<'a>>,
    json_patches: Vec<JsonPatch<'a>>,
}

/// A JSON patch that sets resources. It names a container by its position, which only a build can resolve.
struct JsonPatch<'a> {
    kustomization: usize,
    target: Option<&'a str>,
}

struct Kustomization<'a> {
    namespace: Option<&'a str>,
    /// The files that it reads, other kustomizations among them.
    members: Vec<usize>,
}

impl<'a> Builds<'a> {
    /// `files` has each file's path and text, and `sources` those that are YAML, by their position.
    pub fn read(files: &[(&str, &'a str)], sources: &'a BTreeMap<usize, Source<'a>>) -> Self {
        let positions: BTreeMap<PathBuf, usize> =
            files.iter().map(|(path, _)| normal(Path::new(path))).zip(0..).collect();
        let mut builds = Self::default();
        let mut all = BTreeMap::new();
        for (path, &file) in positions.iter().filter(|(path, _)| FILE_NAMES.iter().any(|name| path.ends_with(name))) {
            let Some(root) = sources.get(&file).and_then(|source| source.documents.first()) else { continue };
            let find = |written: &str| {
                let path = normal(&path.with_file_name(written));
                let mut candidates = [path.clone()].into_iter().chain(FILE_NAMES.map(|name| path.join(name)));
                candidates.find_map(|path| positions.get(&path).copied())
            };
            let items = |list: &str| root.get(list).map(Node::items).unwrap_or_default();
            let mut members: Vec<usize> =
                PATH_LISTS.into_iter().flat_map(items).filter_map(|item| find(item.as_str()?)).collect();
            for patch in PATCH_LISTS.into_iter().flat_map(items) {
                let member = patch.get("path").and_then(Node::as_str).and_then(find);
                let text = match member {
                    Some(member) => files[member].1,
                    None => patch
                        .get("patch")
                        .and_then(|inline| files[file].1.get(inline.range.clone()))
                        .unwrap_or_default(),
                };
                if text.lines().any(|line| line.contains("ontainers/") && line.contains("/resources")) {
                    let target = patch.get("target").and_then(|target| target.get("name")?.as_str());
                    builds.json_patches.push(JsonPatch { kustomization: file, target });
                }
                members.extend(member);
            }
            all.insert(file, Kustomization { namespace: root.get("namespace").and_then(Node::as_str), members });
        }
        builds.follow(&all);
        builds
    }

    /// Walks down from each kustomization that no other reads. The outermost namespace wins, as in Kustomize.
    fn follow(&mut self, all: &BTreeMap<usize, Kustomization<'a>>) {
        let inner: BTreeSet<&usize> = all.values().flat_map(|one| &one.members).collect();
        let mut pending: Vec<_> = all.keys().filter(|file| !inner.contains(file)).map(|&file| (file, None)).collect();
        while let Some((file, outer)) = pending.pop() {
            let kustomization = all.get(&file);
            let namespace: Option<&str> = Option::or(outer, kustomization.and_then(|one| one.namespace));
            if self.namespaces.entry(file).or_default().insert(namespace) {
                pending
                    .extend(kustomization.into_iter().flat_map(|one| &one.members).map(|&member| (member, namespace)));
            }
        }
    }

    /// Lists the namespaces that an object of this file ends up in, given the one that it names itself.
    pub fn namespaces(&self, file: usize, own: Option<&'a str>) -> Namespaces<'a> {
        self.namespaces.get(&file).map_or([own].into(), |all| all.iter().map(|namespace| namespace.or(own)).collect())
    }

    /// Finds a kustomization whose JSON patch may set this workload's resources.
    pub fn json_patch_of(&self, id: &WorkloadId) -> Option<usize> {
        let is_pattern = |name: &str| name.contains(['*', '+', '|', '[', '?']);
        let found = self.json_patches.iter().find(|patch| {
            patch.target.is_none_or(|name| name == id.workload.name || is_pattern(name))
                && self
                    .namespaces(patch.kustomization, None)
                    .iter()
                    .any(|one| one.is_none_or(|name| name == id.namespace))
        });
        found.map(|patch| patch.kustomization)
    }
}

/// Resolves `.` and `..` in the text of a path alone.
fn normal(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if result.file_name().is_some() => _ = result.pop(),
            other => result.push(other),
        }
    }
    result
}
