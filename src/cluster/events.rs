//! Publishes Kubernetes Events. An exact repeat within six minutes is counted in the first Event's series.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event as ApiEvent;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::core::ObjectMeta;
use kube::runtime::events::{self, EventType, Recorder, Reporter};
use kube::{Api, Client};
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use tracing::{info, warn};

use super::{CallError, call, post_params};
use crate::api::keys::MANAGER;
use crate::model::event::Event;
use crate::model::is_dns_label;
use crate::model::workload::{OwnerRef, WorkloadKind};

/// The API server refuses a longer note.
const MAX_NOTE_BYTES: usize = 1024;
/// The longest workload name that leaves room, within an Event's 253 bytes, for the dot and the 16 hex digits of the
/// time that [`Recorder`] appends to it.
const MAX_RECORDED_NAME_BYTES: usize = 253 - 17;
/// How long after its last repeat an Event can be repeated again, which is the same as in [`Recorder`].
const SERIES_TIMEOUT: Duration = Duration::from_mins(6);
/// The most Events that are remembered. A repeat of a forgotten Event is published as a new one.
const MAX_SERIES: u64 = 1000;
const ACTION: &str = "Size";

pub struct Events {
    client: Client,
    instance: String,
    /// Holds a recorder for each distinct Event. A recorder ignores the note when it looks for repeats, so a shared one
    /// would show the resizes of two Pods as one Event with the first Pod's message.
    recorders: Cache<SeriesKey, Recorder>,
}

/// Everything that two Events must share for the second to be a repeat.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SeriesKey {
    workload_uid: String,
    type_: EventType,
    reason: String,
    note: Option<String>,
}

pub fn log(namespace: &str, OwnerRef { reference, .. }: &OwnerRef, Event { warning, reason, message }: &Event) {
    if *warning {
        warn!(namespace, workload = reference.to_string(), reason, detail = message, "event");
    } else {
        info!(namespace, workload = reference.to_string(), reason, detail = message, "event");
    }
}

impl Events {
    /// Creates a publisher whose Events name `instance` as the process that reported them.
    pub fn new(client: Client, instance: String) -> Self {
        let recorders = Cache::builder()
            .max_capacity(MAX_SERIES)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_idle(SERIES_TIMEOUT);
        Self { client, instance, recorders: recorders.build() }
    }

    /// Logs an Event, and attaches it to the workload. A failure is only logged, since a lost Event is no reason to
    /// stop.
    pub async fn publish(
        &self,
        namespace: &str,
        workload: &OwnerRef,
        event @ Event { warning, reason, message }: &Event,
    ) {
        log(namespace, workload, event);
        let reference = &workload.reference;
        // A node class has no object, so its Events go on its DaemonSet.
        let message =
            &reference.class().map_or_else(|| message.clone(), |class| format!("node class {class}: {message}"));
        let OwnerRef { reference, uid } = &workload.whole();
        let regarding = ObjectReference {
            api_version: Some(reference.kind.api_version().into()),
            kind: Some(reference.kind.to_string()),
            namespace: Some(namespace.into()),
            name: Some(reference.name.clone()),
            uid: Some(uid.clone()),
            ..ObjectReference::default()
        };
        let event = events::Event {
            type_: if *warning { EventType::Warning } else { EventType::Normal },
            reason: reason.clone(),
            note: Some(message[..message.floor_char_boundary(MAX_NOTE_BYTES)].into()),
            action: ACTION.into(),
            secondary: None,
        };
        // The recorder names an Event after its object, and a group's name is a label's value.
        let is_name = reference.kind != WorkloadKind::Group || is_dns_label(&reference.name);
        let published = if is_name && reference.name.len() <= MAX_RECORDED_NAME_BYTES {
            call("create an Event", self.record(uid, &event, &regarding)).await
        } else {
            self.create_with_generated_name(namespace, event, regarding).await
        };
        if let Err(error) = published {
            warn!(namespace, error = error.to_string(), "an Event is lost");
        }
    }

    async fn record(&self, uid: &str, event: &events::Event, regarding: &ObjectReference) -> kube::Result<()> {
        let key = SeriesKey {
            workload_uid: uid.into(),
            type_: event.type_,
            reason: event.reason.clone(),
            note: event.note.clone(),
        };
        if let Some(recorder) = self.recorders.get(&key).await {
            match recorder.publish(event, regarding).await {
                // A repeat patches the first Event. If that Event is gone, or RBAC forbids the patch, a new series
                // starts.
                Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => {}
                result => return result,
            }
        }
        let reporter = Reporter { controller: MANAGER.into(), instance: Some(self.instance.clone()) };
        let recorder = Recorder::new(self.client.clone(), reporter);
        recorder.publish(event, regarding).await?;
        self.recorders.insert(key, recorder).await;
        Ok(())
    }

