//! Short ways for unit tests to spell Pods and clusters.

use crate::api::actions::Requester;
use crate::model::small_map::SmallMap;
use jiff::{SignedDuration, Timestamp};
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::keys::SWITCH;
use crate::api::sizing::{READY, SizingStatus, sizing_name};
use crate::api::target::Target;
use crate::api::{self, TargetRef};
use crate::formats::kubernetes::pod::PodSpec;
use crate::formats::kubernetes::{Object, parse};
use crate::formats::manifests;
use crate::index::{CachedObject, Index, Kind, ObjectKey, Role as ServerRole};
use crate::model::history::Sample;
use crate::model::limited_container::LimitedContainer;
use crate::model::pod::{Container, Pod, Role};
use crate::model::quantity::Quantity;
use crate::model::resources::{Amounts, Resources, describe};
use crate::model::usage::Usage;
use crate::model::workload::{WorkloadId, WorkloadKind, WorkloadRef};
use crate::reconcile::admission::{Arrival, Verdict, admit};
use crate::reconcile::inputs::{FailedPrecheck, PrecheckFailure};
use crate::reconcile::reconcile_offline;
use crate::reconcile::writes::Plan;

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub fn later(by: &str) -> Timestamp {
    NOW + by.parse::<SignedDuration>().unwrap()
}

/// A sample of container `app`, for the minute that ends this long after [`NOW`].
pub fn sample(end: &str, cpu: f64, memory: f64) -> Sample {
    let (end, length) = (later(end), SignedDuration::from_mins(1));
    Sample { container: "app".into(), end, length, cpu: Some(cpu), memory: Some(memory), ..Sample::default() }
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

pub fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(manifests::documents(text).unwrap().remove(0)).unwrap()
}

/// `NAME CPU MEMORY` for each container, joined by `;`. An amount is `request/limit`, with `-` for
/// none. A name may start with `init:` or `sidecar:`, and the name `pod` sets pod-level resources.
pub fn pod(text: &str) -> Pod {
    let mut pod = Pod::default();
    for entry in text.split(';').filter(|entry| !entry.trim().is_empty()) {
        let words: Vec<&str> = entry.split([' ', '/']).filter(|word| !word.is_empty()).collect();
        let amount = |index: usize| Some(words[index]).filter(|&word| word != "-").map(quantity);
        let requests = Amounts { cpu: amount(1), memory: amount(3) };
        let resources = Resources { requests, limits: Amounts { cpu: amount(2), memory: amount(4) } };
        let (role, name) = match words[0].split_once(':') {
            Some(("init", name)) => (Role::Init, name),
            Some((_, name)) => (Role::Sidecar, name),
            None => (Role::Regular, words[0]),
        };
        match name {
            "pod" => pod.pod_level = resources,
            _ => pod.containers.push(Container::new(name, role, resources)),
        }
    }
    pod
}

/// A target approved against nothing, so that no Pod counts as a new release.
pub fn target(text: &str) -> Target {
    Target { containers: pod(text).sizes(), ..Target::default() }.with_id()
}

/// The spec of [`pod`] as JSON.
pub fn spec(text: &str) -> Value {
    let pod = pod(text);
    let list = |regular: bool| -> Vec<Value> {
        let containers = pod.containers.iter().filter(|container| (container.role == Role::Regular) == regular);
        let restart = |container: &Container| (container.role == Role::Sidecar).then_some("Always");
        containers.map(|c| json!({"name": c.name, "resources": c.resources, "restartPolicy": restart(c)})).collect()
    };
    json!({"initContainers": list(false), "containers": list(true), "resources": pod.pod_level})
}

pub fn merged(mut object: Value, patch: &str) -> Value {
    json_patch::merge(&mut object, &yaml(patch));
    object
}

pub fn deployment_id(name: &str) -> WorkloadId {
    WorkloadId { namespace: "shop".into(), workload: WorkloadRef { kind: WorkloadKind::Deployment, name: name.into() } }
}

