//! The cluster's switch. snug is off for as long as the ConfigMap that `snug off` makes exists. No chart owns that
//! ConfigMap, so no upgrade undoes it.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;

use super::effective::Restore;

const VERSION: &str = "1";
pub const ENDED_BY: &str = "endedBy";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SwitchedOff {
    pub since: Option<Timestamp>,
    pub by: Option<String>,
    pub restore: Option<Restore>,
    /// Who is switching snug on. `snug on` writes this just before it deletes the ConfigMap.
    pub ended_by: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfigMap {
    metadata: Metadata,
    data: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    creation_timestamp: Option<Timestamp>,
}

impl SwitchedOff {
    /// Whatever cannot be read of the ConfigMap is left unset, and snug is off all the same.
    pub fn read(json: &str) -> Self {
        let ConfigMap { metadata, mut data } = serde_json::from_str(json).unwrap_or_default();
        let restore = match data.get("restore").map(String::as_str) {
            Some("true") => Some(Restore::ByItsMethod),
            Some("replace") => Some(Restore::Replace),
            _ => None,
        };
        let since = data.get("since").and_then(|time| time.parse().ok()).or(metadata.creation_timestamp);
        Self { since, by: data.remove("by"), restore, ended_by: data.remove(ENDED_BY) }
    }

    pub fn to_data(&self) -> BTreeMap<String, String> {
        let restore = self.restore.map(|restore| if restore == Restore::Replace { "replace" } else { "true" }.into());
        let since = self.since.map(|since| format!("{since:.0}"));
        let all = [("version", Some(VERSION.into())), ("since", since), ("by", self.by.clone()), ("restore", restore)];
        all.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
    }
}

impl fmt::Display for SwitchedOff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("snug is off")?;
        self.since.iter().try_for_each(|since| write!(f, " since {since:.0}"))?;
        self.by.iter().try_for_each(|by| write!(f, ", by {by:.200}"))?;
        let pods = if self.restore.is_some() { "go back to that size" } else { "keep their size" };
        write!(f, ". New Pods get their template's size, and running ones {pods}. Run snug on to resume")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn version_1_stays_readable() {
        let data = json!({"version": "1", "since": "2026-01-01T00:00:00Z", "by": "admin", "restore": "replace"});
        let switch = SwitchedOff::read(&json!({"data": data}).to_string());
        assert_eq!((switch.restore, json!(switch.to_data())), (Some(Restore::Replace), data));
    }
}
