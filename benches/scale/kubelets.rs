//! Plays every kubelet: starts and resizes each Pod at once, and serves its usage.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::routing::get;
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::api::{CLUSTER, client};
use crate::support::manifests::{merged, yaml};
use crate::support::stand_in::{StandIn, serve};

pub struct Kubelets {
    observed: Arc<Mutex<Observed>>,
    servers: Mutex<Vec<StandIn>>,
    runtime: Runtime,
}

#[derive(Default)]
struct Observed {
    /// The start time of each Pod, by node and UID.
    pods: HashMap<String, HashMap<String, Timestamp>>,
    /// The time of each workload's first resize.
    resizes: HashMap<String, Instant>,
}

pub fn node_name(number: usize) -> String {
    format!("node-{number}")
}

impl Kubelets {
    pub fn start() -> Self {
        let kubelets = Self { observed: Arc::default(), servers: Mutex::default(), runtime: Runtime::new().unwrap() };
        kubelets.register(CLUSTER.list("Node").len());
        let observed = kubelets.observed.clone();
        let events = watcher(Api::<Pod>::all(client()), watcher::Config::default()).default_backoff();
        kubelets.runtime.spawn(
            events
                .for_each_concurrent(8, move |event| report(event.ok().and_then(|event| observed.lock().take(event)))),
        );
        kubelets
    }

    /// Adds nodes until there are `count` of them.
    pub fn register(&self, count: usize) {
        let mut servers = self.servers.lock();
        for name in (servers.len()..count).map(node_name) {
            let observed = self.observed.clone();
            let node = name.clone();
            let server = serve(
                [127, 0, 0, 1],
                Router::new().route("/stats/summary", get(async move || observed.lock().summary(&node))),
            );
            CLUSTER.apply(json!({"kind": "Node", "metadata": {"name": name}}));
            CLUSTER.patch("Node", &name, json!({"spec": {"taints": null}}));
            let status = yaml(
                "status: {allocatable: {cpu: 128, memory: 512Gi}, addresses: [{type: InternalIP, address: 127.0.0.1}]}",
            );
            let port = format!("status: {{daemonEndpoints: {{kubeletEndpoint: {{Port: {}}}}}}}", server.port);
            CLUSTER.patch("Node", &format!("{name}/status"), merged(status, &port));
            servers.push(server);
        }
    }

    /// Returns when a Pod of this workload was first resized since the last call.
    pub fn take_resize(&self, workload: &str) -> Option<Instant> {
        self.observed.lock().resizes.remove(workload)
    }
}

impl Observed {
    /// Records the event, and returns the Pod with its new status if it needs one.
    fn take(&mut self, event: Event<Pod>) -> Option<(Pod, Value)> {
        let (pod, is_gone) = match event {
            Event::Apply(pod) | Event::InitApply(pod) => (pod, false),
            Event::Delete(pod) => (pod, true),
            Event::Init | Event::InitDone => return None,
        };
        let spec = pod.spec.as_ref()?;
        let started = pod.creation_timestamp()?.0;
        let on_node = self.pods.entry(spec.node_name.clone()?).or_default();
        if is_gone {
            on_node.remove(&pod.uid()?);
            return None;
        }
        on_node.insert(pod.uid()?, started);
        match pod.status.as_ref()?.container_statuses.as_deref() {
            Some([app, ..]) if app.resources == spec.containers[0].resources => return None,
            Some(_) => _ = self.resizes.entry(pod.labels()["app"].clone()).or_insert_with(Instant::now),
            None => {}
        }
        let containers = spec.containers.iter().map(|container| json!({
            "name": container.name, "image": container.image, "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {"startedAt": started}},
            "resources": container.resources, "allocatedResources": container.resources.as_ref().unwrap().requests,
        }));
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": started});
        let status = json!({"phase": "Running", "startTime": started, "conditions": [ready], "containerStatuses": Value::from_iter(containers)});
        Some((pod, json!({"status": status})))
    }

    /// Every container uses 300m and 160Mi, which is within its history.
    fn summary(&self, node: &str) -> String {
        let now = Timestamp::now();
        let pods = self.pods.get(node).into_iter().flatten().map(|(uid, &started)| {
            let cpu = json!({"time": now, "usageNanoCores": 300_000_000, "usageCoreNanoSeconds": now.duration_since(started).as_millis() * 300_000});
            let memory = json!({"time": now, "workingSetBytes": 160 << 20});
            let containers = ["app", "proxy"].map(|name| json!({"name": name, "startTime": started, "cpu": cpu, "memory": memory}));
            json!({"podRef": {"uid": uid}, "containers": containers})
        });
        json!({"pods": Value::from_iter(pods)}).to_string()
    }
}

async fn report(update: Option<(Pod, Value)>) {
    let Some((pod, status)) = update else { return };
    let api = Api::<Pod>::namespaced(client(), &pod.namespace().unwrap());
    // The Pod may have gone.
    let _ = api.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(status)).await;
}
