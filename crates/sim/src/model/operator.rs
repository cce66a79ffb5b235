//! Models KubeRay's RayCluster controller.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use chipless_core::{
    observation::{Change, GroupId, Pod, World},
    ray::{RayCluster, WorkerCounts, WorkerGroup},
    units::Name,
};
use itertools::Itertools;

use super::{ActiveDefects, Defect};

/// A write that the operator makes to pods.
#[derive(Debug, PartialEq)]
pub enum PodOperation<'a> {
    CreateHead,
    /// Creates one pod. It has a replica index if `RayMultiHostIndexing` is on.
    CreateWorker(&'a WorkerGroup, Option<u32>),
    /// Creates all the hosts of the replica that has this index.
    CreateReplica(&'a WorkerGroup, u32),
    Delete(Name),
}

/// Returns the cluster for which a change could make [`reconcile`] decide otherwise.
pub fn cluster_to_reconcile<'a>(before: &'a World, change: &'a Change) -> Option<&'a Name> {
    let stage = |pod: &Pod| (pod.terminating, pod.has_ended());
    match change {
        Change::RayCluster(cluster, _) => Some(&cluster.name),
        Change::Pod(pod) => pod
            .cluster()
            .filter(|_| before.pods.get(&pod.name).is_none_or(|old| stage(old) != stage(pod))),
        Change::PodGone(name) => before.pods.get(name)?.cluster(),
        _ => None,
    }
}

/// Reconciles a cluster once. `indexing` is the `RayMultiHostIndexing` feature gate.
pub fn reconcile<'a>(
    world: &World,
    cluster: &'a RayCluster,
    indexing: bool,
    defects: &ActiveDefects,
) -> Vec<PodOperation<'a>> {
    if cluster.suspended {
        return delete(world.pods.in_cluster(&cluster.name));
    }
    let mut operations = match world.pods.ray_head(&cluster.name) {
        None => vec![PodOperation::CreateHead],
        Some(head) if head.has_ended() => return delete([head]),
        Some(_) => Vec::new(),
    };
    for group in &cluster.groups {
        let id = cluster.id_of(group);
        let pods = world.pods.in_group(&id);
        if waits_for_deletions(world, &id) {
            continue;
        }
        if group.template.refusal.is_some() && pods.len() == 0 {
            continue;
        }
        let for_group = if group.suspended {
            delete(pods)
        } else if group.hosts > 1 && indexing {
            reconcile_replicas(world, cluster, group)
        } else if group.hosts > 1 && !defects.strikes(Defect::PodByPod) {
            reconcile_pods_without_defect(pods.collect(), cluster, group)
        } else {
            reconcile_pods(pods.collect(), cluster, group, indexing)
        };
        operations.extend(for_group);
    }
    operations
}

/// The operator leaves a group alone until the pods that it deleted are gone.
pub fn waits_for_deletions(world: &World, group: &GroupId) -> bool {
    world.pods.counts(group).terminating > 0
}

pub fn status(world: &World, cluster: &RayCluster) -> WorkerCounts {
    let mut counts = WorkerCounts::default();
    for group in &cluster.groups {
        if !group.suspended {
            counts.desired += group.pods_for(group.desired_replicas());
            counts.min += group.pods_for(group.min);
            counts.max = (counts.max + group.pods_for(group.max)).min(i32::MAX as usize);
        }
        let pods = world.pods.counts(&cluster.id_of(group));
        counts.available += pods.running;
        counts.ready += pods.running_and_ready;
    }
    counts
}