/// Container `app` of a Pod of Deployment `web`, whose UID is its name.
pub fn limited_container(pod: &str, limit: &str) -> LimitedContainer {
    LimitedContainer {
        workload: deployment_id("web"),
        pod: pod.into(),
        pod_uid: pod.into(),
        node: "node".into(),
        name: "app".into(),
        name_in_spec: "app".into(),
        limit: quantity(limit),
    }
}

/// Any kind that snug does not know is in `example.com`.
pub fn api_version(kind: &str) -> String {
    let known = WorkloadKind::named("", kind);
    if known.is_custom() { "example.com/v1" } else { known.api_version() }.into()
}

/// An owner reference. In these fixtures an object's UID is its name.
pub fn owned_by(kind: &str, name: &str) -> Value {
    json!([{"apiVersion": api_version(kind), "kind": kind, "name": name, "uid": name, "controller": true}])
}

/// A workload of one replica with auto-deploy on, and no canary.
pub fn workload(kind: &str, name: &str, template: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec(template)});
    let spec = match kind {
        "CronJob" => json!({"jobTemplate": {"spec": {"template": template}}}),
        _ => json!({"selector": {"matchLabels": {"app": name}}, "template": template}),
    };
    json!({"kind": kind, "metadata": {"name": name, "uid": name, "annotations": {"snug.dev/auto-deploy": "true", "snug.dev/guard.soak": "0s"}}, "spec": spec})
}

pub fn intermediate_owner(kind: &str, name: &str, owner: Value) -> Value {
    json!({"kind": kind, "metadata": {"name": name, "uid": name, "ownerReferences": owner}})
}

/// Merges fields, written as the inside of a YAML map, into the first container of a Pod or a workload.
pub fn launched(mut object: Value, fields: &str) -> Value {
    let spec = if object["kind"] == "Pod" { "/spec" } else { "/spec/template/spec" };
    json_patch::merge(&mut object.pointer_mut(spec).unwrap()["containers"][0], &yaml(&format!("{{{fields}}}")));
    object
}

/// A Recommendation with the name of its workload.
pub fn recommendation(kind: &str, name: &str, sizes: &str) -> Value {
    let sizes = pod(sizes).sizes();
    let containers: Vec<Value> =
        sizes.iter().map(|(name, r)| json!({"name": name, "requests": r.requests, "limits": r.limits})).collect();
    json!({
        "kind": "Recommendation",
        "metadata": {"name": name, "uid": name, "generation": 1, "creationTimestamp": NOW},
        "spec": {"targetRef": {"apiVersion": api_version(kind), "kind": kind, "name": name}, "containers": containers},
    })
}

/// Selects every Deployment. `spec` is the rest of its spec, as the inside of a YAML map.
pub fn policy(name: &str, spec: &str) -> Value {
    let all = yaml("{kind: AutoscalingPolicy, spec: {targetRefs: [{apiVersion: apps/v1, kind: Deployment}]}}");
    merged(all, &format!("{{metadata: {{name: {name}, generation: 1}}, spec: {{{spec}}}}}"))
}

pub fn cluster_settings(settings: &str) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"name": "cluster-defaults", "creationTimestamp": NOW}, "data": {"settings.yaml": settings}})
}

pub fn switched_off(restore: &str) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"name": SWITCH}, "data": {"since": NOW, "by": "admin", "restore": restore}})
}

