//! What Knative Serving puts on its objects, and how a Service's annotations make it scale.

mod rules;

use std::collections::BTreeSet;

use serde::Deserialize;

pub use self::rules::{problems, unknown_keys};
use super::kubernetes::{Metadata, TextMap, parse};
use crate::model::pod::{Pod, Role};
use crate::model::quantity::Quantity;
use crate::model::resources::Resource;
use crate::model::selector::Labels;
use crate::model::workload::{OwnerRef, WorkloadKind, WorkloadRef};

pub const CONFIG_MAP: &str = "config-autoscaler";
pub const QUEUE_PROXY: &str = "queue-proxy";
const PREFIX: &str = "autoscaling.knative.dev/";
const KPA: &str = "kpa.autoscaling.knative.dev";
const HPA: &str = "hpa.autoscaling.knative.dev";

/// The keys of [`CONFIG_MAP`] that annotations depend on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    class: Option<String>,
    allows_zero_initial_scale: bool,
    /// Zero is none.
    max_scale_limit: i32,
    /// A key that has one keeps its default.
    pub problems: Vec<String>,
}

/// What a Service's replicas follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scaling {
    /// Traffic, or something else that no request moves.
    Free,
    CpuUtilization,
    /// So much in use by each Pod.
    Memory(Quantity),
}

#[derive(Deserialize)]
struct ConfigMap<'a> {
    #[serde(borrow)]
    data: Option<TextMap<'a>>,
}

impl Config {
    pub fn read(json: &str) -> Result<Self, String> {
        let data = parse::<ConfigMap<'_>>(json)?.data.unwrap_or_default();
        let mut config = Self::default();
        for (key, value) in data.iter() {
            let mut wrong = |fix: &str| config.problems.push(format!("{key} is {:?}; {fix}", shortened(value)));
            match (key, value.to_ascii_lowercase().as_str()) {
                ("pod-autoscaler-class", _) => config.class = Some(value.into()),
                ("allow-zero-initial-scale", "true" | "t" | "1") => config.allows_zero_initial_scale = true,
                ("allow-zero-initial-scale", "false" | "f" | "0") => {}
                ("allow-zero-initial-scale", _) => wrong("write \"true\" or \"false\""),
                ("max-scale-limit", _) if let Ok(limit @ 0..) = value.parse() => config.max_scale_limit = limit,
                ("max-scale-limit", _) => wrong("write a whole number, or 0 for no limit"),
                _ => {}
            }
        }
        Ok(config)
    }

    fn class<'a>(&'a self, annotations: &'a Labels) -> &'a str {
        value(annotations, "class").or(self.class.as_deref()).unwrap_or(KPA)
    }

    pub fn scaling(&self, annotations: &Labels) -> Scaling {
        let mebibytes = value(annotations, "target").and_then(|target| target.parse::<f64>().ok());
        let bytes =
            mebibytes.map(|target| target * 1_048_576.0).filter(|bytes| (1.0..Resource::Memory.most()).contains(bytes));
        match (self.class(annotations), value(annotations, "metric"), bytes) {
            (HPA, None | Some("cpu"), _) => Scaling::CpuUtilization,
            (HPA, Some("memory"), Some(bytes)) => Scaling::Memory(Resource::Memory.rounded(bytes)),
            _ => Scaling::Free,
        }
    }
}

pub fn annotations(metadata: &Metadata<'_>) -> Labels {
    let ours = metadata.all_annotations().filter(|(key, _)| key.starts_with(PREFIX));
    ours.map(|(key, value)| (key.into(), value.into())).collect()
}

pub fn is_revision(owner: &OwnerRef) -> bool {
    let kind = &owner.reference.kind;
    (kind.group(), kind.name()) == (WorkloadKind::Service.group(), "Revision")
}

/// The Service that a Revision's Deployment or Pod says it belongs to.
pub fn service_of(metadata: &Metadata<'_>) -> Option<OwnerRef> {
    let [name, uid] =
        ["serving.knative.dev/service", "serving.knative.dev/serviceUID"].map(|key| metadata.labels.get(key));
    Some(OwnerRef { reference: WorkloadRef { kind: WorkloadKind::Service, name: name?.into() }, uid: uid?.into() })
}

/// Gives containers with no name the one that their Pods will have.
pub fn name_containers(pod: &mut Pod) {
    let taken: BTreeSet<String> = pod.containers.iter().map(|container| container.name.clone()).collect();
    let count = pod.containers.iter().filter(|container| container.role == Role::Regular).count();
    let numbered = (0..).map(|number: u32| format!("user-container-{number}"));
    let names = (count == 1).then(|| "user-container".into()).into_iter().chain(numbered);
    let unnamed = pod.containers.iter_mut().filter(|c| c.role == Role::Regular && c.name.is_empty());
    unnamed.zip(names.filter(|name| !taken.contains(name))).for_each(|(container, name)| container.name = name);
}

fn value<'a>(annotations: &'a Labels, name: &str) -> Option<&'a str> {
    annotations.get(&format!("{PREFIX}{name}")).map(String::as_str)
}

fn shortened(text: &str) -> String {
    format!("{text:.100}")
}
