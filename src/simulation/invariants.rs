//! What must hold at every write, and where a history comes to rest.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::chaos::HPA_TARGET;
use super::kubelet::lacks;
use super::server::{is_ready, resources};
use super::snug::{DISRUPTIONS, RESIZES};
use super::{WORKLOADS, World};
use crate::api::pod_records::{Boost, Originals, PodRecord};
use crate::api::scale_point::OriginalTargets;
use crate::api::sizing::{READY, SizingStatus};
use crate::fixtures::quantity;
use crate::model::reason::Code;
use crate::model::resources::{Field, Resource};
use crate::reconcile::lane::Lane;
use crate::reconcile::status::read_back;
use crate::settings::cluster::Rate;

/// The settings under which no change passes unasked.
const HOLDS: [(&str, &str); 3] =
    [("auto-deploy", "false"), ("disable-proactive-update", "true"), ("schedule", "not a schedule")];

/// How long a workload may stay down once the faults have ended. A refused disruption alone waits five minutes.
const RECOVERY_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);

/// What the checks remember, which outlasts snug's crashes.
#[derive(Default)]
pub struct Observed {
    /// The workloads that have not recovered from a disruption.
    pub outages: BTreeSet<String>,
    /// The Pods that have been killed, or have crashed.
    harmed: BTreeSet<String>,
    /// Since when each workload has had a Pod that is missing, down or about to be killed.
    down_since: BTreeMap<&'static str, Timestamp>,
    disruptions: Vec<Timestamp>,
    resizes: Vec<Timestamp>,
}

impl Observed {
    /// A jump of snug's clock refills its limiters, so what they allowed before it no longer counts.
    pub fn forget_rates(&mut self) {
        self.disruptions.clear();
        self.resizes.clear();
    }
}

impl World {
    /// Originals are only ever what an owner wrote, and CPU is at most the largest Recommendation, boosted once.
    pub fn check_nothing_compounds(&self, pod: &Value) {
        if !self.adversary.spares_records() || self.adversary.resizes_pods() {
            return;
        }
        assert!(resources(pod).requests.cpu <= Some(quantity("1680m")), "{} has compounded", resources(pod));
        if let Some(record) = pod["metadata"]["annotations"][Originals::KEY].as_str() {
            let original = Originals::decode(record).unwrap().containers["app"];
            let is_written = |field| self.written.iter().any(|(_, size)| size[field] == original[field]);
            assert!(Field::ALL.into_iter().all(is_written), "no owner wrote {original}");
        }
    }

    /// A workload has one ready Pod disrupted at a time.
    pub fn check_outage(&mut self, workload: &str, pod: &str) {
        self.note_recoveries();
        let is_up = self.server.get("Pod", pod).is_some_and(is_ready);
        assert!(
            !is_up || !self.adversary.spares_records() || self.observed.outages.insert(workload.into()),
            "{workload} is disrupted again before it has recovered"
        );
    }

    pub fn note_recoveries(&mut self) {
        self.observed.outages.retain(|name| {
            let ready = self.server.pods_of(name).into_iter().filter(|pod| is_ready(pod)).count();
            Some(ready as u64) < self.server.get("Deployment", name).unwrap()["spec"]["replicas"].as_u64()
        });
    }

    pub fn note_symptom(&mut self, pod: &str) {
        self.observed.harmed.insert(pod.into());
    }

    /// The Pod that a revert names has really been killed or crashed, or is really not ready.
    pub fn check_revert_had_a_symptom(&self, message: &str) {
        let name = message.split(' ').nth(1).unwrap();
        let seen_unready =
            self.snug.index.pod(&super::snug::key(name)).is_some_and(|(pod, _)| !pod.ready && pod.started.is_some());
        assert!(
            self.observed.harmed.contains(name) || seen_unready || !self.adversary.spares_records(),
            "a revert had no symptom: {message}"
        );
    }

    /// A workload that would run at its template's size is back to running in bounded time. Returns whether any is not.
    pub fn check_workloads_recover(&mut self) -> bool {
        let largest = |name: &str| {
            let written = self.written.iter().filter(|(workload, _)| *workload == name);
            written.map(|(_, size)| size.or_zero(Resource::Cpu.request())).max().unwrap()
        };
        let would_run = self.server.would_run_without_snug(largest);
        for name in WORKLOADS {
            let pods = self.server.pods_of(name);
            let is_well =
                |pod: &&Value| is_ready(pod) && !lacks(pod, Resource::Memory, self.needs[name].memory_at_peak);
            let replicas = &self.server.get("Deployment", name).unwrap()["spec"]["replicas"];
            if !would_run || (json!(pods.len()) == *replicas && pods.iter().all(is_well)) {
                self.observed.down_since.remove(name);
                continue;
            }
            let since = *self.observed.down_since.entry(name).or_insert(self.now);
            assert!(
                self.now.duration_since(since) <= RECOVERY_TIMEOUT,
                "{name} would run at its template, and is down"
            );
        }
        !self.observed.down_since.is_empty()
    }

