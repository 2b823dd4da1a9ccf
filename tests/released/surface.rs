//! A part of the public surface as a set of lines, one for each thing that a user may rely on.
//!
//! A released line is kept while today's surface has it, alone or followed by more words. So `.name:`, which was null,
//! is kept by `.name: string`, and a required `.name: string` by `.name: string optional`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Release;

#[derive(Default)]
pub struct Surface(BTreeSet<String>);

impl Surface {
    pub fn add(&mut self, line: String) {
        self.0.insert(line);
    }

    /// Adds the path and the type of everything in a JSON value.
    pub fn add_shape(&mut self, path: &str, value: &Value) {
        let kind = match value {
            Value::Null => "",
            Value::Bool(_) => " boolean",
            Value::Number(_) => " number",
            Value::String(_) => " string",
            Value::Array(items) => {
                items.iter().for_each(|item| self.add_shape(&format!("{path}[]"), item));
                " array"
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    // A key that starts with a digit is data, such as a time, and not a field name.
                    let key = if key.starts_with(|first: char| first.is_ascii_digit()) { "*" } else { key };
                    self.add_shape(&format!("{path}.{key}"), field);
                }
                " object"
            }
        };
        self.add(format!("{path}:{kind}"));
    }

    /// Adds the path, the types and the enumerated values of every field of a JSON Schema.
    pub fn add_schema(&mut self, path: &str, schema: &Value) {
        self.add_field(path, schema, "");
    }

    fn add_field(&mut self, path: &str, schema: &Value, optional: &str) {
        for kind in each(&schema["type"]).filter(|kind| *kind != "null") {
            self.add(format!("{path}: {}{optional}", kind.as_str().unwrap()));
        }
        for extension in ["int-or-string", "preserve-unknown-fields"] {
            if schema[format!("x-kubernetes-{extension}")] == true {
                self.add(format!("{path}: {extension}{optional}"));
            }
        }
        for value in each(&schema["enum"]).chain(each(&schema["const"])).filter(|value| !value.is_null()) {
            self.add(format!("{path} = {value}"));
        }
        for alternative in each(&schema["anyOf"]).chain(each(&schema["oneOf"])) {
            self.add_field(path, alternative, optional);
        }
        for (key, field) in schema["properties"].as_object().into_iter().flatten() {
            let is_required = each(&schema["required"]).any(|required| required == key);
            self.add_field(&format!("{path}.{key}"), field, if is_required { "" } else { " optional" });
        }
        for (suffix, inner) in [("[]", &schema["items"]), (".*", &schema["additionalProperties"])] {
            if inner.is_object() {
                self.add_schema(&format!("{path}{suffix}"), inner);
            }
        }
    }

    /// Adds each bound, pattern, rule and required field of a JSON Schema.
    pub fn add_restrictions(&mut self, path: &str, schema: &Value) {
        let bounds = ["maximum", "minimum", "maxItems", "minItems", "maxLength", "minLength", "maxProperties"];
        for keyword in bounds.into_iter().chain(["pattern", "format"]).filter(|keyword| !schema[keyword].is_null()) {
            self.add(format!("{path}: {keyword} {}", schema[keyword]));
        }
        each(&schema["required"]).for_each(|field| self.add(format!("{path}: requires {field}")));
        each(&schema["x-kubernetes-validations"]).for_each(|one| self.add(format!("{path}: rule {}", one["rule"])));
        if schema["enum"].is_array() {
            self.add(format!("{path}: only listed values"));
        }
        for alternative in each(&schema["anyOf"]).chain(each(&schema["oneOf"])) {
            self.add_restrictions(path, alternative);
        }
        for (key, field) in schema["properties"].as_object().into_iter().flatten() {
            self.add_restrictions(&format!("{path}.{key}"), field);
        }
        for (suffix, inner) in [("[]", &schema["items"]), (".*", &schema["additionalProperties"])] {
            if inner.is_object() {
                self.add_restrictions(&format!("{path}{suffix}"), inner);
            }
        }
    }

    /// Lists the lines of a release's file that this surface lacks.
    pub fn lost_since(&self, release: &Release, topic: &str) -> Vec<String> {
        self.released(release, topic).lines().filter(|line| !self.keeps(line)).map(String::from).collect()
    }

    /// Lists the lines of this surface that a release's file lacks.
    pub fn gained_since(&self, release: &Release, topic: &str) -> Vec<String> {
        let released = self.released(release, topic).lines().map(String::from).collect();
        self.0.difference(&released).cloned().collect()
    }

    /// Reads a release's file. During `make lock-release` it writes that file first.
    fn released(&self, release: &Release, topic: &str) -> String {
        let file = format!("{topic}.txt");
        if Release::being_locked().is_some() {
            let text: String = self.0.iter().map(|line| format!("{line}\n")).collect();
            std::fs::write(release.path(&file), text).unwrap();
        }
        release.read(&file)
    }

    fn keeps(&self, released: &str) -> bool {
        let longer = format!("{released} ");
        self.0.contains(released) || self.0.range(longer.clone()..).next().is_some_and(|line| line.starts_with(&longer))
    }
}

/// Iterates over the items of an array, over a single value, or over nothing for null.
pub fn each(value: &Value) -> impl Iterator<Item = &Value> {
    match value {
        Value::Array(items) => items.iter(),
        Value::Null => [].iter(),
        single => std::slice::from_ref(single).iter(),
    }
}
