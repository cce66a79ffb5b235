//! The one stream that every backend emits, and the state that it adds up to.

mod claim;
mod expression;
mod index;
mod narration;
mod pod;
mod query;
mod room;
mod world;

use std::sync::Arc;

pub use claim::{Bundles, Claim, ClaimState, Gang, Strategy};
pub use expression::Expression;
pub use narration::narrate;
pub use pod::{Phase, Pod, Role, Task, Team, Worker};
pub use query::{Finding, Query};
pub use room::Demand;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use world::World;

use crate::{
    fleet::Node,
    manifest::{Kind, RayCluster},
    units::{Name, Resources, Time},
};

#[derive(Clone, Debug)]
pub struct Observation {
    pub at: Time,
    pub change: Change,
}

/// Each carries the whole new state of one thing. Recordings store these, so fields are only
/// ever added, with a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    Pool(PoolStatus),
    Node(Arc<Node>),
    NodeGone(Name),
    Cluster(Arc<RayCluster>, Author),
    ClusterGone(Name),
    Status {
        cluster: Name,
        counts: WorkerCounts,
    },
    Pod(Arc<Pod>),
    PodGone(Name),
    /// The IDs that the kubelet gave to a pod.
    Devices {
        pod: Name,
        ids: Vec<Name>,
    },
    RayNode(RayNode),
    Claim(Claim),
    /// What `request_resources` last asked of a cluster.
    Floor {
        cluster: Name,
        bundles: Bundles,
    },
    /// The cluster's autoscaler finished a round.
    Round(Name),
    /// Of a kind that the scenario asks about.
    Object(Arc<Object>),
    ObjectGone(Kind, Name),
}

/// Who changed a RayCluster's spec.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Author {
    /// Or anyone else but the autoscaler.
    Step,
    Autoscaler,
}

/// In slices for a TPU pool, and in nodes for any other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolStatus {
    pub name: Name,
    pub size: usize,
    /// How many of those have no nodes yet.
    pub coming: usize,
    /// Why it gets no more.
    pub blocked: Option<Name>,
}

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RayNode {
    pub pod: Name,
    pub state: RayNodeState,
    pub resources: Arc<Resources>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RayNodeState {
    Alive,
    /// It was asked to stop.
    Stopped,
    /// It died unasked.
    Lost,
}

/// Any Kubernetes object, whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub kind: Kind,
    pub name: Name,
    pub json: Value,
}

impl Object {
    /// The types of its conditions that are true.
    pub fn conditions(&self) -> impl Iterator<Item = &str> {
        let all = self.json["status"]["conditions"].as_array().into_iter().flatten();
        all.filter(|it| it["status"] == "True").filter_map(|it| it["type"].as_str())
    }
}
