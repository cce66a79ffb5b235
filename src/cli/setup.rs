use clap::Args;

use crate::{
    backend::{addons, runtime, tools},
    scenario::{AddOn, RayVersion, Stack},
};

/// Install what the hollow backend runs, into a cache
///
/// That is Kubernetes and etcd from conda-forge, KubeRay from its Go module, and Ray from PyPI.
/// It needs micromamba and go, and no root.
#[derive(Args)]
pub struct Setup {
    /// The releases of Ray to install
    #[arg(long = "ray-version", value_name = "VERSION", value_delimiter = ',', default_values_t = [RayVersion::default()])]
    rays: Vec<RayVersion>,

    /// Controllers to build as well, for hollow and for kind
    #[arg(long = "add-on", value_name = "NAME", value_delimiter = ',')]
    add_ons: Vec<AddOn>,
}

impl Setup {
    pub fn run(self) -> anyhow::Result<()> {
        runtime::interruptibly(tools::install(&self.rays))?;
        let mut stack = Stack::default();
        stack.add(self.add_ons);
        for add_on in stack.add_ons {
            runtime::interruptibly(addons::program(add_on).install())?;
        }
        tracing::info!("ready for `chipless run SCENARIO --backend hollow`");
        Ok(())
    }
}
