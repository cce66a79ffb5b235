//! Fakes the containers that submit a RayJob's job and follow it: the pod of a Kubernetes Job, or
//! a sidecar of the head.

use std::collections::BTreeMap;

use chipless_core::{
    manifest::Kind,
    observation::{Pod, Role, World},
    ray::{JobStatus, JobSubmission, RayJob, SubmissionMode, owners},
    units::{Name, Time},
};
use itertools::Itertools;

use super::delays;
use crate::{
    kubelet::PodStep,
    nodes::{NodeQueues, PlannedEvent},
};

/// The submitters that run, by their pods.
#[derive(Default)]
pub struct Submitters(BTreeMap<Name, Submitter>);

struct Submitter {
    cluster: Name,
    job: JobSubmission,
    is_a_sidecar: bool,
    /// Until it has reached the dashboard, it waits for that.
    is_following: bool,
}

impl Submitters {
    /// Starts the submitter in a pod, if it has one.
    pub fn start(&mut self, queues: &mut NodeQueues, now: Time, world: &World, pod: &Pod) {
        if let Some(submitter) = Submitter::in_pod(world, pod) {
            self.0.insert(pod.name.clone(), submitter);
            plan_submission(queues, now, &pod.name);
        }
    }

    pub fn stop(&mut self, pod: &Name) {
        self.0.remove(pod);
    }

    /// Returns the cluster and the job of a submitter, which follows that job from now on. Returns
    /// nothing if its cluster is not up.
    pub fn connect(
        &mut self,
        pod: &Name,
        is_up: impl Fn(&Name) -> bool,
    ) -> Option<(Name, JobSubmission)> {
        let submitter = self.0.get_mut(pod).filter(|it| is_up(&it.cluster))?;
        submitter.is_following = true;
        Some((submitter.cluster.clone(), submitter.job.clone()))
    }

    pub fn head_came_up(&self, queues: &mut NodeQueues, now: Time, cluster: &Name) {
        for (pod, _) in self.0.iter().filter(|(_, it)| it.cluster == *cluster) {
            plan_submission(queues, now, pod);
        }
    }

    /// Fails the submitters that lose their connection to a head.
    pub fn head_went_down(&mut self, queues: &mut NodeQueues, now: Time, cluster: &Name) {
        let is_cut_off = |_: &Name, it: &mut Submitter| it.cluster == *cluster && it.is_following;
        for (pod, _) in self.0.extract_if(.., is_cut_off).filter(|(_, it)| !it.is_a_sidecar) {
            queues.plan_step(now, delays::SUBMITTER_EXIT, &pod, PodStep::Exit(1));
        }
    }

    /// Ends the submitters that follow a job. Only `ray job submit`, which the sidecar runs, fails
    /// with its job. `ray job logs` does not.
    pub fn job_ended(
        &mut self,
        queues: &mut NodeQueues,
        now: Time,
        (cluster, id): (&Name, &Name),
        status: JobStatus,
    ) {
        let follows = |_: &Name, it: &mut Submitter| {
            it.is_following && it.cluster == *cluster && it.job.id == *id
        };
        for (pod, submitter) in self.0.extract_if(.., follows).collect_vec() {
            let step = if submitter.is_a_sidecar {
                PodStep::SubmitterExit(u8::from(status == JobStatus::Failed))
            } else {
                PodStep::Exit(0)
            };
            queues.plan_step(now, delays::SUBMITTER_EXIT, &pod, step);
        }
    }
}

impl Submitter {
    fn in_pod(world: &World, pod: &Pod) -> Option<Self> {
        let (owner, mode) = match &pod.role {
            Role::JobPod(job_pod) => (&*job_pod.job, SubmissionMode::K8sJob),
            Role::Head { cluster } => (owners::owner_name_in(cluster)?, SubmissionMode::Sidecar),
            _ => return None,
        };
        let object = world.objects.get(&Kind::named("RayJob"), owner)?;
        let ray_job = RayJob::of(object).filter(|it| it.spec.submission_mode == mode)?;
        let cluster = owners::cluster_of(object)?;
        let is_a_sidecar = mode == SubmissionMode::Sidecar;
        if is_a_sidecar && pod.cluster() != Some(&cluster) {
            return None;
        }
        Some(Self { cluster, job: ray_job.submission()?, is_a_sidecar, is_following: false })
    }
}

fn plan_submission(queues: &mut NodeQueues, now: Time, pod: &Name) {
    queues.events.plan_after(now, delays::SUBMIT, PlannedEvent::Submit(pod.clone()));
}
