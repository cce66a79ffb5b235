//! Holds the placement groups that wait for nodes. Those that ask for the same stand in one line,
//! so that only the first of them is tried.

use std::collections::{BTreeMap, BTreeSet};

use chipless_core::{
    ray::{PlacementGroup, PlacementStrategy, Request},
    units::{Name, Resources},
};
use itertools::Itertools;

#[derive(Default)]
pub struct WaitingGroups {
    groups: BTreeMap<PlacementGroup, Waiting>,
    lines: BTreeMap<Demand, Line>,
    /// A group joins its line only once all its bundles have been added.
    not_in_line: BTreeSet<PlacementGroup>,
}

#[derive(Default)]
struct Line {
    groups: BTreeSet<PlacementGroup>,
    /// The nodes must gain room for this many bundles before another try is worth its cost.
    shortfall: u64,
}

/// The bundles of one group that have no node.
struct Waiting {
    names: Vec<Name>,
    demand: Demand,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Demand {
    strategy: PlacementStrategy,
    bundles: Vec<Request>,
    /// A `STRICT_SPREAD` group that has lost some bundles must avoid the nodes of its others.
    partly_placed: Option<Name>,
}

impl WaitingGroups {
    pub fn iter(&self) -> impl Iterator<Item = (&PlacementGroup, &[Request])> {
        self.groups.iter().map(|(group, waiting)| (group, &*waiting.demand.bundles))
    }

    pub fn bundles_of(&self, group: &PlacementGroup) -> &[Request] {
        &self.groups[group].demand.bundles
    }

    pub fn add(
        &mut self,
        group: &PlacementGroup,
        bundle: &Name,
        request: &Request,
        was_placed: bool,
    ) {
        if self.not_in_line.insert(group.clone()) {
            self.leave_line(group);
        }
        let Waiting { names, demand } =
            self.groups.entry(group.clone()).or_insert_with(|| Waiting {
                names: Vec::new(),
                demand: Demand {
                    strategy: group.strategy,
                    bundles: Vec::new(),
                    partly_placed: (was_placed
                        && group.strategy == PlacementStrategy::StrictSpread)
                        .then(|| group.name.clone()),
                },
            });
        names.push(bundle.clone());
        demand.bundles.push(request.clone());
    }

    /// Removes a group. Returns the names of its bundles, and the group that is next in its line.
    pub fn remove(
        &mut self,
        group: &PlacementGroup,
    ) -> Option<(Vec<Name>, Option<PlacementGroup>)> {
        self.not_in_line.remove(group);
        let next = self.leave_line(group);
        Some((self.groups.remove(group)?.names, next))
    }

    /// Returns the first group of each line that may have room.
    pub fn first_in_line(&mut self) -> BTreeSet<PlacementGroup> {
        while let Some(group) = self.not_in_line.pop_first() {
            self.lines.entry(self.groups[&group].demand.clone()).or_default().groups.insert(group);
        }
        let worth_trying = self.lines.values().filter(|line| line.shortfall == 0);
        worth_trying.filter_map(|line| line.groups.first()).cloned().collect()
    }

    /// Notes that a group found no room for this many of its bundles.
    pub fn note_shortfall(&mut self, group: &PlacementGroup, unplaced: usize) {
        let demand = &self.groups[group].demand;
        // If bundles differ, room for one large bundle may make room for many small ones.
        if let Some(line) = self.lines.get_mut(demand).filter(|_| demand.bundles.iter().all_equal())
        {
            line.shortfall = unplaced as u64;
        }
    }

    /// Notes that a node has gained room, and now has so much free.
    pub fn note_room(&mut self, free: &Resources) {
        for (demand, line) in &mut self.lines {
            let at_most = demand.bundles[0].resources.how_many_fit_in(free);
            line.shortfall = line.shortfall.saturating_sub(at_most);
        }
    }

    /// Returns the group that is then first in that line.
    fn leave_line(&mut self, group: &PlacementGroup) -> Option<PlacementGroup> {
        let demand = &self.groups.get(group)?.demand;
        let line = &mut self.lines.get_mut(demand)?.groups;
        line.remove(group);
        let next = line.first().cloned();
        if next.is_none() {
            self.lines.remove(demand);
        }
        next
    }
}
