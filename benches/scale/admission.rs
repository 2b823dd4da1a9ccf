//! Measures the webhook's role alone, beside an empty handler on the same stack.

use std::time::{Duration, Instant};

use crate::Bench;
use crate::empty::EmptyServer;
use crate::load::{Load, LoadResult};
use crate::measure::{peak_memory, time_lists};
use crate::population::Mode;

const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_secs(1);
/// The latency figures are taken at this many requests a second, well below what either server can take.
const OFFERED: u32 = 2000;

pub fn measure(bench: &Bench) {
    let listing = time_lists(&[]);
    let began = Instant::now();
    let snug = bench.start(&["--roles=webhook"]);
    println!("Ready after {:.1?}; lists in pages alone take {listing:.1?}", began.elapsed());

    let empty = EmptyServer::start(bench.certs.path());
    let servers = [(empty.child.id(), empty.port), (snug.child.id(), snug.https)];
    for mode in [Mode::Sized, Mode::NoTarget, Mode::Boosted] {
        let load = Load::new(bench, mode);
        let sized = || snug.metric(r#"snug_admissions_total{result="sized",dry_run="false"}"#);
        let before = sized();
        // The servers take turns, so that a noisy spell falls on both.
        let rounds: Vec<[[LoadResult; 2]; 2]> = (0..ROUNDS)
            .map(|_| servers.map(|(pid, port)| [None, Some(OFFERED)].map(|rate| load.run(pid, port, rate, ROUND))))
            .collect();
        let sent: usize = rounds.iter().flat_map(|round| &round[1]).map(|sample| sample.requests).sum();
        println!("\n{mode:?}: {} of {sent} reviews were answered with a patch", sized() - before);
        report(&rounds);
    }
    println!("API calls for admissions: {}", snug.metric("snug_owner_lookups_total"));
    println!("{}", peak_memory(snug.child.id()));
}

fn report(rounds: &[[[LoadResult; 2]; 2]]) {
    type Figure = fn(&[LoadResult; 2]) -> f64;
    let figures: [(String, Figure); 7] = [
        ("Flat out: CPU a request, µs".into(), |[flat, _]| flat.cpu_micros),
        ("Flat out: requests a second".into(), |[flat, _]| flat.per_second),
        ("Flat out: p50, µs".into(), |[flat, _]| flat.p50_micros),
        ("Flat out: p99, µs".into(), |[flat, _]| flat.p99_micros),
        (format!("At {OFFERED} a second: CPU a request, µs"), |[_, paced]| paced.cpu_micros),
        (format!("At {OFFERED} a second: p50, µs"), |[_, paced]| paced.p50_micros),
        (format!("At {OFFERED} a second: p99, µs"), |[_, paced]| paced.p99_micros),
    ];
    println!("\n| Median of {ROUNDS} rounds | Empty handler | snug | Ratio |\n|---|--:|--:|--:|");
    for (name, figure) in figures {
        let [empty, snug] = [0, 1].map(|server| {
            let mut values: Vec<f64> = rounds.iter().map(|round| figure(&round[server])).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        });
        println!("| {name} | {empty:.0} | {snug:.0} | {:.2} |", snug / empty);
    }
    println!();
}
