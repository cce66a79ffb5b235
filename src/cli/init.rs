use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;

use super::output::print;
use crate::{
    input::{self, to_yaml},
    manifest::Manifest,
    scenario,
};

/// Print a starter scenario for a file of manifests
///
/// It names the file as you do here, so save it in the current folder.
#[derive(Args)]
pub struct Init {
    manifest: PathBuf,
}

impl Init {
    pub fn run(self) -> anyhow::Result<()> {
        let manifests: Vec<_> =
            input::read(&self.manifest)?.into_iter().map(Manifest::new).try_collect()?;
        print(to_yaml(&scenario::starter(&self.manifest, &manifests)?))
    }
}
