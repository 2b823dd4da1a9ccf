//! The `cluster-defaults` ConfigMap: default settings, the cluster's switches, and what only the operator knows about
//! the cluster.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::layer::Layer;
use super::values::{self, Read, excerpt};
use crate::api::keys::{CLUSTER_DEFAULTS, DEFAULTS_KEY, NEW_WORKLOADS_SINCE, PREFIX, SETTING_PREFIXES, SETTINGS_KEY};
use crate::formats::kubernetes::{Metadata, TextMap, managed_fields, parse};
use crate::formats::{duration, manifests};
use crate::model::placement::Placement;
use crate::model::reason::Code;
use crate::model::resources::Amounts;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterConfig {
    /// The default settings. This layer also carries any error in `settings`, so that it holds every workload as a bad
    /// default does.
    pub defaults: Layer,
    pub settings: ClusterSettings,
    pub resource_version: String,
    /// The ConfigMap's [`NEW_WORKLOADS_SINCE`].
    pub stamp: Option<Timestamp>,
    last_edit: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterSettings {
    pub enabled: bool,
    pub auto_deploy_new_workloads: bool,
    pub waits_for_learning: bool,
    pub disruptions: Rate,
    pub resizes: Rate,
    /// Whether a user has chosen the rate of resizes, which otherwise grows with the cluster.
    has_own_resize_rate: bool,
    pub cleans_preempted_pods: bool,
    pub preempted_pod_ttl: SignedDuration,
    pub pressure_percent: u32,
    pub reconciliation: Reconciliation,
    /// The allocatable resources of the largest node that an autoscaler could add.
    pub largest_node: Amounts,
}

/// What happens when someone changes back a template that snug has patched.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "a map of mode and conflictingManagers")]
pub struct Reconciliation {
    pub mode: ReconciliationMode,
    pub conflicting_managers: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum ReconciliationMode {
    #[default]
    EventBased,
    Continuous,
}

type Set = fn(&mut ClusterSettings, &str) -> Read<()>;

const SETTINGS: [(&str, Set); 14] = [
    ("enableWorkloadAutoscaler", |s, text| values::switch(text).map(|on| s.enabled = on)),
    ("enableNewWorkloadsProactiveUpdate", |s, text| values::switch(text).map(|on| s.auto_deploy_new_workloads = on)),
    ("enableInitialOptimizationDataWindowCheck", |s, text| values::switch(text).map(|on| s.waits_for_learning = on)),
    ("limiterQuotaPerWindow", |s, text| count(text).map(|count| s.disruptions.quota = count)),
    ("limiterBurst", |s, text| count(text).map(|count| s.disruptions.burst = count)),
    ("limiterWindowSeconds", |s, text| count(text).map(|count| s.disruptions.window_seconds = count)),
    ("resizeLimiterQuotaPerWindow", |s, text| {
        count(text).map(|count| (s.resizes.quota, s.has_own_resize_rate) = (count, true))
    }),
    ("resizeLimiterBurst", |s, text| count(text).map(|count| s.resizes.burst = count)),
    ("resizeLimiterWindowSeconds", |s, text| {
        count(text).map(|count| (s.resizes.window_seconds, s.has_own_resize_rate) = (count, true))
    }),
    ("enablePreemptedPodGC", |s, text| values::switch(text).map(|on| s.cleans_preempted_pods = on)),
    ("preemptedPodGCTTL", |s, text| duration::parse(text).map(|ttl| s.preempted_pod_ttl = ttl).map_err(String::from)),
    ("cpuPressureThreshold", |s, text| {
        values::count(text.trim_end_matches('%'), 100).map(|percent| s.pressure_percent = percent)
    }),
    ("reconciliation", |s, json| parse(json).map(|reconciliation| s.reconciliation = reconciliation)),
    ("largestNode", |s, json| parse(json).map(|allocatable| s.largest_node = allocatable)),
];

/// Read-only keys that another right-sizer reports beside its settings. snug warns of them, and does not fail.
const READ_ONLY: [&str; 4] =
    ["allowWorkloadAutoscaler", "enableWorkloadActivity", "workloadAutoscalerInstalled", "workloadAutoscalerVersion"];

impl ClusterSettings {
    /// Whether a Pod that has no room may get a new node. That cannot help one that names its node, as a DaemonSet's does.
    pub fn may_add_a_node_for(&self, placement: &Placement) -> bool {
        !self.largest_node.is_empty() && !placement.is_pinned()
    }

    /// The default strategy may change each Pod once an hour, so by default the limiter allows each in 50 minutes.
    pub fn resize_rate(&self, pods: usize) -> Rate {
        let for_all = Rate { quota: pods.try_into().unwrap_or(u32::MAX), window_seconds: 3000, burst: 0 };
        if self.has_own_resize_rate { self.resizes } else { self.resizes.at_least(for_all) }
    }
}

impl Default for ClusterSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            auto_deploy_new_workloads: false,
            waits_for_learning: true,
            disruptions: Rate { quota: 5, window_seconds: 30, burst: 10 },
            resizes: Rate { quota: 20, window_seconds: 1, burst: 100 },
            has_own_resize_rate: false,
            cleans_preempted_pods: false,
            preempted_pod_ttl: SignedDuration::from_mins(30),
            pressure_percent: 30,
            reconciliation: Reconciliation::default(),
            largest_node: Amounts::default(),
        }
    }
}

