//! The pods that have been observed, indexed by node, by scaling group and by pod group.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::{
    GroupId, Phase, Pod, PodGroup, PodGroupKind, Role,
    index::{IndexUpdate, NameIndex},
};
use crate::units::{Name, OrderedHashMap, Resources, SmallSet};

#[derive(Debug, Default)]
pub struct Pods {
    pods: OrderedHashMap<Name, Arc<Pod>>,
    /// The IDs of the devices that each pod holds.
    pub(super) devices: OrderedHashMap<Name, Vec<Name>>,
    by_node: HashMap<Name, PodsOnNode>,
    head_by_cluster: NameIndex<Name>,
    by_scaling_group: NameIndex<GroupId>,
    /// Each name comes after its pod's rank.
    by_pod_group: NameIndex<PodGroup, (Option<u32>, Name)>,
    counts: HashMap<GroupId, PodCounts>,
}

#[derive(Debug, Default)]
struct PodsOnNode {
    occupants: SmallSet<Name>,
    /// The sum of their requests.
    used: Resources,
    ended: SmallSet<Name>,
}

/// How many pods of a scaling group are in each state. A pod can be in several.
#[derive(Clone, Copy, Debug, Default)]
pub struct PodCounts {
    pub running: usize,
    pub ready: usize,
    pub running_and_ready: usize,
    pub terminating: usize,
}

impl PodCounts {
    fn update(&mut self, update: IndexUpdate, pod: &Pod) {
        let is_running = pod.phase == Phase::Running;
        for (count, applies) in [
            (&mut self.running, is_running),
            (&mut self.ready, pod.ready),
            (&mut self.running_and_ready, is_running && pod.ready),
            (&mut self.terminating, pod.terminating),
        ] {
            match update {
                IndexUpdate::Add => *count += usize::from(applies),
                IndexUpdate::Remove => *count -= usize::from(applies),
            }
        }
    }
}

impl Pods {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Pod>> {
        self.pods.values()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Pod>> {
        self.pods.get(name)
    }

    /// Returns the pods that use a node's resources. That includes terminating pods, but not
    /// finished ones.
    pub fn on_node(&self, node: &Name) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        let names = self.by_node.get(node).into_iter().flat_map(|on| on.occupants.iter());
        names.map(|name| &self.pods[name])
    }

