//! A Ray node, which is the Ray process in one pod.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Offer;
use crate::units::Name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RayNode {
    pub pod: Name,
    pub state: RayNodeState,
    #[serde(flatten)]
    pub offer: Arc<Offer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RayNodeState {
    Alive,
    /// The node was asked to stop.
    Stopped,
    /// The node died without being asked to.
    Lost,
}
