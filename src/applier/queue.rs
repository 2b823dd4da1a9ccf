//! Which workload or Pod to reconcile next. Each is queued once, and is never in two reconciles at a time.
//!
//! Each lane has workers of its own, and slows down while a more pressing lane is at work. Within a lane namespaces take
//! turns, and none has all the workers.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::Hash;
use std::time::Duration;

use strum::VariantArray;
use tokio::time::{Instant, sleep_until};

use crate::index::ObjectKey;
use crate::model::workload::WorkloadId;
use crate::reconcile::lane::Lane;

const LANES: usize = Lane::VARIANTS.len();
const URGENT_WORKERS: usize = 24;
const WORKERS: usize = 8;
/// A busy API server shares its time among the calls in flight, so a lane keeps few there while another needs it more.
const WORKERS_WHILE_YIELDING: usize = 2;
const WORKERS_PER_NAMESPACE: usize = 5;
const FIRST_RETRY_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_RETRY_INTERVAL: Duration = Duration::from_secs(60);

pub enum Finished {
    Done { again_in: Option<Duration> },
    Failed,
}

pub struct Started<K> {
    pub id: K,
    pub lane: Lane,
    pub waited: Duration,
}

pub trait Subject: Clone + Ord + Hash {
    fn namespace(&self) -> &String;
}

impl Subject for WorkloadId {
    fn namespace(&self) -> &String {
        &self.namespace
    }
}

impl Subject for ObjectKey {
    fn namespace(&self) -> &String {
        &self.namespace
    }
}

pub struct Queue<K> {
    /// For each lane, the namespaces with something waiting, in the order of their turns.
    turns: [VecDeque<String>; LANES],
    waiting: [HashMap<String, VecDeque<K>>; LANES],
    /// The lane of each that waits, and since when it has waited there.
    lane_of: HashMap<K, (Lane, Instant)>,
    depths: [usize; LANES],
    running: Vec<(K, Lane)>,
    /// The running subjects that have yet to pass their namespace's turn on.
    planning: BTreeSet<K>,
    /// The urgent subjects that have gone ahead of relief in a serial namespace. Each gives its next turn to that
    /// relief, or one Pod that keeps crashing would hold up its whole namespace.
    overtakers: BTreeSet<K>,
    timers: BTreeSet<(Instant, K)>,
    timer_of: HashMap<K, Instant>,
    last_retry: HashMap<K, Duration>,
    /// Until when each of a few large subjects takes no routine work.
    resting: HashMap<K, Instant>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self {
            turns: Default::default(),
            waiting: Default::default(),
            lane_of: HashMap::new(),
            depths: [0; LANES],
            running: Vec::new(),
            planning: BTreeSet::new(),
            overtakers: BTreeSet::new(),
            timers: BTreeSet::new(),
            timer_of: HashMap::new(),
            last_retry: HashMap::new(),
            resting: HashMap::new(),
        }
    }
}

impl<K: Subject> Queue<K> {
    /// Queues a subject, or moves one that is waiting already over to a more pressing lane.
    pub fn add(&mut self, id: K, lane: Lane) {
        if let (Lane::Routine, Some(&until)) = (lane, self.resting.get(&id))
            && Instant::now() < until
        {
            return self.set_timer(id, until);
        }
        match self.lane_of.get(&id) {
            Some(&(earlier, _)) if earlier <= lane => return,
            Some(&(earlier, _)) => _ = self.take(earlier, &id),
            None => {}
        }
        let waiting = self.waiting[lane as usize].entry(id.namespace().clone()).or_default();
        if waiting.is_empty() {
            self.turns[lane as usize].push_back(id.namespace().clone());
        }
        waiting.push_back(id.clone());
        self.depths[lane as usize] += 1;
        self.lane_of.insert(id, (lane, Instant::now()));
    }

    /// Starts the next that has a worker free. A namespace that `is_serial` plans one reconcile at a time, and takes
    /// the next from its most pressing lane.
    pub fn start(&mut self, is_serial: impl Fn(&str) -> bool) -> Option<Started<K>> {
        let (id, lane) = Lane::VARIANTS.iter().find_map(|&lane| Some((self.next_in(lane, &is_serial)?, lane)))?;
        let mut relief = self.waiting[Lane::Relief as usize].get(id.namespace()).into_iter().flatten();
        let (id, lane) = match relief.find(|other| !self.is_running(other)) {
            Some(relief) if lane == Lane::Urgent && is_serial(id.namespace()) => {
                let is_first_turn = self.overtakers.insert(id.clone());
                if is_first_turn { (id, lane) } else { (relief.clone(), Lane::Relief) }
            }
            _ => (id, lane),
        };
        self.take(lane, &id);
        let (_, since) = self.lane_of.remove(&id)?;
        self.cancel_timer(&id);
        self.running.push((id.clone(), lane));
        self.planning.insert(id.clone());
        Some(Started { id, lane, waited: since.elapsed() })
    }

