//! [proptest] strategies, for properties of your own. `examples/own_property.rs` has one.

use std::fmt;

use chipless_sim::fuzz;
pub use chipless_sim::fuzz::{Fleet, fleets};
use proptest::strategy::Strategy;

use crate::Scenario;

/// A generated scenario. It prints as a scenario file, which `chipless run` plays.
#[derive(Clone)]
pub struct Case(fuzz::Case);

/// Generates fleets, RayClusters on them, and sequences of actors, placement groups, edits, faults
/// and waits.
pub fn cases() -> impl Strategy<Value = Case> {
    fuzz::cases().prop_map(Case)
}

/// Generates cases as [`cases`] does, all on one fleet.
pub fn cases_on(fleet: Fleet) -> impl Strategy<Value = Case> {
    fuzz::cases_on(fleet).prop_map(Case)
}

impl Case {
    /// Returns the scenario that it prints as, ready to be played.
    pub fn scenario(&self) -> Scenario {
        Scenario(self.0.scenario())
    }

    /// Returns a seed to play it with.
    pub fn seed(&self) -> u64 {
        self.0.seed()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
