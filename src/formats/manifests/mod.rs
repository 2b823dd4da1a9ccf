//! YAML and JSON manifests as people save them.

mod dialect;
mod error;
mod messages;
mod stream;
mod survey;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use self::error::MAX_FOOTPRINT;
pub use self::error::{MAX_BYTES, ManifestError};
use self::survey::{Node, Survey};

#[derive(Debug, Default)]
pub struct Contents {
    pub values: Vec<Value>,
    /// What is sloppy in the file, and how it was read.
    pub warnings: Vec<String>,
}

/// Reads every object in a file, opening `List`s and dropping null fields.
pub fn read(bytes: &[u8]) -> Result<Contents, ManifestError> {
    let Contents { values: documents, warnings } = file_documents(&decode(bytes)?)?;
    let mut values = Vec::new();
    for (document, number) in documents.into_iter().zip(1..) {
        let first_key = document.as_object().and_then(|fields| fields.keys().next().map(String::as_str));
        let start = first_key.or(document.as_str()).map(|word| format!(", and has {word:.40?}")).unwrap_or_default();
        unpack(document, &mut values).ok_or(ManifestError::NotAnObject { number, start })?;
    }
    values.iter_mut().for_each(drop_nulls);
    Ok(Contents { values, warnings })
}

/// Reads the documents in a file as kubectl would, and passes over what Helm prints around them.
pub fn file_documents(text: &str) -> Result<Contents, ManifestError> {
    let (without_messages, warning) = messages::remove(text).unzip();
    let text = dialect::prepare(without_messages.as_deref().unwrap_or(text));
    let survey = |text: &str| stream::parse::<Node, Survey>(text, DuplicateKeyPolicy::PassThrough);
    let (survey, text) = match survey(&text) {
        Ok(survey) => (survey, text),
        Err(error) => {
            let mended = dialect::prepare(&dialect::mend_slips(&text).ok_or(error)?);
            (survey(&mended)?, mended)
        }
    };
    if survey.footprint > MAX_FOOTPRINT {
        return Err(ManifestError::TooManyValues);
    }
    let values = stream::parse::<Value, Vec<_>>(&text, DuplicateKeyPolicy::PassThrough)?;
    let repeats = survey.repeats.iter().map(|(index, path)| {
        let name = values.get(*index).and_then(kind_and_name).unwrap_or_else(|| format!("document {}", index + 1));
        format!("{name}: {path:.200} is given twice, and the last counts; remove one of the two")
    });
    Ok(Contents { warnings: warning.into_iter().chain(repeats).collect(), values })
}

/// Reads the documents in a field of an object. A repeated YAML key is an error there, since no one would see a warning.
pub fn documents(text: &str) -> Result<Vec<Value>, ManifestError> {
    stream::parse::<Value, _>(&dialect::prepare(text), DuplicateKeyPolicy::Error)
}

fn kind_and_name(object: &Value) -> Option<String> {
    Some(format!("{} {}", object["kind"].as_str()?, text(&object["metadata"]["name"])?))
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
            assert_eq!(read(variant).unwrap().values, expected, "{}", String::from_utf8_lossy(variant));
        }
    }

    #[test]
    fn a_word_that_would_overflow_a_number_stays_as_it_is_written() {
        let text =
            "kind: Pod # é 1e999\nx: [7e41093, &a -12E999, *a, '1e999', a 1e999, 1e3, nan, inf]\n8e999: |\n  1e999\n";
        let words = json!(["7e41093", "-12E999", "-12E999", "1e999", "a 1e999", 1000.0, "nan", "inf"]);
        assert_eq!(read(text.as_bytes()).unwrap().values, [json!({"kind": "Pod", "x": words, "8e999": "1e999\n"})]);
    }

    #[test]
    fn what_is_sloppy_is_read_with_a_warning() {
        let pod = "kind: Pod\nmetadata: {name: web}\n";
        let cases = [
            (format!("metadata: {{uid: a}}\n{pod}"), "Pod web: metadata is given twice"),
            (r#"[{"kind": "Pod", "metadata": {"name": "a", "name": "web"}}]"#.into(), "document 1: 0.metadata.name is"),
            (format!("Pulled: example.com/web:1\nDigest: sha256:00\n---\n{pod}"), "from line 1: Pulled: "),
            (format!("Saving 1 charts\nDeleting outdated charts\n---\n{pod}"), "from line 1: Saving"),
            (format!("\nWarning: v1 Endpoints is deprecated: see the notes\n{pod}"), "from line 2: Warning"),
            (
                format!("NAME: web\nVALUES:\nkind: x\nHOOKS:\n---\nMANIFEST:\n---\n{pod}\nNOTES:\n1. Run: a: b\n"),
                "NAME: web",
            ),
        ];
        for (text, expected) in cases {
            let Contents { values, warnings } = read(text.as_bytes()).unwrap();
            assert_eq!(values, [json!({"kind": "Pod", "metadata": {"name": "web"}})], "{text}");
            assert!(warnings.len() == 1 && warnings[0].contains(expected), "{warnings:?}");
        }
    }

    #[test]
    fn slips_of_syntax_that_kubectl_accepts_are_read() {
        let text = "kind: 'Pod'# é\nx: [cat, -]\nz: [-, 7e41093]";
        let expected = json!({"kind": "Pod", "x": ["cat", "-"], "z": ["-", "7e41093"]});
        assert_eq!(read(text.as_bytes()).unwrap().values, [expected]);
    }

    #[test]
    fn a_key_that_overrides_a_merged_one_is_no_repeat() {
        let Contents { values, warnings } = read(b"kind: Pod\na: &a {x: 1, z: 1}\nb: {<<: *a, x: 2}").unwrap();
        assert_eq!((&values[0]["b"], warnings.len()), (&json!({"x": 2, "z": 1}), 0));
    }

    #[test]
    fn a_repeated_key_in_an_objects_field_is_an_error() {
        assert!(documents("a: 1\na: 2").unwrap_err().to_string().contains("remove one of the two"));
    }

    #[test]
    fn a_small_file_that_would_fill_the_memory_is_refused() {
        let text = format!("[{}0]", r#"{"":0},"#.repeat(1_500_000));
        assert!(matches!(read(text.as_bytes()), Err(ManifestError::TooManyValues)));
    }

    #[test]
    fn what_is_no_manifest_is_refused_with_its_place() {
        let deep = format!("kind: Pod\nspec: {}", "[".repeat(100_000));
        let cases: [(&[u8], &str); 5] = [
            (b"kind: Pod\n---\nreplicas: 3\n", "document 2 is not a Kubernetes object, and has \"replicas\""),
            (b"just words", "document 1 is not a Kubernetes object"),
            (b"kind: Pod\nx: .inf\n", "the number at line 2"),
            (b"kind: \xff", "not UTF-8"),
            (deep.as_bytes(), "line 2"),
        ];
        for (bytes, expected) in cases {
            let problem = read(bytes).unwrap_err().to_string();
            assert!(problem.contains(expected), "{problem}");
        }
    }
}
