//! The settings written on one object.
//!
//! A value may be a list: `DEFAULT,resource:KINDS=VALUE,CONTAINER=VALUE`. The most specific item wins.

use std::fmt;

use super::effective::Settings;
use super::keys::{GROUP_BY, KEYS, Key, PAUSE, Setter, find, is_unsupported};
use super::values::{Read, excerpt, switch};
use crate::api::keys::SETTING_PREFIXES;
use crate::formats::kubernetes::Metadata;
use crate::model::is_dns_label;
use crate::model::reason::{Code, Reason};
use crate::model::workload::WorkloadKind;

const MAX_WARNINGS: usize = 10;
const MAX_VALUE_BYTES: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layer {
    pub entries: Vec<Entry>,
    /// Warnings about keys that have no effect.
    pub warnings: Vec<Reason>,
    /// Why the layer as a whole could not be read.
    pub errors: Vec<Reason>,
}

#[derive(Clone)]
pub struct Entry {
    pub key: &'static str,
    pub written_key: String,
    pub value: String,
    /// The items of the value's list, least specific first, or how to correct the value.
    pub items: Read<Vec<(ItemScope, Setter)>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ItemScope {
    All,
    /// A workload kind, in lowercase and in the plural.
    Kind(String),
    Container(String),
}

impl Layer {
    pub const EMPTY: Self = Self { entries: Vec::new(), warnings: Vec::new(), errors: Vec::new() };

    /// Picks the settings out of an object's annotations. Where two set the same key with the same prefix, the later
    /// wins.
    pub fn read<'a>(annotations: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let ours = annotations
            .into_iter()
            .filter_map(|(written_key, value)| split(written_key).map(|(rank, name)| (rank, written_key, name, value)));
        let mut ours: Vec<_> = ours.collect();
        ours.sort_by_key(|(rank, ..)| *rank);
        let mut layer = Self { entries: Vec::with_capacity(ours.len().min(KEYS.len())), ..Self::default() };
        for (_, written_key, name, value) in ours {
            layer.set(name, written_key, value);
        }
        layer
    }

    /// Reads an object's settings. Two of them can also be labels, which an annotation outranks.
    pub fn from_object(metadata: &Metadata<'_>) -> Self {
        let is_named = |key: &str, wanted: &str| split(key).is_some_and(|(_, name)| name == wanted);
        let counts = |(label, _): &(&str, &str)| {
            let name = [PAUSE, "recommendation-policy"].into_iter().find(|name| is_named(label, name));
            name.is_some_and(|name| !metadata.all_annotations().any(|(key, _)| is_named(key, name)))
        };
        Self::read(metadata.labels.iter().filter(counts).chain(metadata.all_annotations()))
    }

    /// Whether the layer sets anything that its group would override. Asking to be sized is no such thing, and nor is a
    /// setting of the guard, which tries nothing on a run.
    pub fn differs_from_a_group(&self) -> bool {
        let mut entries = self.entries.iter().filter(|entry| !entry.key.starts_with("guard."));
        entries.any(|entry| entry.key != "auto-deploy" || switch(entry.value.trim()) != Ok(true))
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
    }

    pub fn is_setting(written_key: &str) -> bool {
        split(written_key).is_some_and(|(_, name)| find(name).is_some())
    }

    /// Warns of settings that are on a Pod template, where they have no effect.
    pub fn misplaced(keys: &[String]) -> impl Iterator<Item = Reason> {
        let fix = "has no effect on the Pod template; move it to the workload's own metadata";
        keys.iter().take(MAX_WARNINGS).map(move |key| Code::UnsupportedSetting.because(format!("{key} {fix}")))
    }

    /// Turns `group-by` into a warning, in the layer of a workload.
    pub fn refuse_group_by(&mut self) {
        let misplaced =
            self.entries.extract_if(.., |entry| entry.key == GROUP_BY).map(|Entry { written_key, .. }| {
                Code::UnsupportedSetting
                    .because(format!("{written_key} has no effect on a workload; move it to the namespace"))
            });
        self.warnings.extend(misplaced);
    }

    pub(super) fn set(&mut self, name: &str, written_key: &str, value: &str) {
        match find(name) {
            Some(key) => self.put(key, written_key, value, read_list(key, value.trim())),
            None if self.warnings.len() < MAX_WARNINGS => self.warnings.push(ignored(written_key, name)),
            None => {}
        }
    }

    pub(super) fn put(
        &mut self,
        key: &'static Key,
        written_key: &str,
        value: &str,
        items: Read<Vec<(ItemScope, Setter)>>,
    ) {
        self.entries.retain(|entry| entry.key != key.name);
        self.entries.push(Entry { key: &key.name, written_key: written_key.into(), value: value.into(), items });
    }

    /// Lists everything that is wrong in this layer, even what a stronger level may override.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.errors.iter().map(|error| error.message.clone()).chain(self.entries.iter().filter_map(Entry::problem))
    }
}

impl Entry {
    pub fn problem(&self) -> Option<String> {
        let fix = self.items.as_ref().err()?;
        Some(format!("{} is {:?}; {fix}", self.written_key, excerpt(&self.value)))
    }

