//! `chipless serve` is the hidden command that keeps a hollow cluster running after `up` returns.

use chipless_cluster::{hollow, registry::ClusterEntry};
use chipless_core::input::InputError;
use clap::Args;

#[derive(Args)]
pub struct ServeArgs {
    #[arg(long)]
    name: String,
}

impl ServeArgs {
    pub fn run(self) -> anyhow::Result<()> {
        let entry = ClusterEntry::named(&self.name)?
            .ok_or_else(|| InputError::new("`chipless up` runs this"))?;
        Ok(hollow::kept::serve(&entry)?)
    }
}
