//! A backend is a place where scenarios are played. It starts one driver for each run.

use chipless_core::driver::{BackendName, Driver, Error};
use itertools::Itertools;

use crate::{coverage, scenario::Scenario};

pub trait Backend {
    fn name(&self) -> &'static str;

    /// Readies a cluster for one scenario. Dropping the driver cleans up after it.
    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error>;
}

pub fn check_listed(backend: BackendName, scenario: &Scenario) -> Result<(), Error> {
    match scenario.backends.contains(&backend) {
        true => Ok(()),
        false => Err(Error::NotListed(scenario.backends.clone())),
    }
}

/// Whether a scenario is meant for a backend, and that one can be trusted with it.
pub fn check_playable(backend: BackendName, scenario: &Scenario) -> Result<(), Error> {
    check_listed(backend, scenario)?;
    let gaps = coverage::gaps(backend, scenario);
    match gaps.iter().map(|gap| format!("{backend} does not model {gap}")).join("\n") {
        reasons if reasons.is_empty() => Ok(()),
        reasons => Err(Error::Unsupported(reasons)),
    }
}

pub fn check_size(backend: BackendName, hosts: u64) -> Result<(), Error> {
    match backend.max_hosts() {
        limit if hosts > limit => Err(Error::Unsupported(format!(
            "{backend} runs {limit} hosts at most, and this takes {hosts}"
        ))),
        _ => Ok(()),
    }
}
