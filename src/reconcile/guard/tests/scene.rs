//! A Deployment, its Pods and their kubelet.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::api::pod_records::{Attempt, Originals, PodRecord};
use crate::fixtures::{
    Cluster, annotated, deployment_id, intermediate_owner, later, merged, owned_by, recommendation, running, workload,
    yaml,
};
use crate::index::{CachedObject, Kind};
use crate::model::guard_signals::{Alarms, GuardSignals};
use crate::model::resources::{Resource, Resources, Sizes};
use crate::reconcile::pods::{Action, Step};

const OLD: &str = "app 100m/200m 100Mi/400Mi";

pub struct Scene {
    pub cluster: Cluster,
    pub web: Value,
    pub pods: BTreeMap<String, Value>,
    pub generation: i64,
    /// The reasons of the Events so far.
    pub events: Vec<String>,
    pub kubelet: Kubelet,
    /// The Pod and the memory limit of each resize that snug has sent.
    pub sent: Vec<String>,
    /// What snug has done to replace Pods, such as `evict p0`.
    pub disruptions: Vec<String>,
    /// The Pods that plans have asked to be checked against the API server.
    pub read_afresh: Vec<String>,
}

/// What becomes of a resize.
#[derive(Clone, Copy)]
pub enum Kubelet {
    Obliging,
    /// Every resize gets this reason and message.
    Refusing(&'static str, &'static str),
    /// No resize reaches the spec, as under a webhook that pins resources.
    Pinned,
    /// A resize that raises the CPU request is deferred.
    OutOfCpu,
    /// The same for memory.
    OutOfMemory,
    /// A resize that lowers the memory limit fails, as it does with much page cache.
    KeepingMemoryLimits,
}

impl Scene {
    /// Pods `p0`, `p1`… have been ready for two hours. The guard's settings are the defaults.
    pub fn new(replicas: usize, settings: &str) -> Self {
        Self::with_template(OLD, replicas, settings)
    }

    pub fn with_template(template: &str, replicas: usize, settings: &str) -> Self {
        let mut web = annotated(annotated(workload("Deployment", "web", template), "guard.soak: 5m"), settings);
        web["spec"]["replicas"] = replicas.into();
        web["metadata"]["creationTimestamp"] = json!(later("-2h"));
        let node = yaml("{kind: Node, metadata: {name: node}, status: {allocatable: {cpu: 8, memory: 8Gi}}}");
        let link = intermediate_owner("ReplicaSet", "web-1", owned_by("Deployment", "web"));
        let mut scene = Self {
            cluster: Cluster::with([web.clone(), link, node]),
            web,
            pods: BTreeMap::new(),
            generation: 0,
            events: Vec::new(),
            kubelet: Kubelet::Obliging,
            sent: Vec::new(),
            disruptions: Vec::new(),
            read_afresh: Vec::new(),
        };
        for name in (0..replicas).map(|index| format!("p{index}")) {
            let times = json!({"metadata": {"creationTimestamp": later("-2h")}, "spec": {"nodeName": "node"}});
            scene.pods.insert(name.clone(), running(&name, owned_by("ReplicaSet", "web-1"), template));
            scene.edit_pod(&name, times);
        }
        scene.settle();
        scene
    }

    /// Adds a ready Pod with the size that the Sizing gives for the next, and does not reconcile.
    pub fn admit(&mut self, name: &str) -> &mut Self {
        let status = self.cluster.status("web");
        let record =
            Originals { containers: status.baseline, applied: status.next_pod.clone(), ..Originals::default() };
        self.pods.insert(name.into(), running(name, owned_by("ReplicaSet", "web-1"), OLD));
        self.edit_pod(name, json!({"metadata": {"creationTimestamp": self.cluster.now}, "spec": {"nodeName": "node"}}));
        self.resize(name, &status.next_pod, &record);
        self
    }

    pub fn create(&mut self, name: &str) -> &mut Self {
        self.admit(name).settle()
    }

    /// Merges YAML into a Pod.
    pub fn report(&mut self, name: &str, patch: &str) -> &mut Self {
        self.edit_pod(name, yaml(patch));
        self.settle()
    }

    pub fn edit(&mut self, patch: &str) -> &mut Self {
        self.web = merged(self.web.clone(), patch);
        self.cluster.apply(self.web.clone());
        self.settle()
    }

    pub fn recommend(&mut self, sizes: &str) -> &mut Self {
        self.generation += 1;
        let generation = format!("metadata: {{generation: {}}}", self.generation);
        self.cluster.apply(merged(recommendation("Deployment", "web", sizes), &generation));
        self.settle()
    }

