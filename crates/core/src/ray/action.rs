//! The things that a program asks of a Ray cluster: actors, placement groups and resources.

use std::time::Duration;

use super::{Bundles, RayAllocation};
use crate::units::Name;

/// Something that a driver of Ray does.
#[derive(Clone, Debug)]
pub enum RayAction {
    Create(AllocationSet),
    /// Kills actors, or removes the placement group of these bundles.
    End(Vec<Name>),
    RequestResources {
        cluster: Name,
        bundles: Bundles,
    },
}

/// Detached actors that are made together, or the bundles of one placement group.
#[derive(Clone, Debug, Default)]
pub struct AllocationSet {
    pub allocations: Vec<RayAllocation>,
    /// As in Ray, -1 is without limit.
    pub max_restarts: i32,
    /// How long each actor runs before it ends by itself.
    pub lifetime: Option<Duration>,
}

impl RayAction {
    /// The cluster that must be up for it. Claims are ended wherever they are.
    pub fn cluster(&self) -> Option<&Name> {
        match self {
            Self::Create(set) => Some(&set.allocations.first()?.cluster),
            Self::RequestResources { cluster, .. } => Some(cluster),
            Self::End(_) => None,
        }
    }

    pub fn concerns(&self, cluster: &Name) -> bool {
        self.cluster().is_none_or(|own| own == cluster)
    }
}
