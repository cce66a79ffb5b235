//! The one stream that every backend emits, and the state that it adds up to.

mod narration;
mod room;
mod world;

use std::sync::Arc;

pub use narration::narrate;
use serde::{Deserialize, Serialize};
pub use world::World;

use crate::{
    fleet::Node,
    manifest::{GroupId, Needs, RayCluster},
    units::{Name, Resources, Time},
};

#[derive(Clone, Debug)]
pub struct Observation {
    pub at: Time,
    pub change: Change,
}

/// Each carries the whole new state of one thing.
#[derive(Clone, Debug)]
pub enum Change {
    Node(Arc<Node>),
    NodeGone(Name),
    Cluster(Arc<RayCluster>, Author),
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
    Actor(Actor),
    /// The cluster's autoscaler finished a round.
    Round(Name),
}

/// Who changed a RayCluster's spec.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    Step,
    Autoscaler,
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

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: Name,
    pub role: Role,
    pub needs: Arc<Needs>,
    pub node: Option<Name>,
    pub phase: Phase,
    pub ready: bool,
    pub terminating: bool,
    /// Kubernetes' own words for why it does not start or has failed.
    pub trouble: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Head {
        cluster: Name,
    },
    Worker(Worker),
    /// Another pod of the scenario.
    Other,
    /// Someone else's pod, which matters only for the room that it takes.
    Foreign,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Worker {
    pub group: GroupId,
    /// Shared by the hosts of a replica. A host that belongs with no others has its pod's name.
    pub replica: Name,
    pub replica_index: Option<u32>,
    /// Its place in its TPU slice.
    pub worker_id: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Pending,
    /// Pending, and the scheduler has found no node for it.
    Unschedulable,
    Running,
    /// Succeeded or Failed.
    Ended,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RayNode {
    pub pod: Name,
    pub state: RayNodeState,
    pub resources: Arc<Resources>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RayNodeState {
    Alive,
    /// It was asked to stop.
    Stopped,
    /// It died unasked.
    Lost,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Actor {
    pub name: Name,
    pub cluster: Name,
    pub resources: Arc<Resources>,
    pub state: ActorState,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ActorState {
    /// Waiting for a host, at first or to restart.
    Pending,
    /// On this pod.
    Alive(Name),
    Dead,
}

impl Pod {
    pub fn worker(&self) -> Option<&Worker> {
        match &self.role {
            Role::Worker(worker) => Some(worker),
            _ => None,
        }
    }

    /// The RayCluster that it is part of.
    pub fn cluster(&self) -> Option<&Name> {
        match &self.role {
            Role::Head { cluster } => Some(cluster),
            Role::Worker(worker) => Some(&worker.group.cluster),
            Role::Other | Role::Foreign => None,
        }
    }

    /// The name of its group, as Ray knows it.
    pub fn ray_group(&self) -> &str {
        self.worker().map_or("headgroup", |worker| &worker.group.group)
    }

    pub fn is_live(&self) -> bool {
        !self.terminating && self.phase != Phase::Ended
    }

    /// The node whose resources it takes up. A terminating pod still does.
    pub fn occupies(&self) -> Option<&Name> {
        self.node.as_ref().filter(|_| self.phase != Phase::Ended)
    }
}
