//! How faults begin and end.

use std::time::Duration;

use super::{Cloud, Event};
use crate::{
    fake::delays,
    fleet::{Departure, Fault, FaultKind, Node},
    observation::World,
    units::{Name, Time},
};

/// How long GKE bears with a broken node before it replaces it.
const AUTO_REPAIR: Duration = Duration::from_mins(10);

impl Cloud {
    pub(super) fn befall(
        &mut self,
        now: Time,
        world: &World,
        name: &Name,
        fault: &Fault,
        duration: Option<Duration>,
    ) {
        let Some(node) = world.node(name) else { return };
        if fault.kind == FaultKind::Preemption {
            let unit = self.unit_of(&node.host);
            return unit
                .into_iter()
                .for_each(|unit| self.depart(now, world, unit, Departure::Preemption));
        }
        self.edit(node, |plight| _ = plight.faults.insert(fault.clone()));
        let heal = Event::Heal(name.clone(), fault.clone());
        match duration {
            Some(duration) => self.agenda.plan(now + duration, heal),
            None if fault.kind.passes_by_itself() => {
                self.agenda.plan_after(now, delays::RESTART, heal)
            }
            None => {}
        }
        if fault.kind.needs_new_hardware() {
            self.agenda.plan(now + AUTO_REPAIR, Event::Repair(name.clone(), fault.clone()));
        }
    }

    pub(super) fn repair(&mut self, now: Time, world: &World, name: &Name, fault: &Fault) {
        match world.node(name).and_then(|node| self.unit_of(&node.host)) {
            Some(unit) if fault.kind.needs_new_hardware() => {
                self.depart(now, world, unit, Departure::Repair)
            }
            _ => self.heal(now, world, name, fault),
        }
    }

    pub(super) fn heal(&mut self, now: Time, world: &World, name: &Name, fault: &Fault) {
        let Some(node) = world.node(name) else { return };
        self.edit(node, |plight| _ = plight.faults.remove(fault));
        self.forget(name, fault);
        self.retry_blocked(now);
    }

    /// So that nothing planned for a node befalls the next one of its name.
    pub(super) fn forget_faults(&mut self, node: &Node) {
        node.plight.faults.iter().for_each(|fault| self.forget(&node.name, fault));
    }

    fn forget(&mut self, node: &Name, fault: &Fault) {
        self.agenda.cancel(&Event::Heal(node.clone(), fault.clone()));
        self.agenda.cancel(&Event::Repair(node.clone(), fault.clone()));
    }
}
