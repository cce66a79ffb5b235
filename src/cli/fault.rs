use clap::Args;

use super::{flags::Target, intervene::Hands};
use crate::{
    fleet::{FaultKind, Plight},
    scenario::{
        Intent,
        cloud::{Break, Repair},
    },
    units::Name,
};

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
        let mut hands = Hands::on(&self.target)?;
        let intent = hands.read(|fleet| self.fault.on(fleet))?;
        let timed = match &intent {
            Intent::Break { fault, duration: Some(_), .. } => Some(fault),
            _ => None,
        };
        hands.carry_out(&intent)?;
        let is_over = |plight: &Plight| {
            !plight.is_in_passing() && timed.is_none_or(|it| !plight.faults.contains(it))
        };
        hands.wait_until(|world| world.nodes().all(|node| is_over(&node.plight)))
    }
}

impl Mend {
    pub fn run(self) -> anyhow::Result<()> {
        let mut hands = Hands::on(&self.target)?;
        let intent = hands.read(|fleet| Repair { kind: self.kind, host: self.host }.on(fleet))?;
        hands.carry_out(&intent)?;
        hands.wait_until(|world| world.nodes().all(|node| !node.plight.is_in_passing()))
    }
}
