//! Sets values in a YAML text.

use std::collections::BTreeMap;
use std::ops::Range;

use super::tree::{Content, Node, Source};

const INDENT: usize = 2;

/// Values to set. Each is a word that needs no quotes in YAML.
pub enum Patch {
    Word(String),
    Map(Vec<(String, Patch)>),
}

pub struct Editor<'a> {
    source: &'a Source<'a>,
    splices: Vec<(Range<usize>, String)>,
    /// Each value that the text should have afterwards, by the offset of the map that it was set in and its path there.
    expected: BTreeMap<usize, Vec<(String, String)>>,
}

impl<'a> Editor<'a> {
    pub fn new(source: &'a Source<'a>) -> Self {
        Self { source, splices: Vec::new(), expected: BTreeMap::new() }
    }

    /// Merges a patch into one key of a map.
    pub fn set(&mut self, map: &Node, key: &str, patch: Patch) {
        patch.list_words(&format!("/{key}"), self.expected.entry(identity(map)).or_default());
        self.merge(map, &[(key.into(), patch)]);
    }

    /// Returns the new text, or `None` if reading it back shows any other change than was asked for.
    pub fn finish(mut self) -> Option<String> {
        self.splices.sort_by_key(|(range, _)| range.start);
        let (mut text, mut copied) = (String::new(), 0);
        for (range, replacement) in &self.splices {
            text.extend([self.source.text.get(copied..range.start)?, replacement]);
            copied = range.end;
        }
        text += self.source.text.get(copied..)?;
        let wanted = values(&self.source.documents, &self.expected);
        (values(&Source::parse(&text).ok()?.documents, &BTreeMap::new()) == wanted).then_some(text)
    }

    fn merge(&mut self, map: &Node, entries: &[(String, Patch)]) {
        let Content::Map { is_flow, entries: present } = &map.content else { return };
        // JSON is YAML whose keys are in double quotes, and its values have to be so too.
        let quote =
            if present.iter().any(|(key, _)| self.written(key).starts_with('"')) || self.is_json() { "\"" } else { "" };
        let mut missing = Vec::new();
        for entry @ (name, patch) in entries {
            let Some((key, value)) = map.entry(name) else {
                missing.push(entry);
                continue;
            };
            match (patch, &value.content) {
                (Patch::Map(inner), Content::Map { .. }) => self.merge(value, inner),
                (Patch::Map(inner), Content::Empty) => {
                    self.add_lines(key.range.end, self.column(key) + INDENT, inner.iter())
                }
                _ => {
                    let own_quote = ["\"", "'"].into_iter().find(|quote| self.written(value).starts_with(quote));
                    self.splices.push((value.range.clone(), patch.in_flow(own_quote.unwrap_or(quote))));
                }
            }
        }
        match (present.last(), is_flow) {
            _ if missing.is_empty() => {}
            (Some((key, value)), false) => self.add_lines(value.range.end, self.column(key), missing.into_iter()),
            (last, _) => {
                let (at, comma) = last.map_or((map.range.start + 1, ""), |(_, value)| (value.range.end, ", "));
                self.splices.push((at..at, format!("{comma}{}", in_flow(missing.into_iter(), quote))));
            }
        }
    }

    /// Adds entries below the line that has this offset, and so after any comment on it.
    fn add_lines<'p>(&mut self, offset: usize, column: usize, entries: impl Iterator<Item = &'p (String, Patch)>) {
        let text = self.source.text;
        let end =
            text.get(offset..).and_then(|rest| rest.find(['\r', '\n'])).map_or(text.len(), |length| offset + length);
        let line_break = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let mut lines = String::new();
        entries.for_each(|(name, patch)| patch.in_block(name, line_break, column, &mut lines));
        self.splices.push((end..end, lines));
    }

    fn is_json(&self) -> bool {
        matches!(&self.source.documents[..], [only] if only.entries().first().is_some_and(|(key, _)| self.written(key).starts_with('"')))
    }

    fn written(&self, node: &Node) -> &str {
        self.source.text.get(node.range.clone()).unwrap_or_default()
    }

    fn column(&self, key: &Node) -> usize {
        let before = self.source.text.get(self.source.line_start(key.range.start)..key.range.start);
        before.unwrap_or_default().trim_start_matches('\u{feff}').chars().count()
    }
}

impl Patch {
    fn in_flow(&self, quote: &str) -> String {
        match self {
            Self::Word(word) => format!("{quote}{word}{quote}"),
            Self::Map(entries) => format!("{{{}}}", in_flow(entries.iter(), quote)),
        }
    }

    fn in_block(&self, name: &str, line_break: &str, column: usize, lines: &mut String) {
        *lines += &format!("{line_break}{:column$}{name}:", "");
        match self {
            Self::Word(word) => *lines += &format!(" {word}"),
            Self::Map(entries) => {
                entries.iter().for_each(|(name, patch)| patch.in_block(name, line_break, column + INDENT, lines))
            }
        }
    }

    fn list_words(&self, path: &str, words: &mut Vec<(String, String)>) {
        match self {
            Self::Word(word) => words.push((path.into(), word.clone())),
            Self::Map(entries) => {
                entries.iter().for_each(|(name, patch)| patch.list_words(&format!("{path}/{name}"), words))
            }
        }
    }
}

