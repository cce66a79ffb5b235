use chipless_cluster::{hollow::WorkDir, kept, registry::ClusterEntry};
use chipless_core::driver::Attempt;
use clap::Args;

use super::{flags, flags::DEFAULT_CLUSTER};

/// Delete a cluster that chipless made, and the files of runs that were killed
#[derive(Args)]
pub struct Down {
    /// The cluster's name
    #[arg(long, default_value = DEFAULT_CLUSTER, value_parser = flags::cluster_name)]
    name: String,

    /// Every cluster that chipless made, such as those that a killed run left
    #[arg(long, conflicts_with = "name")]
    all: bool,
}

impl Down {
    pub fn run(self) -> anyhow::Result<()> {
        let (doomed, others): (Vec<_>, Vec<_>) =
            ClusterEntry::all()?.into_iter().partition(|entry| self.all || entry.name == self.name);
        if doomed.is_empty() {
            tracing::info!("there is no such cluster to delete");
            others.iter().for_each(|other| {
                tracing::info!("`chipless down --name {}` deletes that one", other.name)
            });
        }
        // One failure does not spare the rest.
        let mut results: Vec<_> = doomed.iter().map(kept::delete).collect();
        results.push(WorkDir::sweep().trying_to("clear what a killed run left"));
        Ok(results.into_iter().collect::<Result<_, _>>()?)
    }
}
