//! Works out what a Ray host surely has free. Nobody can observe which GPU a share is on, so this
//! holds for every way in which the shares could lie.

use chipless_core::{
    observation::World,
    ray,
    ray::Offer,
    units::{Name, Quantity},
};
use itertools::Itertools;

/// One GPU, in thousandths.
const WHOLE: i64 = 1000;

pub fn on_host(world: &World, pod: &Name, offer: &Offer) -> Offer {
    let mut free = offer.clone();
    let mut shares = Vec::new();
    for allocation in world.ray.allocations_on(pod).filter(|it| it.inside.is_none()) {
        let resources = &allocation.request.resources;
        free.resources -= resources;
        shares.extend(Some(resources.get(ray::GPU).milli()).filter(|it| (1..WHOLE).contains(it)));
    }
    if !shares.is_empty() {
        let gpus = (free.resources.get(ray::GPU).milli() + shares.iter().sum::<i64>()) / WHOLE;
        free.resources.set(ray::GPU, Quantity::from_milli(surely_free(gpus.max(1), &shares)));
    }
    free
}

/// Returns the most that one request is sure to get, of `gpus` that hold these shares.
fn surely_free(gpus: i64, shares: &[i64]) -> i64 {
    let untouched = gpus - shares.len() as i64;
    if untouched > 0 {
        return untouched * WHOLE;
    }
    // Some GPU has no more than the mean load, and some has no more than the mean number of shares.
    let mean_load = shares.iter().sum::<i64>() / gpus;
    let largest = shares.iter().sorted().rev().take(shares.len() / gpus as usize);
    WHOLE - mean_load.min(largest.sum())
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    #[test]
    fn equal_shares_leave_what_one_would_expect() {
        assert_eq!(surely_free(2, &[600, 600]), 400);
        assert_eq!(surely_free(2, &[500, 500, 500]), 500);
        assert_eq!(surely_free(4, &[500]), 3000);
    }

    proptest! {
        #[test]
        fn it_never_sees_room_that_is_not_there(devices in vec(vec(1..250i64, 0..5), 1..5)) {
            let unused = devices.iter().filter(|shares| shares.is_empty()).count() as i64 * WHOLE;
            let leftovers = devices.iter().map(|shares| WHOLE - shares.iter().sum::<i64>());
            let most = leftovers.fold(unused, i64::max);
            prop_assert!(surely_free(devices.len() as i64, &devices.concat()) <= most);
        }
    }
}
