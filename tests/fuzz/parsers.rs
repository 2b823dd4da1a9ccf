//! The fuzz targets. Each gives bytes to a parser, and passes what it accepts to the code that would use it.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::api::usage_history::{StoredContainer, restore, store};
use crate::formats::cron::{Cron, zone};
use crate::formats::{duration, jvm, manifests, stormforge, usage_csv};
use crate::import::Imports;
use crate::index::{CachedObject, Index, Kind, ObjectKey};
use crate::model::history::{Recorder, Sample};
use crate::model::intervals::Subject;
use crate::model::quantity::Quantity;
use crate::model::resources::Resource;
use crate::model::workload::WorkloadKind;
use crate::recommend::analysis::OfflineAnalysis;
use crate::recommend::kruize::Term;
use crate::reconcile::admission::{Arrival, Verdict, admit};
use crate::reconcile::inputs::Inputs;
use crate::reconcile::reconcile;
use crate::settings::KEYS;
use crate::settings::recommendation_policy::{PRESETS, RecommendationPolicy};
use crate::settings::schedule::{Schedule, Ticks};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

pub fn quantity(bytes: &[u8]) {
    let Ok(amount) = text(bytes).parse::<Quantity>() else { return };
    assert!(amount <= Quantity::MAX);
    Resource::ALL.into_iter().for_each(|resource| assert_eq!(resource.show(amount).parse(), Ok(amount)));
}

pub fn duration(bytes: &[u8]) {
    assert!(!duration::parse(&text(bytes)).is_ok_and(|duration| duration.is_negative()));
}

pub fn schedule(bytes: &[u8]) {
    if let Ok(cron) = Cron::read(&text(bytes), &TimeZone::UTC) {
        assert!(cron.next_after(NOW).is_none_or(|next| next > NOW));
    }
    let Ok(schedule) = text(bytes).parse::<Schedule>() else { return };
    let ticks = Ticks { schedule: &schedule, zone: &zone("Europe/London").unwrap(), seed: crc32fast::hash(bytes) };
    assert!(ticks.next(Some(NOW), NOW).is_none_or(|next| next > NOW));
}

/// Takes each line as an annotation, whose key is picked by the line's first byte.
pub fn setting(bytes: &[u8]) {
    let lines = bytes.split(|&byte| byte == b'\n').filter_map(<[u8]>::split_first);
    let key = |byte: &u8| format!("snug.dev/{}", KEYS[usize::from(*byte) % KEYS.len()].name);
    let index = cluster(lines.map(|(byte, value)| (key(byte), text(value))).collect(), &container());
    let id = index.workloads().next().unwrap().id();
    _ = reconcile(&index, &id, &Inputs { now: NOW, ..Inputs::default() });
    admit_and_patch(&index, review_of(&container()).as_bytes());
}

/// Takes the first line as a container's command, and the next three as its JVM variables.
pub fn jvm_flags(bytes: &[u8]) {
    let all = text(bytes);
    let mut container = container();
    let mut lines = all.lines();
    container["command"] = lines.next().unwrap_or_default().split('\t').collect();
    let variables = ["JAVA_TOOL_OPTIONS", jvm::STRONGEST, "JAVA_OPTS"].into_iter().zip(lines);
    container["env"] = variables.map(|(name, value)| json!({"name": name, "value": value})).collect();
    admit_and_patch(&cluster(json!({}), &container), review_of(&container).as_bytes());
}

pub fn review(bytes: &[u8]) {
    thread_local!(static INDEX: Index = cluster(json!({}), &container()));
    INDEX.with(|index| admit_and_patch(index, bytes));
}

pub fn import(bytes: &[u8]) {
    let _ = usage_csv::read_csv(&text(bytes), "web", &mut Default::default());
    let mut imports = Imports::default();
    for entry in manifests::read(bytes).unwrap_or_default().values {
        stormforge::translate(&entry);
        let _ = (imports.add_kruize(&entry, None, Term::Short), imports.add_krr(&entry));
        let _ = (imports.add_vpa(&entry), imports.add_cloudpilot(&entry));
    }
    imports.finish(None);
}

