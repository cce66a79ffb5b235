//! A scenario says what happens to a cluster, and what is expected of it.
//!
//! `file` reads a scenario file. It gives each step to the `reader`, which finds the step's type in
//! `steps`. The result is a list of [`Step`]s for the player.

pub mod cloud;
mod condition;
mod contents;
mod count_fields;
mod count_tracker;
mod counts;
mod custom_invariants;
mod deferred;
mod discovery;
mod fields;
mod file;
mod notes;
mod query_fields;
mod reader;
mod schema;
mod starter;
mod step;
mod steps;
mod variables;

use std::path::PathBuf;

use chipless_core::{driver::BackendName, fleet::Fleet, stack::Stack};
pub use condition::Condition;
pub(crate) use condition::ConditionTracker;
pub use deferred::DeferredAction;
pub use schema::schema;
use schemars::JsonSchema;
use serde::Deserialize;
pub use starter::starter;
pub use step::{Instruction, Step};
pub use steps::script::read_script;

use crate::invariants::{CustomInvariant, Invariant};

/// A scenario whose manifests and fleet have been read and checked.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub name: String,
    pub path: PathBuf,
    /// The backends that it is meant for. It is skipped on the others, and that is not a failure.
    pub backends: Vec<BackendName>,
    pub stack: Stack,
    pub fleet: Fleet,
    pub known_failures: Vec<KnownFailure>,
    /// The scenario's own invariants.
    pub custom_invariants: Vec<CustomInvariant>,
    pub steps: Vec<Step>,
    /// The assumptions that were made to derive the fleet.
    pub assumptions: Vec<String>,
    pub has_derived_fleet: bool,
}

/// A defect of the software under test, which the scenario is meant to show.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KnownFailure {
    /// The invariant that the defect breaks.
    pub invariant: Invariant,
    /// An explanation of the defect, for reports.
    pub reason: String,
    /// If true, the invariant may break, but does not have to.
    #[serde(default)]
    pub side_effect: bool,
}

impl Scenario {
    /// Returns the scenario's name in a form that is safe as the name of a file.
    pub fn file_stem(&self) -> String {
        let stem = self.name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
        match &stem[..stem.floor_char_boundary(200)] {
            "" => "_".into(),
            stem => stem.into(),
        }
    }
}
