//! Which language each of a workload's containers runs, and whether snug may size a JVM's heap.

use super::workload::IndexedWorkload;
use crate::api::keys::SETTING_PREFIXES;
use crate::api::sizing::RuntimeProfile;
use crate::model::heap::{Heap, HeapFlags, Heaps};
use crate::model::launch::Language;
use crate::model::pod::{Container, Pod, Role};
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;
use crate::settings::values::{excerpt, one_of};
use crate::settings::{Method, Settings};

const LANGUAGE_LABEL: &str = "container-runtime-language.";
const PRIMARY_LABEL: &str = "primary-container";
const PUBLISHED_LABEL: &str = "primary-runtime-language";

/// A workload's label as policies see it. The primary runtime is never written there, where GitOps would fight it.
pub fn label<'a>(workload: &IndexedWorkload<'a>, key: &str) -> Option<&'a str> {
    if unprefixed(key) != Some(PUBLISHED_LABEL) {
        return workload.object.labels.get(key).map(String::as_str);
    }
    language(workload, primary(workload, &workload.baseline())?).map(Into::into)
}

/// Finds a container's language. A label outranks metrics, and they outrank what the spec suggests.
pub fn language(workload: &IndexedWorkload<'_>, container: &Container) -> Option<Language> {
    let recommender = workload.status().and_then(|status| status.recommender.as_ref());
    let is_measured = recommender.is_some_and(|recommender| recommender.jvms.contains(&container.name));
    labelled(workload, &container.name).or(is_measured.then_some(Language::Java)).or(container.launch.language)
}

pub fn is_labelled_no_jvm(workload: &IndexedWorkload<'_>, container: &str) -> bool {
    labelled(workload, container).is_some_and(|language| language != Language::Java)
}

/// Lists the containers' languages, once any is known.
pub fn profile(workload: &IndexedWorkload<'_>, baseline: &Pod) -> Option<RuntimeProfile> {
    let named = |container: &Container| Some((container.name.clone(), language(workload, container)?.to_string()));
    let primary = primary(workload, baseline)?;
    let profile = RuntimeProfile {
        primary_container_name: primary.name.clone(),
        primary_runtime_language: named(primary).map(|(_, language)| language),
        container_runtime_languages: baseline.long_running().filter_map(named).collect(),
    };
    Some(profile).filter(|profile| !profile.container_runtime_languages.is_empty())
}

/// Describes the runtime labels that have no effect.
pub fn label_problems(workload: &IndexedWorkload<'_>, baseline: &Pod) -> Vec<String> {
    let lacks = |name: &str| {
        let is_missing =
            !baseline.containers.is_empty() && baseline.long_running().all(|container| container.name != name);
        is_missing.then(|| "name a container of the template".to_owned())
    };
    let each = workload.object.labels.iter().filter_map(|(key, value)| {
        let fix = match unprefixed(key)? {
            PRIMARY_LABEL => lacks(value)?,
            name => lacks(name.strip_prefix(LANGUAGE_LABEL)?).or(one_of::<Language>(value).err())?,
        };
        Some(format!("the label {} is {:?}, and has no effect; {fix}", excerpt(key), excerpt(value)))
    });
    each.take(10).collect()
}

/// Xms and Xmx as the owner has them, or why each is unknown.
pub fn original_heap(container: &Container) -> [Result<Quantity, String>; 2] {
    let hidden = Some("its entrypoint".to_owned());
    let unseen = HeapFlags { hides_xms: hidden.clone(), hides_xmx: hidden, ..HeapFlags::default() };
    container.launch.flags.as_deref().unwrap_or(&unseen).baseline(container.resources.limits.memory)
}

/// Lists the owner's heaps that are known, and says whether those are all. A workload with no JVM has no such outcome.
pub fn heap_baselines(workload: &IndexedWorkload<'_>, baseline: &Pod) -> (Heaps, Option<Result<Reason, Reason>>) {
    let mut known = Heaps::new();
    let mut unknown = Vec::new();
    for container in baseline.long_running().filter(|container| language(workload, container) == Some(Language::Java)) {
        let name = container.name.clone();
        match original_heap(container) {
            [Ok(xms), Ok(xmx)] => _ = known.insert(name, Heap { xms, xmx }),
            [_, Err(why)] => unknown.push(format!("{name}: its heap is unknown, because {why}")),
            [Err(why), _] => unknown.push(format!("{name}: its initial heap is unknown, because {why}")),
        }
    }
    let outcome = match (unknown.is_empty(), known.is_empty()) {
        (false, _) => Some(Err(Code::JVMHeapUnknown.because(unknown.join("; ")))),
        (true, false) => Some(Ok(Code::JVMHeapKnown.because(describe(&known)))),
        (true, true) => None,
    };
    (known, outcome)
}

/// Why the container keeps the heap that its owner gave it. What its spec says is for the sizing function to judge.
pub fn keeps_heap(workload: &IndexedWorkload<'_>, settings: &Settings, container: &str) -> Option<&'static str> {
    let reasons = [
        (!settings.sizes_heaps, "disable-runtime-optimization is on"),
        (!settings.sizes(container, Resource::Memory), "its memory is not sized"),
        (is_labelled_no_jvm(workload, container), "a label says that it runs no JVM"),
        (workload.method(settings.method) == Method::Patch, "PatchImmediateRollout writes only resources"),
    ];
    reasons.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why)
}

pub fn describe(heaps: &Heaps) -> String {
    heaps.iter().map(|(name, heap)| format!("{name}: {heap}")).collect::<Vec<_>>().join("; ")
}

/// Finds the primary container: the labelled one, the one named after the workload, or the one that asks most memory.
fn primary<'p>(workload: &IndexedWorkload<'_>, baseline: &'p Pod) -> Option<&'p Container> {
    let named = |name: &str| baseline.long_running().find(|container| container.name == name);
    let regular = baseline.containers.iter().rev().filter(|container| container.role == Role::Regular);
    let largest = regular.max_by_key(|container| container.resources.requests.memory);
    own_label(workload, PRIMARY_LABEL).and_then(named).or_else(|| named(&workload.reference().name)).or(largest)
}

fn labelled(workload: &IndexedWorkload<'_>, container: &str) -> Option<Language> {
    one_of(own_label(workload, &format!("{LANGUAGE_LABEL}{container}"))?).ok()
}

fn own_label<'a>(workload: &IndexedWorkload<'a>, name: &str) -> Option<&'a str> {
    let labels = &workload.object.labels;
    SETTING_PREFIXES.iter().rev().find_map(|prefix| labels.get(&format!("{prefix}{name}"))).map(String::as_str)
}

fn unprefixed(key: &str) -> Option<&str> {
    SETTING_PREFIXES.iter().find_map(|prefix| key.strip_prefix(prefix))
}

#[cfg(test)]
mod tests;