fn in_flow<'p>(entries: impl Iterator<Item = &'p (String, Patch)>, quote: &str) -> String {
    let each = entries.map(|(name, patch)| format!("{quote}{name}{quote}: {}", patch.in_flow(quote)));
    each.collect::<Vec<_>>().join(", ")
}

/// Tells a map from any other. Its own start can be that of its parent, but that of its first key cannot.
fn identity(map: &Node) -> usize {
    map.entries().first().map_or(usize::MAX, |(key, _)| key.range.start)
}

/// Lists every value that is not null by its path, with the expected ones in place of those that are there.
fn values(documents: &[Node], expected: &BTreeMap<usize, Vec<(String, String)>>) -> BTreeMap<String, String> {
    fn visit(
        node: &Node,
        path: &str,
        expected: &BTreeMap<usize, Vec<(String, String)>>,
        all: &mut BTreeMap<String, String>,
    ) {
        if let (Some(text), false) = (node.as_str(), node.is_null()) {
            all.insert(path.into(), text.into());
        }
        for (key, value) in node.entries() {
            visit(value, &format!("{path}/{}", key.as_str().unwrap_or_default()), expected, all);
        }
        for (index, item) in node.items().iter().enumerate() {
            visit(item, &format!("{path}/{index}"), expected, all);
        }
        let set = expected.get(&identity(node)).into_iter().flatten();
        all.extend(set.map(|(rest, word)| (format!("{path}{rest}"), word.clone())));
    }
    let mut all = BTreeMap::new();
    documents.iter().enumerate().for_each(|(index, document)| visit(document, &index.to_string(), expected, &mut all));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sets `r.requests` in the first map that has the key `name`.
    fn edited(text: &str) -> Option<String> {
        fn find(node: &Node) -> Option<&Node> {
            let mut children = node.entries().iter().map(|(_, value)| value).chain(node.items());
            node.get("name").map(|_| node).or_else(|| children.find_map(find))
        }
        let source = Source::parse(text).unwrap();
        let mut editor = Editor::new(&source);
        let words = [("cpu", "5m"), ("memory", "6Mi")].map(|(name, word)| (name.into(), Patch::Word(word.into())));
        let patch = Patch::Map(vec![("requests".into(), Patch::Map(words.into()))]);
        editor.set(source.documents.iter().find_map(find).unwrap(), "r", patch);
        editor.finish()
    }

    #[test]
    fn only_the_values_that_are_set_change_whatever_the_layout() {
        let cases = [
            (
                "# é\nname: a\nr:\n    requests:  # why\n        memory: '1Gi'  # peak\n        cpu:   \"1\" # x\n\n# end\n",
                "# é\nname: a\nr:\n    requests:  # why\n        memory: '6Mi'  # peak\n        cpu:   \"5m\" # x\n\n# end\n",
            ),
            (
                "\u{feff}name: a\r\nr:\r\n  requests:\r\n    cpu: 1 # one\r\nz: 1",
                "\u{feff}name: a\r\nr:\r\n  requests:\r\n    cpu: 5m # one\r\n    memory: 6Mi\r\nz: 1",
            ),
            ("name: a\nr: {}  # note\n", "name: a\nr: {requests: {cpu: 5m, memory: 6Mi}}  # note\n"),
            ("name: a\nr: ~\n", "name: a\nr: {requests: {cpu: 5m, memory: 6Mi}}\n"),
            ("name: a\nr:  # note\nz: 1\n", "name: a\nr:  # note\n  requests:\n    cpu: 5m\n    memory: 6Mi\nz: 1\n"),
            ("{name: a, r: {requests: {cpu: 1, }}}", "{name: a, r: {requests: {cpu: 5m, memory: 6Mi, }}}"),
            (
                r#"{"name": "a", "r": {"requests": {"cpu": 1}}, "z": {}}"#,
                r#"{"name": "a", "r": {"requests": {"cpu": "5m", "memory": "6Mi"}}, "z": {}}"#,
            ),
            (r#"{"name": "a", "r": {}}"#, r#"{"name": "a", "r": {"requests": {"cpu": "5m", "memory": "6Mi"}}}"#),
            (
                "x: 1\n---\n- name: a\n  args:\n  - |\n    run\n\n- b\n",
                "x: 1\n---\n- name: a\n  args:\n  - |\n    run\n  r:\n    requests:\n      cpu: 5m\n      memory: 6Mi\n\n- b\n",
            ),
            (
                "values: |  # chart\n  name: a\n  r:\n    requests: {cpu: 1, memory: 2}\nz: 1\n",
                "values: |  # chart\n  name: a\n  r:\n    requests: {cpu: 5m, memory: 6Mi}\nz: 1\n",
            ),
        ];
        for (before, after) in cases {
            assert_eq!(edited(before).as_deref(), Some(after), "{before}");
            assert_eq!(edited(after).as_deref(), Some(after));
        }
    }

    #[test]
    fn an_edit_that_would_change_another_value_is_refused() {
        assert_eq!(edited("name: a\nkept: |+\n  text\n\n\n"), None);
    }
}
