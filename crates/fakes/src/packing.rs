//! Places the bundles of a placement group on Ray nodes, as the GCS does.
//!
//! The invariants do not use this. They have their own packing.

use std::{cmp::Reverse, sync::Arc};

use chipless_core::{ray::PlacementStrategy, units::Resources};
use itertools::Itertools;

/// The index of a room for each bundle, if a greedy search finds one for all.
pub fn fit(
    strategy: PlacementStrategy,
    bundles: &[Arc<Resources>],
    rooms: Vec<Resources>,
) -> Option<Vec<usize>> {
    fit_some(strategy, bundles, rooms).into_iter().collect()
}

/// How many bundles find no room.
pub fn unplaced(
    strategy: PlacementStrategy,
    bundles: &[Arc<Resources>],
    rooms: Vec<Resources>,
) -> usize {
    fit_some(strategy, bundles, rooms).iter().filter(|room| room.is_none()).count()
}

fn fit_some(
    strategy: PlacementStrategy,
    bundles: &[Arc<Resources>],
    mut rooms: Vec<Resources>,
) -> Vec<Option<usize>> {
    if strategy == PlacementStrategy::StrictPack {
        let all: Resources = bundles.iter().map(|bundle| &**bundle).sum();
        return vec![rooms.iter().position(|room| all.fits_in(room)); bundles.len()];
    }
    let mut chosen = vec![None; bundles.len()];
    let mut is_used = vec![false; rooms.len()];
    let largest_first = bundles
        .iter()
        .enumerate()
        .sorted_by_key(|(_, bundle)| Reverse(bundle.weight()))
        .chunk_by(|(_, bundle)| *bundle);
    for (bundle, alike) in &largest_first {
        let mut alike = alike.map(|(index, _)| index).peekable();
        // The spreading strategies first give one bundle to each room that has none.
        let passes = [
            (strategy != PlacementStrategy::Pack, true),
            (strategy != PlacementStrategy::StrictSpread, false),
        ];
        for (_, spreads) in passes.into_iter().filter(|(applies, _)| *applies) {
            for (number, room) in rooms.iter_mut().enumerate() {
                while let Some(index) =
                    alike.next_if(|_| !(spreads && is_used[number]) && bundle.fits_in(room))
                {
                    *room -= bundle;
                    (chosen[index], is_used[number]) = (Some(number), true);
                }
            }
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use chipless_core::units::Quantity;

    use super::{PlacementStrategy::*, *};

    fn fit(strategy: PlacementStrategy, bundles: &[i64], rooms: &[i64]) -> Option<Vec<usize>> {
        let cpus = |&count: &i64| Resources::from_iter([("CPU", Quantity::whole(count))]);
        let bundles: Vec<_> = bundles.iter().map(|count| cpus(count).into()).collect();
        super::fit(strategy, &bundles, rooms.iter().map(cpus).collect())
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
