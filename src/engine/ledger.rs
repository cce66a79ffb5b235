//! Which invariants broke, set against those that the scenario says will.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    invariants::Invariant,
    report::{Failure, Known, Standing},
    scenario::KnownFailure,
};

pub struct Ledger<'a> {
    listed: &'a [KnownFailure],
    broken: BTreeSet<Invariant>,
    known: Vec<Known>,
}

impl<'a> Ledger<'a> {
    pub fn new(listed: &'a [KnownFailure]) -> Self {
        Self { listed, broken: BTreeSet::new(), known: Vec::new() }
    }

    /// Notes that an invariant broke. Only its first breach is worth a report.
    pub fn is_first_breach_of(&mut self, invariant: Invariant) -> bool {
        self.broken.insert(invariant)
    }

    /// Keeps a failure that is listed, and hands back one that is not.
    pub fn file(&mut self, invariant: Invariant, failure: Failure) -> Option<Failure> {
        let Some(entry) = self.listed.iter().find(|entry| entry.invariant == invariant) else {
            return Some(failure);
        };
        self.known.push(Known { reason: entry.reason.clone(), failure });
        None
    }

    pub fn has_seen_any(&self) -> bool {
        !self.known.is_empty()
    }

    /// An invariant that should have broken and has not.
    pub fn first_missing(&self) -> Option<Invariant> {
        let required = self.listed.iter().filter(|entry| !entry.side_effect);
        required.map(|entry| entry.invariant).find(|invariant| !self.broken.contains(invariant))
    }

    pub fn standings(&self, judged: &BTreeSet<Invariant>) -> BTreeMap<Invariant, Standing> {
        let standing =
            |invariant| match (self.broken.contains(&invariant), judged.contains(&invariant)) {
                (true, _) => Standing::Broken,
                (_, true) => Standing::Held,
                _ => Standing::NotJudged,
            };
        Invariant::ALL.into_iter().map(|invariant| (invariant, standing(invariant))).collect()
    }

    pub fn into_known(self) -> Vec<Known> {
        self.known
    }
}
