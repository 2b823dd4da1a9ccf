//! Reads settings back from a Sizing's status, where each value is spelt as its user wrote it.

use super::effective::{Restore, Settings};
use super::keys::{PAUSE, RESTORE};
use super::layer::Layer;
use crate::api::keys::PREFIX;
use crate::api::sizing::{SettingInEffect, SizingStatus};
use crate::model::workload::WorkloadKind;

/// Returns the values of one key as a layer, from the levels that `is_wanted` picks by their source.
pub fn layer(key: &str, setting: &SettingInEffect, is_wanted: impl Fn(&str) -> bool) -> Layer {
    // A status lists the levels that decide a key strongest first, and a layer has them strongest last.
    let levels = setting.source.rsplit("; ").zip(setting.value.rsplit("; "));
    let mut layer = Layer::default();
    for (_, value) in levels.filter(|(source, _)| is_wanted(source)) {
        layer.entries.extend(Layer::read([(format!("{PREFIX}{key}").as_str(), value)]).entries);
    }
    layer
}

pub fn pause_and_restore(status: &SizingStatus, kind: &WorkloadKind) -> (bool, Option<Restore>) {
    let stored = [PAUSE, RESTORE].into_iter().filter_map(|key| Some(layer(key, status.settings.get(key)?, |_| true)));
    let mut settings = Settings::default();
    stored.flat_map(|layer| layer.entries).for_each(|entry| entry.apply(kind, &mut settings));
    (settings.paused, settings.restore)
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
            ("disabled", (false, None)),
            ("resource:daemonsets=true", (true, Some(Restore::ByItsMethod))),
            ("resource:deployments=true", (false, None)),
        ] {
            let setting = json!({"value": value, "source": "workload"});
            let status = serde_json::from_value(json!({"settings": {PAUSE: setting, RESTORE: setting}})).unwrap();
            assert_eq!(pause_and_restore(&status, &WorkloadKind::DaemonSet), expected, "{value}");
        }
    }

    #[test]
    fn a_key_that_two_levels_decide_reads_back_weakest_first() {
        let setting = SettingInEffect { value: "app=1Gi; 128Mi".into(), source: "namespace; cluster-defaults".into() };
        let entries = layer("containers.memory.requests.min", &setting, |_| true).entries;
        let read: Vec<_> = entries.iter().map(|entry| (entry.value.as_str(), entry.items.is_ok())).collect();
        assert_eq!(read, [("128Mi", true), ("app=1Gi", true)]);
    }
}
