//! Models KubeRay's RayJob controller. It hears of each change at once, where the real one polls.

use std::{sync::Arc, time::Duration};

use chipless_core::{
    input::InputError,
    manifest::Manifest,
    observation::{Object, Pod, World},
    ray::{DashboardCall, JobStatus, RayCluster, RayJob, RayJobSpec, SubmissionMode},
    units::{Name, Time},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{ReadyClusters, ReconcileContext, context::Published, job::JobRun, submitter};
use crate::model::fields::object;

/// A RayJob fails if its job has not ended this long after its submitter.
const SUBMITTER_FINISHED_TIMEOUT: Duration = Duration::from_secs(30);
/// A RayJob fails if its dashboard has not answered for this long.
const STATUS_CHECK_TIMEOUT: Duration = Duration::from_mins(5);
/// A RayJob ends without its submitter, this long after its job.
const TRANSITION_GRACE_PERIOD: Duration = Duration::from_mins(5);

pub struct RayJobRun {
    name: Name,
    desired: DesiredRayJob,
    status: DeploymentStatus,
    attempt: Attempt,
    succeeded: u32,
    failed: u32,
    published: Published<RayJobStatus>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct RayJobStatus {
    job_deployment_status: DeploymentStatus,
    job_status: Option<JobStatus>,
    job_id: Name,
    ray_cluster_name: Name,
    reason: Option<Reason>,
    succeeded: u32,
    failed: u32,
}

/// A RayJob as a step has written it.
pub struct DesiredRayJob {
    spec: RayJobSpec,
    cluster: Option<Arc<RayCluster>>,
    submitter: submitter::Submitter,
    /// The fakes read the job's entrypoint and its script from this.
    json: Value,
}

/// What a retry or a suspension resets.
#[derive(Default)]
struct Attempt {
    cluster: Name,
    job_id: Name,
    started: Time,
    ended: Time,
    job_status: Option<JobStatus>,
    job_ended: Option<Time>,
    reason: Option<Reason>,
    submitter: Option<JobRun>,
    submitter_ended: Option<Time>,
    unanswered_since: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
enum DeploymentStatus {
    #[serde(rename = "")]
    New,
    Initializing,
    /// It waits for a user to submit the job.
    Waiting,
    Running,
    Complete,
    Failed,
    Retrying,
    Suspending,
    Suspended,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
enum Reason {
    AppFailed,
    SubmissionFailed,
    DeadlineExceeded,
    PreRunningDeadlineExceeded,
    JobStatusCheckTimeoutExceeded,
    JobDeploymentStatusTransitionGracePeriodExceeded,
}

use DeploymentStatus::*;

impl DesiredRayJob {
    pub fn of(manifest: &Manifest) -> Result<Self, InputError> {
        let spec = RayJob::read(&manifest.document)?.spec;
        let mut json = manifest.document.value();
        json_patch::merge(&mut json, &json!({"spec": {"rayClusterSpec": null}}));
        let submitter = submitter::Submitter::of(&manifest.document, &spec)?;
        Ok(Self { spec, cluster: manifest.ray_cluster.clone(), submitter, json })
    }
}

impl RayJobRun {
    pub fn new(name: Name, desired: DesiredRayJob) -> Self {
        let (attempt, published) = (Attempt::default(), Published(None));
        Self { name, desired, status: New, attempt, succeeded: 0, failed: 0, published }
    }

    /// Takes the spec of a newer version of the object.
    pub fn update(&mut self, new: Self) {
        self.desired = new.desired;
        self.published = new.published;
    }

    pub fn observe_pod(&mut self, pod: &Pod, is_gone: bool) {
        if let Some(job) = &mut self.attempt.submitter {
            job.observe_pod(pod, is_gone);
        }
    }

    pub fn watched_cluster(&self) -> Option<&Name> {
        matches!(self.status, Initializing | Running).then_some(&self.attempt.cluster)
    }

    /// A new head would submit the job a second time, so KubeRay makes none in SidecarMode.
    pub fn forbids_a_new_head_in(&self, cluster: &Name) -> bool {
        self.desired.spec.submission_mode == SubmissionMode::Sidecar
            && self.attempt.cluster == *cluster
            && self.status != Initializing
    }

    /// Runs the submitter's Job, which goes on while the operator is paused.
    pub fn reconcile_submitter(&mut self, context: &mut ReconcileContext<'_>) {
        if let Some(job) = &mut self.attempt.submitter {
            job.reconcile(context);
        }
    }

    pub fn reconcile(&mut self, context: &mut ReconcileContext<'_>, ready: &ReadyClusters) {
        let next = match self.status {
            New if self.desired.spec.suspend => Suspended,
            New => self.begin(context),
            Initializing | Running if self.desired.spec.suspend => Suspending,
            Initializing | Running
                if self.is_past(context, self.desired.spec.active_deadline_seconds) =>
            {
                self.fail(Reason::DeadlineExceeded)
            }
            Initializing | Waiting
                if self.is_past(context, self.desired.spec.pre_running_deadline_seconds) =>
            {
                self.fail(Reason::PreRunningDeadlineExceeded)
            }
            Initializing => self.initialize(context, ready),
            Waiting if self.desired.spec.job_id.is_empty() => Waiting,
            Waiting => {
                self.attempt.job_id = self.desired.spec.job_id.clone();
                Running
            }
            Running => self.follow(context),
            Suspending | Retrying => {
                self.clean_up(context);
                self.attempt = Attempt::default();
                if self.status == Retrying { New } else { Suspended }
            }
            Suspended if self.desired.spec.suspend => Suspended,
            Suspended => New,
            Complete | Failed => {
                self.shut_down_if_due(context);
                self.status
            }
        };
        if next != self.status {
            self.enter(context.now, next);
            context.requeue_at(context.now);
        }
    }

    /// Does what KubeRay's finalizer and the garbage collector do for a deleted RayJob.
    pub fn delete(mut self, context: &mut ReconcileContext<'_>) {
        let Attempt { cluster, job_id, .. } = &self.attempt;
        context.decisions.calls.push((cluster.clone(), DashboardCall::Stop(job_id.clone())));
        self.clean_up(context);
    }

    fn begin(&mut self, context: &mut ReconcileContext<'_>) -> DeploymentStatus {
        let spec = &self.desired.spec;
        let mut new_name = || (context.generate_name)(&self.name);
        self.attempt.cluster = spec.selected_cluster().cloned().unwrap_or_else(&mut new_name);
        if spec.submission_mode != SubmissionMode::Interactive {
            let given = Some(spec.job_id.clone()).filter(|id| !id.is_empty());
            self.attempt.job_id = given.unwrap_or_else(new_name);
        }
        self.attempt.started = context.now;
        Initializing
    }

    fn initialize(
        &mut self,
        context: &mut ReconcileContext<'_>,
        ready: &ReadyClusters,
    ) -> DeploymentStatus {
        if !self.cluster(context).is_some_and(|cluster| ready.has(context.world, cluster)) {
            return Initializing;
        }
        if let submitter::Submitter::Job(job) = &self.desired.submitter {
            self.attempt.submitter = Some(JobRun::new(self.name.clone(), job.clone()));
        }
        if self.desired.spec.submission_mode == SubmissionMode::Interactive {
            Waiting
        } else {
            Running
        }
    }

    /// Returns the job's RayCluster, and creates it if it is missing.
    fn cluster<'a>(&self, context: &mut ReconcileContext<'a>) -> Option<&'a Arc<RayCluster>> {
        let name = &self.attempt.cluster;
        let live = context.world.ray.cluster(name);
        if let (None, Some(spec)) = (live, &self.desired.cluster) {
            let head = self.desired.submitter.head_for(&spec.head);
            let cluster = RayCluster {
                name: name.clone(),
                head,
                suspended: false,
                ..RayCluster::clone(spec)
            };
            context.decisions.apply_clusters.push(cluster);
        }
        live
    }

    fn follow(&mut self, context: &mut ReconcileContext<'_>) -> DeploymentStatus {
        if context.has_waited(self.attempt.job_ended, TRANSITION_GRACE_PERIOD) {
            self.attempt.reason = Some(Reason::JobDeploymentStatusTransitionGracePeriodExceeded);
            return if self.attempt.job_status == Some(JobStatus::Failed) {
                Failed
            } else {
                Complete
            };
        }
        if context.has_waited(self.attempt.unanswered_since, STATUS_CHECK_TIMEOUT) {
            return self.fail(Reason::JobStatusCheckTimeoutExceeded);
        }
        if self.cluster(context).is_none() {
            return Running;
        }
        let next = self.ask_the_dashboard(context);
        self.check_submitter(context).unwrap_or(next)
    }

    /// Returns the status to go to, if the submitter has failed or has ended too early.
    fn check_submitter(&mut self, context: &mut ReconcileContext<'_>) -> Option<DeploymentStatus> {
        let is_a_sidecar = self.desired.spec.submission_mode == SubmissionMode::Sidecar;
        if is_a_sidecar && context.world.pods.ray_head(&self.attempt.cluster).is_none() {
            return Some(self.fail(Reason::AppFailed));
        }
        if context.has_waited(self.attempt.submitter_ended, SUBMITTER_FINISHED_TIMEOUT) {
            self.attempt.job_status = Some(JobStatus::Failed);
            return Some(self.fail(Reason::JobDeploymentStatusTransitionGracePeriodExceeded));
        }
        if self.has_submitter_succeeded(context.world)? {
            return None;
        }
        let has_job_failed = self.attempt.job_status == Some(JobStatus::Failed);
        Some(self.fail(if has_job_failed { Reason::AppFailed } else { Reason::SubmissionFailed }))
    }

    /// Returns nothing until the submitter has ended.
    fn has_submitter_succeeded(&self, world: &World) -> Option<bool> {
        match &self.attempt.submitter {
            Some(job) => (job.is_complete() || job.has_failed()).then(|| job.is_complete()),
            None if self.desired.spec.submission_mode != SubmissionMode::Sidecar => None,
            None => Some(world.pods.ray_head(&self.attempt.cluster)?.submitter_exit? == 0),
        }
    }

    fn ask_the_dashboard(&mut self, context: &mut ReconcileContext<'_>) -> DeploymentStatus {
        let (world, mode) = (context.world, self.desired.spec.submission_mode);
        if self.has_submitter_succeeded(world).is_some() {
            self.attempt.submitter_ended.get_or_insert(context.now);
        }
        let attempt = &mut self.attempt;
        if !world.has_a_ray_head(&attempt.cluster) {
            context.requeue_at(
                *attempt.unanswered_since.get_or_insert(context.now) + STATUS_CHECK_TIMEOUT,
            );
            return Running;
        }
        let Some(job) = world.ray.dashboard(&attempt.cluster).jobs.get(&attempt.job_id) else {
            let is_over_http = mode == SubmissionMode::Http;
            if attempt.submitter_ended.is_some() || (is_over_http && attempt.job_status.is_some()) {
                return self.fail(Reason::AppFailed);
            }
            let job = self.desired.spec.submission(&attempt.job_id).filter(|_| is_over_http);
            context
                .decisions
                .calls
                .extend(job.map(|job| (attempt.cluster.clone(), DashboardCall::Submit(job))));
            return Running;
        };
        attempt.unanswered_since = None;
        attempt.job_status = Some(job.status);
        attempt.job_ended = job.ended;
        let has_a_submitter = matches!(mode, SubmissionMode::K8sJob | SubmissionMode::Sidecar);
        match job.status {
            JobStatus::Pending | JobStatus::Running => Running,
            _ if has_a_submitter && attempt.submitter_ended.is_none() => {
                context.has_waited(job.ended, TRANSITION_GRACE_PERIOD);
                Running
            }
            JobStatus::Failed => self.fail(Reason::AppFailed),
            JobStatus::Succeeded | JobStatus::Stopped => Complete,
        }
    }

    fn is_past(&self, context: &mut ReconcileContext<'_>, seconds: Option<u32>) -> bool {
        let started = Some(self.attempt.started);
        seconds
            .is_some_and(|seconds| context.has_waited(started, Duration::from_secs(seconds.into())))
    }

    fn fail(&mut self, reason: Reason) -> DeploymentStatus {
        self.attempt.reason = Some(reason);
        Failed
    }

    fn enter(&mut self, now: Time, status: DeploymentStatus) {
        self.status = status;
        self.attempt.ended = now;
        if status == Complete && self.attempt.job_status == Some(JobStatus::Succeeded) {
            self.succeeded += 1;
        }
        if status == Failed {
            self.failed += 1;
            let is_final = matches!(
                self.attempt.reason,
                Some(Reason::DeadlineExceeded | Reason::JobStatusCheckTimeoutExceeded)
            );
            if !is_final && self.failed <= self.desired.spec.backoff_limit {
                self.status = Retrying;
            }
        }
    }

    fn shut_down_if_due(&self, context: &mut ReconcileContext<'_>) {
        let spec = &self.desired.spec;
        let ttl = Duration::from_secs(spec.ttl_seconds_after_finished.into());
        if spec.shutdown_after_job_finishes && context.has_waited(Some(self.attempt.ended), ttl) {
            self.delete_cluster(context);
        }
    }

    fn clean_up(&mut self, context: &mut ReconcileContext<'_>) {
        self.delete_cluster(context);
        if let Some(job) = self.attempt.submitter.take() {
            job.delete(context);
        }
    }

    fn delete_cluster(&self, context: &mut ReconcileContext<'_>) {
        let name = &self.attempt.cluster;
        if self.desired.cluster.is_some() && context.world.ray.cluster(name).is_some() {
            context.decisions.delete_clusters.push(name.clone());
        }
    }

    pub fn changed_objects(&mut self) -> impl Iterator<Item = Object> + use<> {
        let submitter = self.attempt.submitter.as_mut().and_then(JobRun::changed_object);
        submitter.into_iter().chain(self.changed_object())
    }

    fn changed_object(&mut self) -> Option<Object> {
        let status = RayJobStatus {
            job_deployment_status: self.status,
            job_status: self.attempt.job_status,
            job_id: self.attempt.job_id.clone(),
            ray_cluster_name: self.attempt.cluster.clone(),
            reason: self.attempt.reason,
            succeeded: self.succeeded,
            failed: self.failed,
        };
        let mut status = json!(self.published.if_changed(status)?);
        if let Value::Object(fields) = &mut status {
            fields.retain(|_, value| !value.is_null() && value != "");
        }
        let mut object = object("RayJob", &self.name, self.desired.json["spec"].clone(), status);
        object.json["metadata"] = self.desired.json["metadata"].clone();
        Some(object)
    }
}
