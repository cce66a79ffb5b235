//! The kind backend makes clusters whose nodes are containers, with one node for each host of a
//! fleet.

mod archives;
mod controllers;
mod image;
mod install;
mod preflight;

use std::{collections::BTreeMap, path::PathBuf};

use chipless_core::{
    driver::{BackendName, Driver, Error},
    fleet::Fleet,
    ray::RayVersion,
    stack::{KUBERAY, Stack},
};
use chipless_engine::{
    backend::{Backend, check_playable, check_size},
    scenario::Scenario,
};
use chipless_incluster::Installation;
use install::Installer;

use crate::{
    container_engine::ContainerEngine,
    kubernetes::InstalledCluster,
    registry::{ClusterEntry, Provisioner},
    runtime,
};

/// kind 0.31 published this image. It has the same Kubernetes as hollow and the offline image.
const NODE_IMAGE: &str =
    "kindest/node:v1.34.3@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48";
const OFFLINE_NODE_IMAGE: &str = "localhost/chipless-node:offline";

#[derive(Clone, Debug, Default)]
pub struct KindOptions {
    /// The default is Docker if it answers, or else Podman.
    pub engine: Option<ContainerEngine>,
    /// Whether to use the node image that `kind/offline/build` makes.
    pub offline: bool,
    pub node_image: Option<String>,
    pub plugin_image: Option<String>,
    /// Images to replace, each with its replacement.
    pub swaps: BTreeMap<String, String>,
    /// The user's KubeRay, in place of the pinned one.
    pub operator_image: Option<String>,
    pub crds: Option<PathBuf>,
}

/// A cluster that this process made. Dropping it deletes it, unless it is kept.
pub struct KindCluster {
    cluster: InstalledCluster,
    guard: ClusterGuard,
}

struct ClusterGuard {
    entry: ClusterEntry,
    engine: ContainerEngine,
    is_kept: bool,
}

impl KindCluster {
    pub fn create(
        name: &str,
        fleet: &Fleet,
        stack: &Stack,
        options: &KindOptions,
    ) -> Result<Self, Error> {
        check_size(BackendName::Kind, fleet.initial_host_count())?;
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
            .map_or(KUBERAY.version.into(), |image| format!("({image})"));
        let installation = Installation {
            origin: Some(origin.into()),
            operator: (!stack.omits_kuberay).then_some(operator),
            ..Installation::new(fleet.clone(), stack.clone(), options.swaps.clone())
        };

        let engine =
            runtime::block_on(preflight::check(name, fleet.hosts().count(), stack, options))?;
        let entry = ClusterEntry::create(name, Provisioner::Kind(engine))?;
        let guard = ClusterGuard { entry: entry.clone(), engine, is_kept: false };
        runtime::block_on(Installer { entry: &entry, engine, options }.install(&installation))?;
        let cluster = InstalledCluster::connect(&entry.kubeconfig_ref(), Some(engine))?;
        cluster.wait_until_ready()?;
        Ok(Self { cluster, guard })
    }

    /// Lets the cluster outlive the process.
    pub fn keep(mut self) -> ClusterEntry {
        self.guard.is_kept = true;
        self.guard.entry.clone()
    }
}

impl Drop for ClusterGuard {
    fn drop(&mut self) {
        if !self.is_kept
            && let Err(error) = delete(&self.entry, self.engine)
        {
            tracing::warn!("{error}\n`chipless down --name {}` tries again", self.entry.name);
        }
    }
}

/// Deletes the cluster, and then its entry in the registry.
pub(crate) fn delete(entry: &ClusterEntry, engine: ContainerEngine) -> Result<(), Error> {
    tracing::info!("deleting the cluster {}", entry.name);
    let delete = engine.kind().args(["delete", "cluster", "--name", &entry.name, "--kubeconfig"]);
    runtime::block_on_uninterruptibly(delete.arg(entry.kubeconfig()).run())?;
    entry.remove()
}

/// Makes a cluster for each scenario, or reuses the last one if a new one would be the same.
pub struct KindBackend {
    options: KindOptions,
    last: Option<KindCluster>,
    /// Whether a scenario has left cluster-scoped objects on the last cluster.
    has_cluster_scoped_objects: bool,
}

impl KindBackend {
    pub fn new(options: KindOptions) -> Self {
        Self { options, last: None, has_cluster_scoped_objects: false }
    }
}

impl Backend for KindBackend {
    fn name(&self) -> &'static str {
        "kind"
    }

    fn start(&mut self, scenario: &Scenario, _seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        check_playable(BackendName::Kind, scenario)?;
        let is_reusable = |made: &KindCluster| {
            let Installation { fleet, stack, operator, .. } = &made.cluster.installation;
            // The stored stack does not say whether the cluster has KubeRay.
            let stack = Stack { omits_kuberay: operator.is_none(), ..stack.clone() };
            (fleet, &stack) == (&scenario.fleet, &scenario.stack)
                && !self.has_cluster_scoped_objects
                && matches!(made.cluster.writes_cluster_scoped(scenario), Ok(false))
        };
        let made = match self.last.take().filter(is_reusable) {
            Some(made) => made,
            None => KindCluster::create(
                &format!("chipless-run-{}", std::process::id()),
                &scenario.fleet,
                &scenario.stack,
                &self.options,
            )?,
        };
        self.has_cluster_scoped_objects = made.cluster.writes_cluster_scoped(scenario)?;
        self.last.insert(made).cluster.play(scenario)
    }
}
