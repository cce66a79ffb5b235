//! The pods that have been observed, indexed by node, by scaling group and by pod group.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    GroupId, Phase, Pod, PodGroup, Role,
    index::{Index, Tally},
};
use crate::units::{Name, OrderedHashMap, Resources};

#[derive(Debug, Default)]
pub struct Pods {
    pods: OrderedHashMap<Name, Arc<Pod>>,
    /// The IDs of the devices that each pod holds.
    pub(super) devices: OrderedHashMap<Name, Vec<Name>>,
    /// The sum of the requests on each node.
    used: HashMap<Name, Resources>,
    node_pods: Index<Name>,
    heads: Index<Name>,
    group_pods: Index<GroupId>,
    pod_group_pods: Index<PodGroup>,
    ranked_pods: Index<(PodGroup, u32)>,
    /// Workers are counted by group, by whether they are Running, and by whether they are Ready.
    worker_pods: Tally<(GroupId, bool, bool)>,
}

impl Pods {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Pod>> {
        self.pods.values()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Pod>> {
        self.pods.get(name)
    }

    pub fn on_node(&self, node: &Name) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.node_pods.get(node).map(|name| &self.pods[name])
    }

    /// The requests of the pods on a node.
    pub fn requests_on(&self, node: &str) -> &Resources {
        self.used.get(node).unwrap_or(Resources::NONE)
    }

    /// Returns whether this new state of a pod is the first to have a node.
    pub fn is_newly_bound(&self, pod: &Pod) -> bool {
        pod.node.is_some() && self.get(&pod.name).is_none_or(|old| old.node.is_none())
    }

    pub fn devices(&self, pod: &str) -> &[Name] {
        self.devices.get(pod).map_or(&[], Vec::as_slice)
    }

    pub fn in_group(&self, group: &GroupId) -> impl ExactSizeIterator<Item = &Arc<Pod>> + use<'_> {
        self.group_pods.get(group).map(|name| &self.pods[name])
    }

    pub fn count_ready(&self, group: &GroupId) -> usize {
        self.worker_pods.sum(|(id, _, is_ready)| id == group && *is_ready)
    }

    /// How many of a group's pods are Running, and Ready or else not.
    pub fn count_running(&self, group: &GroupId, are_ready: bool) -> usize {
        self.worker_pods.get(&(group.clone(), true, are_ready))
    }

    pub fn in_pod_group(
        &self,
        pod_group: &PodGroup,
    ) -> impl ExactSizeIterator<Item = &Arc<Pod>> + use<'_> {
        self.pod_group_pods.get(pod_group).map(|name| &self.pods[name])
    }

    pub fn with_rank(
        &self,
        pod_group: &PodGroup,
        rank: u32,
    ) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.ranked_pods.get(&(pod_group.clone(), rank)).map(|name| &self.pods[name])
    }

    /// Each replica of a group, or with none each Job, by name and with its pods.
    pub fn pod_groups(
        &self,
        group: Option<&GroupId>,
    ) -> impl Iterator<Item = (&Name, Vec<&Arc<Pod>>)> {
        self.pod_group_pods
            .keys_from(PodGroup { group: group.cloned(), name: Name::default() })
            .take_while(move |pod_group| pod_group.group.as_ref() == group)
            .map(|pod_group| (&pod_group.name, self.in_pod_group(pod_group).collect()))
    }

    pub fn ray_head(&self, cluster: &Name) -> Option<&Arc<Pod>> {
        self.heads.get(cluster).next().map(|name| &self.pods[name])
    }

    pub(super) fn replace(&mut self, name: &Name, new: Option<&Arc<Pod>>) {
        let old = match new {
            Some(pod) => self.pods.insert(name.clone(), pod.clone()),
            None => self.pods.remove(name),
        };
        let keeps_its_role = old.as_ref().zip(new).is_some_and(|(old, new)| old.role == new.role);
        let keeps_its_room = old.as_ref().zip(new).is_some_and(|(old, new)| {
            old.occupied_node() == new.occupied_node() && old.requirements == new.requirements
        });
        for (pod, present) in [(old.as_ref(), false), (new, true)] {
            let Some(pod) = pod else { continue };
            if !keeps_its_role {
                self.index_role(pod, present);
            }
            if !keeps_its_room {
                self.index_node(pod, present);
            }
            if let Some(worker) = pod.worker() {
                let kind = (worker.group.clone(), pod.phase == Phase::Running, pod.ready);
                self.worker_pods.count(kind, present);
            }
        }
    }

    fn index_role(&mut self, pod: &Pod, present: bool) {
        match &pod.role {
            Role::Head { cluster } => self.heads.set(cluster, &pod.name, present),
            Role::Worker(worker) => self.group_pods.set(&worker.group, &pod.name, present),
            _ => {}
        }
        if let Some(pod_group) = pod.pod_group() {
            self.pod_group_pods.set(&pod_group, &pod.name, present);
            if let Some(rank) = pod.rank() {
                self.ranked_pods.set(&(pod_group, rank), &pod.name, present);
            }
        }
    }

    fn index_node(&mut self, pod: &Pod, present: bool) {
        if let Some(node) = pod.occupied_node() {
            self.node_pods.set(node, &pod.name, present);
            let used = self.used.entry(node.clone()).or_default();
            if present {
                *used += &pod.requirements.requests
            } else {
                *used -= &pod.requirements.requests
            }
        }
    }
}
