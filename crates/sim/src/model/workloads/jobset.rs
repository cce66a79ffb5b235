//! Models the JobSet controller, with its default policies for success and failure.

use chipless_core::{
    manifest::workload::JobSet,
    observation::{Object, Pod, Role},
    units::Name,
};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::json;

use super::{JobRun, ReconcileContext};
use crate::model::fields::{condition, object};

pub struct JobSetRun {
    pub spec: JobSet,
    name: Name,
    /// The Jobs by name, each with its index in `replicatedJobs`.
    jobs: IndexMap<Name, (usize, JobRun)>,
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
            jobs: IndexMap::new(),
            deleted_jobs: Vec::new(),
            restarts: 0,
            terminal_state: None,
        }
    }

    fn jobs(&self) -> impl Iterator<Item = &JobRun> {
        self.jobs.values().map(|(_, job)| job)
    }

    pub(super) fn delete(self, context: &mut ReconcileContext<'_>) {
        for job in self.jobs() {
            job.delete(context);
        }
    }

    pub(super) fn observe_pod(&mut self, pod: &Pod, is_gone: bool) {
        if let Role::JobPod(job_pod) = &pod.role
            && let Some((_, job)) = self.jobs.get_mut(&job_pod.job)
        {
            job.observe_pod(pod, is_gone);
        }
    }

    pub(super) fn reconcile(&mut self, context: &mut ReconcileContext<'_>) {
        self.deleted_jobs.retain(|job| job.pods(context.world).next().is_some());
        if self.terminal_state.is_some() || !self.deleted_jobs.is_empty() {
            return;
        }
        if self.jobs.is_empty() {
            for (index, member) in self.spec.members.iter().enumerate() {
                for replica in 0..member.replicas {
                    let name = Name::from(format!("{}-{}-{replica}", self.name, member.name));
                    self.jobs.insert(name.clone(), (index, JobRun::new(name, member.job.clone())));
                }
            }
        }
        for (_, job) in self.jobs.values_mut() {
            job.spec.suspended = self.spec.suspended;
            job.reconcile(context);
        }
        if !self.jobs.is_empty() && self.jobs().all(JobRun::is_complete) {
            self.terminal_state = Some("Completed");
        } else if self.jobs().any(JobRun::has_failed) {
            self.fail(context);
        }
    }

    pub(super) fn changed_objects(&mut self) -> Vec<Object> {
        let mut objects =
            self.jobs.values_mut().filter_map(|(_, job)| job.changed_object()).collect_vec();
        objects.push(self.object());
        objects
    }

    fn object(&self) -> Object {
        let members = self.spec.members.iter().enumerate().map(|(index, member)| {
            let jobs =
                self.jobs.values().filter(|(of, _)| *of == index).map(|(_, job)| job).collect_vec();
            let count = |is: &dyn Fn(&JobRun) -> bool| jobs.iter().filter(|job| is(job)).count();
            json!({
                "name": member.name,
                "active": count(&JobRun::is_active),
                "ready": count(&JobRun::is_ready),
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
        let must_delete = |_: &Name, (_, job): &mut (usize, JobRun)| {
            may_restart || !(job.is_complete() || job.has_failed())
        };
        for (_, (_, job)) in self.jobs.extract_if(.., must_delete) {
            job.delete(context);
            self.deleted_jobs.push(job);
        }
        context.requeue_at(context.now);
    }
}
