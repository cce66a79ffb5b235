//! Plays a scenario on the `sim` backend one step at a time.

use std::time::Duration;

use chipless_engine::{backend::Backend, player::Play, report, report::count_groups};
use chipless_sim::backend::Sim;

use crate::{GroupCounts, InputError, Outcome, Policy, Scenario};

/// A scenario on the `sim` backend, played a step at a time.
pub struct Simulation<'a>(Play<'a>);

impl<'a> Simulation<'a> {
    /// Readies the fleet, and plays no step yet.
    ///
    /// # Errors
    /// Fails if the scenario needs something that `sim` does not model.
    pub fn new(scenario: &'a Scenario, policy: Policy, seed: u64) -> Result<Self, InputError> {
        let (Scenario(scenario), sim) = (scenario, Sim::new(policy));
        let driver = sim.driver(scenario, seed).map_err(InputError::new)?;
        Ok(Self(Play::new(scenario, driver, report::Outcome::new(scenario, sim.name(), seed))))
    }

    /// Plays the next step, and returns it as reports show it. There is none after a failure.
    pub fn step(&mut self) -> Option<&'a str> {
        self.0.step().map(|step| step.text.as_str())
    }

    /// Returns the time since the scenario began.
    pub fn now(&self) -> Duration {
        self.0.now()
    }

    /// Returns every worker group, as it is now.
    pub fn groups(&self) -> Vec<GroupCounts> {
        count_groups(self.0.world())
    }

    /// Plays the steps that are left.
    pub fn finish(self) -> Outcome {
        Outcome(self.0.finish())
    }
}
