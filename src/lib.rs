//! Test Ray, KubeRay and training jobs on fake TPUs and GPUs.
//!
//! The `chipless` command is the usual way in. The library plays the same scenario files on the
//! in-memory backend, so that they can be part of a Rust test suite:
//!
//! ```
//! use chipless::{Scenario, Verdict};
//!
//! let scenario = Scenario::load("scenarios/tpu/slice-up-and-down.yaml")?;
//! let outcome = chipless::simulate(&scenario, 7);
//! assert_eq!(outcome.verdict(), Verdict::Passed, "{outcome}");
//! # Ok::<(), chipless::InputError>(())
//! ```
#![cfg(unix)]

mod api;
mod backend;
mod catalogue;
mod check;
#[doc(hidden)]
pub mod cli;
mod coverage;
mod engine;
mod fake;
mod fleet;
mod fuzz;
mod incluster;
mod input;
mod invariants;
mod manifest;
mod model;
mod observation;
mod output;
mod report;
mod scenario;
mod simulation;
mod units;

pub use input::InputError;
pub use model::Policy;
pub use report::{GroupCounts, Outcome, Verdict};
pub use scenario::Scenario;
pub use simulation::Simulation;

/// [proptest] strategies, for properties of your own. `examples/own_property.rs` has one.
pub mod strategies {
    pub use crate::fuzz::{Case, Fleet, cases, cases_on, fleets};
}

/// Plays a scenario on the `sim` backend. The same seed gives the same outcome.
pub fn simulate(scenario: &Scenario, seed: u64) -> Outcome {
    engine::play(scenario, &mut backend::sim::Sim::new(Policy::Ray), seed)
}
