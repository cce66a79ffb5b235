use chipless_core::{fleet::FaultKind, units::Name};
use chipless_engine::scenario::{
    DeferredAction,
    cloud::{Break, Repair},
};
use clap::Args;

use super::{flags::Target, intervene::ClusterHandle};

/// Break something on a cluster that is up
///
/// It returns once a fault that passes by itself has passed. `chipless repair` ends the others.
#[derive(Args)]
pub struct Fault {
    #[command(flatten)]
    fault: Break,
    #[command(flatten)]
    target: Target,
}

/// End the faults on a cluster that is up: all of them, or those of a kind or a host
///
/// Broken hardware is replaced, with the rest of its slice. It returns once that is drained.
#[derive(Args)]
pub struct Mend {
    kind: Option<FaultKind>,

    /// Only the faults of this host
    #[arg(long)]
    host: Option<Name>,

    #[command(flatten)]
    target: Target,
}

impl Fault {
    pub fn run(self) -> anyhow::Result<()> {
        let mut cluster = ClusterHandle::on(&self.target)?;
        let deferred = cluster.read(|fleet| self.fault.on(fleet))?;
        let timed = match &deferred {
            DeferredAction::Break { fault, duration: Some(_), .. } => Some(fault),
            _ => None,
        };
        cluster.carry_out(&deferred)?;

        cluster.wait_until(|world| {
            world.nodes.iter().all(|node| !node.disruptions.is_transient())
                && world.faults().all(|fault| Some(fault) != timed)
        })
    }
}

impl Mend {
    pub fn run(self) -> anyhow::Result<()> {
        let mut cluster = ClusterHandle::on(&self.target)?;
        let deferred =
            cluster.read(|fleet| Repair { kind: self.kind, host: self.host }.on(fleet))?;
        cluster.carry_out(&deferred)?;
        cluster.wait_until(|world| world.nodes.iter().all(|node| !node.disruptions.is_transient()))
    }
}
