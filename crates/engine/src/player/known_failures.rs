//! Which invariants broke, set against those that the scenario says will.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    invariants::{Invariant, InvariantChecker},
    report::{Failure, InvariantStatus, Known},
    scenario::KnownFailure,
};

pub struct KnownFailures<'a> {
    listed: &'a [KnownFailure],
    broken: BTreeSet<Invariant>,
    known: Vec<Known>,
}

impl<'a> KnownFailures<'a> {
    pub fn new(listed: &'a [KnownFailure]) -> Self {
        Self { listed, broken: BTreeSet::new(), known: Vec::new() }
    }

    /// Notes that an invariant broke. Only its first breach is worth a report.
    pub fn is_first_breach_of(&mut self, invariant: &Invariant) -> bool {
        self.broken.insert(invariant.clone())
    }

    /// Keeps a failure that is listed, and hands back one that is not.
    pub fn file(&mut self, failure: Failure) -> Option<Failure> {
        let Some(entry) =
            self.listed.iter().find(|entry| Some(&entry.invariant) == failure.invariant.as_ref())
        else {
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
        required
            .map(|entry| entry.invariant.clone())
            .find(|invariant| !self.broken.contains(invariant))
    }

    pub fn standings(&self, checker: &InvariantChecker) -> BTreeMap<Invariant, InvariantStatus> {
        let standing = |invariant: &Invariant| match () {
            () if self.broken.contains(invariant) => InvariantStatus::Broken,
            () if checker.findings.judged.contains(invariant) => InvariantStatus::Held,
            () => InvariantStatus::NotJudged,
        };
        checker.invariants().map(|invariant| (invariant.clone(), standing(&invariant))).collect()
    }

    pub fn into_known(self) -> Vec<Known> {
        self.known
    }
}
