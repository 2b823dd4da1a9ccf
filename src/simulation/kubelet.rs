//! A scheduler and a kubelet, for Pods with needs that no manifest shows. Each call takes one step.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::World;
use super::server::resources;
use crate::model::quantity::Quantity;
use crate::model::resources::{Resource, Resources};

/// How long a container stays down, and how long one runs before it comes to its peak or fails its startup probe.
pub const KUBELET_DELAY: SignedDuration = SignedDuration::from_secs(20);

/// What a workload's container needs. Every template has enough.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub memory_to_start: Quantity,
    pub memory_at_peak: Quantity,
    pub cpu_to_start: Quantity,
}

impl World {
    pub fn run_pod(&mut self, name: &str) {
        let Some(before) = self.server.get("Pod", name) else { return };
        if self.is_settled(name, before) {
            return self.note_recoveries();
        }
        let before = before.clone();
        let mut pod = before.clone();
        let container = &before["status"]["containerStatuses"][0];
        if before["spec"]["nodeName"].is_null() {
            self.schedule(&mut pod);
        } else if container["state"]["running"].is_null() {
            self.start(&mut pod);
        } else if container["resources"] != json!(resources(&before)) {
            self.apply_resize(&mut pod);
        } else {
            pod["status"]["conditions"] = json!([pod["status"]["conditions"][0]]);
            self.keep_running(name, &mut pod);
        }
        self.put("Pod", name, Some(pod));
        self.note_recoveries();
    }

    /// Whether a step would change nothing. Most would not, and copying the Pod for them takes a fifth of a run's time.
    fn is_settled(&self, name: &str, pod: &Value) -> bool {
        let container = &pod["status"]["containerStatuses"][0];
        let peak = self.needs_of(name).memory_at_peak;
        container["ready"] == true
            && container["resources"] == pod["spec"]["containers"][0]["resources"]
            && pod["status"]["conditions"][1].is_null()
            && (peak == Quantity::ZERO || !lacks(pod, Resource::Memory, peak))
    }

    fn schedule(&self, pod: &mut Value) {
        if self.server.node_has_room(resources(pod).or_zero(Resource::Cpu.request())) {
            pod["spec"]["nodeName"] = "node".into();
            pod["status"] = json!({"phase": "Pending", "allocatedCpu": resources(pod).requests.cpu.map(|cpu| Resource::Cpu.show(cpu))});
        } else if pod["status"]["conditions"].is_null() {
            let reason = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "1 Insufficient cpu"});
            pod["status"]["conditions"] = json!([reason]);
            pod["status"]["conditions"][0]["lastTransitionTime"] = json!(self.now);
        }
    }

    /// Starts a container that is new or down. A resize that arrives meanwhile misses the Pod's own cgroup.
    fn start(&mut self, pod: &mut Value) {
        let spec = resources(pod);
        let has_room = self.has_room_to_resize(pod);
        let status = &mut pod["status"];
        if status["containerStatuses"].is_null() {
            status["containerStatuses"] = json!([{"name": "app", "restartCount": 0, "resources": spec}]);
            (status["phase"], status["startTime"]) = ("Running".into(), json!(self.now));
            (status["conditions"], status["podCgroup"]) = (json!([readiness(false, self.now)]), json!(spec));
            status["allocatedCpu"] = json!(spec.requests.cpu.map(|cpu| Resource::Cpu.show(cpu)));
        } else {
            admit_resize(status, &spec, has_room);
            if self.now < time(&status["containerStatuses"][0]["state"]["terminated"]["finishedAt"]) + KUBELET_DELAY {
                return;
            }
            let container = &mut status["containerStatuses"][0];
            container["lastState"] = container["state"].take();
            container["restartCount"] = (container["restartCount"].as_u64().unwrap() + 1).into();
        }
        status["containerStatuses"][0]["state"] = json!({"running": {"startedAt": self.now}});
        status["containerStatuses"][0]["ready"] = false.into();
        let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
        if lacks(pod, Resource::Memory, self.needs_of(&name).memory_to_start) {
            self.kill(&name, pod, Resource::Memory);
        }
    }

    fn keep_running(&mut self, name: &str, pod: &mut Value) {
        let needs = self.needs_of(name);
        let container = &pod["status"]["containerStatuses"][0];
        let has_run_a_while = time(&container["state"]["running"]["startedAt"]) + KUBELET_DELAY <= self.now;
        if container["ready"] != true && lacks(pod, Resource::Cpu, needs.cpu_to_start) {
            if has_run_a_while {
                self.kill(name, pod, Resource::Cpu);
            }
        } else if has_run_a_while && lacks(pod, Resource::Memory, needs.memory_at_peak) {
            self.kill(name, pod, Resource::Memory);
        } else if container["ready"] != true {
            pod["status"]["containerStatuses"][0]["ready"] = true.into();
            pod["status"]["conditions"][0] = readiness(true, self.now);
        }
    }

    /// Ends a container for lack of a resource. The runtime misses some OOM kills, and a probe's kill is a SIGTERM.
    fn kill(&mut self, name: &str, pod: &mut Value, lacking: Resource) {
        let (reason, code) = match lacking {
            Resource::Memory => (if self.random.u8(0..4) == 0 { "Error" } else { "OOMKilled" }, 137),
            Resource::Cpu => ("Error", 143),
        };
        self.log(format!("{name} is killed for lack of {lacking}"));
        self.note_symptom(name);
        stop(&mut pod["status"], reason, code, self.now);
    }

    fn apply_resize(&mut self, pod: &mut Value) {
        let spec = resources(pod);
        let has: Resources =
            serde_json::from_value(pod["status"]["containerStatuses"][0]["resources"].clone()).unwrap();
        let is_restarted = pod["spec"]["containers"][0]["resizePolicy"].is_array()
            && has.only(Resource::Memory) != spec.only(Resource::Memory);
        let has_room = self.has_room_to_resize(pod);
        let status = &mut pod["status"];
        if self.has_faults && (status["conditions"][1].is_object() || self.is_unlucky(15)) {
            let obstacles = [
                ("PodResizePending", "Deferred"),
                ("PodResizePending", "Infeasible"),
                ("PodResizeInProgress", "Error"),
            ];
            let (kind, reason) = self.random.choice(obstacles).unwrap();
            status["conditions"] = json!([status["conditions"][0], {"type": kind, "status": "True", "reason": reason}]);
            return;
        }
        admit_resize(status, &spec, has_room);
        if !has_room {
            let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
            return self.keep_running(&name, pod);
        }
        let mut cgroup: Resources = serde_json::from_value(status["podCgroup"].clone()).unwrap();
        let changed = Resource::ALL.into_iter().filter(|&resource| has.only(resource) != spec.only(resource));
        changed.for_each(|resource| cgroup.copy(resource, &spec));
        status["podCgroup"] = json!(cgroup);
        if is_restarted {
            restart(status, "Completed", self.now);
        }
    }

    fn has_room_to_resize(&self, pod: &Value) -> bool {
        let allocated: Option<Quantity> = serde_json::from_value(pod["status"]["allocatedCpu"].clone()).unwrap();
        self.server.node_has_room(resources(pod).or_zero(Resource::Cpu.request()) - allocated.unwrap_or_default())
    }

    fn needs_of(&self, pod: &str) -> Needs {
        self.needs[super::workload_of(pod)]
    }

    /// Whether time alone will change some Pod.
    pub fn has_a_pod_in_trouble(&self) -> bool {
        self.server.pods_of("").into_iter().any(|pod| {
            let needs = self.needs_of(pod["metadata"]["name"].as_str().unwrap());
            pod["spec"]["nodeName"].is_string()
                && (!super::server::is_ready(pod) || lacks(pod, Resource::Memory, needs.memory_at_peak))
        })
    }
}

