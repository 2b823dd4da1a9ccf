//! `UsageHistory`: what a workload's containers have used, as snug stores it.
//!
//! In version 1, `series` is base64 of zlib of each track in turn: its number, its first slot, how many slots it has,
//! and each slot's code less the one before. All are zigzag varints. A track of an unknown number is passed over.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use integer_encoding::VarInt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use litemap::LiteMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::recommendation::Observed;
use super::target_ref::TargetRef;
use crate::model::history::scale::{HIGHEST, ValueCode};
use crate::model::history::series::Series;
use crate::model::history::summary::summarize;
use crate::model::history::{ContainerHistory, History, RETENTION, Span, Track};

pub const VERSION: i64 = 1;
/// The longest encoded series, which leaves the rest of a container's entry space within 24 KiB.
const MAX_SERIES_BYTES: usize = (24 << 10) - 512;
const MAX_INFLATED_BYTES: u64 = 256 << 10;

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "snug.dev", version = "v1", kind = "UsageHistory", namespaced, category = "snug")]
#[kube(doc = "What one workload's containers have used. Written by snug.")]
#[kube(printcolumn(name = "Kind", type_ = "string", json_path = ".spec.targetRef.kind"))]
#[kube(printcolumn(name = "Workload", type_ = "string", json_path = ".spec.targetRef.name"))]
#[kube(printcolumn(name = "Saved", type_ = "date", json_path = ".spec.savedAt"))]
#[serde(rename_all = "camelCase")]
pub struct UsageHistorySpec {
    pub target_ref: TargetRef,
    /// The version of the encoding of `series`.
    pub version: i64,
    /// When snug saved this.
    pub saved_at: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Cursor>,
    /// Whether the series are only a summary for charts, because Prometheus keeps the past.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<bool>,
    /// Each container's usage.
    #[serde(default)]
    pub containers: Vec<StoredContainer>,
}

/// How far Prometheus has been read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cursor {
    /// A hash of the server and the queries. When it changes, the past is read again.
    pub source: String,
    /// The time up to which the source has been read.
    pub until: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StoredContainer {
    /// The container's name.
    pub name: String,
    /// The span of time over which the container has been measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<Observed>,
    /// The samples, compressed and in base64.
    pub series: String,
}

impl UsageHistorySpec {
    pub fn open(&self) -> Result<History, String> {
        match self.version {
            VERSION => restore(&self.containers),
            other => Err(format!("spec.version is {other}; use the release of snug that wrote it")),
        }
    }
}

pub fn store(history: &History) -> Vec<StoredContainer> {
    // An empty series would read as damage, and cost the other containers their history too.
    let each =
        history.iter().filter(|(_, history)| !history.tracks.is_empty()).map(|(name, history)| StoredContainer {
            name: name.clone(),
            observed: history
                .span
                .map(|span| Observed { runs: (history.runs > 0).then_some(history.runs), ..span.into() }),
            series: encode_within_limit(history.tracks.clone()),
        });
    each.collect()
}

/// Stores only what charts read, coarsely.
pub fn store_summary(mut history: History) -> Vec<StoredContainer> {
    for ContainerHistory { tracks, .. } in history.values_mut() {
        *tracks = tracks.iter().filter_map(|(&track, series)| Some((track, summarize(track, series)?))).collect();
    }
    store(&history)
}

pub fn restore(containers: &[StoredContainer]) -> Result<History, String> {
    let each = containers.iter().map(|StoredContainer { name, observed, series }| {
        let tracks = decode(series).ok_or_else(|| format!("the series of container {name} cannot be decoded"))?;
        let span = observed.as_ref().map(|observed| Span { from: observed.from.0, until: observed.until.0 });
        let runs = observed.as_ref().and_then(|observed| observed.runs).unwrap_or(0);
        Ok((name.clone(), ContainerHistory { span, tracks, runs }))
    });
    each.collect()
}

/// Encodes the tracks within the size limit. CPU and memory fit even uncompressed. If the other tracks do not, they
/// lose their oldest days, starting with those that only charts read.
fn encode_within_limit(mut tracks: LiteMap<Track, Series>) -> String {
    let mut encoded = encode(&tracks);
    let groups = [
        Track::MemoryStall..=Track::IoStall,
        Track::CpuRequest..=Track::MemoryRecommended,
        Track::CpuPeak..=Track::InactiveFile,
    ];
    for (group, days) in groups.iter().flat_map(|group| (0..15).rev().map(move |days| (group, days))) {
        if encoded.len() <= MAX_SERIES_BYTES {
            break;
        }
        for (track, series) in tracks.iter_mut().filter(|(track, _)| group.contains(track)) {
            series.keep(series.last() + 1 - days * 86_400 / track.seconds()..=series.last());
        }
        encoded = encode(&tracks);
    }
    encoded
}

fn encode(tracks: &LiteMap<Track, Series>) -> String {
    let mut bytes = Vec::new();
    for (&track, Series { first, codes }) in tracks.iter().filter(|(_, series)| !series.codes.is_empty()) {
        let codes = codes.all();
        let steps =
            codes.iter().scan(0, |before, &code| Some(i64::from(code) - std::mem::replace(before, code.into())));
        for number in [track as i64, *first, codes.len() as i64].into_iter().chain(steps) {
            let mut buffer = [0; 10];
            let length = number.encode_var(&mut buffer);
            bytes.extend(&buffer[..length]);
        }
    }
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    // Writing to memory cannot fail.
    BASE64_STANDARD.encode(encoder.write_all(&bytes).and_then(|()| encoder.finish()).unwrap_or_default())
}

