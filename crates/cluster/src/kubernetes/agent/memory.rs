//! Remembers what an agent has been told and has reported, which a fault-tolerant cluster keeps
//! from one head to the next.

use std::{collections::BTreeMap, time::Duration};

use chipless_core::{
    observation::Change,
    ray::{AllocationKind, AllocationSet, AllocationState, RayAllocation, RayNode, RayNodeState},
    units::Name,
};
use itertools::Itertools;

use super::protocol::{AdoptedActor, AgentCommand, Amounts, amounts};

#[derive(Default)]
pub struct RayMemory {
    pub(super) nodes: BTreeMap<Name, RayNode>,
    pub(super) allocations: BTreeMap<Name, RayAllocation>,
    /// The actors and bundles that can outlive a head, each with its lifetime.
    detached: BTreeMap<Name, Option<Duration>>,
}

impl RayMemory {
    pub(super) fn add(&mut self, set: &AllocationSet) {
        for allocation in &set.allocations {
            self.allocations.insert(allocation.name.clone(), allocation.clone());
            if allocation.kind != AllocationKind::Task {
                self.detached.insert(allocation.name.clone(), set.lifetime);
            }
        }
    }

    /// Returns the command that has a new agent follow what has survived.
    pub(super) fn adoption(&self) -> Option<AgentCommand> {
        let live = self.allocations.values().filter(|allocation| !allocation.has_ended());
        let (bundles, actors): (Vec<_>, Vec<_>) = live.partition(|it| it.placement_group.is_some());
        let actors: BTreeMap<_, _> =
            actors.into_iter().map(|actor| (actor.name.clone(), self.adopted(actor))).collect();
        let groups =
            bundles.iter().filter_map(|it| Some(it.placement_group.as_ref()?.name.clone()));
        let groups = groups.unique().collect_vec();
        (!actors.is_empty() || !groups.is_empty()).then_some(AgentCommand::Adopt { actors, groups })
    }

    fn adopted(&self, actor: &RayAllocation) -> AdoptedActor {
        let lifetime = self.detached.get(&actor.name).copied().flatten();
        AdoptedActor {
            resources: if actor.inside.is_some() {
                Amounts::new()
            } else {
                amounts(&actor.request.resources)
            },
            lifetime: lifetime.map(|lifetime| lifetime.as_secs_f64()),
        }
    }

    /// Returns what is lost with the head of a fault-tolerant cluster.
    pub fn lose_head(&mut self, head: &Name) -> Vec<Change> {
        let nodes = self.nodes.extract_if(.., |pod, _| pod == head).map(|(_, node)| node);
        let attached = self.allocations.extract_if(.., |name, _| !self.detached.contains_key(name));
        losses(nodes, attached.map(|(_, allocation)| allocation))
    }

    pub fn lose_all(self) -> Vec<Change> {
        losses(self.nodes.into_values(), self.allocations.into_values())
    }
}

fn losses(
    nodes: impl Iterator<Item = RayNode>,
    allocations: impl Iterator<Item = RayAllocation>,
) -> Vec<Change> {
    let alive = nodes.filter(|node| node.state == RayNodeState::Alive);
    let lost = alive.map(|node| Change::RayNode(RayNode { state: RayNodeState::Lost, ..node }));
    let dead = allocations.filter(|allocation| !allocation.has_ended()).map(|allocation| {
        Change::RayAllocation(RayAllocation { state: AllocationState::Dead, ..allocation }.into())
    });
    lost.chain(dead).collect()
}