    /// Creates an Event for a workload whose name does not suit [`Recorder`]. Repeats of such an Event are not
    /// folded.
    async fn create_with_generated_name(
        &self,
        namespace: &str,
        event: events::Event,
        regarding: ObjectReference,
    ) -> Result<(), CallError> {
        let event = ApiEvent {
            metadata: ObjectMeta { generate_name: Some(format!("{MANAGER}-")), ..ObjectMeta::default() },
            regarding: Some(regarding),
            type_: Some(if event.type_ == EventType::Warning { "Warning" } else { "Normal" }.into()),
            reason: Some(event.reason),
            action: Some(event.action),
            note: event.note,
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(MANAGER.into()),
            reporting_instance: Some(self.instance.clone()),
            ..ApiEvent::default()
        };
        let api = Api::<ApiEvent>::namespaced(self.client.clone(), namespace);
        call("create an Event", api.create(&post_params(), &event)).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use axum::http::Method;
    use serde_json::json;

    use super::*;
    use crate::cluster::fake_api::{FakeApi, Reply};
    use crate::fixtures::deployment_id;

    fn set_up() -> (FakeApi, Events) {
        let api = FakeApi::default();
        let events = Events::new(api.client(), "snug-0".into());
        (api, events)
    }

    fn deployment(name: &str) -> OwnerRef {
        OwnerRef { reference: deployment_id(name).workload, uid: format!("uid-{name}") }
    }

    fn resized(message: &str) -> Event {
        Event { warning: false, reason: "Resized".into(), message: message.into() }
    }

    /// Lists each stored Event's note with its count, sorted.
    fn shown(api: &FakeApi) -> Vec<String> {
        let show = |event: serde_json::Value| {
            format!("{} x{}", event["note"].as_str().unwrap(), event["series"]["count"].as_u64().unwrap_or(1))
        };
        let mut shown: Vec<String> = api.list("events").into_iter().map(show).collect();
        shown.sort();
        shown
    }

    #[tokio::test(start_paused = true)]
    async fn an_event_names_its_workload_and_snug_however_long_the_workloads_name() {
        for length in [3, MAX_RECORDED_NAME_BYTES, MAX_RECORDED_NAME_BYTES + 1, 253] {
            let (api, events) = set_up();
            let name = "w".repeat(length);
            events.publish("shop", &deployment(&name), &Event { warning: true, ..resized("Pod a") }).await;
            let mut event = api.list("events").pop().unwrap_or_else(|| panic!("no Event at {length} bytes"));
            event.as_object_mut().unwrap().retain(|key, _| key != "metadata" && key != "eventTime");
            let uid = format!("uid-{name}");
            let expected = json!({
                "apiVersion": "events.k8s.io/v1", "kind": "Event", "type": "Warning", "reason": "Resized", "note": "Pod a",
                "action": "Size", "reportingController": "snug", "reportingInstance": "snug-0",
                "regarding": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": name, "uid": uid},
            });
            assert_eq!(event, expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn events_of_one_reason_keep_their_own_messages_and_only_repeats_fold() {
        let (api, events) = set_up();
        for message in ["Pod a", "Pod b", "Pod a", "Pod a"] {
            events.publish("shop", &deployment("web"), &resized(message)).await;
        }
        assert_eq!(shown(&api), ["Pod a x3", "Pod b x1"]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_same_message_is_no_repeat_with_another_workload_reason_or_type() {
        let (api, events) = set_up();
        let web = deployment("web");
        events.publish("shop", &web, &resized("Pod a")).await;
        events.publish("shop", &OwnerRef { uid: "recreated".into(), ..web.clone() }, &resized("Pod a")).await;
        events.publish("shop", &web, &Event { reason: "Evicted".into(), ..resized("Pod a") }).await;
        events.publish("shop", &web, &Event { warning: true, ..resized("Pod a") }).await;
        assert_eq!(shown(&api), ["Pod a x1"; 4]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_repeat_that_cannot_be_patched_starts_a_new_series() {
        for code in [403, 404] {
            let (api, events) = set_up();
            api.intercept(move |request| (request.method == Method::PATCH).then_some(Reply::Status(code)));
            for _ in 0..2 {
                events.publish("shop", &deployment("web"), &resized("Pod a")).await;
            }
            assert_eq!(shown(&api), ["Pod a x1"; 2]);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_message_is_cut_to_the_limit_between_characters() {
        let (api, events) = set_up();
        events.publish("shop", &deployment("web"), &resized(&"€".repeat(400))).await;
        assert_eq!(api.list("events")[0]["note"], "€".repeat(341));
    }

    #[tokio::test(start_paused = true)]
    async fn an_event_is_given_up_at_the_deadline_of_a_call_and_is_not_counted() {
        let (api, events) = set_up();
        api.intercept(|_| Some(Reply::Hang));
        events.publish("shop", &deployment("web"), &resized("Pod a")).await;
        assert_eq!(api.elapsed().as_secs(), 20);
        api.stop_intercepting();
        events.publish("shop", &deployment("web"), &resized("Pod a")).await;
        assert_eq!(shown(&api), ["Pod a x1"]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_number_of_remembered_events_is_bounded() {
        let (_api, events) = set_up();
        for pod in 0..MAX_SERIES + 100 {
            events.publish("shop", &deployment("web"), &resized(&format!("Pod {pod}"))).await;
        }
        events.recorders.run_pending_tasks().await;
        assert_eq!(events.recorders.entry_count(), MAX_SERIES);
    }
}
