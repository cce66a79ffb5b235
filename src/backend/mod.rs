//! Where scenarios are played. The engine knows a backend only by these two traits.

pub mod addons;
pub mod container_engine;
pub mod hollow;
pub mod kept;
pub mod kind;
pub mod kubernetes;
pub mod pulse;
pub mod record;
pub mod recording;
pub mod runtime;
pub mod sim;
mod tool;
pub mod tools;

use std::{env, path::PathBuf, time::Duration};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    coverage,
    observation::Observation,
    scenario::{Action, BackendName, Scenario},
    units::Time,
};

pub trait Backend {
    fn name(&self) -> &'static str;

    /// Readies a cluster for one scenario. Dropping the driver cleans up after it.
    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error>;
}

/// One scenario's hold on a cluster.
pub trait Driver {
    fn traits(&self) -> &Traits;

    /// The time since the scenario began.
    fn now(&self) -> Time;

    /// Once this returns, the action's own effect is among the observations that are due.
    fn act(&mut self, action: &Action) -> Result<(), Error>;

    /// The next observation, or `None` once there are no more before `deadline`.
    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error>;

    /// Says whether it would be a failure to reach the next deadlines. A driver that skips time
    /// then takes more care before it does.
    fn be_hopeful(&mut self, _is_hopeful: bool) {}

    /// For a run that failed: as much as can still be had.
    fn evidence(&mut self) -> Evidence {
        Evidence::default()
    }

    /// Ends a run that has its verdict.
    fn finish(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

#[derive(Default)]
pub struct Evidence {
    /// Logs and objects, by the name of a file for each.
    pub files: Vec<(String, String)>,
    /// The cluster's own words for what keeps pods from starting.
    pub blockers: Vec<String>,
}

impl Evidence {
    /// The most that is kept of any log.
    const LINES: usize = 2000;
}

/// What the engine and the reports must know of a driver.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traits {
    /// The deadline of a wait that gives none.
    pub patience: Duration,
    /// How late a change may be observed.
    pub lag: Duration,
    pub parts: Parts,
    pub notes: Vec<String>,
}

/// Which parts of a run were the real software.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    pub real: Vec<String>,
    pub fake: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The scenario's `backends` leave this one out.
    #[error("it is for {} only", .0.iter().format(" and "))]
    NotListed(Vec<BackendName>),
    /// The scenario needs what this backend lacks.
    #[error("{0}")]
    Unsupported(String),
    /// The cluster refused something that the scenario gave it.
    #[error("{0}")]
    Refused(String),
    /// The tools, the machine or the cluster failed, so nothing can be said of the scenario.
    #[error("{0}")]
    Environment(String),
    #[error("interrupted")]
    Interrupted,
}

fn check_listed(backend: BackendName, scenario: &Scenario) -> Result<(), Error> {
    match scenario.backends.contains(&backend) {
        true => Ok(()),
        false => Err(Error::NotListed(scenario.backends.clone())),
    }
}

/// Whether a scenario is meant for a backend, and that one can be trusted with it.
fn check_playable(backend: BackendName, scenario: &Scenario) -> Result<(), Error> {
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

/// chipless's part of one of the user's base folders.
fn own_folder(variable: &str, in_home: &str) -> Result<PathBuf, Error> {
    let chosen = env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    let base = chosen.or_else(|| Some(env::home_dir()?.join(in_home)));
    Ok(base.ok_or(format!("set HOME or {variable}")).trying_to("find a folder")?.join("chipless"))
}

/// Blames the environment for an error, saying what was being done.
pub trait Attempt<T> {
    fn trying_to(self, what: impl std::fmt::Display) -> Result<T, Error>;
}

impl<T, E: std::fmt::Display> Attempt<T> for Result<T, E> {
    fn trying_to(self, what: impl std::fmt::Display) -> Result<T, Error> {
        self.map_err(|error| Error::Environment(format!("could not {what}: {error}")))
    }
}
