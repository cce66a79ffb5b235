//! Decides whether a cluster has settled: nothing is starting or stopping, and every autoscaler has
//! had time to react to the last change.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use chipless_core::{
    fleet::{FaultKind, Node},
    observation::{Change, Observation, Phase, Platform, Pod, Role, World},
    ray::{AllocationState, RayNodeState},
    units::{Name, Time},
};

use crate::{
    invariants::ray::{
        demand,
        nothing_leaked::{TIME_TO_DELETE, why_forgotten},
    },
    timeline::Event,
};

/// An autoscaler has reacted to a change after this many rounds.
const ROUNDS: u32 = 3;
/// On VMs, autoscaler v1 takes 30 s to miss a raylet, and a launch waits for a round of its own.
const ROUNDS_ON_VMS: u32 = 10;
/// This is as long as three rounds take by default.
const QUIET_TIME_WITHOUT_AUTOSCALER: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct SettleTracker {
    last_change: Time,
    /// The clusters whose autoscaler has run at all.
    started: BTreeSet<Name>,
    /// How many rounds each autoscaler has run since the last change.
    rounds: BTreeMap<Name, u32>,
    /// When a VM that no autoscaler knows of last changed.
    last_vm_forgotten: Time,
}

/// The reason why a cluster has not settled.
#[derive(Debug, thiserror::Error)]
pub enum NotSettled {
    #[error("{} {} is still starting", .1.pod(), .0)]
    PodStarting(Name, Platform),
    #[error("{} {} never starts: a claim must hold all the TPU chips of its host", .1.pod(), .0)]
    ClaimRefused(Name, Platform),
    #[error("{} {} is still terminating", .1.pod(), .0)]
    PodTerminating(Name, Platform),
    #[error("{} {} is still coming up or going down", .1.node(), .0)]
    NodeChanging(Name, Platform),
    #[error("pool {0} is still waiting for machines")]
    PoolGrowing(Name),
    #[error("{0} is still starting")]
    AllocationStarting(Name),
    #[error("the autoscaler of {0} has finished {1} of {2} rounds since the last change")]
    TooFewRounds(Name, u32, u32),
    /// No autoscaler's rounds can end the wait, so it lasts until this time.
    #[error("it is still changing")]
    TooSoon(Time),
}

impl NotSettled {
    pub fn object(&self) -> Option<&Name> {
        match self {
            Self::PodStarting(name, _)
            | Self::ClaimRefused(name, _)
            | Self::PodTerminating(name, _)
            | Self::NodeChanging(name, _)
            | Self::PoolGrowing(name)
            | Self::AllocationStarting(name)
            | Self::TooFewRounds(name, ..) => Some(name),
            Self::TooSoon(_) => None,
        }
    }
}

impl SettleTracker {
    /// Restarts the wait if the observation amounts to an `event`.
    pub fn observe(&mut self, before: &World, observation: &Observation, event: Option<&Event>) {
        // The watch for queries may be the first to see that a RayCluster is gone.
        let is_ahead = matches!(&observation.change, Change::ObjectGone(kind, name)
            if kind.is("RayCluster") && before.ray.cluster(name).is_some());
        if let Change::RayClusterGone(cluster) = &observation.change {
            self.started.remove(cluster);
        }
        if matches!(&observation.change, Change::Vm(vm) if why_forgotten(before, vm).is_some()) {
            self.last_vm_forgotten = observation.at;
        }
        if let Change::AutoscalerRound(cluster) = &observation.change {
            self.started.insert(cluster.clone());
            *self.rounds.entry(cluster.clone()).or_default() += 1;
        } else if event.is_some() || is_ahead {
            self.last_change = self.last_change.max(observation.at);
            self.rounds.clear();
        }
    }

    /// Restarts the wait, because the effects of an action may take a while to show.
    pub fn acted_at(&mut self, now: Time) {
        self.last_change = now;
    }

    pub fn last_change(&self) -> Time {
        self.last_change
    }

    /// Returns whether a Ray cluster can take actors.
    pub fn is_up(&self, world: &World, name: &Name) -> bool {
        let has_autoscaler =
            world.ray.cluster(name).is_some_and(|cluster| cluster.autoscaling.is_some());
        world.pods.ray_head(name).is_some_and(|head| head.has_started() && head.is_live())
            && world.has_a_ray_head(name)
            && (!has_autoscaler || self.started.contains(name))
    }

