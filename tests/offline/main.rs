//! Tests that need no cluster: the commands that read files, and the project's own rules.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod backtest;
mod import;
mod kruize;
mod layout;
mod plan;
mod project;
mod recommend;
#[path = "../released/mod.rs"]
mod released;
mod released_states;
mod released_surface;
mod report;
mod usage;
mod validate;

use std::io::Write;
use std::process::{Command, Stdio};

struct Ran {
    code: i32,
    out: String,
    err: String,
}

fn snug(args: &[&str], input: &str) -> Ran {
    let mut command = Command::new(option_env!("LOCK_BINARY").unwrap_or(env!("CARGO_BIN_EXE_snug")));
    command.args(args).env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // Ignores a write error, because snug may rightly stop reading early.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    // Whether a command shows progress depends on how busy the machine is.
    let err = err.split_inclusive('\n').filter(|line| !line.starts_with("progress: ")).collect();
    Ran { code: output.status.code().unwrap(), out, err }
}

impl Ran {
    #[track_caller]
    fn json(&self) -> serde_json::Value {
        assert_eq!(self.code, 0, "{}", self.err);
        serde_json::from_str(&self.out).unwrap()
    }
}

fn documented_policy() -> String {
    let page = include_str!("../../docs/guides/policies.md");
    page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap().into()
}