    /// Returns every pod that is bound to a node, even if it has finished.
    pub fn bound_to(&self, node: &Name) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        let ended = self.by_node.get(node).into_iter().flat_map(|on| on.ended.iter());
        self.on_node(node).chain(ended.map(|name| &self.pods[name]))
    }

    /// Returns the sum of the requests of the pods on a node.
    pub fn requests_on(&self, node: &str) -> &Resources {
        self.by_node.get(node).map_or(Resources::NONE, |on| &on.used)
    }

    /// Returns whether this new state of a pod is the first to have a node.
    pub fn is_newly_bound(&self, pod: &Pod) -> bool {
        pod.node.is_some() && self.get(&pod.name).is_none_or(|old| old.node.is_none())
    }

    /// Returns the IDs of the devices that a pod holds.
    pub fn devices(&self, pod: &str) -> &[Name] {
        self.devices.get(pod).map_or(&[], Vec::as_slice)
    }

    /// Returns the workers of a scaling group, in any phase.
    pub fn in_group(&self, group: &GroupId) -> impl ExactSizeIterator<Item = &Arc<Pod>> + use<'_> {
        self.by_scaling_group.get(group).map(|name| &self.pods[name])
    }

    /// Returns the head and the workers of a RayCluster, in order of name.
    pub fn in_cluster<'a>(&'a self, cluster: &'a Name) -> impl Iterator<Item = &'a Arc<Pod>> {
        let first = GroupId { cluster: cluster.clone(), group: Name::default() };
        let groups = self.by_scaling_group.keys_from(first).take_while(|it| it.cluster == *cluster);
        let workers = groups.map(|group| self.by_scaling_group.get(group)).kmerge();
        self.head_by_cluster.get(cluster).merge(workers).map(|name| &self.pods[name])
    }

    pub fn counts(&self, group: &GroupId) -> PodCounts {
        self.counts.get(group).copied().unwrap_or_default()
    }

    /// Returns the pods of one replica or one Job, in any phase and in order of rank.
    pub fn in_pod_group(
        &self,
        pod_group: &PodGroup,
    ) -> impl ExactSizeIterator<Item = &Arc<Pod>> + use<'_> {
        self.by_pod_group.get(pod_group).map(|(_, name)| &self.pods[name])
    }

    /// Returns the pods that have this index in a pod group. There may be several, for example
    /// while one replaces another.
    pub fn with_rank(
        &self,
        pod_group: &PodGroup,
        rank: u32,
    ) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        let from_rank = self.by_pod_group.names(pod_group).iter_from((Some(rank), Name::default()));
        from_rank.take_while(move |(own, _)| *own == Some(rank)).map(|(_, name)| &self.pods[name])
    }

    /// Returns each replica of a scaling group with its pods, or each other pod group if `group` is
    /// `None`.
    pub fn pod_groups(
        &self,
        group: Option<&GroupId>,
    ) -> impl Iterator<Item = (&PodGroup, Vec<&Arc<Pod>>)> {
        self.by_pod_group
            .keys_from(PodGroup {
                group: group.cloned(),
                name: Name::default(),
                kind: PodGroupKind::default(),
            })
            .take_while(move |pod_group| pod_group.group.as_ref() == group)
            .map(|pod_group| (pod_group, self.in_pod_group(pod_group).collect()))
    }

    /// Returns the head pod of a RayCluster. If there are several, it returns the first by name.
    pub fn ray_head(&self, cluster: &Name) -> Option<&Arc<Pod>> {
        self.head_by_cluster.get(cluster).next().map(|name| &self.pods[name])
    }

    /// Adds or updates a pod, or removes it if `new` is `None`.
    pub(super) fn replace(&mut self, name: &Name, new: Option<&Arc<Pod>>) {
        let old = match new {
            Some(pod) => self.pods.insert(name.clone(), pod.clone()),
            None => self.pods.remove(name),
        };
        let keeps_its_role = old.as_ref().zip(new).is_some_and(|(old, new)| old.role == new.role);
        let keeps_its_resources = old.as_ref().zip(new).is_some_and(|(old, new)| {
            (&old.node, old.has_ended()) == (&new.node, new.has_ended())
                && old.requirements == new.requirements
        });
        for (pod, update) in [(old.as_ref(), IndexUpdate::Remove), (new, IndexUpdate::Add)] {
            let Some(pod) = pod else { continue };
            if !keeps_its_role {
                self.index_role(pod, update);
            }
            if !keeps_its_resources {
                self.index_node(pod, update);
            }
            if let Some(worker) = pod.worker() {
                self.counts.entry(worker.group.clone()).or_default().update(update, pod);
            }
        }
    }

    fn index_role(&mut self, pod: &Pod, update: IndexUpdate) {
        match &pod.role {
            Role::Head { cluster } => self.head_by_cluster.update(update, cluster, &pod.name),
            Role::Worker(worker) => self.by_scaling_group.update(update, &worker.group, &pod.name),
            Role::JobPod(_) | Role::Daemon | Role::Other | Role::Foreign => {}
        }
        if let Some(pod_group) = pod.pod_group() {
            self.by_pod_group.update(update, &pod_group, &(pod.rank(), pod.name.clone()));
        }
    }

    fn index_node(&mut self, pod: &Pod, update: IndexUpdate) {
        let Some(node) = &pod.node else { return };
        let on_node = self.by_node.entry(node.clone()).or_default();
        if pod.has_ended() {
            return update.apply(&mut on_node.ended, &pod.name);
        }
        update.apply(&mut on_node.occupants, &pod.name);
        match update {
            IndexUpdate::Add => on_node.used += &pod.requirements.requests,
            IndexUpdate::Remove if on_node.occupants.is_empty() => {
                on_node.used = Resources::default()
            }
            IndexUpdate::Remove => on_node.used -= &pod.requirements.requests,
        }
    }
}
