//! The indices that a [`World`](super::World) keeps, so that no query has to scan all of it.

use std::{collections::BTreeMap, hash::Hash};

use crate::units::{Name, OrderedHashMap, SmallSet};

/// Whether a thing enters or leaves the indices. A change removes its old state and adds the new.
#[derive(Clone, Copy)]
pub enum IndexUpdate {
    Add,
    Remove,
}

/// The names that go with each key.
#[derive(Debug)]
pub struct NameIndex<K, N = Name>(OrderedHashMap<K, SmallSet<N>>);

/// The number of things that have each key.
#[derive(Debug)]
pub struct Counter<K>(BTreeMap<K, usize>);

impl IndexUpdate {
    pub fn apply<N: Ord + Clone>(self, names: &mut SmallSet<N>, name: &N) {
        match self {
            Self::Add => names.insert(name.clone()),
            Self::Remove => names.remove(name),
        }
    }
}

impl<K: Ord + Hash + Clone, N: Ord + Clone> NameIndex<K, N> {
    pub fn update(&mut self, update: IndexUpdate, key: &K, name: &N) {
        match (self.0.get_mut(key), update) {
            (Some(names), _) => {
                update.apply(names, name);
                if names.is_empty() {
                    self.0.remove(key);
                }
            }
            (None, IndexUpdate::Add) => _ = self.0.insert(key.clone(), SmallSet::One(name.clone())),
            (None, IndexUpdate::Remove) => {}
        }
    }

    pub fn get(&self, key: &K) -> impl ExactSizeIterator<Item = &N> + use<'_, K, N> {
        self.names(key).iter()
    }

    pub fn names(&self, key: &K) -> &SmallSet<N> {
        self.0.get(key).unwrap_or(const { &SmallSet::Empty })
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    pub fn keys_from(&self, first: K) -> impl Iterator<Item = &K> {
        self.0.keys_from(first)
    }
}

impl<K: Ord> Counter<K> {
    pub fn update(&mut self, update: IndexUpdate, key: K) {
        let count = self.0.entry(key).or_default();
        match update {
            IndexUpdate::Add => *count += 1,
            IndexUpdate::Remove => *count -= 1,
        }
    }

    pub fn sum(&self, is_counted: impl Fn(&K) -> bool) -> usize {
        self.0.iter().filter(|(key, _)| is_counted(key)).map(|(_, count)| count).sum()
    }
}

impl<K, N> Default for NameIndex<K, N> {
    fn default() -> Self {
        Self(OrderedHashMap::default())
    }
}

impl<K> Default for Counter<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn an_index_behaves_as_a_set_of_pairs_does(edits: Vec<(bool, u8, bool)>) {
        let mut index = NameIndex::default();
        let mut pairs = std::collections::BTreeSet::new();
        for (key, name, is_added) in edits {
            let name = Name::from((name % 3).to_string());
            if is_added {
                index.update(IndexUpdate::Add, &key, &name);
                pairs.insert((key, name));
            } else {
                index.update(IndexUpdate::Remove, &key, &name);
                pairs.remove(&(key, name));
            }
            let listed =
                index.keys().flat_map(|&key| index.get(&key).map(move |name| (key, name.clone())));
            assert!(listed.eq(pairs.clone()));
            assert!(index.keys().all(|key| index.get(key).len() > 0));
        }
    }
}
