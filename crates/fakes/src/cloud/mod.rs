//! The cloud under a cluster, after GKE: it makes, repairs and removes the units of node pools.

mod faults;
mod scaling;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use chipless_core::{
    action::Intervention,
    catalogue::keys,
    fleet::{DrainReason, Fault, FaultKind, Fleet, Host, Node, NodeDisruptions, Pool},
    observation::{Change, Pod, PoolStatus, World},
    units::{HumanDuration, Name, Quantity, Time, lowest_free},
};
use itertools::Itertools;

use crate::{Effect, EventQueue, Machines, delays, effect::Deletion};

pub struct Cloud {
    pub(super) effects: VecDeque<Effect>,
    queue: EventQueue<CloudEvent>,
    fleet: Fleet,
    machines: Machines,
    units: BTreeMap<Unit, UnitState>,
    /// By node, for those that it has touched.
    disruptions: BTreeMap<Name, NodeDisruptions>,
}

/// A TPU slice, or else one node: the index of its pool in the fleet, and its number there.
type Unit = (usize, u32);

#[derive(Clone, PartialEq)]
enum UnitState {
    Ordered,
    /// Ordered, and the cloud has no machines for it.
    Blocked(Name),
    Booting,
    /// Ready, with no devices yet.
    Bare,
    Up,
    Leaving(DrainReason),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum CloudEvent {
    /// It is time for a unit's next stage.
    Progress(Unit),
    /// For every autoscaled pool.
    Scan,
    Release(Unit),
    /// A fault ends by itself. A cluster-wide one has no node.
    Heal(Option<Name>, Fault),
    Repair(Name, Fault),
}

impl Cloud {
    pub(super) fn new(fleet: &Fleet, machines: Machines, seed: u64) -> Self {
        let pools = fleet.pools.iter().enumerate();
        let units =
            pools.flat_map(|(index, pool)| (0..pool.count()).map(move |number| (index, number)));
        Self {
            effects: VecDeque::new(),
            queue: EventQueue::new(seed),
            fleet: fleet.clone(),
            machines,
            units: units.map(|unit| (unit, UnitState::Up)).collect(),
            disruptions: BTreeMap::new(),
        }
    }

    pub(super) fn next_due(&self) -> Option<Time> {
        self.queue.next_due()
    }

    pub(super) fn observe(&mut self, now: Time, before: &World, change: &Change) {
        let pod = match change {
            Change::Pod(pod) => Some(pod),
            Change::PodGone(name) => before.pods.get(name),
            Change::Node(_) | Change::NodeGone(_) | Change::ClusterFaults(_) => None,
            _ => return,
        };
        self.plan_scan(now);
        let unit =
            pod.and_then(|pod| before.node_of(pod)).and_then(|node| self.unit_of(&node.host));
        if let Some(unit) =
            unit.filter(|unit| matches!(self.units.get(unit), Some(UnitState::Leaving(_))))
        {
            self.queue.plan_after(now, delays::CONTROLLER, CloudEvent::Progress(unit));
        }
    }

    pub(super) fn act(&mut self, now: Time, world: &World, intervention: &Intervention) {
        match intervention {
            Intervention::Resize { pool, size } => {
                let index = self.fleet.pools.iter().position(|it| it.spec.name == *pool);
                index.into_iter().for_each(|pool| self.resize(now, world, pool, *size as usize));
            }
            Intervention::Break { node, fault, duration } => {
                self.inject(now, world, node.as_ref(), fault, *duration)
            }
            Intervention::Repair { node, fault } => self.repair(now, world, node.as_ref(), fault),
            Intervention::DeletePods { .. } => {}
        }
    }

    /// Carries out the event that is due next.
    pub(super) fn advance(&mut self, world: &World) {
        let Some((now, event)) = self.queue.pop() else { return };
        match event {
            CloudEvent::Progress(unit) => self.progress(now, world, unit),
            CloudEvent::Scan => self.scan(now, world),
            CloudEvent::Release(unit) => self.release(now, world, unit),
            CloudEvent::Heal(node, fault) => self.heal(now, world, node.as_ref(), &fault),
            CloudEvent::Repair(node, fault) => self.repair(now, world, Some(&node), &fault),
        }
    }

    /// The newest units go first, whatever runs on them.
    fn resize(&mut self, now: Time, world: &World, pool: usize, size: usize) {
        let staying = self.staying(pool).collect_vec();
        for &unit in staying.iter().skip(size) {
            self.depart(now, world, unit, DrainReason::Resize);
        }
        (staying.len()..size).for_each(|_| self.order(now, self.next_unit(pool)));
        self.report(pool, None);
    }

