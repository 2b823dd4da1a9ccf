//! Checks the parts of each release's public surface that need no cluster. Anything may be added, and nothing removed.

use std::collections::BTreeSet;
use std::fs::read_to_string;

use serde_json::{Value, json};

use crate::released::Release;
use crate::released::surface::{Surface, each};
use crate::snug;

#[track_caller]
fn assert_keeps_every_release(surface: &Surface, topic: &str) {
    for release in Release::all() {
        let lost = surface.lost_since(&release, topic);
        assert!(lost.is_empty(), "gone or changed since {}.txt:\n{}", release.path(topic).display(), lost.join("\n"));
    }
}

/// Returns the words between backticks.
fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// Returns the cells under any of these headings, in all of the Markdown's tables, each with the cell after it.
fn column<'a>(markdown: &'a str, headings: &[&str]) -> Vec<(&'a str, &'a str)> {
    let mut cells = Vec::new();
    for table in markdown.split("\n\n").filter(|block| block.starts_with('|')) {
        let mut rows = table.lines().map(|row| row.split('|').map(str::trim).collect::<Vec<_>>());
        if let Some(index) = rows.next().unwrap().iter().position(|heading| headings.contains(heading)) {
            cells.extend(rows.skip(1).map(|row| (row[index], row[index + 1])));
        }
    }
    cells
}

fn docs() -> String {
    let paths = walkdir::WalkDir::new("docs").into_iter().map(|entry| entry.unwrap().into_path());
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| read_to_string(path).unwrap() + "\n").collect()
}

/// Returns each argument in a command's help, with its wrapped lines joined.
fn help_entries(help: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for line in help.lines().filter(|line| line.starts_with("  ")) {
        let text = line.trim_start();
        let is_new = line.len() - text.len() <= 6;
        match entries.last_mut() {
            Some(entry) if !is_new => *entry += &format!("{}{text}", if entry.contains("  ") { " " } else { "  " }),
            _ => entries.push(text.into()),
        }
    }
    entries.retain(|entry| entry.starts_with(['-', '<', '[']));
    entries
}

#[test]
fn every_released_command_and_flag_is_still_offered() {
    let mut surface = Surface::default();
    for (command, entries) in commands() {
        surface.add(format!("{command}: command"));
        entries.iter().for_each(|entry| add_argument(&mut surface, &command, entry));
    }
    assert_keeps_every_release(&surface, "commands");
}

/// Lists each command with the arguments in its help.
fn commands() -> Vec<(String, Vec<String>)> {
    let overview = snug(&["-h"], "").out;
    let listed = overview.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names = listed.filter(|word| word.starts_with(char::is_lowercase) && !["help", "snug"].contains(word));
    names.map(|command| (command.into(), help_entries(&snug(&[command, "-h"], "").out))).collect()
}

fn add_argument(surface: &mut Surface, command: &str, entry: &str) {
    let usage = entry.split("  ").next().unwrap();
    let flags: Vec<&str> = usage.split([',', ' ']).filter(|word| word.starts_with('-')).collect();
    let kind = match (flags.is_empty(), usage.contains('<')) {
        (_, true) => "value",
        (true, false) => "value optional",
        (false, false) => "switch",
    };
    let names = if flags.is_empty() { vec!["ARGUMENT"] } else { flags };
    names.iter().for_each(|name| surface.add(format!("{command} {name}: {kind}")));
    if let Some((_, values)) = entry.split_once("[possible values: ") {
        for value in values.split(']').next().unwrap().split(", ") {
            surface.add(format!("{command} {} = {value}", names[names.len() - 1]));
        }
    }
}

#[test]
fn every_released_exit_code_and_json_field_is_still_printed() {
    let mut surface = Surface::default();
    for line in read_to_string("tests/released/inputs/commands").unwrap().lines() {
        let command = line.replace("-f ", "-f tests/released/inputs/");
        let ran = snug(&command.split(' ').collect::<Vec<_>>(), "");
        surface.add(format!("{line}: exits {}", ran.code));
        if line.contains(" -o ") {
            let printed = serde_json::from_str(&ran.out).unwrap_or(Value::String(ran.err));
            assert!(!printed.is_string(), "{line}: {printed}");
            surface.add_shape(&format!("{} $", line.split(" -f ").next().unwrap()), &printed);
        }
    }
    assert_keeps_every_release(&surface, "outputs");
}

