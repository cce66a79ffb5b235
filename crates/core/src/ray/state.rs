//! What has been observed of Ray: its clusters, its nodes, and the work that is placed on them.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    AllocationState, Bundles, RayAllocation, RayCluster, RayNode, RayNodeState, WorkerCounts,
    WorkerGroup,
};
use crate::{
    observation::{
        GroupId,
        index::{Index, Tally},
    },
    units::{Name, OrderedHashMap},
};

#[derive(Debug, Default)]
pub struct RayState {
    pub(crate) clusters: BTreeMap<Name, Arc<RayCluster>>,
    pub(crate) statuses: BTreeMap<Name, WorkerCounts>,
    /// Each Ray node, by the name of its pod.
    pub(crate) nodes: OrderedHashMap<Name, RayNode>,
    /// What `request_resources` last asked of each cluster.
    pub(crate) resource_requests: BTreeMap<Name, Bundles>,
    allocations: OrderedHashMap<Name, RayAllocation>,
    /// These are counted by cluster, by whether they are actors, and by whether they have a host.
    live_allocations: Tally<(Name, bool, bool)>,
    pod_allocations: Index<Name>,
    pending_allocations: Index<Name>,
}

impl RayState {
    pub fn clusters(&self) -> impl Iterator<Item = &Arc<RayCluster>> {
        self.clusters.values()
    }

    pub fn cluster(&self, name: &str) -> Option<&Arc<RayCluster>> {
        self.clusters.get(name)
    }

    pub fn group(&self, id: &GroupId) -> Option<(&RayCluster, &WorkerGroup)> {
        let cluster = self.cluster(&id.cluster)?;
        Some((cluster, cluster.group(&id.group)?))
    }

    pub fn status(&self, cluster: &str) -> Option<WorkerCounts> {
        self.statuses.get(cluster).copied()
    }

    pub fn node(&self, pod: &str) -> Option<&RayNode> {
        self.nodes.get(pod)
    }

    pub fn is_alive_on(&self, pod: &str) -> bool {
        self.node(pod).is_some_and(|node| node.state == RayNodeState::Alive)
    }

    pub fn allocations(&self) -> impl Iterator<Item = &RayAllocation> {
        self.allocations.values()
    }

    pub fn allocation(&self, name: &str) -> Option<&RayAllocation> {
        self.allocations.get(name)
    }

    pub fn allocations_on(
        &self,
        pod: &Name,
    ) -> impl ExactSizeIterator<Item = &RayAllocation> + use<'_> {
        self.pod_allocations.get(pod).map(|name| &self.allocations[name])
    }

    pub fn pending_allocations(
        &self,
        cluster: &Name,
    ) -> impl ExactSizeIterator<Item = &RayAllocation> + use<'_> {
        self.pending_allocations.get(cluster).map(|name| &self.allocations[name])
    }

    /// How many actors, or else bundles, have a host, or else wait for one.
    pub fn count_allocations(
        &self,
        cluster: Option<&Name>,
        are_actors: bool,
        are_placed: bool,
    ) -> usize {
        self.live_allocations.sum(|key| {
            cluster.is_none_or(|name| *name == key.0) && (key.1, key.2) == (are_actors, are_placed)
        })
    }

    pub fn requested_resources(&self, cluster: &str) -> &Bundles {
        self.resource_requests.get(cluster).unwrap_or(const { &Vec::new() })
    }

    pub(crate) fn remove_cluster(&mut self, name: &Name) {
        self.clusters.remove(name);
        self.statuses.remove(name);
        self.resource_requests.remove(name);
    }

    pub(crate) fn set_allocation(&mut self, allocation: &RayAllocation) {
        if let Some(old) = self.allocations.insert(allocation.name.clone(), allocation.clone()) {
            self.index_allocation(&old, false);
        }
        self.index_allocation(allocation, true);
    }

    fn index_allocation(&mut self, allocation: &RayAllocation, present: bool) {
        match &allocation.state {
            AllocationState::Pending => {
                self.pending_allocations.set(&allocation.cluster, &allocation.name, present)
            }
            AllocationState::Alive(pod) => self.pod_allocations.set(pod, &allocation.name, present),
            AllocationState::Dead => return,
        }
        let is_placed = allocation.state != AllocationState::Pending;
        self.live_allocations
            .count((allocation.cluster.clone(), allocation.is_actor(), is_placed), present);
    }
}
