//! Repeats an action on another thread while a test runs.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// Stops the repeating thread even if the test panics.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

pub fn during<T>(every_ms: u64, mut repeated: impl FnMut() + Send, test: impl FnOnce() -> T) -> T {
    let stop = AtomicBool::new(false);
    std::thread::scope(|threads| {
        let _stop = Stop(&stop);
        threads.spawn(|| {
            while !stop.load(Relaxed) {
                repeated();
                // This sleep sets the rate of the repeated action. It does not wait for any condition.
                std::thread::sleep(Duration::from_millis(every_ms));
            }
        });
        test()
    })
}
