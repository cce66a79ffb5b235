//! Models the autoscaler's KubeRay provider, which turns numbers of hosts into patches of a
//! RayCluster.

use std::{borrow::Cow, collections::BTreeMap};

use chipless_core::{
    fleet::FaultKind,
    observation::World,
    ray::{RayCluster, WorkerGroup},
    units::Name,
};

use crate::model::{ActiveDefects, Defect, operator};

type HostsByGroup = BTreeMap<Name, usize>;

pub struct KubeRayProvider<'a> {
    pub patches: Vec<RayCluster>,
    world: &'a World,
    cluster: Cow<'a, RayCluster>,
    /// The pods that the operator has deleted since the round began, each with its group.
    deleted: BTreeMap<Name, Name>,
    defects: ActiveDefects,
}

impl<'a> KubeRayProvider<'a> {
    pub fn new(world: &'a World, cluster: &'a RayCluster, defects: ActiveDefects) -> Self {
        let cluster = Cow::Borrowed(cluster);
        Self { patches: Vec::new(), world, cluster, deleted: BTreeMap::new(), defects }
    }

    /// Returns the group of a worker pod, unless the pod is terminating or its group is gone.
    pub fn group_of(&self, pod: &Name) -> Option<&'a Name> {
        let pod = self
            .world
            .pods
            .get(pod)
            .filter(|it| !it.terminating && !self.deleted.contains_key(pod))?;
        let id = &pod.worker()?.group;
        (id.cluster == self.cluster.name && self.cluster.group(&id.group).is_some())
            .then_some(&id.group)
    }

    /// Counts the pods of a group that are not terminating.
    pub fn pod_count(&self, group: &WorkerGroup) -> usize {
        let (pods, id) = (&self.world.pods, &self.cluster.id_of(group));
        let deleted = self.deleted.values().filter(|name| **name == group.name).count();
        pods.in_group(id).len() - pods.counts(id).terminating - deleted
    }

    /// Returns how many pods the operator has yet to create for a group.
    pub fn pods_to_come(&self, group: &WorkerGroup) -> usize {
        let named = group.workers_to_delete.iter();
        let leaving = named.filter(|pod| self.group_of(pod) == Some(&group.name)).count();
        group.pods_for(group.desired_replicas()).saturating_sub(self.pod_count(group) - leaving)
    }

    /// Names pods in `workersToDelete`. Returns whether the request was accepted.
    pub fn terminate(&mut self, victims: &[Name]) -> bool {
        self.scale(&HostsByGroup::new(), victims).is_some()
    }

    /// Returns whether `workersToDelete` names pods, and nothing holds the operator back from them.
    pub fn is_operator_about_to_delete(&self) -> bool {
        let is_held_back = |group: &WorkerGroup| {
            !group.workers_to_delete.is_empty()
                && operator::waits_for_deletions(self.world, &self.cluster.id_of(group))
        };
        self.named_pods().next().is_some()
            && !self.world.has_fault(FaultKind::OperatorPaused)
            && !self.cluster.groups.iter().any(is_held_back)
    }

    /// Forgets the pods in `workersToDelete`. Ray reads the cluster again for each request, and the
    /// operator may have deleted them by then.
    pub fn forget_workers_to_delete(&mut self) {
        self.deleted = self.named_pods().map(|(pod, group)| (pod.clone(), group.clone())).collect();
    }

    /// Returns each pod in `workersToDelete` that is still there, with its group.
    fn named_pods(&self) -> impl Iterator<Item = (&Name, &Name)> {
        let named = self.cluster.groups.iter().flat_map(|group| &group.workers_to_delete);
        named.filter_map(|pod| Some((pod, self.group_of(pod)?)))
    }

    /// Asks for more hosts, and returns how many were rejected. Hosts that are lost in rounding to
    /// replicas do not count as rejected.
    pub fn launch(&mut self, hosts: &HostsByGroup) -> HostsByGroup {
        self.scale(hosts, &[]).unwrap_or_else(|| hosts.clone())
    }

    /// Rewrites every group, and returns the rejected hosts. Returns `None`, and does nothing,
    /// while an earlier deletion is not finished.
    fn scale(&mut self, launch: &HostsByGroup, victims: &[Name]) -> Option<HostsByGroup> {
        if self.named_pods().next().is_some() {
            return None;
        }
        let (mut patched, mut rejected) = (RayCluster::clone(&self.cluster), HostsByGroup::new());
        for group in &mut patched.groups {
            group.workers_to_delete = victims
                .iter()
                .filter(|pod| self.group_of(pod) == Some(&group.name))
                .cloned()
                .collect();
            let current = group.pods_for(group.replicas.max(group.min)).max(self.pod_count(group));
            let hosts =
                current + launch.get(&group.name).unwrap_or(&0) - group.workers_to_delete.len();
            let (down, up) = (hosts / group.hosts as usize, hosts.div_ceil(group.hosts as usize));
            let replicas = if launch.is_empty() {
                self.defects.choose(Defect::LossPerHost, down, up)
            } else {
                down
            };
            let replicas = u32::try_from(replicas).unwrap_or(u32::MAX);
            rejected.insert(group.name.clone(), group.pods_for(replicas.saturating_sub(group.max)));
            group.replicas = replicas.min(group.max).max(group.min);
        }
        if patched != *self.cluster {
            self.patches.push(patched.clone());
            self.cluster = Cow::Owned(patched);
        }
        Some(rejected)
    }
}
