use std::fmt;

use chipless_core::{
    catalogue::keys,
    fleet::Node,
    observation::{GroupId, World},
    ray::{AllocationState, RayAllocation},
    units::Name,
};
use itertools::Itertools;

use crate::query::{Answer, Query};

/// What an `expect` or a `hold` asks for.
#[derive(Clone, Debug)]
pub enum Condition {
    Counts(Counts),
    Objects(Box<Query>),
}

#[derive(Clone, Debug)]
pub struct Counts {
    pub(super) group: Option<GroupId>,
    pub(super) pool: Option<Name>,
    /// These two narrow down the claims that are counted.
    pub(super) cluster: Option<Name>,
    pub(super) allocations: Option<Vec<Name>>,
    pub(super) wanted: Vec<(Count, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Count {
    Replicas,
    Pods,
    ReadyPods,
    AliveActors,
    PendingActors,
    PlacedBundles,
    PendingBundles,
    Nodes,
    ReadyNodes,
    AllocatableChips,
    ChipsInUse,
}

impl Count {
    pub const FIELDS: [(&str, Self); 11] = [
        ("replicas", Self::Replicas),
        ("pods", Self::Pods),
        ("readyPods", Self::ReadyPods),
        ("aliveActors", Self::AliveActors),
        ("pendingActors", Self::PendingActors),
        ("placedBundles", Self::PlacedBundles),
        ("pendingBundles", Self::PendingBundles),
        ("nodes", Self::Nodes),
        ("readyNodes", Self::ReadyNodes),
        ("allocatableChips", Self::AllocatableChips),
        ("chipsInUse", Self::ChipsInUse),
    ];

    pub fn is_of_a_group(self) -> bool {
        matches!(self, Self::Replicas | Self::Pods | Self::ReadyPods)
    }

    fn field(self) -> &'static str {
        Self::FIELDS.into_iter().find(|(_, count)| *count == self).map_or("", |(field, _)| field)
    }
}

impl Condition {
    pub fn holds_in(&self, world: &World) -> bool {
        match self {
            Self::Counts(counts) => {
                counts.wanted.iter().all(|&(count, wanted)| counts.measure(count, world) == wanted)
            }
            Self::Objects(query) => {
                matches!(query.ask(world), Answer::Holds | Answer::HoldsOfNothing)
            }
        }
    }

    /// Whether it has a `that`, and waits for objects to ask about.
    pub fn lacks_objects_in(&self, world: &World) -> bool {
        matches!(self, Self::Objects(query) if query.that.is_some() && matches!(query.ask(world), Answer::Vacuous))
    }

    /// What there is in its place, and the objects concerned.
    pub fn seen_in(&self, world: &World) -> (String, Vec<Name>) {
        match self {
            Self::Counts(counts) => {
                let group = counts.group.iter();
                let pods = group
                    .clone()
                    .flat_map(|id| world.pods.in_group(id))
                    .map(|pod| pod.name.clone());
                let objects = group.map(|id| id.to_string().into()).chain(pods).collect();
                (counts.describe(|count, _| counts.measure(count, world)), objects)
            }
            Self::Objects(query) => match query.ask(world) {
                Answer::Fails { seen, objects } => (seen, objects),
                Answer::Vacuous | Answer::Holds | Answer::HoldsOfNothing => {
                    (format!("there is no such {}", query.kind), Vec::new())
                }
            },
        }
    }
}

/// What it expects.
impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Counts(counts) => f.write_str(&counts.describe(|_, wanted| wanted)),
            Self::Objects(query) => query.fmt(f),
        }
    }
}

impl Counts {
    /// Whether they could differ on a fleet with more pools.
    pub(super) fn depend_on_the_fleet(&self) -> bool {
        let is_of_nodes =
            |count| matches!(count, Count::Nodes | Count::ReadyNodes | Count::AllocatableChips);
        self.pool.is_some() || self.wanted.iter().any(|&(count, _)| is_of_nodes(count))
    }

    fn describe(&self, number: impl Fn(Count, usize) -> usize) -> String {
        let each = self.wanted.iter();
        each.map(|&(count, wanted)| format!("{}: {}", count.field(), number(count, wanted)))
            .join(", ")
    }

    fn measure(&self, count: Count, world: &World) -> usize {
        let allocations = |are_actors: bool, are_placed: bool| {
            let is_counted = |allocation: &&RayAllocation| {
                allocation.is_actor() == are_actors
                    && allocation.state != AllocationState::Dead
                    && (allocation.state != AllocationState::Pending) == are_placed
                    && self.cluster.as_ref().is_none_or(|name| *name == allocation.cluster)
            };
            match &self.allocations {
                Some(names) => names
                    .iter()
                    .filter_map(|name| world.ray.allocation(name))
                    .filter(is_counted)
                    .count(),
                None => world.ray.count_allocations(self.cluster.as_ref(), are_actors, are_placed),
            }
        };
        let nodes = || {
            world.nodes.iter().filter(|node| {
                let pool = &node.host.pool;
                self.pool.as_ref().map_or(!pool.is_system(), |name| *name == pool.spec.name)
            })
        };
        let chips = |of: &dyn Fn(&Node, &str) -> i64| {
            nodes().map(|node| (of(node, keys::TPU) + of(node, keys::GPU)) as usize).sum()
        };
        match count {
            Count::Replicas => self
                .group
                .as_ref()
                .and_then(|id| world.ray.group(id))
                .map_or(0, |(_, group)| group.replicas as usize),
            Count::Pods => self.group.iter().map(|id| world.pods.in_group(id).len()).sum(),
            Count::ReadyPods => self.group.iter().map(|id| world.pods.count_ready(id)).sum(),
            Count::AliveActors => allocations(true, true),
            Count::PendingActors => allocations(true, false),
            Count::PlacedBundles => allocations(false, true),
            Count::PendingBundles => allocations(false, false),
            Count::Nodes => nodes().count(),
            Count::ReadyNodes => nodes().filter(|node| node.ready).count(),
            Count::AllocatableChips => chips(&|node, name| node.allocatable.get(name).units()),
            Count::ChipsInUse => {
                chips(&|node, name| world.pods.requests_on(&node.name).get(name).units())
            }
        }
    }
}
