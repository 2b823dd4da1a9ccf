//! Works out how to bring the files of a checkout to snug's sizes. It changes amounts and nothing else.

pub mod description;
pub mod kustomize;
mod places;

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use self::kustomize::Builds;
use self::places::{Finder, Place, has_marker};
use super::export::Export;
use crate::formats::yaml_source::{Editor, Patch, Source};
use crate::index::Index;
use crate::model::pod::Container;
use crate::model::resources::{Field, Resource, Resources, Side};
use crate::model::workload::WorkloadId;

pub struct File {
    pub path: String,
    pub text: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Update {
    pub changes: Vec<ContainerChange>,
    /// How many containers have changes that are all under the threshold.
    pub below_threshold: usize,
    /// The containers that no file has a place for, each as a marker would name it.
    pub unplaced: Vec<String>,
    /// What a person has to settle before a container can be updated.
    pub problems: Vec<String>,
    pub notes: Vec<String>,
    /// The new text of each file that changes, by its position.
    #[serde(skip)]
    pub texts: BTreeMap<usize, String>,
}

#[derive(Serialize)]
pub struct ContainerChange {
    #[serde(skip)]
    pub id: WorkloadId,
    #[serde(skip)]
    file: usize,
    pub namespace: String,
    pub workload: String,
    pub container: String,
    pub path: String,
    pub line: usize,
    pub replicas: Option<u32>,
    pub from: Resources,
    pub to: Resources,
}

struct Planner<'a> {
    files: &'a [File],
    sources: &'a BTreeMap<usize, Source<'a>>,
    builds: &'a Builds<'a>,
    editors: BTreeMap<usize, Editor<'a>>,
    threshold_percent: u32,
    update: Update,
}

/// A container, and the places that could be its own.
struct Match<'a> {
    export: &'a Export,
    container: &'a Container,
    places: Vec<&'a Place<'a>>,
}

impl Update {
    /// `index` has every workload that a marker may name.
    pub fn plan(files: &[File], exports: &[Export], index: &Index, threshold_percent: u32) -> Self {
        let mut update = Self::default();
        let sources = update.parse(files);
        let texts: Vec<_> = files.iter().map(|file| (file.path.as_str(), file.text.as_str())).collect();
        let builds = Builds::read(&texts, &sources);
        let mut places = HashMap::<String, Vec<Place<'_>>>::new();
        for (&file, source) in &sources {
            let finder = Finder::search(file, source);
            update.problems.extend(finder.stray_markers().map(|line| {
                format!(
                    "{}:{line}: write the marker beside its key, as in resources:  # snug: shop/deployment/web/app",
                    files[file].path
                )
            }));
            for place in finder.places {
                if place.is_marked && is_mistaken(&place, index) {
                    let at = format!("{}:{}", files[file].path, source.line_number(place.offset()));
                    update
                        .problems
                        .push(format!("{at}: the marker names no container in the cluster; check its spelling"));
                }
                places.entry(place.workload.clone()).or_default().push(place);
            }
        }
        let (learning, settled): (Vec<&Export>, Vec<&Export>) =
            exports.iter().partition(|export| export.is_preliminary);
        update.notes.extend(
            learning
                .iter()
                .map(|export| format!("{}: it is left out until its learning period is over", title(export))),
        );
        let matches: Vec<Match<'_>> = settled
            .into_iter()
            .flat_map(|export| {
                export
                    .containers()
                    .map(|container| Match::find(export, container, &places, &builds))
                    .collect::<Vec<_>>()
            })
            .collect();
        let mut planner =
            Planner { files, sources: &sources, builds: &builds, editors: BTreeMap::new(), threshold_percent, update };
        matches.iter().for_each(|one| planner.take(one, index));
        planner.finish()
    }

    /// Passes over a file that is no YAML, as a chart's templates are not, unless it has a marker.
    fn parse<'a>(&mut self, files: &'a [File]) -> BTreeMap<usize, Source<'a>> {
        let each = files.iter().enumerate().filter_map(|(position, File { path, text })| {
            let is_template = path.split(['/', '\\']).any(|part| part == "templates") && text.contains("{{");
            match Source::parse(text) {
                _ if is_template && !has_marker(text) => {}
                Ok(source) => return Some((position, source)),
                Err(problem) if has_marker(text) => self.problems.push(format!("{path}: it cannot be read: {problem}")),
                Err(problem) => self.notes.push(format!("{path}: it is passed over, since it is not YAML: {problem}")),
            }
            None
        });
        each.collect()
    }
}

