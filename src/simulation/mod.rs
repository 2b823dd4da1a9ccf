//! Seeded histories of a small cluster under faults, run by snug's own admission, worker and executor.
//!
//! - `server`: objects with versions, validation, and watches that lag.
//! - `controllers` and `kubelet`: a Deployment controller, and a node whose Pods have hidden needs.
//! - `snug` and `backend`: one snug process, whose every write can be the last before a crash.
//! - `chaos`: what users and faults do.
//! - `adversary`: something that refuses, ignores or undoes snug's writes, once the history is at rest.
//! - `invariants`: what is checked at each write, and once the faults have ended and the history is at rest.

mod adversary;
mod backend;
mod chaos;
mod controllers;
mod invariants;
mod kubelet;
mod server;
mod snug;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::{SignedDuration, Timestamp};

use self::adversary::Adversary;
use self::invariants::Observed;
use self::kubelet::{KUBELET_DELAY, Needs};
use self::server::Server;
use self::snug::Snug;
use crate::fixtures::NOW;
use crate::model::resources::Resources;

const WORKLOADS: [&str; 2] = ["api", "web"];
const STEPS: usize = 250;

struct World {
    random: fastrand::Rng,
    now: Timestamp,
    server: Server,
    snug: Snug,
    /// How far snug's clock is from the cluster's.
    skew: SignedDuration,
    observed: Observed,
    /// Whether writes can be refused, resizes get stuck and snug crash.
    has_faults: bool,
    adversary: Adversary,
    /// A workload whose every reconcile panics.
    buggy_workload: Option<&'static str>,
    /// Every size that an owner has ever written in a template, the latest of each workload last.
    written: Vec<(&'static str, Resources)>,
    needs: BTreeMap<&'static str, Needs>,
    story: Vec<String>,
}

fn workload_of(pod: &str) -> &str {
    pod.split('-').next().unwrap()
}

impl World {
    fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            now: NOW,
            server: Server::default(),
            snug: Snug::new(NOW),
            skew: SignedDuration::ZERO,
            observed: Observed::default(),
            has_faults: true,
            adversary: Adversary::default(),
            buggy_workload: None,
            written: Vec::new(),
            needs: BTreeMap::new(),
            story: Vec::new(),
        }
    }

    fn log(&mut self, what: impl std::fmt::Display) {
        self.story.push(format!("{:>7} {what}", self.now.duration_since(NOW).as_secs()));
    }

    fn is_unlucky(&mut self, percent: u8) -> bool {
        self.has_faults && self.random.u8(0..100) < percent
    }

    fn run(&mut self) {
        self.set_up();
        (0..STEPS).for_each(|_| self.take_any_step());
        self.log("the faults end");
        self.has_faults = false;
        if !std::mem::take(&mut self.skew).is_zero() {
            self.observed.forget_rates();
            self.restart();
        }
        self.come_to_rest();
        WORKLOADS.into_iter().for_each(|name| self.check_at_rest(name));

        // A reconcile that nothing asked for finds nothing to write, so no change and no timer was missed.
        let before = self.server.dump();
        self.restart();
        self.work_until_idle();
        let mut written = json_patch::diff(&self.server.dump(), &before);
        // A quota's headroom moves with every Pod, and so wakes no workload.
        written.0.retain(|change| !(self.server.has("ResourceQuota") && change.path().as_str().starts_with("/Sizing")));
        assert!(written.is_empty(), "a restart found something to write, which this would undo: {written}");

        self.face_an_adversary();
    }

    /// Follows snug's own timers, until it has none or two months pass with no write.
    fn come_to_rest(&mut self) {
        let mut quiet_since = self.now;
        for _ in 0..600 {
            let version = self.server.version;
            self.work_until_idle();
            quiet_since = if self.server.version == version { quiet_since } else { self.now };
            let quiet = self.now.duration_since(quiet_since);
            let is_recovering = self.check_workloads_recover();
            match self.snug.next_timer() {
                due if is_recovering || (self.has_a_pod_in_trouble() && quiet <= KUBELET_DELAY) => {
                    let soon = self.now + KUBELET_DELAY;
                    self.now = due.map_or(soon, |due| due.clamp(self.now + SignedDuration::from_secs(1), soon));
                }
                Some(due) if quiet < SignedDuration::from_hours(60 * 24) => {
                    self.now = due.max(self.now + quiet.max(SignedDuration::from_secs(1)))
                }
                _ => return,
            }
        }
        panic!("it never goes quiet")
    }

    fn work_until_idle(&mut self) {
        for _ in 0..300 {
            let version = self.server.version;
            self.catch_up(usize::MAX);
            let has_worked = self.reconcile_next();
            WORKLOADS.into_iter().for_each(|name| self.control(name));
            self.server.names("Pod").iter().for_each(|pod| self.run_pod(pod));
            if !has_worked && self.server.version == version {
                return;
            }
        }
        panic!("it writes in a loop")
    }
}

#[test]
fn a_panic_in_one_reconcile_costs_only_that_workload() {
    let mut world = World { has_faults: false, buggy_workload: Some("api"), ..World::new(0) };
    world.set_up();
    world.work_until_idle();
    assert_eq!(world.server.names("Sizing"), ["deployment-web"]);
    assert!(!world.server.pods_of("api").is_empty());
    world.buggy_workload = None;
    world.come_to_rest();
    world.check_at_rest("api");
}

/// `SEEDS` is a range, as `make simulate` gives it, or one seed whose story is wanted.
#[test]
fn every_history_keeps_the_invariants_and_comes_to_rest() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..60".into());
    let (first, end) = seeds.split_once("..").map_or((&*seeds, None), |(first, end)| (first, end.parse().ok()));
    let first: u64 = first.parse().unwrap();
    let fails = |seed: &u64| {
        let mut world = World::new(*seed);
        let has_failed = catch_unwind(AssertUnwindSafe(|| world.run())).is_err();
        if has_failed {
            println!("{}\nThat was SEEDS={seed}", if end.is_none() { world.story.join("\n") } else { String::new() });
        }
        has_failed
    };
    let share = |offset| (first + offset..end.unwrap_or(first + 1)).step_by(2).filter(fails).collect::<Vec<_>>();
    let failed = std::thread::scope(|threads| {
        [0, 1].map(|offset| threads.spawn(move || share(offset))).map(|half| half.join().unwrap())
    });
    assert_eq!(failed.concat(), [0_u64; 0]);
    invariants::check_label_values_are_documented(&backend::METRICS.render());
}
