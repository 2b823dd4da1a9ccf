//! The body of the write that moves the targets of an HPA or a ScaledObject.

use json_patch::jsonptr::PointerBuf;
use serde_json::{Value, json};

use crate::api::pod_records::PodRecord;
use crate::api::scale_point::OriginalTargets;
use crate::formats::kubernetes::scalers::target_field;
use crate::model::scaler::Scaler;

/// The lists have no merge keys, so each target is named by its place, in the version that was read.
pub fn patch(scaler: &Scaler) -> json_patch::Patch {
    let annotation = PointerBuf::from_tokens(["metadata", "annotations", OriginalTargets::KEY]);
    let record = match &scaler.record {
        None => json!({"op": "remove", "path": annotation}),
        Some(record) if scaler.has_annotations => json!({"op": "add", "path": annotation, "value": record}),
        Some(record) => json!({"op": "add", "path": "/metadata/annotations", "value": {OriginalTargets::KEY: record}}),
    };
    let version = ("/metadata/resourceVersion".into(), Value::from(scaler.resource_version.as_str()));
    let fields = scaler.metrics.iter().map(|metric| target_field(scaler.kind, metric)).chain([version]);
    let operations = fields.map(|(path, value)| json!({"op": "add", "path": path, "value": value})).chain([record]);
    json_patch::Patch(operations.filter_map(|operation| serde_json::from_value(operation).ok()).collect())
}
