//! `idle-released`: no replica above the minimum stays idle well past its time-out.

use std::{sync::Arc, time::Duration};

use chipless_core::{
    observation::{Pod, World},
    ray::{Offer, RayCluster, WorkerGroup},
    units::{HumanDuration, Name, short_list},
};
use itertools::Itertools;

use super::{demand, demand::PendingDemand, packing};
use crate::invariants::{Breach, BuiltIn, Check, Context, Judgements, group_and_pods};

pub const INVARIANT: BuiltIn = BuiltIn { name: "idle-released", new: || Box::new(IdleReleased) };

/// Ray gets one round to drain a host, one to delete it, and two to spare.
const GRACE_ROUNDS: u32 = 4;

/// Shorter rounds than the default do not make the rest of the cluster any faster.
const SHORTEST_ROUND: Duration = Duration::from_secs(5);

struct IdleReleased;

type ReplicaPods<'a> = Vec<&'a Arc<Pod>>;

impl Check for IdleReleased {
    fn settled(&self, context: &Context<'_>, judgements: &mut Judgements) {
        for cluster in context.world.ray.clusters().filter(|cluster| cluster.autoscaling.is_some())
        {
            for group in &cluster.groups {
                if !judgements.is_blamed(&cluster.id_of(group)) {
                    judge_group(context, cluster, group, judgements);
                }
            }
        }
    }
}

fn judge_group(
    context: &Context<'_>,
    cluster: &RayCluster,
    group: &WorkerGroup,
    judgements: &mut Judgements,
) {
    let world = context.world;
    let id = cluster.id_of(group);
    let demands = demand::pending(world, &cluster.name);
    let pending = demands.iter().flat_map(PendingDemand::shapes).collect_vec();
    // A host that holds work, or that pending work would fit on, is not idle at all.
    let host_idle_for = |pod: &&Arc<Pod>| {
        let offer = &world.ray.node(&pod.name)?.offer;
        let is_wanted = world.ray.allocations_on(&pod.name).len() > 0
            || pending.iter().any(|request| request.fits(offer));
        (!is_wanted).then(|| context.ray.idleness.at_least(&pod.name, context.now))
    };
    let idle_for = |pods: &ReplicaPods<'_>| {
        pods.iter().map(|pod| host_idle_for(pod).unwrap_or_default()).min().unwrap_or_default()
    };
    let limit = group.idle_timeout + GRACE_ROUNDS * cluster.round_interval().max(SHORTEST_ROUND);
    let overdue = world
        .pods
        .pod_groups(Some(&id))
        .map(|(_, pods)| pods)
        .filter(|pods| idle_for(pods) > limit);
    let overdue = in_replicas(overdue, group.hosts);
    let Some(pods) =
        overdue.iter().find(|pods| !is_held_by_a_request(world, &cluster.name, pods, &overdue))
    else {
        if context.ray.removals.has_released(&id) {
            judgements.judge(None);
        }
        return;
    };
    let is_above_minimum = world.pods.in_group(&id).len() - pods.len() >= group.pods_for(group.min);
    let breach = is_above_minimum.then(|| {
        let replicas = pods.iter().filter_map(|pod| Some(&pod.worker()?.replica)).dedup();
        Breach {
            objects: group_and_pods(&id, pods.iter().copied()),
            expected: format!(
                "a replica above the minimum to go after {} of idleness",
                HumanDuration(group.idle_timeout)
            ),
            seen: format!(
                "{} has been idle for {}",
                short_list(replicas),
                HumanDuration(idle_for(pods))
            ),
        }
    });
    judgements.judge_group(&id, breach);
}

/// Groups pods into replicas. Where no replica index says which pods belong together, any `hosts`
/// of them count as one.
fn in_replicas<'a>(
    pod_groups: impl Iterator<Item = ReplicaPods<'a>>,
    hosts: u32,
) -> Vec<ReplicaPods<'a>> {
    let (mut replicas, loose): (Vec<_>, Vec<_>) =
        pod_groups.partition(|pods| pods.iter().any(|pod| pod.has_a_replica_index()));
    replicas.extend(loose.concat().chunks_exact(hosts as usize).map(Vec::from));
    replicas
}

/// Ray is free to choose the hosts that satisfy `request_resources`, and may choose idle ones.
fn is_held_by_a_request(
    world: &World,
    cluster: &Name,
    replica: &ReplicaPods<'_>,
    idle: &[ReplicaPods<'_>],
) -> bool {
    let bundles = world.ray.requested_resources(cluster);
    if bundles.is_empty() {
        return false;
    }
    let left_over_on = |replicas: Vec<&ReplicaPods<'_>>| {
        let nodes = replicas.into_iter().flatten().filter_map(|pod| world.ray.node(&pod.name));
        packing::left_over(bundles, nodes.map(|node| Offer::clone(&node.offer)).collect())
    };
    let others = idle.iter().filter(|other| other[0].name != replica[0].name);
    left_over_on(others.collect()) > left_over_on(idle.iter().collect())
}
