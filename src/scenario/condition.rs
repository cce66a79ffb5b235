use itertools::Itertools;

use crate::{
    manifest::GroupId,
    observation::{Actor, ActorState, World},
    units::Name,
};

/// The counts that an `expect` or a `hold` asks for.
#[derive(Clone, Debug)]
pub struct Condition {
    pub group: Option<GroupId>,
    /// These two narrow down the actors that are counted.
    pub(super) cluster: Option<Name>,
    pub(super) actors: Option<Vec<Name>>,
    pub(super) counts: Vec<(Count, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Count {
    Replicas,
    Pods,
    ReadyPods,
    AliveActors,
    PendingActors,
}

impl Count {
    pub fn is_of_a_group(self) -> bool {
        matches!(self, Self::Replicas | Self::Pods | Self::ReadyPods)
    }

    fn field(self) -> &'static str {
        match self {
            Self::Replicas => "replicas",
            Self::Pods => "pods",
            Self::ReadyPods => "readyPods",
            Self::AliveActors => "aliveActors",
            Self::PendingActors => "pendingActors",
        }
    }
}

impl Condition {
    pub fn holds_in(&self, world: &World) -> bool {
        self.counts.iter().all(|&(count, wanted)| self.measure(count, world) == wanted)
    }

    pub fn expected(&self) -> String {
        self.describe(|_, wanted| wanted)
    }

    pub fn seen_in(&self, world: &World) -> String {
        self.describe(|count, _| self.measure(count, world))
    }

    fn describe(&self, number: impl Fn(Count, usize) -> usize) -> String {
        self.counts
            .iter()
            .map(|&(count, wanted)| format!("{}: {}", count.field(), number(count, wanted)))
            .join(", ")
    }

    fn measure(&self, count: Count, world: &World) -> usize {
        let pods = || self.group.iter().flat_map(|id| world.pods_in(id));
        let actors = |state: fn(&ActorState) -> bool| {
            let is_counted = |actor: &&Actor| {
                state(&actor.state)
                    && self.cluster.as_ref().is_none_or(|name| *name == actor.cluster)
            };
            match &self.actors {
                Some(names) => {
                    names.iter().filter_map(|name| world.actor(name)).filter(is_counted).count()
                }
                None => world.actors().filter(is_counted).count(),
            }
        };
        match count {
            Count::Replicas => self
                .group
                .as_ref()
                .and_then(|id| world.group(id))
                .map_or(0, |(_, group)| group.replicas as usize),
            Count::Pods => pods().count(),
            Count::ReadyPods => pods().filter(|pod| pod.ready).count(),
            Count::AliveActors => actors(|state| matches!(state, ActorState::Alive(_))),
            Count::PendingActors => actors(|state| *state == ActorState::Pending),
        }
    }
}
