//! Fakes Ray's job manager. No entrypoint runs: a script says how long it takes, and how it ends.

use std::{collections::BTreeMap, time::Duration};

use chipless_core::{
    ray::{
        AllocationKind, AllocationSet, AllocationState, DashboardChange, JobInfo, JobStatus,
        JobSubmission, RayAllocation,
    },
    units::Name,
};
use foldhash::HashMap;
use itertools::Itertools;

use super::{
    delays,
    gcs::Gcs,
    head::{HeadContext, HeadTimer},
};

/// How long a job runs, and the status that it then gets.
pub type JobEnding = (Duration, JobStatus);

#[derive(Default)]
pub struct Jobs {
    jobs: BTreeMap<Name, Job>,
    /// The job of each allocation that holds an entrypoint's resources.
    by_allocation: HashMap<Name, Name>,
}

struct Job {
    info: JobInfo,
    ending: Option<JobEnding>,
    /// An entrypoint that asks for nothing runs on the head, and has none.
    allocation: Option<Name>,
}

impl Jobs {
    pub fn status(&self, id: &str) -> Option<JobStatus> {
        Some(self.jobs.get(id)?.info.status)
    }

    /// Accepts a job, unless one has its ID already.
    pub fn submit(
        &mut self,
        context: &mut HeadContext<'_>,
        gcs: &mut Gcs,
        JobSubmission { id, entrypoint, request }: &JobSubmission,
        ending: Option<JobEnding>,
    ) {
        if self.jobs.contains_key(id) {
            return;
        }
        let info = JobInfo {
            id: id.clone(),
            entrypoint: entrypoint.clone(),
            status: JobStatus::Pending,
            submitted: context.now,
            ended: None,
        };
        context.show_on_dashboard(DashboardChange::Job(info.clone()));
        let mut job = Job { info, ending, allocation: None };
        if request.resources.is_empty() {
            context.plan(context.now + delays::JOB_START, HeadTimer::JobStarts(id.clone()));
        } else {
            let name = Name::from(format!("the entrypoint of {}/{id}", context.cluster));
            let kind = AllocationKind::Other;
            let allocation =
                RayAllocation::new(name.clone(), context.cluster, kind, request.clone());
            gcs.create(&AllocationSet { allocations: vec![allocation], ..Default::default() });
            context.plan(context.now + delays::JOB_START_TIMEOUT, HeadTimer::JobEnds(id.clone()));
            self.by_allocation.insert(name.clone(), id.clone());
            job.allocation = Some(name);
        }
        self.jobs.insert(id.clone(), job);
    }

    /// Starts a job when its entrypoint is placed, and fails it when that loses its node.
    pub fn follow(&mut self, context: &mut HeadContext<'_>, gcs: &mut Gcs, seen: &RayAllocation) {
        let Some(id) = self.by_allocation.get(&seen.name).cloned() else { return };
        match seen.state {
            AllocationState::Pending => {}
            AllocationState::Alive(_) => {
                context.cancel(HeadTimer::JobEnds(id.clone()));
                context.plan(context.now + delays::JOB_START, HeadTimer::JobStarts(id));
            }
            AllocationState::Finished | AllocationState::Dead => {
                self.end(context, gcs, &id, JobStatus::Failed)
            }
        }
    }

    pub fn start(&mut self, context: &mut HeadContext<'_>, id: &Name) {
        let Some(job) = self.jobs.get_mut(id) else { return };
        job.info.status = JobStatus::Running;
        context.show_on_dashboard(DashboardChange::Job(job.info.clone()));
        if let Some((after, _)) = job.ending {
            context.plan(context.now + after, HeadTimer::JobEnds(id.clone()));
        }
    }

    /// Ends a job as its script says. One that has waited too long for its resources fails.
    pub fn finish(&mut self, context: &mut HeadContext<'_>, gcs: &mut Gcs, id: &Name) {
        let running = self.jobs.get(id).filter(|job| job.info.status == JobStatus::Running);
        let status = running.and_then(|job| job.ending).map_or(JobStatus::Failed, |it| it.1);
        self.end(context, gcs, id, status);
    }

    pub fn end(
        &mut self,
        context: &mut HeadContext<'_>,
        gcs: &mut Gcs,
        id: &Name,
        status: JobStatus,
    ) {
        let Some(job) = self.jobs.get_mut(id).filter(|job| !job.info.status.has_ended()) else {
            return;
        };
        job.info.status = status;
        job.info.ended = Some(context.now);
        context.show_on_dashboard(DashboardChange::Job(job.info.clone()));
        cancel_timers(context, id);
        gcs.end(context.now, job.allocation.as_slice());
    }

    pub fn fail_those_on_the_head(&mut self, context: &mut HeadContext<'_>, gcs: &mut Gcs) {
        let on_the_head = self.jobs.iter().filter(|(_, job)| job.allocation.is_none());
        for id in on_the_head.map(|(id, _)| id.clone()).collect_vec() {
            self.end(context, gcs, &id, JobStatus::Failed);
        }
    }

    pub fn forget(&mut self, context: &mut HeadContext<'_>) {
        for id in std::mem::take(self).jobs.into_keys() {
            cancel_timers(context, &id);
            context.show_on_dashboard(DashboardChange::JobGone(id));
        }
    }
}

fn cancel_timers(context: &mut HeadContext<'_>, id: &Name) {
    context.cancel(HeadTimer::JobStarts(id.clone()));
    context.cancel(HeadTimer::JobEnds(id.clone()));
}
