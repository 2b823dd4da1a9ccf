//! Says on standard error what a slow command is doing, until it prints its answer.

use std::io::{self, Write};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::tools::views::text::printable;

/// A command that takes less time than this says nothing.
const FIRST_DELAY: Duration = Duration::from_secs(3);
const TICK: Duration = Duration::from_secs(1);
/// How often a step that goes on is named again, to show that the command is alive.
const REPEAT_INTERVAL: Duration = Duration::from_secs(30);

/// The running command's progress, which is unset before [`begin`] and after [`end`].
static PROGRESS: Mutex<Option<Progress>> = Mutex::new(None);

#[derive(Default)]
struct Progress {
    step: String,
    /// The step that was last named, and how long the command had run by then.
    said: Option<(String, Duration)>,
}

impl Progress {
    /// Returns the line to print when the command has run for this long, if one is due.
    fn line_at(&mut self, elapsed: Duration) -> Option<String> {
        let is_due = match &self.said {
            None => elapsed >= FIRST_DELAY,
            Some((step, at)) => *step != self.step || elapsed >= *at + REPEAT_INTERVAL,
        };
        is_due.then(|| {
            self.said = Some((self.step.clone(), elapsed));
            format!("progress: {} ({} s)", printable(&self.step), elapsed.as_secs())
        })
    }
}

/// A thread does the printing, so that a step which blocks is reported too.
pub fn begin(step: &str) {
    *PROGRESS.lock() = Some(Progress { step: step.into(), said: None });
    let began = Instant::now();
    thread::spawn(move || {
        loop {
            thread::sleep(TICK);
            let mut progress = PROGRESS.lock();
            let Some(progress) = progress.as_mut() else { return };
            if let Some(line) = progress.line_at(began.elapsed()) {
                let _ = writeln!(io::stderr(), "{line}");
            }
        }
    });
}

pub fn step(step: String) {
    if let Some(progress) = PROGRESS.lock().as_mut() {
        progress.step = step;
    }
}

/// Names a step that is one of several alike. `index` counts from zero.
pub fn step_among(doing: &str, index: usize, count: usize) {
    step(if count > 1 { format!("[{}/{count}] {doing}", index + 1) } else { doing.into() });
}

pub fn end() {
    *PROGRESS.lock() = None;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quick_command_is_silent_and_a_slow_one_names_each_step_and_repeats_a_long_one() {
        let mut progress = Progress::default();
        let lines = (1..=50).filter_map(|second| {
            progress.step = if second < 10 { "listing" } else { "waiting\n" }.into();
            progress.line_at(Duration::from_secs(second))
        });
        let expected = ["progress: listing (3 s)", r"progress: waiting\n (10 s)", r"progress: waiting\n (40 s)"];
        assert_eq!(lines.collect::<Vec<_>>(), expected);
    }
}
