use chipless_cluster::{hollow, registry::ClusterEntry};
use chipless_core::input::InputError;
use clap::Args;

/// The process behind a hollow cluster that `up` made
#[derive(Args)]
pub struct Serve {
    #[arg(long)]
    name: String,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        let entry = ClusterEntry::named(&self.name)?
            .ok_or_else(|| InputError::new("`chipless up` runs this"))?;
        Ok(hollow::kept::serve(&entry)?)
    }
}
