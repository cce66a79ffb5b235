//! Places the bundles of a placement group on Ray nodes, as the GCS does.
//!
//! The invariants do not use this. They have their own packing.

use std::cmp::Reverse;

use chipless_core::{
    ray::{PlacementStrategy, Request},
    units::Labels,
};
use itertools::Itertools;

use super::Capacity;

/// What a node has free, and its labels.
pub type FreeNode<'a> = (Capacity, &'a Labels);

/// Returns how many bundles fit on no node.
pub fn unplaced(
    strategy: PlacementStrategy,
    bundles: &[Request],
    hosts: Vec<FreeNode<'_>>,
) -> usize {
    fit(strategy, bundles, hosts).iter().filter(|node| node.is_none()).count()
}

/// Takes a bundle out of what a node has free, and returns whether it could.
fn try_to_take((free, labels): &mut FreeNode<'_>, bundle: &Request) -> bool {
    let fits = free.has_room_for(&bundle.resources) && bundle.selector.matches(labels);
    if fits {
        free.take(&bundle.resources);
    }
    fits
}

/// Returns the index of the node that a greedy search finds for each bundle, if it finds one.
pub(super) fn fit(
    strategy: PlacementStrategy,
    bundles: &[Request],
    mut hosts: Vec<FreeNode<'_>>,
) -> Vec<Option<usize>> {
    let fillings: &[Filling] = match strategy {
        PlacementStrategy::StrictPack => {
            let takes_all = |host: &mut _| bundles.iter().all(|bundle| try_to_take(host, bundle));
            return vec![hosts.iter_mut().position(takes_all); bundles.len()];
        }
        PlacementStrategy::Pack => &[Filling::AsManyAsFit],
        PlacementStrategy::Spread => &[Filling::OnePerNode, Filling::AsManyAsFit],
        PlacementStrategy::StrictSpread => &[Filling::OnePerNode],
    };
    let mut chosen = vec![None; bundles.len()];
    let mut is_used = vec![false; hosts.len()];
    let largest_first = bundles
        .iter()
        .enumerate()
        .sorted_by_key(|(_, bundle)| Reverse(bundle.resources.weight()))
        .chunk_by(|(_, bundle)| *bundle);
    for (bundle, copies) in &largest_first {
        let mut unplaced = copies.map(|(index, _)| index).peekable();
        for &filling in fillings {
            for (node, host) in hosts.iter_mut().enumerate() {
                while let Some(index) = unplaced.next_if(|_| {
                    (filling == Filling::AsManyAsFit || !is_used[node]) && try_to_take(host, bundle)
                }) {
                    chosen[index] = Some(node);
                    is_used[node] = true;
                }
            }
        }
    }
    chosen
}

/// A way to go through the nodes once.
#[derive(Clone, Copy, PartialEq)]
enum Filling {
    /// Gives one bundle to each node that has none.
    OnePerNode,
    /// Gives each node as many bundles as fit.
    AsManyAsFit,
}

#[cfg(test)]
mod tests {
    use chipless_core::units::{Quantity, Resources};

    use super::{PlacementStrategy::*, *};

    fn fit(strategy: PlacementStrategy, bundles: &[i64], free: &[i64]) -> Option<Vec<usize>> {
        let cpus = |&count: &i64| Resources::from_iter([("CPU", Quantity::whole(count))]);
        let bundles: Vec<_> = bundles.iter().map(|count| cpus(count).into()).collect();
        let labels = Labels::new();
        let hosts = free.iter().map(|count| (Capacity::new(&cpus(count)), &labels));
        super::fit(strategy, &bundles, hosts.collect()).into_iter().collect()
    }

    #[test]
    fn a_strict_strategy_fails_where_its_lenient_twin_gives_way() {
        assert_eq!(fit(Pack, &[1, 1, 1], &[2, 2]), Some(vec![0, 0, 1]));
        assert_eq!(fit(StrictPack, &[1, 1, 1], &[2, 2]), None);
        assert_eq!(fit(StrictPack, &[1, 1, 1], &[2, 3]), Some(vec![1, 1, 1]));
        assert_eq!(fit(Spread, &[1, 1, 1], &[2, 2]), Some(vec![0, 1, 0]));
        assert_eq!(fit(StrictSpread, &[1, 1, 1], &[2, 2]), None);
    }

    #[test]
    fn the_largest_bundle_chooses_first() {
        assert_eq!(fit(Pack, &[1, 2], &[2, 1]), Some(vec![1, 0]));
    }
}
