//! The driver for hollow nodes. In a scenario, its clock stands still while anything real is at
//! work, and then jumps.

use std::time::Duration;

use itertools::Itertools;
use kube::Client;

use super::{
    control_plane::ControlPlane,
    kubelets::Kubelets,
    pace::Pace,
    sidecars::{Sidecars, Turn},
};
use crate::{
    backend::{
        Driver, Error, Evidence, Traits,
        kubernetes::{Containers, Mirror, Namespace, Outlook, Session, patiently},
    },
    fake::{Effect, Fakes, Machines},
    fleet::{FaultKind, Fleet, Node},
    observation::{Change, Observation, Pod},
    scenario::{Action, Scenario},
    units::{Name, Time},
};

/// How often a long wait looks whether a process has died.
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub struct Run<'a> {
    traits: Traits,
    pace: Pace,
    kubelets: Kubelets,
    mirror: Mirror,
    /// Absent where the nodes have joined a cluster of someone else's.
    own: Option<(&'a mut ControlPlane, Sidecars)>,
}

impl<'a> Run<'a> {
    /// In a namespace of its own, with time skipped.
    pub fn of_scenario(
        plane: &'a mut ControlPlane,
        sidecars: Sidecars,
        traits: Traits,
        scenario: &Scenario,
        seed: u64,
    ) -> Result<Self, Error> {
        let (fleet, pace) = (&scenario.fleet, Pace::of(scenario));
        let kubelets =
            patiently("register the nodes", Kubelets::replace_all(&plane.dock.client, fleet))?;
        let kinds = scenario.queried_kinds().into_iter().chain(pace.needs()).collect();
        let namespace = Namespace::create(&plane.dock.client, &scenario.name, Containers::None)?;
        let outlook = Outlook { fleet: fleet.clone(), kinds, ..Outlook::default() };
        let session = Session::start(&plane.dock.client, outlook, Some(namespace))?;
        let mirror =
            Mirror::new(session, Fakes::new(fleet, Machines::Fake, seed), Some(Time::ZERO));
        Self { traits, pace, kubelets, mirror, own: Some((plane, sidecars)) }.once_up()
    }

