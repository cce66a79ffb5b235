//! Joins a session to the fakes: it shows them each change, and writes back what they do.

use std::{collections::VecDeque, time::Duration};

use chipless_core::{
    action::Action,
    driver::{Error, Evidence},
    observation::{Change, Observation, World},
    units::{Name, Time},
};
use chipless_fakes::{Deletion, Fakes};

use super::{API_TIMEOUT, Containers, Session, block_on_with_timeout, evidence, writes};
use crate::runtime;

pub struct Mirror {
    pub world: World,
    pub fakes: Fakes,
    /// What is yet to be handed to the engine.
    pub outbox: VecDeque<Observation>,
    /// The scenario's time, if that is not the real one.
    pub own_clock: Option<Time>,
    latest: Time,
    pub session: Session,
}

impl Mirror {
    pub fn new(session: Session, fakes: Fakes, own_clock: Option<Time>) -> Self {
        Self {
            world: World::default(),
            fakes,
            outbox: VecDeque::new(),
            own_clock,
            latest: Time::ZERO,
            session,
        }
    }

    pub fn now(&self) -> Time {
        self.own_clock.unwrap_or_else(|| self.session.now())
    }

    pub fn publish(&mut self, change: Change) {
        self.take_in(Observation { at: self.now(), change });
    }

    /// Takes in one change, if there is one within `real_time`.
    pub fn receive(&mut self, real_time: Duration) -> Result<bool, Error> {
        self.receive_by(self.session.now() + real_time)
    }

    /// The same, for a deadline on the session's clock.
    pub fn receive_by(&mut self, deadline: Time) -> Result<bool, Error> {
        Ok(self.session.observe(deadline)?.map(|observation| self.take_in(observation)).is_some())
    }

    pub fn wait_to_see(
        &mut self,
        what: &str,
        mut is_seen: impl FnMut(&World) -> bool,
    ) -> Result<(), Error> {
        let deadline = self.session.now() + API_TIMEOUT;
        while !is_seen(&self.world) {
            if !self.receive_by(deadline)? {
                return Err(Error::Environment(format!("the API server did not show {what}")));
            }
        }
        Ok(())
    }

    pub fn act(&mut self, action: &Action) -> Result<(), Error> {
        self.fakes.act(self.now(), &self.world, action);
        block_on_with_timeout("carry out the step", self.session.write(action))
    }

    pub fn evidence(&self, containers: Containers) -> Evidence {
        let gathering = runtime::within(
            Duration::from_secs(30),
            "gather evidence",
            evidence::gather(&self.session, containers),
        );
        runtime::block_on(gathering).unwrap_or_default()
    }

    pub fn delete_pod(&mut self, pod: &Name, how: Deletion) -> Result<(), Error> {
        let (namespace, name) = self.session.scope.split(pod);
        block_on_with_timeout(
            "delete a pod",
            writes::delete_pod(&self.session.client, namespace, name, how),
        )?;
        self.wait_to_see("a pod's deletion", |world| {
            world.pods.get(pod).is_none_or(|pod| pod.terminating && how != Deletion::Immediate)
        })
    }

    fn take_in(&mut self, Observation { at, change }: Observation) {
        if self.world.is_news(&change) {
            self.fakes.observe(self.now(), &self.world, &change);
            self.world.apply(&change);
            self.latest = self.latest.max(self.own_clock.unwrap_or(at));
            self.outbox.push_back(Observation { at: self.latest, change });
        }
    }
}
