//! The jobs and the Serve applications that a Ray cluster's dashboard lists, and the calls that
//! KubeRay makes to it.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Request, ServeConfig};
use crate::units::{Name, Time};

#[derive(Clone, Debug, Default)]
pub struct Dashboard {
    pub jobs: BTreeMap<Name, JobInfo>,
    pub applications: BTreeMap<Name, ApplicationInfo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DashboardChange {
    Job(JobInfo),
    /// The head has lost what it knew of this job.
    JobGone(Name),
    Application(ApplicationInfo),
    ApplicationGone(Name),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DashboardCall {
    Submit(JobSubmission),
    Stop(Name),
    Deploy(Arc<ServeConfig>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSubmission {
    pub id: Name,
    pub entrypoint: Name,
    /// What the entrypoint itself asks for. If that is nothing, it runs on the head.
    pub request: Request,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobInfo {
    pub id: Name,
    pub entrypoint: Name,
    pub status: JobStatus,
    pub submitted: Time,
    pub ended: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum JobStatus {
    Pending,
    Running,
    Succeeded,
    Failed,
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApplicationInfo {
    pub name: Name,
    pub status: ApplicationStatus,
    pub deployments: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ApplicationStatus {
    Deploying,
    Running,
    DeployFailed,
    /// It has been running, and has lost a replica.
    Unhealthy,
}

impl Dashboard {
    pub fn apply(&mut self, change: &DashboardChange) {
        match change {
            DashboardChange::Job(job) => {
                self.jobs.insert(job.id.clone(), job.clone());
            }
            DashboardChange::JobGone(id) => {
                self.jobs.remove(id);
            }
            DashboardChange::Application(application) => {
                self.applications.insert(application.name.clone(), application.clone());
            }
            DashboardChange::ApplicationGone(name) => {
                self.applications.remove(name);
            }
        }
    }

    /// Returns the changes that would bring an empty dashboard to this state.
    pub fn snapshot(&self) -> impl Iterator<Item = DashboardChange> {
        let jobs = self.jobs.values().cloned().map(DashboardChange::Job);
        jobs.chain(self.applications.values().cloned().map(DashboardChange::Application))
    }

    /// Returns whether Serve's proxy on the head passes its health check.
    pub fn has_a_healthy_proxy(&self) -> bool {
        !self.applications.is_empty()
    }
}

impl JobStatus {
    /// Returns the status of a job whose entrypoint exits with `code`.
    pub fn after_exit(code: u8) -> Self {
        if code == 0 { Self::Succeeded } else { Self::Failed }
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

impl ApplicationStatus {
    /// Returns the status that the application's deployments report.
    pub fn of_deployments(self) -> &'static str {
        match self {
            Self::Deploying => "UPDATING",
            Self::Running => "HEALTHY",
            Self::DeployFailed => "DEPLOY_FAILED",
            Self::Unhealthy => "UNHEALTHY",
        }
    }
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for ApplicationStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
