//! Knative's `config-autoscaler` ConfigMap, and what a Service's replicas follow under it.

use serde::Deserialize;

use crate::formats::kubernetes::knative::PREFIX;
use crate::formats::kubernetes::{TextMap, parse};
use crate::model::quantity::Quantity;
use crate::model::resources::Resource;
use crate::model::selector::Labels;

pub const CONFIG_MAP: &str = "config-autoscaler";
pub(super) const KPA: &str = "kpa.autoscaling.knative.dev";
pub(super) const HPA: &str = "hpa.autoscaling.knative.dev";

/// The keys of [`CONFIG_MAP`] that annotations depend on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    class: Option<String>,
    pub(super) allows_zero_initial_scale: bool,
    /// The highest `max-scale` allowed, or zero for no limit.
    pub(super) max_scale_limit: i32,
    /// What is wrong with the ConfigMap. A key with a bad value keeps its default.
    pub problems: Vec<String>,
}

/// What a Service's replicas follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scaling {
    /// Replicas follow traffic, or another metric that does not depend on a request.
    Free,
    CpuUtilization,
    /// Replicas are scaled so that each Pod uses this much memory.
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

    pub(super) fn class<'a>(&'a self, annotations: &'a Labels) -> &'a str {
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

pub(super) fn value<'a>(annotations: &'a Labels, name: &str) -> Option<&'a str> {
    annotations.get(&format!("{PREFIX}{name}")).map(String::as_str)
}

pub(super) fn shortened(text: &str) -> String {
    format!("{text:.100}")
}
