//! `chipless init` prints a first scenario for a file of manifests.

use std::path::PathBuf;

use chipless_core::{input, input::to_yaml, manifest::Manifest};
use chipless_engine::scenario;
use clap::Args;
use itertools::Itertools;

use super::output::print;

#[derive(Args)]
pub struct InitArgs {
    manifest: PathBuf,
}

impl InitArgs {
    pub fn run(self) -> anyhow::Result<()> {
        let manifests: Vec<_> =
            input::read(&self.manifest)?.into_iter().map(Manifest::new).try_collect()?;
        print(to_yaml(&scenario::starter(&self.manifest, &manifests)?))
    }
}
