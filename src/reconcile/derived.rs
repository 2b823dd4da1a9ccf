//! What is particular to groups and node classes: their notes, and their end.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::api::recommendation::MAX_NODE_CLASSES;
use crate::api::target::Target;
use crate::index::{IndexedWorkload, MAX_GROUPS, choice};
use crate::model::pod::Pod;
use crate::model::reason::{Code, Reason};
use crate::model::time::{later_by, stored};
use crate::model::workload::WorkloadKind;
use crate::settings::Settings;

/// How long a group or a node class lasts with no Pod, which is as long as its usage is kept.
const IDLE_TIMEOUT: SignedDuration = SignedDuration::from_hours(15 * 24);

pub fn idle_since(workload: &IndexedWorkload<'_>, now: Timestamp) -> Option<Time> {
    let is_idle = workload.reference().is_derived() && workload.pods().is_empty();
    is_idle.then(|| workload.status().and_then(|status| status.idle_since.clone()).unwrap_or(stored(now)))
}

pub fn grouped_by(workload: &IndexedWorkload<'_>) -> Option<String> {
    if *workload.kind() != WorkloadKind::Group {
        return None;
    }
    let (pods, name) = (workload.pods(), &workload.reference().name);
    let names_it = |key: &&String| pods.iter().any(|own| own.pod.labels.get(*key) == Some(name));
    workload
        .group_keys()
        .iter()
        .find(names_it)
        .or(workload.status().and_then(|status| status.grouped_by.as_ref()))
        .cloned()
}

/// When the workload's Sizing is deleted, and its history and computed Recommendation with it.
pub fn expiry(workload: &IndexedWorkload<'_>, now: Timestamp) -> Option<Timestamp> {
    let since = idle_since(workload, now)?;
    // The groups of a label that is no longer used must not keep those of the new one out.
    let is_in_the_way =
        grouped_by(workload).is_some_and(|key| !workload.group_keys().contains(&key)) && workload.has_too_many_values();
    (!workload.is_kept_by_a_user()).then(|| if is_in_the_way { since.0 } else { later_by(since.0, IDLE_TIMEOUT) })
}

pub fn notes(workload: &IndexedWorkload<'_>, settings: &Settings) -> Vec<Reason> {
    let mut notes = Vec::new();
    if workload.is_first_group() && workload.has_too_many_values() {
        notes.push(Code::TooManyValues.because(format!(
            "this namespace has {MAX_GROUPS} groups, the most that snug sizes, so Pods of any other keep their own \
             sizes; set snug.dev/group-by to a label that has the same value from run to run"
        )));
    }
    if *workload.kind() != WorkloadKind::DaemonSet {
        return notes;
    }
    let whole = workload.whole();
    let classes = choice::winner(&whole.recommendations(), workload.last_target()).map(|one| &one.classes);
    match (workload.reference().class(), classes) {
        (Some(class), Some(classes)) if classes.iter().all(|(value, _)| value != class) => notes.push(
            Code::NodeClass.because("this node class has no size of its own yet, so it gets the whole DaemonSet's"),
        ),
        (None, Some(classes)) if !classes.is_empty() && settings.node_class_label.is_none() => notes.push(
            Code::NodeClass.because("the Recommendation's nodeClasses have no effect; set snug.dev/node-class-label"),
        ),
        (None, _) if workload.has_too_many_values() => notes.push(Code::TooManyValues.because(format!(
            "the DaemonSet has {MAX_NODE_CLASSES} node classes, the most that snug sizes, so any other gets the whole \
             DaemonSet's size; set snug.dev/node-class-label to a label with fewer values"
        ))),
        _ => {}
    }
    notes
}

/// Whether a group's last run, if one is known, has a container of the target's. Other runs may have the rest.
pub fn names_a_container(last_run: &Pod, target: Option<&Target>) -> bool {
    last_run.containers.is_empty()
        || target.is_some_and(|target| target.containers.keys().any(|name| last_run.container(name).is_some()))
}
