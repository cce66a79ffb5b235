//! An observed pod, and its role in its workload.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::GroupId;
use crate::{
    manifest::{ContainerBehaviour, PodRequirements, PodTemplate},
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
    /// The message from Kubernetes about why the pod does not start or has failed.
    #[serde(rename = "trouble")]
    pub error_message: Option<Name>,
    /// The exit code of the sidecar that submitted a RayJob. After that, a head is never Ready.
    #[serde(default, rename = "submitterExit", skip_serializing_if = "Option::is_none")]
    pub submitter_exit: Option<u8>,
    /// The images of the containers. Only sim fills them in, to answer queries.
    #[serde(skip)]
    pub images: Option<Arc<[Name]>>,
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
    /// The pod belongs to a DaemonSet, and so stays with its node.
    Daemon,
    /// The pod belongs to the scenario, but not to a RayCluster or a Job.
    Other,
    /// The pod belongs to someone else, and matters only for the resources that it uses.
    Foreign,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Worker {
    pub group: GroupId,
    /// The name that the hosts of one replica share. A single-host replica has the name of its pod.
    pub replica: Name,
    pub replica_index: Option<u32>,
    /// The pod's index in its TPU slice.
    pub worker_id: Option<u32>,
}

/// A pod of a Job, or of one group of a LeaderWorkerSet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobPod {
    pub job: Name,
    pub index: Option<u32>,
    /// Whether the Job has a node pool to itself.
    pub exclusive: bool,
    #[serde(default)]
    pub kind: PodGroupKind,
    /// Whether KubeRay made the Job, to clear a deleted cluster's data from Redis.
    #[serde(default, rename = "clearsRedis", skip_serializing_if = "std::ops::Not::not")]
    pub clears_redis: bool,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "camelCase")]
pub enum PodGroupKind {
    #[default]
    Job,
    /// A group of a LeaderWorkerSet, or a subgroup if its groups are divided.
    LeaderAndWorkers,
    /// A replica of a scaling group.
    Replica,
}

/// Pods that work together: a replica of a Ray group, a Job, or a group of a LeaderWorkerSet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodGroup {
    /// The scaling group of a replica. The other kinds have none.
    pub group: Option<GroupId>,
    pub name: Name,
    pub kind: PodGroupKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Pending,
    /// The pod is Pending, and the scheduler has found no node for it.
    Unschedulable,
    /// The pod is Pending, and a scheduling gate keeps it from the scheduler.
    Gated,
    Running,
    Succeeded,
    Failed,
}

impl Pod {
    /// Makes a pod that has just been created, and has no node yet.
    pub fn new(name: Name, role: Role, template: &PodTemplate) -> Self {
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
            error_message: None,
            submitter_exit: None,
            images: Some(template.images.clone()),
        }
    }

    pub fn worker(&self) -> Option<&Worker> {
        match &self.role {
            Role::Worker(worker) => Some(worker),
            _ => None,
        }
    }

    /// Returns the RayCluster that the pod is part of.
    pub fn cluster(&self) -> Option<&Name> {
        match &self.role {
            Role::Head { cluster } => Some(cluster),
            _ => Some(&self.worker()?.group.cluster),
        }
    }

    pub fn pod_group(&self) -> Option<PodGroup> {
        match &self.role {
            Role::JobPod(job_pod) => {
                Some(PodGroup { kind: job_pod.kind, ..PodGroup::job(&job_pod.job) })
            }
            _ => self.worker().map(Worker::pod_group),
        }
    }

    /// Returns whether the pod is a worker whose replica has been given an index.
    pub fn has_a_replica_index(&self) -> bool {
        self.worker().is_some_and(|worker| worker.replica_index.is_some())
    }

    /// Returns the pod's index in its pod group.
    pub fn rank(&self) -> Option<u32> {
        match &self.role {
            Role::JobPod(job_pod) => job_pod.index,
            _ => self.worker()?.worker_id,
        }
    }

    /// Returns the name of the pod's group, as Ray knows it.
    pub fn ray_group(&self) -> &str {
        self.worker().map_or("headgroup", |worker| &worker.group.group)
    }

    /// Returns whether the pod is part of the workload under test.
    pub fn is_workload(&self) -> bool {
        !matches!(self.role, Role::Daemon | Role::Foreign)
    }

    /// Returns whether the pod is Ready, or would be if its submitter had not exited.
    pub fn has_started(&self) -> bool {
        self.ready || self.submitter_exit.is_some()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Returns whether the pod is neither terminating nor finished. It may still be Pending.
    pub fn is_live(&self) -> bool {
        !self.terminating && !self.has_ended()
    }

    /// Returns the node whose resources the pod uses. A terminating pod still uses them.
    pub fn occupied_node(&self) -> Option<&Name> {
        self.node.as_ref().filter(|_| !self.has_ended())
    }
}

impl Worker {
    pub fn pod_group(&self) -> PodGroup {
        PodGroup {
            group: Some(self.group.clone()),
            name: self.replica.clone(),
            kind: PodGroupKind::Replica,
        }
    }
}

impl PodGroup {
    pub fn job(name: &Name) -> Self {
        Self { group: None, name: name.clone(), kind: PodGroupKind::Job }
    }
}

impl std::fmt::Display for PodGroup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = match self.kind {
            PodGroupKind::Job => "Job",
            PodGroupKind::LeaderAndWorkers => "group",
            PodGroupKind::Replica => "replica",
        };
        write!(f, "{kind} {}", self.name)
    }
}
