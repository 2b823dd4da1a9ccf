//! The one rule that bounds every write: count the tries for a goal, wait twice as long after each, and give up.

use jiff::{SignedDuration, Timestamp};

use crate::api::delivery::Delivery;
use crate::api::guard::Guard;
use crate::api::tries::Tries;
use crate::model::time::{doubling, later_by, stored};

/// A resize of one Pod that failed, had no effect or was undone.
pub const RESIZE: Backoff = Backoff::new(5, 60 * 60, 10);
/// An eviction, a restart of a rollout or a patch that was refused or had no effect.
pub const DISRUPTION: Backoff = Backoff::new(4, 60 * 60, 10);
/// The replacement of Pods beyond those that one target should need.
pub const REPLACEMENT: Backoff = Backoff::new(10, 60, 3);
/// A patch of a template that someone keeps changing back.
pub const TEMPLATE: Backoff = Backoff::new(5 * 60, 24 * 60 * 60, 10);
/// A move of an HPA's target that was refused or put back.
pub const SCALER: Backoff = Backoff::new(30, 30, 3);
/// Any write that is sent again as it was, including those that would store the other counts.
pub const REPEAT: Backoff = Backoff::new(2, 10 * 60, 24);
/// The recommender's writes, while the cluster does not hold them. Each has newer figures, so none is given up.
pub const PUBLICATION: Backoff = Backoff::new(10, 60 * 60, u32::MAX).beyond(2);
/// The dry run of an eviction that is blocked. It changes nothing, so it is never given up.
pub const PRECHECK: Backoff = Backoff::new(5, 2 * 60, u32::MAX);

/// A try that comes this long after the last starts a new count.
pub const COUNT_RETENTION: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Clone, Copy)]
pub struct Backoff {
    /// How many tries are expected, and so are not counted against the limit.
    expected: u32,
    first: SignedDuration,
    longest: SignedDuration,
    pub most: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NextTry {
    Now,
    At(Timestamp),
    GivenUp,
}

impl Backoff {
    const fn new(first_seconds: i64, longest_seconds: i64, most: u32) -> Self {
        let [first, longest] = [SignedDuration::from_secs(first_seconds), SignedDuration::from_secs(longest_seconds)];
        Self { expected: 0, first, longest, most }
    }

    pub const fn beyond(self, expected: u32) -> Self {
        Self { expected, ..self }
    }

    /// `subject` names what is written to, so that many subjects that fail together do not retry together.
    pub fn next_try(&self, tries: Option<&Tries>, subject: &str, now: Timestamp) -> NextTry {
        let Some(tries) = tries.filter(|tries| tries.count > self.expected) else { return NextTry::Now };
        let count = tries.count - self.expected;
        if count >= self.most {
            return NextTry::GivenUp;
        }
        let due = self.due(count, tries.at.0, subject);
        // A try that lies in the future comes from a clock that was wrong.
        if (tries.at.0..due).contains(&now) { NextTry::At(due) } else { NextTry::Now }
    }

    /// When the wait after `count` tries ends. Jitter takes up to a quarter off it, and is the same for every leader.
    pub fn due(&self, count: u32, last: Timestamp, subject: &str) -> Timestamp {
        let wait = doubling(self.first, count).min(self.longest).as_secs();
        let jitter = i64::from(crc32fast::hash(format!("{subject} {count}").as_bytes())) % (wait / 4 + 1);
        later_by(last, SignedDuration::from_secs(wait - jitter))
    }
}

impl NextTry {
    pub fn time(self) -> Option<Timestamp> {
        if let Self::At(time) = self { Some(time) } else { None }
    }
}

/// Identifies what a workload's Pods are being brought to. That changes with its target, at `snug apply`, and whenever
/// snug gives way, so that what was given up earlier never holds relief back.
pub fn goal(delivery: Option<&Delivery>, guard: Option<&Guard>) -> String {
    format!("{}@{}", delivery.map_or("", |delivery| &delivery.target), goal_since(delivery, guard).as_second())
}

pub fn goal_since(delivery: Option<&Delivery>, guard: Option<&Guard>) -> Timestamp {
    let reliefs = guard.into_iter().flat_map(|guard| {
        guard.floors.iter().map(|floor| floor.at.0).chain(guard.no_room.iter().map(|record| record.at.0))
    });
    reliefs.chain(delivery.map(|delivery| delivery.since.0)).max().unwrap_or_default()
}

/// Counts one more try.
pub fn tried(earlier: Option<&Tries>, goal: &str, at: Timestamp) -> Tries {
    let recent = earlier.filter(|earlier| earlier.goal == goal && at < later_by(earlier.at.0, COUNT_RETENTION));
    let count = recent.map_or(0, |recent| recent.count).saturating_add(1);
    Tries { goal: goal.into(), count, at: stored(at), obstacle: None }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::{NOW, later, seeded};

    proptest! {
        #![proptest_config(seeded(50))]

        #[test]
        fn each_wait_is_about_twice_the_last_until_it_gives_up(subject in "[a-z]{8}") {
            let (mut tries, mut now) = (tried(None, "", NOW), NOW);
            for whole in [5, 10, 20, 40, 80, 160, 320, 640, 1280] {
                let due = RESIZE.next_try(Some(&tries), &subject, now).time().unwrap();
                prop_assert!((whole * 3 / 4..=whole).contains(&due.duration_since(now).as_secs()));
                prop_assert_eq!(RESIZE.next_try(Some(&tries), &subject, due), NextTry::Now);
                (tries, now) = (tried(Some(&tries), "", due), due);
            }
            prop_assert_eq!(RESIZE.next_try(Some(&tries), &subject, later("9999h")), NextTry::GivenUp);
        }
    }

    #[test]
    fn subjects_that_fail_together_retry_apart() {
        let times: BTreeSet<_> = (0..20).map(|pod| RESIZE.due(7, NOW, &format!("web-{pod}"))).collect();
        assert!(times.len() > 10);
    }

    #[test]
    fn another_goal_or_a_quiet_week_starts_the_count_afresh() {
        let first = tried(None, "a", NOW);
        let counts =
            [("a", "167h"), ("b", "1s"), ("a", "168h")].map(|(goal, by)| tried(Some(&first), goal, later(by)).count);
        assert_eq!(counts, [2, 1, 1]);
    }
}
