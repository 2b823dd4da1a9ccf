//! Counts a group's runs. A run counts once it has ended, since its peak may come last.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::container::History;

/// The runs that have been measured and are not known to have ended, by the names of their Pods.
#[derive(Debug, Default)]
pub struct OpenRuns(HashMap<Arc<str>, OpenRun>);

#[derive(Debug, Default)]
struct OpenRun {
    last_sample: Timestamp,
    containers: BTreeSet<Arc<str>>,
}

impl OpenRuns {
    pub fn note(&mut self, pod: &Arc<str>, container: &Arc<str>, at: Timestamp) {
        let run = self.0.entry(pod.clone()).or_default();
        run.last_sample = at;
        run.containers.insert(container.clone());
    }

    /// Counts the runs that have ended, going by each one's name and last sample. Returns whether there were any.
    pub fn end(&mut self, history: &mut History, has_ended: impl Fn(&str, Timestamp) -> bool) -> bool {
        let ended: Vec<_> = self.0.extract_if(|pod, run| has_ended(pod, run.last_sample)).collect();
        for container in ended.iter().flat_map(|(_, run)| &run.containers) {
            if let Some(history) = history.get_mut(container.as_ref()) {
                history.runs = history.runs.saturating_add(1);
            }
        }
        !ended.is_empty()
    }
}
