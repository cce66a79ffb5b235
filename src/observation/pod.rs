use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    manifest::{GroupId, Needs, Program, Template},
    units::Name,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pod {
    pub name: Name,
    pub role: Role,
    pub needs: Arc<Needs>,
    pub program: Program,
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
    Task(Task),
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
pub struct Task {
    pub job: Name,
    pub index: Option<u32>,
    /// Its Job has a node pool to itself.
    pub exclusive: bool,
}

/// Pods that work together: a replica of a Ray group, or a Job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Team {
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
            needs: template.needs.clone(),
            program: template.program,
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

    pub fn team(&self) -> Option<Team> {
        match &self.role {
            Role::Task(task) => Some(Team::job(&task.job)),
            _ => self.worker().map(Worker::team),
        }
    }

    /// Its place in its team.
    pub fn rank(&self) -> Option<u32> {
        match &self.role {
            Role::Task(task) => task.index,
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
    pub fn occupies(&self) -> Option<&Name> {
        self.node.as_ref().filter(|_| !self.has_ended())
    }
}

impl Worker {
    pub fn team(&self) -> Team {
        Team { group: Some(self.group.clone()), name: self.replica.clone() }
    }
}

impl Team {
    pub fn job(name: &Name) -> Self {
        Self { group: None, name: name.clone() }
    }
}

impl std::fmt::Display for Team {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", if self.group.is_some() { "replica" } else { "Job" }, self.name)
    }
}
