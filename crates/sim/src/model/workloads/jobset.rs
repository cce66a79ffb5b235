//! Models the JobSet controller, with its default policies for success and failure.

use chipless_core::{
    manifest::workload::JobSet,
    observation::{Object, World},
    units::Name,
};
use itertools::Itertools;
use serde_json::json;

use super::{JobRun, ReconcileContext};
use crate::model::fields::{condition, object};

pub struct JobSetRun {
    pub spec: JobSet,
    name: Name,
    /// The Jobs, each with its index in `replicatedJobs`.
    jobs: Vec<(usize, JobRun)>,
    /// The deleted Jobs whose pods still exist.
    deleted_jobs: Vec<JobRun>,
    restarts: u32,
    terminal_state: Option<&'static str>,
}

impl JobSetRun {
    pub(super) fn new(name: Name, spec: JobSet) -> Self {
        Self {
            spec,
            name,
            jobs: Vec::new(),
            deleted_jobs: Vec::new(),
            restarts: 0,
            terminal_state: None,
        }
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &JobRun> {
        self.jobs.iter().map(|(_, job)| job)
    }

    pub(super) fn into_jobs(self) -> Vec<JobRun> {
        self.jobs.into_iter().map(|(_, job)| job).collect()
    }

    pub(super) fn reconcile(&mut self, context: &mut ReconcileContext<'_>) {
        self.deleted_jobs.retain(|job| job.pods(context.world).next().is_some());
        if self.terminal_state.is_some() || !self.deleted_jobs.is_empty() {
            return;
        }
        if self.jobs.is_empty() {
            for (index, member) in self.spec.members.iter().enumerate() {
                let name = |replica| format!("{}-{}-{replica}", self.name, member.name).into();
                self.jobs.extend(
                    (0..member.replicas)
                        .map(|replica| (index, JobRun::new(name(replica), member.job.clone()))),
                );
            }
        }
        for (_, job) in &mut self.jobs {
            job.spec.suspended = self.spec.suspended;
            job.reconcile(context);
        }
        if !self.jobs.is_empty() && self.jobs().all(JobRun::is_complete) {
            self.terminal_state = Some("Completed");
        } else if self.jobs().any(JobRun::has_failed) {
            self.fail(context);
        }
    }

    pub(super) fn object(&self, world: &World) -> Object {
        let members = self.spec.members.iter().enumerate().map(|(index, member)| {
            let jobs =
                self.jobs.iter().filter(|(of, _)| *of == index).map(|(_, job)| job).collect_vec();
            let count = |is: &dyn Fn(&JobRun) -> bool| jobs.iter().filter(|job| is(job)).count();
            json!({
                "name": member.name,
                "active": count(&JobRun::is_active),
                "ready": count(&|job| job.is_ready(world)),
                "succeeded": count(&JobRun::is_complete),
                "failed": count(&JobRun::has_failed),
                "suspended": count(&|job| job.spec.suspended),
            })
        });
        let kinds =
            self.terminal_state.into_iter().chain(self.spec.suspended.then_some("Suspended"));
        let mut status = json!({
            "restarts": self.restarts,
            "replicatedJobsStatus": members.collect_vec(),
            "conditions": kinds.map(|kind| condition(kind, true)).collect_vec(),
        });
        if let Some(state) = self.terminal_state {
            status["terminalState"] = state.into();
        }
        object("JobSet", &self.name, json!({}), status)
    }

    /// Handles a failed Job. A restart deletes every Job. A final failure deletes the unfinished
    /// ones.
    fn fail(&mut self, context: &mut ReconcileContext<'_>) {
        let may_restart = self.restarts < self.spec.max_restarts;
        if may_restart {
            self.restarts += 1;
        } else {
            self.terminal_state = Some("Failed");
        }
        let must_delete = |(_, job): &mut (usize, JobRun)| {
            may_restart || !(job.is_complete() || job.has_failed())
        };
        self.deleted_jobs.extend(self.jobs.extract_if(.., must_delete).map(|(_, job)| job));
        let pods = self.deleted_jobs.iter().flat_map(|job| job.pods(context.world));
        context.decisions.delete.extend(pods.map(|pod| pod.name.clone()));
        context.requeue_at(context.now);
    }
}
