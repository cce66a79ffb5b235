use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Actor, ActorState, Change, Pod, RayNode, RayNodeState, Role, Worker, WorkerCounts};
use crate::{
    fleet::Node,
    manifest::{Group, GroupId, RayCluster},
    units::{Name, Resources},
};

/// Everything observed so far, indexed. It decides nothing.
#[derive(Debug, Default)]
pub struct World {
    nodes: BTreeMap<Name, Arc<Node>>,
    clusters: BTreeMap<Name, Arc<RayCluster>>,
    statuses: BTreeMap<Name, WorkerCounts>,
    pods: BTreeMap<Name, Arc<Pod>>,
    devices: BTreeMap<Name, Vec<Name>>,
    ray_nodes: BTreeMap<Name, RayNode>,
    actors: BTreeMap<Name, Actor>,

    used: BTreeMap<Name, Resources>,
    slice_nodes: Index<Name>,
    heads: Index<Name>,
    group_pods: Index<GroupId>,
    replica_pods: Index<(GroupId, Name)>,
    node_pods: Index<Name>,
    pod_actors: Index<Name>,
    pending_actors: Index<Name>,
}

#[derive(Debug)]
struct Index<K>(BTreeMap<K, BTreeSet<Name>>);

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord + Clone> Index<K> {
    fn set(&mut self, key: &K, name: &Name, present: bool) {
        if present {
            self.0.entry(key.clone()).or_default().insert(name.clone());
        } else if self.0.get_mut(key).is_some_and(|names| names.remove(name) && names.is_empty()) {
            self.0.remove(key);
        }
    }

    fn get(&self, key: &K) -> impl ExactSizeIterator<Item = &Name> + use<'_, K> {
        self.0.get(key).map(BTreeSet::iter).unwrap_or_default()
    }
}