    pub fn wait(&mut self, duration: &str) -> &mut Self {
        self.cluster.wait(duration);
        self.settle()
    }

    pub fn ask(&mut self) -> &mut Self {
        self.cluster.ask("web");
        self.settle()
    }

    /// Reconciles, and carries out each write, until nothing is left to write.
    pub fn settle(&mut self) -> &mut Self {
        for _ in 0..40 {
            let plan = self.cluster.reconcile("web");
            if plan.sizing.is_none() && plan.pods.is_empty() {
                return self;
            }
            self.events.extend(plan.sizing.into_iter().flat_map(|write| write.events).map(|event| event.reason));
            self.read_afresh.extend(plan.rests_on.into_iter().map(|pod| pod.name));
            plan.pods.into_iter().for_each(|pod| self.take_step(&pod.name, pod.step));
            plan.disruption.into_iter().for_each(|disruption| self.disrupt(disruption.action));
        }
        panic!("it never goes quiet")
    }

    fn disrupt(&mut self, action: Action) {
        let (what, pod) = match action {
            Action::Evict(pod) => ("evict", pod.name),
            Action::Expire(pod) => ("expire", pod.name),
            Action::Roll { .. } => return self.disruptions.push("roll".into()),
            Action::Patch(patch) => return self.disruptions.push(format!("patch {}", patch.containers[0].set)),
        };
        self.disruptions.push(format!("{what} {pod}"));
        self.pods.remove(&pod);
        self.cluster.record(&pod, CachedObject::gone(&Kind::Pod));
    }

    fn take_step(&mut self, name: &str, step: Step) {
        let (originals, attempt, to) = match step {
            Step::Resize { originals, attempt } => (Some(originals), Some(attempt.clone()), Some(attempt.to)),
            Step::Withdraw { attempt, back } => (None, Some(attempt), back),
            Step::Confirm { originals, attempt } => (Some(originals), attempt.part_of.map(|whole| *whole), None),
            Step::Forget { originals } => (Some(originals), None, None),
        };
        let mut records = json!({Attempt::KEY: attempt.map(|attempt| attempt.encode())});
        originals.into_iter().for_each(|originals| records[Originals::KEY] = originals.encode().into());
        to.into_iter().for_each(|to| self.send(name, to["app"]));
        self.edit_pod(name, json!({"metadata": {"annotations": records}}));
    }

