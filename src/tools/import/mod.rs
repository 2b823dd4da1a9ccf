//! Turns other systems' files into snug's objects. Whatever is left out gets a note.

mod cloudpilot;
mod krr;
pub mod kruize;
mod vpa;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::recommendation::NodeClass;
use crate::api::recommendation::RecommendationSpec;
use crate::api::sizing::sizing_name;
use crate::formats::manifests::drop_nulls;
use crate::model::intervals::Subject;
use crate::model::is_dns_label;
use crate::model::resources::{Resources, Sizes};
use crate::model::workload::WorkloadKind;
use crate::model::workload::WorkloadRef;

#[derive(Default)]
pub struct Imports {
    policies: Vec<Value>,
    recommended: BTreeMap<Subject, Sizes>,
    /// The workloads whose file gives their API group as well as their kind, which may then be a custom kind.
    workloads: BTreeMap<Subject, WorkloadRef>,
    /// The date of Kruize's newest recommendation for each container.
    dates: BTreeMap<(Subject, String), Option<Timestamp>>,
    pub notes: Vec<String>,
}

impl Imports {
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

    /// Takes out the sizes of node classes, by DaemonSet. One with no size of its own gets the largest of its classes'.
    fn take_node_classes(&mut self) -> BTreeMap<Subject, BTreeMap<String, Sizes>> {
        let mut classes = BTreeMap::<Subject, BTreeMap<String, Sizes>>::new();
        for (subject, sizes) in std::mem::take(&mut self.recommended) {
            match subject.workload().and_then(|one| Some((one.whole().name, one.class()?.to_owned()))) {
                Some((name, value)) => _ = classes.entry(Subject { name, ..subject }).or_default().insert(value, sizes),
                None => _ = self.recommended.insert(subject, sizes),
            }
        }
        for (whole, of_classes) in &classes {
            let mut largest = Sizes::new();
            for (name, resources) in of_classes.values().flat_map(|sizes| sizes.iter()) {
                let before = largest.get(name).copied().unwrap_or_default();
                largest.insert(name.clone(), Resources::from_fn(|field| before[field].max(resources[field])));
            }
            self.recommended.entry(whole.clone()).or_insert(largest);
        }
        classes
    }

    /// Returns the objects, in an order that applies cleanly, and the notes. `namespace` is for objects that name none.
    pub fn finish(mut self, namespace: Option<&str>) -> (Vec<Value>, Vec<String>) {
        let mut recommendations: BTreeMap<(String, String), Value> = BTreeMap::new();
        let classes = self.take_node_classes();
        for (subject, sizes) in &self.recommended {
            let mut note = |why: String| self.notes.push(format!("{subject}: {why}"));
            let Some(workload) = self.workloads.get(subject).cloned().or(subject.workload()) else {
                note(match sizes.get("") {
                    Some(total) if subject.is_namespace() => {
                        format!("it needs {total} in all, which snug reports and never applies")
                    }
                    _ => {
                        format!("it is skipped, because the file does not say which API group a {} is in", subject.kind)
                    }
                });
                continue;
            };
            let spec_of = |sizes| RecommendationSpec::new(&workload, sizes, &Sizes::new(), None);
            let class = |(value, sizes): (&String, _)| NodeClass {
                value: value.clone(),
                containers: spec_of(sizes).containers,
            };
            let node_classes = classes.get(subject).into_iter().flatten().map(class).collect();
            let spec = RecommendationSpec { node_classes, ..spec_of(sizes) };
            let namespace = Some(subject.namespace.as_str()).filter(|name| !name.is_empty()).or(namespace);
            if spec.sizes().is_err()
                || namespace.is_some_and(|name| !is_dns_label(name))
                || (workload.kind != WorkloadKind::Group && object_name(&workload.name) != workload.name)
            {
                note("Kubernetes allows no such name; correct it before applying".into());
            }
            let mut recommendation = object("Recommendation", &sizing_name(&workload), spec);
            if let Some(namespace) = namespace {
                recommendation["metadata"]["namespace"] = namespace.into();
            }
            if recommendations
                .insert((namespace.unwrap_or_default().into(), sizing_name(&workload)), recommendation)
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
