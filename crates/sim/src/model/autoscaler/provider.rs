//! From a number of hosts to a patch of the RayCluster.

use std::collections::BTreeMap;

use chipless_core::{
    observation::World,
    ray::{RayCluster, WorkerGroup},
    units::Name,
};
use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;

use crate::model::{Defect, Defects};

type HostsByGroup = BTreeMap<Name, usize>;

pub struct Provider {
    /// The worker pods that are not terminating, each with its group.
    pub pods: HashMap<Name, Name>,
    pub patches: Vec<RayCluster>,
    cluster: RayCluster,
    defects: Defects,
}

impl Provider {
    pub fn new(world: &World, cluster: &RayCluster, defects: Defects) -> Self {
        let mut pods = HashMap::with_capacity(world.pods.iter().len());
        for group in &cluster.groups {
            let present = world.pods.in_group(&cluster.id_of(group)).filter(|pod| !pod.terminating);
            pods.extend(present.map(|pod| (pod.name.clone(), group.name.clone())));
        }
        Self { pods, patches: Vec::new(), cluster: cluster.clone(), defects }
    }

    /// How many pods the operator has yet to make for a group.
    pub fn owed(&self, group: &WorkerGroup) -> usize {
        let present = self.pods.values().filter(|of| **of == group.name).count();
        let named = group.workers_to_delete.iter();
        let leaving = named.filter(|pod| self.pods.get(*pod) == Some(&group.name)).count();
        group.pods_for(group.desired_replicas()).saturating_sub(present - leaving)
    }

    /// Returns whether it could.
    pub fn terminate(&mut self, victims: &[Name]) -> bool {
        self.scale(&HostsByGroup::new(), victims).is_some()
    }

    /// Ray reads the cluster afresh for each request, and the operator may have been at it since.
    pub fn see_victims_gone(&mut self) {
        let victims = self.cluster.groups.iter().flat_map(|group| &group.workers_to_delete);
        victims.for_each(|pod| _ = self.pods.remove(pod));
    }

    /// Returns how many hosts it turned down. What it rounds away is not among them.
    pub fn launch(&mut self, hosts: &HostsByGroup) -> HostsByGroup {
        self.scale(hosts, &[]).unwrap_or_else(|| hosts.clone())
    }

    /// Every request rewrites every group, and none is taken while a deletion is outstanding.
    fn scale(&mut self, launch: &HostsByGroup, victims: &[Name]) -> Option<HostsByGroup> {
        let mut named = self.cluster.groups.iter().flat_map(|group| &group.workers_to_delete);
        if named.any(|pod| self.pods.contains_key(pod)) {
            return None;
        }
        let (mut patched, mut rejected) = (self.cluster.clone(), HostsByGroup::new());
        let present = self.pods.values().counts();
        for group in &mut patched.groups {
            group.workers_to_delete = victims
                .iter()
                .filter(|pod| self.pods.get(*pod) == Some(&group.name))
                .cloned()
                .collect();
            let now = group
                .pods_for(group.replicas.max(group.min))
                .max(present.get(&group.name).copied().unwrap_or(0));
            let hosts = now + launch.get(&group.name).unwrap_or(&0) - group.workers_to_delete.len();
            let replicas = match launch.is_empty() && !self.defects.has(Defect::LossPerHost) {
                true => hosts.div_ceil(group.hosts as usize),
                false => hosts / group.hosts as usize,
            };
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
