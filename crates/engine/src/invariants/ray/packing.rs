//! Decides, for the invariants, whether bundles fit on hosts.
//!
//! The fake GCS and the model of the autoscaler pack bundles too. This shares no code with them, so
//! that one mistake cannot hide in both the model and the invariants. It only counts: for each size
//! of bundle, from the largest down, it divides what each host has free by that size.

use std::sync::Arc;

use chipless_core::{
    ray,
    ray::{Bundles, Offer, PlacementStrategy, Request},
    units::Quantity,
};
use itertools::Itertools;

/// Returns whether a placement group fits. `hosts` holds the free resources of each host.
pub fn fits<'a>(
    strategy: PlacementStrategy,
    bundles: impl Iterator<Item = &'a Request>,
    mut hosts: Vec<Offer>,
) -> bool {
    let bundles = bundles.map(footprint).collect_vec();
    if strategy == PlacementStrategy::StrictPack {
        let total = Request::combined(&bundles);
        return hosts.iter().any(|free| total.fits(free));
    }
    let mut has_a_bundle = vec![false; hosts.len()];
    for (mut count, size) in sizes(bundles) {
        if strategy != PlacementStrategy::Pack {
            for (free, has_a_bundle) in hosts.iter_mut().zip(&mut has_a_bundle) {
                if !*has_a_bundle && count > 0 && take(free, &size, 1) == 1 {
                    *has_a_bundle = true;
                    count -= 1;
                }
            }
        }
        if strategy != PlacementStrategy::StrictSpread {
            for free in &mut hosts {
                count -= take(free, &size, count);
            }
        }
        if count > 0 {
            return false;
        }
    }
    true
}

/// Returns how many bundles of `request_resources` find no host.
pub fn left_over(bundles: &Bundles, mut hosts: Vec<Offer>) -> usize {
    let mut left_over = 0;
    for (mut count, size) in sizes(bundles.iter().cloned().map(Request::from).collect()) {
        for free in &mut hosts {
            count -= take(free, &size, count);
        }
        left_over += count;
    }
    left_over
}

/// Returns what a bundle uses up of a host. A share of a GPU must fit on one GPU, so 0.6 uses up a
/// whole one.
fn footprint(bundle: &Request) -> Request {
    let mut footprint = bundle.clone();
    if let share @ 1..1000 = bundle.resources.get(ray::GPU).milli() {
        let used = Quantity::from_milli(1000 / (1000 / share));
        Arc::make_mut(&mut footprint.resources).set(ray::GPU, used);
    }
    footprint
}

/// Returns each size of bundle with its count. Those with the most kinds of labels and resources
/// come first, and then those that ask for the most.
fn sizes(bundles: Vec<Request>) -> impl Iterator<Item = (usize, Request)> {
    let alike = bundles.into_iter().sorted().dedup_with_count();
    let difficulty = |Request { resources, selector }: &Request| {
        (
            selector.constraints().len(),
            resources.iter().count(),
            resources.iter().map(|(_, amount)| i128::from(amount.milli())).sum::<i128>(),
        )
    };
    alike.sorted_by_key(|(_, size)| difficulty(size)).rev()
}

/// Takes up to `most` bundles of one size out of a host, and returns how many.
fn take(host: &mut Offer, bundle: &Request, most: usize) -> usize {
    if !bundle.selector.matches(&host.labels) {
        return 0;
    }
    let (free, size) = (&mut host.resources, &bundle.resources);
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
    use chipless_core::units::Resources;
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
            let offer = |free: &Resources| Offer { resources: free.clone(), ..Offer::default() };
            let offers = hosts.iter().map(offer).collect_vec();
            let fits = |bundles: &Bundles| {
                let requests = bundles.iter().cloned().map(Request::from).collect_vec();
                fits(strategy, requests.iter(), offers.clone())
            };
            if fits(&bundles) {
                prop_assert!(can_be_placed(strategy, &bundles, &hosts));
            }
            let equal = vec![bundles[0].clone(); bundles.len()];
            let has_room = |strategy| can_be_placed(strategy, &equal, &hosts);
            prop_assert_eq!(fits(&equal), has_room(strategy));
            prop_assert_eq!(left_over(&equal, offers.clone()) == 0, has_room(Pack));
        }
    }
}
