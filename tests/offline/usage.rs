use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::snug;

#[test]
fn bad_usage_exits_2_and_says_how_to_write_it() {
    let cases: [(&[&str], &str); 12] = [
        (&["apply"], "<TARGET>"),
        (&["pause", "deploy/web", "--all"], "cannot be used with"),
        (&["explain", "deploy/../x"], "deployment/web"),
        (&["plan"], "--filename"),
        (&["console", "--listen", "0.0.0.0:8480"], "only on loopback"),
        (&["export", "--format", "csv", "-o", "json"], "leave it out"),
        (&["crds", "-o", "xml"], "json, yaml"),
        (&["status", "web"], "deployment/web"),
        (&["status", "-n", "../x"], "lowercase"),
        (&["serve", "--roles", "cook"], "webhook, applier"),
        (&["serve", "--webhook-url", "http://127.0.0.1:1"], "https://HOST:PORT"),
        (&["serve", "--cert-lifetime", "1s"], "15s"),
    ];
    for (args, hint) in cases {
        let ran = snug(args, "");
        assert!(ran.code == 2 && ran.err.contains(hint), "{args:?}: {}", ran.err);
    }
}

#[test]
fn a_broken_kubeconfig_is_a_failure_that_quotes_no_credential() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "users:\n- name: me\n  user: {token: hunter2, ]\n").unwrap();
    let ran = snug(&["status", "--kubeconfig", file.path().to_str().unwrap()], "");
    assert!(ran.code == 1 && ran.err.contains("kubeconfig") && !ran.err.contains("hunter2"), "{}", ran.err);
}

#[test]
fn crds_in_json_are_a_list() {
    let list: Value = serde_json::from_str(&snug(&["crds", "-o", "json"], "").out).unwrap();
    assert_eq!(
        [0, 1, 2].map(|index| &list["items"][index]["metadata"]["name"]),
        ["autoscalingpolicies.snug.dev", "metricprofiles.snug.dev", "recommendations.snug.dev"]
    );
}

#[test]
fn every_command_has_examples_that_it_accepts_and_is_completed() {
    let help = snug(&["--help"], "").out;
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    let scripts = ["bash", "zsh", "fish"].map(|shell| snug(&["completion", shell], "").out);
    assert!(commands.len() > 15);
    for command in commands {
        assert!(scripts.iter().all(|script| script.contains(command)), "{command}");
        let help = snug(&[command, "--help"], "").out;
        for example in help.split("Examples:\n").nth(1).unwrap().lines() {
            let own = example.split_once("snug ").unwrap().1.split(['|', '>', ')']).next().unwrap();
            let ran = snug(&own.split_whitespace().collect::<Vec<_>>(), "");
            assert_ne!(ran.code, 2, "{example}: {}", ran.err);
        }
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    for args in [&["crds"][..], &["completion", "bash"], &["plan", "-f", "docs/example"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = std::process::Command::new(env!("CARGO_BIN_EXE_snug")).args(args).stdout(writer).output().unwrap();
        assert!(
            ran.status.success()
                && String::from_utf8_lossy(&ran.stderr).lines().all(|line| line.starts_with("progress: ")),
            "{args:?}: {ran:?}"
        );
    }
}

#[test]
fn a_read_that_takes_long_says_what_it_is_reading() {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_snug"));
    command.args(["recommend", "-f", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let first = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    // Waiting closes the input, which ends the read.
    child.wait().unwrap();
    assert!(first.starts_with("progress: reading "), "{first}");
}
