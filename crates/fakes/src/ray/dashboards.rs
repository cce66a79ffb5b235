//! Carries out what KubeRay and its submitters ask of the fake heads.

use chipless_core::{
    manifest::{Kind, ScriptedExit},
    observation::{Object, World},
    ray::{
        ApplicationStatus, DashboardCall, JobStatus, JobSubmission, RayJob, SubmissionMode, owners,
    },
    units::{Name, Time},
};

use super::{RayProcesses, delays, jobs::JobEnding};
use crate::{nodes::NodeQueues, scripts::Scripts};

impl RayProcesses {
    pub(super) fn answer(
        &mut self,
        queues: &mut NodeQueues,
        now: Time,
        (world, scripts): (&World, &Scripts),
        cluster: &Name,
        call: &DashboardCall,
    ) {
        if self.gcs(cluster).is_none() {
            return;
        }
        self.with_head(queues, now, cluster, |head, context| match call {
            DashboardCall::Submit(job) => {
                let ending = scripts.ending_of_job(&job.entrypoint, annotated(world, cluster, job));
                head.jobs.submit(context, &mut head.gcs, job, ending)
            }
            DashboardCall::Stop(id) => {
                head.jobs.end(context, &mut head.gcs, id, JobStatus::Stopped)
            }
            DashboardCall::Deploy(config) => {
                let usual = (delays::APPLICATION_START, ApplicationStatus::Running);
                let start_up = |name: &str| scripts.start_of_application(name, usual);
                head.serve.deploy(context, &mut head.gcs, config, start_up)
            }
        });
    }

    /// Lets the submitter in a pod reach its dashboard. Its job may have ended already.
    pub fn submit(
        &mut self,
        queues: &mut NodeQueues,
        now: Time,
        known: (&World, &Scripts),
        pod: &Name,
    ) {
        let is_up = |cluster: &Name| self.heads.get(cluster).is_some_and(|head| head.gcs.is_up());
        let Some((cluster, job)) = self.submitters.connect(pod, is_up) else { return };
        let id = job.id.clone();
        match self.heads[&cluster].jobs.status(&id) {
            None => self.answer(queues, now, known, &cluster, &DashboardCall::Submit(job)),
            Some(status) if status.has_ended() => {
                self.submitters.job_ended(queues, now, (&cluster, &id), status)
            }
            Some(_) => {}
        }
    }
}

/// Returns the cluster and the job, if this change shows that a user has submitted one by hand.
pub(super) fn submitted_by_hand(before: &World, object: &Object) -> Option<(Name, JobSubmission)> {
    let submission = |object: &Object| {
        let ray_job = RayJob::of(object)?;
        ray_job.submission().filter(|_| ray_job.spec.submission_mode == SubmissionMode::Interactive)
    };
    let job = submission(object)?;
    let old = before.objects.get(&object.kind, &object.name).and_then(|old| submission(old));
    owners::cluster_of(object).filter(|_| old.is_none()).map(|cluster| (cluster, job))
}

/// Returns the ending that the annotations of a job's RayJob give it.
fn annotated(world: &World, cluster: &Name, job: &JobSubmission) -> Option<JobEnding> {
    let objects = world.objects.of_kind(&Kind::named("RayJob"));
    let mut owners = objects.filter(|object| {
        object.json["status"]["jobId"] == *job.id
            && owners::cluster_of(object).as_ref() == Some(cluster)
    });
    let ScriptedExit { after, code } = RayJob::of(owners.next()?)?.scripted_exit()?;
    Some((after, JobStatus::after_exit(code)))
}
