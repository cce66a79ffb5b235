//! Models the controllers of Deployments, Jobs, JobSets, RayJobs and RayServices.

mod active_pods;
mod context;
mod deployment;
mod job;
mod jobset;
mod ray_job;
mod ray_service;
mod ready_clusters;
mod submitter;

use std::collections::{BTreeMap, BTreeSet};

use chipless_core::{
    fleet::FaultKind,
    input::InputError,
    manifest::{Kind, Manifest, workload::Workload},
    observation::{Change, Object, Pod, Role, World},
    ray::owners::owner_name_in,
    units::{Name, Time},
};
use chipless_fakes::EventQueue;
pub use context::{Decisions, ReconcileContext};
use deployment::DeploymentRun;
use foldhash::HashMap;
use job::JobRun;
use jobset::JobSetRun;
use ray_job::{DesiredRayJob, RayJobRun};
use ray_service::{DesiredRayService, RayServiceRun};
use ready_clusters::ReadyClusters;

/// The kinds whose objects these controllers report, in the order in which they run.
pub const KINDS: [&str; 5] = ["Deployment", "Job", "JobSet", "RayJob", "RayService"];

/// As on a real cluster, a workload is reconciled only if something that it watches has changed.
pub struct Workloads {
    runs: BTreeMap<WorkloadId, Run>,
    /// The workloads that the next run of the controllers reconciles.
    queued: BTreeSet<WorkloadId>,
    /// The workloads whose objects are yet to be published.
    reconciled: Vec<WorkloadId>,
    /// The time when each workload's next deadline or back-off runs out.
    timers: EventQueue<WorkloadId>,
    pod_owners: HashMap<Name, WorkloadId>,
    /// The workloads that wait for the next change in each RayCluster.
    cluster_watchers: HashMap<Name, BTreeSet<WorkloadId>>,
    pub ready_clusters: ReadyClusters,
}

/// The index of a workload's kind in [`KINDS`], and its name.
type WorkloadId = (usize, Name);

enum Run {
    Deployment(DeploymentRun),
    Job(JobRun),
    JobSet(JobSetRun),
    RayJob(Box<RayJobRun>),
    RayService(Box<RayServiceRun>),
}

