//! A sorted map for the one or two entries that a Pod's containers or labels come to.
//!
//! A `BTreeMap` allocates eleven entries at its first insert, and snug holds dozens of these maps for each workload.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use litemap::LiteMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, PartialEq, Eq)]
pub struct SmallMap<V>(LiteMap<String, V>);

impl<V> SmallMap<V> {
    pub const fn new() -> Self {
        Self(LiteMap::new_vec())
    }

    /// Repeats `LiteMap`'s method, because serde's `skip_serializing_if` cannot see through `Deref`.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.iter_mut().map(|(_, value)| value)
    }
}

impl<V> Default for SmallMap<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V> Deref for SmallMap<V> {
    type Target = LiteMap<String, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<V> DerefMut for SmallMap<V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

#[cfg(test)]
impl<V, Key: std::borrow::Borrow<str> + ?Sized> std::ops::Index<&Key> for SmallMap<V> {
    type Output = V;

    fn index(&self, key: &Key) -> &V {
        &self.0.as_slice()[self.0.find_index::<str>(key.borrow()).unwrap()].1
    }
}

impl<V> FromIterator<(String, V)> for SmallMap<V> {
    fn from_iter<I: IntoIterator<Item = (String, V)>>(entries: I) -> Self {
        // Reserve the exact size, because a vector would otherwise start with a capacity of four.
        let entries = entries.into_iter();
        let mut map = LiteMap::with_capacity(entries.size_hint().1.unwrap_or(1).min(4));
        map.extend(entries);
        Self(map)
    }
}

impl<V, const N: usize> From<[(String, V); N]> for SmallMap<V> {
    fn from(entries: [(String, V); N]) -> Self {
        entries.into_iter().collect()
    }
}

impl<V> IntoIterator for SmallMap<V> {
    type Item = (String, V);
    type IntoIter = <LiteMap<String, V> as IntoIterator>::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, V> IntoIterator for &'a SmallMap<V> {
    type Item = (&'a String, &'a V);
    type IntoIter = <&'a LiteMap<String, V> as IntoIterator>::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl<'a, V> IntoIterator for &'a mut SmallMap<V> {
    type Item = (&'a String, &'a mut V);
    type IntoIter = <&'a mut LiteMap<String, V> as IntoIterator>::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter_mut()
    }
}

impl<V: std::fmt::Debug> std::fmt::Debug for SmallMap<V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

impl<V: Serialize> Serialize for SmallMap<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self)
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for SmallMap<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(Self::from_iter)
    }
}

impl<V: JsonSchema> JsonSchema for SmallMap<V> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        BTreeMap::<String, V>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        BTreeMap::<String, V>::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn it_sorts_keeps_the_last_duplicate_and_is_stored_as_any_map(entries: Vec<(bool, bool, u8)>) {
            let entries = entries.into_iter().map(|(a, b, value)| (format!("{a}-{b}"), value));
            let small = SmallMap::from_iter(entries.clone());
            let tree = BTreeMap::from_iter(entries);
            let text = serde_json::to_string(&tree).unwrap();
            prop_assert_eq!(&serde_json::to_string(&small).unwrap(), &text);
            prop_assert!(tree.iter().all(|(key, value)| small[key] == *value));
            prop_assert_eq!(serde_json::from_str::<SmallMap<u8>>(&text).unwrap(), small);
        }
    }
}
