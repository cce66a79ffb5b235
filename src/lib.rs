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
//!
//! With `default-features = false`, it builds no Kubernetes client and no async runtime.
#![deny(missing_docs)]

mod simulation;
pub mod strategies;

use std::{fmt, path::Path};

pub use chipless_core::input::InputError;
pub use chipless_engine::report::{GroupCounts, Verdict};
use chipless_engine::{player, report, scenario};
use chipless_sim::backend::Sim;
pub use chipless_sim::model::Policy;
use serde::Serialize;
pub use simulation::Simulation;

/// A scenario, with the manifests and the fleet that it names read and checked.
#[derive(Clone, Debug)]
pub struct Scenario(scenario::Scenario);

/// The result of one scenario. It prints as `chipless run` prints it, and serializes as in the
/// JSON report.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Outcome(report::Outcome);

/// Plays a scenario on the `sim` backend. The same seed gives the same outcome.
pub fn simulate(scenario: &Scenario, seed: u64) -> Outcome {
    Outcome(player::play(&scenario.0, &mut Sim::new(Policy::Ray), seed))
}

impl Scenario {
    /// Reads a scenario file.
    ///
    /// # Errors
    /// Fails if the file, or one that it names, is unreadable or asks for something impossible.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, InputError> {
        scenario::Scenario::load(path).map(Self)
    }

    /// Returns the name in its metadata, or else the name of its file.
    pub fn name(&self) -> &str {
        &self.0.name
    }
}

impl Outcome {
    /// Returns how the scenario ended.
    pub fn verdict(&self) -> Verdict {
        self.0.verdict
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
