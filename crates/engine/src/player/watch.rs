//! The invariants alone, on a cluster that something else drives.

use std::{collections::BTreeMap, time::Duration};

use chipless_core::{
    driver::{Driver, Error, WaitFor},
    observation::{Change, Phase, World},
    units::{Name, Time},
};

use super::{
    hints,
    monitor::{Monitor, Stop},
};
use crate::{invariants::InvariantChecker, report::Outcome, scenario::KnownFailure};

/// How often it asks whether to go on.
const TICK: Duration = Duration::from_millis(200);

pub struct Watch<'a> {
    monitor: Monitor<'a>,
    /// The first failure, or what ended the observations.
    ending: Result<(), Stop>,
    /// Each pod that has found no node, and why.
    unscheduled: BTreeMap<Name, String>,
}

/// The cluster as a driver finds it.
pub fn present(driver: &mut dyn Driver) -> Result<World, Error> {
    let (mut world, now) = (World::default(), driver.now());
    while let Some(observation) = driver.observe(now, WaitFor::Time)? {
        world.apply(&observation.change);
    }
    Ok(world)
}

impl<'a> Watch<'a> {
    pub fn start(mut driver: Box<dyn Driver>, known: &'a [KnownFailure]) -> Result<Self, Error> {
        let world = present(driver.as_mut())?;
        let checker = InvariantChecker::watching(driver.info().lag, &world);
        Ok(Self {
            monitor: Monitor::new(driver, world, checker, known),
            ending: Ok(()),
            unscheduled: BTreeMap::new(),
        })
    }

    /// Observes for a moment, and goes on past failures. After an error, nothing more can be seen.
    pub fn tick(&mut self) -> Result<(), Error> {
        let deadline = self.monitor.driver.now() + TICK;
        loop {
            let judged = match self.monitor.next(deadline) {
                Ok(Some(change)) => {
                    self.note_scheduling(&change);
                    continue;
                }
                Ok(None) => self.judge_if_settled(),
                Err(Stop::Backend(error)) => return Err(error),
                Err(failed) => Err(failed),
            };
            if self.ending.is_ok() {
                self.ending = judged;
            }
            return Ok(());
        }
    }

    pub fn now(&self) -> Time {
        self.monitor.driver.now()
    }

    pub fn has_failed(&self) -> bool {
        self.ending.is_err()
    }

    /// For each reason, the pods that never got a node.
    pub fn never_scheduled(&self) -> BTreeMap<&str, Vec<&Name>> {
        let mut pods = BTreeMap::<_, Vec<_>>::new();
        self.unscheduled
            .iter()
            .for_each(|(pod, why)| pods.entry(why.as_str()).or_default().push(pod));
        pods
    }

    /// `gap` is what cut the observations short, if anything did.
    pub fn finish(mut self, gap: Option<Error>, outcome: &mut Outcome) {
        let ending = self.ending.and(gap.map_or(Ok(()), |error| Err(error.into())));
        let ending =
            self.monitor.conclude(ending).and_then(|()| self.monitor.check_it_was_a_test());
        self.monitor.report(ending, outcome);
    }

    fn note_scheduling(&mut self, change: &Change) {
        match change {
            Change::Pod(pod) if pod.node.is_some() => _ = self.unscheduled.remove(&pod.name),
            Change::Pod(pod) if pod.phase == Phase::Unschedulable && pod.is_workload() => {
                self.unscheduled
                    .insert(pod.name.clone(), hints::why_pending(&self.monitor.world, pod));
            }
            _ => {}
        }
    }

    fn judge_if_settled(&mut self) -> Result<(), Stop> {
        let Monitor { driver, world, checker, settle_tracker, .. } = &self.monitor;
        let now = driver.now();
        match settle_tracker.not_settled(world, now) {
            None if now >= self.monitor.sure_from() || checker.would_pass(world, now) => {
                self.monitor.judge_settled()
            }
            _ => Ok(()),
        }
    }
}
