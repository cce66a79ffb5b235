//! The state of a cluster, as the sum of all the changes that have been observed.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Author, Change, GroupId, Nodes, Objects, Platform, Pod, PodGroup, Pods, Role, ScalingGroup, Vm,
};
use crate::{
    fleet::{ClusterFaults, Fault, FaultKind, Node},
    ray::{Offer, RayNode, RayNodeState, RayState},
    units::Name,
};

/// Only [`World::apply`] changes a world. Each part answers its own queries, and the methods here
/// answer those that need several parts.
#[derive(Debug, Default)]
pub struct World {
    pub nodes: Nodes,
    pub pods: Pods,
    pub ray: RayState,
    pub objects: Objects,
    pub cluster_faults: ClusterFaults,
    /// Only a cluster of Ray's launcher has these.
    pub vms: BTreeMap<Name, Arc<Vm>>,
}

impl World {
    pub fn apply(&mut self, change: &Change) {
        let Self { nodes, pods, ray, objects, cluster_faults, vms } = self;
        match change {
            Change::Pool(pool) => {
                nodes.pools.insert(pool.name.clone(), pool.clone());
            }
            Change::Node(node) => nodes.replace(&node.name, Some(node)),
            Change::NodeGone(name) => nodes.replace(name, None),
            Change::ClusterFaults(faults) => cluster_faults.clone_from(faults),
            Change::Pod(pod) => pods.replace(&pod.name, Some(pod)),
            Change::PodGone(name) => {
                pods.replace(name, None);
                pods.devices.remove(name);
            }
            Change::Devices { pod, ids } => {
                pods.devices.insert(pod.clone(), ids.clone());
            }
            Change::Object(object) => objects.insert(object),
            Change::ObjectGone(kind, name) => objects.remove(kind, name),
            Change::Vm(vm) => {
                vms.insert(vm.name.clone(), vm.clone());
            }
            Change::VmGone(name) => {
                vms.remove(name);
            }
            Change::RayCluster(cluster, _) => {
                ray.clusters.insert(cluster.name.clone(), cluster.clone());
            }
            Change::RayClusterGone(name) => ray.remove_cluster(name),
            Change::RayClusterStatus { cluster, counts } => {
                ray.statuses.insert(cluster.clone(), *counts);
            }
            Change::QuotaRefusal { cluster, message: Some(message) } => {
                ray.quota_refusals.insert(cluster.clone(), message.clone());
            }
            Change::QuotaRefusal { cluster, message: None } => {
                ray.quota_refusals.remove(cluster);
            }
            Change::RayNode(node) => {
                ray.nodes.insert(node.pod.clone(), node.clone());
            }
            Change::RayAllocation(allocation) => ray.set_allocation(allocation),
            Change::RequestedResources { cluster, bundles } => {
                ray.resource_requests.insert(cluster.clone(), bundles.clone());
            }
            Change::Dashboard { cluster, change } => {
                ray.dashboards.entry(cluster.clone()).or_default().apply(change)
            }
            Change::AutoscalerRound(_) | Change::DashboardCall { .. } => {}
        }
    }

    /// Returns whether a change says anything that is not known already.
    pub fn is_news(&self, change: &Change) -> bool {
        let Self { nodes, pods, ray, objects, cluster_faults, vms } = self;
        match change {
            Change::Pool(pool) => nodes.pool(&pool.name) != Some(pool),
            Change::Node(node) => nodes.get(&node.name) != Some(node),
            Change::NodeGone(name) => nodes.get(name).is_some(),
            Change::ClusterFaults(faults) => cluster_faults != faults,
            Change::Pod(pod) => pods.get(&pod.name) != Some(pod),
            Change::PodGone(name) => pods.get(name).is_some(),
            Change::Devices { pod, ids } => pods.get(pod).is_some() && pods.devices(pod) != ids,
            Change::Object(object) => objects.get(&object.kind, &object.name) != Some(object),
            Change::ObjectGone(kind, name) => objects.get(kind, name).is_some(),
            Change::Vm(vm) => vms.get(&vm.name) != Some(vm),
            Change::VmGone(name) => vms.contains_key(name),
            Change::RayCluster(cluster, _) => ray.cluster(&cluster.name) != Some(cluster),
            Change::RayClusterGone(name) => ray.cluster(name).is_some(),
            Change::RayClusterStatus { cluster, counts } => ray.status(cluster) != Some(*counts),
            Change::QuotaRefusal { cluster, message } => {
                ray.quota_refusal(cluster) != message.as_ref()
            }
            Change::RayNode(node) => ray.node(&node.pod) != Some(node),
            Change::RayAllocation(allocation) => {
                ray.allocations.get(&allocation.name) != Some(allocation)
            }
            Change::RequestedResources { cluster, bundles } => {
                ray.requested_resources(cluster) != bundles
            }
            Change::AutoscalerRound(_)
            | Change::Dashboard { .. }
            | Change::DashboardCall { .. } => true,
        }
    }