#[derive(Deserialize)]
struct ConfigMap<'a> {
    #[serde(borrow, default)]
    metadata: Metadata<'a>,
    #[serde(default)]
    data: TextMap<'a>,
}

impl ClusterConfig {
    pub fn read(json: &str) -> Read<Self> {
        let ConfigMap { metadata, data } = parse(json)?;
        let mut config = Self {
            resource_version: (&metadata.resource_version).into(),
            stamp: metadata.annotation(NEW_WORKLOADS_SINCE).and_then(|time| time.parse().ok()),
            last_edit: managed_fields::last_written(json, "data"),
            ..Self::default()
        };
        match fields(data.get(DEFAULTS_KEY)).and_then(read_defaults) {
            Ok(defaults) => config.defaults = defaults,
            Err(problem) => config.note(DEFAULTS_KEY, &problem),
        }
        match fields(data.get(SETTINGS_KEY)) {
            // Keys are read one at a time, so that a typo elsewhere cannot switch snug back on.
            Ok(fields) => fields.iter().for_each(|(key, value)| config.set(key, value)),
            Err(problem) => config.note(SETTINGS_KEY, &problem),
        }
        for (key, _) in data.iter().filter(|(key, _)| ![DEFAULTS_KEY, SETTINGS_KEY].contains(key)) {
            let message = format!(
                "{} is no key of the ConfigMap, and has no effect; write {DEFAULTS_KEY} or {SETTINGS_KEY}",
                excerpt(key)
            );
            config.defaults.warnings.push(Code::UnknownSetting.because(message));
        }
        Ok(config)
    }

    /// Returns the time since which new workloads have had auto-deploy. The ConfigMap's last edit stands in until the
    /// applier has stamped it.
    pub fn new_workloads_since(&self) -> Option<Timestamp> {
        if self.settings.auto_deploy_new_workloads { self.stamp.or(self.last_edit) } else { None }
    }

    /// Returns the settings that a workload has for being new.
    pub fn layer_for_new(&self, created: Option<Timestamp>) -> Option<&'static Layer> {
        static ON: LazyLock<Layer> = LazyLock::new(|| Layer::read([("snug.dev/auto-deploy", "true")]));
        let is_new = created.is_none_or(|created| self.new_workloads_since().is_some_and(|since| created >= since));
        (self.settings.auto_deploy_new_workloads && is_new).then(|| &*ON)
    }

    fn set(&mut self, key: &str, value: &Value) {
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into());
        let outcome = match SETTINGS.iter().find(|(name, _)| *name == key) {
            Some((_, set)) => {
                set(&mut self.settings, &text).map_err(|fix| format!("{key} is {}; {fix}", excerpt(&value.to_string())))
            }
            None if READ_ONLY.contains(&key) => {
                return self.defaults.warnings.push(Code::UnsupportedSetting.because(format!("{key} has no effect")));
            }
            None => {
                let key = excerpt(key);
                let nearest = SETTINGS.iter().map(|(name, _)| *name).min_by_key(|name| strsim::levenshtein(name, &key));
                Err(format!("{key} is unknown; the nearest key is {}", nearest.unwrap_or_default()))
            }
        };
        if let Err(problem) = outcome {
            self.note(SETTINGS_KEY, &problem);
        }
    }

    fn note(&mut self, key: &str, problem: &str) {
        self.defaults
            .errors
            .push(Code::InvalidSetting.because(format!("ConfigMap {CLUSTER_DEFAULTS}, key {key}: {problem}")));
    }
}

fn count(text: &str) -> Read<u32> {
    values::count(text, 1_000_000)
}

/// Merges any number of YAML documents into one map.
fn fields(yaml: Option<&str>) -> Read<Map<String, Value>> {
    let mut merged = Map::new();
    for document in manifests::documents(yaml.unwrap_or_default()).map_err(|error| error.to_string())? {
        match document {
            Value::Object(fields) => merged.extend(fields.into_iter().filter(|(_, value)| !value.is_null())),
            Value::Null => {}
            _ => return Err("it is not a map; write one `key: value` on each line".into()),
        }
    }
    Ok(merged)
}

/// Reads the default settings. Every key here is meant for snug, so the prefix may be left out.
fn read_defaults(fields: Map<String, Value>) -> Read<Layer> {
    let json = Value::Object(fields).to_string();
    let written: TextMap<'_> = parse(&json)?;
    let full_key = |key: &str| {
        if SETTING_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) {
            key.to_owned()
        } else {
            format!("{PREFIX}{key}")
        }
    };
    let entries: Vec<(String, &str)> = written.iter().map(|(key, value)| (full_key(key), value)).collect();
    Ok(Layer::read(entries.iter().map(|(key, value)| (key.as_str(), *value))))
}

/// A token bucket that earns `quota` tokens in each window, and holds up to `burst`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub quota: u32,
    pub window_seconds: u32,
    pub burst: u32,
}

impl Rate {
    /// Returns the higher rate, with the larger burst.
    pub fn at_least(self, other: Self) -> Self {
        let faster = if self.time_for(1) <= other.time_for(1) { self } else { other };
        Self { burst: self.burst.max(other.burst), ..faster }
    }

    /// Returns how long it takes to earn this many tokens.
    pub fn time_for(self, tokens: usize) -> SignedDuration {
        let micros = (u128::from(self.window_seconds) * 1_000_000 * tokens as u128).div_ceil(self.quota.max(1).into());
        SignedDuration::from_micros(micros.try_into().unwrap_or(i64::MAX))
    }
}