    fn order(&mut self, now: Time, unit: Unit) {
        self.units.insert(unit, UnitState::Ordered);
        self.wait(now, unit, self.pool(unit).spec.provisioning_delay, delays::PROVISION);
    }

    fn progress(&mut self, now: Time, world: &World, unit: Unit) {
        let Some(state) = self.units.get(&unit).cloned() else { return };
        let pool = self.pool(unit).clone();
        let is_made =
            |state: &UnitState| !matches!(state, UnitState::Ordered | UnitState::Blocked(_));
        let next = match state {
            UnitState::Ordered | UnitState::Blocked(_) => {
                match self.why_blocked(world, unit.0, is_made) {
                    None => UnitState::Booting,
                    Some(why) => {
                        self.units.insert(unit, UnitState::Blocked(why));
                        return self.report(unit.0, None);
                    }
                }
            }
            UnitState::Booting if !pool.accelerators().is_empty() => UnitState::Bare,
            UnitState::Booting | UnitState::Bare => UnitState::Up,
            UnitState::Up => return,
            UnitState::Leaving(why) => return self.drain(now, world, unit, why),
        };
        self.units.insert(unit, next.clone());
        Host::of_unit(pool.clone(), unit.1).for_each(|host| self.show(host.name.clone(), &host));
        match next {
            UnitState::Booting => {
                self.wait(now, unit, None, delays::BOOT);
                self.report(unit.0, None);
            }
            UnitState::Bare => self.wait(now, unit, pool.spec.device_delay, delays::DRIVERS),
            _ => {}
        }
    }

    /// Cordons a unit, so that it is drained and removed.
    fn depart(&mut self, now: Time, world: &World, unit: Unit, why: DrainReason) {
        let nodes = self.nodes_of(world, unit);
        match self.units.get(&unit) {
            None => {}
            Some(UnitState::Ordered | UnitState::Blocked(_)) => _ = self.units.remove(&unit),
            Some(UnitState::Leaving(_)) if !why.is_scale_down() => {}
            Some(_) => {
                nodes.iter().for_each(|node| {
                    self.edit(node, |disruptions| disruptions.drain_reason = Some(why))
                });
                self.units.insert(unit, UnitState::Leaving(why));
                self.queue.plan_after(now, delays::CONTROLLER, CloudEvent::Progress(unit));
            }
        }
    }

    /// Runs again at each change of a pod there, until none is left that a kubelet could end.
    fn drain(&mut self, now: Time, world: &World, unit: Unit, why: DrainReason) {
        let nodes = self.nodes_of(world, unit);
        nodes.iter().for_each(|node| self.evict_from(world, &node.name));
        let workloads =
            |node: &Node| world.pods.on_node(&node.name).filter(|pod| pod.is_workload());
        if nodes.iter().any(|node| node.ready && workloads(node).next().is_some()) {
            return;
        }
        let is_kept = self.machines == Machines::Real;
        // What a real node's kubelet can still see to is left to it.
        let is_left = |pod: &&Arc<Pod>| {
            world.node_of(pod).is_some_and(|node| self.unit_of(&node.host) == Some(unit))
                && (!is_kept || (pod.is_workload() && pod.terminating))
        };
        let left = world.pods.iter().filter(is_left).map(|pod| pod.name.clone()).collect_vec();
        self.effects
            .extend(left.into_iter().map(|pod| Effect::DeletePod(pod, Deletion::Immediate)));
        for node in nodes {
            self.forget_faults(node);
            match is_kept {
                true => self.edit(node, |disruptions| *disruptions = NodeDisruptions::default()),
                false => {
                    self.disruptions.remove(&node.name);
                    self.effects.push_back(Effect::RemoveNode(node.name.clone()));
                }
            }
        }
        match why {
            _ if is_kept => {
                self.units.insert(unit, UnitState::Up);
                return;
            }
            DrainReason::Repair | DrainReason::Preemption => self.order(now, unit),
            DrainReason::Resize | DrainReason::Unneeded => _ = self.units.remove(&unit),
        }
        self.report(unit.0, None);
        self.retry_blocked(now);
    }

    fn evict_from(&mut self, world: &World, node: &Name) {
        let pods = world.pods.on_node(node).filter(|pod| pod.is_live() && pod.is_workload());
        self.effects
            .extend(pods.map(|pod| Effect::DeletePod(pod.name.clone(), Deletion::Eviction)));
    }