/// Reconciles a group by counting its pods, with no regard for replicas.
fn reconcile_pods<'a>(
    pods: Vec<&Arc<Pod>>,
    cluster: &RayCluster,
    group: &'a WorkerGroup,
    indexing: bool,
) -> Vec<PodOperation<'a>> {
    if pods.iter().any(|pod| pod.has_ended()) {
        return delete(pods.into_iter().filter(|pod| pod.has_ended()));
    }
    let (named, kept): (Vec<_>, Vec<_>) =
        pods.into_iter().partition(|pod| group.workers_to_delete.contains(&pod.name));
    let desired = group.pods_for(group.desired_replicas());
    let mut operations = delete(named);
    let missing = free_indices(kept.iter().copied()).take(desired.saturating_sub(kept.len()));
    operations
        .extend(missing.map(|index| PodOperation::CreateWorker(group, indexing.then_some(index))));
    // Under autoscaling, only Ray knows which pods are safe to delete.
    if cluster.autoscaling.is_none() {
        operations.extend(delete(kept.iter().copied().take(kept.len().saturating_sub(desired))));
    }
    operations
}

/// Reconciles a group as KubeRay would without [`Defect::PodByPod`]. It deletes partial replicas,
/// and removes a surplus one replica at a time.
fn reconcile_pods_without_defect<'a>(
    mut pods: Vec<&Arc<Pod>>,
    cluster: &RayCluster,
    group: &'a WorkerGroup,
) -> Vec<PodOperation<'a>> {
    let replica = |pod: &&Arc<Pod>| pod.worker()?.replica_index;
    let sizes = pods.iter().filter_map(replica).counts();
    let is_in_partial_replica =
        |pod: &&Arc<Pod>| replica(pod).is_some_and(|index| sizes[&index] < group.hosts as usize);
    if pods.len() >= cluster.desired_pods(group) && pods.iter().any(is_in_partial_replica) {
        return delete(pods.into_iter().filter(is_in_partial_replica));
    }
    pods.sort_by_key(|pod| Reverse(replica(pod)));
    let indexing = false;
    reconcile_pods(pods, cluster, group, indexing)
}

/// Reconciles a multi-host group in whole replicas, as `RayMultiHostIndexing` does.
fn reconcile_replicas<'a>(
    world: &World,
    cluster: &RayCluster,
    group: &'a WorkerGroup,
) -> Vec<PodOperation<'a>> {
    let id = cluster.id_of(group);
    let replicas = world.pods.pod_groups(Some(&id)).map(|(_, pods)| pods).collect_vec();
    if let Some(incomplete) = replicas.iter().find(|pods| pods.len() < group.hosts as usize) {
        return delete(incomplete.iter().copied());
    }
    let is_unhealthy = |pods: &Vec<&Arc<Pod>>| pods.iter().any(|pod| pod.has_ended());
    let (unhealthy, healthy): (Vec<_>, Vec<_>) = replicas.into_iter().partition(is_unhealthy);
    let mut operations = delete(unhealthy.into_iter().flatten());

    let is_named =
        |pods: &&Vec<&Arc<Pod>>| pods.iter().any(|pod| group.workers_to_delete.contains(&pod.name));
    let named = delete(healthy.iter().filter(is_named).flatten().copied());
    if !named.is_empty() {
        operations.extend(named);
        return operations;
    }
    let desired = group.desired_replicas() as usize;
    let missing =
        free_indices(healthy.iter().flatten().copied()).take(desired.saturating_sub(healthy.len()));
    operations.extend(missing.map(|index| PodOperation::CreateReplica(group, index)));
    if cluster.autoscaling.is_none() {
        operations.extend(delete(
            healthy.iter().take(healthy.len().saturating_sub(desired)).flatten().copied(),
        ));
    }
    operations
}

fn delete<'a, 'p>(pods: impl IntoIterator<Item = &'p Arc<Pod>>) -> Vec<PodOperation<'a>> {
    pods.into_iter()
        .filter(|pod| !pod.terminating)
        .map(|pod| PodOperation::Delete(pod.name.clone()))
        .collect()
}

fn free_indices<'p>(pods: impl Iterator<Item = &'p Arc<Pod>>) -> impl Iterator<Item = u32> {
    let taken: BTreeSet<u32> = pods.filter_map(|pod| pod.worker()?.replica_index).collect();
    (0..).filter(move |index| !taken.contains(index))
}
