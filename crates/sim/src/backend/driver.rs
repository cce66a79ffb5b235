//! Holds the state of one simulated cluster, and moves its clock from each event to the next.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use chipless_core::{
    action::Action,
    driver::{Driver, DriverInfo, Error, RealAndFakeParts},
    fleet::{ClusterFaults, Node, Pool},
    manifest::Kind,
    observation::{Change, Observation, World},
    ray::RayVersion,
    stack::KUBERAY,
    units::{Name, Time},
};
use chipless_engine::{coverage, scenario::Scenario};
use chipless_fakes::{
    Deletion, Effect, EffectTarget, EventQueue, Fakes, Machines, PodStatusUpdate, delays,
};
use itertools::Itertools;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::{Sim, controllers::ControllerRun, names::NameGenerator};
use crate::model::{
    ActiveDefects, Defects, autoscaler::RayAutoscaler, evictions::Evictions, operator,
    scheduler::Scheduler, workloads::Workloads,
};

pub struct SimDriver {
    #[cfg(test)]
    pub sim: Sim,
    pub defects: ActiveDefects,
    info: DriverInfo,
    pub now: Time,
    /// The model reads only what it has published, as controllers read the API server.
    pub world: World,
    /// The observations that the engine has yet to take.
    outbox: VecDeque<Observation>,
    pub fakes: Fakes,
    pub pools: Arc<[Arc<Pool>]>,

    /// The objects that steps have applied and not deleted.
    pub applied: BTreeSet<(Kind, Name)>,
    /// The kinds that the scenario queries.
    pub queried: BTreeSet<Kind>,
    pub names: NameGenerator,

    pub controller_runs: EventQueue<ControllerRun>,
    pub multi_host_indexing: bool,
    pub autoscalers: BTreeMap<Name, RayAutoscaler>,
    evictions: Evictions,
    pub workloads: Workloads,
    pub scheduler: Scheduler,
    /// The RayClusters in which the operator may have pods to create or delete.
    pub unreconciled: BTreeSet<Name>,
    /// Decides the races that real controllers have with each other.
    pub race_rng: ChaCha8Rng,
}

impl SimDriver {
    pub fn new(sim: Sim, scenario: &Scenario, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(!seed);
        let nodes = scenario.fleet.nodes().map(Arc::new).collect_vec();
        let mut driver = Self {
            #[cfg(test)]
            sim,
            defects: ActiveDefects::new(sim.defects),
            info: driver_info(sim, scenario),
            now: Time::ZERO,
            world: World::default(),
            outbox: VecDeque::new(),
            fakes: Fakes::new(&scenario.fleet, Machines::Fake, seed),
            pools: scenario.fleet.all_pools().collect(),
            applied: BTreeSet::new(),
            queried: scenario.queried_kinds(),
            controller_runs: EventQueue::new(rng.random()),
            race_rng: ChaCha8Rng::from_rng(&mut rng),
            names: NameGenerator::new(rng),
            multi_host_indexing: scenario.stack.multi_host_indexing(),
            autoscalers: BTreeMap::new(),
            evictions: Evictions::default(),
            workloads: Workloads::new(),
            scheduler: Scheduler::new(&nodes, ChaCha8Rng::seed_from_u64(seed.rotate_left(32))),
            unreconciled: BTreeSet::new(),
        };
        for node in nodes {
            driver.publish(Change::Node(node));
        }
        driver
    }

