//! The in-memory backend: the model and the fakes, wired to a virtual clock.

mod controllers;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::{Backend, Driver, Error, Parts, Traits};
use crate::{
    fake::{
        Agenda, Rounds, delays,
        nodes::{Effect, Nodes, Status},
    },
    model::{autoscaler::Autoscaler, coverage},
    observation::{Author, Change, Observation, Phase, Pod, World},
    scenario::{Action, RayVersion, Scenario, Stack},
    units::{Name, Time},
};

pub struct Sim;

impl Backend for Sim {
    fn name(&self) -> &'static str {
        "sim"
    }

    fn start(&mut self, scenario: &Scenario, seed: u64) -> Result<Box<dyn Driver + '_>, Error> {
        match coverage::gaps(scenario).as_slice() {
            [] => Ok(Box::new(Simulation::new(scenario, seed))),
            gaps => Err(Error::Unsupported(format!("sim does not model {}", gaps.join("; ")))),
        }
    }
}

struct Simulation {
    traits: Traits,
    now: Time,
    /// The model reads only what it has published, as controllers read the API server.
    world: World,
    outbox: VecDeque<Observation>,
    nodes: Nodes,
    rounds: Rounds,
    autoscalers: BTreeMap<Name, Autoscaler>,

    indexing: bool,
    passes: Agenda<Pass>,
    unbound: Vec<Name>,
    namer: ChaCha8Rng,
    /// Every name that was ever generated.
    names: BTreeSet<Name>,
}

/// A controller's turn.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Pass {
    Reconcile { cluster: Name },
    Schedule,
}

impl Simulation {
    fn new(scenario: &Scenario, seed: u64) -> Self {
        let ray = format!("Ray {} with autoscaler v2", RayVersion::default());
        let fake = vec![
            "hardware".into(),
            "scheduler".into(),
            "kubelets".into(),
            format!("KubeRay {}", Stack::KUBERAY),
            ray,
        ];
        let inert = coverage::inert_objects(scenario)
            .map(|object| format!("sim does nothing with {} {}", object.kind, object.name));
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut simulation = Self {
            traits: Traits {
                patience: Duration::from_mins(10),
                lag: Duration::ZERO,
                parts: Parts { real: vec!["manifests".into()], fake },
                notes: inert.collect(),
            },
            now: Time::ZERO,
            world: World::default(),
            outbox: VecDeque::new(),
            nodes: Nodes::new(rng.random()),
            rounds: Rounds::new(rng.random()),
            autoscalers: BTreeMap::new(),
            indexing: scenario.stack.multi_host_indexing(),
            passes: Agenda::new(rng.random()),
            unbound: Vec::new(),
            namer: rng,
            names: BTreeSet::new(),
        };
        scenario
            .fleet
            .hosts()
            .for_each(|host| simulation.publish(Change::Node(Arc::new(host.node()))));
        simulation
    }

    /// Makes a change known, and wakes whatever watches for it.
    fn publish(&mut self, change: Change) {
        if !self.world.is_news(&change) {
            return;
        }
        let (cluster, frees_or_needs_room) = match &change {
            Change::Cluster(cluster, _) => (Some(&cluster.name), false),
            Change::Pod(pod) => {
                (pod.cluster(), pod.phase == Phase::Ended || self.world.pod(&pod.name).is_none())
            }
            Change::PodGone(name) => (self.world.pod(name).and_then(|pod| pod.cluster()), true),
            _ => (None, false),
        };
        let reconcile = cluster.map(|cluster| Pass::Reconcile { cluster: cluster.clone() });
        for pass in reconcile.into_iter().chain(frees_or_needs_room.then_some(Pass::Schedule)) {
            self.passes.plan_after(self.now, delays::CONTROLLER, pass);
        }
        self.nodes.observe(self.now, &self.world, &change);
        self.rounds.observe(self.now, &change);
        self.world.apply(&change);
        self.outbox.push_back(Observation { at: self.now, change });
    }

