//! The in-memory backend: the model and the fakes, wired to a virtual clock.

mod api;
mod controllers;
#[cfg(test)]
pub mod planted;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use api::Namer;
use chipless_core::{
    action::Action,
    driver::{BackendName, Driver, DriverInfo, Error, Parts, WaitFor},
    fleet::{ClusterFaults, Node},
    manifest::{Kind, Manifest},
    observation::{Change, Observation, World},
    ray::RayVersion,
    stack::KUBERAY,
    units::{Name, Time},
};
use chipless_engine::{
    backend::{Backend, check_listed, check_playable},
    coverage,
    scenario::Scenario,
};
use chipless_fakes::{
    Cluster, Deletion, Effect, EventQueue, Fakes, Machines, PodStatusUpdate, delays,
};
use controllers::MAX_PODS;
use itertools::Itertools;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::model::{Defects, Policy, autoscaler::Autoscaler, workloads::Workloads};

#[derive(Clone, Copy)]
pub struct Sim {
    pub defects: Defects,
    #[cfg(test)]
    pub planted: Option<planted::Plant>,
}

impl Backend for Sim {
    fn name(&self) -> &'static str {
        "sim"
    }

    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        self.driver(scenario, seed)
    }
}

impl Sim {
    pub fn new(policy: Policy) -> Self {
        Self {
            defects: policy.into(),
            #[cfg(test)]
            planted: None,
        }
    }

    pub fn with(mut self, defects: Defects) -> Self {
        self.defects = defects;
        self
    }

    pub fn driver(self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver>, Error> {
        check_listed(BackendName::Sim, scenario)?;
        if let Some(refusal) = scenario.manifests().find_map(Manifest::rejection_by_pinned_releases)
        {
            return Err(refusal.into());
        }
        check_playable(BackendName::Sim, scenario)?;
        if let Some((query, what)) =
            scenario.queries().find_map(|it| Some((it, coverage::unmodelled_field(it)?)))
        {
            let message = format!("sim does not model {what}. hollow and kind have every field");
            return Err(query.place.error(message).into());
        }
        self.driver_despite_gaps(scenario, seed)
    }

    /// What is not modelled is taken to make no difference.
    pub fn driver_despite_gaps(
        self,
        scenario: &Scenario,
        seed: u64,
    ) -> Result<Box<dyn Driver>, Error> {
        let mut sets = scenario.manifests().flat_map(|manifest| &manifest.pod_sets);
        if let Some(set) =
            sets.find(|set| u64::from(set.replicas) * u64::from(set.size.max(1)) > MAX_PODS as u64)
        {
            return Err(Error::Refused(format!(
                "{} asks for more than sim's limit of {MAX_PODS} pods",
                set.name
            )));
        }
        Ok(Box::new(Simulation::new(self, scenario, seed)))
    }
}

struct Simulation {
    sim: Sim,
    info: DriverInfo,
    now: Time,
    /// The model reads only what it has published, as controllers read the API server.
    world: World,
    outbox: VecDeque<Observation>,
    fakes: Fakes,

    applied: BTreeSet<(Kind, Name)>,
    queried: BTreeSet<Kind>,
    namer: Namer,

    passes: EventQueue<Pass>,
    indexing: bool,
    autoscalers: BTreeMap<Name, Autoscaler>,
    workloads: Workloads,
    /// When a deadline or a back-off of theirs next runs out.
    alarm: Option<Time>,
    unbound: Vec<Name>,
    /// For the races that real controllers run.
    luck: ChaCha8Rng,
}

/// A controller's turn.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Pass {
    Reconcile { cluster: Name },
    Workloads,
    Schedule,
}

impl Simulation {
    fn new(sim: Sim, scenario: &Scenario, seed: u64) -> Self {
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
        let wrappers = scenario.manifests().filter(|it| it.wraps_a_cluster());
        let wrappers = wrappers.map(|it| {
            format!("sim runs the cluster of {} {}, and no more of it", it.kind, it.name)
        });
        let mut rng = ChaCha8Rng::seed_from_u64(!seed);
        let mut simulation = Self {
            sim,
            info: DriverInfo {
                default_timeout: Duration::from_mins(10),
                lag: Duration::ZERO,
                parts: Parts { real: vec!["manifests".into()], fake },
                notes: inert.chain(wrappers).unique().collect(),
            },
            now: Time::ZERO,
            world: World::default(),
            outbox: VecDeque::new(),
            fakes: Fakes::new(&scenario.fleet, Machines::Fake, seed),
            applied: BTreeSet::new(),
            queried: scenario.queried_kinds(),
            passes: EventQueue::new(rng.random()),
            luck: ChaCha8Rng::from_rng(&mut rng),
            namer: Namer::new(rng),
            indexing: scenario.stack.multi_host_indexing(),
            autoscalers: BTreeMap::new(),
            workloads: Workloads::default(),
            alarm: None,
            unbound: Vec::new(),
        };
        scenario
            .fleet
            .hosts()
            .for_each(|host| simulation.publish(Change::Node(host.node().into())));
        simulation
    }