    fn send(&mut self, name: &str, to: Resources) {
        self.sent.push(format!("{name} {}", Resource::Memory.limit().show(to.limits.memory)));
        if matches!(self.kubelet, Kubelet::Pinned) {
            return;
        }
        let pod = self.pods.get_mut(name).unwrap();
        if pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] != json!(to)["requests"]["cpu"] {
            pod["metadata"]["managedFields"] = json!([]);
        }
        pod["spec"]["containers"][0]["resources"] = json!(to);
        let status = &mut pod["status"];
        let Ok(has) = serde_json::from_value::<Resources>(status["containerStatuses"][0]["resources"].clone()) else {
            return;
        };
        let refusal = match self.kubelet {
            Kubelet::Refusing(reason, message) if to != has => Some(("PodResizePending", reason, message)),
            Kubelet::OutOfCpu if to.requests.cpu > has.requests.cpu => {
                Some(("PodResizePending", "Deferred", "Node didn't have enough resource: cpu"))
            }
            Kubelet::OutOfMemory if to.requests.memory > has.requests.memory => {
                Some(("PodResizePending", "Deferred", "Node didn't have enough resource: memory"))
            }
            Kubelet::KeepingMemoryLimits if to.limits.memory < has.limits.memory => {
                Some(("PodResizeInProgress", "Error", "cannot decrease memory limits: below current usage"))
            }
            _ => None,
        };
        status["conditions"] = match refusal {
            Some((kind, reason, message)) => {
                json!([status["conditions"][0], {"type": kind, "status": "True", "reason": reason, "message": message}])
            }
            None => {
                status["containerStatuses"][0]["resources"] = json!(to);
                json!([status["conditions"][0]])
            }
        };
    }

    pub fn resize(&mut self, name: &str, to: &Sizes, record: &Originals) {
        let pod = self.pods.get_mut(name).unwrap();
        pod["spec"]["containers"][0]["resources"] = json!(to["app"]);
        pod["status"]["containerStatuses"][0]["resources"] = json!(to["app"]);
        self.edit_pod(name, json!({"metadata": {"annotations": {Originals::KEY: record.encode()}}}));
    }

    pub fn edit_pod(&mut self, name: &str, patch: Value) {
        let pod = self.pods.get_mut(name).unwrap();
        json_patch::merge(pod, &patch);
        self.cluster.apply(pod.clone());
    }

    pub fn delete(&mut self, name: &str) -> &mut Self {
        self.pods.remove(name);
        self.cluster.record(name, CachedObject::gone(&Kind::Pod));
        self.settle()
    }

    /// Has each of the Pods suffer `restart`, `kill` or `unready`, or be `ready` again.
    pub fn befall(&mut self, what: &str, names: &str) -> &mut Self {
        let now = self.cluster.now;
        for name in names.split_whitespace() {
            let status = &mut self.pods.get_mut(name).unwrap()["status"];
            if what.ends_with("ready") {
                let holds = if what == "ready" { "True" } else { "False" };
                status["conditions"] = json!([{"type": "Ready", "status": holds, "lastTransitionTime": now}]);
            } else {
                let container = &mut status["containerStatuses"][0];
                let (reason, began) =
                    (if what == "kill" { "OOMKilled" } else { "Error" }, &container["state"]["running"]["startedAt"]);
                let began = if began.is_null() { json!(later("-2h")) } else { began.clone() };
                container["lastState"] =
                    json!({"terminated": {"reason": reason, "startedAt": began, "finishedAt": now}});
                container["state"] = json!({"running": {"startedAt": now}});
                container["restartCount"] = (container["restartCount"].as_u64().unwrap_or(0) + 1).into();
            }
            self.edit_pod(name, json!({}));
        }
        self.settle()
    }

    /// Has a Pod's container exit after running for `length`, and stay down.
    pub fn crash(&mut self, name: &str, reason: &str, code: i32, length: &str) -> &mut Self {
        let now = self.cluster.now;
        let status = &mut self.pods.get_mut(name).unwrap()["status"];
        let began = now - length.parse::<jiff::SignedDuration>().unwrap();
        let exit = json!({"reason": reason, "exitCode": code, "startedAt": began, "finishedAt": now});
        status["containerStatuses"][0]["state"] = json!({"terminated": exit});
        if status["conditions"][0]["status"] == "True" {
            status["conditions"][0] = json!({"type": "Ready", "status": "False", "lastTransitionTime": now});
        }
        self.edit_pod(name, json!({}));
        self.settle()
    }

    /// Starts a container that is down again, ten seconds later. Its Pod is not ready yet.
    pub fn restart(&mut self, name: &str) -> &mut Self {
        let now = self.wait("10s").cluster.now;
        let container = &mut self.pods.get_mut(name).unwrap()["status"]["containerStatuses"][0];
        container["lastState"] = container["state"].take();
        container["state"] = json!({"running": {"startedAt": now}});
        container["restartCount"] = (container["restartCount"].as_u64().unwrap_or(0) + 1).into();
        self.edit_pod(name, json!({}));
        self.settle().wait("5s")
    }

    pub fn signal(&mut self, answer: Result<[Alarms; 2], String>) -> &mut Self {
        let id = deployment_id("web");
        let query = self.cluster.index.workload(&id).unwrap().guard_query().unwrap();
        self.cluster.record(
            "",
            CachedObject::GuardSignals(id, Some(GuardSignals { query, answer, read_at: self.cluster.now })),
        );
        self.settle()
    }

    /// Each Pod's CPU request, and then the next Pod's.
    pub fn cpu(&mut self) -> String {
        self.amounts("/requests/cpu")
    }

    pub fn amounts(&mut self, pointer: &str) -> String {
        let next = json!(self.cluster.status("web").next_pod["app"]);
        let all = self.pods.values().map(|pod| &pod["spec"]["containers"][0]["resources"]).chain([&next]);
        all.map(|resources| resources.pointer(pointer).unwrap().as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    pub fn count(&self, reason: &str) -> usize {
        self.events.iter().filter(|events| *events == reason).count()
    }

    pub fn says(&mut self, reason: &str) -> bool {
        self.cluster.status("web").reasons.iter().any(|note| note.reason == reason)
    }

    pub fn under_policy(mut self, spec: &str) -> Self {
        let schedule = "updateSchedule: [{name: always, mode: inplace}]";
        let policy = merged(crate::fixtures::policy("all", schedule), &format!("spec: {{{spec}}}"));
        self.cluster.apply(policy);
        self.web["metadata"]["annotations"] = yaml("{}");
        self.edit("{}");
        self
    }
}
