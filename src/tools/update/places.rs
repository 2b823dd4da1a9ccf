//! Finds where a file has a container's resources: in a manifest or a patch by its names, and anywhere by a marker.

use std::collections::BTreeSet;

use super::kustomize::{Builds, Namespaces};
use crate::formats::yaml_source::{Content, Node, Source};
use crate::model::quantity::Quantity;
use crate::model::resources::{Field, Resources};
use crate::model::workload::{WorkloadKind, WorkloadRef};
use crate::tools::export::{CONTAINER_LISTS, path_to_pod};

const RESOURCES: &str = "resources";
const MARKER: &str = "snug:";

pub struct Place<'a> {
    /// The file's position among those that were read.
    pub file: usize,
    /// Absent from a manifest whose namespace is set as it is applied.
    pub namespace: Option<&'a str>,
    /// The workload, as in `deployment/web`.
    pub workload: String,
    /// Absent from a Knative Service's only container.
    pub container: Option<&'a str>,
    pub is_marked: bool,
    /// The map that has the resources, and their key in it.
    pub parent: &'a Node,
    pub key: &'a str,
    is_under_an_anchor: bool,
}

pub struct Finder<'a> {
    file: usize,
    source: &'a Source<'a>,
    pub places: Vec<Place<'a>>,
    /// The lines whose marker has been matched to a key.
    used: BTreeSet<usize>,
}

impl<'a> Finder<'a> {
    pub fn search(file: usize, source: &'a Source<'a>) -> Self {
        let mut finder = Self { file, source, places: Vec::new(), used: BTreeSet::new() };
        source.documents.iter().for_each(|document| finder.visit(document, false));
        finder
    }

    /// Lists the number of each line whose marker is misspelt, or stands beside no key.
    pub fn stray_markers(&self) -> impl Iterator<Item = usize> {
        let markers = self
            .source
            .comments
            .iter()
            .filter(|(_, comment)| marker_in(comment).is_some_and(|names| names.contains('/')));
        markers.filter(|(line, _)| !self.used.contains(line)).map(|(&line, _)| self.source.line_number(line))
    }

    fn visit(&mut self, node: &'a Node, is_under_an_anchor: bool) {
        let is_under_an_anchor = is_under_an_anchor || node.is_aliased;
        self.add_containers(node, is_under_an_anchor);
        for (key, value) in node.entries() {
            // Of several keys on one line, the marker is for `resources`, and otherwise for the outermost.
            if key.as_str() == Some(RESOURCES) {
                self.add_marked(node, key, is_under_an_anchor);
            }
            // An annotation can hold a copy of its own object, as kubectl's last applied configuration does.
            if key.as_str() != Some("annotations") {
                self.visit(value, is_under_an_anchor);
            }
        }
        if matches!(node.content, Content::Map { is_flow: false, .. }) {
            node.entries().iter().for_each(|(key, _)| self.add_marked(node, key, is_under_an_anchor));
        }
        node.items().iter().for_each(|item| self.visit(item, is_under_an_anchor));
    }

    fn marker_beside(&self, key: &Node) -> Option<(usize, &'a str)> {
        let line = self.source.line_start(key.range.start);
        Some((line, marker_in(self.source.comments.get(&line)?)?))
    }

    fn add_marked(&mut self, parent: &'a Node, key: &'a Node, is_under_an_anchor: bool) {
        let Some(((line, names), key)) = self.marker_beside(key).zip(key.as_str()) else { return };
        if let [namespace, kind, name, container] = names.split('/').collect::<Vec<_>>()[..]
            && self.used.insert(line)
        {
            let (namespace, container, workload) =
                (Some(namespace), Some(container), format!("{}/{name}", kind.to_lowercase()));
            self.places.push(Place {
                file: self.file,
                namespace,
                workload,
                container,
                is_marked: true,
                parent,
                key,
                is_under_an_anchor,
            });
        }
    }

