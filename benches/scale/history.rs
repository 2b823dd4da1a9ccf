//! A UsageHistory that holds the last fifteen days of a trace.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use integer_encoding::VarIntWriter;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::traces::{SLOT_SECONDS, usage};

const DAYS: i64 = 15;

pub fn replayed(kind: &str, name: &str, workload: usize) -> Value {
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let observed = json!({"from": now - SignedDuration::from_hours(24 * DAYS), "until": now});
    let container = json!({"name": "app", "observed": observed, "series": series(workload, now)});
    let spec =
        json!({"targetRef": {"kind": kind, "name": name}, "version": 1, "savedAt": now, "containers": [container]});
    json!({"kind": "UsageHistory", "metadata": {"name": format!("{}-{name}", kind.to_lowercase())}, "spec": spec})
}

/// Encodes the tracks of a container that is neither throttled nor a JVM, in format version 1.
fn series(workload: usize, now: Timestamp) -> String {
    type Track = (i64, i64, fn(&[[f64; 2]]) -> f64);
    fn peak<const RESOURCE: usize>(slots: &[[f64; 2]]) -> f64 {
        slots.iter().map(|slot| slot[RESOURCE]).fold(0.0, f64::max)
    }
    let of_usage: [Track; 6] = [
        (1, 300, peak::<0>),
        (2, 300, peak::<1>),
        (3, 900, peak::<0>),
        (5, 900, |slots| slots.iter().map(|[_, bytes]| *bytes).fold(f64::MAX, f64::min)),
        (6, 3600, |_| 3.0),
        (22, 21_600, peak::<1>),
    ];
    // The sizes in force follow the load here too, which takes more room than real ones do.
    let of_sizes: [Track; 5] = [
        (15, 3600, peak::<0>),
        (16, 3600, peak::<1>),
        (18, 3600, |_| 2e9),
        (19, 3600, peak::<0>),
        (20, 3600, peak::<1>),
    ];
    let mut bytes = Vec::new();
    for (number, seconds, summary) in of_usage.into_iter().chain(of_sizes) {
        let (count, each) = (DAYS * 86_400 / seconds, seconds / SLOT_SECONDS);
        let first = now.as_second() / seconds - count;
        let codes = (first..first + count).map(|slot| {
            let slots: Vec<_> = (slot * each..(slot + 1) * each).map(|slot| usage(workload, slot as usize)).collect();
            2 + (summary(&slots) / 1e-5).max(1.0).log(1.01).ceil() as i64
        });
        let steps = codes.scan(0, |before, code| Some(code - std::mem::replace(before, code)));
        [number, first, count].into_iter().chain(steps).for_each(|value| _ = bytes.write_varint(value).unwrap());
    }
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&bytes).unwrap();
    BASE64_STANDARD.encode(encoder.finish().unwrap())
}
