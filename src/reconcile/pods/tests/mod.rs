//! Disruptions, with the test playing the workload's controller.

mod methods;
mod owners;
mod safety;
mod templates;

use serde_json::{Value, json};

use super::{Action, Step};
use crate::api::pod_records::{Originals, PodRecord};
use crate::api::sizing::BREAKER_OPEN;
use crate::fixtures::{
    Cluster, annotated, cluster_settings, intermediate_owner, merged, owned_by, pod, policy, recommendation, running,
    spec, workload, yaml,
};
use crate::index::{CachedObject, Kind};

const OLD: &str = "app 100m/- -/-";
const NEW: &str = "app 250m/- -/-";
const PATCH: &str = "apply.method: PatchImmediateRollout";

struct Scene {
    cluster: Cluster,
    web: Value,
}

impl Scene {
    /// A workload whose Pods `p0`, `p1`… are ready at the template's size, some time after its target was approved.
    fn new(kind: &str, replicas: usize, settings: &str, patch: &str) -> Self {
        let mut web = merged(annotated(workload(kind, "web", OLD), settings), patch);
        web["spec"]["replicas"] = replicas.into();
        let node = yaml("{kind: Node, metadata: {name: node}, status: {allocatable: {cpu: 2}}}");
        let link = intermediate_owner("ReplicaSet", "web-1", owned_by(kind, "web"));
        let mut scene =
            Self { cluster: Cluster::with([web.clone(), recommendation(kind, "web", NEW), node, link]), web };
        (0..replicas).for_each(|index| scene.start(&format!("p{index}"), OLD, "{}"));
        scene.cluster.reconcile("web");
        scene.cluster.wait("1m");
        scene
    }

    fn deployment(replicas: usize, settings: &str) -> Self {
        Self::new("Deployment", replicas, settings, "{}")
    }

    fn without_resize(mut self) -> Self {
        self.cluster.index.cluster.support.served = false;
        self
    }

    fn start(&mut self, name: &str, containers: &str, patch: &str) {
        let owner = match self.web["kind"].as_str().unwrap() {
            "Deployment" | "Rollout" | "Service" => owned_by("ReplicaSet", "web-1"),
            kind => owned_by(kind, "web"),
        };
        self.cluster.apply(merged(merged(running(name, owner, containers), "spec: {nodeName: node}"), patch));
    }

    fn replace(&mut self, name: &str, containers: &str) {
        self.cluster.record(name, CachedObject::gone(&Kind::Pod));
        self.start(&format!("{name}x"), containers, "{}");
    }

    fn edit(&mut self, patch: Value) {
        json_patch::merge(&mut self.web, &patch);
        self.web["metadata"]["generation"] = (self.web["metadata"]["generation"].as_i64().unwrap_or(0) + 1).into();
        self.web["status"]["observedGeneration"] = self.web["metadata"]["generation"].clone();
        self.cluster.apply(self.web.clone());
    }

    /// Says what a reconcile does, or the reason why it does nothing. A rollout or a patch takes effect on the
    /// workload.
    fn act(&mut self) -> String {
        let plan = self.cluster.reconcile("web");
        let template = |template: Value| json!({"spec": {"template": template}});
        match (plan.disruption.map(|disruption| disruption.action), plan.pods.first()) {
            (Some(Action::Evict(pod)), _) => format!("evict {}", pod.name),
            (Some(Action::Roll { restarted_at }), _) => {
                self.edit(template(
                    json!({"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": restarted_at}}}),
                ));
                "roll".into()
            }
            (Some(Action::Patch(patch)), _) => {
                let containers: Vec<Value> =
                    patch.containers.iter().map(|c| json!({"name": c.name, "resources": c.set})).collect();
                let annotations = json!({Originals::KEY: patch.record.map(|record| record.encode())});
                self.edit(template(
                    json!({"metadata": {"annotations": annotations}, "spec": {"containers": containers}}),
                ));
                format!("patch {}", patch.containers[0].set)
            }
            (_, Some(pod)) if plan.disrupts => format!("restart {}", pod.name),
            (_, Some(pod)) if matches!(pod.step, Step::Resize { .. }) => "resize".into(),
            _ => self.cluster.ready("web"),
        }
    }
}