fn decode(text: &str) -> Option<LiteMap<Track, Series>> {
    let packed = BASE64_STANDARD.decode(text).ok()?;
    let mut bytes = Vec::new();
    ZlibDecoder::new(&packed[..]).take(MAX_INFLATED_BYTES).read_to_end(&mut bytes).ok()?;
    let mut rest = &bytes[..];
    let mut tracks = LiteMap::new();
    while !rest.is_empty() {
        let mut next = || {
            let (number, length) = i64::decode_var(rest)?;
            rest = &rest[length..];
            Some(number)
        };
        let number = next()?;
        let first = i32::try_from(next()?).ok()?;
        let count = next()?;
        let count = Some(count).filter(|count| (1..=Track::Cpu.slots_in(RETENTION)).contains(count))?;
        let mut codes = Vec::with_capacity(count as usize);
        let mut code = 0_i64;
        for _ in 0..count {
            code = code.checked_add(next()?)?;
            codes.push(ValueCode::try_from(code).ok().filter(|&code| code <= HIGHEST)?);
        }
        let track = u8::try_from(number).ok().and_then(Track::from_repr);
        tracks.extend(track.map(|track| (track, Series { first: first.into(), codes: codes.into() })));
    }
    (!bytes.is_empty() && (bytes.len() as u64) < MAX_INFLATED_BYTES).then_some(tracks)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use strum::VariantArray;

    use super::*;
    use crate::fixtures::seeded;

    /// Fills every track with random codes that vary by up to `spread`.
    fn noise(spread: ValueCode, seed: u64) -> History {
        let mut random = fastrand::Rng::with_seed(seed);
        let tracks = Track::VARIANTS.iter().map(|&track| {
            let codes: Vec<_> = (0..track.most_slots()).map(|_| random.u16(HIGHEST - spread..=HIGHEST)).collect();
            (track, Series { first: 1_800_000_000 / track.seconds(), codes: codes.into() })
        });
        [("app".into(), ContainerHistory { span: None, tracks: tracks.collect(), runs: 0 })].into()
    }

    #[test]
    fn version_1_stays_readable() {
        let tracks = decode("eJxjath2h5XtAv95/mv8xxgZmLgAOtcFlQ==").unwrap();
        assert_eq!(
            tracks,
            [(Track::Cpu, Series { first: 6_000_000, codes: vec![1000, 0, 1003].into() })].into_iter().collect()
        );
    }

    #[test]
    fn a_container_that_had_only_a_later_releases_tracks_spoils_nothing() {
        let mut history = noise(10, 1);
        history.insert("other".into(), ContainerHistory::default());
        assert!(restore(&store(&history)).unwrap() == noise(10, 1));
    }

    #[test]
    fn all_usage_is_stored_whole_if_it_varies_threefold_or_with_a_jvm_twofold() {
        let without = |mut history: History, tracks: std::ops::RangeInclusive<Track>| {
            history.values_mut().for_each(|history| history.tracks.retain(|track, _| !tracks.contains(track)));
            history
        };
        let usage = |history| {
            without(without(history, Track::CpuRequest..=Track::MemoryRecommended), Track::MemoryStall..=Track::IoStall)
        };
        for history in [without(noise(110, 1), Track::HeapLow..=Track::StartupHeap), noise(70, 1)] {
            assert!(usage(restore(&store(&history)).unwrap()) == usage(history));
        }
    }

    proptest! {
        #![proptest_config(seeded(6))]

        #[test]
        fn any_history_keeps_all_its_cpu_and_memory_within_24_kib(spread in 100..HIGHEST, seed: u64) {
            let history = noise(spread, seed);
            let stored = store(&history);
            prop_assert!(serde_json::to_string(&stored).unwrap().len() <= 24 << 10);
            for track in [Track::Cpu, Track::Memory] {
                prop_assert_eq!(&restore(&stored).unwrap()["app"].tracks[&track], &history["app"].tracks[&track]);
            }
        }

        #[test]
        fn damage_anywhere_is_noticed(place in 0..10_000_usize) {
            let mut text = encode(&noise(50, 1)["app"].tracks);
            prop_assert_eq!(decode(&text[..place / 4 * 4]), None);
            text.replace_range(place..=place, if &text[place..=place] == "A" { "B" } else { "A" });
            prop_assert_eq!(decode(&text), None);
        }
    }

    #[test]
    fn a_summary_of_the_noisiest_usage_fits_in_2_kib_and_is_never_below_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut noisy = |track: Track| {
            let codes: Vec<ValueCode> = (0..track.most_slots()).map(|_| random.u16(1000..1300)).collect();
            (track, Series { first: 500_000 * 3600 / track.seconds(), codes: codes.into() })
        };
        let tracks = <Track as strum::VariantArray>::VARIANTS.iter().map(|&track| noisy(track)).collect();
        let history = History::from([("app".into(), ContainerHistory { span: None, tracks, runs: 0 })]);
        let stored = store_summary(history.clone());
        assert!(stored[0].series.len() < 2048, "{}", stored[0].series.len());
        let (whole, summary) =
            (&history["app"].tracks[&Track::Memory], &restore(&stored).unwrap()["app"].tracks[&Track::Memory]);
        assert!((whole.first..=whole.last()).all(|slot| summary.get(slot) >= whole.get(slot)));
    }
}
