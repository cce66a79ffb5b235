//! Provides the sim backend, which runs the model and the fakes on a virtual clock.

mod api;
mod controllers;
mod driver;
mod names;
#[cfg(test)]
pub(crate) mod planted;

use chipless_core::{
    driver::{BackendName, Driver, Error},
    manifest::Manifest,
};
use chipless_engine::{
    backend::{Backend, check_listed, check_playable},
    coverage,
    scenario::Scenario,
};
use driver::SimDriver;

use crate::model::{Defects, Policy};

/// The most pods that a workload may ask for, so that a typo cannot exhaust memory.
const MAX_PODS: usize = 500_000;

/// The sim backend, with the set of known defects that its model has.
#[derive(Clone, Copy)]
pub struct Sim {
    pub(crate) defects: Defects,
    #[cfg(test)]
    pub(crate) planted: Option<planted::PlantedDefect>,
}

impl Backend for Sim {
    fn name(&self) -> &'static str {
        "sim"
    }

    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        self.driver(scenario, seed)
    }
}

impl Sim {
    pub fn new(policy: Policy) -> Self {
        Self {
            defects: policy.into(),
            #[cfg(test)]
            planted: None,
        }
    }

    pub(crate) fn with_defects(mut self, defects: Defects) -> Self {
        self.defects = defects;
        self
    }

    /// Starts a cluster, or refuses a scenario that sim cannot play faithfully.
    pub fn driver(self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver>, Error> {
        Self::check_is_modelled(scenario)?;
        self.driver_despite_gaps(scenario, seed)
    }

    pub(crate) fn check_is_modelled(scenario: &Scenario) -> Result<(), Error> {
        check_listed(BackendName::Sim, scenario)?;
        if let Some(refusal) = scenario.manifests().find_map(Manifest::rejection_by_pinned_releases)
        {
            return Err(refusal.into());
        }
        check_playable(BackendName::Sim, scenario)?;
        if let Some((query, what)) =
            scenario.queries().find_map(|query| Some((query, coverage::unmodelled_field(query)?)))
        {
            let message = format!("sim does not model {what}. hollow and kind have every field");
            return Err(query.place.error(message).into());
        }
        Ok(())
    }

    /// Starts a cluster even if the scenario uses what sim does not model, and ignores those parts.
    pub fn driver_despite_gaps(
        self,
        scenario: &Scenario,
        seed: u64,
    ) -> Result<Box<dyn Driver>, Error> {
        Ok(Box::new(self.start_cluster(scenario, seed)?))
    }

    pub(crate) fn start_cluster(self, scenario: &Scenario, seed: u64) -> Result<SimDriver, Error> {
        let mut sets = scenario.manifests().flat_map(|manifest| &manifest.pod_sets);
        if let Some(set) =
            sets.find(|set| u64::from(set.replicas) * u64::from(set.size.max(1)) > MAX_PODS as u64)
        {
            return Err(Error::Refused(format!(
                "{} asks for more than sim's limit of {MAX_PODS} pods",
                set.name
            )));
        }
        Ok(SimDriver::new(self, scenario, seed))
    }
}
