//! Finds the hosts that have room, without looking again at those that were found full.

use std::{collections::BTreeSet, hash::Hash, ops::Bound};

use foldhash::HashMap;

/// Remembers, for each kind of request `K`, which hosts `H` have no room for it. Such a host is
/// passed over until [`Vacancies::open`] is called for it again.
pub struct Vacancies<K, H> {
    hosts: BTreeSet<H>,
    /// The hosts that may have gained room, in order of time. Each search reads on from its place.
    opened: Vec<H>,
    searches: HashMap<K, Search<H>>,
}

struct Search<H> {
    opened_read: usize,
    /// The hosts after this one have not been looked at.
    furthest: Option<H>,
    /// Of the rest, only these may have room.
    open: BTreeSet<H>,
}

impl<K: Clone + Eq + Hash, H: Clone + Ord> Vacancies<K, H> {
    /// Adds a host, or notes that it may have gained room.
    pub fn open(&mut self, host: H) {
        // To begin every search again costs no more than the news that has piled up.
        if self.opened.len() > 4 * self.hosts.len() {
            self.opened.clear();
            self.searches.clear();
        }
        self.opened.push(host.clone());
        self.hosts.insert(host);
    }

    pub fn remove(&mut self, host: &H) {
        self.hosts.remove(host);
    }

    /// Returns the first host that has room for a kind of request, of those that come `after` one.
    /// `has_room` must be false for a host that has been removed.
    pub fn find(
        &mut self,
        kind: &K,
        after: Option<&H>,
        has_room: impl Fn(&H) -> bool,
    ) -> Option<H> {
        let search = self.searches.entry(kind.clone()).or_insert_with(|| Search {
            opened_read: self.opened.len(),
            furthest: None,
            open: BTreeSet::new(),
        });
        for host in &self.opened[search.opened_read..] {
            if Some(host) <= search.furthest.as_ref() {
                search.open.insert(host.clone());
            }
        }
        search.opened_read = self.opened.len();
        while let Some(host) = search.open.range(all_after(after)).next().cloned() {
            if has_room(&host) {
                return Some(host);
            }
            search.open.remove(&host);
        }
        for host in self.hosts.range(all_after(search.furthest.clone().as_ref())) {
            search.furthest = Some(host.clone());
            if has_room(host) {
                search.open.insert(host.clone());
                if Some(host) > after {
                    return Some(host.clone());
                }
            }
        }
        None
    }
}

fn all_after<H>(host: Option<&H>) -> (Bound<&H>, Bound<&H>) {
    (host.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)
}

impl<K, H> Default for Vacancies<K, H> {
    fn default() -> Self {
        Self { hosts: BTreeSet::new(), opened: Vec::new(), searches: HashMap::default() }
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn it_finds_what_a_look_at_every_host_would(edits: Vec<(u8, Option<u8>, u8, Option<u8>)>) {
        let mut vacancies = Vacancies::default();
        let mut free = std::collections::BTreeMap::new();
        for (host, room, size, after) in edits {
            let (host, size, after) = (host % 8, size % 4, after.map(|it| it % 8));
            match room.map(|it| it % 4) {
                Some(room) if free.insert(host, room) < Some(room) => vacancies.open(host),
                Some(_) => {}
                None => {
                    free.remove(&host);
                    vacancies.remove(&host);
                }
            }
            let has_room = |host: &u8| free.get(host) >= Some(&size);
            let first = (0..8).find(|host| Some(*host) > after && has_room(host));
            assert_eq!(vacancies.find(&size, after.as_ref(), has_room), first);
        }
    }
}
