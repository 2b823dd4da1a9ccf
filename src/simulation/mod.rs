//! Seeded histories of a small cluster under faults, decided by the real `decide`.
//!
//! - `server`: objects with versions, validation, and watches that lag.
//! - `controllers`: a Deployment controller and a kubelet.
//! - `snug`: the webhook and the applier, whose every write can be the last before a crash.
//! - `chaos`: what users and faults do.
//!
//! Each checks what it sees as it goes. This file then ends the faults, and checks where the history comes to rest.

mod chaos;
mod controllers;
mod server;
mod snug;

use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use self::server::Server;
use self::snug::Snug;
use crate::api::pod_records::{Boost, PodRecord};
use crate::api::sizing::{READY, SizingStatus};
use crate::fixtures::NOW;
use crate::model::reason::Code;
use crate::model::resources::Resources;
use crate::reconcile::status::read_back;

const WORKLOADS: [&str; 2] = ["api", "web"];
/// The settings under which no change passes unasked.
const HOLDS: [(&str, &str); 3] =
    [("auto-deploy", "false"), ("disable-proactive-update", "true"), ("schedule", "not a schedule")];
const STEPS: usize = 250;

struct World {
    random: fastrand::Rng,
    now: Timestamp,
    server: Server,
    snug: Snug,
    /// Whether writes can be refused, resizes get stuck and snug crash.
    has_faults: bool,
    /// Every size that an owner has ever written in a template, the latest of each workload last.
    written: Vec<(&'static str, Resources)>,
    story: Vec<String>,
}

impl World {
    fn tell(&mut self, what: impl std::fmt::Display) {
        self.story.push(format!("{:>7} {what}", self.now.duration_since(NOW).as_secs()));
    }

    fn is_unlucky(&mut self, percent: u8) -> bool {
        self.has_faults && self.random.u8(0..100) < percent
    }

    fn run(&mut self) {
        self.set_up();
        (0..STEPS).for_each(|_| self.take_any_step());
        self.tell("the faults end");
        self.has_faults = false;
        if !std::mem::take(&mut self.snug.skew).is_zero() {
            self.snug.spent = Default::default();
            self.restart();
        }
        self.come_to_rest();
        WORKLOADS.into_iter().for_each(|name| self.check_outcome(name));

        // A look that nothing asked for finds nothing, so no change and no timer was missed.
        let before = self.server.dump();
        self.restart();
        self.work_until_idle();
        let mut written = json_patch::diff(&self.server.dump(), &before);
        // A quota's headroom moves with every Pod, and so wakes no workload.
        written.0.retain(|change| !(self.server.has("ResourceQuota") && change.path().as_str().starts_with("/Sizing")));
        assert!(written.is_empty(), "a restart found something to write, which this would undo: {written}");
    }

    /// Follows snug's own timers, until it has none or two months pass with no write.
    fn come_to_rest(&mut self) {
        let mut quiet_since = self.now;
        for _ in 0..400 {
            let version = self.server.version;
            self.work_until_idle();
            quiet_since = if self.server.version == version { quiet_since } else { self.now };
            let quiet = self.now.duration_since(quiet_since);
            match self.snug.next_timer() {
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
            let has_worked = self.take_a_pass();
            WORKLOADS.into_iter().for_each(|name| self.control(name));
            self.server.names("Pod").iter().for_each(|pod| self.run_pod(pod));
            if !has_worked && self.server.version == version {
                return;
            }
        }
        panic!("it writes in a loop")
    }

    fn check_outcome(&self, name: &str) {
        let sizing = self.server.get("Sizing", &format!("deployment-{name}")).expect("it has no Sizing");
        let status: SizingStatus = serde_json::from_value(sizing["status"].clone()).unwrap();
        let latest = self.written.iter().rfind(|(of, _)| *of == name).unwrap().1;
        assert_eq!(status.baseline["app"], latest, "{name} has lost its baseline");

        let pods = self.server.pods_of(name);
        let is_boosted = |pod: &&Value| {
            pod["metadata"]["annotations"][Boost::KEY]
                .as_str()
                .is_some_and(|record| !Boost::decode(record).unwrap().over)
        };
        assert!(!pods.iter().any(is_boosted), "{name} has a boost left on");
        let ready = status.condition(READY).unwrap();
        let state: Code = ready.reason.parse().unwrap();
        if self.server.is_short_of_quota(name) {
            return;
        }
        assert_eq!(
            json!(pods.len()),
            self.server.get("Deployment", name).unwrap()["spec"]["replicas"],
            "{name} lacks Pods"
        );
        let settings = &self.server.get("Deployment", name).unwrap()["metadata"]["annotations"];
        let is_held = HOLDS.iter().any(|(key, value)| settings[format!("snug.dev/{key}")] == *value);
        let awaits_its_user = is_held && state == Code::Soaking && ready.message.contains("has passed, but");
        assert!(
            !read_back::is_progress(state) || awaits_its_user,
            "{name} is still on its way: {}: {}",
            ready.reason,
            ready.message
        );
        for pod in pods.iter().filter(|_| state == Code::AtTarget && !self.server.has("ResourceQuota")) {
            assert_eq!(server::resources(pod), status.next_pod["app"], "{name} is said to be at its target");
        }
    }
}

/// `SEEDS` is a range, as `make simulate` gives it, or one seed whose story is wanted.
#[test]
fn every_history_keeps_the_invariants_and_comes_to_rest() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..60".into());
    let (first, end) = seeds.split_once("..").map_or((&*seeds, None), |(first, end)| (first, end.parse().ok()));
    let first: u64 = first.parse().unwrap();
    let fails = |seed: &u64| {
        let (random, server, snug) = (fastrand::Rng::with_seed(*seed), Server::default(), Snug::new(NOW));
        let mut world =
            World { random, now: NOW, server, snug, has_faults: true, written: Vec::new(), story: Vec::new() };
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
}
