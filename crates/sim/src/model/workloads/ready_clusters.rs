//! Models a RayCluster's `status.state`, which a RayJob waits for.

use std::collections::BTreeSet;

use chipless_core::{observation::World, ray::RayCluster, units::Name};

/// KubeRay calls a cluster ready once it has exactly the pods that it wants, and all are Ready.
/// Only a suspension takes that back.
#[derive(Default)]
pub struct ReadyClusters(BTreeSet<Name>);

impl ReadyClusters {
    pub fn update(&mut self, world: &World, cluster: &RayCluster) {
        if cluster.suspended {
            self.forget(&cluster.name);
        } else if self.has(world, cluster) {
            self.0.insert(cluster.name.clone());
        }
    }

    pub fn forget(&mut self, cluster: &Name) {
        self.0.remove(cluster);
    }

    pub fn has(&self, world: &World, cluster: &RayCluster) -> bool {
        let is_complete = |group| {
            let (id, desired) = (cluster.id_of(group), cluster.desired_pods(group));
            world.pods.in_group(&id).len() == desired && world.pods.counts(&id).ready == desired
        };
        self.0.contains(&cluster.name)
            || (world.pods.ray_head(&cluster.name).is_some_and(|head| head.ready)
                && cluster.groups.iter().all(is_complete))
    }
}
