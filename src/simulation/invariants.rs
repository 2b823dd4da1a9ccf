//! What must hold at every write, and where a history comes to rest.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::World;
use super::chaos::HPA_TARGET;
use super::server::{is_ready, resources};
use super::snug::{DISRUPTIONS, RESIZES};
use crate::api::pod_records::{Boost, Originals, PodRecord};
use crate::api::scale_point::OriginalTargets;
use crate::api::sizing::{READY, SizingStatus};
use crate::fixtures::quantity;
use crate::model::reason::Code;
use crate::model::resources::Field;
use crate::reconcile::status::read_back;
use crate::settings::cluster::Rate;

/// The settings under which no change passes unasked.
const HOLDS: [(&str, &str); 3] =
    [("auto-deploy", "false"), ("disable-proactive-update", "true"), ("schedule", "not a schedule")];

/// What the checks remember, which outlasts snug's crashes.
#[derive(Default)]
pub struct Observed {
    /// The workloads that have not recovered from a disruption.
    pub outages: BTreeSet<String>,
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
        assert!(resources(pod).requests.cpu <= Some(quantity("1680m")), "{} has compounded", resources(pod));
        if let Some(record) = pod["metadata"]["annotations"][Originals::KEY].as_str() {
            let original = Originals::decode(record).unwrap().containers["app"];
            let is_written = |field| self.written.iter().any(|(_, size)| size[field] == original[field]);
            assert!(Field::ALL.into_iter().all(is_written), "no owner wrote {original}");
        }
    }

    /// A workload has one ready Pod disrupted at a time.
    pub fn check_outage(&mut self, workload: &str, pod: &str) {
        let is_up = self.server.get("Pod", pod).is_some_and(is_ready);
        assert!(
            !is_up || self.observed.outages.insert(workload.into()),
            "{workload} is disrupted again before it has recovered"
        );
    }

    pub fn note_recoveries(&mut self) {
        self.observed.outages.retain(|name| {
            let ready = self.server.pods_of(name).into_iter().filter(|pod| is_ready(pod)).count();
            Some(ready as u64) < self.server.get("Deployment", name).unwrap()["spec"]["replicas"].as_u64()
        });
    }

    pub fn check_disruption_rate(&mut self) {
        check_rate(&mut self.observed.disruptions, DISRUPTIONS, self.now);
    }

    pub fn check_resize_rate(&mut self) {
        check_rate(&mut self.observed.resizes, RESIZES, self.now);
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
        if self.server.is_short_of_quota(name) {
            return;
        }
        let deployment = self.server.get("Deployment", name).unwrap();
        assert_eq!(json!(pods.len()), deployment["spec"]["replicas"], "{name} lacks Pods");

        let ready = status.condition(READY).unwrap();
        let state: Code = ready.reason.parse().unwrap();
        let settings = &deployment["metadata"]["annotations"];
        let is_held = HOLDS.iter().any(|(key, value)| settings[format!("snug.dev/{key}")] == *value);
        let awaits_its_user = is_held && state == Code::Soaking && ready.message.contains("has passed, but");
        assert!(
            !read_back::is_progress(state) || awaits_its_user,
            "{name} is still on its way: {state}: {}",
            ready.message
        );
        if state == Code::AtTarget && !self.server.has("ResourceQuota") {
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
    let docs = include_str!("../../docs/observe.md");
    for (name, labels) in metrics.lines().filter_map(|line| line.split_once("_total{")) {
        let row = docs.lines().find(|row| row.starts_with(&format!("| `{name}_total`"))).expect(name);
        for value in labels.split('"').skip(1).step_by(2) {
            assert!(row.contains(&format!("`{value}`")), "docs/observe.md lacks {value} for {name}");
        }
    }
}
