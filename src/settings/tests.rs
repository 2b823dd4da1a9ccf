use super::cluster::ClusterConfig;
use super::*;
use crate::fixtures::{quantity, yaml};
use crate::formats::kubernetes::{Object, parse};
use crate::model::reason::Code;
use crate::model::reason::Reason;
use crate::model::workload::WorkloadKind;

struct Read {
    settings: Settings,
    errors: Vec<Reason>,
}

impl Layers<'_> {
    fn resolve(&self) -> Read {
        Read { settings: self.settings(), errors: self.errors(&self.settings()) }
    }
}

fn layer(annotations: &[(&str, &str)]) -> Layer {
    Layer::read(annotations.iter().copied())
}

fn with_layers<T>(levels: [Layer; 3], ask: impl Fn(&Layers<'_>) -> T) -> T {
    let levels = [Source::ClusterDefaults, Source::Namespace, Source::Workload].into_iter().zip(&levels).collect();
    ask(&Layers { kind: WorkloadKind::DaemonSet, levels })
}

fn on_workload(annotations: &[(&str, &str)]) -> Read {
    with_layers([layer(&[]), layer(&[]), layer(annotations)], |layers| layers.resolve())
}

fn config(key: &str, yaml: &str) -> ClusterConfig {
    ClusterConfig::read(&serde_json::json!({"data": {key: yaml}}).to_string()).unwrap()
}

#[test]
fn the_documented_defaults_are_the_real_ones() {
    // Writing one of these is a choice that leaving it out is not.
    let is_choice =
        |name: &str| ["optimization-policy", "request-ratio", "reliability."].iter().any(|part| name.contains(part));
    for key in KEYS.iter().filter(|key| !is_choice(&key.name)) {
        let Some(default) = key.default else { continue };
        let Read { settings, errors } = on_workload(&[(&format!("snug.dev/{}", key.name), default)]);
        assert_eq!((settings, errors), (Settings::default(), vec![]), "{}", key.name);
    }
}

#[test]
fn a_wrong_value_is_an_error_and_never_a_default() {
    let cases = [
        ("learning-period", "PT23H"),
        ("learning-period", "7"),
        ("validity-period", "soon"),
        ("schedule", "*/5 * * * *"),
        ("schedule.timezone", "Mars/Olympus"),
        ("apply.method", ""),
        ("apply.max-percent-decrease", "120"),
        ("apply.max-percent-increase", "-5"),
        ("apply.fallback.QoSChangeForbidden", "evict"),
        ("apply.drift-threshold.cpu", "ten%"),
        ("apply.resize-timeout", "0"),
        ("auto-deploy.thresholds.cpu.percent", "2.5"),
        ("auto-deploy.thresholds.memory.unit", "64m"),
        ("update-resources", "gpu"),
        ("containers.cpu.limits.limit-request-ratio", "0.9"),
        ("containers.cpu.limits.limit-request-ratio", "1.255"),
        ("containers.cpu.optimization-policy", "app=Sometimes"),
        ("containers.memory.requests.min", "128Mi,256Mi"),
        ("containers.memory.requests.min", "=1Gi"),
        ("containers.memory.requests.max", "Mi"),
        ("auto-deploy", "true,resource:daemonset=false"),
        ("auto-deploy", "true,app=false"),
        ("auto-deploy", "true,resource:deploymnets=false"),
        ("startup-boost.cpu.multiplier", "6"),
        ("reliability.oom.memory-bump-up.max", "0"),
        ("reliability.oom.memory-bump-up.ceiling", "high"),
    ];
    for (key, value) in cases {
        let errors = on_workload(&[(&format!("snug.dev/{key}"), value)]).errors;
        assert!(
            matches!(&errors[..], [only] if only.message.contains(&format!("{key} is {value:?}; "))),
            "{key}: {errors:?}"
        );
    }
    let crossed = [("snug.dev/containers.cpu.requests.min", "app=2"), ("snug.dev/containers.cpu.requests.max", "1")];
    assert!(on_workload(&crossed).errors[0].message.starts_with("containers.cpu.requests.min for app is 2, above"));
}

#[test]
fn a_list_picks_the_item_for_the_workloads_kind() {
    let cases = [
        ("@weekly,resource:daemonsets=0 1,13 * * *,resource:jobs=@never", "0 1,13 * * *"),
        ("0 1,13 * * *, resource:jobs=@never", "0 1,13 * * *"),
        ("resource:jobs=@never", "@daily"),
    ];
    for (list, expected) in cases {
        let Read { settings, errors } = on_workload(&[("snug.dev/schedule", list)]);
        assert_eq!((settings.schedule, errors), (expected.parse().unwrap(), vec![]), "{list}");
    }
}

#[test]
fn a_list_with_no_default_leaves_other_containers_to_weaker_levels() {
    const KEY: &str = "snug.dev/containers.cpu.requests.min";
    let cases = [("a=3", ["3", "2", "1"], "workload; namespace"), ("4,a=3", ["3", "4", "4"], "workload")];
    for (list, expected, source) in cases {
        let levels = [layer(&[]), layer(&[(KEY, "1,a=2,b=2")]), layer(&[(KEY, list)])];
        let (settings, in_effect) =
            with_layers(levels, |layers| (layers.settings(), layers.in_effect(&layers.settings())));
        assert_eq!(
            ["a", "b", "c"].map(|name| settings.container(name).cpu.requests.min),
            expected.map(|min| Some(quantity(min)))
        );
        assert_eq!(in_effect["containers.cpu.requests.min"].source, source);
    }
}

#[test]
fn the_old_names_of_methods_still_read() {
    let cases = [
        ("PatchWorkloadResources", Method::Patch),
        ("DynamicAdmissionWebhook", Method::Hybrid),
        ("InPlacePodResizing", Method::Hybrid),
        ("oncreate", Method::Deferred),
    ];
    for (name, method) in cases {
        assert_eq!(on_workload(&[("live.stormforge.io/apply.method", name)]).settings.method, method);
    }
}

#[test]
fn the_strongest_level_decides_each_key_and_is_remembered() {
    let cases = [
        ([None, None, None], false, "built-in"),
        ([Some("true"), None, None], true, "cluster-defaults"),
        ([Some("true"), Some("false"), None], false, "namespace"),
        ([Some("false"), Some("nonsense"), Some("true")], true, "workload"),
    ];
    for (values, auto_deploy, source) in cases {
        let levels = values.map(|value| Layer::read(value.map(|value| ("snug.dev/auto-deploy", value))));
        let (resolved, in_effect) =
            with_layers(levels, |layers| (layers.resolve(), layers.in_effect(&layers.settings())));
        assert_eq!((resolved.settings.auto_deploy, resolved.errors), (auto_deploy, vec![]));
        assert_eq!(in_effect["auto-deploy"].source, source);
    }
}

#[test]
fn other_prefixes_are_aliases_and_ours_wins() {
    for alias in ["live.stormforge.io/auto-deploy", "evpa.cloudpilot.ai/auto-deploy"] {
        assert!(on_workload(&[(alias, "true")]).settings.auto_deploy);
        assert!(!on_workload(&[("snug.dev/auto-deploy", "false"), (alias, "true")]).settings.auto_deploy);
    }
}

#[test]
fn switches_are_read_in_any_case() {
    for (text, on) in [("True", true), ("Enabled", true), (" TRUE\n", true), ("disabled", false), ("FALSE", false)] {
        let resolved = on_workload(&[("snug.dev/auto-deploy", text)]);
        assert_eq!((resolved.settings.auto_deploy, resolved.errors), (on, vec![]), "{text}");
    }
}

#[test]
fn a_bad_value_names_the_key_the_value_and_the_fix() {
    let errors = on_workload(&[("live.stormforge.io/auto-deploy", "yes")]).errors;
    assert_eq!(
        errors[0].message,
        r#"workload setting live.stormforge.io/auto-deploy is "yes"; write "true" or "false""#
    );
}

#[test]
fn a_key_with_no_effect_is_a_warning() {
    let cases = [
        ("snug.dev/autodeploy", Code::UnknownSetting, "the nearest key is auto-deploy"),
        ("live.stormforge.io/containers.cpu.requests.patch-path", Code::UnsupportedSetting, "has no effect"),
    ];
    for (key, code, ending) in cases {
        let warnings = layer(&[(key, "1"), ("example.com/other", "1")]).warnings;
        assert!(matches!(&warnings[..], [only] if only.code == code && only.message.ends_with(ending)), "{warnings:?}");
    }
}

#[test]
fn a_label_names_a_recommendation_policy_unless_an_annotation_does() {
    let label = "labels: {evpa.cloudpilot.ai/recommendation-policy: burstable, snug.dev/schedule: never}";
    for (annotations, expected) in [("", "burstable"), ("snug.dev/recommendation-policy: balanced", "balanced")] {
        let json =
            yaml::<serde_json::Value>(&format!("metadata: {{{label}, annotations: {{{annotations}}}}}")).to_string();
        let layer = Layer::from_object(&parse::<Object<'_>>(&json).unwrap().metadata);
        assert_eq!(["recommendation-policy", "schedule"].map(|key| layer.value(key)), [Some(expected), None]);
    }
}

#[test]
fn cluster_defaults_read_as_people_write_them() {
    for yaml in ["snug.dev/auto-deploy: \"true\"", "\u{feff}# note\r\n---\r\nauto-deploy: True\r\n---\r\n"] {
        let levels = [config("cluster-defaults.yaml", yaml).defaults, layer(&[]), layer(&[])];
        assert!(with_layers(levels, |layers| layers.resolve().settings.auto_deploy), "{yaml}");
    }
    assert_eq!(config("cluster-defaults.yaml", "# nothing yet\n"), ClusterConfig::default());
    assert_eq!(config("settings.yaml", "largestNode: {cpu: 16}").settings.largest_node.cpu, Some(quantity("16")));
}

#[test]
fn a_broken_config_map_is_an_error_for_every_workload() {
    let cases = [
        ("cluster-defaults.yaml", "- auto-deploy", "it is not a map"),
        ("cluster-defaults.yaml", "auto-deploy: [true]", "auto-deploy: invalid type"),
        ("settings.yaml", "largestNode: {memory: 1GB}", "memory: \"1GB\" is not a quantity"),
        ("settings.yaml", "largestNodes: {}", "largestNodes is unknown; the nearest key is largestNode"),
        ("settings.yaml", "limiterBurst: 0", "limiterBurst is 0; write a whole number"),
        ("settings.yaml", "reconciliation: {mode: Always}", "expected `EventBased` or `Continuous`"),
    ];
    for (key, yaml, expected) in cases {
        let errors =
            with_layers([config(key, yaml).defaults, layer(&[]), layer(&[])], |layers| layers.resolve().errors);
        assert!(errors[0].message.contains(key) && errors[0].message.contains(expected), "{errors:?}");
    }
}
