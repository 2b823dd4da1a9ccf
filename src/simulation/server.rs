//! The API server. Its rules are written here afresh, so that a mistake in snug's cannot hide itself.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::World;
use crate::model::quantity::Quantity;
use crate::model::resources::{Amounts, Field, Resource, Resources};

/// A change: when it happened, the object's name, and the object unless it is gone.
pub type Change = (Timestamp, String, Option<Rc<Value>>);

#[derive(Default)]
pub struct Server {
    objects: BTreeMap<(&'static str, String), Rc<Value>>,
    pub version: u64,
    /// The changes that each watch has yet to deliver.
    pub watches: BTreeMap<&'static str, VecDeque<Change>>,
}

pub fn resources(pod: &Value) -> Resources {
    Resources::deserialize(&pod["spec"]["containers"][0]["resources"]).unwrap()
}

pub fn is_ready(pod: &Value) -> bool {
    pod["status"]["conditions"][0]["status"] == "True"
}

fn amounts(value: &Value) -> Amounts {
    serde_json::from_value(value.clone()).unwrap_or_default()
}

impl Server {
    pub fn get(&self, kind: &'static str, name: &str) -> Option<&Value> {
        self.objects.get(&(kind, name.into())).map(Rc::as_ref)
    }

    pub fn shared(&self, kind: &'static str, name: &str) -> Rc<Value> {
        self.objects[&(kind, name.into())].clone()
    }

    pub fn version_of(&self, kind: &'static str, name: &str) -> Option<String> {
        Some(self.get(kind, name)?["metadata"]["resourceVersion"].as_str()?.into())
    }

    pub fn all(&self) -> impl Iterator<Item = (&'static str, &String, &Value)> {
        self.objects.iter().map(|((kind, name), object)| (*kind, name, object.as_ref()))
    }

    pub fn dump(&self) -> Value {
        self.all().map(|(kind, name, object)| (format!("{kind} {name}"), object.clone())).collect()
    }

    pub fn names(&self, kind: &str) -> Vec<String> {
        self.all().filter(|(of, ..)| *of == kind).map(|(_, name, _)| name.clone()).collect()
    }

    pub fn has(&self, kind: &str) -> bool {
        self.all().any(|(of, ..)| of == kind)
    }

    pub fn pods_of(&self, workload: &str) -> Vec<&Value> {
        self.all().filter(|(kind, name, _)| *kind == "Pod" && name.starts_with(workload)).map(|(.., pod)| pod).collect()
    }

    pub fn why_invalid(&self, size: &Resources) -> Option<String> {
        let range = self.get("LimitRange", "only").map_or(Value::Null, |range| range["spec"]["limits"][0].clone());
        let is_wrong = |&resource: &Resource| {
            let (request, limit) = (size.requests[resource], size.limits[resource]);
            let [least, ratio] = ["min", "maxLimitRequestRatio"].map(|key| amounts(&range[key])[resource]);
            let most = ratio.map(|ratio| request.unwrap_or_default().scaled(ratio.as_milli(), 1000));
            (limit.is_some() && request > limit)
                || request < least
                || (most.is_some() && (limit.is_none() || limit > most))
        };
        Resource::ALL.iter().any(is_wrong).then(|| format!("{size} is invalid under {range}"))
    }

    pub fn why_not_resizable(&self, from: &Resources, to: &Resources) -> Option<String> {
        let is_guaranteed =
            |size: &Resources| Field::ALL.iter().all(|&field| size[field].is_some()) && size.requests == size.limits;
        let class = |size: &Resources| (size.is_empty(), is_guaranteed(size));
        let is_illegal =
            class(from) != class(to) || Field::ALL.iter().any(|&field| from[field].is_some() && to[field].is_none());
        is_illegal.then(|| format!("{from} cannot become {to}")).or_else(|| self.why_invalid(to))
    }

