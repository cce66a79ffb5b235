//! `chipless fault` injects a fault into a cluster that is up.

use chipless_engine::scenario::{DeferredAction, cloud::FaultSpec};
use clap::Args;

use super::{
    cluster_handle::{ClusterHandle, nodes_are_stable},
    flags::TargetFlags,
};

#[derive(Args)]
pub struct FaultArgs {
    #[command(flatten)]
    fault: FaultSpec,
    #[command(flatten)]
    target: TargetFlags,
}

impl FaultArgs {
    pub fn run(self) -> anyhow::Result<()> {
        let mut cluster = ClusterHandle::attach(&self.target.kubeconfig_ref()?)?;
        let action = cluster.validate(|fleet| self.fault.validate(fleet))?;
        cluster.resolve_and_act(&action)?;
        match &action {
            DeferredAction::InjectFault { fault, duration: Some(_), .. } => {
                cluster.wait_until(|world| {
                    nodes_are_stable(world) && world.faults().all(|active| active != fault)
                })
            }
            _ => cluster.wait_until(nodes_are_stable),
        }
    }
}
