//! Measures how long the console's pages take.

use std::time::Instant;

use crate::measure::peak_memory;
use crate::support::await_within;
use crate::support::console::Console;
use crate::{Bench, SETTLE_TIMEOUT};

pub fn measure(bench: &Bench) {
    let middle = format!("/workloads?sort=savings&page={}", bench.workloads / 100);
    let console = Console::start(&[]);
    let began = Instant::now();
    let load = |path: &str| {
        let start = Instant::now();
        let (status, body) = console.fetch(path, &[]);
        assert_eq!(status, 200, "{body}");
        (start.elapsed(), body)
    };
    load("/");
    println!("The console's first page took {:.1?}", began.elapsed());
    await_within(SETTLE_TIMEOUT, || load("/").1.contains("Usage may be missing"), false);
    println!("It had all usage after {:.1?}\n\n| Page | Median of 21, ms |\n|---|--:|", began.elapsed());
    let one = "/workloads/bench-7/deployment/web-350";
    for path in ["/", &middle, "/workloads?search=web-35", one, &format!("{one}/apply")] {
        let mut times: Vec<_> = (0..21).map(|_| load(path).0).collect();
        times.sort();
        println!("| `{path}` | {} |", times[10].as_millis());
    }
    println!("\n{}", peak_memory(console.child.id()));
}
