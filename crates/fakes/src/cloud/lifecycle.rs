//! Takes a unit through its life: it is ordered, boots, and is later drained and removed.

use std::sync::Arc;

use chipless_core::{
    fleet::{DrainReason, Node, NodeDisruptions},
    observation::World,
    units::{HumanDuration, Name, Time},
};
use itertools::Itertools;

use super::{Cloud, CloudEvent, UnitId, UnitState, Units};
use crate::{Deletion, Effect, Machines, delays, delays::Delay};

impl Cloud {
    pub(super) fn order(&mut self, now: Time, unit: UnitId) {
        self.set_state(unit, UnitState::Ordered);
        self.plan_progress(now, unit, self.pool(unit).spec.provisioning_delay, delays::PROVISION);
    }

    /// Moves a unit to its next state.
    pub(super) fn progress(&mut self, now: Time, world: &World, unit: UnitId) {
        let Some(state) = self.state(unit) else { return };
        match *state {
            UnitState::Ordered | UnitState::Blocked(_) => self.provision(now, world, unit),
            // A VM has no device plugin to wait for.
            UnitState::Booting if self.machines == Machines::Vms => self.enter(unit, UnitState::Up),
            UnitState::Booting if !self.pool(unit).accelerators().is_empty() => {
                self.enter(unit, UnitState::InstallingDrivers);
                self.plan_progress(now, unit, self.pool(unit).spec.device_delay, delays::DRIVERS);
            }
            UnitState::Booting | UnitState::InstallingDrivers => self.enter(unit, UnitState::Up),
            UnitState::Up => {}
            UnitState::Draining(why) => self.drain(now, world, unit, why),
        }
    }

    /// Cordons a unit, so that it is drained and removed.
    pub(super) fn cordon(&mut self, now: Time, world: &World, unit: UnitId, why: DrainReason) {
        let Some(state) = self.state(unit) else { return };
        if !state.has_machines() {
            self.units[unit.pool].remove(unit.number);
            return;
        }
        // Only a scale-down overrides the reason of a drain that has begun.
        if matches!(state, UnitState::Draining(_)) && !why.is_scale_down() {
            return;
        }
        for node in self.nodes_of(world, unit) {
            self.edit_disruptions(node, |disruptions| disruptions.drain_reason = Some(why));
        }
        self.set_state(unit, UnitState::Draining(why));
        self.queue.plan_after(now, delays::CONTROLLER, CloudEvent::Progress(unit));
    }

    /// Returns why a pool cannot have one more unit. `using_quota` counts the units of each pool.
    pub(super) fn why_blocked(
        &self,
        world: &World,
        pool: usize,
        using_quota: fn(&Units) -> usize,
    ) -> Option<Name> {
        let name = &self.fleet.pools[pool].spec.name;
        if world.cluster_faults.iter().any(|fault| fault.pool.as_ref() == Some(name)) {
            return Some("its machines are out of stock".into());
        }
        let sizes =
            self.fleet.pools.iter().zip(&self.units).enumerate().map(|(index, (each, units))| {
                (&**each, using_quota(units) + usize::from(index == pool))
            });
        self.fleet.exceeded_quota(sizes).map(|quota| format!("it would be over the {quota}").into())
    }

    pub(super) fn retry_blocked(&mut self, now: Time) {
        // A launcher's order is not kept. Its pool counts as blocked again when Ray is next refused.
        if self.machines == Machines::Vms {
            for pool in 0..self.fleet.pools.len() {
                self.publish_pool(pool, None);
            }
        }
        for (pool, units) in self.units.iter().enumerate() {
            for (number, _) in units.blocked() {
                let progress = CloudEvent::Progress(UnitId { pool, number });
                self.queue.plan_after(now, delays::CONTROLLER, progress);
            }
        }
    }

    fn provision(&mut self, now: Time, world: &World, unit: UnitId) {
        // A launcher gets its answer when it orders.
        if self.machines != Machines::Vms
            && let Some(why) = self.why_blocked(world, unit.pool, Units::with_machines)
        {
            self.set_state(unit, UnitState::Blocked(why));
        } else {
            self.enter(unit, UnitState::Booting);
            self.plan_progress(now, unit, None, delays::BOOT);
        }
        self.publish_pool(unit.pool, None);
    }

    fn enter(&mut self, unit: UnitId, state: UnitState) {
        self.set_state(unit, state);
        for host in self.hosts_of(unit) {
            self.publish_node(host.name.clone(), &host);
        }
    }

    /// Evicts a unit's pods. This runs again whenever one of them changes, and removes the unit
    /// once no Ready node has any left.
    fn drain(&mut self, now: Time, world: &World, unit: UnitId, why: DrainReason) {
        let nodes = self.nodes_of(world, unit);
        for node in &nodes {
            self.evict_from(world, node);
        }
        let has_workloads =
            |node: &Node| world.pods.on_node(&node.name).any(|pod| pod.is_workload());
        if nodes.iter().any(|node| node.ready && has_workloads(node)) {
            return;
        }
        self.force_delete_pods(world, &nodes);
        if self.machines == Machines::Real {
            // A real node cannot be replaced, so it comes back as if it were new.
            for node in nodes {
                self.forget_faults(node);
                self.edit_disruptions(node, |disruptions| {
                    *disruptions = NodeDisruptions::default()
                });
            }
            self.set_state(unit, UnitState::Up);
            return;
        }
        let is_replaced = !why.is_scale_down() && self.machines != Machines::Vms;
        self.remove(now, world, unit, is_replaced);
    }

    /// Takes a unit's machines away, and orders new ones if it `is_replaced`.
    pub(super) fn remove(&mut self, now: Time, world: &World, unit: UnitId, is_replaced: bool) {
        for node in self.nodes_of(world, unit) {
            self.forget_faults(node);
            self.disruptions.remove(&node.name);
            self.effects.push_back(Effect::RemoveNode(node.name.clone()));
        }
        if is_replaced {
            self.order(now, unit);
        } else {
            self.units[unit.pool].remove(unit.number);
        }
        self.publish_pool(unit.pool, None);
        self.retry_blocked(now);
    }

    fn evict_from(&mut self, world: &World, node: &Node) {
        for pod in world.pods.on_node(&node.name) {
            if pod.is_live() && pod.is_workload() {
                self.effects.push_back(Effect::DeletePod(pod.name.clone(), Deletion::Eviction));
            }
        }
    }

    /// Deletes the pods that a drain has left on a unit. A real node keeps running, so only its
    /// terminating workload pods are deleted.
    fn force_delete_pods(&mut self, world: &World, nodes: &[&Arc<Node>]) {
        let pods = nodes.iter().flat_map(|node| world.pods.bound_to(&node.name));
        for pod in pods.sorted_by_key(|pod| &pod.name) {
            if self.machines != Machines::Real || (pod.is_workload() && pod.terminating) {
                self.effects.push_back(Effect::DeletePod(pod.name.clone(), Deletion::Immediate));
            }
        }
    }

    /// Plans a unit's next state after the delay that its pool sets, or else after the usual one.
    fn plan_progress(
        &mut self,
        now: Time,
        unit: UnitId,
        configured: Option<HumanDuration>,
        usual: Delay,
    ) {
        self.queue.cancel(&CloudEvent::Progress(unit));
        match configured {
            Some(HumanDuration(delay)) => self.queue.plan(now + delay, CloudEvent::Progress(unit)),
            None => self.queue.plan_after(now, usual, CloudEvent::Progress(unit)),
        }
    }
}
