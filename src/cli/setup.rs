//! `chipless setup` installs the programs that the hollow backend runs.

use std::path::PathBuf;

use chipless_cluster::{runtime, toolchain::Setup};
use chipless_core::{
    driver::BackendName,
    ray::RayVersion,
    stack::{AddOn, Stack},
};
use clap::Args;

use super::flags::backend_parser;

const BACKENDS: [(BackendName, &str); 2] = [
    (BackendName::Hollow, "Everything, after a check that this machine can run it"),
    (BackendName::Kind, "Only the add-ons"),
];

#[derive(Args)]
pub struct SetupArgs {
    /// The releases of Ray to install
    #[arg(
        long = "ray-version",
        value_name = "VERSION",
        value_delimiter = ',',
        default_values_t = [RayVersion::default()]
    )]
    ray_versions: Vec<RayVersion>,

    /// Install neither Ray nor KubeRay
    #[arg(long, conflicts_with = "ray_versions")]
    no_ray: bool,

    /// Install only Ray, which is all that a launcher file needs
    #[arg(long, conflicts_with_all = ["no_ray", "add_ons", "backend", "bin_dir"])]
    no_kubernetes: bool,

    /// Controllers to build as well, for hollow and for kind
    #[arg(long = "add-on", value_name = "NAME", value_delimiter = ',')]
    add_ons: Vec<AddOn>,

    /// What to install for
    #[arg(long, short, default_value = "hollow", value_parser = backend_parser(&BACKENDS))]
    backend: BackendName,

    /// Install no control plane, because runs will be given the one in this folder
    #[arg(long, value_name = "FOLDER")]
    bin_dir: Option<PathBuf>,
}

impl SetupArgs {
    pub fn run(self) -> anyhow::Result<()> {
        let is_for_hollow = self.backend == BackendName::Hollow;
        let needs_ray = is_for_hollow && !self.no_ray;
        let mut stack =
            Stack { omits_kuberay: !needs_ray || self.no_kubernetes, ..Stack::default() };
        stack.add(self.add_ons);
        let setup = Setup {
            is_for_hollow,
            needs_control_plane: is_for_hollow && self.bin_dir.is_none() && !self.no_kubernetes,
            ray_versions: if needs_ray { self.ray_versions } else { Vec::new() },
            controllers: stack.pinned_controllers().collect(),
        };
        runtime::block_on(setup.install())?;
        tracing::info!("ready for `chipless run SCENARIO --backend {}`", self.backend);
        Ok(())
    }
}
