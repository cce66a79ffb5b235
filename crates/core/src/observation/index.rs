//! The indices that a [`World`](super::World) keeps, so that no query has to scan all of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::Hash,
};

use itertools::Either;

use crate::units::{Name, OrderedHashMap};

/// Whether a thing enters or leaves the indices. A change removes its old state and adds the new.
#[derive(Clone, Copy)]
pub enum IndexUpdate {
    Add,
    Remove,
}

/// The names that go with each key.
#[derive(Debug)]
pub struct NameIndex<K>(OrderedHashMap<K, Names>);

/// Most keys have only one name, and even the smallest `BTreeSet` allocates room for eleven.
#[derive(Debug)]
enum Names {
    One(Name),
    Many(BTreeSet<Name>),
}

/// The number of things that have each key.
#[derive(Debug)]
pub struct Counter<K>(BTreeMap<K, usize>);

impl<K: Ord + Hash + Clone> NameIndex<K> {
    pub fn update(&mut self, update: IndexUpdate, key: &K, name: &Name) {
        match update {
            IndexUpdate::Add => self.add(key, name),
            IndexUpdate::Remove => self.remove(key, name),
        }
    }

    fn add(&mut self, key: &K, name: &Name) {
        match self.0.get_mut(key) {
            None => {
                self.0.insert(key.clone(), Names::One(name.clone()));
            }
            Some(Names::Many(names)) => {
                names.insert(name.clone());
            }
            Some(one) => *one = Names::Many(one.iter().chain([name]).cloned().collect()),
        }
    }

    fn remove(&mut self, key: &K, name: &Name) {
        let Some(names) = self.0.get_mut(key) else { return };
        if let Names::Many(many) = names
            && many.len() > 1
        {
            many.remove(name);
        } else if names.iter().eq([name]) {
            self.0.remove(key);
        }
    }

    pub fn get(&self, key: &K) -> impl ExactSizeIterator<Item = &Name> + use<'_, K> {
        self.0.get(key).unwrap_or(const { &Names::Many(BTreeSet::new()) }).iter()
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    pub fn keys_from(&self, first: K) -> impl Iterator<Item = &K> {
        self.0.keys_from(first)
    }
}

impl Names {
    fn iter(&self) -> impl ExactSizeIterator<Item = &Name> {
        match self {
            Self::One(name) => Either::Left(std::iter::once(name)),
            Self::Many(names) => Either::Right(names.iter()),
        }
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

impl<K> Default for NameIndex<K> {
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
        let mut pairs = BTreeSet::new();
        for (key, name, is_added) in edits {
            let name = Name::from((name % 3).to_string());
            if is_added {
                index.add(&key, &name);
                pairs.insert((key, name));
            } else {
                index.remove(&key, &name);
                pairs.remove(&(key, name));
            }
            let listed =
                index.keys().flat_map(|&key| index.get(&key).map(move |name| (key, name.clone())));
            assert!(listed.eq(pairs.clone()));
            assert!(index.keys().all(|key| index.get(key).len() > 0));
        }
    }
}
