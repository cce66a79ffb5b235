//! A backend is a place where scenarios are played. It starts one driver for each run.

use chipless_core::driver::{BackendName, Driver, Error};
use itertools::Itertools;

use crate::{coverage, scenario::Scenario};

pub trait Backend {
    fn name(&self) -> &'static str;

    /// Prepares a cluster for one scenario. Dropping the driver cleans up after it.
    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error>;
}

/// Checks that the scenario's `backends` include this one.
pub fn check_listed(backend: BackendName, scenario: &Scenario) -> Result<(), Error> {
    if !scenario.backends.contains(&backend) {
        return Err(Error::NotListed(scenario.backends.clone()));
    }
    Ok(())
}

/// Checks that the scenario is meant for this backend, and needs nothing that it does not model.
pub fn check_playable(backend: BackendName, scenario: &Scenario) -> Result<(), Error> {
    check_listed(backend, scenario)?;
    let gaps = coverage::gaps(backend, scenario);
    if gaps.is_empty() {
        return Ok(());
    }
    let mut reasons = gaps.iter().map(|gap| format!("{backend} does not model {gap}"));
    Err(Error::Unsupported(reasons.join("\n")))
}

pub fn check_size(backend: BackendName, hosts: u64) -> Result<(), Error> {
    let limit = backend.max_hosts();
    if hosts > limit {
        let why = format!("{backend} runs {limit} hosts at most, and this takes {hosts}");
        return Err(Error::Unsupported(why));
    }
    Ok(())
}
