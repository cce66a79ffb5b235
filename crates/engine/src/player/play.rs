//! Plays a scenario against a driver, either all at once or step by step.

use std::{iter::Zip, ops::RangeFrom, slice};

use chipless_core::{
    driver::{BackendName, Driver},
    observation::World,
    units::Time,
};

use super::{
    monitor::{Detail, Monitor, Stop},
    steps,
    steps::StepResult,
};
use crate::{
    backend::Backend,
    coverage,
    invariants::InvariantChecker,
    report::Outcome,
    scenario::{Scenario, Step},
};

/// Plays one scenario from start to finish.
pub fn play(scenario: &Scenario, backend: &mut dyn Backend, seed: u64) -> Outcome {
    play_in_detail(scenario, backend, seed, Detail::Timeline)
}

pub fn play_in_detail(
    scenario: &Scenario,
    backend: &mut dyn Backend,
    seed: u64,
    detail: Detail,
) -> Outcome {
    let mut outcome = Outcome::new(scenario, backend.name(), seed);
    match backend.start(scenario, seed) {
        Ok(driver) => {
            let mut play = Play::new(scenario, driver, outcome);
            play.monitor.detail = detail;
            outcome = play.finish();
        }
        Err(error) => outcome.end_with(&error),
    }
    if outcome.is_an_undeclared_skip() {
        let advice = coverage::advice(scenario, BackendName::named(outcome.backend));
        outcome.reason = outcome.reason.map(|why| format!("{why}\n{advice}"));
    }
    outcome
}

/// A scenario that is being played.
pub struct Play<'a> {
    scenario: &'a Scenario,
    monitor: Monitor<'a>,
    steps: Zip<RangeFrom<usize>, slice::Iter<'a, Step>>,
    result: Result<(), Stop>,
    outcome: Outcome,
}

impl<'a> Play<'a> {
    pub fn new(scenario: &'a Scenario, driver: Box<dyn Driver + 'a>, outcome: Outcome) -> Self {
        let checker = InvariantChecker::new(driver.info().lag, &scenario.custom_invariants);
        let monitor = Monitor::new(driver, World::default(), checker, &scenario.known_failures);
        Self { scenario, monitor, steps: (1..).zip(&scenario.steps), result: Ok(()), outcome }
    }

    /// Plays the next step and returns it, unless the run has ended.
    pub fn step(&mut self) -> Option<&'a Step> {
        let (number, step) = self.steps.next().filter(|_| self.result.is_ok())?;
        let taken = steps::take(&mut self.monitor, number, step);
        if !matches!(taken, Ok(StepResult::NothingToActOn)) {
            self.outcome.steps_taken.push(number);
        }
        self.result = taken.and_then(|_| self.monitor.catch_up());
        Some(step)
    }

    pub fn world(&self) -> &World {
        &self.monitor.world
    }

    pub fn now(&self) -> Time {
        self.monitor.driver.now()
    }

    pub fn finish(self) -> Outcome {
        let refusal = self.scenario.groups_gke_would_refuse().next();
        self.finish_with(|monitor| match refusal {
            Some(refusal) if !monitor.has_seen_a_known_failure() => {
                Err(monitor.fail_directly("a cluster that GKE admits".into(), refusal))
            }
            _ => monitor
                .check_scripts_were_used()
                .and_then(|()| monitor.check_something_was_judged()),
        })
    }

    /// Finishes a run that need not judge anything, because the caller inspects the world itself.
    pub fn finish_without_requiring_a_check(self) -> Outcome {
        self.finish_with(|_| Ok(()))
    }

    fn finish_with(mut self, last_check: impl FnOnce(&Monitor<'_>) -> Result<(), Stop>) -> Outcome {
        while self.step().is_some() {}
        let result = self.monitor.conclude(self.result).and_then(|()| last_check(&self.monitor));
        self.monitor.write_outcome(result, &mut self.outcome);
        self.outcome
    }
}