impl<'a> Match<'a> {
    /// A marker goes before a name, and a manifest or a patch that has resources before one that has none.
    fn find(
        export: &'a Export,
        container: &'a Container,
        all: &'a HashMap<String, Vec<Place<'a>>>,
        builds: &Builds<'a>,
    ) -> Self {
        let mut names = vec![export.id.workload.to_string()];
        names.extend(
            export.holder.iter().map(ToString::to_string).filter(|holder| *holder != export.id.workload.to_string()),
        );
        let holder = export.holder.as_ref().map(ToString::to_string);
        let is_its = |place: &&Place<'a>| {
            (place.is_marked || holder.as_ref() == Some(&place.workload))
                && place
                    .namespaces(builds)
                    .iter()
                    .any(|one| one.is_none_or(|namespace| namespace == export.id.namespace))
                && place.container.map_or(export.pod.containers.len() == 1, |name| name == container.name)
        };
        let mut places: Vec<&Place<'_>> =
            names.iter().filter_map(|name| all.get(name)).flatten().filter(is_its).collect();
        let rank = |place: &Place<'_>| {
            (
                place.is_marked,
                place.is_marked || place.has_resources(),
                place.is_marked || place.has_resources() || place.is_whole(),
            )
        };
        let best = places.iter().map(|place| rank(place)).max();
        places.retain(|place| Some(rank(place)) == best);
        Self { export, container, places }
    }

    fn name(&self) -> String {
        format!("{}/{}", title(self.export), self.container.name)
    }
}

impl<'a> Planner<'a> {
    fn take(&mut self, found: &Match<'_>, index: &Index) {
        let name = found.name();
        let outcome = match found.places[..] {
            [] => {
                let before = found.export.baseline.container(&found.container.name);
                return self
                    .update
                    .unplaced
                    .extend(before.is_none_or(|before| before.resources != found.container.resources).then_some(name));
            }
            [place] => match self.doubt(found.export, place, index) {
                Some(doubt) => Err(doubt),
                None => self.edit(found, place).map_err(|problem| format!("{}: {problem}", self.locate(place))),
            },
            _ => {
                let all: Vec<String> = found.places.iter().map(|place| self.locate(place)).collect();
                Err(format!("it matches {}; mark just one, or name a narrower path", all.join(" and ")))
            }
        };
        self.update.problems.extend(outcome.err().map(|problem| format!("{name}: {problem}")));
    }

    /// Says why a place that matches by its names may not be the workload's alone, or may not decide its size.
    fn doubt(&self, export: &Export, place: &Place<'_>, index: &Index) -> Option<String> {
        if place.is_marked {
            return None;
        }
        let (at, namespaces) = (self.locate(place), place.namespaces(self.builds));
        if let Some(file) = self.builds.json_patch_of(&export.id) {
            let path = &self.files[file].path;
            return Some(format!(
                "a JSON patch in {path} sets resources over {at}; write it as a strategic merge patch"
            ));
        }
        if let Some(other) = namespaces.iter().flatten().find(|&&name| name != export.id.namespace) {
            return Some(format!(
                "{at} is built into {other} too; give this namespace's overlay a patch with resources"
            ));
        }
        let other = if namespaces.contains(&None) { namesake(export, index) } else { None }?;
        Some(format!(
            "{at} names no namespace, and {other} has such a workload too; add a marker, or update one namespace with -n"
        ))
    }

