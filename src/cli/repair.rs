//! `chipless repair` ends faults on a cluster that is up.

use chipless_core::{fleet::FaultKind, units::Name};
use chipless_engine::scenario::cloud::Repair;
use clap::Args;

use super::{
    cluster_handle::{ClusterHandle, nodes_are_stable},
    flags::TargetFlags,
};

#[derive(Args)]
pub struct RepairArgs {
    kind: Option<FaultKind>,

    /// Only the faults of this host
    #[arg(long)]
    host: Option<Name>,

    #[command(flatten)]
    target: TargetFlags,
}

impl RepairArgs {
    pub fn run(self) -> anyhow::Result<()> {
        let mut cluster = ClusterHandle::attach(&self.target.kubeconfig_ref()?)?;
        let repair = Repair { kind: self.kind, host: self.host };
        let action = cluster.validate(|fleet| repair.validate(fleet))?;
        cluster.resolve_and_act(&action)?;
        cluster.wait_until(nodes_are_stable)
    }
}
