use std::{borrow::Borrow, collections::BTreeSet, hash::Hash, ops::Index, sync::OnceLock};

use foldhash::HashMap;

/// A map that is listed in order, so that runs repeat, and searched by hash. Names in a large
/// cluster begin alike, which makes a search of a tree of them slow.
#[derive(Debug)]
pub struct OrderedHashMap<K, V> {
    values: HashMap<K, V>,
    /// Kept only from the first listing on, since many tables never have one.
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
        if let (None, Some(order)) = (&old, self.order.get_mut()) {
            order.insert(key);
        }
        old
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.values.remove(key).inspect(|_| _ = self.order.get_mut().map(|it| it.remove(key)))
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

    pub fn keys_from(&self, first: K) -> impl Iterator<Item = &K> {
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
        let (mut table, mut tree) = (OrderedHashMap::default(), std::collections::BTreeMap::new());
        for (key, value, is_listed) in edits {
            match value {
                Some(value) => assert_eq!(table.insert(key % 8, value), tree.insert(key % 8, value)),
                None => assert_eq!(table.remove(&(key % 8)), tree.remove(&(key % 8))),
            }
            if is_listed {
                assert!(table.iter().eq(&tree));
                assert!(table.keys_from(4).eq(tree.keys().filter(|key| **key >= 4)));
            }
        }
    }
}