    /// Why a pool could not have one more unit, beside those that are counted.
    fn why_blocked(
        &self,
        world: &World,
        pool: usize,
        is_counted: fn(&UnitState) -> bool,
    ) -> Option<Name> {
        let name = &self.fleet.pools[pool].spec.name;
        if world.cluster_faults.iter().any(|fault| fault.pool.as_ref() == Some(name)) {
            return Some("its machines are out of stock".into());
        }
        let sizes = self.fleet.pools.iter().enumerate().map(|(index, it)| {
            let counted = self.units_of(index).filter(|(_, state)| is_counted(state)).count();
            (&**it, counted + usize::from(index == pool))
        });
        self.fleet.exceeded_quota(sizes).map(|quota| format!("it would be over the {quota}").into())
    }

    fn retry_blocked(&mut self, now: Time) {
        for (&unit, _) in
            self.units.iter().filter(|(_, state)| matches!(state, UnitState::Blocked(_)))
        {
            self.queue.plan_after(now, delays::CONTROLLER, CloudEvent::Progress(unit));
        }
    }

    fn wait(&mut self, now: Time, unit: Unit, chosen: Option<HumanDuration>, usual: delays::Delay) {
        self.queue.cancel(&CloudEvent::Progress(unit));
        match chosen {
            Some(HumanDuration(delay)) => self.queue.plan(now + delay, CloudEvent::Progress(unit)),
            None => self.queue.plan_after(now, usual, CloudEvent::Progress(unit)),
        }
    }

    /// `blocked` is a new reason why the pool cannot grow. An old one stands while a unit waits.
    fn report(&mut self, pool: usize, blocked: Option<Name>) {
        let waits = self.units_of(pool).find_map(|(_, state)| match state {
            UnitState::Blocked(why) => Some(why.clone()),
            _ => None,
        });
        let coming = self
            .units_of(pool)
            .filter(|(_, state)| matches!(state, UnitState::Ordered | UnitState::Blocked(_)));
        let status = PoolStatus {
            name: self.fleet.pools[pool].spec.name.clone(),
            size: self.staying(pool).count(),
            coming: coming.count(),
            blocked: blocked.or(waits),
        };
        self.effects.push_back(Effect::Observed(Change::Pool(status)));
    }

    /// On a cluster that is kept, a node may bear what another run of chipless gave it.
    fn edit(&mut self, node: &Node, edit: impl FnOnce(&mut NodeDisruptions)) {
        edit(self.disruptions.entry(node.name.clone()).or_insert_with(|| node.disruptions.clone()));
        self.show(node.name.clone(), &node.host);
    }

    /// Has a node look as its stage and its plight make it.
    fn show(&mut self, name: Name, host: &Host) {
        let state = self.unit_of(host).and_then(|unit| self.units.get(&unit));
        let disruptions = self.disruptions.get(&name).cloned().unwrap_or_default();
        let mut node = Node { name, ..host.node() };
        node.ready =
            state != Some(&UnitState::Booting) && !disruptions.has(FaultKind::NodeNotReady);
        if let Some(chips) = host.pool.hardware.machine.accelerator_resource() {
            let good = node.allocatable.get(chips).units() - disruptions.bad_chips() as i64;
            node.allocatable.set(chips, Quantity::whole(good));
        }
        if matches!(state, Some(UnitState::Booting | UnitState::Bare))
            || disruptions.has(FaultKind::PluginRestart)
            || disruptions.has(FaultKind::KubeletRestart)
        {
            keys::DEVICES.into_iter().for_each(|name| node.allocatable.set(name, Quantity::ZERO));
        }
        self.effects.push_back(Effect::Node(Node { disruptions, ..node }.into()));
    }

    fn pool(&self, (pool, _): Unit) -> &Arc<Pool> {
        &self.fleet.pools[pool]
    }

    fn unit_of(&self, host: &Host) -> Option<Unit> {
        Some((
            self.fleet.pools.iter().position(|pool| pool.spec.name == host.pool.spec.name)?,
            host.number,
        ))
    }

    fn nodes_of<'a>(&self, world: &'a World, unit: Unit) -> Vec<&'a Arc<Node>> {
        let first = Host::of_unit(self.pool(unit).clone(), unit.1).take(1);
        first.flat_map(|host| world.nodes.of_unit(&host.unit)).collect()
    }

    fn units_of(&self, pool: usize) -> impl Iterator<Item = (Unit, &UnitState)> + Clone {
        self.units.range((pool, 0)..=(pool, u32::MAX)).map(|(unit, state)| (*unit, state))
    }

    /// The units that make up a pool's size.
    fn staying(&self, pool: usize) -> impl Iterator<Item = Unit> {
        let units = self.units_of(pool);
        units
            .filter(|(_, state)| !matches!(state, UnitState::Leaving(why) if why.is_scale_down()))
            .map(|(unit, _)| unit)
    }

    fn next_unit(&self, pool: usize) -> Unit {
        (pool, lowest_free(self.units_of(pool).map(|((_, number), _)| number)))
    }
}
