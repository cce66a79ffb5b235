//! `needed-hosts-kept`: no idle host is removed while pending demand needs it.

use std::time::Duration;

use chipless_core::{
    observation::{Change, PodGroup, World},
    ray::{Offer, ReplicaHostIndex, raylet},
    units::{Name, Time},
};
use foldhash::HashMap;
use itertools::Itertools;

use super::{demand, demand::PendingDemand, removals::IdleRemoval};
use crate::invariants::{Breach, BuiltIn, Check, Context, Judgements};

pub const INVARIANT: BuiltIn =
    BuiltIn { name: "needed-hosts-kept", new: || Box::new(NeededHostsKept::default()) };

/// The autoscaler may take this long between reading the demand and stopping a host.
const DECISION_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
struct NeededHostsKept {
    /// When each cluster's demand last grew, or its hosts last lost room. The autoscaler may not
    /// have known of that when it decided.
    last_demand_change: HashMap<Name, Time>,
    /// The hosts of one replica go together, so they make one breach.
    blamed: Option<PodGroup>,
}

impl Check for NeededHostsKept {
    fn observe(&mut self, context: &Context<'_>, change: &Change, judgements: &mut Judgements) {
        let &Context { world, now, lag, ray } = context;
        let Some(removal) = &ray.idle_removal else {
            if let Some(cluster) = cluster_whose_demand_changes(world, change) {
                self.last_demand_change.insert(cluster.clone(), now);
            }
            return;
        };
        let Some(cluster) = world.pods.get(&removal.pod).and_then(|pod| pod.cluster()) else {
            return;
        };
        let was_known = |&then: &Time| then + lag + DECISION_TIME <= removal.began;
        let is_to_blame = self.last_demand_change.get(cluster).is_none_or(was_known)
            && !removal.took_a_busy_host
            && self.blamed.as_ref() != Some(&removal.replica);
        let breach = if is_to_blame { needed_by(world, cluster, removal) } else { None };
        let breach = breach.filter(|_| !has_a_draining_host(world, cluster, removal));
        if breach.is_some() {
            self.blamed = Some(removal.replica.clone());
        }
        judgements.judge(breach);
    }
}

fn cluster_whose_demand_changes<'a>(before: &'a World, change: &'a Change) -> Option<&'a Name> {
    match change {
        Change::RayAllocation(allocation) => Some(&allocation.cluster),
        Change::RequestedResources { cluster, .. } => Some(cluster),
        Change::RayNode(node) if before.ray.is_alive_on(&node.pod) => {
            before.pods.get(&node.pod)?.cluster()
        }
        _ => None,
    }
}

/// Ray counts on a host whose pod someone else is deleting, until that host has left.
fn has_a_draining_host(world: &World, cluster: &Name, removal: &IdleRemoval) -> bool {
    world.pods.in_cluster(cluster).any(|pod| {
        pod.terminating
            && pod.worker().is_some_and(|worker| worker.pod_group() != removal.replica)
            && world.ray.is_alive_on(&pod.name)
    })
}

/// Finds demand that fits once the hosts that are starting have joined, but not without this one.
fn needed_by(world: &World, cluster: &Name, removal: &IdleRemoval) -> Option<Breach> {
    let mut demands = demand::pending(world, cluster);
    // A request that is met already needs its hosts just as much.
    demands.retain(|demand| !matches!(demand, PendingDemand::RequestedResources(_)));
    let requested = world.ray.requested_resources(cluster);
    demands.extend((!requested.is_empty()).then_some(PendingDemand::RequestedResources(requested)));
    if demands.is_empty() {
        return None;
    }
    let starting = starting_hosts(world, cluster);
    let demand = demands.iter().find(|demand| {
        demand.fits(world, cluster, &starting)
            && !demand.fits_without(world, cluster, &starting, Some(&removal.pod))
    })?;
    let names = demand.allocations().iter().map(|allocation| allocation.name.clone());
    Some(Breach {
        expected: "no idle host to be removed while pending demand needs it".into(),
        seen: format!("{} {}, with {demand}", removal.pod, removal.how()),
        objects: std::iter::once(removal.pod.clone()).chain(names).collect(),
    })
}

/// Returns what each worker will offer that has a node, and has not joined Ray yet.
fn starting_hosts(world: &World, cluster: &Name) -> Vec<Offer> {
    let pods = world
        .pods
        .in_cluster(cluster)
        .filter(|pod| pod.is_live() && world.ray.node(&pod.name).is_none());
    let offers = pods.filter_map(|pod| {
        let worker = pod.worker()?;
        let (_, group) = world.ray.group(&worker.group)?;
        let hardware = &world.node_of(pod)?.host.pool.hardware;
        let index = ReplicaHostIndex::of(worker).unwrap_or_default();
        Some(raylet::offer(&group.template, hardware, &group.name, index))
    });
    offers.collect_vec()
}
