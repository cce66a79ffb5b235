//! What a [`World`](super::World) keeps up to date, so that no question costs a pass over it all.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::Hash,
};

use crate::units::{Name, Table};

/// The names that go with each key.
#[derive(Debug)]
pub struct Index<K>(pub Table<K, BTreeSet<Name>>);

/// How many there are of each key.
#[derive(Debug)]
pub struct Tally<K>(BTreeMap<K, usize>);

impl<K: Ord + Hash + Clone> Index<K> {
    pub fn set(&mut self, key: &K, name: &Name, present: bool) {
        match self.0.get_mut(key) {
            Some(names) if present => _ = names.insert(name.clone()),
            None if present => _ = self.0.insert(key.clone(), [name.clone()].into()),
            Some(names) if names.len() > 1 => _ = names.remove(name),
            Some(names) if names.contains(name) => _ = self.0.remove(key),
            _ => {}
        }
    }

    pub fn get(&self, key: &K) -> impl ExactSizeIterator<Item = &Name> + use<'_, K> {
        self.0.get(key).map(BTreeSet::iter).unwrap_or_default()
    }
}

impl<K: Ord> Tally<K> {
    pub fn count(&mut self, key: K, present: bool) {
        let count = self.0.entry(key).or_default();
        *count = if present { *count + 1 } else { *count - 1 };
    }

    pub fn get(&self, key: &K) -> usize {
        self.0.get(key).copied().unwrap_or(0)
    }

    pub fn sum(&self, is_counted: impl Fn(&K) -> bool) -> usize {
        self.0.iter().filter(|(key, _)| is_counted(key)).map(|(_, count)| count).sum()
    }
}

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self(Table::default())
    }
}

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}
