//! The things that a program asks of a Ray cluster: actors, tasks, placement groups and resources.

use std::time::Duration;

use super::{Bundles, RayAllocation, SliceReservation};
use crate::units::Name;

/// Something that a Ray driver program does.
#[derive(Clone, Debug)]
pub enum RayAction {
    Create(AllocationSet),
    ReserveSlices(SliceReservation),
    /// Kills actors, or removes the placement group of these bundles.
    End(Vec<Name>),
    RequestResources {
        cluster: Name,
        bundles: Bundles,
    },
}

/// Detached actors or tasks that are made together, or the bundles of one placement group.
#[derive(Clone, Debug, Default)]
pub struct AllocationSet {
    pub allocations: Vec<RayAllocation>,
    /// How often each may start again after it loses its node. As in Ray, -1 means no limit.
    pub max_restarts: i32,
    /// How long each actor or task runs before it ends by itself.
    pub lifetime: Option<Duration>,
}

impl RayAction {
    /// Returns the cluster that must be up for the action. `End` has none, because it applies to
    /// allocations in any cluster.
    pub fn cluster(&self) -> Option<&Name> {
        match self {
            Self::Create(set) => Some(&set.allocations.first()?.cluster),
            Self::ReserveSlices(SliceReservation { cluster, .. })
            | Self::RequestResources { cluster, .. } => Some(cluster),
            Self::End(_) => None,
        }
    }

    /// Returns whether the action may affect this cluster.
    pub fn concerns(&self, cluster: &Name) -> bool {
        self.cluster().is_none_or(|own| own == cluster)
    }

    /// Returns the same action on another cluster.
    pub fn on_cluster(&self, name: &Name) -> Self {
        let mut action = self.clone();
        match &mut action {
            Self::Create(set) => {
                for allocation in &mut set.allocations {
                    allocation.cluster = name.clone();
                }
            }
            Self::ReserveSlices(SliceReservation { cluster, .. })
            | Self::RequestResources { cluster, .. } => *cluster = name.clone(),
            Self::End(_) => {}
        }
        action
    }
}
