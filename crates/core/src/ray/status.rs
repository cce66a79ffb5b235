//! The status that KubeRay writes on a RayCluster.

use serde::{Deserialize, Serialize};

/// The counts in a RayCluster's status. Despite their names there, all of them count pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerCounts {
    #[serde(rename = "desiredWorkerReplicas")]
    pub desired: usize,
    #[serde(rename = "minWorkerReplicas")]
    pub min: usize,
    #[serde(rename = "maxWorkerReplicas")]
    pub max: usize,
    #[serde(rename = "availableWorkerReplicas")]
    pub available: usize,
    #[serde(rename = "readyWorkerReplicas")]
    pub ready: usize,
}