    /// Returns the changes that would bring an empty world to this state.
    pub fn snapshot(&self) -> impl Iterator<Item = Change> {
        let Self { nodes, pods, ray, objects, cluster_faults, vms } = self;
        itertools::chain!(
            vms.values().cloned().map(Change::Vm),
            nodes.pools().cloned().map(Change::Pool),
            nodes.iter().cloned().map(Change::Node),
            (!cluster_faults.is_empty()).then(|| Change::ClusterFaults(cluster_faults.clone())),
            ray.clusters().map(|cluster| Change::RayCluster(cluster.clone(), Author::Step)),
            ray.statuses
                .clone()
                .into_iter()
                .map(|(cluster, counts)| Change::RayClusterStatus { cluster, counts }),
            ray.quota_refusals
                .clone()
                .into_iter()
                .map(|(cluster, message)| Change::QuotaRefusal { cluster, message: Some(message) }),
            pods.iter().cloned().map(Change::Pod),
            pods.devices
                .iter()
                .map(|(pod, ids)| Change::Devices { pod: pod.clone(), ids: ids.clone() }),
            ray.nodes.values().cloned().map(Change::RayNode),
            ray.allocations.values().cloned().map(Change::RayAllocation),
            ray.resource_requests
                .clone()
                .into_iter()
                .map(|(cluster, bundles)| Change::RequestedResources { cluster, bundles }),
            ray.dashboards.iter().flat_map(|(cluster, dashboard)| {
                let of_cluster = |change| Change::Dashboard { cluster: cluster.clone(), change };
                dashboard.snapshot().map(of_cluster)
            }),
            objects.iter().cloned().map(Change::Object),
        )
    }

    /// Returns the RayCluster that a change, which is yet to be applied, is part of.
    pub fn cluster_of<'a>(&'a self, change: &'a Change) -> Option<&'a Name> {
        match change {
            Change::Pod(pod) => pod.cluster(),
            Change::PodGone(pod) | Change::RayNode(RayNode { pod, .. }) => {
                self.pods.get(pod)?.cluster()
            }
            Change::RayCluster(cluster, _) => Some(&cluster.name),
            Change::RayAllocation(allocation) => Some(&allocation.cluster),
            Change::RayClusterGone(cluster)
            | Change::RayClusterStatus { cluster, .. }
            | Change::RequestedResources { cluster, .. }
            | Change::Dashboard { cluster, .. } => Some(cluster),
            _ => None,
        }
    }

    pub fn platform(&self) -> Platform {
        if self.vms.is_empty() { Platform::Kubernetes } else { Platform::Vms }
    }

    /// Returns whether the cloud has refused a launcher another VM or slice of this group.
    pub fn is_refused_machines(&self, id: &GroupId) -> bool {
        let pool = self.ray.cluster(&id.cluster).and_then(|cluster| cluster.pool_of(&id.group));
        pool.and_then(|pool| self.nodes.pool(&pool.spec.name))
            .is_some_and(|it| it.blocked.is_some())
    }

    /// Returns each fault that any node has, and then the cluster-wide ones.
    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.nodes.by_fault.keys().chain(&self.cluster_faults)
    }

    pub fn has_fault(&self, kind: FaultKind) -> bool {
        self.faults().any(|fault| fault.kind == kind)
    }

    /// Returns the node that a pod is bound to.
    pub fn node_of(&self, pod: &Pod) -> Option<&Arc<Node>> {
        self.nodes.get(pod.node.as_ref()?)
    }

    /// Returns the TPU slice of the node that a pod is bound to.
    pub fn slice_of(&self, pod: &Pod) -> Option<&Name> {
        self.node_of(pod)?.host.slice()
    }

    /// Returns each pod of a RayCluster that Ray can place work in, with all that it offers.
    pub fn ray_hosts<'a>(
        &'a self,
        cluster: &'a Name,
    ) -> impl Iterator<Item = (&'a Name, &'a Offer)> {
        let pods = self.pods.in_cluster(cluster).filter(|pod| pod.is_live());
        let nodes = pods.filter_map(|pod| self.ray.node(&pod.name));
        nodes.filter(|node| node.state == RayNodeState::Alive).map(|node| (&node.pod, &*node.offer))
    }

    /// Returns whether Ray runs in a cluster's head pod.
    pub fn has_a_ray_head(&self, cluster: &Name) -> bool {
        self.pods.ray_head(cluster).is_some_and(|head| self.ray.is_alive_on(&head.name))
    }

    /// Returns whether a pod is a worker that is Ready only while it has a Serve replica.
    pub fn probes_serve(&self, pod: &Pod) -> bool {
        let group = pod.worker().and_then(|worker| self.ray.group(&worker.group));
        group.is_some_and(|(_, group)| group.probes_serve)
    }

    pub fn scaling_groups(&self) -> impl Iterator<Item = ScalingGroup<'_>> {
        let clusters = self.ray.clusters();
        clusters.flat_map(|cluster| cluster.groups.iter().map(|group| cluster.scaling_group(group)))
    }

    pub fn scaling_group(&self, id: &GroupId) -> Option<ScalingGroup<'_>> {
        let (cluster, group) = self.ray.group(id)?;
        Some(cluster.scaling_group(group))
    }

    /// Returns a pod's pod group, if affinities keep that group to a node pool of its own.
    pub fn exclusive_pod_group(&self, pod: &Pod) -> Option<PodGroup> {
        let is_exclusive = match &pod.role {
            Role::Worker(worker) => self.scaling_group(&worker.group)?.spans_a_slice(),
            Role::JobPod(job_pod) => job_pod.exclusive,
            Role::Head { .. } | Role::Daemon | Role::Other | Role::Foreign => false,
        };
        if is_exclusive { pod.pod_group() } else { None }
    }
}
