//! Decides, for the invariants, whether bundles fit on hosts.
//!
//! The fake GCS and the model of the autoscaler pack bundles too. This shares no code with them, so
//! that one mistake cannot hide in both the model and the invariants. It only counts: for each size
//! of bundle, from the largest down, it divides what each host has free by that size.

use std::sync::Arc;

use chipless_core::{
    ray::PlacementStrategy,
    units::{Quantity, Resources},
};
use itertools::Itertools;

/// Returns whether a placement group fits. `hosts` holds the free resources of each host.
pub fn fits(
    strategy: PlacementStrategy,
    bundles: &[Arc<Resources>],
    mut hosts: Vec<Resources>,
) -> bool {
    if strategy == PlacementStrategy::StrictPack {
        let total: Resources = bundles.iter().map(Arc::as_ref).sum();
        return hosts.iter().any(|free| total.fits_in(free));
    }
    let mut has_a_bundle = vec![false; hosts.len()];
    for (mut count, size) in sizes(bundles) {
        if strategy != PlacementStrategy::Pack {
            for (free, has_a_bundle) in hosts.iter_mut().zip(&mut has_a_bundle) {
                if !*has_a_bundle && count > 0 && take(free, size, 1) == 1 {
                    *has_a_bundle = true;
                    count -= 1;
                }
            }
        }
        if strategy != PlacementStrategy::StrictSpread {
            for free in &mut hosts {
                count -= take(free, size, count);
            }
        }
        if count > 0 {
            return false;
        }
    }
    true
}

/// Returns how many bundles find no host, if they may go anywhere.
pub fn left_over(bundles: &[Arc<Resources>], mut hosts: Vec<Resources>) -> usize {
    let mut left_over = 0;
    for (mut count, size) in sizes(bundles) {
        for free in &mut hosts {
            count -= take(free, size, count);
        }
        left_over += count;
    }
    left_over
}

/// Returns each size of bundle with its count. Those with the most kinds of resources come first,
/// and then those that ask for the most.
fn sizes(bundles: &[Arc<Resources>]) -> impl Iterator<Item = (usize, &Resources)> {
    let alike = bundles.iter().map(Arc::as_ref).sorted().dedup_with_count();
    let difficulty = |size: &Resources| {
        (
            size.iter().count(),
            size.iter().map(|(_, amount)| i128::from(amount.milli())).sum::<i128>(),
        )
    };
    alike.sorted_by_key(|(_, size)| difficulty(size)).rev()
}

/// Takes up to `most` bundles of one size out of `free`, and returns how many.
fn take(free: &mut Resources, size: &Resources, most: usize) -> usize {
    let mut count = most as i64;
    for (name, amount) in size.iter() {
        count = count.min(free.get(name).milli() / amount.milli());
    }
    if count > 0 {
        for (name, amount) in size.iter() {
            free.set(
                name.clone(),
                Quantity::from_milli(free.get(name).milli() - count * amount.milli()),
            );
        }
    }
    count as usize
}

#[cfg(test)]
mod tests {
    use PlacementStrategy::*;
    use proptest::{collection::vec, prelude::*, sample::select};

    use super::*;

    fn resources() -> impl Strategy<Value = Resources> {
        (1..5i64, 0..3i64).prop_map(|(cpus, gpus)| {
            Resources::from_iter([("CPU", Quantity::whole(cpus)), ("GPU", Quantity::whole(gpus))])
        })
    }

    /// Tries every way to put the bundles on the hosts.
    fn can_be_placed(
        strategy: PlacementStrategy,
        bundles: &[Arc<Resources>],
        hosts: &[Resources],
    ) -> bool {
        bundles.iter().map(|_| 0..hosts.len()).multi_cartesian_product().any(|chosen| {
            let load = |host| -> Resources {
                chosen.iter().positions(|&it| it == host).map(|index| &*bundles[index]).sum()
            };
            (strategy != StrictPack || chosen.iter().all_equal())
                && (strategy != StrictSpread || chosen.iter().all_unique())
                && hosts.iter().enumerate().all(|(host, free)| load(host).fits_in(free))
        })
    }

    proptest! {
        #[test]
        fn it_never_sees_room_that_is_not_there_and_is_exact_for_equal_bundles(
            strategy in select(&[Pack, Spread, StrictPack, StrictSpread][..]),
            bundles in vec(resources().prop_map(Arc::new), 1..5),
            hosts in vec(resources(), 0..5),
        ) {
            if fits(strategy, &bundles, hosts.clone()) {
                prop_assert!(can_be_placed(strategy, &bundles, &hosts));
            }
            let equal = vec![bundles[0].clone(); bundles.len()];
            let has_room = |strategy| can_be_placed(strategy, &equal, &hosts);
            prop_assert_eq!(fits(strategy, &equal, hosts.clone()), has_room(strategy));
            prop_assert_eq!(left_over(&equal, hosts.clone()) == 0, has_room(Pack));
        }
    }
}