    fn add_containers(&mut self, object: &'a Node, mut is_under_an_anchor: bool) -> Option<()> {
        let kind = WorkloadKind::named(object.get("apiVersion")?.as_str()?, object.get("kind")?.as_str()?);
        let metadata = if kind.is_custom() { None } else { object.get("metadata") }?;
        let mut spec = object;
        for key in path_to_pod(&kind) {
            spec = spec.get(key)?;
            is_under_an_anchor |= spec.is_aliased;
        }
        let workload = WorkloadRef { kind, name: metadata.get("name")?.as_str()?.into() };
        for list in CONTAINER_LISTS.into_iter().filter_map(|list| spec.get(list)) {
            for parent in list.items().iter().filter(|item| !item.entries().is_empty()) {
                if parent.entry(RESOURCES).is_some_and(|(key, _)| self.marker_beside(key).is_some()) {
                    continue;
                }
                self.places.push(Place {
                    file: self.file,
                    namespace: metadata.get("namespace").and_then(Node::as_str),
                    workload: workload.to_string(),
                    container: parent.get("name").and_then(Node::as_str),
                    is_marked: false,
                    parent,
                    key: RESOURCES,
                    is_under_an_anchor: is_under_an_anchor || list.is_aliased || parent.is_aliased,
                });
            }
        }
        Some(())
    }
}

/// Returns the names in a marker, which may be followed by a remark.
fn marker_in(comment: &str) -> Option<&str> {
    comment.trim_start_matches(['#', ' ']).strip_prefix(MARKER)?.split_whitespace().next()
}

pub fn has_marker(text: &str) -> bool {
    text.split('#').skip(1).any(|comment| marker_in(comment).is_some_and(|names| names.contains('/')))
}

impl<'a> Place<'a> {
    /// Lists the namespaces that it is for. A marker's goes before any kustomization's.
    pub fn namespaces(&self, builds: &Builds<'a>) -> Namespaces<'a> {
        if self.is_marked { [self.namespace].into() } else { builds.namespaces(self.file, self.namespace) }
    }

    pub fn offset(&self) -> usize {
        self.parent.entry(self.key).map_or(self.parent.range.start, |(key, _)| key.range.start)
    }

    /// Whether the place says anything of resources, as a patch of an image does not.
    pub fn has_resources(&self) -> bool {
        self.parent.get(self.key).is_some_and(|resources| !resources.entries().is_empty() || resources.is_shared())
    }

    /// Whether the place is a whole container, and not a patch of one.
    pub fn is_whole(&self) -> bool {
        self.parent.get("image").is_some()
    }

    /// Reads the amounts that are written here, or says why they cannot be changed.
    pub fn amounts(&self) -> Result<Resources, String> {
        const SHARED: &str = "a YAML anchor shares these resources with another place; write them out";
        if self.is_under_an_anchor || (self.parent.is_shared() && self.parent.get(self.key).is_none()) {
            return Err(SHARED.into());
        }
        let mut amounts = Resources::default();
        for field @ Field(side, resource) in Field::ALL {
            let mut node = Some(self.parent);
            for (depth, key) in [self.key, side.key(), resource.name()].into_iter().enumerate() {
                if depth > 0 && node.is_some_and(|node| !matches!(node.content, Content::Map { .. })) {
                    return Err(format!("{} is no map of requests and limits", self.key));
                }
                node = node.and_then(|node| node.get(key));
                if depth == 2 && node.is_some_and(Node::is_null) {
                    return Err(format!("the {field} is empty; give it an amount, or remove it"));
                }
                node = node.filter(|node| !node.is_null());
                if node.is_some_and(Node::is_shared) {
                    return Err(SHARED.into());
                }
            }
            let read = |node: &Node| {
                let text = node.as_str().unwrap_or("{…}");
                text.parse::<Quantity>()
                    .map_err(|_| format!("the {field} is {text:.40}, which is no amount; set it by hand"))
            };
            amounts[field] = node.map(read).transpose()?;
        }
        let is_side = |key: &str| ["requests", "limits", "claims"].contains(&key);
        let mut keys = self.parent.get(self.key).into_iter().flat_map(Node::entries);
        if is_side(self.key) || keys.any(|(key, _)| !key.as_str().is_some_and(is_side)) {
            return Err(format!("{} is no map of requests and limits; mark the key that has those", self.key));
        }
        Ok(amounts)
    }
}
