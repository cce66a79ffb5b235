//! These invariants judge Ray's autoscaler and KubeRay. They share one [`RayHistory`].

use chipless_core::observation::{Observation, World};

mod allowed_pod_counts;
pub mod busy_hosts_kept;
pub mod demand;
pub mod demand_served;
mod free_resources;
pub mod idle_released;
mod idleness;
pub mod needed_hosts_kept;
pub mod no_early_scale_down;
pub mod no_overprovision;
pub mod nothing_leaked;
mod packing;
mod removals;
pub mod status_matches;

pub(super) use allowed_pod_counts::AllowedPodCounts;
pub(super) use removals::deleted_by_others;

/// Remembers the parts of Ray's past that several invariants need.
#[derive(Default)]
pub struct RayHistory {
    pub(super) idleness: idleness::Idleness,
    pub(super) removals: removals::Removals,
    pub(super) allowed_pod_counts: AllowedPodCounts,
    /// The removal for idleness that the latest change begins, if it begins one.
    pub(super) idle_removal: Option<removals::IdleRemoval>,
}

impl RayHistory {
    pub(super) fn observe(&mut self, before: &World, observation: &Observation) {
        self.idle_removal = self.removals.observe(before, observation);
        self.allowed_pod_counts.observe(before, &observation.change);
    }

    /// Call this after the checks, because they need the idle time of a pod that is being removed.
    pub(super) fn update_idleness(&mut self, before: &World, observation: &Observation) {
        self.idleness.observe(before, observation);
    }
}
