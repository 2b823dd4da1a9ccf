//! The guard, with the test playing the kubelet. Every reconcile starts from the stored Sizing, as after a restart.

mod harm;
mod holds;
mod soak;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::api::pod_records::{Originals, PodRecord};
use crate::fixtures::{
    Cluster, annotated, deployment_id, intermediate_owner, later, merged, owned_by, recommendation, running, workload,
    yaml,
};
use crate::index::{CachedObject, Kind};
use crate::model::guard_signals::{Flags, GuardSignals};
use crate::model::resources::Sizes;
use crate::reconcile::pods::Step;

const OLD: &str = "app 100m/200m 100Mi/400Mi";
const HALF: &str = "app 50m/- -/-";

struct Scene {
    cluster: Cluster,
    web: Value,
    pods: BTreeMap<String, Value>,
    generation: i64,
    /// The reasons of the Events so far.
    events: Vec<String>,
}

impl Scene {
    /// Pods `p0`, `p1`… have been ready for two hours. The guard's settings are the defaults.
    fn new(replicas: usize, settings: &str) -> Self {
        let mut web = annotated(annotated(workload("Deployment", "web", OLD), "guard.soak: 5m"), settings);
        web["spec"]["replicas"] = replicas.into();
        let cluster =
            Cluster::with([web.clone(), intermediate_owner("ReplicaSet", "web-1", owned_by("Deployment", "web"))]);
        let mut scene = Self { cluster, web, pods: BTreeMap::new(), generation: 0, events: Vec::new() };
        for name in (0..replicas).map(|index| format!("p{index}")) {
            let times = json!({"metadata": {"creationTimestamp": later("-2h")}, "spec": {"nodeName": "node"}});
            scene.pods.insert(name.clone(), running(&name, owned_by("ReplicaSet", "web-1"), OLD));
            scene.edit_pod(&name, times);
        }
        scene.settle();
        scene
    }

    fn edit(&mut self, patch: &str) -> &mut Self {
        self.web = merged(self.web.clone(), patch);
        self.cluster.apply(self.web.clone());
        self.settle()
    }

    fn recommend(&mut self, sizes: &str) -> &mut Self {
        self.generation += 1;
        let generation = format!("metadata: {{generation: {}}}", self.generation);
        self.cluster.apply(merged(recommendation("Deployment", "web", sizes), &generation));
        self.settle()
    }

    fn wait(&mut self, duration: &str) -> &mut Self {
        self.cluster.wait(duration);
        self.settle()
    }

    fn ask(&mut self) -> &mut Self {
        self.cluster.ask("web");
        self.settle()
    }

    /// Reconciles, and carries out each resize, until nothing is left to write.
    fn settle(&mut self) -> &mut Self {
        for _ in 0..10 {
            let plan = self.cluster.reconcile("web");
            if plan.sizing.is_none() && plan.pods.is_empty() {
                return self;
            }
            self.events.extend(plan.sizing.into_iter().flat_map(|write| write.events).map(|event| event.reason));
            for pod in plan.pods {
                let Step::Resize { mut originals, attempt } = pod.step else { panic!("{:?}", pod.step) };
                originals.applied = attempt.to.clone();
                originals.restarted.extend(attempt.restarting);
                self.resize(&pod.name, &attempt.to, &originals);
            }
        }
        panic!("it never goes quiet")
    }

    fn resize(&mut self, name: &str, to: &Sizes, record: &Originals) {
        let pod = self.pods.get_mut(name).unwrap();
        pod["spec"]["containers"][0]["resources"] = json!(to["app"]);
        pod["status"]["containerStatuses"][0]["resources"] = json!(to["app"]);
        self.edit_pod(name, json!({"metadata": {"annotations": {Originals::KEY: record.encode()}}}));
    }

    fn edit_pod(&mut self, name: &str, patch: Value) {
        let pod = self.pods.get_mut(name).unwrap();
        json_patch::merge(pod, &patch);
        self.cluster.apply(pod.clone());
    }

    fn delete(&mut self, name: &str) -> &mut Self {
        self.pods.remove(name);
        self.cluster.record(name, CachedObject::gone(&Kind::Pod));
        self.settle()
    }

    /// Has each of the Pods suffer `restart`, `kill` or `unready`, or be `ready` again.
    fn befall(&mut self, what: &str, names: &str) -> &mut Self {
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

    fn signal(&mut self, answer: Result<[Flags; 2], String>) -> &mut Self {
        let id = deployment_id("web");
        let query = self.cluster.index.workload(&id).unwrap().guard_query().unwrap();
        self.cluster.record("", CachedObject::GuardSignals(id, Some(GuardSignals { query, answer })));
        self.settle()
    }

    /// Each Pod's CPU request, and then the next Pod's.
    fn cpu(&mut self) -> String {
        self.amounts("/requests/cpu")
    }

    fn amounts(&mut self, pointer: &str) -> String {
        let next = json!(self.cluster.status("web").next_pod["app"]);
        let all = self.pods.values().map(|pod| &pod["spec"]["containers"][0]["resources"]).chain([&next]);
        all.map(|resources| resources.pointer(pointer).unwrap().as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    fn count(&self, reason: &str) -> usize {
        self.events.iter().filter(|events| *events == reason).count()
    }

    fn says(&mut self, reason: &str) -> bool {
        self.cluster.status("web").reasons.iter().any(|note| note.reason == reason)
    }

    fn under_policy(mut self, spec: &str) -> Self {
        let schedule = "updateSchedule: [{name: always, mode: inplace}]";
        let policy = merged(crate::fixtures::policy("all", schedule), &format!("spec: {{{spec}}}"));
        self.cluster.apply(policy);
        self.web["metadata"]["annotations"] = yaml("{}");
        self.edit("{}");
        self
    }
}
