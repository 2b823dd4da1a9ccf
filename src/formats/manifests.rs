//! YAML and JSON manifests as people save them.

use serde::de::DeserializeOwned;
use serde_json::Value;

pub const MAX_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("it is larger than {} MiB; split it into several files", MAX_BYTES >> 20)]
    TooLarge,
    #[error("it is not UTF-8 or UTF-16 text; save it as UTF-8")]
    Encoding,
    #[error("{0}")]
    Syntax(String),
    #[error("document {0} is not a Kubernetes object; give it apiVersion, kind and metadata.name")]
    NotAnObject(usize),
}

/// Reads every object in a file, opening `List`s and dropping null fields.
pub fn read(bytes: &[u8]) -> Result<Vec<Value>, ManifestError> {
    let mut objects = Vec::new();
    for (index, document) in documents(&decode(bytes)?)?.into_iter().enumerate() {
        unpack(document, &mut objects).ok_or(ManifestError::NotAnObject(index + 1))?;
    }
    objects.iter_mut().for_each(drop_nulls);
    Ok(objects)
}

/// Reads the values in a stream of YAML documents, or of JSON values as `jq` prints them.
pub fn documents(text: &str) -> Result<Vec<Value>, ManifestError> {
    // Joining files leaves a byte order mark at the start of each.
    let text = text.replace('\u{feff}', "");
    if let Ok(values) = serde_json::Deserializer::from_str(&text).into_iter().collect() {
        return Ok(values);
    }
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: 100_000,
            max_nodes: 10_000_000,
            max_events: 20_000_000,
            enforce_alias_anchor_ratio: false,
        },
        // A container may be called `y`, and a setting may be `off`.
        strict_booleans: true,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(&text, options)
        .map_err(|error| ManifestError::Syntax(for_users(&error.to_string())))
}

/// Rewords the two messages in which the parser speaks of its own options.
fn for_users(message: &str) -> String {
    match message.split_once("budget breached") {
        Some((before, rest)) => {
            let place = rest.find(" at line").map_or("", |start| &rest[start..]);
            format!("{before}it nests more than {MAX_DEPTH} levels or expands too far{place}; simplify or split it")
        }
        None => message.replace(", set DuplicateKeyPolicy in Options if acceptable", "; remove one of the two"),
    }
}

/// Decodes a file's text. PowerShell redirects output as UTF-16 with a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String, ManifestError> {
    if bytes.len() > MAX_BYTES {
        return Err(ManifestError::TooLarge);
    }
    let (encoding, mark) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((encoding_rs::UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
    text.map(String::from).ok_or(ManifestError::Encoding)
}

/// Flattens documents that may be arrays or `List`s into their objects, whether or not those have a kind.
pub fn entries(documents: Vec<Value>) -> Vec<Value> {
    let opened = documents.into_iter().flat_map(|mut document| match document {
        Value::Null => Vec::new(),
        Value::Object(fields) if fields.is_empty() => Vec::new(),
        Value::Array(items) => entries(items),
        _ => match document["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(String::from) {
            Some(kind) => entries(items_of(&mut document, &kind)),
            None => vec![document],
        },
    });
    opened.collect()
}

/// Returns the paths of the fields that the API server would refuse or drop.
pub fn unknown_fields<Spec: DeserializeOwned>(spec: &Value) -> Vec<String> {
    let mut unknown = Vec::new();
    let _: Result<Spec, _> = serde_ignored::deserialize(spec, |path| unknown.push(path.to_string().replace(".?", "")));
    unknown
}

/// Reads a string, or the number that YAML made of one.
pub fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or_else(|| value.as_number().map(ToString::to_string))
}

/// Reads a number, or a string that spells one.
pub fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

fn unpack(mut document: Value, objects: &mut Vec<Value>) -> Option<()> {
    let items = match &mut document {
        Value::Null => return Some(()),
        Value::Object(fields) if fields.is_empty() => return Some(()),
        Value::Array(items) => std::mem::take(items),
        list => match list["kind"].as_str()?.strip_suffix("List").map(String::from) {
            Some(kind) if list.get("items").is_some() => items_of(list, &kind),
            _ => {
                objects.push(document);
                return Some(());
            }
        },
    };
    items.into_iter().try_for_each(|item| unpack(item, objects))
}

/// Takes a list's items and gives them a type, which the API server leaves off in a list such as `DeploymentList`.
fn items_of(list: &mut Value, kind: &str) -> Vec<Value> {
    let mut items = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
    if kind.is_empty() {
        return items;
    }
    for item in items.iter_mut().filter_map(Value::as_object_mut) {
        item.entry("kind").or_insert(kind.into());
        item.entry("apiVersion").or_insert(list["apiVersion"].clone());
    }
    items
}

pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn files_as_people_save_them_read_like_clean_ones() {
        let clean = "apiVersion: v1\nkind: Pod\n";
        let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let variants: [&[u8]; 9] = [
            b"\xef\xbb\xbfapiVersion: v1\r\nkind: Pod\r\n",
            b"# a comment\n---\n---\napiVersion: v1 # another\nkind: Pod\n---\n{}\n...\n",
            b"apiVersion: v1\nkind: Pod\nspec:\n",
            b"kind: List\nitems:\n- {apiVersion: v1, kind: Pod}\n",
            b"apiVersion: v1\nkind: PodList\nitems: [{}]\n",
            b"kind: List\nitems:\n---\napiVersion: v1\nkind: Pod\n",
            b"{\n\t\"apiVersion\": \"v1\",\n\t\"kind\": \"Pod\"\n}",
            b"[{\"apiVersion\": \"v1\", \"kind\": \"Pod\"}] []",
            &utf16,
        ];
        for variant in variants {
            let expected = [json!({"apiVersion": "v1", "kind": "Pod"})];
            assert_eq!(read(variant).unwrap(), expected, "{}", String::from_utf8_lossy(variant));
        }
    }

    #[test]
    fn what_is_no_manifest_is_refused_with_its_place() {
        let deep = format!("kind: Pod\nspec: {}", "[".repeat(100_000));
        let cases: [(&[u8], &str); 5] = [
            (b"kind: Pod\n---\nreplicas: 3\n", "document 2 is not a Kubernetes object"),
            (b"just words", "document 1 is not a Kubernetes object"),
            (b"kind: Pod\nkind: Job\n", "line 2"),
            (b"kind: \xff", "not UTF-8"),
            (deep.as_bytes(), "line 2"),
        ];
        for (bytes, expected) in cases {
            let problem = read(bytes).unwrap_err().to_string();
            assert!(problem.contains(expected), "{problem}");
        }
    }
}
