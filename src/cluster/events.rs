//! Kubernetes Events. Callers publish only what is new, so nothing is folded or deduplicated here.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event as ApiEvent;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::core::ObjectMeta;
use kube::{Api, Client};
use tracing::{info, warn};

use super::{call, post_params};
use crate::api::keys::MANAGER;
use crate::model::event::Event;
use crate::model::workload::OwnerRef;

/// The API server's limit.
const MAX_NOTE_BYTES: usize = 1024;

pub struct Events {
    pub client: Client,
    pub instance: String,
}

impl Events {
    /// Logs the news, and attaches it to the workload. A lost Event is no reason to stop.
    pub async fn publish(&self, namespace: &str, workload: &OwnerRef, news: &Event) {
        let (reference, Event { warning, reason, message }) = (&workload.reference, news);
        if *warning {
            warn!(namespace, workload = reference.to_string(), reason, detail = message, "event");
        } else {
            info!(namespace, workload = reference.to_string(), reason, detail = message, "event");
        }
        let event = ApiEvent {
            metadata: ObjectMeta { generate_name: Some(format!("{MANAGER}-")), ..ObjectMeta::default() },
            regarding: Some(ObjectReference {
                api_version: Some(reference.kind.api_version().into()),
                kind: Some(reference.kind.to_string()),
                namespace: Some(namespace.into()),
                name: Some(reference.name.clone()),
                uid: Some(workload.uid.clone()),
                ..ObjectReference::default()
            }),
            type_: Some(if *warning { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.clone()),
            action: Some("Size".into()),
            note: Some(message[..message.floor_char_boundary(MAX_NOTE_BYTES)].into()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(MANAGER.into()),
            reporting_instance: Some(self.instance.clone()),
            ..ApiEvent::default()
        };
        let api = Api::<ApiEvent>::namespaced(self.client.clone(), namespace);
        if let Err(error) = call("create an Event", api.create(&post_params(), &event)).await {
            warn!(namespace, error = error.to_string(), "an Event is lost");
        }
    }
}