impl Workloads {
    pub fn new() -> Self {
        Self {
            runs: BTreeMap::new(),
            queued: BTreeSet::new(),
            reconciled: Vec::new(),
            // Timers have no random delays, so the seed does not matter.
            timers: EventQueue::new(0),
            pod_owners: HashMap::default(),
            cluster_watchers: HashMap::default(),
            ready_clusters: ReadyClusters::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn own_ray_clusters(&self) -> bool {
        self.runs.last_key_value().is_some_and(|(_, run)| run.is_of_kuberay())
    }

    pub fn next_due(&self) -> Option<Time> {
        self.timers.next_due()
    }

    pub fn forbid_a_new_head_in(&self, cluster: &Name) -> bool {
        let owner = owner_name_in(cluster).and_then(|name| self.runs.get(&id_of("RayJob", name)?));
        matches!(owner, Some(Run::RayJob(job)) if job.forbids_a_new_head_in(cluster))
    }

    /// Creates or updates a workload. A bare pod has no controller, so it is returned for the
    /// caller to create.
    pub fn apply(&mut self, manifest: &Manifest) -> Result<Option<Pod>, InputError> {
        let name = manifest.name.clone();
        let new = match (manifest.workload.clone(), &manifest.ray_cluster) {
            (Some(Workload::Pod(template)), _) => {
                return Ok(Some(Pod::new(name, Role::Other, &template)));
            }
            (Some(Workload::Deployment(spec)), _) => {
                Run::Deployment(DeploymentRun::new(name, spec))
            }
            (Some(Workload::Job(spec)), _) => Run::Job(JobRun::new(name, spec)),
            (Some(Workload::JobSet(spec)), _) => Run::JobSet(JobSetRun::new(name, spec)),
            (None, _) if manifest.kind.is("RayJob") => {
                Run::RayJob(RayJobRun::new(name, DesiredRayJob::of(manifest)?).into())
            }
            (None, Some(cluster)) if manifest.kind.is("RayService") => {
                let desired = DesiredRayService::of(manifest, cluster)?;
                Run::RayService(RayServiceRun::new(name, desired).into())
            }
            (None, _) => return Ok(None),
        };
        let Some(id) = id_of(&manifest.kind.name, &manifest.name) else { return Ok(None) };
        self.queued.insert(id.clone());
        match (self.runs.get_mut(&id), new) {
            (Some(Run::Deployment(run)), Run::Deployment(new)) => run.spec = new.spec,
            (Some(Run::Job(run)), Run::Job(new)) => run.spec = new.spec,
            (Some(Run::JobSet(run)), Run::JobSet(new)) => run.spec = new.spec,
            (Some(Run::RayJob(run)), Run::RayJob(new)) => run.update(*new),
            (Some(Run::RayService(run)), Run::RayService(new)) => run.desired = new.desired,
            (_, new) => _ = self.runs.insert(id, new),
        }
        Ok(None)
    }

    /// Deletes a workload, and all that it owns.
    pub fn delete(&mut self, context: &mut ReconcileContext<'_>, kind: &Kind, name: &Name) {
        let Some(run) = id_of(&kind.name, name).and_then(|id| self.runs.remove(&id)) else {
            return;
        };
        match run {
            Run::Deployment(run) => context.decisions.delete.extend(run.into_pods()),
            Run::Job(run) => run.delete(context),
            Run::JobSet(run) => run.delete(context),
            Run::RayJob(run) => run.delete(context),
            Run::RayService(mut run) => run.delete_clusters(context),
        }
        context.decisions.gone.push((kind.clone(), name.clone()));
    }

    /// Queues the workloads that watch for a change.
    pub fn observe(&mut self, before: &World, change: &Change) {
        match change {
            Change::Pod(pod) => self.tell_owner(pod, false),
            Change::PodGone(name) if self.pod_owners.contains_key(name) => {
                if let Some(pod) = before.pods.get(name) {
                    self.tell_owner(pod, true);
                }
                self.pod_owners.remove(name);
            }
            Change::RayClusterGone(cluster) => self.ready_clusters.forget(cluster),
            // This may be the end of the operator's pause.
            Change::ClusterFaults(_) => {
                let of_kuberay = self.runs.iter().rev().take_while(|(_, run)| run.is_of_kuberay());
                self.queued.extend(of_kuberay.map(|(id, _)| id.clone()));
            }
            _ => {}
        }
        if let Some(watchers) =
            before.cluster_of(change).and_then(|it| self.cluster_watchers.remove(it))
        {
            self.queued.extend(watchers);
        }
    }

    /// Reconciles the workloads that are queued or due.
    pub fn reconcile(&mut self, context: &mut ReconcileContext<'_>) {
        while self.timers.next_due().is_some_and(|due| due <= context.now) {
            self.queued.extend(self.timers.pop().map(|(_, id)| id));
        }
        for id in std::mem::take(&mut self.queued) {
            let Some(run) = self.runs.get_mut(&id) else { continue };
            let created_before = context.decisions.create.len();
            run.reconcile(context, &self.ready_clusters);
            let created = context.decisions.create[created_before..].iter();
            self.pod_owners.extend(created.map(|pod| (pod.name.clone(), id.clone())));
            for cluster in run.watched_clusters() {
                self.cluster_watchers.entry(cluster.clone()).or_default().insert(id.clone());
            }
            self.timers.cancel(&id);
            if let Some(time) = context.requeue.take() {
                self.timers.plan(time, id.clone());
            }
            self.reconciled.push(id);
        }
    }

    /// Returns the objects that may have changed, of the workloads that have just been reconciled.
    pub fn take_objects(&mut self, world: &World) -> Vec<Object> {
        let mut objects = Vec::new();
        for id in self.reconciled.drain(..) {
            match self.runs.get_mut(&id) {
                Some(Run::Deployment(run)) => objects.push(run.object()),
                Some(Run::Job(run)) => objects.extend(run.changed_object()),
                Some(Run::JobSet(run)) => objects.extend(run.changed_objects()),
                Some(Run::RayJob(run)) => objects.extend(run.changed_objects()),
                Some(Run::RayService(run)) => objects.extend(run.changed_object(world)),
                None => {}
            }
        }
        objects
    }

    fn tell_owner(&mut self, pod: &Pod, is_gone: bool) {
        let Some(id) = self.pod_owners.get(&pod.name) else { return };
        self.queued.insert(id.clone());
        match self.runs.get_mut(id) {
            Some(Run::Deployment(run)) => run.observe_pod(pod, is_gone),
            Some(Run::Job(run)) => run.observe_pod(pod, is_gone),
            Some(Run::JobSet(run)) => run.observe_pod(pod, is_gone),
            Some(Run::RayJob(run)) => run.observe_pod(pod, is_gone),
            Some(Run::RayService(_)) | None => {}
        }
    }
}

impl Run {
    fn is_of_kuberay(&self) -> bool {
        matches!(self, Self::RayJob(_) | Self::RayService(_))
    }

    fn reconcile(&mut self, context: &mut ReconcileContext<'_>, ready: &ReadyClusters) {
        if let Self::RayJob(run) = self {
            run.reconcile_submitter(context);
        }
        if self.is_of_kuberay() && context.world.has_fault(FaultKind::OperatorPaused) {
            return;
        }
        match self {
            Self::Deployment(run) => run.reconcile(context),
            Self::Job(run) => run.reconcile(context),
            Self::JobSet(run) => run.reconcile(context),
            Self::RayJob(run) => run.reconcile(context, ready),
            Self::RayService(run) => run.reconcile(context),
        }
    }

    fn watched_clusters(&self) -> Vec<&Name> {
        match self {
            Self::RayJob(run) => Vec::from_iter(run.watched_cluster()),
            Self::RayService(run) => run.watched_clusters().collect(),
            Self::Deployment(_) | Self::Job(_) | Self::JobSet(_) => Vec::new(),
        }
    }
}

fn id_of(kind: &str, name: &str) -> Option<WorkloadId> {
    Some((KINDS.iter().position(|known| *known == kind)?, name.into()))
}
