use std::time::Duration;

use crate::{
    GroupCounts, InputError, Outcome, Policy, Scenario,
    backend::{Backend, sim::Sim},
    engine::Play,
};

/// A scenario on the `sim` backend, played a step at a time.
pub struct Simulation<'a>(Play<'a>);

impl<'a> Simulation<'a> {
    /// Readies the fleet, and plays no step yet.
    ///
    /// # Errors
    /// If the scenario needs something that `sim` does not model.
    pub fn new(scenario: &'a Scenario, policy: Policy, seed: u64) -> Result<Self, InputError> {
        let sim = Sim::new(policy);
        let driver = sim.driver(scenario, seed).map_err(InputError::new)?;
        Ok(Self(Play::new(scenario, driver, Outcome::new(scenario, sim.name(), seed))))
    }

    /// Plays the next step, and returns it as reports show it. There is none after a failure.
    pub fn step(&mut self) -> Option<&'a str> {
        self.0.step().map(|step| step.text.as_str())
    }

    /// The time since the scenario began.
    pub fn now(&self) -> Duration {
        self.0.now()
    }

    /// Every worker group, as it is now.
    pub fn groups(&self) -> Vec<GroupCounts> {
        GroupCounts::all_in(self.0.world())
    }

    /// Plays the steps that are left.
    pub fn finish(self) -> Outcome {
        self.0.finish()
    }
}
