//! `chipless down` deletes clusters that chipless made.

use chipless_cluster::{
    hollow::WorkDir,
    kept,
    registry::{ClusterEntry, Provisioner},
};
use chipless_core::driver::Attempt;
use clap::Args;

use super::flags::{DEFAULT_CLUSTER, parse_cluster_name};

#[derive(Args)]
pub struct DownArgs {
    /// The cluster's name
    #[arg(long, default_value = DEFAULT_CLUSTER, value_parser = parse_cluster_name)]
    name: String,

    /// Every cluster that chipless made, such as those that a killed run left
    #[arg(long, conflicts_with = "name")]
    all: bool,
}

impl DownArgs {
    pub fn run(self) -> anyhow::Result<()> {
        let (mut selected, others): (Vec<_>, Vec<_>) =
            ClusterEntry::all()?.into_iter().partition(|entry| self.all || entry.name == self.name);
        if selected.is_empty() {
            tracing::info!("there is no such cluster to delete");
            for other in others {
                tracing::info!("`chipless down --name {}` deletes that one", other.name);
            }
        }
        // Hollow nodes can leave a cluster that they joined only while it is there.
        selected.sort_by_key(|entry| entry.provisioner != Provisioner::Hollow);
        // Every deletion is tried before the first error is returned.
        let mut results: Vec<_> = selected.iter().map(kept::delete).collect();
        results.push(WorkDir::sweep().trying_to("clear what a killed run left"));
        Ok(results.into_iter().collect::<Result<_, _>>()?)
    }
}