    pub fn apply(&self, kind: &WorkloadKind, settings: &mut Settings) {
        for (scope, setter) in self.items.iter().flatten() {
            match (scope, setter) {
                (ItemScope::Kind(_), _) if !scope.is_whole(kind) => {}
                (_, Setter::Workload(set)) => set(settings),
                (ItemScope::Container(name), Setter::Container(set)) => {
                    set(settings.named.entry(name.clone()).or_insert(settings.containers));
                }
                (_, Setter::Container(set)) => {
                    settings.named.values_mut().chain([&mut settings.containers]).for_each(set.as_ref());
                }
            }
        }
    }

    /// Whether the entry covers every container of this kind of workload, and so leaves nothing to weaker levels.
    pub fn is_whole(&self, kind: &WorkloadKind) -> bool {
        self.items.as_ref().map_or(true, |items| items.iter().any(|(scope, _)| scope.is_whole(kind)))
    }

    pub fn bears_on(&self, kind: &WorkloadKind) -> bool {
        self.is_whole(kind) || self.items.iter().flatten().any(|(scope, _)| matches!(scope, ItemScope::Container(_)))
    }
}

impl ItemScope {
    fn is_whole(&self, kind: &WorkloadKind) -> bool {
        match self {
            Self::All => true,
            Self::Kind(plural) => plural.strip_suffix('s').is_some_and(|name| name.eq_ignore_ascii_case(kind.name())),
            Self::Container(_) => false,
        }
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        (&self.written_key, &self.value) == (&other.written_key, &other.value)
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?}", self.written_key, self.value)
    }
}

/// Splits a key into the strength of its prefix and the name after it.
fn split(written_key: &str) -> Option<(usize, &str)> {
    SETTING_PREFIXES.iter().enumerate().find_map(|(rank, prefix)| Some((rank, written_key.strip_prefix(prefix)?)))
}

fn read_list(key: &Key, text: &str) -> Read<Vec<(ItemScope, Setter)>> {
    if text.len() > MAX_VALUE_BYTES {
        return Err(format!("write at most {MAX_VALUE_BYTES} bytes"));
    }
    let mut parts: Vec<String> = Vec::new();
    for part in text.trim_matches(',').split(',').map(str::trim) {
        match parts.last_mut() {
            // A cron field has commas of its own.
            Some(last) if !key.per_container && !part.starts_with("resource:") => *last = format!("{last},{part}"),
            _ => parts.push(part.into()),
        }
    }
    let items = parts.iter().map(|part| {
        let (scope, value) = read_item(key, part)?;
        let within = |fix: String| if parts.len() > 1 { format!("in {:?}, {fix}", excerpt(part)) } else { fix };
        Ok((scope, (key.read)(value.trim()).map_err(within)?))
    });
    let mut items: Vec<(ItemScope, Setter)> = items.collect::<Read<_>>()?;
    items.sort_by(|a, b| a.0.cmp(&b.0));
    items.shrink_to_fit();
    if items.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return Err("give one default, and name each container or kind once".into());
    }
    Ok(items)
}

fn read_item<'a>(key: &Key, item: &'a str) -> Read<(ItemScope, &'a str)> {
    let Some((name, value)) = item.split_once('=') else { return Ok((ItemScope::All, item)) };
    match (name.trim(), name.trim().strip_prefix("resource:")) {
        (_, Some(kinds)) if let Some(meant) = misspelled(kinds) => Err(format!("write resource:{meant}")),
        (_, Some(kinds)) if kinds.ends_with(['s', 'S']) => {
            Ok((ItemScope::Kind(kinds.trim().to_ascii_lowercase()), value))
        }
        (_, Some(_)) => Err("name a kind in the plural, such as resource:daemonsets".into()),
        _ if !key.per_container => Ok((ItemScope::All, item)),
        (name, _) if is_dns_label(name) => Ok((ItemScope::Container(name.into()), value)),
        _ => Err("write a list like DEFAULT,CONTAINER=VALUE, with container names in lowercase".into()),
    }
}

/// Returns the built-in kind that `kinds` is a typo of. Any other plural may be another project's kind.
fn misspelled(kinds: &str) -> Option<String> {
    let plurals = WorkloadKind::KNOWN.into_iter().filter(WorkloadKind::is_built_in).map(|kind| kind.lowercase() + "s");
    let distance = |plural: &String| strsim::damerau_levenshtein(plural, &kinds.trim().to_ascii_lowercase());
    plurals.min_by_key(distance).filter(|nearest| (1..=nearest.len() / 4).contains(&distance(nearest)))
}

fn ignored(written_key: &str, name: &str) -> Reason {
    let written_key = excerpt(written_key);
    let name = excerpt(name);
    if is_unsupported(&name) {
        return Code::UnsupportedSetting.because(format!("{written_key} is not supported and has no effect"));
    }
    let nearest = KEYS.iter().map(|key| key.name.as_str()).min_by_key(|key| strsim::levenshtein(key, &name));
    let nearest = nearest.unwrap_or_default();
    Code::UnknownSetting.because(format!("{written_key} is unknown and has no effect; the nearest key is {nearest}"))
}
