//! A map that can also list its values by a second key.

use std::collections::BTreeMap;

use litemap::LiteMap;

pub trait InGroup {
    type Group: Ord + Clone;

    fn group(&self) -> Option<&Self::Group>;
}

pub struct Grouped<K, V: InGroup> {
    values: BTreeMap<K, Box<V>>,
    /// Most groups have one member, for which a `BTreeSet` takes the room of eleven.
    groups: BTreeMap<V::Group, LiteMap<K, ()>>,
}

impl<K, V: InGroup> Default for Grouped<K, V> {
    fn default() -> Self {
        Self { values: BTreeMap::new(), groups: BTreeMap::new() }
    }
}

impl<K: Ord + Clone, V: InGroup> Grouped<K, V> {
    /// Sets or removes a value, and returns the one before.
    pub fn put(&mut self, key: K, value: Option<V>) -> Option<V> {
        let previous = self.values.remove(&key);
        if let Some(group) = previous.as_deref().and_then(V::group)
            && let Some(members) = self.groups.get_mut(group)
            && members.remove(&key).is_some()
            && members.is_empty()
        {
            self.groups.remove(group);
        }
        if let Some(value) = value {
            if let Some(group) = value.group() {
                self.groups.entry(group.clone()).or_insert_with(|| LiteMap::with_capacity(1)).insert(key.clone(), ());
            }
            self.values.insert(key, Box::new(value));
        }
        previous.map(|value| *value)
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.values.get(key).map(Box::as_ref)
    }

    pub fn in_group<'a>(&'a self, group: &V::Group) -> impl Iterator<Item = &'a V> + use<'a, K, V> {
        self.keys_in_group(group).filter_map(|key| self.get(key))
    }

    pub fn keys_in_group<'a>(&'a self, group: &V::Group) -> impl Iterator<Item = &'a K> + use<'a, K, V> {
        self.groups.get(group).into_iter().flat_map(LiteMap::keys)
    }

    pub fn count_in_group(&self, group: &V::Group) -> usize {
        self.groups.get(group).map_or(0, LiteMap::len)
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.values.keys()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.values.values().map(Box::as_ref)
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }
}

/// Sets or removes a value, and returns the one before.
pub(super) fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}
