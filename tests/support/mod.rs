//! Helpers shared by the cluster tests and the benchmarks: the lab's API server, manifests, and a snug process.

pub mod api;
pub mod console;
pub mod during;
pub mod manifests;
pub mod metrics;
pub mod process;
pub mod proxy;
pub mod stand_in;
pub mod tunnel;

use std::fmt::Debug;
use std::process::Command;
use std::time::{Duration, Instant};

const AWAIT_TIMEOUT: Duration = Duration::from_secs(90);

/// The `node` tier's timeouts suit a native node, and Pods on an emulated one take several times as long.
fn slowdown() -> u32 {
    let is = |name, value| std::env::var(name).as_deref() == Ok(value);
    if is("LAB_TIER", "node") && is("LAB_NODE", "emulated") { 4 } else { 1 }
}

/// Polls until `observe` returns `expected`, and fails after [`AWAIT_TIMEOUT`].
#[track_caller]
pub fn await_eq<T: PartialEq<E> + Debug, E: Debug>(observe: impl FnMut() -> T, expected: E) {
    await_within(AWAIT_TIMEOUT, observe, expected);
}

#[track_caller]
pub fn await_within<T: PartialEq<E> + Debug, E: Debug>(timeout: Duration, mut observe: impl FnMut() -> T, expected: E) {
    let (began, timeout) = (Instant::now(), timeout * slowdown());
    loop {
        let seen = observe();
        if seen == expected {
            return;
        }
        assert!(began.elapsed() < timeout, "still {seen:?}, and never {expected:?}");
        // Polling slows as a wait goes on, or many tests that wait would starve the cluster that they wait for.
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(25), Duration::from_millis(300)));
    }
}

#[track_caller]
pub fn await_true(observe: impl FnMut() -> bool) {
    await_eq(observe, true);
}

/// Runs a program that must succeed, and returns what it printed.
#[track_caller]
pub fn run(program: &str, args: &[&str]) -> String {
    let output =
        Command::new(program).args(args).output().unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    assert!(output.status.success(), "{program} {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
