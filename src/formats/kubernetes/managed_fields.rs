//! `metadata.managedFields`: who wrote which field, and when. Admission never pays to read it.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::resources::Field;
use crate::model::running::OutsideResize;
use crate::model::updates::Ownership;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    creation_timestamp: Option<Timestamp>,
    #[serde(borrow)]
    managed_fields: Vec<Entry<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry<'a> {
    manager: String,
    subresource: String,
    time: Option<Timestamp>,
    #[serde(borrow)]
    fields_v1: Option<&'a RawValue>,
}

fn read(json: &str) -> Metadata<'_> {
    serde_json::from_str::<Object<'_>>(json).unwrap_or_default().metadata
}

/// Returns when a top-level field, such as `spec`, was last written.
pub fn last_written(json: &str, field: &str) -> Option<Timestamp> {
    let Metadata { creation_timestamp, managed_fields } = read(json);
    let writers = managed_fields.iter().filter(|entry| entry.fields().get(format!("f:{field}")).is_some());
    writers.filter_map(|entry| entry.time).chain(creation_timestamp).max()
}

/// Returns when a manager last wrote the object, if it owns any of these fields of the spec.
pub fn spec_written_by(json: &str, manager: &str, fields: &[&str]) -> Option<Timestamp> {
    let owns =
        |entry: &Entry<'_>| fields.iter().any(|field| entry.fields()["f:spec"].get(format!("f:{field}")).is_some());
    read(json)
        .managed_fields
        .iter()
        .filter(|entry| entry.manager == manager && owns(entry))
        .filter_map(|entry| entry.time)
        .max()
}

/// Lists the managers of each CPU and memory amount in a workload's template.
pub fn ownership(json: &str) -> Vec<Ownership> {
    let each = read(json).managed_fields.into_iter().flat_map(|entry| {
        let fields = entry.fields();
        let spec = fields.pointer("/f:spec/f:jobTemplate").unwrap_or(&fields);
        entry.amounts_in(&spec["f:spec"]["f:template"]["f:spec"])
    });
    each.collect()
}

/// Lists the amounts of a Pod that any manager but `own` was the last to resize.
pub fn outside_resizes(json: &str, own: &str) -> Vec<OutsideResize> {
    // Most Pods have never been resized, and this spares them a second parse.
    if !json.contains(r#""resize""#) {
        return Vec::new();
    }
    let resizes = read(json).managed_fields.into_iter().filter(|e| e.subresource == "resize" && e.manager != own);
    let each = resizes.flat_map(|entry| {
        let at = entry.time.unwrap_or_default();
        entry.amounts_in(&entry.fields()["f:spec"]).into_iter().map(move |owner| OutsideResize { owner, at })
    });
    each.collect()
}

/// Whether the manager has fields that it should give up, because they would make their owner's next server-side apply
/// fail, as Helm 4's does. Argo CD forces its applies, and tells the changes that it should ignore by their manager, so
/// under Argo CD they are kept while the object `is_changed`.
pub fn must_release(json: &str, manager: &str, is_changed: bool) -> bool {
    let entries = read(json).managed_fields;
    let is_under_argo = entries.iter().any(|entry| entry.manager.starts_with("argocd"));
    entries.iter().any(|entry| entry.manager == manager) && !(is_under_argo && is_changed)
}

/// Whether the manager was the last to change an annotation.
pub fn owns_annotation(json: &str, manager: &str, key: &str) -> bool {
    let mut entries = read(json).managed_fields.into_iter().filter(|entry| entry.manager == manager);
    entries.any(|entry| entry.fields()["f:metadata"]["f:annotations"].get(format!("f:{key}")).is_some())
}

impl Entry<'_> {
    fn fields(&self) -> Value {
        self.fields_v1.and_then(|fields| serde_json::from_str(fields.get()).ok()).unwrap_or_default()
    }

    /// Lists the CPU and memory amounts among the fields of a Pod's spec.
    fn amounts_in(&self, spec: &Value) -> Vec<Ownership> {
        let mut all = Vec::new();
        for (key, fields) in
            ["f:initContainers", "f:containers"].iter().filter_map(|list| spec[list].as_object()).flatten()
        {
            let Some(container) = key.strip_prefix(r#"k:{"name":""#).and_then(|key| key.strip_suffix(r#""}"#)) else {
                continue;
            };
            let owned = |Field(side, resource): &Field| {
                fields["f:resources"][format!("f:{}", side.key())].get(format!("f:{resource}")).is_some()
            };
            let claim = |field| Ownership { manager: self.manager.clone(), container: container.into(), field };
            all.extend(Field::ALL.into_iter().filter(owned).map(claim));
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_given_up_at_once_except_those_that_argo_cd_is_to_ignore() {
        for (managers, is_changed, expected) in [
            (["helm", "snug"], true, true),
            (["helm", "kubectl"], true, false),
            (["argocd-controller", "snug"], true, false),
            (["argocd-controller", "snug"], false, true),
        ] {
            let entries = managers.map(|manager| serde_json::json!({"manager": manager}));
            let json = serde_json::json!({"metadata": {"managedFields": entries}}).to_string();
            assert_eq!(must_release(&json, "snug", is_changed), expected, "{managers:?}");
        }
    }
}
