//! The targets of HPAs and ScaledObjects.

use json_patch::jsonptr::PointerBuf;
use kube::api::Patch;
use serde_json::{Value, json};

use super::{WriteError, Writer};
use crate::api::pod_records::PodRecord;
use crate::api::scale_point::OriginalTargets;
use crate::cluster::patch_params;
use crate::cluster::raw::Raw;
use crate::formats::kubernetes::scalers::target_field;
use crate::index::Kind;
use crate::model::event::Event;
use crate::model::scaler::Scaler;
use crate::model::workload::WorkloadId;
use crate::reconcile::autoscalers::ScalerEdit;

impl Writer<'_> {
    pub(super) async fn edit_scaler(
        &self,
        id: &WorkloadId,
        ScalerEdit { scaler, news }: &ScalerEdit,
    ) -> Result<(), WriteError> {
        let api = Raw::api(self.client, &Kind::Scaler(scaler.kind), Some(&id.namespace));
        let patch = Patch::<()>::Json(operations(scaler));
        let written = self.write("move a scaler's target", api.patch(&scaler.name, &patch_params(), &patch)).await?;
        if scaler.record.is_none() {
            self.give_up_ownership(&api, &scaler.name, &written).await?;
        }
        let workload = {
            let index = self.store.index();
            index
                .workload(id)
                .filter(|workload| workload.is_in_enabled_namespace())
                .map(|workload| workload.object.identity.clone())
        };
        if let Some((workload, news)) = workload.zip(news.clone()) {
            self.events.publish(&id.namespace, &workload, &Event::normal(news)).await;
        }
        Ok(())
    }
}

/// The lists have no merge keys, so each target is named by its place, in the version that was read.
fn operations(scaler: &Scaler) -> json_patch::Patch {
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