fn admit_resize(status: &mut Value, spec: &Resources, has_room: bool) {
    status["conditions"] = if has_room {
        status["containerStatuses"][0]["resources"] = json!(spec);
        status["allocatedCpu"] = json!(spec.requests.cpu.map(|cpu| Resource::Cpu.show(cpu)));
        json!([status["conditions"][0]])
    } else {
        let message = "Node didn't have enough resource: cpu";
        json!([status["conditions"][0], {"type": "PodResizePending", "status": "True", "reason": "Deferred", "message": message}])
    };
}

/// Whether the container's limit, or its Pod's, is below what it needs.
pub fn lacks(pod: &Value, resource: Resource, needed: Quantity) -> bool {
    [&pod["status"]["containerStatuses"][0]["resources"], &pod["status"]["podCgroup"]].into_iter().any(|size| {
        size["limits"][resource.name()].as_str().is_some_and(|limit| limit.parse::<Quantity>().unwrap() < needed)
    })
}

fn time(value: &Value) -> Timestamp {
    serde_json::from_value(value.clone()).unwrap()
}

fn readiness(is_ready: bool, since: Timestamp) -> Value {
    json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": since})
}

fn stop(status: &mut Value, reason: &str, code: i32, now: Timestamp) {
    let container = &mut status["containerStatuses"][0];
    let began = container["state"]["running"]["startedAt"].take();
    container["state"] =
        json!({"terminated": {"reason": reason, "exitCode": code, "startedAt": began, "finishedAt": now}});
    container["ready"] = false.into();
    if status["conditions"][0]["status"] == "True" {
        status["conditions"][0] = readiness(false, now);
    }
}

/// Stops a running container, and starts it again at once.
pub fn restart(status: &mut Value, reason: &str, now: Timestamp) {
    stop(status, reason, i32::from(reason != "Completed"), now);
    let container = &mut status["containerStatuses"][0];
    container["lastState"] = container["state"].take();
    container["state"] = json!({"running": {"startedAt": now}});
    container["restartCount"] = (container["restartCount"].as_u64().unwrap() + 1).into();
}
