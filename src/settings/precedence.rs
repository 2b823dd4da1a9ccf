//! Stacks the layers that apply to one workload into its settings.

use std::fmt;

use jiff::Timestamp;

use super::effective::{Settings, Utilization};
use super::keys::{KEYS, bump_up_key};
use super::layer::{Entry, Layer};
use super::policy::Policy;
use super::values::excerpt;
use crate::api::sizing::SettingInEffect;
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;
use crate::model::small_map::SmallMap;
use crate::model::workload::WorkloadKind;

/// The keys that a Sizing shows even at their defaults.
const ALWAYS_SHOWN: [&str; 2] = ["auto-deploy", "apply.method"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source<'a> {
    BuiltIn,
    ClusterDefaults,
    Policy(&'a str),
    Namespace,
    /// The custom resource that created the workload.
    Owner,
    Workload,
}

pub struct Layers<'a> {
    pub kind: WorkloadKind,
    /// Each layer with its source, weakest first.
    pub levels: Vec<(Source<'a>, &'a Layer)>,
}

/// Settings at one moment. A key with a bad value is left as weaker levels set it, but nothing may
/// be started on that basis while `errors` has an entry.
pub struct Resolved<'a> {
    pub settings: Settings,
    pub errors: Vec<Reason>,
    pub layers: Layers<'a>,
    pub policy: Option<&'a Policy>,
    /// Why nothing automatic may start, set while the policy's schedule resolves to `off`.
    pub closed: Option<Reason>,
    /// Why decreases wait, set while the policy's schedule lets only increases through.
    pub increases_only: Option<Reason>,
    /// The time at which the policy's mode may next change.
    pub recheck: Option<Timestamp>,
}

impl Resolved<'_> {
    /// Returns why nothing starts unless someone asks for it, or `None` if changes are automatic now.
    pub fn manual(&self) -> Option<Reason> {
        let off = || {
            Code::AutoDeployOff.because(
                "snug only recommends here; run snug apply, or annotate the workload with snug.dev/auto-deploy=true",
            )
        };
        self.closed.clone().or_else(|| (!self.settings.auto_deploy).then(off))
    }
}

impl<'a> Layers<'a> {
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        self.entries().for_each(|(_, entry)| entry.apply(&self.kind, &mut settings));
        settings
    }

    pub fn errors(&self, settings: &Settings) -> Vec<Reason> {
        let whole = self.levels.iter().flat_map(|(_, layer)| layer.errors.clone());
        let invalid = self.entries().filter_map(|(source, entry)| {
            let problem = entry.problem()?;
            let counts = self.deciding(entry.key).any(|(_, deciding)| std::ptr::eq(deciding, entry));
            counts.then(|| format!("{source} setting {problem}"))
        });
        whole.chain(invalid.chain(clashes(settings)).map(|problem| Code::InvalidSetting.because(problem))).collect()
    }

    pub fn warnings(&self) -> Vec<Reason> {
        let each =
            self.levels.iter().flat_map(|(source, layer)| layer.warnings.iter().map(move |warning| (source, warning)));
        each.map(|(source, warning)| warning.code.because(format!("{source} setting {}", warning.message))).collect()
    }

    pub fn in_effect(&self, settings: &Settings) -> SmallMap<SettingInEffect> {
        let described = KEYS.iter().filter_map(|key| {
            let (mut sources, mut values): (Vec<String>, Vec<String>) =
                self.deciding(&key.name).map(|(source, entry)| (source.to_string(), excerpt(&entry.value))).unzip();
            if sources.is_empty() {
                if !ALWAYS_SHOWN.contains(&key.name.as_str()) {
                    return None;
                }
                (sources, values) = (vec![Source::BuiltIn.to_string()], vec![key.default?.into()]);
            }
            Some((key.name.clone(), SettingInEffect { value: values.join("; "), source: sources.join("; ") }))
        });
        let mut described: SmallMap<_> = described.collect();
        // Enabling bump-ups changes what their other keys default to.
        for resource in Resource::ALL {
            for (name, value) in settings.bump_ups[resource].described(resource).into_iter().flatten() {
                described
                    .entry(bump_up_key(resource, name))
                    .or_insert(SettingInEffect { value, source: Source::BuiltIn.to_string() });
            }
        }
        described
    }

    fn entries(&self) -> impl DoubleEndedIterator<Item = (Source<'a>, &'a Entry)> {
        self.levels.iter().flat_map(|&(source, layer)| layer.entries.iter().map(move |entry| (source, entry)))
    }

    /// Lists the entries that decide a key, strongest first. A list with no default lets weaker entries through.
    fn deciding(&self, key: &str) -> impl Iterator<Item = (Source<'a>, &'a Entry)> {
        let mut open = true;
        let bearing = self.entries().rev().filter(move |(_, entry)| entry.key == key && entry.bears_on(&self.kind));
        bearing.take_while(move |(_, entry)| std::mem::replace(&mut open, !entry.is_whole(&self.kind)))
    }
}

/// Describes settings that are each valid, but contradict one another.
pub fn clashes(settings: &Settings) -> Vec<String> {
    let mut problems = Vec::new();
    if settings.boost.enabled && !Resource::ALL.iter().any(|&r| settings.resources[r] && settings.boost.resources[r]) {
        problems.push(
            "startup-boost.update-resources names no resource that is in update-resources; add one to both".into(),
        );
    }
    for resource in Resource::ALL {
        let Utilization { min, max } = settings.hpa.utilization[resource];
        problems.extend(
            (min > max)
                .then(|| format!("hpa.{resource}.target-utilization.min is {min}, above the max of {max}; lower it")),
        );
        let rule =
            settings.bump_up(resource).filter(|rule| settings.bump_ups[resource].min.is_some_and(|min| min > rule.max));
        problems.extend(rule.map(|rule| {
            let [min, max] = [rule.min, rule.max].map(|amount| resource.show(amount));
            format!("{} is {min}, above the max of {max}; lower it", bump_up_key(resource, "min"))
        }));
    }
    let named = settings.named.iter().map(|(name, container)| (Some(name), container));
    for (name, container) in [(None, &settings.containers)].into_iter().chain(named) {
        let place = name.map(|name| format!(" for {name}")).unwrap_or_default();
        let heap = container.memory.xmx;
        if is_above(heap.min, heap.max) {
            problems.push(format!("containers.java.max-heap.min{place} is above the max; lower it"));
        }
        for resource in Resource::ALL {
            let requests = container[resource].requests;
            let limits = container[resource].limits;
            let pairs = [
                ("requests.min", requests.min, "requests.max", requests.max),
                ("limits.min", limits.min, "limits.max", limits.max),
                ("requests.min", requests.min, "limits.max", limits.max),
            ];
            if let Some((low, min, high, max)) = pairs.into_iter().find(|&(_, min, _, max)| is_above(min, max)) {
                let [min, max] = [min, max].map(|amount| resource.request().show(amount));
                problems
                    .push(format!("containers.{resource}.{low}{place} is {min}, above the {high} of {max}; lower it"));
            }
        }
    }
    problems
}

fn is_above(min: Option<Quantity>, max: Option<Quantity>) -> bool {
    min.zip(max).is_some_and(|(min, max)| min > max)
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("built-in"),
            Self::ClusterDefaults => f.write_str("cluster-defaults"),
            Self::Policy(name) => write!(f, "policy {name}"),
            Self::Namespace => f.write_str("namespace"),
            Self::Owner => f.write_str("owner"),
            Self::Workload => f.write_str("workload"),
        }
    }
}
