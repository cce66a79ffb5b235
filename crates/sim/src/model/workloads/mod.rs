//! Models the controllers of Deployments, Jobs and JobSets.

mod deployment;
mod job;
mod jobset;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use chipless_core::{
    manifest::{Kind, Manifest, PodTemplate, workload::Workload},
    observation::{Object, Pod, Role, World},
    units::{Name, Time},
};
use deployment::DeploymentRun;
use itertools::Itertools;
use job::JobRun;
use jobset::JobSetRun;

#[derive(Default)]
pub struct Workloads {
    deployments: BTreeMap<Name, DeploymentRun>,
    jobs: BTreeMap<Name, JobRun>,
    sets: BTreeMap<Name, JobSetRun>,
}

/// The input and the output of one run of the controllers.
pub struct ReconcileContext<'a> {
    pub now: Time,
    pub world: &'a World,
    /// Makes a name from a prefix, as the API server would.
    pub generate_name: &'a mut dyn FnMut(&str) -> Name,
    pub decisions: Decisions,
}

#[derive(Default)]
pub struct Decisions {
    pub create: Vec<Pod>,
    pub delete: Vec<Name>,
    /// The earliest time when a deadline or a back-off runs out.
    pub requeue_at: Option<Time>,
}

impl Workloads {
    pub fn is_empty(&self) -> bool {
        self.deployments.is_empty() && self.jobs.is_empty() && self.sets.is_empty()
    }

    /// Creates or updates a workload. A bare pod has no controller, so it is returned for the
    /// caller to create.
    pub fn apply(&mut self, manifest: &Manifest) -> Option<Pod> {
        let name = manifest.name.clone();
        match manifest.workload.clone()? {
            Workload::Pod(template) => return Some(Pod::new(name, Role::Other, &template)),
            Workload::Deployment(spec) => match self.deployments.entry(name.clone()) {
                Entry::Occupied(mut run) => run.get_mut().spec = spec,
                Entry::Vacant(entry) => {
                    entry.insert(DeploymentRun::new(name, spec));
                }
            },
            Workload::Job(spec) => match self.jobs.entry(name.clone()) {
                Entry::Occupied(mut run) => run.get_mut().spec = spec,
                Entry::Vacant(entry) => {
                    entry.insert(JobRun::new(name, spec));
                }
            },
            Workload::JobSet(spec) => match self.sets.entry(name.clone()) {
                Entry::Occupied(mut run) => run.get_mut().spec = spec,
                Entry::Vacant(entry) => {
                    entry.insert(JobSetRun::new(name, spec));
                }
            },
        }
        None
    }

    /// Deletes a workload, and returns the pods that it owned.
    pub fn delete(&mut self, world: &World, kind: &Kind, name: &Name) -> Vec<Name> {
        let jobs = match &*kind.name {
            "Deployment" => {
                return self.deployments.remove(name).map(|run| run.pods).unwrap_or_default();
            }
            "Job" => Vec::from_iter(self.jobs.remove(name)),
            "JobSet" => self.sets.remove(name).map(JobSetRun::into_jobs).unwrap_or_default(),
            _ => Vec::new(),
        };
        jobs.iter().flat_map(|job| job.pods(world)).map(|pod| pod.name.clone()).collect()
    }

    pub fn reconcile(&mut self, context: &mut ReconcileContext<'_>) {
        for deployment in self.deployments.values_mut() {
            deployment.reconcile(context);
        }
        for job in self.jobs.values_mut() {
            job.reconcile(context);
        }
        for set in self.sets.values_mut() {
            set.reconcile(context);
        }
    }

    /// Returns every workload as an object that queries can read.
    pub fn objects(&self, world: &World) -> Vec<Object> {
        let deployments = self.deployments.values().map(|deployment| deployment.object(world));
        let jobs = self.jobs.values().chain(self.sets.values().flat_map(JobSetRun::jobs));
        let sets = self.sets.values().map(|set| set.object(world));
        deployments.chain(jobs.map(|job| job.object(world))).chain(sets).collect_vec()
    }
}

impl ReconcileContext<'_> {
    /// Creates a pod and returns its name, unless GKE's admission refuses it.
    fn create(&mut self, prefix: &str, role: Role, template: &Arc<PodTemplate>) -> Option<Name> {
        if template.refusal.is_some() {
            return None;
        }
        let name = (self.generate_name)(prefix);
        self.decisions.create.push(Pod::new(name.clone(), role, template));
        Some(name)
    }

    fn requeue_at(&mut self, time: Time) {
        self.decisions.requeue_at =
            Some(self.decisions.requeue_at.map_or(time, |other| other.min(time)));
    }
}
