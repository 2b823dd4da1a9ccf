//! A stream of YAML documents, or of JSON values as `jq` prints them.

use serde::de::DeserializeOwned;
use serde_saphyr::DuplicateKeyPolicy;

use super::error::ManifestError;

const MAX_DEPTH: usize = 64;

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
