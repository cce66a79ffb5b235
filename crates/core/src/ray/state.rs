//! What has been observed of Ray: its clusters, its nodes, and the work that is placed on them.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    AllocationKind, AllocationState, Bundles, Dashboard, RayAllocation, RayCluster, RayNode,
    RayNodeState, Request, WorkerCounts, WorkerGroup,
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
    /// Only the fakes report these.
    pub(crate) dashboards: BTreeMap<Name, Dashboard>,
    pub(crate) allocations: OrderedHashMap<Name, Arc<RayAllocation>>,
    /// Dead allocations are not counted.
    allocation_counts: Counter<AllocationKey>,
    allocations_by_pod: NameIndex<Name>,
    pending_by_cluster: NameIndex<Name>,
}

/// The properties by which allocations are counted.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct AllocationKey {
    cluster: Name,
    kind: AllocationKind,
    progress: Progress,
}

/// How far an allocation that is not dead has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    Pending,
    Placed,
    Finished,
}

impl Progress {
    pub fn of(allocation: &RayAllocation) -> Option<Self> {
        match allocation.state {
            AllocationState::Pending => Some(Self::Pending),
            AllocationState::Alive(_) => Some(Self::Placed),
            AllocationState::Finished => Some(Self::Finished),
            AllocationState::Dead => None,
        }
    }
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

    /// Returns whether a pod's Ray node has joined, and is no longer alive.
    pub fn has_left(&self, pod: &str) -> bool {
        self.node(pod).is_some() && !self.is_alive_on(pod)
    }

    /// Returns whether any Ray node that was ever seen could have held a request.
    pub fn has_had_a_node_for(&self, request: &Request) -> bool {
        self.nodes.values().any(|node| request.fits(&node.offer))
    }

    /// Returns the jobs and the applications that a cluster's head knows of.
    pub fn dashboard(&self, cluster: &str) -> &Dashboard {
        const EMPTY: &Dashboard =
            &Dashboard { jobs: BTreeMap::new(), applications: BTreeMap::new() };
        self.dashboards.get(cluster).unwrap_or(EMPTY)
    }

    /// Returns every allocation, including those that have ended.
    pub fn allocations(&self) -> impl Iterator<Item = &RayAllocation> {
        self.allocations.values().map(|allocation| &**allocation)
    }

    pub fn allocation(&self, name: &str) -> Option<&RayAllocation> {
        self.allocations.get(name).map(|allocation| &**allocation)
    }

    /// Returns the allocations that are placed on a pod.
    pub fn allocations_on(
        &self,
        pod: &Name,
    ) -> impl ExactSizeIterator<Item = &RayAllocation> + use<'_> {
        self.allocations_by_pod.get(pod).map(|name| &*self.allocations[name])
    }

    /// Returns the allocations that wait for a node of a cluster. Those that wait for room in a
    /// placement group are left out.
    pub fn pending_allocations(
        &self,
        cluster: &Name,
    ) -> impl ExactSizeIterator<Item = &RayAllocation> + use<'_> {
        self.pending_by_cluster.get(cluster).map(|name| &*self.allocations[name])
    }

    /// Counts allocations in one cluster, or in all of them.
    pub fn count_allocations(
        &self,
        cluster: Option<&Name>,
        kind: AllocationKind,
        progress: Progress,
    ) -> usize {
        self.allocation_counts.sum(|key| {
            cluster.is_none_or(|name| *name == key.cluster)
                && key.kind == kind
                && key.progress == progress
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

    pub(crate) fn set_allocation(&mut self, allocation: &Arc<RayAllocation>) {
        if let Some(old) = self.allocations.insert(allocation.name.clone(), allocation.clone()) {
            self.index_allocation(&old, IndexUpdate::Remove);
        }
        self.index_allocation(allocation, IndexUpdate::Add);
    }

    fn index_allocation(&mut self, allocation: &RayAllocation, update: IndexUpdate) {
        let RayAllocation { name, cluster, kind, .. } = allocation;
        if allocation.is_demand() {
            self.pending_by_cluster.update(update, cluster, name);
        }
        if let Some(pod) = allocation.pod() {
            self.allocations_by_pod.update(update, pod, name);
        }
        if let Some(progress) = Progress::of(allocation) {
            let key = AllocationKey { cluster: cluster.clone(), kind: *kind, progress };
            self.allocation_counts.update(update, key);
        }
    }
}
