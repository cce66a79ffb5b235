//! Models the autoscaler's KubeRay provider, which turns numbers of hosts into patches of a
//! RayCluster.

use std::collections::BTreeMap;

use chipless_core::{
    observation::World,
    ray::{RayCluster, WorkerGroup},
    units::Name,
};
use foldhash::{HashMap, HashMapExt, fast::RandomState};
use itertools::Itertools;

use crate::model::{Defect, Defects};

type HostsByGroup = BTreeMap<Name, usize>;

pub struct KubeRayProvider {
    /// The worker pods that are not terminating, each with its group.
    pub pods: HashMap<Name, Name>,
    pub patches: Vec<RayCluster>,
    cluster: RayCluster,
    defects: Defects,
}

impl KubeRayProvider {
    pub fn new(world: &World, cluster: &RayCluster, defects: Defects) -> Self {
        let mut pods = HashMap::with_capacity(world.pods.iter().len());
        for group in &cluster.groups {
            let present = world.pods.in_group(&cluster.id_of(group)).filter(|pod| !pod.terminating);
            pods.extend(present.map(|pod| (pod.name.clone(), group.name.clone())));
        }
        Self { pods, patches: Vec::new(), cluster: cluster.clone(), defects }
    }

    /// Returns how many pods the operator has yet to create for a group.
    pub fn pods_to_come(&self, group: &WorkerGroup) -> usize {
        let present = self.pods.values().filter(|name| **name == group.name).count();
        let named = group.workers_to_delete.iter();
        let leaving = named.filter(|pod| self.pods.get(*pod) == Some(&group.name)).count();
        group.pods_for(group.desired_replicas()).saturating_sub(present - leaving)
    }

    /// Names pods in `workersToDelete`. Returns whether the request was accepted.
    pub fn terminate(&mut self, victims: &[Name]) -> bool {
        self.scale(&HostsByGroup::new(), victims).is_some()
    }

    /// Forgets the pods in `workersToDelete`. Ray reads the cluster again for each request, and the
    /// operator may have deleted them by then.
    pub fn forget_workers_to_delete(&mut self) {
        let victims = self.cluster.groups.iter().flat_map(|group| &group.workers_to_delete);
        for pod in victims {
            self.pods.remove(pod);
        }
    }

    /// Asks for more hosts, and returns how many were rejected. Hosts that are lost in rounding to
    /// replicas do not count as rejected.
    pub fn launch(&mut self, hosts: &HostsByGroup) -> HostsByGroup {
        self.scale(hosts, &[]).unwrap_or_else(|| hosts.clone())
    }

    /// Rewrites every group, and returns the rejected hosts. Returns `None`, and does nothing,
    /// while an earlier deletion is not finished.
    fn scale(&mut self, launch: &HostsByGroup, victims: &[Name]) -> Option<HostsByGroup> {
        let mut named = self.cluster.groups.iter().flat_map(|group| &group.workers_to_delete);
        if named.any(|pod| self.pods.contains_key(pod)) {
            return None;
        }
        let (mut patched, mut rejected) = (self.cluster.clone(), HostsByGroup::new());
        let present = self.pods.values().counts_with_hasher(RandomState::default());
        for group in &mut patched.groups {
            group.workers_to_delete = victims
                .iter()
                .filter(|pod| self.pods.get(*pod) == Some(&group.name))
                .cloned()
                .collect();
            let current = group
                .pods_for(group.replicas.max(group.min))
                .max(present.get(&group.name).copied().unwrap_or(0));
            let hosts =
                current + launch.get(&group.name).unwrap_or(&0) - group.workers_to_delete.len();
            let rounds_up = launch.is_empty() && !self.defects.has(Defect::LossPerHost);
            let per_replica = group.hosts as usize;
            let replicas =
                if rounds_up { hosts.div_ceil(per_replica) } else { hosts / per_replica };
            let replicas = u32::try_from(replicas).unwrap_or(u32::MAX);
            rejected.insert(group.name.clone(), group.pods_for(replicas.saturating_sub(group.max)));
            group.replicas = replicas.min(group.max).max(group.min);
        }
        if patched != self.cluster {
            self.patches.push(patched.clone());
            self.cluster = patched;
        }
        Some(rejected)
    }
}
