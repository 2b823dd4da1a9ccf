//! What the cluster tests and the benchmarks share: the lab's API server, manifests, and a snug to run.

pub mod api;
pub mod console;
pub mod during;
pub mod manifests;
pub mod metrics;
pub mod process;
pub mod proxy;
pub mod stand_in;

use std::fmt::Debug;
use std::process::Command;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `look` gives `expected`.
#[track_caller]
pub fn await_eq<T: PartialEq<E> + Debug, E: Debug>(look: impl FnMut() -> T, expected: E) {
    await_within(PATIENCE, look, expected);
}

#[track_caller]
pub fn await_within<T: PartialEq<E> + Debug, E: Debug>(patience: Duration, mut look: impl FnMut() -> T, expected: E) {
    let deadline = Instant::now() + patience;
    loop {
        let seen = look();
        if seen == expected {
            return;
        }
        assert!(Instant::now() < deadline, "still {seen:?}, and never {expected:?}");
        std::thread::sleep(Duration::from_millis(if patience > PATIENCE { 500 } else { 25 }));
    }
}

#[track_caller]
pub fn await_true(look: impl FnMut() -> bool) {
    await_eq(look, true);
}

/// Runs a program that must succeed, and returns what it printed.
#[track_caller]
pub fn run(program: &str, args: &[&str]) -> String {
    let output =
        Command::new(program).args(args).output().unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    assert!(output.status.success(), "{program} {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
