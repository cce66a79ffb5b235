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

mod backend;
mod catalogue;
#[doc(hidden)]
pub mod cli;
mod engine;
mod fake;
mod fleet;
mod incluster;
mod input;
mod invariants;
mod manifest;
mod model;
mod observation;
mod report;
mod scenario;
mod units;

pub use input::InputError;
pub use report::{Outcome, Verdict};
pub use scenario::Scenario;

/// Plays a scenario on the `sim` backend. The same seed gives the same outcome.
pub fn simulate(scenario: &Scenario, seed: u64) -> Outcome {
    engine::play(scenario, &mut backend::sim::Sim, seed)
}
