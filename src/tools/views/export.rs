//! Sizes for Git: Kustomize patches, CSV, and the shape of Kruize's v1 API.

use serde_json::{Value, json};

use super::kruize;
use super::plan::as_in_a_spec;
use super::text::inert;
use crate::model::figures::Figures;
use crate::model::intervals::{Subject, Unit};
use crate::model::pod::{Container, Role};
use crate::model::quantity::Quantity;
use crate::model::resources::Field;
use crate::model::workload::{WorkloadKind, WorkloadRef};
use crate::tools::export::{CONTAINER_LISTS, Export, path_to_pod};

/// Builds a strategic merge patch, which suits only built-in kinds. Kustomize knows no other schemas, and would replace
/// a custom kind's whole list of containers.
pub fn merge_patch(export: &Export, holder: &WorkloadRef) -> Value {
    let mut spec = json!({});
    for list in CONTAINER_LISTS {
        let mut entries: Vec<Value> = (export.pod.containers.iter())
            .filter(|container| list_of(container) == list)
            .map(|container| merge_entry(export, container))
            .collect();
        // Kustomize moves the containers that a patch names to the front, so each one before a sized one is named too.
        while entries.pop_if(|last| last["resources"].is_null()).is_some() {}
        if !entries.is_empty() {
            spec[list] = entries.into();
        }
    }
    let mut patch = path_to_pod(&holder.kind).iter().rev().fold(spec, |inner, key| json!({*key: inner}));
    patch["apiVersion"] = holder.kind.api_version().into();
    patch["kind"] = holder.kind.name().into();
    patch["metadata"] = json!({"name": holder.name, "namespace": export.id.namespace});
    patch
}

fn merge_entry(export: &Export, container: &Container) -> Value {
    let mut entry = json!({"name": container.name});
    if export.containers().any(|sized| sized.name == container.name) {
        for field @ Field(side, resource) in Field::ALL {
            // A null removes what the template has. It is always written, so that the patch stays the same once it is
            // committed.
            entry["resources"][side.key()][resource.name()] =
                json!(container.resources[field].map(|amount| resource.show(amount)));
        }
    }
    entry
}

/// Builds a JSON Patch that fails if the containers have been reordered since. A Knative container gets no such test,
/// because it may have no name.
pub fn json_patch(export: &Export, holder: &WorkloadRef) -> Value {
    let each = export.containers().flat_map(|container| {
        let mut listed = export.pod.containers.iter().filter(|other| list_of(other) == list_of(container));
        let index = listed.position(|other| other.name == container.name).unwrap_or_default();
        let path = format!("/{}/{}/{index}", path_to_pod(&holder.kind).join("/"), list_of(container));
        let test = json!({"op": "test", "path": format!("{path}/name"), "value": container.name});
        let mut resources = json!(as_in_a_spec(container));
        if !container.claims.is_empty() {
            resources["claims"] = json!(container.claims);
        }
        let add = json!({"op": "add", "path": format!("{path}/resources"), "value": resources});
        if holder.kind == WorkloadKind::Service { vec![add] } else { vec![test, add] }
    });
    each.collect()
}

fn list_of(container: &Container) -> &'static str {
    CONTAINER_LISTS[usize::from(container.role == Role::Regular)]
}

pub fn csv(exports: &[Export]) -> Result<String, csv::Error> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let columns = |prefix| Field::ALL.map(|field| format!("{prefix}{field}").replace(' ', "_"));
    let names = ["namespace", "kind", "workload", "container"].map(String::from);
    writer.write_record([names, columns(""), columns("baseline_")].concat())?;
    for (export, container) in exports.iter().flat_map(|export| export.containers().map(move |one| (export, one))) {
        let WorkloadRef { kind, name } = &export.id.workload;
        let names = [&export.id.namespace, kind.name(), name, &container.name].map(inert);
        let [now, before] = [Some(container), export.baseline.container(&container.name)].map(|container| {
            Field::ALL.map(|field| {
                container.and_then(|one| one.resources[field]).map(|amount| field.1.show(amount)).unwrap_or_default()
            })
        });
        writer.write_record([names, now, before].concat())?;
    }
    Ok(String::from_utf8_lossy(&writer.into_inner().map_err(csv::IntoInnerError::into_error)?).into())
}

/// Reports the same sizes for both of Kruize's models, under its short term.
pub fn experiment(export: &Export) -> Value {
    let resources = |container: Option<&Container>| {
        let figures = Figures::from_fn(|field| container?.resources[field].map(Quantity::as_f64));
        json!({"resources": kruize::resources(figures, Unit::BYTES)})
    };
    let at = kruize::time(export.at.unwrap_or_default());
    let containers = export.containers().map(|container| {
        let engine = json!({"config": resources(Some(container))});
        let entry = json!({
            "monitoring_end_time": at,
            "current": resources(export.baseline.container(&container.name)),
            "recommendation_terms": {"short_term": {"recommendation_engines": {"cost": engine, "performance": engine}}},
        });
        json!({"container_name": container.name, "recommendations": {"version": "1.0", "data": {&at: entry}}})
    });
    let subject = Subject::new(&export.id.namespace, export.id.workload.kind.name(), &export.id.workload.name);
    kruize::envelope(&subject, "", kruize::workload(&subject, containers.collect()))
}
