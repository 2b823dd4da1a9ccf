//! Moves stored objects forward in time, so that a soak, a boost or a back-off has as long left as when it was stored.
//!
//! A hash of a time cannot be moved, so snug may count a Pod's last OOM kill once more.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use integer_encoding::{VarIntReader, VarIntWriter};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

pub fn shifted(object: &Value, stored_at: Timestamp, now: Timestamp) -> Value {
    let by = now.as_second() - stored_at.as_second();
    let mut object: Value = serde_json::from_str(&shift_timestamps(&object.to_string(), by)).unwrap();
    if object["kind"] == "UsageHistory" {
        for container in object["spec"]["containers"].as_array_mut().unwrap() {
            container["series"] = shift_series(container["series"].as_str().unwrap(), stored_at, by).into();
        }
    }
    object
}

/// Shifts every time in the text, including those in annotations and messages. A fraction of a second stays as it is.
fn shift_timestamps(text: &str, by: i64) -> String {
    const FORMAT: &str = "%Y-%m-%dT%H:%M:%S";
    const LENGTH: usize = "2026-01-01T00:00:00".len();
    let mut shifted = text.to_owned();
    for (start, _) in text.match_indices("20") {
        let place = start..start + LENGTH;
        if let Some(time) = text.get(place.clone()).and_then(|time| format!("{time}Z").parse::<Timestamp>().ok()) {
            shifted.replace_range(place, &(time + SignedDuration::from_secs(by)).strftime(FORMAT).to_string());
        }
    }
    shifted
}

/// In version 1, each track is its number, its first slot, its length and its values, all as varints.
fn shift_series(series: &str, stored_at: Timestamp, by: i64) -> String {
    let mut bytes = Vec::new();
    ZlibDecoder::new(&BASE64_STANDARD.decode(series).unwrap()[..]).read_to_end(&mut bytes).unwrap();
    let (mut rest, mut shifted) = (&bytes[..], Vec::new());
    while !rest.is_empty() {
        let [track, first, length] = [(); 3].map(|()| rest.read_varint::<i64>().unwrap());
        // Slots count from 1970, and a track starts within days of its capture, so the quotient is a slot's length.
        let seconds = (stored_at.as_second() / first + 30) / 60 * 60;
        let values = (0..length).map(|_| rest.read_varint::<i64>().unwrap());
        for number in [track, first + by / seconds, length].into_iter().chain(values) {
            shifted.write_varint(number).unwrap();
        }
    }
    let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(&shifted).unwrap();
    BASE64_STANDARD.encode(encoder.finish().unwrap())
}
