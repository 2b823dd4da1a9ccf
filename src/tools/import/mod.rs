//! Other systems' files as snug's objects. Whatever is left behind gets a note.

mod cloudpilot;
pub mod kruize;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::recommendation::RecommendationSpec;
use crate::api::sizing::sizing_name;
use crate::formats::krr::read_scans;
use crate::formats::kubernetes::scalers::read_vpa;
use crate::formats::manifests::{drop_nulls, text};
use crate::model::intervals::Subject;
use crate::model::is_dns_label;
use crate::model::resources::{Resources, Sizes};
use crate::model::workload::WorkloadRef;

#[derive(Default)]
pub struct Imports {
    policies: Vec<Value>,
    recommended: BTreeMap<Subject, Sizes>,
    /// Where a file gives the whole kind, which may be any controller's.
    workloads: BTreeMap<Subject, WorkloadRef>,
    /// Of Kruize's recommendations, by container.
    dates: BTreeMap<(Subject, String), Option<Timestamp>>,
    pub notes: Vec<String>,
}

impl Imports {
    pub fn add_krr(&mut self, entry: &Value) -> Result<(), String> {
        for mut scan in read_scans(entry)? {
            let resources = scan.figures.to_resources(|why| scan.skipped.push(why));
            self.recommend(&scan.subject, &scan.container, resources, scan.skipped);
        }
        Ok(())
    }

    pub fn add_vpa(&mut self, entry: &Value) -> Result<(), String> {
        let (kind, name) = (entry["kind"].as_str(), text(&entry["metadata"]["name"]).unwrap_or_default());
        let kind = kind.ok_or("it is no Kubernetes object; give the output of kubectl get vpa -A -o yaml")?;
        let mut note = |why: &str| self.notes.push(format!("{kind} {name}: {why}"));
        let Some(vpa) = (kind == "VerticalPodAutoscaler").then(|| read_vpa(&entry.to_string())).transpose()? else {
            note("it is skipped, because it is no VerticalPodAutoscaler");
            return Ok(());
        };
        vpa.doubt.iter().for_each(|doubt| note(&format!("it has {doubt}")));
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

    pub fn recommend(
        &mut self,
        subject: &Subject,
        container: &str,
        resources: Resources,
        skipped: impl IntoIterator<Item = String>,
    ) {
        let place =
            if container.is_empty() { subject.to_string() } else { format!("{subject}, container {container}") };
        self.notes.extend(skipped.into_iter().map(|why| format!("{place}: {why}")));
        if !resources.is_empty()
            && self.recommended.entry(subject.clone()).or_default().insert(container.into(), resources).is_some()
        {
            self.notes.push(format!("{place}: it appears more than once, and the latest counts"));
        }
    }

    fn add_policy(&mut self, kind: &str, name: &str, spec: impl Serialize) {
        let mut object = object(kind, name, spec);
        drop_nulls(&mut object);
        self.policies.push(object);
    }

    /// The objects, in an order that applies cleanly, and the notes. `namespace` is for those that name none.
    pub fn finish(mut self, namespace: Option<&str>) -> (Vec<Value>, Vec<String>) {
        let mut recommendations: BTreeMap<(String, String), Value> = BTreeMap::new();
        for (subject, sizes) in &self.recommended {
            let mut note = |why: String| self.notes.push(format!("{subject}: {why}"));
            let Some(workload) = self.workloads.get(subject).cloned().or(subject.workload()) else {
                note(match sizes.get("").filter(|_| subject.is_namespace()) {
                    Some(total) => format!("it needs {total} in all, which snug reports and never applies"),
                    None => {
                        format!("it is skipped, because the file does not say which API group a {} is in", subject.kind)
                    }
                });
                continue;
            };
            let spec = RecommendationSpec::new(&workload, sizes, &Sizes::new(), None);
            let home = Some(subject.namespace.as_str()).filter(|name| !name.is_empty()).or(namespace);
            if spec.sizes().is_err()
                || home.is_some_and(|name| !is_dns_label(name))
                || object_name(&workload.name) != workload.name
            {
                note("Kubernetes allows no such name; correct it before applying".into());
            }
            let mut recommendation = object("Recommendation", &sizing_name(&workload), spec);
            if let Some(home) = home {
                recommendation["metadata"]["namespace"] = home.into();
            }
            if recommendations
                .insert((home.unwrap_or_default().into(), sizing_name(&workload)), recommendation)
                .is_some()
            {
                note(format!("it is in several clusters, and that in {:?} counts", subject.cluster));
            }
        }
        self.policies.sort_by_key(|policy| policy["kind"] == "AutoscalingPolicy");
        (self.policies.into_iter().chain(recommendations.into_values()).collect(), self.notes)
    }
}

fn object(kind: &str, name: &str, spec: impl Serialize) -> Value {
    json!({"apiVersion": "snug.dev/v1", "kind": kind, "metadata": {"name": object_name(name)}, "spec": spec})
}

fn object_name(name: &str) -> String {
    let plain = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    Some(plain.trim_matches(['-', '.'])).filter(|name| !name.is_empty()).unwrap_or("unnamed").into()
}