    pub fn not_settled(&self, world: &World, now: Time) -> Option<NotSettled> {
        let pod = world.pods.iter().find_map(|pod| unsettled_pod(world, pod));
        pod.or_else(|| self.recent_change(world, now))
            .or_else(|| unsettled_fleet(world))
            .or_else(|| starting_allocation(world))
            .or_else(|| allocation_on_a_lost_pod(world))
            .or_else(|| self.unsettled_vm(world, now))
    }

    fn unsettled_vm(&self, world: &World, now: Time) -> Option<NotSettled> {
        if let Some(vm) = world.vms.values().find(|vm| vm.is_changing()) {
            return Some(NotSettled::NodeChanging(vm.name.clone(), Platform::Vms));
        }
        let until = self.last_vm_forgotten + TIME_TO_DELETE;
        let is_any_forgotten = world.vms.values().any(|vm| why_forgotten(world, vm).is_some());
        (is_any_forgotten && now < until).then_some(NotSettled::TooSoon(until))
    }

    /// Returns why it is too soon after the last change, if it is.
    pub fn recent_change(&self, world: &World, now: Time) -> Option<NotSettled> {
        let autoscaled = world
            .ray
            .clusters()
            .filter(|cluster| cluster.autoscaling.is_some() && !cluster.suspended)
            // While the operator is paused, a missing head stays missing.
            .filter(|cluster| {
                !world.has_fault(FaultKind::OperatorPaused) || self.is_up(world, &cluster.name)
            });
        let rounds = autoscaled
            .map(|cluster| (self.rounds.get(&cluster.name).copied().unwrap_or(0), &cluster.name));
        if let Some((fewest, cluster)) = rounds.min() {
            let enough = if world.platform() == Platform::Vms { ROUNDS_ON_VMS } else { ROUNDS };
            return (fewest < enough)
                .then(|| NotSettled::TooFewRounds(cluster.clone(), fewest, enough));
        }
        let until = self.last_change + QUIET_TIME_WITHOUT_AUTOSCALER;
        (now < until).then_some(NotSettled::TooSoon(until))
    }
}

fn starting_allocation(world: &World) -> Option<NotSettled> {
    let demand =
        world.ray.clusters().find_map(|cluster| demand::placeable(world, &cluster.name))?;
    Some(NotSettled::AllocationStarting(demand.allocations().first()?.name.clone()))
}

/// Ray takes a while to notice that a pod was killed without warning.
fn allocation_on_a_lost_pod(world: &World) -> Option<NotSettled> {
    world.ray.allocations().find_map(|allocation| match &allocation.state {
        AllocationState::Alive(pod) if world.pods.get(pod).is_none() => {
            Some(NotSettled::PodTerminating(pod.clone(), world.platform()))
        }
        _ => None,
    })
}

fn unsettled_pod(world: &World, pod: &Pod) -> Option<NotSettled> {
    // A pod whose Ray was stopped runs on without it. One whose Ray died is about to exit.
    let ray = world.ray.node(&pod.name).map(|node| node.state);
    let is_up = match ray {
        // A worker of a RayService that has no replica is never Ready.
        Some(RayNodeState::Alive) => pod.has_started() || world.probes_serve(pod),
        // A VM runs on in either case.
        Some(state) => state == RayNodeState::Stopped || world.platform() == Platform::Vms,
        None => pod.ready && !matches!(pod.role, Role::Head { .. }),
    };
    let reason = if pod.terminating {
        NotSettled::PodTerminating
    } else if matches!(pod.phase, Phase::Pending | Phase::Running) && !is_up {
        let is_refused =
            world.node_of(pod).is_some_and(|it| it.refuses_tpu_claim(&pod.requirements));
        if is_refused { NotSettled::ClaimRefused } else { NotSettled::PodStarting }
    } else {
        return None;
    };
    // A pod on a node that is down stays as it is, so nobody waits for it.
    let can_change = pod.is_workload() && world.node_of(pod).is_none_or(|node| node.ready);
    can_change.then(|| reason(pod.name.clone(), world.platform()))
}

fn unsettled_fleet(world: &World) -> Option<NotSettled> {
    let is_changing = |node: &Node| {
        node.disruptions.is_transient()
            || (node.disruptions.faults.is_empty() && !node.is_fully_up())
    };
    if let Some(pool) =
        world.nodes.pools().find(|pool| pool.provisioning > 0 && pool.blocked.is_none())
    {
        return Some(NotSettled::PoolGrowing(pool.name.clone()));
    }
    let node = world.nodes.iter().find(|node| is_changing(node))?;
    Some(NotSettled::NodeChanging(node.name.clone(), world.platform()))
}
