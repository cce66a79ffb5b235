//! A [`ClusterCache`] holds the last observed state of a cluster. It passes each change on to the
//! fakes, and queues it for the engine.

use std::{cell::Cell, collections::VecDeque, rc::Rc, time::Duration};

use chipless_core::{
    action::Action,
    driver::{Error, Evidence},
    observation::{Change, Observation, World},
    units::{Name, Time},
};
use chipless_fakes::{Deletion, Fakes};

use super::{API_TIMEOUT, ClusterConnection, Containers, block_on_with_timeout, evidence, writes};
use crate::runtime;

/// The clock that a run's times are on.
pub enum Clock {
    Real,
    /// The cluster's processes share this time, which only chipless moves.
    Shared(Rc<Cell<Time>>),
}

pub struct ClusterCache {
    pub world: World,
    pub fakes: Fakes,
    /// The observations that the engine has not yet taken.
    pub pending: VecDeque<Observation>,
    pub clock: Clock,
    /// The time of the last observation. No later one gets an earlier time.
    latest: Time,
    pub connection: ClusterConnection,
}

impl ClusterCache {
    pub fn new(connection: ClusterConnection, fakes: Fakes, clock: Clock) -> Self {
        Self {
            world: World::default(),
            fakes,
            pending: VecDeque::new(),
            clock,
            latest: Time::ZERO,
            connection,
        }
    }

    pub fn now(&self) -> Time {
        match &self.clock {
            Clock::Real => self.connection.now(),
            Clock::Shared(now) => now.get(),
        }
    }

    pub fn publish(&mut self, change: Change) {
        self.record(Observation { at: self.now(), change });
    }

    /// Takes the changes that have arrived, and returns whether the engine has any to read.
    pub fn receive_arrived(&mut self) -> Result<bool, Error> {
        for observation in self.connection.take_arrived()? {
            self.record(observation);
        }
        Ok(!self.pending.is_empty())
    }

    /// Replaces the history so far with one snapshot, at the start of the clock.
    pub fn forget_history(&mut self) {
        self.latest = Time::ZERO;
        let at_the_start = |change| Observation { at: Time::ZERO, change };
        self.pending = self.world.snapshot().map(at_the_start).collect();
    }

    /// Waits until `deadline` on the connection's real clock, and returns whether a change came.
    pub fn receive_by(&mut self, deadline: Time) -> Result<bool, Error> {
        let Some(observation) = self.connection.observe(deadline)? else { return Ok(false) };
        self.record(observation);
        Ok(true)
    }

    pub fn wait_to_see(
        &mut self,
        what: &str,
        mut is_seen: impl FnMut(&World) -> bool,
    ) -> Result<(), Error> {
        let deadline = self.connection.now() + API_TIMEOUT;
        while !is_seen(&self.world) {
            if !self.receive_by(deadline)? {
                return Err(Error::Environment(format!("the API server did not show {what}")));
            }
        }
        Ok(())
    }

    pub fn act(&mut self, action: &Action) -> Result<(), Error> {
        self.fakes.act(self.now(), &self.world, action);
        block_on_with_timeout("carry out the step", self.connection.write(action))
    }

    /// Gathers evidence, or none if that fails, because the run already has its verdict.
    pub fn evidence(&self, containers: Containers) -> Evidence {
        let gathering = runtime::within(
            Duration::from_secs(30),
            "gather evidence",
            evidence::gather(&self.connection, containers),
        );
        runtime::block_on(gathering).unwrap_or_default()
    }

    pub fn delete_pod(&mut self, pod: &Name, how: Deletion) -> Result<(), Error> {
        let (namespace, name) = self.connection.scope.split(pod);
        block_on_with_timeout(
            "delete a pod",
            writes::delete_pod(&self.connection.client, namespace, name, how),
        )?;
        self.wait_to_see("a pod's deletion", |world| {
            world.pods.get(pod).is_none_or(|pod| pod.terminating && how != Deletion::Immediate)
        })
    }

    fn record(&mut self, Observation { at, change }: Observation) {
        if self.world.is_news(&change) {
            self.fakes.observe(self.now(), &self.world, &change);
            self.world.apply(&change);
            let at = match &self.clock {
                Clock::Real => at,
                Clock::Shared(now) => now.get(),
            };
            self.latest = self.latest.max(at);
            self.pending.push_back(Observation { at: self.latest, change });
        }
    }
}
