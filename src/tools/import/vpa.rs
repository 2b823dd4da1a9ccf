//! The recommendations in the status of VerticalPodAutoscalers.

use serde_json::Value;

use super::Imports;
use crate::formats::kubernetes::scalers::read_vpa;
use crate::formats::manifests::text;
use crate::model::intervals::Subject;

impl Imports {
    pub fn add_vpa(&mut self, entry: &Value) -> Result<(), String> {
        let kind = entry["kind"].as_str();
        let name = text(&entry["metadata"]["name"]).unwrap_or_default();
        let kind = kind.ok_or("it is no Kubernetes object; give the output of kubectl get vpa -A -o yaml")?;
        let mut note = |why: &str| self.notes.push(format!("{kind} {name}: {why}"));
        if kind != "VerticalPodAutoscaler" {
            note("it is skipped, because it is no VerticalPodAutoscaler");
            return Ok(());
        }
        let vpa = read_vpa(&entry.to_string())?;
        vpa.adverse_condition.iter().for_each(|adverse_condition| note(&format!("it has {adverse_condition}")));
        if vpa.is_active {
            note("snug leaves its workload alone until its updateMode is Off");
        }
        let listed = entry["status"]["recommendation"]["containerRecommendations"].as_array().into_iter().flatten();
        let names: Vec<String> = listed.filter_map(|container| text(&container["containerName"])).collect();
        if names.is_empty() {
            note("it is skipped, because its status has no recommendation");
        }
        let namespace = text(&entry["metadata"]["namespace"]).unwrap_or_default();
        let subject = Subject::new(&namespace, &vpa.workload.kind.lowercase(), &vpa.workload.name);
        self.workloads.insert(subject.clone(), vpa.workload.clone());
        for name in names {
            let resources = vpa.recommended.get(&name).copied().unwrap_or_default();
            let why =
                resources.is_empty().then(|| "it is skipped, because its mode is Off or its target is unusable".into());
            self.recommend(&subject, &name, resources, why);
        }
        Ok(())
    }
}
