//! A made-up UsageHistory.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use integer_encoding::VarIntWriter;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub fn made_up(deployment: &str, seed: u64) -> Value {
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let container = json!({"name": "app", "observed": {"from": now - SignedDuration::from_hours(360), "until": now}, "series": series(seed, now)});
    let spec = json!({"targetRef": {"kind": "Deployment", "name": deployment}, "version": 1, "savedAt": now, "containers": [container]});
    json!({"kind": "UsageHistory", "metadata": {"name": format!("deployment-{deployment}")}, "spec": spec})
}

/// Encodes fifteen days of every track but a JVM's, in format version 1. CPU varies threefold from slot to slot, and
/// memory by a third.
fn series(seed: u64, now: Timestamp) -> String {
    let cpu = 1000..1110;
    let memory = 3050..3080;
    let tracks = [
        (300, &cpu),
        (300, &memory),
        (900, &cpu),
        (900, &(700..810)),
        (900, &memory),
        (3600, &(1260..1270)),
        (3600, &(1500..1560)),
        (900, &cpu),
        (900, &memory),
    ];
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = Vec::new();
    let sizes = [&cpu, &memory].repeat(3).into_iter().map(|codes| (3600, codes)).zip(15..);
    for ((seconds, codes), number) in tracks.into_iter().zip(1_i64..).chain(sizes) {
        let count = 15 * 86_400 / seconds;
        let steps = (0..count)
            .map(|_| random.i64(codes.clone()))
            .scan(0, |before, code| Some(code - std::mem::replace(before, code)));
        [number, now.as_second() / seconds - count, count]
            .into_iter()
            .chain(steps)
            .for_each(|value| _ = bytes.write_varint(value).unwrap());
    }
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&bytes).unwrap();
    BASE64_STANDARD.encode(encoder.finish().unwrap())
}
