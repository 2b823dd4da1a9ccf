//! Leads workloads into every state under a real kubelet, stops snug, and writes down what the cluster holds.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{install_kinds, live_objects, scenes, start_prometheus, start_snug};
use crate::released::Release;
use crate::released::states::{STATES, missing};
use crate::support::await_eq;

#[test]
fn a_release_stores_every_state() {
    let Some(release) = Release::being_locked() else { panic!("this writes fixtures: run `make lock-release`") };
    install_kinds();
    let prometheus = start_prometheus();
    let mut snug = start_snug(&[&format!("--prometheus-url=http://127.0.0.1:{}", prometheus.port)]);
    scenes::play_all();
    await_eq(|| missing(STATES, &live_objects()), [""; 0]);
    snug.signal("TERM");
    assert!(snug.child.wait().unwrap().success());

    let lines: String = live_objects().into_iter().map(|object| format!("{}\n", portable(object))).collect();
    std::fs::write(release.path("stored.jsonl"), lines).unwrap();
    std::fs::write(release.path("stored-at"), format!("{:.0}\n", Timestamp::now())).unwrap();
    assert_eq!(missing(STATES, &release.stored()), [""; 0]);
}

/// Drops the fields that describe the capturing machine, and large fields that snug does not read.
fn portable(mut object: Value) -> Value {
    let kind = object["kind"].as_str().unwrap().to_owned();
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.remove("resourceVersion");
    if ["Node", "Pod", "ReplicaSet", "ControllerRevision", "Sizing"].contains(&kind.as_str()) {
        metadata.remove("managedFields");
    } else if let Some(Value::Array(managers)) = metadata.get_mut("managedFields") {
        managers.retain(|entry| entry["manager"] != "kube-controller-manager");
    }
    let status = object["status"].clone();
    match kind.as_str() {
        "Node" => {
            let capacity = json!({"cpu": status["allocatable"]["cpu"], "memory": "16Gi", "pods": "110"});
            let node_info = json!({"kubeletVersion": status["nodeInfo"]["kubeletVersion"]});
            object["status"] = json!({"allocatable": capacity, "capacity": capacity, "nodeInfo": node_info});
        }
        "Pod" => {
            let addresses = json!({"hostIP": null, "hostIPs": null, "podIP": null, "podIPs": null});
            json_patch::merge(&mut object["status"], &addresses);
            for container in object["status"]["containerStatuses"].as_array_mut().unwrap() {
                json_patch::merge(container, &json!({"image": "lab/busybox:1", "imageID": "", "user": null}));
            }
        }
        _ => {}
    }
    object
}
