use std::path::PathBuf;

use chipless_incluster::Installation;
use clap::Args;

use super::{flags, flags::Software, output::print};

/// Print the device plugin and the admission webhook, to install on any cluster
///
/// They touch only what you opt in. Label one node chipless.test/host=system, and one more for
/// each host that `chipless nodes` lists, with that host's name. Label the namespaces whose pods
/// are to be admitted chipless.test/admission=enabled. KubeRay is yours to install.
#[derive(Args)]
pub struct Manifests {
    /// A fleet, a scenario or manifests. With none, the fleet has only the system host
    file: Option<PathBuf>,

    /// An image built from kind/Dockerfile, where the cluster can pull it
    #[arg(long, value_name = "IMAGE", default_value = concat!("localhost/chipless:", env!("CARGO_PKG_VERSION")))]
    plugin_image: String,

    #[command(flatten)]
    software: Software,
}

impl Manifests {
    pub fn run(self) -> anyhow::Result<()> {
        let (fleet, stack) =
            self.file.as_deref().map(flags::fleet_of).transpose()?.unwrap_or_default();
        print(
            Installation::new(fleet, self.software.over(stack), self.software.swaps())
                .manifests(&self.plugin_image),
        )
    }
}
