//! Tells from kubelets' readings which containers a CPU limit holds back for long.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::limited_container::LimitedContainer;
use super::time::later_by;
use super::usage::Summary;

/// How long every reading has to show a container held back.
pub const SUSTAINED: SignedDuration = SignedDuration::from_mins(2);
const AT_LIMIT_PERCENT: u128 = 90;
const STALLED_PERCENT: f64 = 50.0;

impl LimitedContainer {
    /// Whether it uses nearly all of its limit, or mostly waits for a CPU on a node that has some to spare.
    pub fn is_held_back(&self, summary: &Summary, node_is_busy: Option<bool>) -> bool {
        let used = summary.pods.get(&self.pod_uid).and_then(|pod| pod.get(&self.name_in_spec)?.cpu);
        let stall = summary.container_stalls.get(&self.pod_uid).and_then(|pod| pod.get(&self.name_in_spec));
        used.is_some_and(|used| used >= self.limit.scaled(AT_LIMIT_PERCENT, 100))
            || (node_is_busy == Some(false) && stall.is_some_and(|&stall| stall >= STALLED_PERCENT))
    }
}

/// The containers that were held back at the last reading, each with since when it has been.
#[derive(Default)]
pub struct Streaks(BTreeMap<LimitedContainer, Timestamp>);

impl Streaks {
    /// Takes the containers that are held back now, and returns those that have been for [`SUSTAINED`].
    pub fn advance(&mut self, held_back: Vec<LimitedContainer>, now: Timestamp) -> BTreeSet<LimitedContainer> {
        let before = std::mem::take(&mut self.0);
        self.0.extend(held_back.into_iter().map(|container| {
            let since = before.get(&container).copied().unwrap_or(now);
            (container, since)
        }));
        self.0.iter().filter(|(_, since)| later_by(**since, SUSTAINED) <= now).map(|(one, _)| one.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{later, limited_container, quantity};
    use crate::model::resources::Amounts;

    #[test]
    fn a_container_is_held_back_at_its_limit_or_when_it_stalls_on_a_node_with_cpu_to_spare() {
        let cases = [
            ("90m", 0.0, None, true),
            ("89m", 0.0, Some(false), false),
            ("40m", 60.0, Some(false), true),
            ("40m", 60.0, Some(true), false),
        ];
        for (used, stall, is_busy, expected) in cases {
            let summary = Summary {
                pods: [("p".into(), [("app".into(), Amounts { cpu: Some(quantity(used)), memory: None })].into())]
                    .into(),
                container_stalls: [("p".into(), [("app".into(), stall)].into())].into(),
                ..Summary::default()
            };
            assert_eq!(
                limited_container("p", "100m").is_held_back(&summary, is_busy),
                expected,
                "{used} {stall} {is_busy:?}"
            );
        }
    }

    #[test]
    fn only_an_unbroken_streak_at_one_limit_is_sustained() {
        let mut streaks = Streaks::default();
        let readings = [
            ("0s", Some("1")),
            ("1m", None),
            ("2m", Some("1")),
            ("3m", Some("2")),
            ("4m", Some("2")),
            ("5m", Some("2")),
        ];
        let sustained = readings.map(|(at, limit)| {
            streaks.advance(limit.map(|limit| limited_container("p", limit)).into_iter().collect(), later(at)).len()
        });
        assert_eq!(sustained, [0, 0, 0, 0, 0, 1]);
    }
}
