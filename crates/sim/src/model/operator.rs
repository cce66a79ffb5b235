//! KubeRay's RayCluster controller.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use chipless_core::{
    observation::{Pod, World},
    ray::{RayCluster, WorkerCounts, WorkerGroup},
    units::Name,
};
use itertools::Itertools;

use super::{Defect, Defects};

#[derive(Debug, PartialEq)]
pub enum Order<'a> {
    CreateHead,
    /// One pod, numbered if `RayMultiHostIndexing` is on.
    CreateWorker(&'a WorkerGroup, Option<u32>),
    /// All the hosts of one replica.
    CreateReplica(&'a WorkerGroup, u32),
    Delete(Name),
}

/// One pass over a cluster. `indexing` is the `RayMultiHostIndexing` gate.
pub fn reconcile<'a>(
    world: &World,
    cluster: &'a RayCluster,
    indexing: bool,
    defects: Defects,
) -> Vec<Order<'a>> {
    if cluster.suspended {
        return delete(world.pods.iter().filter(|pod| pod.cluster() == Some(&cluster.name)));
    }
    let mut orders = match world.pods.ray_head(&cluster.name) {
        None => vec![Order::CreateHead],
        Some(head) if head.has_ended() => return delete([head]),
        Some(_) => Vec::new(),
    };
    for group in &cluster.groups {
        let pods = world.pods.in_group(&cluster.id_of(group)).collect_vec();
        // The operator leaves a group alone until the pods that it deleted are gone.
        if pods.iter().any(|pod| pod.terminating) {
            continue;
        }
        if group.template.refusal.is_some() && pods.is_empty() {
            continue;
        }
        orders.extend(match group.hosts {
            _ if group.suspended => delete(pods),
            2.. if indexing => by_replica(world, cluster, group),
            2.. if !defects.has(Defect::PodByPod) => by_pod_with_care(pods, cluster, group),
            _ => by_pod(pods, cluster, group, indexing),
        });
    }
    orders
}

pub fn status(world: &World, cluster: &RayCluster) -> WorkerCounts {
    let mut counts = WorkerCounts::default();
    for group in &cluster.groups {
        if !group.suspended {
            counts.desired += group.pods_for(group.desired_replicas());
            counts.min += group.pods_for(group.min);
            counts.max = (counts.max + group.pods_for(group.max)).min(i32::MAX as usize);
        }
        let running = |are_ready| world.pods.count_running(&cluster.id_of(group), are_ready);
        counts.available += running(true) + running(false);
        counts.ready += running(true);
    }
    counts
}

fn by_pod<'a>(
    pods: Vec<&Arc<Pod>>,
    cluster: &RayCluster,
    group: &'a WorkerGroup,
    indexing: bool,
) -> Vec<Order<'a>> {
    if pods.iter().any(|pod| pod.has_ended()) {
        return delete(pods.into_iter().filter(|pod| pod.has_ended()));
    }
    let (named, kept): (Vec<_>, Vec<_>) =
        pods.into_iter().partition(|pod| group.workers_to_delete.contains(&pod.name));
    let desired = group.pods_for(group.desired_replicas());
    let mut orders = delete(named);
    let missing = free_indices(kept.iter().copied()).take(desired.saturating_sub(kept.len()));
    orders.extend(missing.map(|index| Order::CreateWorker(group, indexing.then_some(index))));
    // Under autoscaling, only Ray knows which pods are safe to delete.
    if cluster.autoscaling.is_none() {
        orders.extend(delete(kept.iter().copied().take(kept.len().saturating_sub(desired))));
    }
    orders
}

/// What KubeRay does not do: clears away part of a replica, and takes a surplus replica by replica.
fn by_pod_with_care<'a>(
    mut pods: Vec<&Arc<Pod>>,
    cluster: &RayCluster,
    group: &'a WorkerGroup,
) -> Vec<Order<'a>> {
    let replica = |pod: &&Arc<Pod>| pod.worker()?.replica_index;
    let sizes = pods.iter().filter_map(replica).counts();
    let is_a_remnant =
        |pod: &&Arc<Pod>| replica(pod).is_some_and(|it| sizes[&it] < group.hosts as usize);
    if pods.len() >= cluster.desired_pods(group) && pods.iter().any(is_a_remnant) {
        return delete(pods.into_iter().filter(is_a_remnant));
    }
    pods.sort_by_key(|pod| Reverse(replica(pod)));
    by_pod(pods, cluster, group, false)
}

fn by_replica<'a>(world: &World, cluster: &RayCluster, group: &'a WorkerGroup) -> Vec<Order<'a>> {
    let id = cluster.id_of(group);
    let replicas = world.pods.pod_groups(Some(&id)).map(|(_, pods)| pods).collect_vec();
    if let Some(incomplete) = replicas.iter().find(|pods| pods.len() < group.hosts as usize) {
        return delete(incomplete.iter().copied());
    }
    let is_unhealthy = |pods: &Vec<&Arc<Pod>>| pods.iter().any(|pod| pod.has_ended());
    let (unhealthy, healthy): (Vec<_>, Vec<_>) = replicas.into_iter().partition(is_unhealthy);
    let mut orders = delete(unhealthy.into_iter().flatten());

    let is_named =
        |pods: &&Vec<&Arc<Pod>>| pods.iter().any(|pod| group.workers_to_delete.contains(&pod.name));
    let named = delete(healthy.iter().filter(is_named).flatten().copied());
    if !named.is_empty() {
        orders.extend(named);
        return orders;
    }
    let desired = group.desired_replicas() as usize;
    let missing =
        free_indices(healthy.iter().flatten().copied()).take(desired.saturating_sub(healthy.len()));
    orders.extend(missing.map(|index| Order::CreateReplica(group, index)));
    if cluster.autoscaling.is_none() {
        orders.extend(delete(
            healthy.iter().take(healthy.len().saturating_sub(desired)).flatten().copied(),
        ));
    }
    orders
}

fn delete<'a, 'p>(pods: impl IntoIterator<Item = &'p Arc<Pod>>) -> Vec<Order<'a>> {
    pods.into_iter()
        .filter(|pod| !pod.terminating)
        .map(|pod| Order::Delete(pod.name.clone()))
        .collect()
}

fn free_indices<'p>(pods: impl Iterator<Item = &'p Arc<Pod>>) -> impl Iterator<Item = u32> {
    let taken: BTreeSet<u32> = pods.filter_map(|pod| pod.worker()?.replica_index).collect();
    (0..).filter(move |index| !taken.contains(index))
}
