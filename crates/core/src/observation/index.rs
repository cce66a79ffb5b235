//! What a [`World`](super::World) keeps up to date, so that no question costs a pass over it all.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::Hash,
};

use itertools::Either;

use crate::units::{Name, OrderedHashMap};

/// The names that go with each key.
#[derive(Debug)]
pub struct Index<K>(OrderedHashMap<K, Names>);

/// Most keys have one name, and a tree has room for eleven at the least.
#[derive(Debug)]
enum Names {
    One(Name),
    Many(BTreeSet<Name>),
}

/// How many there are of each key.
#[derive(Debug)]
pub struct Tally<K>(BTreeMap<K, usize>);

impl<K: Ord + Hash + Clone> Index<K> {
    pub fn set(&mut self, key: &K, name: &Name, present: bool) {
        match (self.0.get_mut(key), present) {
            (None, true) => _ = self.0.insert(key.clone(), Names::One(name.clone())),
            (Some(Names::Many(names)), true) => _ = names.insert(name.clone()),
            (Some(one), true) => *one = Names::Many(one.iter().chain([name]).cloned().collect()),
            (Some(Names::Many(names)), false) if names.len() > 1 => _ = names.remove(name),
            (Some(last), false) if last.iter().eq([name]) => _ = self.0.remove(key),
            (_, false) => {}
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
        Self(OrderedHashMap::default())
    }
}

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn an_index_behaves_as_a_set_of_pairs_does(edits: Vec<(bool, u8, bool)>) {
        let (mut index, mut pairs) = (Index::default(), BTreeSet::new());
        for (key, name, present) in edits {
            let name = Name::from((name % 3).to_string());
            index.set(&key, &name, present);
            if present { pairs.insert((key, name)) } else { pairs.remove(&(key, name)) };
            let listed = index.keys().flat_map(|&key| index.get(&key).map(move |it| (key, it.clone())));
            assert!(listed.eq(pairs.clone()));
            assert!(index.keys().all(|key| index.get(key).len() > 0));
        }
    }
}
