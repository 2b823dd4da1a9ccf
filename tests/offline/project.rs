//! Checks that the docs name everything, and that their links work.

use std::fs::read_to_string;

use serde_json::{Value, json};
use walkdir::WalkDir;

/// Reads the path and text of each file below a directory, except images.
fn files(directory: &str) -> Vec<(String, String)> {
    let files = WalkDir::new(directory).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    let texts = files.filter(|entry| entry.path().extension().is_none_or(|end| end != "png"));
    texts.map(|entry| (entry.path().display().to_string(), read_to_string(entry.path()).unwrap())).collect()
}

/// Finds the word after each `marker`.
fn words_after<'a>(text: &'a str, marker: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(marker).skip(1).filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).next())
}

#[test]
fn the_docs_name_every_reason_and_metric() {
    let docs: String = files("docs").into_iter().map(|(_, text)| text).collect();
    let reasons = read_to_string("src/model/reason.rs").unwrap();
    let reasons = reasons
        .lines()
        .skip_while(|line| !line.starts_with("pub enum Code"))
        .take_while(|&line| line != "}")
        .filter_map(|line| line.trim().strip_suffix(','))
        .filter(|name| name.chars().all(char::is_alphanumeric));
    let metrics = read_to_string("src/telemetry/metrics.rs").unwrap().replace(char::is_whitespace, "");

    let reasons = reasons.map(|name| format!("`{name}`"));
    let metrics = words_after(&metrics, "register(r,\"").map(|name| format!("`snug_{name}"));
    let by_workload = read_to_string("src/telemetry/workload_series.rs").unwrap();
    let variants = by_workload.lines().filter_map(|line| line.trim().strip_suffix(','));
    let snake_case = |name: &str| {
        name.chars()
            .flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase()))
            .collect::<String>()
    };
    let by_workload =
        variants.filter(|name| name.chars().all(char::is_alphabetic)).map(|name| format!("`snug{}`", snake_case(name)));
    let missing: Vec<String> = reasons.chain(metrics).chain(by_workload).filter(|name| !docs.contains(name)).collect();
    assert_eq!(missing, [""; 0]);
}

/// `--help` makes snug stop once it has read the arguments before it.
#[test]
fn every_command_in_the_docs_has_arguments_that_snug_takes() {
    let readme = ("README.md".into(), read_to_string("README.md").unwrap());
    let mut checked = 0;
    for (page, text) in files("docs").into_iter().chain([readme]) {
        let lines_of = |fence| text.split(fence).skip(1).flat_map(|rest| rest.split("```").next().unwrap().lines());
        let lines = lines_of("```sh\n").chain(lines_of("```console\n").filter_map(|line| line.strip_prefix("$ ")));
        let commands = lines.flat_map(|line| line.split(['#', '>']).next().unwrap().split('|'));
        for command in commands.filter_map(|one| one.trim_start().strip_prefix("snug ")) {
            if !command.contains("HOST") {
                let ran = super::snug(&command.split_whitespace().chain(["--help"]).collect::<Vec<_>>(), "");
                assert_eq!(ran.code, 0, "{page}: snug {command}: {}", ran.err);
                checked += 1;
            }
        }
    }
    assert!(checked > 50, "{checked}");
}

#[test]
fn every_setting_that_a_command_in_the_docs_writes_is_valid() {
    let mut checked = 0;
    for (page, text) in files("docs") {
        let text = text.replace("\\\n", " ");
        let commands = text.lines().filter(|line| line.contains("kubectl ") && line.contains(" annotate "));
        for command in commands.map(|line| line.split(" #").next().unwrap()) {
            let words = command.split_whitespace().filter(|word| word.starts_with("snug.dev/"));
            let pairs = words.filter_map(|word| word.split_once('='));
            let annotations: Value = pairs.map(|(key, value)| (key, value.trim_matches(['\'', '"', '`']))).collect();
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "annotations": annotations}});
            let ran = super::snug(&["validate", "-f", "-", "-o", "json"], &namespace.to_string());
            assert_eq!(ran.json()["findings"], json!([]), "{page}: {command}");
            checked += annotations.as_object().unwrap().len();
        }
    }
    assert!(checked > 10, "{checked}");
}

#[test]
fn every_link_in_the_docs_leads_to_a_file_and_a_heading() {
    let readme = ("README.md".into(), read_to_string("README.md").unwrap());
    for (page, text) in files("docs").into_iter().chain([readme]) {
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path =
                if file.is_empty() { page.clone().into() } else { std::path::Path::new(&page).with_file_name(file) };
            let slug = |line: &str| {
                line.trim_start_matches(['#', ' ']).to_lowercase().replace([',', '\'', '`'], "").replace(' ', "-")
            };
            let has_heading =
                || read_to_string(&path).unwrap().lines().any(|line| line.starts_with('#') && slug(line) == anchor);
            assert!(path.exists() && (anchor.is_empty() || has_heading()), "{page}: {link}");
        }
    }
}
