//! The one interface through which the engine acts on a cluster and observes it.

mod error;
mod name;

use std::time::Duration;

pub use error::{Attempt, Crash, Error, explain};
pub use name::BackendName;
use serde::{Deserialize, Serialize};

use crate::{action::Action, observation::Observation, units::Time};

/// A driver serves one run of one scenario. Dropping it cleans up after the run.
pub trait Driver {
    fn info(&self) -> &DriverInfo;

    /// Returns the time since the scenario began.
    fn now(&self) -> Time;

    /// Carries out an action. Later calls to [`Driver::observe`] report its effects.
    fn act(&mut self, action: &Action) -> Result<(), Error>;

    /// Returns the next observation, or `None` if there is none before `deadline`.
    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error>;

    /// Gathers whatever helps to debug a run that failed.
    fn evidence(&mut self) -> Evidence {
        Evidence::default()
    }

    /// Ends a run that has its verdict.
    fn finish(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// What a driver gathers to help someone debug a failed run.
#[derive(Default)]
pub struct Evidence {
    /// The name and the content of each log or object to save.
    pub files: Vec<(String, String)>,
    /// The cluster's own messages about why pods do not start.
    pub blockers: Vec<String>,
}

impl Evidence {
    /// The most lines that are kept of any log.
    pub const LINES: usize = 2000;
}

/// What the engine and the reports must know of a driver.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DriverInfo {
    /// The timeout of a step that does not give one.
    #[serde(rename = "patience")]
    pub default_timeout: Duration,
    /// The longest time between a change and its observation.
    pub lag: Duration,
    pub parts: RealAndFakeParts,
    pub notes: Vec<String>,
}

/// Which parts of a run were the real software.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RealAndFakeParts {
    pub real: Vec<String>,
    pub fake: Vec<String>,
}
