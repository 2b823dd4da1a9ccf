//! Plays every kubelet: starts and resizes each Pod at once, and serves its trace as usage.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::mpsc;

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
use crate::support::stand_in::{StandIn, serve, serve_plain};
use crate::traces::{SLOT_SECONDS, usage};

const CONTAINERS: [&str; 2] = ["app", "proxy"];
/// The cores and bytes that the sidecar uses, which are well within its limit.
const SIDECAR_USAGE: [f64; 2] = [0.01, 20e6];

pub struct Kubelets {
    /// Serves every node's containers to Prometheus.
    pub cadvisor: StandIn,
    observed: Arc<Mutex<Observed>>,
    servers: Mutex<Vec<StandIn>>,
    runtime: Runtime,
}

#[derive(Default)]
struct Observed {
    /// The Pods, by node and UID.
    pods: HashMap<String, HashMap<String, Running>>,
    /// The time of each workload's first resize.
    resizes: HashMap<String, Instant>,
}

#[derive(Clone)]
struct Running {
    /// The Pod's labels in Prometheus.
    labels: String,
    workload: usize,
    started: Timestamp,
}

impl Running {
    /// Returns the cores and bytes in use, and the core-seconds so far.
    fn usage(&self, container: &str, now: Timestamp) -> [f64; 3] {
        let usage = |slot| if container == "app" { usage(self.workload, slot) } else { SIDECAR_USAGE };
        let [from, until] = [self.started, now].map(|time| time.as_millisecond() as f64 / 1e3 / SLOT_SECONDS as f64);
        let in_slot = |slot: usize| usage(slot)[0] * (until.min(slot as f64 + 1.0) - from.max(slot as f64));
        let [cores, bytes] = usage(until as usize);
        [cores, bytes, (from as usize..=until as usize).map(in_slot).sum::<f64>() * SLOT_SECONDS as f64]
    }
}

pub fn node_name(number: usize) -> String {
    format!("node-{number}")
}

impl Kubelets {
    pub fn start() -> Self {
        let observed = Arc::<Mutex<Observed>>::default();
        let scraped = observed.clone();
        let cadvisor = serve_plain(Router::new().route("/metrics", get(async move || metrics(&scraped))));
        let kubelets = Self { cadvisor, observed, servers: Mutex::default(), runtime: Runtime::new().unwrap() };
        kubelets.register(CLUSTER.list("Node").len());
        let observed = kubelets.observed.clone();
        let events = watcher(Api::<Pod>::all(client()), watcher::Config::default()).default_backoff();
        // Reports wait their turn apart from the watch, so that a resize is timed when it shows, as its own kubelet
        // would see it.
        let (updates, mut waiting) = mpsc::unbounded_channel();
        kubelets.runtime.spawn(events.for_each(move |event| {
            event
                .ok()
                .and_then(|event| observed.lock().take(event))
                .into_iter()
                .for_each(|update| _ = updates.send(update));
            std::future::ready(())
        }));
        kubelets
            .runtime
            .spawn(futures::stream::poll_fn(move |context| waiting.poll_recv(context)).for_each_concurrent(8, report));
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
            add_node(&name, server.port);
            servers.push(server);
        }
    }

    /// Adds a node that will be gone before it is read, and so borrows another's port.
    pub fn add_spare(&self, name: &str) {
        add_node(name, self.servers.lock()[0].port);
    }

    /// Returns when a Pod of this workload was first resized since the last call.
    pub fn take_resize(&self, workload: &str) -> Option<Instant> {
        self.observed.lock().resizes.remove(workload)
    }
}

fn add_node(name: &str, port: u16) {
    CLUSTER.apply(json!({"kind": "Node", "metadata": {"name": name}}));
    CLUSTER.patch("Node", name, json!({"spec": {"taints": null}}));
    let status =
        yaml("status: {allocatable: {cpu: 128, memory: 512Gi}, addresses: [{type: InternalIP, address: 127.0.0.1}]}");
    let port = format!("status: {{daemonEndpoints: {{kubeletEndpoint: {{Port: {port}}}}}}}");
    CLUSTER.patch("Node", &format!("{name}/status"), merged(status, &port));
}

fn metrics(observed: &Mutex<Observed>) -> String {
    let pods: Vec<Running> = observed.lock().pods.values().flat_map(HashMap::values).cloned().collect();
    let (now, mut text) = (Timestamp::now(), String::new());
    for (pod, container) in pods.iter().flat_map(|pod| CONTAINERS.map(|container| (pod, container))) {
        let [_, bytes, core_seconds] = pod.usage(container, now);
        for (metric, value) in [
            ("cpu_usage_seconds_total", core_seconds),
            ("memory_working_set_bytes", bytes),
            ("memory_rss", bytes),
            ("start_time_seconds", pod.started.as_second() as f64),
        ] {
            writeln!(text, r#"container_{metric}{{{},container="{container}"}} {value:.3}"#, pod.labels).unwrap();
        }
    }
    text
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
        let labels = format!(r#"namespace="{}",pod="{}""#, pod.namespace()?, pod.name_any());
        let workload = pod.labels().get("app")?.rsplit('-').next()?.parse().unwrap_or(0);
        on_node.insert(pod.uid()?, Running { labels, workload, started });
        match pod.status.as_ref()?.container_statuses.as_deref() {
            Some(all) if all.iter().zip(&spec.containers).all(|(has, wants)| has.resources == wants.resources) => {
                return None;
            }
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

    fn summary(&self, node: &str) -> String {
        let now = Timestamp::now();
        let pods = self.pods.get(node).into_iter().flatten().map(|(uid, pod)| {
            let containers = CONTAINERS.map(|name| {
                let [cores, bytes, core_seconds] = pod.usage(name, now);
                let cpu = json!({"time": now, "usageNanoCores": (cores * 1e9) as u64, "usageCoreNanoSeconds": (core_seconds * 1e9) as u64});
                let memory = json!({"time": now, "workingSetBytes": bytes as u64, "rssBytes": bytes as u64});
                json!({"name": name, "startTime": pod.started, "cpu": cpu, "memory": memory})
            });
            json!({"podRef": {"uid": uid}, "containers": containers})
        });
        json!({"pods": Value::from_iter(pods)}).to_string()
    }
}

async fn report((pod, status): (Pod, Value)) {
    let api = Api::<Pod>::namespaced(client(), &pod.namespace().unwrap());
    // The Pod may have gone.
    let _ = api.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(status)).await;
}
