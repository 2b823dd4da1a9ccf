//! A stream of YAML documents, or of JSON values as `jq` prints them.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_saphyr::DuplicateKeyPolicy;
use serde_saphyr::granit_parser::{Parser, ScalarStyle};

use super::error::ManifestError;

const MAX_DEPTH: usize = 64;

/// Rewrites what the parser would refuse and kubectl reads.
pub fn prepare(text: &str) -> String {
    // Joining files leaves a byte order mark at the start of each.
    quote_overflows(&text.replace('\u{feff}', "")).into_owned()
}

pub fn parse<Document: DeserializeOwned, All: FromIterator<Document>>(
    text: &str,
    duplicate_keys: DuplicateKeyPolicy,
) -> Result<All, ManifestError> {
    if let Ok(all) = serde_json::Deserializer::from_str(text).into_iter().collect() {
        return Ok(all);
    }
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: 100_000,
            max_nodes: 10_000_000,
            max_events: 20_000_000,
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: duplicate_keys,
        emit_comments: false,
        // A container may be called `y`, and a setting may be `off`.
        strict_booleans: true,
        with_snippet: false,
    };
    let documents = serde_saphyr::from_multiple_with_options(text, options);
    documents.map(All::from_iter).map_err(|error| ManifestError::Syntax(for_users(&error.to_string())))
}

/// Quotes each plain scalar that spells a number too large for a float, such as the commit `7e41093`. kubectl takes it
/// for text and prints it bare, and the parser has no option that keeps its spelling.
fn quote_overflows(text: &str) -> Cow<'_, str> {
    if !text.split(|c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c)).any(overflows) {
        return text.into();
    }
    let events = Parser::new_from_str(text).map_while(Result::ok);
    let places = events.filter_map(|(event, span)| match event.scalar()? {
        (scalar, ScalarStyle::Plain) if overflows(scalar) => span.byte_range(),
        _ => None,
    });
    let (mut quoted, mut copied) = (String::new(), 0);
    for place in places {
        if let Some((before, scalar)) = text.get(copied..place.start).zip(text.get(place.clone())) {
            quoted.extend([before, "\"", scalar, "\""]);
            copied = place.end;
        }
    }
    quoted.extend(text.get(copied..));
    quoted.into()
}

fn overflows(scalar: &str) -> bool {
    scalar.ends_with(|c: char| c.is_ascii_digit()) && scalar.parse().is_ok_and(f64::is_infinite)
}

/// Rewords the messages in which the parser speaks of its own options.
fn for_users(message: &str) -> String {
    match message.split_once("budget breached") {
        Some((before, rest)) => {
            let place = rest.find(" at line").map_or("", |start| &rest[start..]);
            format!("{before}it nests more than {MAX_DEPTH} levels or expands too far{place}; simplify or split it")
        }
        None if message.contains("non-finite float") => {
            let place = message.find(" at line").map_or("", |start| &message[start..]);
            format!("JSON cannot hold the number{place}; put it in quotes")
        }
        None => message.replace(", set DuplicateKeyPolicy in Options if acceptable", "; remove one of the two"),
    }
}
