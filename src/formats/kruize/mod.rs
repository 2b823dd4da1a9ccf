//! Kruize's JSON. Its shapes differ between releases, so they are walked and not declared.

pub mod profile;
pub mod recommendations;
pub mod results;

use serde_json::Value;

use super::manifests::text;
use crate::model::intervals::{Flaw, Subject, Unit};
use crate::model::resources::Resource;

/// A container of an experiment, or the namespace that it is about.
struct Part<'a> {
    subject: Subject,
    container: String,
    body: &'a Value,
}

pub fn is_experiment(entry: &Value) -> bool {
    entry["kubernetes_objects"].is_array()
}

/// Returns the entry itself if it is an experiment, and any experiments inside a bulk job's message.
pub fn experiments(entry: &Value) -> Vec<&Value> {
    let bulk = members(&entry["experiments"])
        .flat_map(|(_, experiment)| members(&experiment["apis"]["recommendations"]["response"]));
    bulk.map(|(_, experiment)| experiment).chain([entry]).filter(|entry| is_experiment(entry)).collect()
}

/// Lists the items of a list, or of a map with their keys. Kruize writes most collections both ways.
fn members(value: &Value) -> impl Iterator<Item = (Option<&str>, &Value)> {
    let items = value.as_array().into_iter().flatten().map(|item| (None, item));
    items.chain(value.as_object().into_iter().flatten().map(|(key, item)| (Some(key.as_str()), item)))
}

fn parts(experiment: &Value) -> Result<Vec<Part<'_>>, String> {
    let mut parts = Vec::new();
    let cluster = text(&experiment["cluster_name"]).unwrap_or_default();
    for (index, (_, object)) in members(&experiment["kubernetes_objects"]).enumerate() {
        let missing = |field: &str| format!("kubernetes_objects[{index}] has no {field}; add it");
        let namespaces = &object["namespaces"];
        let namespace = text(&namespaces["namespace"]).or(text(&object["namespace"])).unwrap_or_default();
        if namespaces.as_object().is_some_and(|fields| !fields.is_empty()) {
            // listExperiments nests even the namespace's body under its name.
            let body = namespaces.get(&namespace).filter(|body| body.is_object()).unwrap_or(namespaces);
            let subject = Subject { cluster: cluster.clone(), ..Subject::of_namespace(&namespace) };
            parts.push(Part { subject, container: String::new(), body });
        }
        for (key, body) in members(&object["containers"]) {
            let kind = text(&object["type"]).ok_or_else(|| missing("type"))?;
            let name = text(&object["name"]).ok_or_else(|| missing("name"))?;
            let container = text(&body["container_name"]).or(key.map(String::from));
            let subject = Subject { cluster: cluster.clone(), ..Subject::new(&namespace, &kind, &name) };
            parts.push(Part { subject, container: container.ok_or_else(|| missing("container_name"))?, body });
        }
    }
    Ok(parts)
}

/// Reads the unit of a resource, or of a percentage where `resource` is `None`.
fn unit(format: &Value, resource: Option<Resource>) -> Result<Unit, Flaw> {
    const BINARY: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    const DECIMAL: [&str; 6] = ["KB", "MB", "GB", "TB", "PB", "EB"];
    if format.is_null() {
        return Err(Flaw::FormatMissing);
    }
    let multiple = |names: [&'static str; 6], base: f64, written: &str| {
        let written = written.replace('k', "K");
        let power = names.iter().position(|name| *name == written || name.strip_suffix('B') == Some(&written))?;
        Some(Unit { name: names[power], size: base.powi(power as i32 + 1) })
    };
    let unit = match (resource, format.as_str().unwrap_or_default().trim()) {
        (None, "percentage") => Some(Unit { name: "percentage", size: 1.0 }),
        (Some(Resource::Cpu), "cores") => Some(Unit::CORES),
        (Some(Resource::Cpu), "m") => Some(Unit { name: "m", size: 0.001 }),
        (Some(Resource::Memory), "bytes" | "Bytes") => Some(Unit::BYTES),
        (Some(Resource::Memory), written) => multiple(BINARY, 1024.0, written).or(multiple(DECIMAL, 1000.0, written)),
        _ => None,
    };
    unit.ok_or(Flaw::FormatInvalid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_counts_only_for_its_own_resource() {
        let size = |format: &str, resource| unit(&format.into(), Some(resource)).map(|unit| unit.size);
        let sizes = [
            ("Bytes", 1.0),
            ("Ki", 1024.0),
            ("GiB", 1_073_741_824.0),
            ("kB", 1e3),
            ("k", 1e3),
            ("M", 1e6),
            ("EB", 1e18),
        ];
        for (format, bytes) in sizes {
            assert_eq!(
                (size(format, Resource::Memory), size(format, Resource::Cpu)),
                (Ok(bytes), Err(Flaw::FormatInvalid))
            );
        }
        for format in ["cores", "m", "mb", "percentage", ""] {
            assert_eq!(size(format, Resource::Memory), Err(Flaw::FormatInvalid));
        }
    }
}