    fn edit(&mut self, name: &Name, edit: impl FnOnce(&mut Pod)) {
        if let Some(mut pod) = self.world.pod(name).cloned() {
            edit(Arc::make_mut(&mut pod));
            self.publish(Change::Pod(pod));
        }
    }

    fn carry_out_effects(&mut self) {
        for effect in self.nodes.effects() {
            match effect {
                Effect::Status(name, Status::Running) => {
                    self.edit(&name, |pod| pod.phase = Phase::Running)
                }
                Effect::Status(name, Status::Ready) => self.edit(&name, |pod| pod.ready = true),
                Effect::Status(name, Status::Refused(why)) => {
                    let trouble = Some(format!("{}: {why}", Status::REFUSED).into());
                    self.edit(&name, |pod| (pod.phase, pod.trouble) = (Phase::Ended, trouble));
                }
                Effect::Remove(name) => self.publish(Change::PodGone(name)),
                Effect::Observed(change) => self.publish(change),
                Effect::HeadUp { cluster } => {
                    if self
                        .world
                        .cluster(&cluster)
                        .is_some_and(|cluster| cluster.autoscaling.is_some())
                    {
                        self.rounds.start(self.now, &cluster);
                        self.autoscalers.insert(cluster, Autoscaler::default());
                    }
                }
                Effect::HeadDown { cluster } => _ = self.autoscalers.remove(&cluster),
            }
        }
    }

    fn autoscale(&mut self, name: &Name) {
        let (Some(autoscaler), Some(cluster), Some(gcs)) =
            (self.autoscalers.get_mut(name), self.world.cluster(name), self.nodes.gcs(name))
        else {
            return;
        };
        let round = autoscaler.round(self.now, &self.world, cluster, gcs);
        let deadline = || autoscaler.next_deadline(self.now, cluster, gcs);
        self.rounds.finish(self.now, name, cluster.round_interval(), round.quiet, deadline);

        self.nodes.stop_ray(self.now, name, &round.stop);
        self.carry_out_effects();
        round
            .patches
            .into_iter()
            .for_each(|patched| self.publish(Change::Cluster(patched.into(), Author::Autoscaler)));
        if !round.failed {
            self.publish(Change::Round(name.clone()));
        }
    }
}

impl Driver for Simulation {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn now(&self) -> Time {
        self.now
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        match action {
            Action::Apply(manifests) => {
                for cluster in manifests.iter().filter_map(|manifest| manifest.ray_cluster.as_ref())
                {
                    let live = self.world.cluster(&cluster.name);
                    let updated = live
                        .map_or_else(|| cluster.clone(), |live| cluster.applied_over(live).into());
                    self.publish(Change::Cluster(updated, Author::Step));
                }
            }
            Action::Scale(id, scale) => {
                if let Some(live) = self.world.cluster(&id.cluster) {
                    self.publish(Change::Cluster(
                        live.scaled(&id.group, *scale).into(),
                        Author::Step,
                    ));
                }
            }
            Action::CreateActors(set) => self.nodes.create_actors(self.now, set),
            Action::KillActors(names) => self.nodes.kill_actors(self.now, names),
        }
        self.carry_out_effects();
        Ok(())
    }

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        while self.outbox.is_empty() {
            let due = [self.passes.next_due(), self.nodes.next_due(), self.rounds.next_due()];
            let Some(at) = due.into_iter().flatten().min().filter(|&at| at <= deadline) else {
                self.now = self.now.max(deadline);
                break;
            };
            self.now = at;
            match due.map(|due| due == Some(at)) {
                [true, ..] => self.run_controller()?,
                [_, true, _] => self.nodes.advance(&self.world),
                _ => self.rounds.begin().into_iter().for_each(|cluster| self.autoscale(&cluster)),
            }
            self.carry_out_effects();
        }
        Ok(self.outbox.pop_front())
    }
}
