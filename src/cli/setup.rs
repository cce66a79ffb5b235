use clap::Args;

use crate::{
    backend::{hollow::tools, runtime},
    scenario::RayVersion,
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
}

impl Setup {
    pub fn run(self) -> anyhow::Result<()> {
        runtime::interruptibly(tools::install(&self.rays))?;
        tracing::info!("ready for `chipless run SCENARIO --backend hollow`");
        Ok(())
    }
}
