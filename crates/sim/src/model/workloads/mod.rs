//! The controllers of Deployments, Jobs and JobSets.

mod job;
mod jobset;

use std::{collections::BTreeMap, sync::Arc};

use chipless_core::{
    manifest::{
        Kind, Manifest, Template,
        workload::{Deployment, Workload},
    },
    observation::{Object, Pod, Role, World},
    units::{Name, Time},
};
use itertools::Itertools;
pub use job::JobRun;
use jobset::JobSetRun;
use serde_json::{Value, json};

#[derive(Default)]
pub struct Workloads {
    deployments: BTreeMap<Name, (Deployment, Vec<Name>)>,
    jobs: BTreeMap<Name, JobRun>,
    sets: BTreeMap<Name, JobSetRun>,
}

/// What one pass of the controllers has to go by, and what it comes to.
pub struct Pass<'a> {
    pub now: Time,
    pub world: &'a World,
    /// Makes a name from a prefix, as the API server would.
    pub namer: &'a mut dyn FnMut(&str) -> Name,
    pub orders: Orders,
}

#[derive(Default)]
pub struct Orders {
    pub create: Vec<Pod>,
    pub delete: Vec<Name>,
    /// When time alone will next give them something to do.
    pub wake: Option<Time>,
}

impl Workloads {
    pub fn is_empty(&self) -> bool {
        self.deployments.is_empty() && self.jobs.is_empty() && self.sets.is_empty()
    }

    /// A bare pod has no controller, and is returned to be created.
    pub fn apply(&mut self, manifest: &Manifest) -> Option<Pod> {
        let name = manifest.name.clone();
        match manifest.workload.clone()? {
            Workload::Pod(template) => return Some(Pod::new(name, Role::Other, &template)),
            Workload::Deployment(spec) => {
                let pods = self.deployments.remove(&name).map(|(_, pods)| pods);
                self.deployments.insert(name, (spec, pods.unwrap_or_default()));
            }
            Workload::Job(spec) => {
                self.jobs
                    .entry(name.clone())
                    .or_insert_with(|| JobRun::new(name, spec.clone()))
                    .spec = spec.clone();
            }
            Workload::JobSet(spec) => {
                self.sets
                    .entry(name.clone())
                    .or_insert_with(|| JobSetRun::new(name, spec.clone()))
                    .spec = spec.clone();
            }
        }
        None
    }

    /// Returns the pods that go with it.
    pub fn delete(&mut self, world: &World, kind: &Kind, name: &Name) -> Vec<Name> {
        let jobs = match &*kind.name {
            "Deployment" => {
                return self.deployments.remove(name).map(|(_, pods)| pods).unwrap_or_default();
            }
            "Job" => Vec::from_iter(self.jobs.remove(name)),
            "JobSet" => self.sets.remove(name).map(JobSetRun::into_jobs).unwrap_or_default(),
            _ => Vec::new(),
        };
        jobs.iter().flat_map(|job| job.pods(world)).map(|pod| pod.name.clone()).collect()
    }

    pub fn reconcile(&mut self, pass: &mut Pass<'_>) {
        for (name, (spec, pods)) in &mut self.deployments {
            pods.retain(|pod| pass.world.pods.get(pod).is_some_and(|pod| pod.is_live()));
            // Those that do the least go first.
            pods.sort_by_key(|pod| {
                pass.world.pods.get(pod).map(|pod| (!pod.ready, pod.node.is_none()))
            });
            pass.orders.delete.extend(pods.drain(pods.len().min(spec.replicas as usize)..));
            let missing = pods.len()..spec.replicas as usize;
            pods.extend(missing.filter_map(|_| pass.create(name, Role::Other, &spec.template)));
        }
        self.jobs.values_mut().for_each(|job| job.reconcile(pass));
        self.sets.values_mut().for_each(|set| set.reconcile(pass));
    }

    /// All of them, with the fields that `fields` lists.
    pub fn objects(&self, world: &World) -> Vec<Object> {
        let deployments = self.deployments.iter().map(|(name, (spec, pods))| {
            let ready =
                pods.iter().filter(|pod| world.pods.get(pod).is_some_and(|pod| pod.ready)).count();
            let is_available = ready >= (spec.replicas - spec.replicas / 4) as usize;
            let mut status = unless_zero([
                ("replicas", pods.len()),
                ("readyReplicas", ready),
                ("availableReplicas", ready),
            ]);
            status["conditions"] = json!([condition("Available", is_available)]);
            object("Deployment", name, json!({"replicas": spec.replicas}), status)
        });
        let jobs = self.jobs.values().chain(self.sets.values().flat_map(JobSetRun::jobs));
        let sets = self.sets.values().map(|set| set.object(world));
        deployments.chain(jobs.map(|job| job.object(world))).chain(sets).collect_vec()
    }
}

impl Pass<'_> {
    /// Returns the pod's name, unless GKE refuses it.
    fn create(&mut self, prefix: &str, role: Role, template: &Arc<Template>) -> Option<Name> {
        let name = template.refusal.is_none().then(|| (self.namer)(prefix))?;
        self.orders.create.push(Pod::new(name.clone(), role, template));
        Some(name)
    }

    fn wake_at(&mut self, time: Time) {
        self.orders.wake = Some(self.orders.wake.map_or(time, |other| other.min(time)));
    }
}

pub fn object(kind: &str, name: &Name, spec: Value, status: Value) -> Object {
    let json = json!({"metadata": {"name": name}, "spec": spec, "status": status});
    Object { kind: Kind::named(kind), name: name.clone(), json }
}

pub fn condition(kind: &str, is_true: bool) -> Value {
    json!({"type": kind, "status": if is_true { "True" } else { "False" }})
}

/// Kubernetes leaves out most counts that are zero.
pub fn unless_zero<const N: usize>(counts: [(&str, usize); N]) -> Value {
    counts.into_iter().filter(|(_, count)| *count > 0).collect()
}
