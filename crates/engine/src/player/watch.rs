//! A watch judges the invariants on a cluster that something else drives, such as a test suite.

use std::{collections::BTreeMap, time::Duration};

use chipless_core::{
    action::Script,
    driver::{Driver, Error},
    observation::{Change, Phase, World},
    units::{Name, Time},
};

use super::{
    hints,
    monitor::{Detail, Monitor, Stop},
};
use crate::{invariants::InvariantChecker, report::Outcome, scenario::KnownFailure};

/// One call of [`Watch::tick`] observes for this long.
const TICK: Duration = Duration::from_millis(200);

pub struct Watch<'a> {
    monitor: Monitor<'a>,
    /// This holds the first failure, or the error that ended the observations.
    result: Result<(), Stop>,
    /// These pods have found no node, each for the given reason.
    unscheduled: BTreeMap<Name, String>,
}

/// Returns the current state of the cluster.
pub fn current_world(driver: &mut dyn Driver) -> Result<World, Error> {
    let mut world = World::default();
    let now = driver.now();
    while let Some(observation) = driver.observe(now)? {
        world.apply(&observation.change);
    }
    Ok(world)
}

impl<'a> Watch<'a> {
    pub fn start(mut driver: Box<dyn Driver>, known: &'a [KnownFailure]) -> Result<Self, Error> {
        let world = current_world(driver.as_mut())?;
        let checker = InvariantChecker::watching(driver.info().lag, &world);
        let mut monitor = Monitor::new(driver, world, checker, known);
        monitor.detail = Detail::Chart;
        Ok(Self { monitor, result: Ok(()), unscheduled: BTreeMap::new() })
    }

    /// Tells the watch of a script that the cluster has, for [`Self::unused_scripts`].
    pub fn add_script(&mut self, script: &Script) {
        self.monitor.unused_scripts.add(script, None);
    }

    pub fn unused_scripts(&self) -> impl Iterator<Item = &Script> {
        self.monitor.unused_scripts.iter().map(|(script, _)| script)
    }

    /// Observes for a moment. A failure is kept for later, and an error ends the watch.
    pub fn tick(&mut self) -> Result<(), Error> {
        let deadline = self.monitor.driver.now() + TICK;
        loop {
            let judged = match self.monitor.observe_next(deadline) {
                Ok(Some(change)) => {
                    self.note_scheduling(&change);
                    continue;
                }
                Ok(None) => self.judge_if_settled(),
                Err(Stop::Backend(error)) => return Err(error),
                Err(failed) => Err(failed),
            };
            if self.result.is_ok() {
                self.result = judged;
            }
            return Ok(());
        }
    }

    pub fn now(&self) -> Time {
        self.monitor.driver.now()
    }

    pub fn has_failed(&self) -> bool {
        self.result.is_err()
    }

    /// Returns the pods that never got a node, grouped by the reason.
    pub fn never_scheduled(&self) -> BTreeMap<&str, Vec<&Name>> {
        let mut pods = BTreeMap::<_, Vec<_>>::new();
        for (pod, why) in &self.unscheduled {
            pods.entry(why.as_str()).or_default().push(pod);
        }
        pods
    }

    /// Fills in `outcome`. `interruption` is the error that cut the observations short, if any did.
    pub fn finish(mut self, interruption: Option<Error>, outcome: &mut Outcome) {
        if self.result.is_ok()
            && let Some(error) = interruption
        {
            self.result = Err(error.into());
        }
        let result = self
            .monitor
            .conclude(self.result)
            .and_then(|()| self.monitor.check_something_was_judged());
        self.monitor.write_outcome(result, outcome);
    }

    fn note_scheduling(&mut self, change: &Change) {
        match change {
            Change::Pod(pod) if pod.node.is_some() => {
                self.unscheduled.remove(&pod.name);
            }
            Change::Pod(pod) if pod.phase == Phase::Unschedulable && pod.is_workload() => {
                self.unscheduled
                    .insert(pod.name.clone(), hints::why_pending(&self.monitor.world, pod));
            }
            _ => {}
        }
    }

    fn judge_if_settled(&mut self) -> Result<(), Stop> {
        let monitor = &mut self.monitor;
        let now = monitor.driver.now();
        let is_settled = monitor.settle_tracker.not_settled(&monitor.world, now).is_none();
        if is_settled && monitor.can_judge(now, monitor.confirmation_time()) {
            monitor.judge_settled()?;
        }
        Ok(())
    }
}
