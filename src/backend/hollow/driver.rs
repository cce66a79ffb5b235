//! One scenario on hollow. Its clock stands still while anything real is at work, and then jumps.

use std::{
    collections::{BTreeMap, VecDeque},
    path::PathBuf,
    time::Duration,
};

use super::{
    Tools,
    autoscaler::{Autoscaler, Sidecar},
    control_plane::ControlPlane,
    gcs::{Identity, Server},
    kubelets::Kubelets,
    pace, tools,
};
use crate::{
    backend::{
        Driver, Error, Parts, Traits,
        kubernetes::{API_PATIENCE, Containers, Session, patiently},
    },
    fake::{
        Rounds,
        gcs::Raylet,
        nodes::{Effect, Nodes, Status},
    },
    manifest::AutoscalerVersion,
    observation::{Change, Observation, Phase, World},
    scenario::{Action, Scenario, Stack},
    units::{Name, Time},
};

/// How much real time a controller gets to do what it is expected to, before the clock moves on.
const GRACE: Duration = Duration::from_secs(15);
/// The longest jump between rounds, since the autoscaler has timers of its own.
const LONGEST_NAP: Duration = Duration::from_mins(1);

pub struct Run<'a> {
    traits: Traits,
    stack: Stack,
    python: PathBuf,
    now: Time,
    world: World,
    outbox: VecDeque<Observation>,
    /// The controllers had their grace after the last change, and did not use it.
    has_given_up: bool,
    nodes: Nodes,
    rounds: Rounds,
    identities: BTreeMap<Name, Identity>,
    autoscalers: BTreeMap<Name, Autoscaler>,
    kubelets: Kubelets,
    session: Session,
    plane: &'a mut ControlPlane,
}

impl<'a> Run<'a> {
    pub fn start(
        plane: &'a mut ControlPlane,
        own: &Tools,
        python: PathBuf,
        scenario: &Scenario,
        seed: u64,
    ) -> Result<Self, Error> {
        let kubelets =
            patiently("register the nodes", Kubelets::register(&plane.client, &scenario.fleet))?;
        let session = Session::start(
            &plane.client,
            &scenario.fleet,
            &scenario.name,
            Traits::default(),
            Containers::None,
        )?;
        let mut run = Self {
            traits: Traits {
                patience: Duration::from_mins(10),
                parts: parts(own, &scenario.stack),
                ..Traits::default()
            },
            stack: scenario.stack.clone(),
            python,
            now: Time::ZERO,
            world: World::default(),
            outbox: VecDeque::new(),
            has_given_up: false,
            nodes: Nodes::new(seed),
            rounds: Rounds::new(seed),
            identities: BTreeMap::new(),
            autoscalers: BTreeMap::new(),
            kubelets,
            session,
            plane,
        };
        let hosts = scenario.fleet.hosts().count();
        run.wait_to_see("the nodes ready", |world| {
            world.nodes().filter(|node| node.is_whole()).count() == hosts
        })?;
        // How the nodes came up is no part of the scenario.
        run.outbox = run
            .world
            .nodes()
            .map(|node| Observation { at: Time::ZERO, change: Change::Node(node.clone()) })
            .collect();
        Ok(run)
    }

    fn publish(&mut self, change: Change) {
        if !self.world.is_news(&change) {
            return;
        }
        if let Change::Pod(pod) = &change {
            let address = self.kubelets.address_of(&pod.name).to_string();
            self.identities.insert(
                pod.name.clone(),
                Identity {
                    group: pod.ray_group().into(),
                    address,
                    is_head: pod.worker().is_none(),
                },
            );
        }
        self.has_given_up &= matches!(change, Change::Round(_));
        self.nodes.observe(self.now, &self.world, &change);
        self.rounds.observe(self.now, &change);
        self.world.apply(&change);
        self.outbox.push_back(Observation { at: self.now, change });
    }

    /// Takes in one change from the API server, if there is one within `real_time`.
    fn receive(&mut self, real_time: Duration) -> Result<bool, Error> {
        let observation = self.session.observe(self.session.now() + real_time);
        // If a process has died, that is the cause of any error, and of any silence.
        self.plane.check()?;
        Ok(observation?.map(|observation| self.publish(observation.change)).is_some())
    }

    fn wait_to_see(&mut self, what: &str, is_seen: impl Fn(&World) -> bool) -> Result<(), Error> {
        while !is_seen(&self.world) {
            if !self.receive(API_PATIENCE)? {
                return Err(Error::Environment(format!("the API server did not show {what}")));
            }
        }
        Ok(())
    }

