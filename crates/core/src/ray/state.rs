//! What has been observed of Ray: its clusters, its nodes, and the work that is placed on them.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    AllocationState, Bundles, RayAllocation, RayCluster, RayNode, RayNodeState, WorkerCounts,
    WorkerGroup,
};
use crate::{
    observation::{
        GroupId,
        index::{Counter, IndexUpdate, NameIndex},
    },
    units::{Name, OrderedHashMap},
};

#[derive(Debug, Default)]
pub struct RayState {
    pub(crate) clusters: BTreeMap<Name, Arc<RayCluster>>,
    pub(crate) statuses: BTreeMap<Name, WorkerCounts>,
    pub(crate) quota_refusals: BTreeMap<Name, Name>,
    /// Each Ray node, by the name of its pod.
    pub(crate) nodes: OrderedHashMap<Name, RayNode>,
    /// What `request_resources` last asked of each cluster.
    pub(crate) resource_requests: BTreeMap<Name, Bundles>,
    allocations: OrderedHashMap<Name, RayAllocation>,
    /// Dead allocations are not counted.
    allocation_counts: Counter<AllocationKey>,
    allocations_by_pod: NameIndex<Name>,
    pending_by_cluster: NameIndex<Name>,
}

/// The properties by which allocations are counted.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct AllocationKey {
    cluster: Name,
    is_actor: bool,
    is_placed: bool,
}

impl RayState {
    pub fn clusters(&self) -> impl Iterator<Item = &Arc<RayCluster>> {
        self.clusters.values()
    }

    pub fn cluster(&self, name: &str) -> Option<&Arc<RayCluster>> {
        self.clusters.get(name)
    }

    /// Returns a worker group, with the cluster that it is in.
    pub fn group(&self, id: &GroupId) -> Option<(&RayCluster, &WorkerGroup)> {
        let cluster = self.cluster(&id.cluster)?;
        Some((cluster, cluster.group(&id.group)?))
    }

    /// Returns the counts that KubeRay last wrote to a cluster's status.
    pub fn status(&self, cluster: &str) -> Option<WorkerCounts> {
        self.statuses.get(cluster).copied()
    }

    /// Returns the API server's message, while a ResourceQuota refuses a cluster's pods.
    pub fn quota_refusal(&self, cluster: &str) -> Option<&Name> {
        self.quota_refusals.get(cluster)
    }

    /// Returns the last Ray node that was seen in a pod. It may have stopped, and the pod may be
    /// gone.
    pub fn node(&self, pod: &str) -> Option<&RayNode> {
        self.nodes.get(pod)
    }

    /// Returns whether a pod has a Ray node that is alive.
    pub fn is_alive_on(&self, pod: &str) -> bool {
        self.node(pod).is_some_and(|node| node.state == RayNodeState::Alive)
    }

    /// Returns every actor and bundle, including the dead ones.
    pub fn allocations(&self) -> impl Iterator<Item = &RayAllocation> {
        self.allocations.values()
    }

    pub fn allocation(&self, name: &str) -> Option<&RayAllocation> {
        self.allocations.get(name)
    }

    /// Returns the actors and bundles that are placed on a pod.
    pub fn allocations_on(
        &self,
        pod: &Name,
    ) -> impl ExactSizeIterator<Item = &RayAllocation> + use<'_> {
        self.allocations_by_pod.get(pod).map(|name| &self.allocations[name])
    }

    /// Returns the actors and bundles that wait for a node of a cluster.
    pub fn pending_allocations(
        &self,
        cluster: &Name,
    ) -> impl ExactSizeIterator<Item = &RayAllocation> + use<'_> {
        self.pending_by_cluster.get(cluster).map(|name| &self.allocations[name])
    }

    /// Counts the actors or the bundles that are placed or are pending, in one cluster or in all of
    /// them.
    pub fn count_allocations(
        &self,
        cluster: Option<&Name>,
        are_actors: bool,
        are_placed: bool,
    ) -> usize {
        self.allocation_counts.sum(|key| {
            cluster.is_none_or(|name| *name == key.cluster)
                && key.is_actor == are_actors
                && key.is_placed == are_placed
        })
    }

    /// Returns the bundles of the last call to `request_resources` on a cluster.
    pub fn requested_resources(&self, cluster: &str) -> &Bundles {
        self.resource_requests.get(cluster).unwrap_or(const { &Vec::new() })
    }

    pub(crate) fn remove_cluster(&mut self, name: &Name) {
        self.clusters.remove(name);
        self.statuses.remove(name);
        self.quota_refusals.remove(name);
        self.resource_requests.remove(name);
    }

    pub(crate) fn set_allocation(&mut self, allocation: &RayAllocation) {
        if let Some(old) = self.allocations.insert(allocation.name.clone(), allocation.clone()) {
            self.index_allocation(&old, IndexUpdate::Remove);
        }
        self.index_allocation(allocation, IndexUpdate::Add);
    }

    fn index_allocation(&mut self, allocation: &RayAllocation, update: IndexUpdate) {
        match &allocation.state {
            AllocationState::Pending => {
                self.pending_by_cluster.update(update, &allocation.cluster, &allocation.name)
            }
            AllocationState::Alive(pod) => {
                self.allocations_by_pod.update(update, pod, &allocation.name)
            }
            AllocationState::Dead => return,
        }
        let key = AllocationKey {
            cluster: allocation.cluster.clone(),
            is_actor: allocation.is_actor(),
            is_placed: allocation.state != AllocationState::Pending,
        };
        self.allocation_counts.update(update, key);
    }
}