#[test]
fn every_released_crd_field_keeps_its_type() {
    let mut surface = Surface::default();
    for crd in serde_saphyr::from_multiple::<Value>(&snug(&["crds"], "").out).unwrap() {
        let (spec, kind) = (&crd["spec"], crd["spec"]["names"]["kind"].as_str().unwrap());
        surface.add(format!("{kind}: scope {}", spec["scope"]));
        for (role, names) in spec["names"].as_object().unwrap() {
            each(names).for_each(|name| surface.add(format!("{kind}: {role} {name}")));
        }
        for version in each(&spec["versions"]).filter(|version| version["served"] == true) {
            let path = format!("{kind}/{}", version["name"].as_str().unwrap());
            surface.add(format!("{path}: group {}", spec["group"]));
            let subresources = version["subresources"].as_object().into_iter().flatten();
            subresources.for_each(|(name, _)| surface.add(format!("{path}: subresource {name}")));
            each(&version["additionalPrinterColumns"])
                .for_each(|one| surface.add(format!("{path}: column {}", one["name"])));
            surface.add_schema(&path, &version["schema"]["openAPIV3Schema"]);
        }
    }
    assert_keeps_every_release(&surface, "crds");
}

#[test]
fn every_released_chart_value_keeps_its_type() {
    let mut surface = Surface::default();
    let schema = read_to_string("manifests/chart/values.schema.json").unwrap();
    surface.add_schema("values", &serde_json::from_str(&schema).unwrap());
    assert_keeps_every_release(&surface, "chart");
}

/// A setting has no schema, so its type is the set of sample values that `snug validate` accepts for it.
#[test]
fn every_released_setting_still_accepts_its_values() {
    let samples = read_to_string("tests/released/inputs/setting-values").unwrap();
    let reference = snug(&["reference", "settings"], "").out;
    let keys = column(&reference, &["Key"]).into_iter().flat_map(|(cell, _)| quoted(cell));
    let tried = keys.flat_map(|key| samples.split_whitespace().map(move |value| (format!("snug.dev/{key}"), value)));
    let own = accepted(tried.collect());

    assert!(!own.contains(&("snug.dev/auto-deploy".into(), "512Mi")), "validate finds no mistakes");

    let mut one_each = own.clone();
    one_each.dedup_by_key(|(key, _)| key.clone());
    let aliases = ["live.stormforge.io/", "evpa.cloudpilot.ai/"]
        .into_iter()
        .flat_map(|prefix| one_each.iter().map(move |(key, value)| (key.replace("snug.dev/", prefix), *value)));

    let mut surface = Surface::default();
    own.iter().for_each(|(key, value)| surface.add(format!("{key} = {value}")));
    accepted(aliases.collect()).iter().for_each(|(key, _)| surface.add(format!("{key}: alias")));
    for line in read_to_string("tests/released/inputs/cluster-settings").unwrap().lines() {
        let (metadata, data) = (json!({"name": "cluster-defaults"}), json!({"settings.yaml": line}));
        let defaults = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        assert_eq!(findings(&[defaults]), [Value::Null; 0], "{line}");
        surface.add(format!("settings.yaml {line}"));
    }
    assert_keeps_every_release(&surface, "settings");
}

/// Keeps the annotations for which `snug validate` gives neither an error nor a warning.
fn accepted(annotations: Vec<(String, &str)>) -> Vec<(String, &str)> {
    let workload = |(index, (key, value)): (usize, &(String, &str))| {
        let metadata = json!({"name": format!("n{index}"), "annotations": {key: value}});
        let template = json!({"spec": {"containers": [{"name": "app"}]}});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": template}})
    };
    let found = findings(&annotations.iter().enumerate().map(workload).collect::<Vec<_>>());
    let faulted: BTreeSet<_> = found.iter().map(|finding| finding["name"].as_str().unwrap()).collect();
    let numbered = annotations.into_iter().enumerate();
    numbered.filter(|(index, _)| !faulted.contains(&*format!("n{index}"))).map(|(_, annotation)| annotation).collect()
}

