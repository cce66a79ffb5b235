//! Whether a cluster has settled.

use std::{collections::BTreeMap, time::Duration};

use chipless_core::{
    fleet::{FaultKind, Node},
    observation::{Change, Observation, Phase, Pod, Role, World},
    ray::{AllocationState, RayNodeState},
    units::{Name, Time},
};

use crate::invariants::ray::demand;

const ROUNDS: u32 = 3;
/// What three rounds take by default.
const WITHOUT_ROUNDS: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct SettleTracker {
    last_change: Time,
    /// For each autoscaler that has run at all, its rounds since the last change.
    rounds: BTreeMap<Name, u32>,
}

/// What stands between a cluster and rest.
#[derive(Debug, thiserror::Error)]
pub enum NotSettled {
    #[error("pod {0} is still starting")]
    PodStarting(Name),
    #[error("pod {0} is still terminating")]
    PodTerminating(Name),
    #[error("node {0} is still coming up or going down")]
    NodeChanging(Name),
    #[error("pool {0} is still waiting for machines")]
    PoolGrowing(Name),
    #[error("{0} is still starting")]
    AllocationStarting(Name),
    #[error("the autoscaler of {0} has finished {1} of {ROUNDS} rounds since the last change")]
    TooFewRounds(Name, u32),
    /// With no autoscaler to count rounds by, it takes until this time.
    #[error("it is still changing")]
    TooSoon(Time),
}

impl NotSettled {
    pub fn object(&self) -> Option<&Name> {
        match self {
            Self::PodStarting(name)
            | Self::PodTerminating(name)
            | Self::NodeChanging(name)
            | Self::PoolGrowing(name)
            | Self::AllocationStarting(name)
            | Self::TooFewRounds(name, _) => Some(name),
            Self::TooSoon(_) => None,
        }
    }
}

impl SettleTracker {
    /// Only a change that is an [`Event`](crate::timeline::Event) restarts the wait.
    pub fn observe(&mut self, observation: &Observation, is_an_event: bool) {
        if let Change::RayClusterGone(cluster) = &observation.change {
            self.rounds.remove(cluster);
        }
        match &observation.change {
            Change::AutoscalerRound(cluster) => {
                *self.rounds.entry(cluster.clone()).or_default() += 1
            }
            _ if is_an_event => {
                self.last_change = self.last_change.max(observation.at);
                self.rounds.values_mut().for_each(|rounds| *rounds = 0);
            }
            _ => {}
        }
    }

    /// An action's effects may take a while to show, even if nothing watched changed at once.
    pub fn acted_at(&mut self, now: Time) {
        self.last_change = now;
    }

    pub fn since(&self) -> Time {
        self.last_change
    }

    /// Whether a cluster can take actors.
    pub fn is_up(&self, world: &World, name: &Name) -> bool {
        let has_autoscaler =
            world.ray.cluster(name).is_some_and(|cluster| cluster.autoscaling.is_some());
        world
            .pods
            .ray_head(name)
            .is_some_and(|head| head.ready && head.is_live() && world.ray.is_alive_on(&head.name))
            && (!has_autoscaler || self.rounds.contains_key(name))
    }

    pub fn not_settled(&self, world: &World, now: Time) -> Option<NotSettled> {
        let too_recent = || {
            let scaled = world
                .ray
                .clusters()
                .filter(|cluster| cluster.autoscaling.is_some() && !cluster.suspended)
                // While the operator is paused, a head that is missing stays so.
                .filter(|cluster| {
                    !world.has_fault(FaultKind::OperatorPaused) || self.is_up(world, &cluster.name)
                });
            let rounds = scaled.map(|cluster| {
                (self.rounds.get(&cluster.name).copied().unwrap_or(0), &cluster.name)
            });
            let until = self.last_change + WITHOUT_ROUNDS;
            match rounds.min() {
                Some((rounds, cluster)) => {
                    (rounds < ROUNDS).then(|| NotSettled::TooFewRounds(cluster.clone(), rounds))
                }
                None => (now < until).then_some(NotSettled::TooSoon(until)),
            }
        };
        let allocation_starting = || {
            let demand =
                world.ray.clusters().find_map(|cluster| demand::placeable(world, &cluster.name))?;
            Some(NotSettled::AllocationStarting(demand.allocations().first()?.name.clone()))
        };
        // Ray takes a while to miss a node that was killed outright.
        let unmissed = || {
            world.ray.allocations().find_map(|allocation| match &allocation.state {
                AllocationState::Alive(pod) if world.pods.get(pod).is_none() => {
                    Some(NotSettled::PodTerminating(pod.clone()))
                }
                _ => None,
            })
        };
        world
            .pods
            .iter()
            .find_map(|pod| unsettled_pod(world, pod))
            .or_else(too_recent)
            .or_else(|| unsettled_fleet(world))
            .or_else(allocation_starting)
            .or_else(unmissed)
    }
}

fn unsettled_pod(world: &World, pod: &Pod) -> Option<NotSettled> {
    // A pod whose Ray was stopped runs on without it. One whose Ray died is about to exit.
    let ray = world.ray.node(&pod.name).map(|node| node.state);
    let is_up = match ray {
        Some(RayNodeState::Alive) => pod.ready,
        Some(state) => state == RayNodeState::Stopped,
        None => pod.ready && !matches!(pod.role, Role::Head { .. }),
    };
    match pod.phase {
        _ if !pod.is_workload() || world.node_of(pod).is_some_and(|node| !node.ready) => None,
        _ if pod.terminating => Some(NotSettled::PodTerminating(pod.name.clone())),
        Phase::Pending | Phase::Running if !is_up => {
            Some(NotSettled::PodStarting(pod.name.clone()))
        }
        _ => None,
    }
}

fn unsettled_fleet(world: &World) -> Option<NotSettled> {
    let is_changing = |node: &Node| {
        node.disruptions.is_transient()
            || (node.disruptions.faults.is_empty() && !node.is_fully_up())
    };
    let growing = world.nodes.pools().find(|pool| pool.coming > 0 && pool.blocked.is_none());
    let changing = || world.nodes.iter().find(|node| is_changing(node));
    growing
        .map(|pool| NotSettled::PoolGrowing(pool.name.clone()))
        .or_else(|| Some(NotSettled::NodeChanging(changing()?.name.clone())))
}