    fn edit(&mut self, found: &Match<'_>, place: &Place<'_>) -> Result<(), String> {
        let Match { export, container, .. } = *found;
        let written = place.amounts()?;
        let baseline = export.baseline.container(&container.name).map(|one| one.resources).unwrap_or_default();
        let from = Resources::from_fn(|field| written[field].or(baseline[field]));
        let (mut to, mut notes, mut is_small) = (from, Vec::new(), false);
        for resource in Resource::ALL.into_iter().filter(|&resource| export.covers(&container.name, resource)) {
            let [request, limit] = [resource.request(), resource.limit()];
            // Removing a limit here could uncover another in a base or in a chart's defaults.
            let wanted = Resources::from_fn(|field| container.resources[field].or(from[field]));
            if wanted.only(resource) == from.only(resource) {
                continue;
            }
            let is_large = |field: Field| match (from[field], wanted[field]) {
                (Some(from), Some(to)) => {
                    from != to && from.distance(to) >= from.scaled(self.threshold_percent.into(), 100)
                }
                (from, to) => from != to,
            };
            if resource == Resource::Cpu && export.follows_load {
                self.update
                    .notes
                    .push(format!("{}: its CPU is left out, since snug sizes that anew each hour", found.name()));
            } else if !is_large(request) && !is_large(limit) {
                is_small = true;
            } else if wanted[limit].is_some() && wanted[request] > wanted[limit] {
                return Err(format!(
                    "its {resource} limit is in the way of a request of {}; remove that limit by hand",
                    request.show(wanted[request])
                ));
            } else {
                to.copy(resource, &wanted);
                let keeps_limit = container.resources[limit].is_none() && from[limit].is_some();
                notes.extend(
                    keeps_limit
                        .then(|| format!("{}: snug would remove its {resource} limit; do that by hand", found.name())),
                );
            }
        }
        if to == from {
            self.update.below_threshold += usize::from(is_small);
            return Ok(());
        }
        let Some(source) = self.sources.get(&place.file) else { return Ok(()) };
        // A request that is not written follows its limit, so it is written whenever its resource changes.
        let is_set = |field @ Field(side, resource): Field| {
            to[field] != written[field]
                && (to[field] != from[field] || (side == Side::Request && to.only(resource) != from.only(resource)))
        };
        self.editors.entry(place.file).or_insert_with(|| Editor::new(source)).set(
            place.parent,
            place.key,
            patch(&to, is_set),
        );
        let caveats = export.caveats.iter().map(|caveat| format!("{}: {caveat}", title(export)));
        self.update.notes.extend(notes.into_iter().chain(caveats));
        self.update.changes.push(ContainerChange {
            id: export.id.clone(),
            file: place.file,
            namespace: export.id.namespace.clone(),
            workload: export.id.workload.to_string(),
            container: container.name.clone(),
            path: self.files[place.file].path.clone(),
            line: source.line_number(place.offset()),
            replicas: export.replicas,
            from,
            to,
        });
        Ok(())
    }

    fn locate(&self, place: &Place<'_>) -> String {
        let line = self.sources.get(&place.file).map_or(0, |source| source.line_number(place.offset()));
        format!("{}:{line}", self.files[place.file].path)
    }

    fn finish(self) -> Update {
        let mut update = self.update;
        for (file, editor) in self.editors {
            if let Some(text) = editor.finish() {
                update.texts.insert(file, text);
            } else {
                update.changes.retain(|change| change.file != file);
                let path = &self.files[file].path;
                update.problems.push(format!(
                    "{path}: an edit would change more than sizes; write out each container's requests and limits"
                ));
            }
        }
        update.notes.sort();
        update.notes.dedup();
        update
    }
}

fn patch(to: &Resources, is_set: impl Fn(Field) -> bool) -> Patch {
    let sides = Side::ALL.into_iter().filter_map(|side| {
        let fields = Resource::ALL.into_iter().map(|resource| Field(side, resource)).filter(|&field| is_set(field));
        let amounts: Vec<_> =
            fields.filter_map(|field| Some((field.1.name().into(), Patch::Word(field.1.show(to[field]?))))).collect();
        (!amounts.is_empty()).then(|| (side.key().into(), Patch::Map(amounts)))
    });
    Patch::Map(sides.collect())
}

fn title(export: &Export) -> String {
    format!("{}/{}", export.id.namespace, export.id.workload)
}

/// Names another namespace whose workload a manifest with no namespace could be for.
fn namesake<'a>(export: &Export, index: &'a Index) -> Option<&'a String> {
    let mut others = index.namespaces().map(|namespace| &namespace.name).filter(|name| **name != export.id.namespace);
    others.find(|&name| {
        index.workload(&WorkloadId { namespace: name.clone(), workload: export.id.workload.clone() }).is_some()
    })
}

/// Whether a marker names a namespace that was read, and no container there.
fn is_mistaken(place: &Place<'_>, index: &Index) -> bool {
    let namespace = place.namespace.and_then(|name| index.namespace(name)).filter(|namespace| namespace.is_enabled());
    namespace.is_some_and(|namespace| {
        let mut named =
            index.workloads_in(namespace).filter(|workload| workload.reference().to_string() == place.workload);
        !named.any(|workload| workload.representative_pod().container(place.container.unwrap_or_default()).is_some())
    })
}

#[cfg(test)]
mod tests;