    /// Returns the controllers that watch for a change, which is not yet in the world.
    fn woken_by(&self, change: &Change) -> Vec<ControllerRun> {
        match change {
            Change::RayCluster(cluster, _) => {
                vec![ControllerRun::Operator { cluster: cluster.name.clone() }]
            }
            Change::Node(_) => vec![ControllerRun::Scheduler],
            // A change of faults may be the end of the operator's pause.
            Change::ClusterFaults(_) => {
                let clusters = self.world.ray.clusters();
                let operators = clusters
                    .map(|cluster| ControllerRun::Operator { cluster: cluster.name.clone() });
                operators.chain([ControllerRun::Scheduler]).collect()
            }
            Change::Pod(pod) => {
                let mut woken = Vec::from_iter(self.controller_of(pod.cluster()));
                let is_new = self.world.pods.get(&pod.name).is_none();
                if is_new || pod.has_ended() {
                    woken.push(ControllerRun::Scheduler);
                }
                woken
            }
            Change::PodGone(name) => {
                let cluster = self.world.pods.get(name).and_then(|pod| pod.cluster());
                self.controller_of(cluster).into_iter().chain([ControllerRun::Scheduler]).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Returns the controller that may own a pod, given the RayCluster that the pod is part of.
    fn controller_of(&self, cluster: Option<&Name>) -> Option<ControllerRun> {
        match cluster {
            Some(cluster) => Some(ControllerRun::Operator { cluster: cluster.clone() }),
            None if self.workloads.is_empty() => None,
            None => Some(ControllerRun::Workloads),
        }
    }
}

/// Returns whether the controllers of RayJobs and RayServices may have to act on a change.
fn concerns_cluster_owners(change: &Change) -> bool {
    matches!(
        change,
        Change::Pod(_)
            | Change::PodGone(_)
            | Change::RayNode(_)
            | Change::RayCluster(..)
            | Change::RayClusterGone(_)
            | Change::RayClusterStatus { .. }
            | Change::Dashboard { .. }
            | Change::ClusterFaults(_)
    )
}

impl EffectTarget for SimDriver {
    fn next_effect(&mut self) -> Option<Effect> {
        self.fakes.next_effect(self.now)
    }

    /// Applies a change to the world, and wakes the controllers that watch for it.
    fn publish(&mut self, change: Change) {
        #[cfg(test)]
        let Some(change) = self.planted_change(change) else { return };
        if !self.world.is_news(&change) {
            return;
        }
        let busy_until = self.now + delays::time_to_scan(self.world.pods.iter().len());
        let owners = (self.workloads.own_ray_clusters() && concerns_cluster_owners(&change))
            .then_some(ControllerRun::Workloads);
        for run in self.woken_by(&change).into_iter().chain(owners) {
            self.controller_runs.plan_after(busy_until, delays::CONTROLLER, run);
        }
        self.unreconciled.extend(operator::cluster_to_reconcile(&self.world, &change).cloned());
        if let Some(cluster) = self.world.cluster_of(&change)
            && let Some(autoscaler) = self.autoscalers.get_mut(cluster)
        {
            autoscaler.wake();
        }
        self.workloads.observe(&self.world, &change);
        self.scheduler.observe(&self.world, &change);
        self.fakes.observe(self.now, &self.world, &change);
        self.evictions.observe(self.now, &self.world, &change);
        self.world.apply(&change);
        let object = self.as_object(&change);
        self.outbox.push_back(Observation { at: self.now, change });
        if let Some(object) = object {
            self.publish(object);
        }
    }

    fn set_node(&mut self, node: Node) -> Result<(), Error> {
        self.publish(Change::Node(node.into()));
        Ok(())
    }

    fn remove_node(&mut self, name: Name) -> Result<(), Error> {
        self.publish(Change::NodeGone(name));
        Ok(())
    }

    fn set_cluster_faults(&mut self, faults: ClusterFaults) -> Result<(), Error> {
        self.publish(Change::ClusterFaults(faults));
        Ok(())
    }

    fn set_pod_status(&mut self, name: &Name, status: &PodStatusUpdate) -> Result<(), Error> {
        self.edit_pod(name, |pod| status.apply(pod));
        Ok(())
    }

    fn delete_pod(&mut self, name: &Name, how: Deletion) -> Result<(), Error> {
        self.begin_deletion(name, how);
        Ok(())
    }

    fn head_changed(&mut self, cluster: &Name, _: bool) {
        self.autoscalers.remove(cluster);
    }
}

impl Driver for SimDriver {
    fn info(&self) -> &DriverInfo {
        &self.info
    }

    fn now(&self) -> Time {
        self.now
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        match action {
            Action::Apply(manifests) => {
                for manifest in manifests {
                    self.apply(manifest)?;
                }
            }
            Action::Patch { patched_manifest: Some(patched_manifest), patch, .. } => {
                self.patch(patched_manifest, patch)?
            }
            Action::Delete { kind, name } => self.delete(kind, name)?,
            Action::Scale(id, scale) => self.scale(id, *scale)?,
            Action::Patch { kind, name, patched_manifest: None, .. } => {
                return Err(Error::Unsupported(format!(
                    "sim cannot patch {kind} {name}, which no step applies"
                )));
            }
            Action::Script(..) | Action::Ray(_) | Action::Intervene(_) => {
                self.fakes.act(self.now, &self.world, action)
            }
        }
        self.carry_out_effects()
    }

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        while self.outbox.is_empty() {
            // As on hollow, the controllers catch up before the next step.
            let controller_due =
                self.controller_runs.next_due().map(|due| due.min(deadline).max(self.now));
            let eviction_due = self.evictions.next_due();
            let workloads_due = self.workloads.next_due();
            let due = [controller_due, workloads_due, eviction_due, self.fakes.next_due()];
            let Some(at) = due.into_iter().flatten().min().filter(|&at| at <= deadline) else {
                self.now = self.now.max(deadline);
                break;
            };
            self.now = at;
            if controller_due == Some(at) {
                self.run_controller()?;
            } else if workloads_due == Some(at) {
                self.run_workloads();
            } else if eviction_due == Some(at) {
                if let Some(pod) = self.evictions.advance(&self.world) {
                    self.begin_deletion(&pod, Deletion::Eviction);
                }
            } else if let Some(cluster) = self.fakes.advance(&self.world) {
                self.autoscale(&cluster)?;
            }
            self.carry_out_effects()?;
        }
        Ok(self.outbox.pop_front())
    }
}

fn driver_info(sim: Sim, scenario: &Scenario) -> DriverInfo {
    let policy =
        if sim.defects == Defects::NONE { "a slice-aware autoscaler" } else { "autoscaler v2" };
    let ray = format!("Ray {} with {policy}", RayVersion::default());
    let fake = vec![
        "hardware".into(),
        "scheduler".into(),
        "kubelets".into(),
        format!("KubeRay {}", KUBERAY.version),
        ray,
    ];
    let inert = coverage::inert_objects(scenario)
        .map(|object| format!("sim does nothing with {} {}", object.kind, object.name));
    DriverInfo {
        default_timeout: Duration::from_mins(10),
        lag: Duration::ZERO,
        parts: RealAndFakeParts { real: vec!["manifests".into()], fake },
        notes: inert.unique().collect(),
    }
}