/// Compresses the bytes first, because a fuzzer could never produce a valid zlib stream by itself.
pub fn history(bytes: &[u8]) {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(bytes).unwrap();
    let series = BASE64_STANDARD.encode(encoder.finish().unwrap());
    let Ok(history) = restore(&[StoredContainer { name: "app".into(), observed: None, series }]) else { return };
    // Only a history that is over the size limit may lose anything when it is stored again.
    let again = restore(&store(&history)).unwrap();
    assert!(again == history || bytes.len() > 8192 || history.values().all(|one| one.tracks.is_empty()));
    let mut recorder = Recorder::new(history);
    let length = SignedDuration::from_secs(15);
    recorder.record([Sample { container: "app".into(), end: NOW, length, cpu: Some(1.0), ..Sample::default() }]);
    recorder.trim(NOW);
    let analysis = OfflineAnalysis::from_history(
        Subject::new("shop", "deployment", "web"),
        recorder.history,
        Default::default(),
        1,
    );
    let preset = RecommendationPolicy::preset(PRESETS[bytes.len() % PRESETS.len()]).unwrap();
    analysis.results(&preset.method);
}

fn container() -> Value {
    json!({"name": "app", "resources": {"requests": {"cpu": "100m", "memory": "512Mi"}, "limits": {"memory": "1Gi"}}})
}

/// Builds an index of one ReplicaSet with a Recommendation, under a LimitRange.
fn cluster(mut annotations: Value, container: &Value) -> Index {
    annotations["snug.dev/auto-deploy"] = "true".into();
    let metadata = json!({"name": "web", "uid": "u", "annotations": annotations});
    let spec = json!({"replicas": 2, "template": {"spec": {"containers": [container]}}});
    let recommended =
        json!({"name": "app", "requests": {"cpu": "250m", "memory": "700Mi"}, "heap": {"xms": "64Mi", "xmx": "256Mi"}});
    let recommendation = json!({"targetRef": {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web"}, "containers": [recommended]});
    let range =
        json!({"limits": [{"type": "Container", "max": {"memory": "8Gi"}, "maxLimitRequestRatio": {"memory": "4"}}]});
    let objects = [
        (Kind::Namespace, "shop", json!({"metadata": {"labels": {"snug.dev/enabled": "true"}}})),
        (Kind::Owner(WorkloadKind::ReplicaSet), "web", json!({"metadata": metadata, "spec": spec})),
        (Kind::Recommendation, "web", json!({"metadata": {"name": "web"}, "spec": recommendation})),
        (Kind::LimitRange, "range", json!({"spec": range})),
    ];
    let mut index = Index::new("snug-system");
    for (kind, name, object) in objects {
        let key = ObjectKey { namespace: "shop".into(), name: name.into() };
        index.record(&key, CachedObject::read(&kind, &object.to_string()).unwrap());
    }
    index
}

fn review_of(container: &Value) -> String {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "u", "controller": true});
    let pod = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"containers": [container]}});
    json!({"request": {"uid": "r", "operation": "CREATE", "kind": {"kind": "Pod"}, "object": pod}}).to_string()
}

/// Admits the Pod and checks that the patch applies, since one that did not would block the Pod's creation.
fn admit_and_patch(index: &Index, body: &[u8]) {
    let Ok(Ok(Some(view))) = crate::review::read(body).map(|request| request.pod) else { return };
    let pod = view.spec.to_pod();
    let arrival = Arrival { namespace: "shop", metadata: &view.metadata, pod: &pod };
    let Verdict::Change { pod: sized, records, .. } = admit(index, &arrival, None, NOW) else { return };
    let patch = crate::patch::narrow(&view, &pod, &sized, records);
    // The API server sends only what it has read as a Pod.
    let mut object = serde_json::from_slice::<Value>(body).unwrap_or_default()["request"]["object"].clone();
    if serde_json::from_value::<k8s_openapi::api::core::v1::Pod>(object.clone()).is_ok() {
        json_patch::patch(&mut object, &patch).unwrap();
    }
}