    /// For every namespace, on the real clock.
    pub fn kept(
        client: &Client,
        kubelets: Kubelets,
        own: Option<(&'a mut ControlPlane, Sidecars)>,
        traits: Traits,
        fleet: &Fleet,
    ) -> Result<Self, Error> {
        let outlook = Outlook {
            fleet: fleet.clone(),
            node_selector: kubelets.selector(),
            ..Outlook::default()
        };
        let mirror = Mirror::new(
            Session::start(client, outlook, None)?,
            Fakes::new(fleet, Machines::Fake, 0),
            None,
        );
        Self { traits, pace: Pace::default(), kubelets, mirror, own }.once_up()
    }

    /// How the nodes came up is no part of what is observed.
    fn once_up(mut self) -> Result<Self, Error> {
        let mut awaited = self.kubelets.names();
        self.mirror.wait_to_see("the nodes ready", |world| {
            let is_up = |name: &mut Name| world.node(name).is_some_and(|node| node.is_whole());
            while awaited.pop_if(is_up).is_some() {}
            awaited.is_empty()
        })?;
        let at = self.mirror.now();
        self.mirror.outbox =
            self.mirror.world.snapshot().map(|change| Observation { at, change }).collect();
        Ok(self)
    }

    fn carry_out_effects(&mut self) -> Result<(), Error> {
        while let Some(effect) = self.mirror.next_effect()? {
            match effect {
                Effect::Node(node) => self.set_node(&node)?,
                Effect::RemoveNode(name) => {
                    patiently("remove a node", self.kubelets.remove(&name))?;
                    self.mirror.wait_to_see("a node gone", |world| world.node(&name).is_none())?;
                }
                Effect::Status(name, status) => {
                    let Some(mut pod) = self.mirror.world.pod(&name).map(|pod| Pod::clone(pod))
                    else {
                        continue;
                    };
                    status.apply(&mut pod);
                    let place = self.mirror.session.scope.split(&name);
                    patiently("report on a pod", self.kubelets.report(place, &pod, &status))?;
                    let state = |pod: &Pod| (pod.phase, pod.ready, pod.restarts);
                    self.mirror.wait_to_see("a pod's status", |world| {
                        world.pod(&name).is_none_or(|seen| state(seen) == state(&pod))
                    })?;
                }
                Effect::HeadDown { cluster } => {
                    self.own.iter_mut().for_each(|(_, sidecars)| sidecars.stop(&cluster))
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn set_node(&mut self, node: &Node) -> Result<(), Error> {
        if let Some((plane, _)) = self.own.as_ref().filter(|_| node.host.pool.is_system()) {
            plane.pause_operator(node.plight.has(FaultKind::OperatorPaused))?;
        }
        patiently("report on a node", self.kubelets.set(node))?;
        let is_same = |seen: &Node| {
            (seen.ready, &seen.allocatable, &seen.plight)
                == (node.ready, &node.allocatable, &node.plight)
        };
        self.mirror.wait_to_see("a node's status", |world| {
            world.node(&node.name).is_some_and(|seen| is_same(seen))
        })
    }

    fn autoscale(&mut self, cluster: &Name) -> Result<(), Error> {
        let Some((_, sidecars)) = &mut self.own else { return Ok(()) };
        let Turn { asked, trouble } =
            match sidecars.turn(cluster, &mut self.mirror, &mut self.kubelets) {
                // On a cluster that is kept, one RayCluster's autoscaler is no reason to stop the rest.
                Err(Error::Environment(why)) if self.mirror.own_clock.is_none() => {
                    Turn { trouble: Some(why), ..Turn::default() }
                }
                turn => turn?,
            };
        self.mirror.fakes.nodes.stop_ray(self.mirror.now(), cluster, &asked.stop);
        self.carry_out_effects()?;
        while self.mirror.receive(Duration::ZERO)? {}
        if asked.reported {
            self.mirror.publish(Change::Round(cluster.clone()));
        }
        if let Some(note) = trouble.filter(|note| !self.traits.notes.contains(note)) {
            tracing::debug!("{note}");
            self.traits.notes.push(note);
        }
        Ok(())
    }

    /// Takes in a change, and returns false, or else brings the clock to `time`.
    fn reach(&mut self, time: Time, is_deadline: bool) -> Result<bool, Error> {
        let Some(now) = self.mirror.own_clock else { return Ok(!self.mirror.receive_by(time)?) };
        let wait = self.pace.wait_before(time.saturating_sub(now), is_deadline, &self.mirror.world);
        if self.mirror.receive(wait.min(CHECK_EVERY))? {
            return Ok(false);
        }
        self.pace.silence += wait.min(CHECK_EVERY);
        self.mirror.own_clock = Some(if wait <= CHECK_EVERY { now.max(time) } else { now });
        Ok(wait <= CHECK_EVERY)
    }

    /// If a process has died, that is the cause of any error, and of any silence.
    fn checked<T>(&mut self, result: Result<T, Error>) -> Result<T, Error> {
        self.own.iter_mut().try_for_each(|(plane, _)| plane.check())?;
        result
    }

    /// Returns whether there may be more to do before `deadline`.
    fn step(&mut self, deadline: Time) -> Result<bool, Error> {
        let due = self.mirror.fakes.next_due().filter(|&due| due <= deadline);
        if self.reach(due.unwrap_or(deadline), due.is_none())? {
            if due.is_none() {
                return Ok(false);
            }
            self.mirror
                .fakes
                .advance(&self.mirror.world)
                .map_or(Ok(()), |cluster| self.autoscale(&cluster))?;
        }
        self.carry_out_effects().map(|()| true)
    }
}

impl Driver for Run<'_> {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn now(&self) -> Time {
        self.mirror.now()
    }

    fn act(&mut self, action: &Action) -> Result<(), Error> {
        self.pace.silence = Duration::ZERO;
        let done = self.mirror.act(action).and_then(|()| self.carry_out_effects());
        self.checked(done)
    }

    fn observe(&mut self, deadline: Time) -> Result<Option<Observation>, Error> {
        while self.mirror.outbox.is_empty() {
            let goes_on = self.step(deadline);
            if !self.checked(goes_on)? {
                break;
            }
        }
        let next = self.mirror.outbox.pop_front();
        if next.as_ref().is_some_and(|next| !matches!(next.change, Change::Round(_))) {
            self.pace.silence = Duration::ZERO;
        }
        Ok(next)
    }

    fn evidence(&mut self) -> Evidence {
        let mut evidence = self.mirror.evidence(Containers::None);
        for (name, process) in self
            .own
            .iter()
            .flat_map(|(plane, sidecars)| plane.processes().chain(sidecars.processes()))
        {
            let log = process.log().lines().tail(Evidence::LINES).join("\n");
            evidence.files.push((format!("{name}.log"), log));
        }
        evidence
    }

    fn be_hopeful(&mut self, is_hopeful: bool) {
        self.pace.is_hopeful = is_hopeful;
    }
}

/// The control plane may serve another scenario.
impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.own.iter().for_each(|(plane, _)| _ = plane.pause_operator(false));
    }
}
