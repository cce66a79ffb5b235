//! Whether a cluster has settled.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    fleet::{FaultKind, Node},
    observation::{Change, ClaimState, Observation, Phase, Pod, RayNodeState, Role, World},
    units::{Name, Time},
};

const ROUNDS: u32 = 3;
/// What three rounds take by default.
const WITHOUT_ROUNDS: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Quiet {
    last_change: Time,
    /// For each autoscaler that has run at all, its rounds since the last change.
    rounds: BTreeMap<Name, u32>,
}

/// What stands between a cluster and rest.
#[derive(Debug, thiserror::Error)]
pub enum Unrest {
    #[error("pod {0} is still starting")]
    PodStarting(Name),
    #[error("pod {0} is still terminating")]
    PodTerminating(Name),
    #[error("node {0} is still coming up or going down")]
    NodeChanging(Name),
    #[error("pool {0} is still waiting for machines")]
    PoolGrowing(Name),
    #[error("{0} is still starting")]
    ClaimStarting(Name),
    #[error("the autoscaler of {0} has finished {1} of {ROUNDS} rounds since the last change")]
    TooFewRounds(Name, u32),
    /// With no autoscaler to count rounds by, it takes until this time.
    #[error("it is still changing")]
    TooSoon(Time),
}

impl Unrest {
    pub fn object(&self) -> Option<&Name> {
        match self {
            Self::PodStarting(name)
            | Self::PodTerminating(name)
            | Self::NodeChanging(name)
            | Self::PoolGrowing(name)
            | Self::ClaimStarting(name)
            | Self::TooFewRounds(name, _) => Some(name),
            Self::TooSoon(_) => None,
        }
    }
}

impl Quiet {
    /// A change that is not `notable` would not be in the timeline either.
    pub fn observe(&mut self, observation: &Observation, notable: bool) {
        if let Change::ClusterGone(cluster) = &observation.change {
            self.rounds.remove(cluster);
        }
        match &observation.change {
            Change::Round(cluster) => *self.rounds.entry(cluster.clone()).or_default() += 1,
            _ if notable => {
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
            world.cluster(name).is_some_and(|cluster| cluster.autoscaling.is_some());
        world
            .head(name)
            .is_some_and(|head| head.ready && head.is_live() && world.runs_ray(&head.name))
            && (!has_autoscaler || self.rounds.contains_key(name))
    }

    pub fn unrest(&self, world: &World, now: Time) -> Option<Unrest> {
        let too_recent = || {
            let scaled = world
                .clusters()
                .filter(|cluster| cluster.autoscaling.is_some() && !cluster.suspended)
                // While the operator is paused, a head that is missing stays so.
                .filter(|cluster| {
                    !world.suffers(FaultKind::OperatorPaused) || self.is_up(world, &cluster.name)
                });
            let rounds = scaled.map(|cluster| {
                (self.rounds.get(&cluster.name).copied().unwrap_or(0), &cluster.name)
            });
            let until = self.last_change + WITHOUT_ROUNDS;
            match rounds.min() {
                Some((rounds, cluster)) => {
                    (rounds < ROUNDS).then(|| Unrest::TooFewRounds(cluster.clone(), rounds))
                }
                None => (now < until).then_some(Unrest::TooSoon(until)),
            }
        };
        let claim_starting = || {
            let demand = world.clusters().find_map(|cluster| world.placeable(&cluster.name))?;
            Some(Unrest::ClaimStarting(demand.claims().first()?.name.clone()))
        };
        // Ray takes a while to miss a node that was killed outright.
        let unmissed = || {
            world.claims().find_map(|claim| match &claim.state {
                ClaimState::Alive(pod) if world.pod(pod).is_none() => {
                    Some(Unrest::PodTerminating(pod.clone()))
                }
                _ => None,
            })
        };
        world
            .pods()
            .find_map(|pod| pod_unrest(world, pod))
            .or_else(too_recent)
            .or_else(|| fleet_unrest(world))
            .or_else(claim_starting)
            .or_else(unmissed)
    }
}

fn pod_unrest(world: &World, pod: &Pod) -> Option<Unrest> {
    // A pod whose Ray was stopped runs on without it. One whose Ray died is about to exit.
    let ray = world.ray_node(&pod.name).map(|node| node.state);
    let is_up = match ray {
        Some(RayNodeState::Alive) => pod.ready,
        Some(state) => state == RayNodeState::Stopped,
        None => pod.ready && !matches!(pod.role, Role::Head { .. }),
    };
    match pod.phase {
        _ if !pod.is_workload() || world.node_of(pod).is_some_and(|node| !node.ready) => None,
        _ if pod.terminating => Some(Unrest::PodTerminating(pod.name.clone())),
        Phase::Pending | Phase::Running if !is_up => Some(Unrest::PodStarting(pod.name.clone())),
        _ => None,
    }
}

fn fleet_unrest(world: &World) -> Option<Unrest> {
    let is_changing = |node: &Node| {
        node.plight.is_in_passing() || (node.plight.faults.is_empty() && !node.is_whole())
    };
    let growing = world.pools().find(|pool| pool.coming > 0 && pool.blocked.is_none());
    let changing = || world.nodes().find(|node| is_changing(node));
    growing
        .map(|pool| Unrest::PoolGrowing(pool.name.clone()))
        .or_else(|| Some(Unrest::NodeChanging(changing()?.name.clone())))
}
