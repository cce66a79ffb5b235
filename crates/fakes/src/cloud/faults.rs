//! Begins and ends faults, on a node or on the cluster as a whole.

use std::time::Duration;

use chipless_core::{
    fleet::{DrainReason, Fault, FaultKind, Node},
    observation::World,
    units::{Name, Time},
};

use super::{Cloud, CloudEvent};
use crate::{Effect, Machines, delays};

/// How long GKE waits before it replaces a broken node.
const AUTO_REPAIR: Duration = Duration::from_mins(10);

impl Cloud {
    /// Injects a fault, and plans its end. A fault without a `node` is cluster-wide.
    pub(super) fn inject(
        &mut self,
        now: Time,
        world: &World,
        node: Option<&Name>,
        fault: &Fault,
        duration: Option<Duration>,
    ) {
        if let Some(name) = node {
            let Some(node) = world.nodes.get(name) else { return };
            if fault.kind == FaultKind::Preemption {
                if let Some(unit) = self.unit_of(&node.host) {
                    self.cordon(now, world, unit, DrainReason::Preemption);
                }
                return;
            }
            self.edit_disruptions(node, |disruptions| {
                disruptions.faults.insert(fault.clone());
            });
        } else {
            let mut faults = world.cluster_faults.clone();
            faults.insert(fault.clone());
            self.effects.push_back(Effect::ClusterFaults(faults));
        }
        let heal = CloudEvent::Heal(node.cloned(), fault.clone());
        // If the fault is in force already, the later injection says when it ends.
        self.queue.cancel(&heal);
        if let Some(duration) = duration {
            self.queue.plan(now + duration, heal);
        } else if fault.kind.is_transient() {
            self.queue.plan_after(now, delays::RESTART, heal);
        }
        if let Some(name) = node
            && fault.kind.needs_new_hardware()
        {
            self.queue.plan(now + AUTO_REPAIR, CloudEvent::Repair(name.clone(), fault.clone()));
        }
    }

    /// Replaces a node's broken hardware. Any other fault simply ends, as does that of a VM.
    pub(super) fn repair(&mut self, now: Time, world: &World, node: Option<&Name>, fault: &Fault) {
        match node.and_then(|name| self.unit_of(&world.nodes.get(name)?.host)) {
            Some(unit) if fault.kind.needs_new_hardware() && self.machines != Machines::Vms => {
                self.cordon(now, world, unit, DrainReason::Repair)
            }
            _ => self.heal(now, world, node, fault),
        }
    }

    pub(super) fn heal(&mut self, now: Time, world: &World, node: Option<&Name>, fault: &Fault) {
        if let Some(name) = node {
            let Some(node) = world.nodes.get(name) else { return };
            self.edit_disruptions(node, |disruptions| {
                disruptions.faults.remove(fault);
            });
        } else {
            let mut faults = world.cluster_faults.clone();
            faults.remove(fault);
            self.effects.push_back(Effect::ClusterFaults(faults));
        }
        self.cancel_events(node, fault);
        self.retry_blocked(now);
    }

    /// Cancels the planned events of a removed node's faults, so that they do not reach the next
    /// node of the same name.
    pub(super) fn forget_faults(&mut self, node: &Node) {
        for fault in &node.disruptions.faults {
            self.cancel_events(Some(&node.name), fault);
        }
    }

    fn cancel_events(&mut self, node: Option<&Name>, fault: &Fault) {
        self.queue.cancel(&CloudEvent::Heal(node.cloned(), fault.clone()));
        if let Some(name) = node {
            self.queue.cancel(&CloudEvent::Repair(name.clone(), fault.clone()));
        }
    }
}
