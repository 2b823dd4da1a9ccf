//! The nodes that had CPU to spare when they were last read, whose kubelets need not be asked for pressure so often.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

const QUIET_INTERVAL: SignedDuration = SignedDuration::from_mins(2);

#[derive(Default)]
pub struct QuietNodes(HashMap<String, Timestamp>);

impl QuietNodes {
    pub fn note(&mut self, node: &str, now: Timestamp) {
        self.0.insert(node.into(), now);
    }

    /// Picks the kubelets to read now, by node. Those that are `urgent` are read however quiet they were.
    pub fn due(
        &mut self,
        kubelets: &BTreeMap<String, String>,
        urgent: &HashSet<String>,
        now: Timestamp,
    ) -> BTreeMap<String, String> {
        self.0.retain(|node, read| now.duration_since(*read).abs() < QUIET_INTERVAL && !urgent.contains(node));
        let due = kubelets.iter().filter(|(node, _)| !self.0.contains_key(*node));
        due.map(|(node, address)| (node.clone(), address.clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{NOW, later};

    #[test]
    fn a_quiet_node_is_left_for_two_minutes_unless_something_on_it_is_urgent() {
        let kubelets = ["busy", "quiet", "urgent"].map(|node| (node.to_owned(), String::new())).into();
        let mut quiet = QuietNodes::default();
        ["quiet", "urgent"].into_iter().for_each(|node| quiet.note(node, NOW));
        let mut due = |age| Vec::from_iter(quiet.due(&kubelets, &["urgent".into()].into(), later(age)).into_keys());
        assert_eq!(due("1m59s"), ["busy", "urgent"]);
        assert_eq!(due("2m"), ["busy", "quiet", "urgent"]);
    }
}
