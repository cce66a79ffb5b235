//! `chipless manifests` prints the objects that install chipless on any cluster.

use std::path::PathBuf;

use chipless_core::{fleet::Fleet, stack::Stack};
use chipless_incluster::Installation;
use clap::Args;

use super::{flags::SoftwareFlags, fleet_file, output::print};

const DEFAULT_IMAGE: &str = concat!("localhost/chipless:", env!("CARGO_PKG_VERSION"));

#[derive(Args)]
pub struct ManifestsArgs {
    /// A fleet, a scenario or manifests. With none, the fleet has only the system host
    file: Option<PathBuf>,

    /// An image built from kind/Dockerfile, where the cluster can pull it
    #[arg(long, value_name = "IMAGE", default_value = DEFAULT_IMAGE)]
    plugin_image: String,

    #[command(flatten)]
    software: SoftwareFlags,
}

impl ManifestsArgs {
    pub fn run(self) -> anyhow::Result<()> {
        let (fleet, stack) = match &self.file {
            Some(file) => fleet_file::load(file)?,
            None => (Fleet::default(), Stack::default()),
        };
        let installation =
            Installation::new(fleet, self.software.apply_to(stack), self.software.image_swaps());
        print(installation.manifests(&self.plugin_image))
    }
}
