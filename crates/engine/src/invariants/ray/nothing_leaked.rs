//! `nothing-leaked`: each VM that exists is known to the autoscaler, or is deleted in time.

use std::{collections::BTreeMap, time::Duration};

use chipless_core::{
    observation::{Change, Vm, VmState, World},
    units::{HumanDuration, Name, Time},
};

use crate::invariants::{Breach, BuiltIn, Check, Context, Judgements};

pub const INVARIANT: BuiltIn =
    BuiltIn { name: "nothing-leaked", new: || Box::new(NothingLeaked::default()) };

/// Ray gets this long to delete a VM that it has lost sight of.
pub const TIME_TO_DELETE: Duration = Duration::from_mins(5);

#[derive(Default)]
struct NothingLeaked {
    forgotten_since: BTreeMap<Name, Time>,
}

impl Check for NothingLeaked {
    fn observe(&mut self, context: &Context<'_>, change: &Change, judgements: &mut Judgements) {
        let &Context { world, now, .. } = context;
        match change {
            Change::Vm(vm) if why_forgotten(world, vm).is_some() => {
                self.forgotten_since.entry(vm.name.clone()).or_insert(now);
            }
            Change::Vm(vm) => drop(self.forgotten_since.remove(&vm.name)),
            Change::VmGone(name) => drop(self.forgotten_since.remove(name)),
            // Ray makes one call at a time, so a deletion may be waiting behind another call.
            Change::AutoscalerRound(_) if !world.vms.values().any(|vm| vm.is_changing()) => {
                let overdue = self.forgotten_since.iter();
                let mut overdue = overdue.filter(|(_, since)| **since + TIME_TO_DELETE <= now);
                if let Some(breach) = overdue.find_map(|(name, _)| leak(world, &world.vms[name])) {
                    judgements.judge(Some(breach));
                }
            }
            _ => {}
        }
    }

    /// A cluster that has a forgotten VM settles only after [`TIME_TO_DELETE`].
    fn settled(&self, Context { world, .. }: &Context<'_>, judgements: &mut Judgements) {
        for vm in world.vms.values() {
            judgements.judge(leak(world, vm));
        }
    }
}

/// Completes a sentence that begins with the VM's name, if no autoscaler knows of it.
pub fn why_forgotten(world: &World, vm: &Vm) -> Option<&'static str> {
    match vm.state {
        VmState::Deleting => None,
        VmState::Preempted => Some("was preempted, so Ray no longer lists it"),
        _ if vm.is_unlisted => Some("is on a page of the cloud's list that Ray does not fetch"),
        _ if world.ray.cluster(&vm.group.cluster).is_none() => Some("has outlived its cluster"),
        VmState::Creating | VmState::Ready => None,
    }
}

fn leak(world: &World, vm: &Vm) -> Option<Breach> {
    Some(Breach {
        seen: format!("{vm} {}, and still exists as {}", why_forgotten(world, vm)?, vm.cloud_name),
        expected: format!(
            "each VM and slice to be known to the autoscaler, or to be deleted within {}",
            HumanDuration(TIME_TO_DELETE)
        ),
        objects: vec![vm.name.clone()],
    })
}