    fn cpu_used(&self) -> Quantity {
        self.pods_of("").into_iter().filter_map(|pod| resources(pod).requests.cpu).sum()
    }

    pub fn can_afford(&self, more: Quantity) -> bool {
        let hard = self.get("ResourceQuota", "only").and_then(|quota| amounts(&quota["spec"]["hard"]).cpu);
        more == Quantity::ZERO || hard.is_none_or(|hard| self.cpu_used() + more <= hard)
    }

    fn node_cpu(&self) -> Quantity {
        amounts(&self.get("Node", "node").unwrap()["status"]["allocatable"]).cpu.unwrap()
    }

    pub fn node_has_room(&self, more: Quantity) -> bool {
        let allocated = self.pods_of("").into_iter().map(|pod| pod["status"]["allocatedCpu"].clone());
        let allocated: Quantity = allocated.filter_map(|cpu| serde_json::from_value::<Quantity>(cpu).ok()).sum();
        more == Quantity::ZERO || allocated + more <= self.node_cpu()
    }

    /// Whether the node and any quota would hold every Pod, and each workload's surge, if snug changed nothing.
    pub fn would_run_without_snug(&self, largest_template: impl Fn(&str) -> Quantity) -> bool {
        let each = self.all().filter(|(kind, ..)| *kind == "Deployment").map(|(_, name, deployment)| {
            largest_template(name).times(deployment["spec"]["replicas"].as_u64().unwrap() as u32 + 1)
        });
        let hard = self.get("ResourceQuota", "only").and_then(|quota| amounts(&quota["spec"]["hard"]).cpu);
        each.sum::<Quantity>() <= self.node_cpu().within(None, hard)
    }

    /// Whether even a Pod of its template would be refused.
    pub fn is_short_of_quota(&self, workload: &str) -> bool {
        let template = &self.get("Deployment", workload).unwrap()["spec"]["template"];
        !self.can_afford(resources(template).requests.cpu.unwrap_or_default())
    }
}

impl World {
    /// Stores an object, or with none deletes it.
    pub fn put(&mut self, kind: &'static str, name: &str, mut object: Option<Value>) {
        let (server, key) = (&mut self.server, (kind, name.to_owned()));
        let before = server.objects.get(&key).map(Rc::as_ref);
        if before != object.as_ref() {
            server.version += 1;
            if let Some(object) = &mut object {
                let edits = i64::from(before.is_none_or(|before| before["spec"] != object["spec"]));
                let generation =
                    before.and_then(|before| before["metadata"]["generation"].as_i64()).unwrap_or(0) + edits;
                let (uid, created) = (format!("{name}@{}", server.version), json!(self.now));
                let kept = |field: &str, new: Value| before.map_or(new, |before| before["metadata"][field].clone());
                let metadata = json!({
                    "name": name, "resourceVersion": server.version.to_string(), "generation": generation,
                    "uid": kept("uid", uid.into()), "creationTimestamp": kept("creationTimestamp", created),
                });
                json_patch::merge(&mut object["metadata"], &metadata);
            }
            let object = object.map(Rc::new);
            server.watches.entry(kind).or_default().push_back((self.now, name.into(), object.clone()));
            match object {
                Some(object) => server.objects.insert(key, object),
                None => server.objects.remove(&key),
            };
        }

        if kind == "Pod" && self.server.has("ResourceQuota") {
            self.merge(
                "ResourceQuota",
                "only",
                json!({"status": {"used": {"cpu": Resource::Cpu.show(self.server.cpu_used())}}}),
            );
        }
    }

    pub fn merge(&mut self, kind: &'static str, name: &str, patch: Value) {
        self.edit(kind, name, |object| json_patch::merge(object, &patch));
    }

    pub fn edit(&mut self, kind: &'static str, name: &str, change: impl FnOnce(&mut Value)) {
        if let Some(mut object) = self.server.get(kind, name).cloned() {
            change(&mut object);
            self.put(kind, name, Some(object));
        }
    }
}
