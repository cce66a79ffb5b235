//! Keeps the state of each unit of a pool, and the counts that decide whether the pool may grow.

use std::collections::{BTreeMap, BTreeSet};

use chipless_core::{fleet::DrainReason, units::Name};

#[derive(Clone, PartialEq)]
pub enum UnitState {
    Ordered,
    /// The unit is ordered, but the cloud has no machines for it, for this reason.
    Blocked(Name),
    Booting,
    /// The nodes are Ready, but have no allocatable devices yet.
    InstallingDrivers,
    Up,
    Draining(DrainReason),
}

impl UnitState {
    pub fn has_machines(&self) -> bool {
        !matches!(self, Self::Ordered | Self::Blocked(_))
    }

    /// Returns whether the unit is being removed and will not be replaced.
    pub fn is_scaling_down(&self) -> bool {
        matches!(self, Self::Draining(why) if why.is_scale_down())
    }
}

/// The units of one pool, by their numbers.
#[derive(Default)]
pub struct Units {
    states: BTreeMap<u32, UnitState>,
    blocked: BTreeMap<u32, Name>,
    /// The numbers that are free below the highest that was ever taken.
    gaps: BTreeSet<u32>,
    without_machines: usize,
    draining: usize,
    scaling_down: usize,
}

impl Units {
    pub fn all_up(count: u32) -> Self {
        Self {
            states: (0..count).map(|number| (number, UnitState::Up)).collect(),
            ..Self::default()
        }
    }

    pub fn get(&self, number: u32) -> Option<&UnitState> {
        self.states.get(&number)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u32, &UnitState)> {
        self.states.iter().map(|(&number, state)| (number, state))
    }

    /// Returns each unit that the cloud has no machines for, with the reason.
    pub fn blocked(&self) -> impl Iterator<Item = (u32, &Name)> {
        self.blocked.iter().map(|(&number, why)| (number, why))
    }

    pub fn count(&self) -> usize {
        self.states.len()
    }

    /// Returns how many units count towards the pool's size.
    pub fn staying(&self) -> usize {
        self.count() - self.scaling_down
    }

    pub fn is_any_draining(&self) -> bool {
        self.draining > 0
    }

    pub fn with_machines(&self) -> usize {
        self.count() - self.without_machines
    }

    pub fn lowest_free_number(&self) -> u32 {
        self.gaps.first().copied().unwrap_or(self.count() as u32)
    }

    pub fn set(&mut self, number: u32, state: UnitState) {
        self.remove(number);
        self.gaps.extend((self.count() + self.gaps.len()) as u32..number);
        self.gaps.remove(&number);
        self.without_machines += usize::from(!state.has_machines());
        self.draining += usize::from(matches!(state, UnitState::Draining(_)));
        self.scaling_down += usize::from(state.is_scaling_down());
        if let UnitState::Blocked(why) = &state {
            self.blocked.insert(number, why.clone());
        }
        self.states.insert(number, state);
    }

    pub fn remove(&mut self, number: u32) {
        let Some(state) = self.states.remove(&number) else { return };
        self.gaps.insert(number);
        self.without_machines -= usize::from(!state.has_machines());
        self.draining -= usize::from(matches!(state, UnitState::Draining(_)));
        self.scaling_down -= usize::from(state.is_scaling_down());
        self.blocked.remove(&number);
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn the_counts_follow_the_states(edits: Vec<(u8, u8)>) {
        use UnitState::*;
        let states = [Ordered, Blocked("why".into()), Up, Draining(DrainReason::Resize)];
        let mut units = Units::all_up(3);
        for (number, state) in edits {
            match states.get(usize::from(state % 6)) {
                Some(state) => units.set((number % 8).into(), state.clone()),
                None => units.remove((number % 8).into()),
            }
            let count = |is: fn(&UnitState) -> bool| units.iter().filter(|(_, it)| is(it)).count();
            assert_eq!(units.staying(), count(|it| !it.is_scaling_down()));
            assert_eq!(units.with_machines(), count(UnitState::has_machines));
            assert_eq!(units.blocked().count(), count(|it| matches!(it, Blocked(_))));
            assert_eq!(Some(units.lowest_free_number()), (0..).find(|&it| units.get(it).is_none()));
        }
    }
}
