//! Which workload or Pod to reconcile next. Each is queued once, and is never in two reconciles at a time.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const FIRST_RETRY_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_RETRY_INTERVAL: Duration = Duration::from_secs(60);

pub enum Finished {
    Done { again_in: Option<Duration> },
    Failed,
}

pub struct Queue<K> {
    waiting: VecDeque<K>,
    is_waiting: HashSet<K>,
    running: Vec<K>,
    timers: BTreeSet<(Instant, K)>,
    timer_of: HashMap<K, Instant>,
    last_retry: HashMap<K, Duration>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self {
            waiting: VecDeque::new(),
            is_waiting: HashSet::new(),
            running: Vec::new(),
            timers: BTreeSet::new(),
            timer_of: HashMap::new(),
            last_retry: HashMap::new(),
        }
    }
}

impl<K: Clone + Ord + Hash> Queue<K> {
    pub fn add(&mut self, ids: impl IntoIterator<Item = K>) {
        self.waiting.extend(ids.into_iter().filter(|id| self.is_waiting.insert(id.clone())));
    }

    /// Starts the first in the queue that clashes with none that is running.
    pub fn start(&mut self, clash: impl Fn(&K, &K) -> bool) -> Option<K> {
        let place =
            self.waiting.iter().position(|id| self.running.iter().all(|other| other != id && !clash(other, id)))?;
        let id = self.waiting.remove(place)?;
        self.is_waiting.remove(&id);
        self.cancel_timer(&id);
        self.running.push(id.clone());
        Some(id)
    }

    pub fn finish(&mut self, id: K, finished: Finished) {
        self.running.retain(|other| *other != id);
        let last_retry = self.last_retry.remove(&id);
        let wait = match finished {
            Finished::Done { again_in } => again_in,
            Finished::Failed => {
                let retry = last_retry.map_or(FIRST_RETRY_INTERVAL, |last| LONGEST_RETRY_INTERVAL.min(last * 2));
                self.last_retry.insert(id.clone(), retry);
                Some(retry)
            }
        };
        if let Some(due) = wait.and_then(|wait| Instant::now().checked_add(wait)) {
            self.timers.insert((due, id.clone()));
            self.timer_of.insert(id, due);
        }
    }

    /// Waits for the first timer, and queues its subject.
    pub async fn next_due(&mut self) {
        let Some((due, id)) = self.timers.first().cloned() else { return std::future::pending().await };
        sleep_until(due).await;
        self.cancel_timer(&id);
        self.add([id]);
    }

    fn cancel_timer(&mut self, id: &K) {
        if let Some(due) = self.timer_of.remove(id) {
            self.timers.remove(&(due, id.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::deployment_id;

    const DONE: Finished = Finished::Done { again_in: None };

    #[test]
    fn a_workload_that_changes_during_its_reconcile_runs_once_more_afterwards() {
        let (mut queue, web) = (Queue::default(), deployment_id("web"));
        queue.add([web.clone()]);
        assert_eq!(queue.start(|_, _| false), Some(web.clone()));
        queue.add([web.clone(), web.clone()]);
        assert_eq!(queue.start(|_, _| false), None);
        queue.finish(web.clone(), DONE);
        assert_eq!(queue.start(|_, _| false), Some(web.clone()));
        queue.finish(web, DONE);
        assert_eq!(queue.start(|_, _| false), None);
    }

    #[test]
    fn two_that_clash_take_turns() {
        let mut queue = Queue::default();
        queue.add([deployment_id("a"), deployment_id("b")]);
        assert_eq!(queue.start(|_, _| true), Some(deployment_id("a")));
        assert_eq!(queue.start(|_, _| true), None);
        assert_eq!(queue.start(|_, _| false), Some(deployment_id("b")));
    }

    #[tokio::test(start_paused = true)]
    async fn failures_back_off_to_a_minute() {
        let (mut queue, web) = (Queue::default(), deployment_id("web"));
        let mut waits = Vec::new();
        for _ in 0..10 {
            let failed = Instant::now();
            queue.finish(web.clone(), Finished::Failed);
            queue.next_due().await;
            assert_eq!(queue.start(|_, _| false), Some(web.clone()));
            waits.push(failed.elapsed().as_millis());
        }
        assert_eq!(waits, [250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000, 60_000, 60_000]);
    }
}
