//! A Deployment controller that surges by one. Each call takes one step.

use serde_json::{Value, json};

use super::World;
use super::server::{is_ready, resources};

const REVISION: &str = "deployment.kubernetes.io/revision";

pub fn owned_by(kind: &str, owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": metadata["name"], "uid": metadata["uid"], "controller": true}])
}

impl World {
    pub fn control(&mut self, name: &str) {
        let deployment = self.server.shared("Deployment", name);
        let (template, replicas) =
            (&deployment["spec"]["template"], deployment["spec"]["replicas"].as_u64().unwrap() as usize);
        let hash = format!("{:08x}", crc32fast::hash(template.to_string().as_bytes()));
        let set = format!("{name}-{hash}");
        if self.server.get("ReplicaSet", &set).is_none() {
            let metadata =
                json!({"ownerReferences": owned_by("Deployment", &deployment), "annotations": {REVISION: hash}});
            self.put("ReplicaSet", &set, Some(json!({"metadata": metadata, "spec": {"replicas": 1}})));
        }
        let named = |pod: &Value| (pod["metadata"]["name"].as_str().unwrap().to_owned(), is_ready(pod));
        let (new, old): (Vec<_>, Vec<_>) =
            self.server.pods_of(name).into_iter().map(named).partition(|(pod, _)| pod.starts_with(&set));
        let (total, ready) = (new.len() + old.len(), new.iter().chain(&old).filter(|(_, is_ready)| *is_ready).count());
        let status = json!({"observedGeneration": deployment["metadata"]["generation"], "replicas": total, "updatedReplicas": new.len()});
        if deployment["status"] != status || deployment["metadata"]["annotations"][REVISION] != hash {
            self.merge("Deployment", name, json!({"metadata": {"annotations": {REVISION: hash}}, "status": status}));
        }

        self.note_recoveries();
        let unready = old.iter().find(|(_, is_ready)| !is_ready);
        let spare = if ready > replicas { old.first() } else { None };
        if let Some((surplus, _)) = unready.or(spare).or(new[replicas.min(new.len())..].last()) {
            self.put("Pod", surplus, None);
        } else if new.len() < replicas && total <= replicas {
            let mut pod = template.clone();
            pod["metadata"]["labels"]["pod-template-hash"] = hash.into();
            pod["metadata"]["ownerReferences"] = owned_by("ReplicaSet", self.server.get("ReplicaSet", &set).unwrap());
            self.create(&format!("{set}-{:05}", self.server.version), pod);
        }
    }

    fn create(&mut self, name: &str, mut pod: Value) {
        self.admit(&mut pod);
        let size = resources(&pod);
        assert_eq!(self.server.why_invalid(&size), None, "the webhook made a Pod invalid");
        if self.server.can_afford(size.requests.cpu.unwrap_or_default()) {
            self.log(format!("{name} is created with {size}"));
            pod["status"] = json!({"phase": "Pending"});
            self.put("Pod", name, Some(pod));
        }
    }
}