impl World {
    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Node(node) => self.replace_node(&node.name, Some(node)),
            Change::NodeGone(name) => self.replace_node(name, None),
            Change::Cluster(cluster, _) => {
                _ = self.clusters.insert(cluster.name.clone(), cluster.clone())
            }
            Change::Status { cluster, counts } => {
                _ = self.statuses.insert(cluster.clone(), *counts)
            }
            Change::Pod(pod) => self.replace_pod(&pod.name, Some(pod)),
            Change::PodGone(name) => {
                self.replace_pod(name, None);
                self.devices.remove(name);
            }
            Change::Devices { pod, ids } => _ = self.devices.insert(pod.clone(), ids.clone()),
            Change::RayNode(node) => _ = self.ray_nodes.insert(node.pod.clone(), node.clone()),
            Change::Actor(actor) => {
                if let Some(old) = self.actors.insert(actor.name.clone(), actor.clone()) {
                    self.index_actor(&old, false);
                }
                self.index_actor(actor, true);
            }
            Change::Round(_) => {}
        }
    }

    /// Whether a change says anything that is not known already.
    pub fn is_news(&self, change: &Change) -> bool {
        match change {
            Change::Node(node) => self.nodes.get(&node.name) != Some(node),
            Change::NodeGone(name) => self.nodes.contains_key(name),
            Change::Cluster(cluster, _) => self.clusters.get(&cluster.name) != Some(cluster),
            Change::Status { cluster, counts } => self.statuses.get(cluster) != Some(counts),
            Change::Pod(pod) => self.pods.get(&pod.name) != Some(pod),
            Change::PodGone(name) => self.pods.contains_key(name),
            Change::Devices { pod, ids } => self.pods.contains_key(pod) && self.devices(pod) != ids,
            Change::RayNode(node) => self.ray_nodes.get(&node.pod) != Some(node),
            Change::Actor(actor) => self.actors.get(&actor.name) != Some(actor),
            Change::Round(_) => true,
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.nodes.values()
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.nodes.get(name)
    }

    pub fn slices(&self) -> impl Iterator<Item = &Name> {
        self.slice_nodes.0.keys()
    }

    pub fn nodes_of_slice(&self, slice: &Name) -> impl Iterator<Item = &Arc<Node>> + use<'_> {
        self.slice_nodes.get(slice).map(|name| &self.nodes[name])
    }

    /// The slice that a pod is bound to.
    pub fn slice_of(&self, pod: &Pod) -> Option<&Name> {
        self.node(pod.node.as_ref()?)?.host.slice.as_ref()
    }

    /// The requests of the pods on a node.
    pub fn used(&self, node: &str) -> &Resources {
        self.used.get(node).unwrap_or(Resources::NONE)
    }

    pub fn clusters(&self) -> impl Iterator<Item = &Arc<RayCluster>> {
        self.clusters.values()
    }

    pub fn cluster(&self, name: &str) -> Option<&Arc<RayCluster>> {
        self.clusters.get(name)
    }

    pub fn group(&self, id: &GroupId) -> Option<(&RayCluster, &Group)> {
        let cluster = self.cluster(&id.cluster)?;
        Some((cluster, cluster.group(&id.group)?))
    }

    pub fn status(&self, cluster: &str) -> Option<WorkerCounts> {
        self.statuses.get(cluster).copied()
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values()
    }

    pub fn pod(&self, name: &str) -> Option<&Arc<Pod>> {
        self.pods.get(name)
    }

    pub fn head(&self, cluster: &Name) -> Option<&Arc<Pod>> {
        self.heads.get(cluster).next().map(|name| &self.pods[name])
    }

    pub fn pods_in(&self, group: &GroupId) -> impl ExactSizeIterator<Item = &Arc<Pod>> + use<'_> {
        self.group_pods.get(group).map(|name| &self.pods[name])
    }

    pub fn pods_on(&self, node: &Name) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.node_pods.get(node).map(|name| &self.pods[name])
    }

    /// The pods of a worker's replica, itself included.
    pub fn replica_of(
        &self,
        worker: &Worker,
    ) -> impl ExactSizeIterator<Item = &Arc<Pod>> + use<'_> {
        self.replica_pods
            .get(&(worker.group.clone(), worker.replica.clone()))
            .map(|name| &self.pods[name])
    }

    /// Each replica of a group, by name, with its pods.
    pub fn replicas_in(&self, group: &GroupId) -> impl Iterator<Item = (&Name, Vec<&Arc<Pod>>)> {
        let from_first = self.replica_pods.0.range((group.clone(), Name::default())..);
        from_first.take_while(move |((owner, _), _)| owner == group).map(|((_, replica), names)| {
            (replica, names.iter().map(|name| &self.pods[name]).collect())
        })
    }

    pub fn devices(&self, pod: &str) -> &[Name] {
        self.devices.get(pod).map_or(&[], Vec::as_slice)
    }

    pub fn ray_node(&self, pod: &str) -> Option<&RayNode> {
        self.ray_nodes.get(pod)
    }

    pub fn runs_ray(&self, pod: &str) -> bool {
        self.ray_node(pod).is_some_and(|node| node.state == RayNodeState::Alive)
    }

    pub fn actors(&self) -> impl Iterator<Item = &Actor> {
        self.actors.values()
    }

    pub fn actor(&self, name: &str) -> Option<&Actor> {
        self.actors.get(name)
    }

    pub fn actors_on(&self, pod: &Name) -> impl ExactSizeIterator<Item = &Actor> + use<'_> {
        self.pod_actors.get(pod).map(|name| &self.actors[name])
    }

    pub fn pending_actors(
        &self,
        cluster: &Name,
    ) -> impl ExactSizeIterator<Item = &Actor> + use<'_> {
        self.pending_actors.get(cluster).map(|name| &self.actors[name])
    }

    fn replace_node(&mut self, name: &Name, new: Option<&Arc<Node>>) {
        let old = self.nodes.remove(name);
        for (node, present) in [(old.as_ref(), false), (new, true)] {
            if let Some(slice) = node.and_then(|node| node.host.slice.as_ref()) {
                self.slice_nodes.set(slice, name, present);
            }
        }
        self.nodes.extend(new.map(|node| (name.clone(), node.clone())));
    }

    fn replace_pod(&mut self, name: &Name, new: Option<&Arc<Pod>>) {
        let old = match new {
            Some(pod) => self.pods.insert(name.clone(), pod.clone()),
            None => self.pods.remove(name),
        };
        for (pod, present) in [(old.as_ref(), false), (new, true)] {
            if let Some(pod) = pod {
                self.index_pod(pod, present);
            }
        }
    }

    fn index_pod(&mut self, pod: &Pod, present: bool) {
        match &pod.role {
            Role::Head { cluster } => self.heads.set(cluster, &pod.name, present),
            Role::Worker(Worker { group, replica, .. }) => {
                self.group_pods.set(group, &pod.name, present);
                self.replica_pods.set(&(group.clone(), replica.clone()), &pod.name, present);
            }
            Role::Other | Role::Foreign => {}
        }
        if let Some(node) = pod.occupies() {
            self.node_pods.set(node, &pod.name, present);
            let used = self.used.entry(node.clone()).or_default();
            if present { *used += &pod.needs.requests } else { *used -= &pod.needs.requests }
        }
    }

    fn index_actor(&mut self, actor: &Actor, present: bool) {
        match &actor.state {
            ActorState::Pending => self.pending_actors.set(&actor.cluster, &actor.name, present),
            ActorState::Alive(pod) => self.pod_actors.set(pod, &actor.name, present),
            ActorState::Dead => {}
        }
    }
}
