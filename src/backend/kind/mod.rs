//! Makes kind clusters whose nodes play a fleet, for the Kubernetes driver to use.

mod engine;
mod image;
mod install;
mod record;

use std::{collections::BTreeMap, path::PathBuf};

pub use engine::Engine;
pub use record::Record;

use super::{Backend, Driver, Error, kubernetes::Cluster, runtime};
use crate::{
    fleet::Fleet,
    incluster::Installation,
    scenario::{RayVersion, Scenario, Stack},
};

/// Each host is a container with a kubelet of its own.
const MAX_HOSTS: u64 = 32;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Docker if it answers, else podman.
    pub engine: Option<Engine>,
    /// Use the node image that `kind/offline/build` makes.
    pub offline: bool,
    pub plugin_image: Option<String>,
    pub swaps: BTreeMap<String, String>,
}

/// A cluster that this process made. Dropping it deletes it, unless it is kept.
pub struct Made {
    pub cluster: Cluster,
    guard: Guard,
}

struct Guard {
    record: Record,
    is_kept: bool,
}

impl Made {
    pub fn create(
        name: &str,
        fleet: &Fleet,
        stack: &Stack,
        options: &Options,
    ) -> Result<Self, Error> {
        if fleet.size() > MAX_HOSTS {
            return Err(Error::Unsupported(format!(
                "kind runs {MAX_HOSTS} hosts at most, and this fleet has {}",
                fleet.size()
            )));
        }
        if options.offline && stack.ray != RayVersion::default() {
            return Err(Error::Unsupported(format!(
                "the offline node image has only Ray {}",
                RayVersion::default()
            )));
        }
        let origin = if options.offline { "kind, offline images" } else { "kind" };
        let installation = Installation {
            origin: Some(origin.into()),
            ..Installation::new(fleet.clone(), stack.clone(), options.swaps.clone())
        };

        let engine = runtime::interruptibly(install::check_tools(name, options))?;
        let guard = Guard { record: Record::create(name, engine)?, is_kept: false };
        runtime::interruptibly(install::install(&guard.record, &installation, options))?;
        let cluster = Cluster::connect(&guard.record.address())?;
        cluster.wait_until_ready()?;
        Ok(Self { cluster, guard })
    }

    /// Lets the cluster outlive the process, and returns its kubeconfig.
    pub fn keep(mut self) -> PathBuf {
        self.guard.is_kept = true;
        self.guard.record.kubeconfig()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !self.is_kept
            && let Err(error) = self.record.delete()
        {
            tracing::warn!("{error}\n`chipless down --name {}` tries again", self.record.name);
        }
    }
}

/// The backend that makes a cluster for each scenario, or uses the last one again if it would be the same.
pub struct Kind {
    options: Options,
    last: Option<Made>,
}

impl Kind {
    pub fn new(options: Options) -> Self {
        Self { options, last: None }
    }
}

impl Backend for Kind {
    fn name(&self) -> &'static str {
        "kind"
    }

    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        let is_same = |made: &Made| {
            let Installation { fleet, stack, .. } = &made.cluster.installation;
            (fleet, stack) == (&scenario.fleet, &scenario.stack)
        };
        let made = match self.last.take().filter(is_same) {
            Some(made) => made,
            None => Made::create(
                &format!("chipless-run-{}", std::process::id()),
                &scenario.fleet,
                &scenario.stack,
                &self.options,
            )?,
        };
        self.last.insert(made).cluster.start(scenario, seed)
    }
}
