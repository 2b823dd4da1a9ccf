//! What snug writes on a Pod or a Pod template, as JSON in annotations. Each value carries its format version as `v`.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::tries::Tries;
use crate::model::resources::{Amounts, Resource, Sizes};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u32,
    #[serde(flatten)]
    record: T,
}

#[derive(Debug, thiserror::Error)]
#[error("annotation {key} is not a version {VERSION} record; remove it, or run the snug that wrote it")]
pub struct UnreadableRecord {
    key: &'static str,
}

pub trait PodRecord: Serialize + DeserializeOwned {
    const KEY: &'static str;

    fn encode(&self) -> String {
        // Maps with string keys always serialize.
        serde_json::to_string(&Versioned { v: VERSION, record: self }).unwrap_or_default()
    }

    fn decode(text: &str) -> Result<Self, UnreadableRecord> {
        match serde_json::from_str(text) {
            Ok(Versioned { v: VERSION, record }) => Ok(record),
            _ => Err(UnreadableRecord { key: Self::KEY }),
        }
    }
}

/// What the Pod asked for before snug changed it. All sizing starts here, so nothing compounds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Originals {
    pub containers: Sizes,
    /// The sizes that snug last set, which distinguish its own values from those that someone else wrote since.
    #[serde(default, skip_serializing_if = "Sizes::is_empty")]
    pub applied: Sizes,
    /// The pod-level requests that the Pod arrived with, if snug has lowered them.
    #[serde(default, rename = "podLevel", skip_serializing_if = "Option::is_none")]
    pub pod_level: Option<PodLevelRequests>,
    /// The id of the target that the Pod was created under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// Set only in a template: the sizes as the owner wrote them, where defaults make those differ from `containers`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<Sizes>,
    /// The size before a raise of memory that may have missed the Pod's own cgroup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enforced: Option<Sizes>,
    /// The highest memory limit that each JVM may have started under, for JVMs whose heap is a share of the limit.
    #[serde(default, skip_serializing_if = "Sizes::is_empty")]
    pub highest: Sizes,
    /// Each container's restart count, as of the last resize that restarted it or lowered its memory or a limit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub restarted: BTreeMap<String, u32>,
    /// The resizes that were sent because an earlier one failed, had no effect or was undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tries: Option<Tries>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodLevelRequests {
    pub original: Amounts,
    pub applied: Amounts,
}

impl PodRecord for Originals {
    const KEY: &'static str = "snug.dev/original-resources";
}

/// A resize that is under way or was given up. snug writes this record first, so a new leader knows the deadline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub from: Sizes,
    pub to: Sizes,
    pub at: Timestamp,
    /// The Pod's restart count when the resize was sent, if every container was running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarts: Option<u32>,
    /// The restart count that the resize will bring each container to, for the containers that it restarts.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub restarting: BTreeMap<String, u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The failed resize that this one is a part of. It goes back on record afterward, to wait out its back-off.
    #[serde(default, rename = "partOf", skip_serializing_if = "Option::is_none")]
    pub part_of: Option<Box<Attempt>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub kind: FailureKind,
    /// A more exact reason than the kind gives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub message: String,
    pub retry_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    /// The API server refused the resize.
    Refused,
    /// The node has too little capacity for the new size.
    NoRoom,
    /// The container runtime failed to apply the resize, or did not apply it in time.
    NotApplied,
}

impl Failure {
    /// Names the one resource that the API server or the kubelet objected to, so that the other may still be resized.
    pub fn resource(&self) -> Option<Resource> {
        let message = self.message.to_lowercase();
        match (message.contains("cpu"), message.contains("memory") || message.contains("swap")) {
            // A static CPU or memory manager refuses every resize of a Guaranteed Pod.
            (true, false) if !message.contains("manager") => Some(Resource::Cpu),
            (false, true) if !message.contains("manager") => Some(Resource::Memory),
            _ => None,
        }
    }
}

impl PodRecord for Attempt {
    const KEY: &'static str = "snug.dev/resize";
}

/// A startup boost, with all that it takes to end it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Boost {
    pub steady: Sizes,
    pub boosted: Sizes,
    pub min_boost: SignedDuration,
    pub min_ready: SignedDuration,
    pub max_boost: SignedDuration,
    /// Set for a boost after a restart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub again: Option<Again>,
    /// The time at which snug began to end the boost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Timestamp>,
    /// True once the boost has ended. The record is then kept only for `again`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub over: bool,
    /// The resizes that were sent to end the boost, or to raise it again, after the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tries: Option<Tries>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Again {
    pub at: Timestamp,
    /// The Pod's restart count when it was boosted again.
    pub restarts: u32,
    /// The number of boosts in this run of crashes.
    pub count: u32,
}

impl PodRecord for Boost {
    const KEY: &'static str = "snug.dev/startup-boost";
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pod;

    #[test]
    fn version_1_originals_stay_readable() {
        let stored =
            r#"{"v":1,"containers":{"app":{"requests":{"cpu":"1"}}},"applied":{"app":{"requests":{"cpu":"250m"}}}}"#;
        let record = Originals {
            containers: pod("app 1/- -/-").sizes(),
            applied: pod("app 250m/- -/-").sizes(),
            ..Originals::default()
        };
        assert_eq!(Originals::decode(stored).unwrap(), record);
        assert_eq!(record.encode(), stored);
    }

    #[test]
    fn a_version_1_attempt_stays_readable() {
        let stored = r#"{"v":1,"from":{"app":{}},"to":{"app":{"limits":{"memory":"1Gi"}}},"at":"2026-01-01T00:00:00Z","failure":{"kind":"NoRoom","message":"full","retryAt":"2026-01-01T00:30:00Z"}}"#;
        let attempt = Attempt::decode(stored).unwrap();
        assert_eq!(attempt.to, pod("app -/- -/1Gi").sizes());
        assert_eq!(attempt.encode(), stored);
    }

    #[test]
    fn a_version_1_boost_stays_readable() {
        let stored = r#"{"v":1,"steady":{"app":{"requests":{"cpu":"1"}}},"boosted":{"app":{"requests":{"cpu":"2"}}},"minBoost":"PT0S","minReady":"PT1M","maxBoost":"PT15M","again":{"at":"2026-01-01T00:00:00Z","restarts":2,"count":1},"ending":"2026-01-01T00:01:00Z","over":true}"#;
        let boost = Boost::decode(stored).unwrap();
        assert_eq!((boost.min_ready.as_secs(), &boost.boosted), (60, &pod("app 2/- -/-").sizes()));
        assert_eq!(boost.encode(), stored);
    }

    #[test]
    fn another_version_is_not_guessed_at() {
        assert!(Originals::decode(r#"{"v":2,"containers":{}}"#).is_err());
    }
}
