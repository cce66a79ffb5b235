//! Packs pending demand onto the hosts that a plan counts on, and onto new ones.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, hash_map::Entry},
};

use chipless_core::{
    ray::{PlacementGroup, PlacementStrategy, Request},
    units::{Labels, Resources},
};
use chipless_fakes::ray::gcs::Gcs;
use foldhash::{HashMap, fast::RandomState};
use itertools::Itertools;

use super::{
    packing::{Bin, Requests},
    planned_host::{Capacity, PlannedHost},
};

/// The cluster as it would be if the plan so far were carried out.
pub struct PlannedCluster<'a> {
    pub hosts: Vec<PlannedHost<'a>>,
    /// Each kind of host that can be launched, and how many more of it are allowed.
    pub launchable: Vec<(PlannedHost<'a>, usize)>,
}

/// Packs any number of demands against one capacity of a cluster's hosts.
struct Packer<'p, 'a> {
    cluster: &'p mut PlannedCluster<'a>,
    capacity: Capacity,
    /// Every distinct request of those demands.
    requests: Vec<&'p Request>,
    /// The hosts that have room for any of them. Those that are alike are scored only once.
    alike: HashMap<(Bin<'a>, bool), BTreeSet<usize>>,
}

/// A host that takes some requests.
enum Filled {
    Existing(usize),
    /// Holds the index in `launchable`.
    New(usize),
}

impl PlannedCluster<'_> {
    /// Packs demand in Ray's order: `request_resources`, then placement groups, then actors and
    /// tasks.
    pub fn pack_demand(&mut self, gcs: &Gcs) {
        let bundles = gcs.requested_resources().iter().cloned().map(Request::from).collect_vec();
        if !bundles.is_empty() {
            let mut packer = Packer::new(self, Capacity::Total, bundles.iter());
            packer.pack_all_or_none(Requests::of(&bundles), |_| false);
        }
        if gcs.pending_requests().next().is_none() {
            return;
        }
        let mut packer = Packer::new(self, Capacity::Free, gcs.pending_requests());
        let hardest_first = |(group, bundles): &(&PlacementGroup, &[Request])| {
            use PlacementStrategy::{StrictPack, StrictSpread};
            let is_strict = matches!(group.strategy, StrictPack | StrictSpread);
            Reverse((if is_strict { bundles.len() } else { 0 }, bundles.len()))
        };
        for (group, bundles) in gcs.placement_groups().sorted_by_key(hardest_first) {
            packer.pack_placement_group(group, bundles, gcs);
        }
        let fills = packer.fills(&mut Requests::new(gcs.demand()), false, |_| false);
        packer.apply(fills);
    }
}

impl<'p, 'a> Packer<'p, 'a> {
    fn new(
        cluster: &'p mut PlannedCluster<'a>,
        capacity: Capacity,
        requests: impl Iterator<Item = &'p Request>,
    ) -> Self {
        let requests = requests.dedup().unique_with_hasher(RandomState::default()).collect();
        let mut packer = Self { cluster, capacity, requests, alike: HashMap::default() };
        for index in 0..packer.cluster.hosts.len() {
            packer.add(index);
        }
        packer
    }

    fn pack_placement_group(&mut self, group: &PlacementGroup, bundles: &[Request], gcs: &Gcs) {
        let all;
        let demand = match group.strategy {
            PlacementStrategy::Pack | PlacementStrategy::Spread => Requests::of(bundles),
            PlacementStrategy::StrictPack => {
                all = Request::combined(bundles);
                Requests::new(std::iter::once((&all, 1)))
            }
            PlacementStrategy::StrictSpread => Requests::of(bundles).one_to_a_host(),
        };
        self.pack_all_or_none(demand, |host| {
            group.strategy == PlacementStrategy::StrictSpread
                && host.ray.is_some_and(|ray| gcs.placement_groups_on(ray).contains(group))
        });
    }

    fn pack_all_or_none(
        &mut self,
        mut demand: Requests<'_>,
        is_excluded: impl Fn(&PlannedHost<'_>) -> bool,
    ) {
        // A host that is stuck is counted on only for what no other could take.
        let mut fills = self.fills(&mut demand, false, &is_excluded);
        fills.extend(self.fills(&mut demand, true, &is_excluded));
        if demand.left() == 0 {
            self.apply(fills);
        }
    }

    /// Meets as much demand as it can with existing hosts, and then with new ones, all of which are
    /// stuck or not. Returns each of those hosts, with what it has left.
    fn fills(
        &self,
        demand: &mut Requests<'_>,
        are_stuck: bool,
        is_excluded: impl Fn(&PlannedHost<'_>) -> bool,
    ) -> Vec<(Filled, Resources)> {
        let PlannedCluster { hosts, launchable } = &*self.cluster;
        if demand.left() == 0 {
            return Vec::new();
        }
        let classes = self.alike.iter().filter(|((_, is_stuck), _)| *is_stuck == are_stuck);
        let classes = classes.map(|((bin, _), class)| {
            let open = class.iter().copied().filter(|&index| !is_excluded(&hosts[index]));
            (bin, open.take(demand.left()).collect_vec())
        });
        let (supply, mut classes): (Vec<_>, Vec<_>) = classes
            .sorted_by_key(|(_, class)| class.first().copied())
            .map(|(bin, class)| ((bin, class.len()), class.into_iter()))
            .unzip();
        let mut fills = Vec::new();
        for (class, left) in demand.pack(&supply) {
            fills.extend(classes[class].next().map(|index| (Filled::Existing(index), left)));
        }
        let bins = launchable.iter().map(|(new, _)| new.bin(self.capacity)).collect_vec();
        let counts = launchable
            .iter()
            .map(|(new, count)| if new.is_stuck == are_stuck { *count } else { 0 });
        let new = demand.pack(&bins.iter().zip(counts).collect_vec());
        fills.extend(new.into_iter().map(|(kind, left)| (Filled::New(kind), left)));
        fills
    }

    fn apply(&mut self, fills: Vec<(Filled, Resources)>) {
        for (filled, left) in fills {
            let index = match filled {
                Filled::Existing(index) => {
                    self.remove(index);
                    index
                }
                Filled::New(kind) => {
                    let (new, count) = &mut self.cluster.launchable[kind];
                    *count -= 1;
                    self.cluster.hosts.push(new.clone());
                    self.cluster.hosts.len() - 1
                }
            };
            self.cluster.hosts[index].fill(self.capacity, left);
            self.add(index);
        }
    }

    fn add(&mut self, index: usize) {
        if let Some(class) = self.class_of(index) {
            self.alike.entry(class).or_default().insert(index);
        }
    }

    fn remove(&mut self, index: usize) {
        if let Some(Entry::Occupied(mut class)) =
            self.class_of(index).map(|it| self.alike.entry(it))
        {
            class.get_mut().remove(&index);
            if class.get().is_empty() {
                class.remove();
            }
        }
    }

    fn class_of(&self, index: usize) -> Option<(Bin<'a>, bool)> {
        let host = &self.cluster.hosts[index];
        let mut bin = host.bin(self.capacity);
        if !self.requests.iter().any(|request| request.resources.fits_in(&bin.available)) {
            return None;
        }
        // Without their labels, more hosts look alike.
        if self.requests.iter().all(|request| request.selector.is_empty()) {
            bin.labels = const { &Labels::new() };
        }
        Some((bin, host.is_stuck))
    }
}