    fn woken_by(&self, change: &Change) -> Vec<Pass> {
        let reconcile = |cluster: &Name| Pass::Reconcile { cluster: cluster.clone() };
        let (pod, frees_or_needs_room) = match change {
            Change::RayCluster(cluster, _) => return vec![reconcile(&cluster.name)],
            // A change of faults may be the end of the operator's pause.
            Change::Node(_) | Change::ClusterFaults(_) => {
                return self
                    .world
                    .ray
                    .clusters()
                    .map(|it| reconcile(&it.name))
                    .chain([Pass::Schedule])
                    .collect();
            }
            Change::Pod(pod) => {
                (Some(pod), pod.has_ended() || self.world.pods.get(&pod.name).is_none())
            }
            Change::PodGone(name) => (self.world.pods.get(name), true),
            _ => return Vec::new(),
        };
        let owner = pod.and_then(|pod| pod.cluster()).map(reconcile);
        let owner = owner.or((!self.workloads.is_empty()).then_some(Pass::Workloads));
        owner.into_iter().chain(frees_or_needs_room.then_some(Pass::Schedule)).collect()
    }
}

impl Cluster for Simulation {
    fn next_effect(&mut self) -> Option<Effect> {
        self.fakes.next_effect(self.now)
    }

    /// Makes a change known, and wakes whatever watches for it.
    fn publish(&mut self, change: Change) {
        #[cfg(test)]
        let Some(change) = self.planted_change(change) else { return };
        if !self.world.is_news(&change) {
            return;
        }
        let busy_until = self.now + delays::pass_over(self.world.pods.iter().len());
        for pass in self.woken_by(&change) {
            self.passes.plan_after(busy_until, delays::CONTROLLER, pass);
        }
        self.fakes.observe(self.now, &self.world, &change);
        self.world.apply(&change);
        let object = self.as_object(&change);
        self.outbox.push_back(Observation { at: self.now, change });
        object.into_iter().for_each(|object| self.publish(object));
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
        self.edit(name, |pod| status.apply(pod));
        Ok(())
    }

    fn delete_pod(&mut self, name: &Name, how: Deletion) -> Result<(), Error> {
        self.begin_deletion(name, how);
        Ok(())
    }

    fn reset_autoscaler(&mut self, cluster: &Name) {
        self.autoscalers.remove(cluster);
    }
}

impl Driver for Simulation {
    fn info(&self) -> &DriverInfo {
        &self.info
    }

    fn now(&self) -> Time {
        self.now
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        match action {
            Action::Apply(manifests) => manifests.iter().for_each(|manifest| self.apply(manifest)),
            Action::Patch { outcome: Some(outcome), patch, .. } => self.patch(outcome, patch)?,
            Action::Delete { kind, name } => self.delete(kind, name)?,
            Action::Scale(id, scale) => self.scale(id, *scale)?,
            Action::Patch { kind, name, outcome: None, .. } => {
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

    fn observe(&mut self, deadline: Time, _: WaitFor) -> Result<Option<Observation>, Error> {
        while self.outbox.is_empty() {
            // As on hollow, the controllers catch up before the next step.
            let pass = self.passes.next_due().map(|due| due.min(deadline).max(self.now));
            let due = [pass, self.alarm, self.fakes.next_due()];
            let Some(at) = due.into_iter().flatten().min().filter(|&at| at <= deadline) else {
                self.now = self.now.max(deadline);
                break;
            };
            self.now = at;
            if due[0] == Some(at) {
                self.run_controller()?;
            } else if due[1] == Some(at) {
                self.run_workloads();
            } else if let Some(cluster) = self.fakes.advance(&self.world) {
                self.autoscale(&cluster)?;
            }
            self.carry_out_effects()?;
        }
        Ok(self.outbox.pop_front())
    }
}
