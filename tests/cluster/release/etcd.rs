//! Puts a release's objects into the lab's etcd, as restoring a backup would. The API server would give each a new UID,
//! generation and creation time, all of which snug's records refer to.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::time_shift::shifted;
use super::{HOME, TENANT, install_kinds, live_objects};
use crate::name;
use crate::released::Release;
use crate::support::api::{CLUSTER, plural};
use crate::support::{await_eq, await_true, run};

/// Each kind goes in before its owner's, so that no controller finds an object missing and makes another.
const ORDER: [&str; 8] =
    ["Namespace", "Node", "ServiceAccount", "Pod", "ReplicaSet", "ControllerRevision", "Deployment", "StatefulSet"];

/// The loaded objects, with their times moved to the present. Dropping this value removes them from the cluster.
pub struct Loaded(pub Vec<Value>);

pub fn load(release: &Release) -> Loaded {
    install_kinds();
    let (stored_at, now) = (release.read("stored-at").trim().parse().unwrap(), Timestamp::now());
    let mut objects: Vec<Value> = release.stored().iter().map(|object| shifted(object, stored_at, now)).collect();
    let rank = |object: &Value| ORDER.iter().position(|kind| object["kind"] == *kind);
    objects
        .sort_by_key(|object| (rank(object).unwrap_or(ORDER.len()), object["metadata"]["ownerReferences"].is_array()));

    for mut object in objects.iter().cloned() {
        // The garbage collector would delete an object whose owner is not there yet. Its controller adopts it again.
        if rank(&object).is_some() {
            object["metadata"].as_object_mut().unwrap().remove("ownerReferences");
        }
        put(&object);
    }
    let owners = |objects: &[Value]| {
        let mut owned: Vec<_> =
            objects.iter().filter_map(|one| one.pointer("/metadata/ownerReferences/0/uid")).collect();
        owned.sort_by_key(|uid| uid.as_str());
        json!(owned)
    };
    await_eq(|| owners(&live_objects()), owners(&objects));
    Loaded(objects)
}

impl Drop for Loaded {
    fn drop(&mut self) {
        for object in self.0.iter().filter(|object| object["metadata"]["namespace"].is_null()) {
            CLUSTER.delete(object["kind"].as_str().unwrap(), name(object));
        }
        await_true(|| [TENANT, HOME].iter().all(|namespace| CLUSTER.get("Namespace", namespace).is_null()));
    }
}

fn put(object: &Value) {
    let [key, value] = [key(object), object.to_string()].map(|text| BASE64_STANDARD.encode(text));
    let (url, body) = (std::env::var("LAB_ETCD").unwrap() + "/v3/kv/put", json!({"key": key, "value": value}));
    run("curl", &["--silent", "--show-error", "--fail", "--noproxy", "*", "--data", &body.to_string(), &url]);
}

fn key(object: &Value) -> String {
    let group = object["apiVersion"].as_str().unwrap().split('/').next().unwrap();
    let resource = match object["kind"].as_str().unwrap() {
        "Node" => "minions".into(),
        kind if ["snug.dev", "keda.sh"].contains(&group) => format!("{group}/{}", plural(kind)),
        kind => plural(kind),
    };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/registry/{resource}/{namespace}/{}", name(object)),
        None => format!("/registry/{resource}/{}", name(object)),
    }
}
