//! What a [`World`](super::World) keeps up to date, so that no question costs a pass over it all.

use std::collections::{BTreeMap, BTreeSet};

use crate::units::Name;

/// The names that go with each key.
#[derive(Debug)]
pub struct Index<K>(pub BTreeMap<K, BTreeSet<Name>>);

/// How many there are of each key.
#[derive(Debug)]
pub struct Tally<K>(BTreeMap<K, usize>);

impl<K: Ord + Clone> Index<K> {
    pub fn set(&mut self, key: &K, name: &Name, present: bool) {
        if present {
            self.0.entry(key.clone()).or_default().insert(name.clone());
        } else if self.0.get_mut(key).is_some_and(|names| names.remove(name) && names.is_empty()) {
            self.0.remove(key);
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
        Self(BTreeMap::new())
    }
}

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}
