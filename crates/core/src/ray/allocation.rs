//! A Ray allocation is an actor, a task or a bundle, which holds or waits for a Ray node's
//! resources.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Request;
use crate::units::{Name, Resources};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RayAllocation {
    pub name: Name,
    pub cluster: Name,
    #[serde(default)]
    pub kind: AllocationKind,
    #[serde(flatten)]
    pub request: Request,
    /// The placement group that a bundle is part of.
    #[serde(rename = "gang")]
    pub placement_group: Option<PlacementGroup>,
    /// An actor or a task that has this uses the resources of a bundle, and not those of a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside: Option<BundleChoice>,
    pub state: AllocationState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AllocationKind {
    #[default]
    Actor,
    Task,
    Bundle,
    /// No step made it. It belongs to a job, to a Serve application or to someone else's program.
    Other,
}

/// One bundle of a placement group or, without an index, any of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BundleChoice {
    pub group: Name,
    pub index: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AllocationState {
    /// The allocation waits for a Ray node, for the first time or after losing one.
    Pending,
    /// The allocation is placed on this pod.
    Alive(Name),
    /// A task has run to its end.
    Finished,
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

/// The bundles of a call to `request_resources`.
pub type Bundles = Vec<Arc<Resources>>;

impl RayAllocation {
    /// Makes an allocation that waits for a node.
    pub fn new(name: Name, cluster: &Name, kind: AllocationKind, request: Request) -> Self {
        Self {
            name,
            cluster: cluster.clone(),
            kind,
            request,
            placement_group: None,
            inside: None,
            state: AllocationState::Pending,
        }
    }

    /// Returns the pod that the allocation is placed on.
    pub fn pod(&self) -> Option<&Name> {
        match &self.state {
            AllocationState::Alive(pod) => Some(pod),
            AllocationState::Pending | AllocationState::Finished | AllocationState::Dead => None,
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, AllocationState::Finished | AllocationState::Dead)
    }

    /// Returns whether it waits for something that a new node could give it.
    pub fn is_demand(&self) -> bool {
        self.state == AllocationState::Pending && self.inside.is_none()
    }
}

impl fmt::Display for RayAllocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            AllocationKind::Actor => write!(f, "actor {}", self.name),
            AllocationKind::Task => write!(f, "task {}", self.name),
            AllocationKind::Bundle => write!(f, "bundle {}", self.name),
            AllocationKind::Other => f.write_str(&self.name),
        }
    }
}

/// Returns the name of one bundle of a placement group.
pub fn bundle_name(group: &str, index: usize) -> Name {
    format!("{group}[{index}]").into()
}

impl PlacementGroup {
    /// Makes the group's bundles, which wait for their nodes.
    pub fn bundles(
        &self,
        cluster: &Name,
        requests: impl IntoIterator<Item = Request>,
    ) -> Vec<RayAllocation> {
        let bundle = |(index, request)| {
            let name = bundle_name(&self.name, index);
            let bundle = RayAllocation::new(name, cluster, AllocationKind::Bundle, request);
            RayAllocation { placement_group: Some(self.clone()), ..bundle }
        };
        requests.into_iter().enumerate().map(bundle).collect()
    }
}