    /// Lets the next of a serial namespace start while this subject's reconcile goes on.
    pub fn pass_turn(&mut self, id: &K) {
        self.planning.remove(id);
    }

    fn is_running(&self, id: &K) -> bool {
        self.running.iter().any(|(other, _)| other == id)
    }

    pub fn depth(&self, lane: Lane) -> usize {
        self.depths[lane as usize]
    }

    fn next_in(&self, lane: Lane, is_serial: impl Fn(&str) -> bool) -> Option<K> {
        let in_lane = || self.running.iter().filter(|(_, other)| *other == lane).map(|(id, _)| id);
        let workers = match lane {
            Lane::Urgent => URGENT_WORKERS,
            _ if self.running.iter().any(|(_, other)| *other < lane) => WORKERS_WHILE_YIELDING,
            _ => WORKERS,
        };
        if in_lane().count() >= workers {
            return None;
        }
        let has_a_worker = |namespace: &&String| {
            let is_busy = self.planning.iter().any(|id| id.namespace() == *namespace);
            let is_claimed = self.waiting.iter().take(lane as usize).any(|pressing| pressing.contains_key(*namespace));
            !((is_busy || is_claimed) && is_serial(namespace))
                && in_lane().filter(|id| id.namespace() == *namespace).count() < WORKERS_PER_NAMESPACE
        };
        let namespaces = self.turns[lane as usize].iter().filter(has_a_worker);
        let mut waiting = namespaces.filter_map(|namespace| self.waiting[lane as usize].get(namespace)).flatten();
        waiting.find(|id| !self.is_running(id)).cloned()
    }

    /// Takes a subject out of a lane, and sends its namespace to the back.
    fn take(&mut self, lane: Lane, id: &K) -> Option<K> {
        let namespace = id.namespace();
        let (turns, all) = (&mut self.turns[lane as usize], &mut self.waiting[lane as usize]);
        let waiting = all.get_mut(namespace)?;
        let id = waiting.remove(waiting.iter().position(|other| other == id)?);
        self.depths[lane as usize] -= 1;
        if lane == Lane::Relief {
            self.overtakers.retain(|other| other.namespace() != namespace);
        }
        let turn = turns.remove(turns.iter().position(|other| other == namespace)?)?;
        if waiting.is_empty() {
            all.remove(namespace);
        } else {
            turns.push_back(turn);
        }
        id
    }