    fn carry_out_effects(&mut self) -> Result<(), Error> {
        for effect in self.nodes.effects() {
            let namespace = self.session.namespace();
            match effect {
                Effect::Status(name, status) => {
                    patiently("report on a pod", self.kubelets.report(namespace, &name, &status))?;
                    self.wait_to_see("a pod's status", |world| {
                        world.pod(&name).is_none_or(|pod| {
                            if status == Status::Ready {
                                pod.ready
                            } else {
                                pod.phase != Phase::Pending
                            }
                        })
                    })?;
                }
                Effect::Remove(name) => {
                    patiently("remove a pod", self.kubelets.remove(namespace, &name))?;
                    self.wait_to_see("a pod gone", |world| world.pod(&name).is_none())?;
                }
                Effect::Observed(change) => self.publish(change),
                Effect::HeadUp { cluster } => self.rounds.start(self.now, &cluster),
                Effect::HeadDown { cluster } => _ = self.autoscalers.remove(&cluster),
            }
        }
        Ok(())
    }

    fn autoscale(&mut self, name: &Name) -> Result<(), Error> {
        let (Some(cluster), Some(head), Some(gcs)) =
            (self.world.cluster(name), self.world.head(name), self.nodes.gcs(name))
        else {
            return Ok(());
        };
        let Some(options) = &cluster.autoscaling else { return Ok(()) };
        let is_v2 = options
            .version
            .map_or(self.stack.ray.defaults_to_v2(), |version| version == AutoscalerVersion::V2);
        let running = self.autoscalers.remove(name);
        let server = running
            .as_ref()
            .map_or_else(|| Server::new(is_v2), |autoscaler| autoscaler.gcs.clone());
        server.begin_round(self.now, gcs, &self.identities);

        let (autoscaler, asked) = patiently("see the autoscaler finish a round", async {
            let sidecar = Sidecar {
                python: &self.python,
                namespace: self.session.namespace(),
                cluster: name,
                head: &head.name,
                env: &options.env,
            };
            let mut autoscaler = match running {
                Some(autoscaler) => autoscaler,
                None => Autoscaler::start(self.now, self.plane, &sidecar, server).await?,
            };
            let asked = autoscaler.round(self.now).await?;
            self.session.catch_up_with(name).await?;
            Ok((autoscaler, asked))
        })?;

        let times_out = |(pod, raylet): (&Name, &Raylet)| {
            let (_, group) = self.world.group(&self.world.pod(pod)?.worker()?.group)?;
            Some(raylet.idle_since()? + group.idle_timeout).filter(|&deadline| deadline >= self.now)
        };
        let deadline = || gcs.nodes().filter_map(times_out).chain([self.now + LONGEST_NAP]).min();
        self.rounds.finish(self.now, name, cluster.round_interval(), true, deadline);

        self.nodes.stop_ray(self.now, name, &asked.stop);
        self.carry_out_effects()?;
        while self.receive(Duration::ZERO)? {}
        if asked.reported {
            self.publish(Change::Round(name.clone()));
        } else if let Some(note) = autoscaler
            .last_error()
            .map(|error| format!("a round of the autoscaler failed: {error}"))
            && !self.traits.notes.contains(&note)
        {
            self.traits.notes.push(note);
        }
        self.autoscalers.insert(name.clone(), autoscaler);
        Ok(())
    }
}

impl Driver for Run<'_> {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn now(&self) -> Time {
        self.now
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        match action {
            Action::Apply(_) | Action::Scale(..) => self.session.act(action)?,
            Action::CreateActors(set) => self.nodes.create_actors(self.now, set),
            Action::KillActors(names) => self.nodes.kill_actors(self.now, names),
        }
        self.carry_out_effects()
    }

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        while self.outbox.is_empty() {
            let must_wait = !self.has_given_up
                && pace::controllers_are_busy(&self.world, self.stack.multi_host_indexing());
            if !self.receive(if must_wait { GRACE } else { Duration::ZERO })? {
                self.has_given_up |= must_wait;
                let (nodes, round) = (self.nodes.next_due(), self.rounds.next_due());
                let Some(at) = nodes.into_iter().chain(round).min().filter(|&at| at <= deadline)
                else {
                    self.now = self.now.max(deadline);
                    break;
                };
                self.now = at;
                match nodes == Some(at) {
                    true => self.nodes.advance(&self.world),
                    false => {
                        self.rounds.begin().map_or(Ok(()), |cluster| self.autoscale(&cluster))?
                    }
                }
            }
            self.carry_out_effects()?;
        }
        Ok(self.outbox.pop_front())
    }
}

fn parts(own: &Tools, stack: &Stack) -> Parts {
    let which = |own: &Option<PathBuf>, pinned: &str| {
        own.as_ref().map_or_else(|| pinned.into(), |path| format!("({})", path.display()))
    };
    Parts {
        real: vec![
            format!("the control plane of Kubernetes {}", which(&own.bin_dir, tools::KUBERNETES)),
            format!("KubeRay {}", which(&own.operator, Stack::KUBERAY)),
            format!("the autoscaler of Ray {}", which(&own.python, stack.ray.as_str())),
        ],
        fake: ["nodes", "containers", "Ray's GCS and raylets", "GKE's admission", "the clock"]
            .map(String::from)
            .into(),
    }
}
