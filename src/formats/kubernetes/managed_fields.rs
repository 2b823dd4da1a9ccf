//! `metadata.managedFields`: who wrote which field, and when. Admission never pays to read it.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::model::resources::Field;
use crate::model::updates::Ownership;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    creation_timestamp: Option<Timestamp>,
    managed_fields: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    manager: String,
    time: Option<Timestamp>,
    fields_v1: Value,
}

fn read(json: &str) -> Metadata {
    serde_json::from_str::<Object>(json).unwrap_or_default().metadata
}

/// Returns when a top-level field, such as `spec`, was last written.
pub fn last_written(json: &str, field: &str) -> Option<Timestamp> {
    let Metadata { creation_timestamp, managed_fields } = read(json);
    let writers = managed_fields.iter().filter(|entry| entry.fields_v1.get(format!("f:{field}")).is_some());
    writers.filter_map(|entry| entry.time).chain(creation_timestamp).max()
}

/// Lists the managers of each CPU and memory amount in a workload's template.
pub fn ownership(json: &str) -> Vec<Ownership> {
    let mut all = Vec::new();
    for Entry { manager, fields_v1, .. } in read(json).managed_fields {
        let spec = fields_v1.pointer("/f:spec/f:jobTemplate").unwrap_or(&fields_v1);
        let pod = &spec["f:spec"]["f:template"]["f:spec"];
        for (key, fields) in
            ["f:initContainers", "f:containers"].iter().filter_map(|list| pod[list].as_object()).flatten()
        {
            let Some(container) = key.strip_prefix(r#"k:{"name":""#).and_then(|key| key.strip_suffix(r#""}"#)) else {
                continue;
            };
            let owned = |Field(side, resource): &Field| {
                fields["f:resources"][format!("f:{}", side.key())].get(format!("f:{resource}")).is_some()
            };
            let claim = |field| Ownership { manager: manager.clone(), container: container.into(), field };
            all.extend(Field::ALL.into_iter().filter(owned).map(claim));
        }
    }
    all
}