    pub fn finish(&mut self, id: K, finished: Finished) {
        self.running.retain(|(other, _)| *other != id);
        self.pass_turn(&id);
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
            self.set_timer(id, due);
        }
    }

    /// Puts off a subject's routine work for a while, any that waits already included. Relief is not put off.
    pub fn rest(&mut self, id: &K, length: Duration) {
        let now = Instant::now();
        self.resting.retain(|_, until| now < *until);
        self.resting.insert(id.clone(), now + length);
        if self.take(Lane::Routine, id).is_some() {
            self.lane_of.remove(id);
            self.add(id.clone(), Lane::Routine);
        }
    }

    /// Keeps the earlier of this timer and any that the subject has.
    fn set_timer(&mut self, id: K, due: Instant) {
        let due = self.timer_of.get(&id).map_or(due, |earlier| due.min(*earlier));
        self.cancel_timer(&id);
        self.timers.insert((due, id.clone()));
        self.timer_of.insert(id, due);
    }

    /// Waits for the first timer, and returns its subject.
    pub async fn next_due(&mut self) -> K {
        let Some((due, id)) = self.timers.first().cloned() else { return std::future::pending().await };
        sleep_until(due).await;
        self.cancel_timer(&id);
        id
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

    const DONE: Finished = Finished::Done { again_in: None };

    fn key(text: &str) -> ObjectKey {
        ObjectKey { namespace: text[..1].into(), name: text.into() }
    }

    /// Queues routine work. The first letter of each name is its namespace.
    fn queue_of(names: &str) -> Queue<ObjectKey> {
        let mut queue = Queue::default();
        names.split(' ').for_each(|name| queue.add(key(name), Lane::Routine));
        queue
    }

    fn start_all(queue: &mut Queue<ObjectKey>) -> String {
        std::iter::from_fn(|| queue.start(|namespace| namespace == "q"))
            .map(|started| started.id.name)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn a_workload_that_changes_during_its_reconcile_runs_once_more_afterwards() {
        let mut queue = queue_of("a1");
        assert_eq!(start_all(&mut queue), "a1");
        [Lane::Routine, Lane::Relief].into_iter().for_each(|lane| queue.add(key("a1"), lane));
        assert_eq!(start_all(&mut queue), "");
        for expected in ["a1", ""] {
            queue.finish(key("a1"), DONE);
            assert_eq!(start_all(&mut queue), expected);
        }
    }

    #[test]
    fn namespaces_take_turns_and_none_has_every_worker() {
        assert_eq!(start_all(&mut queue_of("a1 a2 a3 a4 a5 a6 a7 a8 b1 b2")), "a1 b1 a2 b2 a3 a4 a5");
        assert_eq!(start_all(&mut queue_of("q1 q2 a1")), "q1 a1");
    }

    #[test]
    fn under_a_quota_the_next_starts_once_the_turn_is_passed_and_before_the_pods_are_written() {
        let mut queue = queue_of("q1");
        assert_eq!(start_all(&mut queue), "q1");
        queue.add(key("q1"), Lane::Relief);
        ["q2", "q3"].into_iter().for_each(|name| queue.add(key(name), Lane::Urgent));
        assert_eq!(start_all(&mut queue), "");
        for (passed, expected) in [("q1", "q2"), ("q2", "q3"), ("q3", "")] {
            queue.pass_turn(&key(passed));
            assert_eq!(start_all(&mut queue), expected);
        }
    }

    #[test]
    fn relief_starts_at_once_past_a_backlog_that_has_every_routine_worker() {
        let mut queue = queue_of("a1 b1 c1 d1 e1 f1 g1 h1 i1 i2");
        assert_eq!(start_all(&mut queue), "a1 b1 c1 d1 e1 f1 g1 h1");
        queue.add(key("i2"), Lane::Relief);
        assert_eq!(start_all(&mut queue), "i2");
    }

    #[test]
    fn routine_work_slows_down_until_relief_is_done() {
        let mut queue = queue_of("a1 b1 c1 d1");
        queue.add(key("e1"), Lane::Relief);
        assert_eq!(start_all(&mut queue), "e1 a1 b1");
        queue.finish(key("e1"), DONE);
        assert_eq!(start_all(&mut queue), "c1 d1");
    }

    #[test]
    fn a_failing_pod_goes_ahead_of_other_relief_and_is_never_moved_back() {
        let mut queue = Queue::default();
        ["q1", "q2", "a1", "b1", "c1"].into_iter().for_each(|name| queue.add(key(name), Lane::Relief));
        [Lane::Urgent, Lane::Relief].into_iter().for_each(|lane| queue.add(key("q2"), lane));
        assert_eq!(start_all(&mut queue), "q2 a1 b1");
    }

    #[test]
    fn a_workload_that_stays_urgent_takes_turns_with_its_neighbours_relief_under_a_quota() {
        let mut queue = Queue::default();
        ["q1", "q2"].into_iter().for_each(|name| queue.add(key(name), Lane::Relief));
        let order = [(); 6].map(|()| {
            queue.add(key("q0"), Lane::Urgent);
            let started = start_all(&mut queue);
            queue.finish(key(&started), DONE);
            started
        });
        assert_eq!(order, ["q0", "q1", "q0", "q2", "q0", "q0"]);
    }

    #[test]
    fn under_a_quota_neither_routine_work_nor_others_relief_keeps_a_failing_pod_waiting() {
        let mut queue = Queue::default();
        "a1 b1 c1 d1 e1 f1 g1 h1 i1 q1 q2".split(' ').for_each(|name| queue.add(key(name), Lane::Relief));
        queue.add(key("q3"), Lane::Routine);
        assert_eq!(start_all(&mut queue), "a1 b1 c1 d1 e1 f1 g1 h1");
        for expected in ["q0", "q1", "q0"] {
            queue.add(key("q0"), Lane::Urgent);
            assert_eq!(start_all(&mut queue), expected);
            queue.finish(key(expected), DONE);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_rest_gathers_routine_work_into_one_reconcile_and_does_not_hold_up_relief() {
        let (mut queue, began) = (queue_of("a1 b1"), Instant::now());
        [key("a1"), key("b1")].iter().for_each(|id| queue.rest(id, Duration::from_secs(2)));
        queue.add(key("a1"), Lane::Routine);
        queue.add(key("b1"), Lane::Relief);
        assert_eq!(start_all(&mut queue), "b1");
        let due = queue.next_due().await;
        queue.add(due, Lane::Routine);
        assert_eq!((start_all(&mut queue), began.elapsed().as_secs(), queue.timers.len()), ("a1".into(), 2, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn failures_back_off_to_a_minute() {
        let mut queue = Queue::default();
        let mut waits = Vec::new();
        for _ in 0..10 {
            let failed = Instant::now();
            queue.finish(key("a1"), Finished::Failed);
            assert_eq!(queue.next_due().await, key("a1"));
            waits.push(failed.elapsed().as_millis());
        }
        assert_eq!(waits, [250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000, 60_000, 60_000]);
    }

    #[tokio::test(start_paused = true)]
    async fn each_lane_counts_what_waits_in_it_and_for_how_long() {
        let mut queue = queue_of("a1 a2 b1");
        tokio::time::advance(Duration::from_secs(5)).await;
        queue.add(key("b1"), Lane::Relief);
        assert_eq!([Lane::Routine, Lane::Relief].map(|lane| queue.depth(lane)), [2, 1]);
        let waits: Vec<u64> = std::iter::from_fn(|| queue.start(|_| false)).map(|one| one.waited.as_secs()).collect();
        assert_eq!((waits, queue.depth(Lane::Routine)), (vec![0, 5, 5], 0));
    }
}
