//! What snug keeps while it has moved the targets of an HPA or a ScaledObject.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pod_records::PodRecord;
use crate::model::resources::Resource;

/// The record in a scaler's own annotations. snug writes it together with the targets, so that it can never be missing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OriginalTargets {
    pub targets: Vec<MovedTarget>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MovedTarget {
    pub resource: Resource,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    pub original: u32,
    /// The target that snug set. Any other value on the scaler was written by someone else since.
    pub applied: u32,
}

impl PodRecord for OriginalTargets {
    const KEY: &'static str = "snug.dev/original-targets";
}

/// How often snug has had to move one scaler's targets off the same values. The Sizing keeps this count, because
/// whatever reverts the targets may remove the scaler's annotation too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalerMoves {
    /// The scaler's kind and name.
    pub scaler: String,
    #[schemars(with = "Vec<i64>")]
    pub from: Vec<u32>,
    /// The targets of the last move.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<i64>")]
    pub to: Vec<u32>,
    #[schemars(with = "i64")]
    pub count: u32,
    pub at: Time,
    /// The scaler's resource version before the last move.
    pub resource_version: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_stays_readable() {
        let stored = r#"{"v":1,"targets":[{"resource":"cpu","container":"app","original":40,"applied":80}]}"#;
        let record = OriginalTargets::decode(stored).unwrap();
        assert_eq!((record.targets[0].original, record.encode().as_str()), (40, stored));
    }
}
