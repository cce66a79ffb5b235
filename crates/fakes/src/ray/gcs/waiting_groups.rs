//! Holds the placement groups that wait for nodes. Those that ask for the same stand in one line,
//! so that only the first of them is tried.

use std::collections::{BTreeMap, BTreeSet};

use chipless_core::{
    ray::{PlacementGroup, PlacementStrategy, Request},
    units::Name,
};

#[derive(Default)]
pub struct WaitingGroups {
    groups: BTreeMap<PlacementGroup, Waiting>,
    lines: BTreeMap<Demand, BTreeSet<PlacementGroup>>,
    /// A group joins its line only once all its bundles have been added.
    not_in_line: BTreeSet<PlacementGroup>,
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

    /// Returns the first group of each line.
    pub fn first_in_line(&mut self) -> BTreeSet<PlacementGroup> {
        while let Some(group) = self.not_in_line.pop_first() {
            self.lines.entry(self.groups[&group].demand.clone()).or_default().insert(group);
        }
        self.lines.values().filter_map(BTreeSet::first).cloned().collect()
    }

    /// Returns the group that is then first in that line.
    fn leave_line(&mut self, group: &PlacementGroup) -> Option<PlacementGroup> {
        let demand = &self.groups.get(group)?.demand;
        let line = self.lines.get_mut(demand)?;
        line.remove(group);
        let next = line.first().cloned();
        if next.is_none() {
            self.lines.remove(demand);
        }
        next
    }
}
