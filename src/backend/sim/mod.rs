//! The in-memory backend: the model and the fakes, wired to a virtual clock.

mod agenda;
mod delays;
mod pods;
mod ray;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use agenda::Agenda;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::{Backend, Driver, Error, Parts, Traits};
use crate::{
    model::coverage,
    observation::{Author, Change, Observation, World},
    scenario::{Action, RayVersion, Scenario, Stack},
    units::{Name, Time},
};

/// The most pods that a cluster may ask for, so that a typo cannot exhaust memory.
const MAX_PODS: usize = 500_000;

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
    indexing: bool,
    now: Time,
    rng: ChaCha8Rng,
    agenda: Agenda<Event>,
    /// The model reads only what it has published, as controllers read the API server.
    world: World,
    outbox: VecDeque<Observation>,
    pods: BTreeMap<Name, pods::Record>,
    /// Every name that was ever generated.
    names: BTreeSet<Name>,
    unbound: Vec<Name>,
    rays: BTreeMap<Name, ray::Ray>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Reconcile { cluster: Name },
    Round { cluster: Name },
    Schedule,
    Admit(Name),
    Start(Name),
    Join(Name),
    Ready(Name),
    Terminate(Name),
    Kill(Name),
    Remove(Name),
}

impl Simulation {
    fn new(scenario: &Scenario, seed: u64) -> Self {
        let ray = RayVersion::default();
        let modelled = [
            "scheduler".into(),
            "kubelets".into(),
            format!("KubeRay {}", Stack::KUBERAY),
            format!("Ray {ray} with autoscaler v2"),
        ];
        let inert = coverage::inert_objects(scenario)
            .map(|object| format!("sim does nothing with {} {}", object.kind, object.name));
        let mut simulation = Self {
            traits: Traits {
                patience: Duration::from_mins(10),
                lag: Duration::ZERO,
                parts: Parts {
                    real: vec!["manifests".into()],
                    fake: std::iter::once("hardware".into()).chain(modelled).collect(),
                },
                notes: inert.collect(),
            },
            indexing: scenario.stack.multi_host_indexing(),
            now: Time::ZERO,
            rng: ChaCha8Rng::seed_from_u64(seed),
            agenda: Agenda::new(),
            world: World::default(),
            outbox: VecDeque::new(),
            pods: BTreeMap::new(),
            names: BTreeSet::new(),
            unbound: Vec::new(),
            rays: BTreeMap::new(),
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
        let cluster = match &change {
            Change::Cluster(cluster, _) => Some(cluster.name.clone()),
            Change::Pod(pod) => pod.cluster().cloned(),
            Change::PodGone(name) => self.world.pod(name).and_then(|pod| pod.cluster()).cloned(),
            _ => None,
        };
        self.world.apply(&change);
        if !matches!(change, Change::Round(_) | Change::Status { .. }) {
            self.wake_autoscalers();
        }
        self.outbox.push_back(Observation { at: self.now, change });
        if let Some(cluster) = cluster {
            self.plan(delays::CONTROLLER, Event::Reconcile { cluster });
        }
    }

    fn plan(&mut self, delay: delays::Delay, event: Event) {
        let at = self.now + Duration::from_millis(self.rng.random_range(delay));
        self.agenda.plan(at, event);
    }

    fn handle(&mut self, event: Event) -> Result<(), Error> {
        match event {
            Event::Reconcile { cluster } => return self.reconcile(&cluster),
            Event::Round { cluster } => self.autoscale(&cluster),
            Event::Schedule => self.schedule(),
            Event::Admit(pod) => self.admit(&pod),
            Event::Start(pod) => self.start(&pod),
            Event::Join(pod) => self.join(&pod),
            Event::Ready(pod) => self.update_live(&pod, |pod| pod.ready = true),
            Event::Terminate(pod) => self.terminate(&pod),
            Event::Kill(pod) => self.kill(&pod),
            Event::Remove(pod) => self.remove(&pod),
        }
        Ok(())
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
            Action::CreateActors(set) => self.with_gcs(&set.cluster, |gcs, _| gcs.create(set)),
            Action::KillActors(names) => {
                for cluster in self.rays.keys().cloned().collect::<Vec<_>>() {
                    self.with_gcs(&cluster, |gcs, now| gcs.kill(now, names));
                }
            }
        }
        Ok(())
    }

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        while self.outbox.is_empty() {
            let Some((at, event)) = self.agenda.next_by(deadline) else {
                self.now = self.now.max(deadline);
                break;
            };
            self.now = at;
            self.handle(event)?;
        }
        Ok(self.outbox.pop_front())
    }
}
