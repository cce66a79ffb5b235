//! The invariants say what should be true of a cluster. They are judged from observations alone.
//!
//! Each built-in invariant is one file that implements `Check`, and one line of `BUILT_IN`.

mod bounded_churn;
mod busy_nodes_kept;
mod capacity;
mod checker;
mod custom;
mod devices_exclusive;
mod invariant;
mod judgements;
mod one_replica_one_slice;
mod pods_match_replicas;
pub(crate) mod ray;
#[cfg(test)]
mod tests;
mod whole_replicas;

use std::time::Duration;

pub(crate) use checker::InvariantChecker;
use chipless_core::{
    observation::{Change, World},
    units::Time,
};
pub use custom::CustomInvariant;
pub use invariant::Invariant;
pub(crate) use judgements::{Breach, Judgements, Violation, group_and_pods};

/// The checks run in this order, and a run reports its first breach. A later check can ask
/// [`Judgements`] whether a change or a group is blamed already, and leave it alone.
const BUILT_IN: &[BuiltIn] = &[
    devices_exclusive::INVARIANT,
    one_replica_one_slice::INVARIANT,
    busy_nodes_kept::INVARIANT,
    ray::busy_hosts_kept::INVARIANT,
    ray::no_early_scale_down::INVARIANT,
    ray::needed_hosts_kept::INVARIANT,
    ray::no_overprovision::INVARIANT,
    bounded_churn::INVARIANT,
    pods_match_replicas::INVARIANT,
    whole_replicas::INVARIANT,
    ray::demand_served::INVARIANT,
    ray::idle_released::INVARIANT,
    ray::status_matches::INVARIANT,
    ray::nothing_leaked::INVARIANT,
];

/// An entry in the list of built-in invariants.
pub(crate) struct BuiltIn {
    /// Scenarios and reports use this name.
    name: &'static str,
    /// Makes the check for one run.
    new: fn() -> Box<dyn Check>,
}

/// Judges one invariant throughout one run. An invariant implements the methods that it needs.
trait Check {
    /// Judges one change. The world in `context` does not have that change yet.
    fn observe(&mut self, _context: &Context<'_>, _change: &Change, _judgements: &mut Judgements) {}

    /// Judges a cluster that has settled, and has no fault that could explain a breach.
    fn settled(&self, _context: &Context<'_>, _judgements: &mut Judgements) {}

    /// Reports any breach that it was holding back while it waited for more evidence.
    fn conclude(&mut self, _judgements: &mut Judgements) {}

    /// Learns that a step, or someone else, deletes pods.
    fn pods_deleted_on_purpose(&mut self) {}
}

/// Everything that a check may look at.
struct Context<'a> {
    world: &'a World,
    now: Time,
    /// The backend may report a change this much later than it happened.
    lag: Duration,
    ray: &'a ray::RayHistory,
}
