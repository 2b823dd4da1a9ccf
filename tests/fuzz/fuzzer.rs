//! libFuzzer's entry to the parsers that are snug's own. `make fuzz` builds it, and `PARSER` picks one.
//!
//! snug has no library, so this is built from the same source files: the pure rows of the layout, and the pure files of
//! `webhook` and `tools` that hold a parser.

#![no_main]
#![expect(clippy::unwrap_used, clippy::panic, reason = "a panic is a finding")]
#![expect(dead_code, unused_imports, reason = "no parser reaches all of these modules")]

#[path = "../../src/api/mod.rs"]
mod api;
#[path = "../../src/formats/mod.rs"]
mod formats;
#[path = "../../src/tools/import/mod.rs"]
mod import;
#[path = "../../src/index/mod.rs"]
mod index;
#[path = "../../src/model/mod.rs"]
mod model;
mod parsers;
#[path = "../../src/webhook/patch.rs"]
mod patch;
#[path = "../../src/recommend/mod.rs"]
mod recommend;
#[path = "../../src/reconcile/mod.rs"]
mod reconcile;
#[path = "../../src/webhook/review.rs"]
mod review;
#[path = "../../src/settings/mod.rs"]
mod settings;
#[path = "../../src/sizing/mod.rs"]
mod sizing;

use std::sync::LazyLock;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").unwrap().as_str() {
    "quantities" => parsers::quantity,
    "durations" => parsers::duration,
    "schedules" => parsers::schedule,
    "settings" => parsers::setting,
    "jvm-flags" => parsers::jvm_flags,
    "reviews" => parsers::review,
    "imports" => parsers::import,
    "history" => parsers::history,
    other => panic!("there is no parser {other}; tests/fuzz/seeds has a file for each"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));
