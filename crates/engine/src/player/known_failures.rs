//! Compares the invariants that broke with those that the scenario lists as known failures.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    invariants::{Invariant, InvariantChecker},
    report::{Failure, InvariantStatus, SeenKnownFailure},
    scenario::KnownFailure,
};

pub struct KnownFailures<'a> {
    /// These invariants have broken, whether they are listed or not.
    pub broken: BTreeSet<Invariant>,
    listed: &'a [KnownFailure],
    seen: Vec<SeenKnownFailure>,
}

impl<'a> KnownFailures<'a> {
    pub fn new(listed: &'a [KnownFailure]) -> Self {
        Self { listed, broken: BTreeSet::new(), seen: Vec::new() }
    }

    pub fn entry_for(&self, invariant: &Invariant) -> Option<&'a KnownFailure> {
        self.listed.iter().find(|entry| entry.invariant == *invariant)
    }

    pub fn add_seen(&mut self, entry: &KnownFailure, failure: Failure) {
        self.seen.push(SeenKnownFailure { reason: entry.reason.clone(), failure });
    }

    pub fn has_seen_any(&self) -> bool {
        !self.seen.is_empty()
    }

    /// Returns an invariant that should have broken and has not.
    pub fn first_missing(&self) -> Option<Invariant> {
        let required = self.listed.iter().filter(|entry| !entry.side_effect);
        required
            .map(|entry| entry.invariant.clone())
            .find(|invariant| !self.broken.contains(invariant))
    }

    pub fn statuses(&self, checker: &InvariantChecker) -> BTreeMap<Invariant, InvariantStatus> {
        let status = |invariant: &Invariant| {
            if self.broken.contains(invariant) {
                InvariantStatus::Broken
            } else if checker.judgements.judged.contains(invariant) {
                InvariantStatus::Held
            } else {
                InvariantStatus::NotJudged
            }
        };
        checker.invariants().map(|invariant| (invariant.clone(), status(&invariant))).collect()
    }

    pub fn into_seen(self) -> Vec<SeenKnownFailure> {
        self.seen
    }
}