/// The field managers of a Pod in which `manager` has resized a container's CPU request.
pub fn resized_by(manager: &str, container: &str, at: Timestamp) -> Value {
    let resources = json!({"f:resources": {"f:requests": {"f:cpu": {}}}});
    let fields = json!({"f:spec": {"f:containers": {format!(r#"k:{{"name":"{container}"}}"#): resources}}});
    json!([{"manager": manager, "subresource": "resize", "time": at, "fieldsV1": fields}])
}

/// `settings` is the inside of a YAML map, with keys that have no prefix.
pub fn annotated(mut object: Value, settings: &str) -> Value {
    for (key, value) in yaml::<serde_json::Map<String, Value>>(&format!("{{{settings}}}")) {
        object["metadata"]["annotations"][format!("snug.dev/{key}")] = value;
    }
    object
}

/// A running Pod whose status shows its spec.
pub fn running(name: &str, owner: Value, containers: &str) -> Value {
    let sizes = pod(containers).sizes();
    let statuses: Vec<Value> =
        sizes.iter().map(|(name, r)| json!({"name": name, "state": {"running": {}}, "resources": r})).collect();
    json!({
        "kind": "Pod",
        "metadata": {"name": name, "uid": name, "ownerReferences": owner},
        "spec": spec(containers),
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": statuses},
    })
}

/// The index of a cluster with one labelled namespace, `shop`.
pub struct Cluster {
    pub index: Index,
    pub now: Timestamp,
    /// What kubelets report when asked.
    pub usage: Usage,
    /// Why the pre-check of any disruption fails.
    pub refusal: Option<PrecheckFailure>,
    pub apply_request: Option<String>,
    pub requested_by: SmallMap<Requester>,
    /// The one role whose view this is, if it is not the full one.
    pub role: Option<ServerRole>,
}

impl Cluster {
    pub fn with(objects: impl IntoIterator<Item = Value>) -> Self {
        let index = Index::new("snug-system");
        let mut cluster = Self {
            index,
            now: NOW,
            usage: Usage::new(),
            refusal: None,
            apply_request: None,
            requested_by: SmallMap::new(),
            role: None,
        };
        cluster.apply(yaml("{kind: Namespace, metadata: {name: shop, labels: {snug.dev/enabled: 'true'}}}"));
        objects.into_iter().for_each(|object| cluster.apply(object));
        cluster
    }

    pub fn apply(&mut self, object: Value) {
        let name = object["kind"].as_str().unwrap();
        let kind = match Kind::all().find(|kind| kind.name() == name) {
            Some(_) if object["metadata"]["name"] == "config-autoscaler" => Kind::KnativeConfig,
            Some(_) if object["metadata"]["name"] == SWITCH => Kind::Switch,
            known => known.unwrap_or(Kind::Owner(WorkloadKind::named(&api_version(name), name))),
        };
        let mut cached = CachedObject::read(&kind, &object.to_string())
            .unwrap_or_else(|problem| CachedObject::unreadable(&kind, &object.to_string(), problem));
        if self.role == Some(ServerRole::Webhook) {
            cached.keep_for_admission();
        }
        if self.role.is_none_or(|role| role.watches(&kind)) {
            self.record(object["metadata"]["name"].as_str().unwrap(), cached);
        }
    }

    pub fn delete(&mut self, kind: Kind, name: &str) {
        self.record(name, CachedObject::gone(&kind));
    }

    /// Sets the namespace's settings, which are written as for [`annotated`].
    pub fn annotate_namespace(&mut self, settings: &str) {
        self.apply(annotated(
            yaml("{kind: Namespace, metadata: {name: shop, labels: {snug.dev/enabled: 'true'}}}"),
            settings,
        ));
    }

    /// Returns the Pod as admission would have it written.
    pub fn admit(&self, mut object: Value) -> Value {
        let text = object.to_string();
        let Object { metadata, spec, .. } = parse::<Object<'_, PodSpec<'_>>>(&text).unwrap();
        let arrival = Arrival { namespace: "shop", metadata: &metadata, pod: &spec.unwrap().to_pod() };
        match admit(&self.index, &arrival, None, self.now) {
            Verdict::Change { pod, records, .. } => {
                let patch = crate::webhook::narrow(&parse(&text).unwrap(), arrival.pod, &pod, records);
                json_patch::patch(&mut object, &patch).unwrap();
            }
            Verdict::OwnerUnknown(owner) => panic!("{} would take a call", owner.reference),
            _ => {}
        }
        let statuses = object["spec"]["containers"].as_array().unwrap().iter();
        let statuses =
            statuses.map(|one| json!({"name": one["name"], "state": {"running": {}}, "resources": one["resources"]}));
        object["status"]["containerStatuses"] = statuses.collect();
        object
    }

    pub fn record(&mut self, name: &str, cached: CachedObject) {
        self.index.record(&ObjectKey { namespace: "shop".into(), name: name.into() }, cached);
    }

    pub fn wait(&mut self, duration: &str) -> &mut Self {
        self.now += duration.parse::<SignedDuration>().unwrap();
        self
    }

    /// Reconciles a workload once, and saves its Sizing as the applier would.
    pub fn reconcile(&mut self, name: &str) -> Plan {
        let precheck = self.refusal.clone().map_or(Ok(()), |cause| Err(FailedPrecheck { cause, retry_at: self.now }));
        let plan = reconcile_offline(&self.index, &self.id(name), &self.usage, &precheck, self.now);
        plan.sizing.iter().for_each(|write| self.save(name, &write.status));
        plan
    }

    /// The status after a reconcile.
    pub fn status(&mut self, name: &str) -> SizingStatus {
        self.reconcile(name);
        self.index.workload(&self.id(name)).unwrap().status().unwrap().clone()
    }

    /// The reason of a condition after a reconcile.
    pub fn reason(&mut self, name: &str, condition: &str) -> String {
        self.status(name).condition(condition).map(|condition| condition.reason.clone()).unwrap_or_default()
    }

    pub fn ready(&mut self, name: &str) -> String {
        self.reason(name, READY)
    }

    /// Makes a request, as `snug apply` does.
    pub fn ask(&mut self, name: &str) {
        let status = self.status(name);
        self.apply_request = Some(self.apply_request.clone().unwrap_or_default() + "x");
        self.save(name, &status);
    }

    pub fn id(&self, name: &str) -> WorkloadId {
        let mut all = self.index.workloads().map(|workload| workload.reference().clone());
        let found = all.find(|object| object.name == name);
        found.map_or(deployment_id(name), |workload| WorkloadId { namespace: "shop".into(), workload })
    }

    pub fn save(&mut self, name: &str, status: &SizingStatus) {
        let id = self.id(name);
        let owner = api::owned_by(&self.index.workload(&id).unwrap().object.identity);
        self.apply(json!({
            "kind": "Sizing",
            "metadata": {"name": sizing_name(&id.workload), "uid": "sizing", "generation": 1, "ownerReferences": owner.unwrap_or_default()},
            "spec": {"targetRef": TargetRef::from(&id.workload), "applyRequest": self.apply_request, "requestedBy": self.requested_by},
            "status": status,
        }));
    }
}

/// The sizes in a Pod's spec, as [`describe`] words them.
pub fn sizes_in(pod: &Value) -> String {
    describe(&parse::<PodSpec<'_>>(&pod["spec"].to_string()).unwrap().to_pod().all_sizes())
}

/// A node with this value of the label `pool`.
pub fn pooled_node(name: &str, pool: &str) -> Value {
    json!({"kind": "Node", "metadata": {"name": name, "labels": {"pool": pool}}, "status": {"allocatable": {"cpu": "8", "memory": "32Gi"}}})
}

/// The running Pod of the DaemonSet `agent` on a node, which is named after that node.
pub fn daemon_pod(node: &str, containers: &str) -> Value {
    merged(
        running(&format!("agent-{node}"), owned_by("DaemonSet", "agent"), containers),
        &format!("spec: {{nodeName: {node}}}"),
    )
}

/// A running Pod with no owner, and this value of the label `task`.
pub fn run_of(task: &str, name: &str, containers: &str) -> Value {
    merged(running(name, json!([]), containers), &format!("metadata: {{labels: {{task: {task}}}}}"))
}
