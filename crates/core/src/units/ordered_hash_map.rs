//! A hash map that iterates in the order of its keys.

use std::{borrow::Borrow, collections::BTreeSet, hash::Hash, ops::Index, sync::OnceLock};

use foldhash::HashMap;

/// Iteration is in key order, so that runs are repeatable. Lookups use a hash, because the names in
/// a large cluster share long prefixes, which makes a tree slow to search.
#[derive(Debug)]
pub struct OrderedHashMap<K, V> {
    values: HashMap<K, V>,
    /// The sorted keys. They are built on the first iteration, because many maps are never
    /// iterated.
    order: OnceLock<BTreeSet<K>>,
}

impl<K: Ord + Hash + Clone, V> OrderedHashMap<K, V> {
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.values.get(key)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.values.get_mut(key)
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.values.contains_key(key)
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let old = self.values.insert(key.clone(), value);
        if old.is_none()
            && let Some(order) = self.order.get_mut()
        {
            order.insert(key);
        }
        old
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let old = self.values.remove(key)?;
        if let Some(order) = self.order.get_mut() {
            order.remove(key);
        }
        Some(old)
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &K> {
        self.order().iter()
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &V)> {
        self.order().iter().map(|key| (key, &self[key]))
    }

    /// Returns the keys from `first` on, in order.
    pub(crate) fn keys_from(&self, first: K) -> impl Iterator<Item = &K> {
        self.order().range(first..)
    }

    fn order(&self) -> &BTreeSet<K> {
        self.order.get_or_init(|| self.values.keys().cloned().collect())
    }
}

impl<K: Hash + Eq, V> Index<&K> for OrderedHashMap<K, V> {
    type Output = V;

    fn index(&self, key: &K) -> &V {
        &self.values[key]
    }
}

impl<K, V> Default for OrderedHashMap<K, V> {
    fn default() -> Self {
        Self { values: HashMap::default(), order: OnceLock::new() }
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn it_behaves_as_a_tree_does(edits: Vec<(u8, Option<u8>, bool)>) {
        let mut table = OrderedHashMap::default();
        let mut tree = std::collections::BTreeMap::new();
        for (key, value, is_listed) in edits {
            let key = key % 8;
            match value {
                Some(value) => assert_eq!(table.insert(key, value), tree.insert(key, value)),
                None => assert_eq!(table.remove(&key), tree.remove(&key)),
            }
            if is_listed {
                assert!(table.iter().eq(&tree));
                assert!(table.keys_from(4).eq(tree.keys().filter(|key| **key >= 4)));
            }
        }
    }
}
