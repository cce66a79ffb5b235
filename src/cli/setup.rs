//! `chipless setup` installs the programs that the hollow backend runs.

use chipless_cluster::{runtime, toolchain};
use chipless_core::{
    ray::RayVersion,
    stack::{AddOn, Stack},
};
use clap::Args;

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

    /// Controllers to build as well, for hollow and for kind
    #[arg(long = "add-on", value_name = "NAME", value_delimiter = ',')]
    add_ons: Vec<AddOn>,
}

impl SetupArgs {
    pub fn run(self) -> anyhow::Result<()> {
        runtime::block_on(toolchain::install(&self.ray_versions))?;
        let mut stack = Stack::default();
        stack.add(self.add_ons);
        for add_on in stack.add_ons {
            runtime::block_on(toolchain::InstalledController::install(add_on.controller()))?;
        }
        tracing::info!("ready for `chipless run SCENARIO --backend hollow`");
        Ok(())
    }
}
