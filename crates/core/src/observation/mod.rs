//! The one stream of changes that every backend reports, and the state that it adds up to.

pub(crate) mod index;
mod nodes;
mod objects;
mod pod;
mod pods;
mod scaling_group;
mod vm;
mod world;

use std::sync::Arc;

pub use nodes::Nodes;
pub use objects::{Object, Objects};
pub use pod::{JobPod, Phase, Pod, PodGroup, PodGroupKind, Role, Worker};
pub use pods::{PodCounts, Pods};
pub use scaling_group::{GroupId, ScalingGroup};
use serde::{Deserialize, Serialize};
pub use vm::{Platform, Vm, VmState};
pub use world::World;

use crate::{
    fleet::{ClusterFaults, Node},
    manifest::Kind,
    ray::{
        Bundles, DashboardCall, DashboardChange, RayAllocation, RayCluster, RayNode, WorkerCounts,
    },
    units::{Name, Time},
};

#[derive(Clone, Debug)]
pub struct Observation {
    pub at: Time,
    pub change: Change,
}

/// Each change carries the whole new state of one thing. Recordings store changes, so a field may
/// only be added, and must have a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    Pool(PoolStatus),
    Node(Arc<Node>),
    NodeGone(Name),
    ClusterFaults(ClusterFaults),
    #[serde(rename = "cluster")]
    RayCluster(Arc<RayCluster>, Author),
    #[serde(rename = "clusterGone")]
    RayClusterGone(Name),
    #[serde(rename = "status")]
    RayClusterStatus {
        cluster: Name,
        counts: WorkerCounts,
    },
    /// A ResourceQuota refuses the pods of a RayCluster with this message, or no longer does.
    QuotaRefusal {
        cluster: Name,
        message: Option<Name>,
    },
    Pod(Arc<Pod>),
    PodGone(Name),
    /// The kubelet gave these device IDs to a pod.
    Devices {
        pod: Name,
        ids: Vec<Name>,
    },
    RayNode(RayNode),
    #[serde(rename = "claim")]
    RayAllocation(Arc<RayAllocation>),
    /// A program called `request_resources` on a cluster. This replaces any earlier request.
    #[serde(rename = "floor")]
    RequestedResources {
        cluster: Name,
        bundles: Bundles,
    },
    /// The cluster's autoscaler finished a round.
    #[serde(rename = "round")]
    AutoscalerRound(Name),
    /// A job or a Serve application has changed.
    Dashboard {
        cluster: Name,
        change: DashboardChange,
    },
    /// KubeRay has asked something of a cluster's dashboard.
    DashboardCall {
        cluster: Name,
        call: DashboardCall,
    },
    /// An object has changed, of a kind that the scenario or the fakes ask about.
    Object(Arc<Object>),
    ObjectGone(Kind, Name),
    Vm(Arc<Vm>),
    VmGone(Name),
}

/// Who changed a RayCluster's spec.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Author {
    /// A step of the scenario, or anyone else who is not the autoscaler.
    Step,
    Autoscaler,
}

/// The state of a pool. Its sizes are in slices for a TPU pool, and in nodes for any other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolStatus {
    pub name: Name,
    pub size: usize,
    /// The part of `size` that has no nodes yet.
    #[serde(rename = "coming")]
    pub provisioning: usize,
    /// The reason why the pool cannot grow.
    pub blocked: Option<Name>,
}
