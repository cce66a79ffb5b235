//! Tracks the most pods that each group may still have after a step lowered its `replicas`.
//!
//! Under autoscaling, KubeRay deletes no pod then. It leaves the choice to Ray.

use std::collections::BTreeMap;

use chipless_core::observation::{Author, Change, GroupId, World};

/// Holds how many pods each group had when a step lowered its `replicas`, less those that are gone.
#[derive(Default)]
pub struct AllowedPodCounts(BTreeMap<GroupId, usize>);

impl AllowedPodCounts {
    /// Counts every existing pod, because any of them may be surplus when a watch begins.
    pub fn found_in(world: &World) -> Self {
        let scaled = world.ray.clusters().filter(|cluster| cluster.autoscaling.is_some());
        let ids =
            scaled.flat_map(|cluster| cluster.groups.iter().map(|group| cluster.id_of(group)));
        Self(ids.map(|id| (id.clone(), world.pods.in_group(&id).len())).collect())
    }

    pub fn observe(&mut self, before: &World, change: &Change) {
        match change {
            Change::RayCluster(cluster, Author::Step) if cluster.autoscaling.is_some() => {
                for group in &cluster.groups {
                    let id = cluster.id_of(group);
                    let Some((old_cluster, old)) = before.ray.group(&id) else { continue };
                    // Lowering the maximum is another matter: the autoscaler must enforce that.
                    if group.replicas.max(group.min) < old.replicas.max(old.min) {
                        let pods =
                            old_cluster.desired_pods(old).max(before.pods.in_group(&id).len());
                        self.0.insert(id, pods);
                    }
                }
            }
            Change::RayCluster(cluster, Author::Step) => {
                self.0.retain(|id, _| id.cluster != cluster.name)
            }
            Change::PodGone(name) => {
                if let Some(kept) =
                    before.pods.get(name).and_then(|pod| self.0.get_mut(&pod.worker()?.group))
                {
                    *kept = kept.saturating_sub(1);
                }
            }
            _ => {}
        }
    }

    /// Returns how many pods a group may have in all, whatever its `replicas`.
    pub fn of(&self, group: &GroupId) -> usize {
        self.0.get(group).copied().unwrap_or(0)
    }
}
