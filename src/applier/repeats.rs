//! Notices a write that is sent again as it was, because it was refused, had no effect or was undone.
//!
//! Resizes, disruptions and moves of a scaler are counted in the cluster. The writes that store those counts cannot be,
//! so this is kept in memory, and bounds every write whatever becomes of the records.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::{SignedDuration, Timestamp};

use crate::api::tries::Tries;
use crate::model::time::later_by;
use crate::reconcile::backoff::{self, Backoff, COUNT_RETENTION, NextTry, REPEAT};

/// How long a write that was sent once is remembered, which outlasts an undoing by a daily job.
const RETENTION: SignedDuration = SignedDuration::from_hours(48);
const SWEEP_INTERVAL: SignedDuration = SignedDuration::from_hours(1);

/// One write, as far as it takes to know it again.
pub struct Intent {
    /// What is written, in words. Only the last write of each is remembered.
    pub subject: String,
    pub contents: u64,
    /// How many such writes it can take in the ordinary course.
    pub expected: u32,
}

#[derive(Default)]
pub struct Repeats {
    tries: HashMap<u64, Tries>,
    /// A hash of the last status that was sent for each workload's UID, and when.
    statuses: HashMap<u64, (u64, Timestamp)>,
    next_sweep: Timestamp,
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Intent {
    pub fn new(subject: String, contents: impl Hash) -> Self {
        Self { subject, contents: hash(contents), expected: 0 }
    }

    fn backoff(&self) -> Backoff {
        REPEAT.beyond(self.expected)
    }
}

impl Repeats {
    pub fn next_try(&self, namespace: &str, intent: &Intent, now: Timestamp) -> NextTry {
        intent.backoff().next_try(self.earlier(namespace, intent), &intent.subject, now)
    }

    /// Returns the time of the last write of this subject, whatever it held, if the same again would be held back now.
    pub fn backing_off_since(&self, namespace: &str, intent: &Intent, now: Timestamp) -> Option<Timestamp> {
        let last = self.tries.get(&hash((namespace, &intent.subject)))?;
        (intent.backoff().next_try(Some(last), &intent.subject, now) != NextTry::Now).then_some(last.at.0)
    }

    pub fn earlier(&self, namespace: &str, intent: &Intent) -> Option<&Tries> {
        self.tries.get(&hash((namespace, &intent.subject))).filter(|tries| tries.goal == intent.contents.to_string())
    }

    /// Counts a try, and returns how many there have been beyond those that are expected.
    pub fn count(&mut self, namespace: &str, intent: &Intent, obstacle: Option<String>, now: Timestamp) -> u32 {
        self.sweep(now);
        let tries = backoff::tried(self.earlier(namespace, intent), &intent.contents.to_string(), now);
        let count = tries.count.saturating_sub(intent.expected);
        self.tries.insert(hash((namespace, &intent.subject)), Tries { obstacle, ..tries });
        count
    }

    pub fn forget(&mut self, namespace: &str, subject: &String) {
        self.tries.remove(&hash((namespace, subject)));
    }

    /// Whether a workload's Sizing has another status than the one that was last sent.
    pub fn is_status_lost(&self, workload_uid: &str, stored: u64) -> bool {
        self.statuses.get(&hash(workload_uid)).is_some_and(|&(sent, _)| sent != stored)
    }

    pub fn note_status(&mut self, workload_uid: &str, sent: u64, now: Timestamp) {
        self.sweep(now);
        self.statuses.insert(hash(workload_uid), (sent, now));
    }

    fn sweep(&mut self, now: Timestamp) {
        if self.next_sweep <= now {
            self.next_sweep = later_by(now, SWEEP_INTERVAL);
            // What is given up stays so. There are too few of those to matter.
            self.tries.retain(|_, tries| {
                let retention = if tries.count > 1 { COUNT_RETENTION } else { RETENTION };
                tries.count >= REPEAT.most || now < later_by(tries.at.0, retention)
            });
            self.statuses.retain(|_, (_, at)| now < later_by(*at, RETENTION));
        }
    }
}
