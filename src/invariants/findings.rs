use std::collections::BTreeSet;

use super::Invariant;
use crate::units::{Name, Time};

#[derive(Clone, Debug)]
pub struct Violation {
    pub invariant: Invariant,
    pub at: Time,
    pub objects: Vec<Name>,
    pub expected: String,
    pub seen: String,
}

#[derive(Debug, Default)]
pub struct Findings {
    /// The invariants whose precondition has applied.
    pub judged: BTreeSet<Invariant>,
    pub violations: Vec<Violation>,
    pub(super) now: Time,
}

/// How an invariant is broken.
pub(super) struct Breach {
    pub objects: Vec<Name>,
    pub expected: String,
    pub seen: String,
}

impl Breach {
    pub fn of(self, invariant: Invariant, at: Time) -> Violation {
        Violation { invariant, at, objects: self.objects, expected: self.expected, seen: self.seen }
    }
}

impl Findings {
    /// Notes that `invariant` applied, and returns whether it held.
    pub(super) fn judge(&mut self, invariant: Invariant, breach: Option<Breach>) -> bool {
        let held = breach.is_none();
        self.judged.insert(invariant.clone());
        self.violations.extend(breach.map(|breach| breach.of(invariant, self.now)));
        held
    }
}
