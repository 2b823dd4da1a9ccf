//! Reads settings back from a Sizing's status, where each value is spelt as its user wrote it.

use super::effective::Restore;
use super::keys::{PAUSE, RESTORE};
use super::values;
use crate::api::sizing::SizingStatus;

pub fn is_paused(status: &SizingStatus) -> bool {
    status.settings.get(PAUSE).is_some_and(|setting| values::switch(&setting.value) == Ok(true))
}

pub fn restore(status: &SizingStatus) -> Option<Restore> {
    values::restore(&status.settings.get(RESTORE)?.value).ok()?
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_that_a_setting_takes_reads_back_alike() {
        for (value, expected) in [
            ("true", (true, Some(Restore::ByItsMethod))),
            ("Enabled", (true, Some(Restore::ByItsMethod))),
            ("REPLACE", (false, Some(Restore::Replace))),
            ("disabled", (false, None)),
        ] {
            let setting = json!({"value": value, "source": "workload"});
            let status = serde_json::from_value(json!({"settings": {PAUSE: setting, RESTORE: setting}})).unwrap();
            assert_eq!((is_paused(&status), restore(&status)), expected, "{value}");
        }
    }
}
