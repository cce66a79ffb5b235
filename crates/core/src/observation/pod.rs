use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::GroupId;
use crate::{
    manifest::{ContainerBehaviour, PodRequirements, Template},
    units::Name,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pod {
    pub name: Name,
    pub role: Role,
    #[serde(rename = "needs")]
    pub requirements: Arc<PodRequirements>,
    #[serde(rename = "program")]
    pub behaviour: ContainerBehaviour,
    pub node: Option<Name>,
    pub phase: Phase,
    pub ready: bool,
    pub terminating: bool,
    pub restarts: u32,
    /// Kubernetes' own words for why it does not start or has failed.
    pub trouble: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    Head {
        cluster: Name,
    },
    Worker(Worker),
    #[serde(rename = "task")]
    JobPod(JobPod),
    /// Of a DaemonSet, so it belongs to its node.
    Daemon,
    /// Another pod of the scenario.
    Other,
    /// Someone else's pod, which matters only for the room that it takes.
    Foreign,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Worker {
    pub group: GroupId,
    /// Shared by the hosts of a replica. A host that belongs with no others has its pod's name.
    pub replica: Name,
    pub replica_index: Option<u32>,
    /// Its place in its TPU slice.
    pub worker_id: Option<u32>,
}

/// A pod of a Job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobPod {
    pub job: Name,
    pub index: Option<u32>,
    /// Its Job has a node pool to itself.
    pub exclusive: bool,
}

/// Pods that work together: a replica of a Ray group, or a Job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodGroup {
    pub group: Option<GroupId>,
    pub name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Pending,
    /// Pending, and the scheduler has found no node for it.
    Unschedulable,
    Running,
    Succeeded,
    Failed,
}

impl Pod {
    /// As it is when it has just been created.
    pub fn new(name: Name, role: Role, template: &Template) -> Self {
        Self {
            name,
            role,
            requirements: template.requirements.clone(),
            behaviour: template.behaviour,
            node: None,
            phase: Phase::Pending,
            ready: false,
            terminating: false,
            restarts: 0,
            trouble: None,
        }
    }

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
            _ => Some(&self.worker()?.group.cluster),
        }
    }

    pub fn pod_group(&self) -> Option<PodGroup> {
        match &self.role {
            Role::JobPod(job_pod) => Some(PodGroup::job(&job_pod.job)),
            _ => self.worker().map(Worker::pod_group),
        }
    }

    /// Returns whether anything says which replica it belongs to.
    pub fn has_a_replica_index(&self) -> bool {
        self.worker().is_some_and(|worker| worker.replica_index.is_some())
    }

    /// Returns its index in its pod group.
    pub fn rank(&self) -> Option<u32> {
        match &self.role {
            Role::JobPod(job_pod) => job_pod.index,
            _ => self.worker()?.worker_id,
        }
    }

    /// The name of its group, as Ray knows it.
    pub fn ray_group(&self) -> &str {
        self.worker().map_or("headgroup", |worker| &worker.group.group)
    }

    /// Whether it is there to do some work, and not to serve its node.
    pub fn is_workload(&self) -> bool {
        !matches!(self.role, Role::Daemon | Role::Foreign)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn is_live(&self) -> bool {
        !self.terminating && !self.has_ended()
    }

    /// The node whose resources it takes up. A terminating pod still does.
    pub fn occupied_node(&self) -> Option<&Name> {
        self.node.as_ref().filter(|_| !self.has_ended())
    }
}

impl Worker {
    pub fn pod_group(&self) -> PodGroup {
        PodGroup { group: Some(self.group.clone()), name: self.replica.clone() }
    }
}

impl PodGroup {
    pub fn job(name: &Name) -> Self {
        Self { group: None, name: name.clone() }
    }
}

impl std::fmt::Display for PodGroup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", if self.group.is_some() { "replica" } else { "Job" }, self.name)
    }
}
