//! A first pass over a stream that keeps no values: how much memory they would take, and which keys are repeated.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// Roughly the bytes that a `serde_json::Value` takes, with its key or its list's spare room.
const VALUE_BYTES: usize = 64;
/// The bytes of a B-tree's first node, which even a map with one entry allocates.
const MAP_BYTES: usize = 640;
const MAX_REPEATS: usize = 10;

#[derive(Default)]
pub struct Survey {
    pub footprint: usize,
    /// The first few repeated keys: each one's document, counted from zero, and its path there.
    pub repeats: Vec<(usize, String)>,
}

/// The survey of one value and of all that is in it.
pub struct Node {
    footprint: usize,
    repeats: Vec<String>,
}

impl FromIterator<Node> for Survey {
    fn from_iter<Documents: IntoIterator<Item = Node>>(documents: Documents) -> Self {
        let mut survey = Self::default();
        for (index, Node { footprint, repeats }) in documents.into_iter().enumerate() {
            survey.footprint = survey.footprint.saturating_add(footprint);
            survey.repeats.extend(repeats.into_iter().map(|path| (index, path)));
            survey.repeats.truncate(MAX_REPEATS);
        }
        survey
    }
}

impl Node {
    fn taking(bytes: usize) -> Self {
        Self { footprint: VALUE_BYTES + bytes, repeats: Vec::new() }
    }

    fn add(&mut self, key: impl fmt::Display, child: Self) {
        self.footprint = self.footprint.saturating_add(child.footprint);
        self.repeats.extend(child.repeats.iter().map(|path| format!("{key}.{path}")));
        self.repeats.truncate(MAX_REPEATS);
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Surveyor)
    }
}

struct Surveyor;

impl<'de> Visitor<'de> for Surveyor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_map<Entries: MapAccess<'de>>(self, mut entries: Entries) -> Result<Node, Entries::Error> {
        let (mut node, mut keys) = (Node::taking(MAP_BYTES), HashSet::new());
        while let Some((key, value)) = entries.next_entry::<String, Node>()? {
            node.add(&key, value);
            node.repeats.extend(keys.replace(key));
        }
        Ok(node)
    }

    fn visit_seq<Items: SeqAccess<'de>>(self, mut items: Items) -> Result<Node, Items::Error> {
        // A vector starts with room for four values.
        let (mut node, mut index) = (Node::taking(2 * VALUE_BYTES), 0_usize);
        while let Some(item) = items.next_element()? {
            node.add(index, item);
            index += 1;
        }
        Ok(node)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Node, E> {
        Ok(Node::taking(text.len()))
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<Node, E> {
        self.visit_unit()
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<Node, E> {
        self.visit_unit()
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<Node, E> {
        self.visit_unit()
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<Node, E> {
        self.visit_unit()
    }

    fn visit_none<E: Error>(self) -> Result<Node, E> {
        self.visit_unit()
    }

    fn visit_unit<E: Error>(self) -> Result<Node, E> {
        Ok(Node::taking(0))
    }
}
