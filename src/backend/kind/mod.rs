//! Makes kind clusters whose nodes play a fleet, for the Kubernetes driver to use.

mod addons;
mod image;
mod install;

use std::{collections::BTreeMap, path::PathBuf};

use install::Installer;

use super::{
    Backend, Driver, Error, check_playable, check_size,
    container_engine::Engine,
    kubernetes::Cluster,
    record::{Maker, Record},
    runtime,
};
use crate::{
    fleet::Fleet,
    incluster::Installation,
    scenario::{BackendName, RayVersion, Scenario, Stack},
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Docker if it answers, else podman.
    pub engine: Option<Engine>,
    /// Use the node image that `kind/offline/build` makes.
    pub offline: bool,
    pub plugin_image: Option<String>,
    pub swaps: BTreeMap<String, String>,
    /// The user's KubeRay, in place of the pinned one.
    pub operator_image: Option<String>,
    pub crds: Option<PathBuf>,
    pub no_operator: bool,
}

/// A cluster that this process made. Dropping it deletes it, unless it is kept.
pub struct Made {
    cluster: Cluster,
    guard: Guard,
}

struct Guard {
    record: Record,
    engine: Engine,
    is_kept: bool,
}

impl Made {
    pub fn create(
        name: &str,
        fleet: &Fleet,
        stack: &Stack,
        options: &Options,
    ) -> Result<Self, Error> {
        check_size(BackendName::Kind, fleet.size())?;
        if options.offline && stack.ray != RayVersion::default() {
            return Err(Error::Unsupported(format!(
                "the offline node image has only Ray {}",
                RayVersion::default()
            )));
        }
        let origin = if options.offline { "kind, offline images" } else { "kind" };
        let operator = options
            .operator_image
            .as_ref()
            .map_or(Stack::KUBERAY.into(), |image| format!("({image})"));
        let installation = Installation {
            origin: Some(origin.into()),
            operator: (!options.no_operator).then_some(operator),
            ..Installation::new(fleet.clone(), stack.clone(), options.swaps.clone())
        };

        let engine = runtime::interruptibly(install::check_tools(name, stack, options))?;
        let record = Record::create(name, Maker::Kind(engine))?;
        let guard = Guard { record: record.clone(), engine, is_kept: false };
        runtime::interruptibly(
            Installer { record: &record, engine, options }.install(&installation),
        )?;
        let cluster = Cluster::connect(&record.address(), Some(engine))?;
        cluster.wait_until_ready()?;
        Ok(Self { cluster, guard })
    }

    /// Lets the cluster outlive the process.
    pub fn keep(mut self) -> Record {
        self.guard.is_kept = true;
        self.guard.record.clone()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !self.is_kept
            && let Err(error) = delete(&self.record, self.engine)
        {
            tracing::warn!("{error}\n`chipless down --name {}` tries again", self.record.name);
        }
    }
}

/// Deletes the cluster, and then its record.
pub fn delete(record: &Record, engine: Engine) -> Result<(), Error> {
    tracing::info!("deleting the cluster {}", record.name);
    let delete = engine.kind().args(["delete", "cluster", "--name", &record.name, "--kubeconfig"]);
    runtime::to_the_end(delete.arg(record.kubeconfig()).run())?;
    record.remove()
}

/// The backend that makes a cluster for each scenario, or uses the last one again if it would be the same.
pub struct Kind {
    options: Options,
    last: Option<Made>,
    /// A scenario has left cluster-scoped objects on it.
    is_spent: bool,
}

impl Kind {
    pub fn new(options: Options) -> Self {
        Self { options, last: None, is_spent: false }
    }
}

impl Backend for Kind {
    fn name(&self) -> &'static str {
        "kind"
    }

    fn start(&mut self, scenario: &Scenario, _seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        check_playable(BackendName::Kind, scenario)?;
        let is_same = |made: &Made| {
            let Installation { fleet, stack, .. } = &made.cluster.installation;
            (fleet, stack) == (&scenario.fleet, &scenario.stack)
                && !self.is_spent
                && matches!(made.cluster.is_spoilt_by(scenario), Ok(false))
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
        self.is_spent = made.cluster.is_spoilt_by(scenario)?;
        self.last.insert(made).cluster.play(scenario)
    }
}
