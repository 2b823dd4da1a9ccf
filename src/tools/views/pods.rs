//! A workload's Pods as they run, beside what its Sizing says of each.

use serde::Serialize;

use crate::api::sizing::{PodNote, SizingStatus};
use crate::index::IndexedWorkload;
use crate::model::reason::Code;
use crate::model::resources::Amounts;

#[derive(Serialize)]
pub struct PodRow {
    pub name: String,
    pub node: Option<String>,
    pub ready: bool,
    pub restarts: u32,
    pub requests: Amounts,
    /// A reason's name. There is none if snug has no target for the Pod, or if the Sizing's list of Pods is cut short.
    pub state: Option<String>,
    pub message: String,
}

/// Lists the Pods, starting with those that are not at the target.
pub fn rows(workload: &IndexedWorkload<'_>, status: &SizingStatus) -> Vec<PodRow> {
    let off_target = status.pods.iter().flat_map(|pods| &pods.off_target);
    let notes: Vec<&PodNote> = off_target.chain(status.boost.iter().flat_map(|boost| &boost.pods)).collect();
    let canary = status.guard.as_ref().and_then(|guard| guard.soak.as_ref()?.canary.as_ref());
    let lists_all = status.pods.as_ref().is_some_and(|pods| pods.at_target + pods.off_target.len() == pods.total);
    let each = workload.pods().into_iter().map(|own| own.pod).filter(|pod| !pod.terminating).map(|pod| {
        let (state, message) = match notes.iter().find(|note| note.name == pod.name) {
            Some(PodNote { note, next, .. }) => (Some(note.reason.clone()), sentence(&note.message, next)),
            None if canary.is_some_and(|canary| canary.uid == pod.uid) => {
                (Some(Code::Soaking.to_string()), "it has a decrease before the others".into())
            }
            None => (lists_all.then(|| Code::AtTarget.to_string()), String::new()),
        };
        let name = pod.name.clone();
        let node = pod.node.clone();
        let requests = pod.spec.footprint().requests;
        PodRow { name, node, ready: pod.ready, restarts: pod.restarts(), requests, state, message }
    });
    let mut all: Vec<_> = each.collect();
    all.sort_by_cached_key(|pod| (pod.message.is_empty(), pod.name.clone()));
    all
}

pub fn sentence(message: &str, next: &str) -> String {
    if next.is_empty() { message.into() } else { format!("{message}; {next}") }
}