fn findings(objects: &[Value]) -> Vec<Value> {
    let ran = snug(&["validate", "-f", "-", "-o", "json"], &json!({"kind": "List", "items": objects}).to_string());
    let report: Value = serde_json::from_str(&ran.out).unwrap();
    assert_eq!(report["objects"], objects.len());
    report["findings"].as_array().unwrap().clone()
}

#[test]
fn every_released_reason_is_still_documented() {
    let (mut surface, docs) = (Surface::default(), docs());
    for (cell, _) in column(&docs, &["Reason", "Otherwise"]) {
        quoted(cell).for_each(|reason| surface.add(reason.into()));
    }
    assert_keeps_every_release(&surface, "reasons");
}

#[test]
fn every_released_value_of_a_metrics_label_is_still_documented() {
    let (mut surface, docs) = (Surface::default(), docs());
    for (metrics, labels) in column(&docs, &["Metric"]) {
        for metric in quoted(metrics).filter(|metric| metric.starts_with("snug_")) {
            quoted(labels).for_each(|word| surface.add(format!("{metric}: {word}")));
        }
    }
    assert_keeps_every_release(&surface, "metric-labels");
}

/// A changed default changes what snug does to everyone who upgrades without having chosen a value.
#[test]
fn every_released_default_is_the_same() {
    let mut surface = Surface::default();
    for (key, default) in column(&snug(&["reference", "settings"], "").out, &["Key"]) {
        surface.add(format!("setting {key} = {default};"));
    }
    for (command, entries) in commands() {
        for entry in entries {
            let usage = entry.split("  ").next().unwrap();
            let default = entry.split_once("[default: ").and_then(|(_, rest)| rest.split(']').next());
            // A default of several words is a description, which may be reworded.
            if let Some(default) = default.filter(|default| !default.contains(' ')) {
                let name = usage.split([',', ' ']).rfind(|word| word.starts_with('-')).unwrap_or("ARGUMENT");
                surface.add(format!("flag {command} {name} = {default};"));
            }
        }
    }
    let values = read_to_string("manifests/chart/values.yaml").unwrap();
    add_values(&mut surface, "values", &serde_saphyr::from_str(&values).unwrap());
    assert_keeps_every_release(&surface, "defaults");
}

fn add_values(surface: &mut Surface, path: &str, value: &Value) {
    match value.as_object().filter(|fields| !fields.is_empty()) {
        Some(fields) => fields.iter().for_each(|(key, field)| add_values(surface, &format!("{path}.{key}"), field)),
        None => surface.add(format!("{path} = {value};")),
    }
}

/// A new bound, pattern, rule or required field would refuse manifests that the release accepted.
#[test]
fn no_released_field_gains_a_restriction() {
    let mut surface = Surface::default();
    for crd in serde_saphyr::from_multiple::<Value>(&snug(&["crds"], "").out).unwrap() {
        for version in each(&crd["spec"]["versions"]) {
            let path =
                format!("{}/{}", crd["spec"]["names"]["kind"].as_str().unwrap(), version["name"].as_str().unwrap());
            surface.add_restrictions(&path, &version["schema"]["openAPIV3Schema"]);
        }
    }
    let schema = read_to_string("manifests/chart/values.schema.json").unwrap();
    surface.add_restrictions("values", &serde_json::from_str(&schema).unwrap());
    for release in Release::all() {
        let fields = release.read("crds.txt") + &release.read("chart.txt");
        let released: BTreeSet<&str> = fields.lines().filter_map(|line| Some(line.split_once(": ")?.0)).collect();
        let mut gained = surface.gained_since(&release, "restrictions");
        gained.retain(|line| released.contains(line.split_once(": ").unwrap().0));
        assert!(gained.is_empty(), "new since {}:\n{}", release.path("restrictions.txt").display(), gained.join("\n"));
    }
}
