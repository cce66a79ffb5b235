//! Fakes the cloud under a cluster, modelled on GKE. It creates, repairs and removes nodes.
//!
//! The cloud works in units. A unit is a whole TPU slice, or one node of any other pool.

mod faults;
mod lifecycle;
mod scaling;
mod units;
mod vms;

use std::{
    cell::OnceCell,
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use chipless_core::{
    action::Intervention,
    catalogue::{Hardware, keys},
    fleet::{
        DrainReason, Fault, FaultKind, Fleet, Host, Node, NodeDisruptions, NodeTemplate, Pool,
    },
    observation::{Change, PoolStatus, World},
    units::{Name, Quantity, Time},
};
use itertools::Itertools;
use units::{UnitState, Units};

use crate::{Effect, EventQueue, Machines, delays};

pub struct Cloud {
    pub(super) effects: VecDeque<Effect>,
    queue: EventQueue<CloudEvent>,
    fleet: Fleet,
    machines: Machines,
    /// The units of each pool, in the order of the fleet.
    units: Vec<Units>,
    /// The faults and drains of each node that the cloud has disrupted.
    disruptions: BTreeMap<Name, NodeDisruptions>,
    /// The template of each pool, which is made when it is first needed.
    templates: Vec<OnceCell<NodeTemplate>>,
}

/// Identifies a TPU slice, or one node of any other pool.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct UnitId {
    /// The index of its pool in the fleet.
    pool: usize,
    /// Its number in that pool.
    number: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum CloudEvent {
    /// A unit moves to its next state.
    Progress(UnitId),
    /// The cluster autoscaler checks every autoscaled pool.
    Scan,
    /// The cluster autoscaler removes a unit that has been unneeded for long enough.
    Release(UnitId),
    /// A fault ends by itself. A cluster-wide one has no node.
    Heal(Option<Name>, Fault),
    /// Auto-repair replaces a broken node.
    Repair(Name, Fault),
}

impl Cloud {
    pub(super) fn new(fleet: &Fleet, machines: Machines, seed: u64) -> Self {
        Self {
            effects: VecDeque::new(),
            queue: EventQueue::new(seed),
            fleet: fleet.clone(),
            machines,
            units: fleet.pools.iter().map(|pool| Units::all_up(pool.initial_size())).collect(),
            disruptions: BTreeMap::new(),
            templates: fleet.pools.iter().map(|_| OnceCell::new()).collect(),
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
            Change::ObjectGone(kind, _) if kind.is("DaemonSet") => None,
            Change::Object(object) if object.kind.is("DaemonSet") => None,
            _ => return,
        };
        self.plan_scan(now);
        if self.units.iter().any(Units::is_any_draining)
            && let Some(node) = pod.and_then(|pod| before.node_of(pod))
            && let Some(unit) = self.unit_of(&node.host)
            && let Some(UnitState::Draining(_)) = self.state(unit)
        {
            self.queue.plan_after(now, delays::CONTROLLER, CloudEvent::Progress(unit));
        }
    }

    pub(super) fn act(&mut self, now: Time, world: &World, intervention: &Intervention) {
        match intervention {
            Intervention::Resize { pool, size } => {
                if let Some(pool) = self.pool_index(pool) {
                    self.resize(now, world, pool, *size as usize);
                }
            }
            Intervention::InjectFault { node, fault, duration } => {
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

    /// Resizes a pool. The newest units are removed first, whatever runs on them.
    fn resize(&mut self, now: Time, world: &World, pool: usize, size: usize) {
        let units = &self.units[pool];
        let staying = units.iter().filter(|(_, state)| !state.is_scaling_down());
        let surplus = staying.rev().take(units.staying().saturating_sub(size)).map(|(it, _)| it);
        for number in surplus.collect_vec().into_iter().rev() {
            self.cordon(now, world, UnitId { pool, number }, DrainReason::Resize);
        }
        for _ in self.units[pool].staying()..size {
            self.order(now, self.next_unit(pool));
        }
        self.publish_pool(pool, None);
    }

    /// Publishes a pool's status. `blocked` is a new reason why the pool cannot grow. Without one,
    /// the reason of a blocked unit is reported.
    fn publish_pool(&mut self, pool: usize, blocked: Option<Name>) {
        let units = &self.units[pool];
        let status = PoolStatus {
            name: self.fleet.pools[pool].spec.name.clone(),
            size: units.staying(),
            provisioning: units.count() - units.with_machines(),
            blocked: blocked.or_else(|| units.blocked().next().map(|(_, why)| why.clone())),
        };
        self.effects.push_back(Effect::Publish(Change::Pool(status)));
    }

    /// Edits a node's disruptions. On a long-lived cluster, the node may already have some from
    /// another run of chipless.
    fn edit_disruptions(&mut self, node: &Node, edit: impl FnOnce(&mut NodeDisruptions)) {
        edit(self.disruptions.entry(node.name.clone()).or_insert_with(|| node.disruptions.clone()));
        self.publish_node(node.name.clone(), &node.host);
    }

    /// Publishes a node as its unit's state and its disruptions make it.
    fn publish_node(&mut self, name: Name, host: &Host) {
        let state = self.unit_of(host).and_then(|unit| self.state(unit));
        let disruptions = self.disruptions.get(&name).cloned().unwrap_or_default();
        let mut node = Node { name, ..self.healthy_node(host.clone()) };
        node.ready =
            state != Some(&UnitState::Booting) && !disruptions.has(FaultKind::NodeNotReady);
        let has_no_plugin =
            matches!(state, Some(UnitState::Booting | UnitState::InstallingDrivers))
                || disruptions.has(FaultKind::PluginRestart)
                || disruptions.has(FaultKind::KubeletRestart);
        let Pool { hardware, allocatable, .. } = &*host.pool;
        for (name, amount) in allocatable.iter().filter(|(name, _)| keys::is_extended(name)) {
            let working = hardware.working_amount(name, amount, disruptions.bad_chips());
            let is_lost =
                has_no_plugin && (Hardware::has_devices(name, amount) || hardware.machine.uses_dra);
            node.allocatable.set(name.clone(), if is_lost { Quantity::ZERO } else { working });
        }
        self.effects.push_back(Effect::Node(Node { disruptions, ..node }.into()));
    }

    fn healthy_node(&self, host: Host) -> Node {
        match self.unit_of(&host) {
            Some(unit) => self.templates[unit.pool]
                .get_or_init(|| NodeTemplate::of(self.pool(unit)))
                .node(host),
            None => host.node(),
        }
    }

    fn state(&self, unit: UnitId) -> Option<&UnitState> {
        self.units[unit.pool].get(unit.number)
    }

    fn set_state(&mut self, unit: UnitId, state: UnitState) {
        self.units[unit.pool].set(unit.number, state);
    }

    fn pool(&self, unit: UnitId) -> &Arc<Pool> {
        &self.fleet.pools[unit.pool]
    }

    fn pool_index(&self, name: &Name) -> Option<usize> {
        self.fleet.pools.iter().position(|pool| pool.spec.name == *name)
    }

    fn unit_of(&self, host: &Host) -> Option<UnitId> {
        Some(UnitId { pool: self.pool_index(&host.pool.spec.name)?, number: host.number })
    }

    fn hosts_of(&self, unit: UnitId) -> impl Iterator<Item = Host> + use<> {
        Host::of_unit(self.pool(unit).clone(), unit.number)
    }

    fn nodes_of<'a>(&self, world: &'a World, unit: UnitId) -> Vec<&'a Arc<Node>> {
        let Some(host) = self.hosts_of(unit).next() else { return Vec::new() };
        world.nodes.of_unit(&host.unit).collect()
    }

    fn all_units(&self) -> impl Iterator<Item = (UnitId, &UnitState)> {
        self.units.iter().enumerate().flat_map(|(pool, units)| {
            units.iter().map(move |(number, state)| (UnitId { pool, number }, state))
        })
    }

    fn next_unit(&self, pool: usize) -> UnitId {
        UnitId { pool, number: self.units[pool].lowest_free_number() }
    }
}