    pub fn check_disruption(&mut self, name: &str, lane: Lane) {
        self.check_disruptions_are_bounded(name);
        if lane == Lane::Routine {
            check_rate(&mut self.observed.disruptions, DISRUPTIONS, self.now);
        }
    }

    pub fn check_resize_rate(&mut self, lane: Lane) {
        if lane == Lane::Routine {
            check_rate(&mut self.observed.resizes, RESIZES, self.now);
        }
    }

    pub fn check_at_rest(&self, name: &str) {
        let sizing = self.server.get("Sizing", &format!("deployment-{name}")).expect("it has no Sizing");
        let status: SizingStatus = serde_json::from_value(sizing["status"].clone()).unwrap();
        let latest = self.written.iter().rfind(|(workload, _)| *workload == name).unwrap().1;
        assert_eq!(status.baseline["app"], latest, "{name} has lost its baseline");
        self.check_hpa_keeps_its_original(name);

        let pods = self.server.pods_of(name);
        let is_boosted = |pod: &&Value| {
            pod["metadata"]["annotations"][Boost::KEY]
                .as_str()
                .is_some_and(|record| !Boost::decode(record).unwrap().over)
        };
        assert!(!pods.iter().any(is_boosted), "{name} has a boost left on");
        if self.server.is_short_of_quota(name) || self.server.pods_of("").into_iter().any(|pod| !is_ready(pod)) {
            return;
        }
        let deployment = self.server.get("Deployment", name).unwrap();
        assert_eq!(json!(pods.len()), deployment["spec"]["replicas"], "{name} lacks Pods");

        let ready = status.condition(READY).unwrap();
        let state: Code = ready.reason.parse().unwrap();
        let settings = &deployment["metadata"]["annotations"];
        let is_held = HOLDS.iter().any(|(key, value)| settings[format!("snug.dev/{key}")] == *value);
        let awaits_its_user = is_held && state == Code::Soaking && ready.message.contains("has passed, but");
        let awaits_a_canary = pods.is_empty() && state == Code::Soaking;
        assert!(
            !read_back::is_progress(state) || awaits_its_user || awaits_a_canary,
            "{name} is still on its way: {state}: {}",
            ready.message
        );
        if state == Code::AtTarget
            && !self.server.has("ResourceQuota")
            && status.target.is_some_and(|target| target.room.is_empty())
        {
            for pod in pods {
                assert_eq!(resources(pod), status.next_pod["app"], "{name} is said to be at its target");
            }
        }
    }

    /// An HPA has its owner's target, or snug's with a record of the owner's.
    fn check_hpa_keeps_its_original(&self, name: &str) {
        let Some(hpa) = self.server.get("HorizontalPodAutoscaler", name) else { return };
        let target = hpa["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"].as_u64().unwrap() as u32;
        let record = hpa["metadata"]["annotations"][OriginalTargets::KEY].as_str();
        let moved = record.map(|text| OriginalTargets::decode(text).unwrap().targets.remove(0));
        let (original, applied) = moved.map_or((target, target), |moved| (moved.original, moved.applied));
        assert_eq!((original, applied), (HPA_TARGET, target), "{name}'s HPA has lost its original target");
    }
}

fn check_rate(times: &mut Vec<Timestamp>, Rate { quota, window_seconds, burst }: Rate, now: Timestamp) {
    times.push(now);
    for (count, since) in times.iter().rev().enumerate() {
        let earned = now.duration_since(*since).as_secs() as u32 * quota / window_seconds;
        assert!((count as u32) < burst + earned, "a limiter is exceeded");
    }
}

/// Every label value that the applier has counted under is in its metric's row of the docs, which a release locks.
pub fn check_label_values_are_documented(metrics: &str) {
    let docs = include_str!("../../docs/reference/observe.md");
    for (name, labels) in metrics.lines().filter_map(|line| line.split_once("_total{")) {
        let row = docs.lines().find(|row| row.starts_with(&format!("| `{name}_total`"))).expect(name);
        for value in labels.split('"').skip(1).step_by(2) {
            assert!(row.contains(&format!("`{value}`")), "docs/reference/observe.md lacks {value} for {name}");
        }
    }
}
