//! What holds or waits for the resources of Ray nodes.

use std::{cmp::Reverse, fmt, sync::Arc};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::units::{Name, Resources};

/// An actor, or one bundle of a placement group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub name: Name,
    pub cluster: Name,
    pub resources: Arc<Resources>,
    pub gang: Option<Gang>,
    pub state: ClaimState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ClaimState {
    /// Waiting for a host, at first or after losing one.
    Pending,
    /// On this pod.
    Alive(Name),
    Dead,
}

/// A placement group: its bundles get their hosts all at once, or not at all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Gang {
    pub name: Name,
    pub strategy: Strategy,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Strategy {
    #[default]
    Pack,
    Spread,
    StrictPack,
    StrictSpread,
}

/// Of a placement group, or of a call to `request_resources`.
pub type Bundles = Vec<Arc<Resources>>;

impl Claim {
    pub fn is_actor(&self) -> bool {
        self.gang.is_none()
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.is_actor() { "actor" } else { "bundle" }, self.name)
    }
}

impl Gang {
    pub fn bundle_name(&self, index: usize) -> Name {
        format!("{}[{index}]", self.name).into()
    }
}

impl Strategy {
    /// The index of a room for each bundle, if a greedy search finds one for all.
    pub fn fit(self, bundles: &[Arc<Resources>], rooms: Vec<Resources>) -> Option<Vec<usize>> {
        self.fit_some(bundles, rooms).into_iter().collect()
    }

    /// How many bundles find no room.
    pub fn unplaced(self, bundles: &[Arc<Resources>], rooms: Vec<Resources>) -> usize {
        self.fit_some(bundles, rooms).iter().filter(|room| room.is_none()).count()
    }

    fn fit_some(self, bundles: &[Arc<Resources>], mut rooms: Vec<Resources>) -> Vec<Option<usize>> {
        if self == Self::StrictPack {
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
            let passes = [(self != Self::Pack, true), (self != Self::StrictSpread, false)];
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
}

#[cfg(test)]
mod tests {
    use super::{Strategy::*, *};
    use crate::units::Quantity;

    fn fit(strategy: Strategy, bundles: &[i64], rooms: &[i64]) -> Option<Vec<usize>> {
        let cpus = |&count: &i64| Resources::from_iter([("CPU", Quantity::whole(count))]);
        let bundles: Bundles = bundles.iter().map(|count| cpus(count).into()).collect();
        strategy.fit(&bundles, rooms.iter().map(cpus).collect())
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
