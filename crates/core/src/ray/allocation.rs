//! A Ray allocation is an actor or a bundle, which holds or waits for a Ray node's resources.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{Name, Resources};

/// An actor, or one bundle of a placement group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RayAllocation {
    pub name: Name,
    pub cluster: Name,
    pub resources: Arc<Resources>,
    #[serde(rename = "gang")]
    pub placement_group: Option<PlacementGroup>,
    pub state: AllocationState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AllocationState {
    /// The allocation waits for a Ray node, for the first time or after losing one.
    Pending,
    /// The allocation is placed on this pod.
    Alive(Name),
    Dead,
}

/// A placement group, whose bundles are placed all at once or not at all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PlacementGroup {
    pub name: Name,
    pub strategy: PlacementStrategy,
}

/// The way in which Ray spreads the bundles of a placement group over nodes.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum PlacementStrategy {
    #[default]
    Pack,
    Spread,
    StrictPack,
    StrictSpread,
}

/// The bundles of a placement group, or of a call to `request_resources`.
pub type Bundles = Vec<Arc<Resources>>;

impl RayAllocation {
    /// Returns the pod that the allocation is placed on.
    pub fn pod(&self) -> Option<&Name> {
        match &self.state {
            AllocationState::Alive(pod) => Some(pod),
            AllocationState::Pending | AllocationState::Dead => None,
        }
    }

    pub fn is_actor(&self) -> bool {
        self.placement_group.is_none()
    }
}

impl fmt::Display for RayAllocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.is_actor() { "actor" } else { "bundle" }, self.name)
    }
}

impl PlacementGroup {
    pub fn bundle_name(&self, index: usize) -> Name {
        format!("{}[{index}]", self.name).into()
    }
}
