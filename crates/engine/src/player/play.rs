//! Plays a scenario's steps against a driver.

use std::{iter::Zip, ops::RangeFrom, slice, time::Duration};

use chipless_core::{
    action::{Action, Intervention},
    driver::{BackendName, Driver, WaitFor},
    observation::World,
    units::{HumanDuration, Name, Time},
};

use super::{
    monitor::{Monitor, Stop},
    settle_tracker::NotSettled,
};
use crate::{
    backend::Backend,
    coverage,
    invariants::InvariantChecker,
    report::{Outcome, StepRef},
    scenario::{Condition, Scenario, Step, Verb},
    timeline::Event,
};

/// Plays one scenario from start to finish.
pub fn play(scenario: &Scenario, backend: &mut dyn Backend, seed: u64) -> Outcome {
    let mut outcome = Outcome::new(scenario, backend.name(), seed);
    match backend.start(scenario, seed) {
        Ok(driver) => outcome = Play::new(scenario, driver, outcome).finish(),
        Err(error) => outcome.end_with(&error),
    }
    if outcome.is_an_undeclared_skip() {
        let advice = coverage::advice(scenario, BackendName::named(outcome.backend));
        outcome.reason = outcome.reason.map(|why| format!("{why}\n{advice}"));
    }
    outcome
}

/// A scenario under way.
pub struct Play<'a> {
    scenario: &'a Scenario,
    monitor: Monitor<'a>,
    steps: Zip<RangeFrom<usize>, slice::Iter<'a, Step>>,
    ending: Result<(), Stop>,
    outcome: Outcome,
}

impl<'a> Play<'a> {
    pub fn new(scenario: &'a Scenario, driver: Box<dyn Driver + 'a>, outcome: Outcome) -> Self {
        let checker = InvariantChecker::new(driver.info().lag, scenario.rules.clone());
        let monitor = Monitor::new(driver, World::default(), checker, &scenario.known_failures);
        Self { scenario, monitor, steps: (1..).zip(&scenario.steps), ending: Ok(()), outcome }
    }

    /// Plays the next step and returns it, unless the run has ended.
    pub fn step(&mut self) -> Option<&'a Step> {
        let (number, step) = self.steps.next().filter(|_| self.ending.is_ok())?;
        let taken = self.monitor.take(number, step);
        if !matches!(taken, Ok(Taken::PassedOver)) {
            self.outcome.steps_taken.push(number);
        }
        self.ending = taken.and_then(|_| self.monitor.pass(Duration::ZERO));
        Some(step)
    }

    pub fn world(&self) -> &World {
        &self.monitor.world
    }

    pub fn now(&self) -> Time {
        self.monitor.driver.now()
    }

    pub fn finish(self) -> Outcome {
        let refusal = self.scenario.refusals().next();
        self.finish_with(|monitor| match refusal {
            Some(refusal) if !monitor.has_known_failures() => {
                Err(monitor.fail_at_the_end("a cluster that GKE admits".into(), refusal))
            }
            _ => monitor.check_it_was_a_test(),
        })
    }

    /// For a caller that judges the world itself, so that the steps need not.
    pub fn finish_unjudged(self) -> Outcome {
        self.finish_with(|_| Ok(()))
    }

    fn finish_with(mut self, last_check: impl FnOnce(&Monitor<'_>) -> Result<(), Stop>) -> Outcome {
        while self.step().is_some() {}
        let ending = self.monitor.conclude(self.ending).and_then(|()| last_check(&self.monitor));
        self.monitor.report(ending, &mut self.outcome);
        self.outcome
    }
}

enum Taken {
    Done,
    /// It is optional, and found nothing to act on.
    PassedOver,
}

impl Monitor<'_> {
    fn take(&mut self, number: usize, step: &Step) -> Result<Taken, Stop> {
        self.pass(Duration::ZERO)?;
        let reference = StepRef { number, line: step.place.line(), text: step.text.clone() };
        match &step.verb {
            Verb::Act(Action::Script(pods, _)) => {
                self.unused_scripts.add(pods, (!step.is_optional).then(|| reference.clone()))
            }
            Verb::Expect { .. } | Verb::Hold { .. } => self.has_checked = true,
            _ => {}
        }
        self.begin(reference);
        self.wait_for = match step.verb {
            Verb::Act(_) | Verb::Deferred(_) | Verb::Expect { .. } => WaitFor::Condition,
            Verb::Hold { .. } | Verb::Wait(_) | Verb::Settle { .. } => WaitFor::Time,
        };
        let done = match &step.verb {
            Verb::Act(action) => self.act(action),
            Verb::Deferred(deferred) => match deferred.resolve(&self.world) {
                Ok(actions) => actions.iter().try_for_each(|action| self.act(action)),
                Err(seen) if step.is_optional => {
                    self.log(self.driver.now(), Event::StepPassedOver(seen));
                    return Ok(Taken::PassedOver);
                }
                Err(seen) => {
                    Err(self.fail("something for the step to act on".into(), seen, Vec::new()))
                }
            },
            Verb::Expect { condition, within } => {
                let within = self.or_default(*within);
                match self.watch(within, |monitor| condition.holds_in(&monitor.world))? {
                    true => Ok(()),
                    false => {
                        Err(self.unmet(condition, &format!("within {}", HumanDuration(within))))
                    }
                }
            }
            Verb::Hold { condition, duration } => self.hold(condition, *duration),
            Verb::Wait(duration) => self.pass(*duration),
            Verb::Settle { within } => self.settle(self.or_default(*within)),
        };
        done.map(|()| Taken::Done)
    }

    fn act(&mut self, action: &Action) -> Result<(), Stop> {
        match action {
            Action::Ray(action) => {
                action.cluster().map_or(Ok(()), |cluster| self.wait_for_head(cluster))?
            }
            Action::Intervene(Intervention::DeletePods { names, .. }) => self.checker.excuse(names),
            _ => {}
        }
        self.driver.act(action)?;
        self.settle_tracker.acted_at(self.driver.now());
        Ok(())
    }

    fn hold(&mut self, condition: &Condition, duration: Duration) -> Result<(), Stop> {
        let mut has_held = false;
        let is_broken = self.watch(duration, |Monitor { world, .. }| {
            let holds = condition.holds_in(world);
            has_held |= holds;
            !holds && !condition.lacks_objects_in(world)
        })?;
        match is_broken || !has_held {
            true => Err(self.unmet(condition, &format!("for {}", HumanDuration(duration)))),
            false => Ok(()),
        }
    }

    fn wait_for_head(&mut self, cluster: &Name) -> Result<(), Stop> {
        let default_timeout = self.or_default(None);
        if self.watch(default_timeout, |monitor| {
            monitor.settle_tracker.is_up(&monitor.world, cluster)
        })? {
            return Ok(());
        }
        let expected = format!(
            "the head of {cluster}, and any autoscaler, to run within {}",
            HumanDuration(default_timeout)
        );
        let seen = match self.world.ray.cluster(cluster) {
            Some(cluster) if cluster.suspended => "the cluster is suspended",
            Some(_) => "it is not running",
            None => "there is no such cluster",
        };
        Err(self.fail(expected, seen.into(), vec![cluster.clone()]))
    }

    fn settle(&mut self, within: Duration) -> Result<(), Stop> {
        let deadline = self.driver.now() + within;
        loop {
            let (now, sure) = (self.driver.now(), self.sure_from().min(deadline));
            match self.settle_tracker.not_settled(&self.world, now) {
                None if now >= sure || self.checker.would_pass(&self.world, now) => break,
                None => self.next(sure)?,
                // An actor that has not started by now is not starting, and an invariant says so.
                Some(NotSettled::AllocationStarting(_))
                    if now >= deadline && !self.checker.would_pass(&self.world, now) =>
                {
                    break;
                }
                Some(not_settled) if now >= deadline => {
                    let objects = not_settled.object().into_iter().cloned().collect();
                    let expected =
                        format!("the cluster to settle within {}", HumanDuration(within));
                    return Err(self.fail(expected, not_settled.to_string(), objects));
                }
                Some(NotSettled::TooSoon(until)) => self.next(until.min(deadline))?,
                Some(_) => self.next(deadline)?,
            };
            // Half of a batch of changes can look like rest.
            self.pass(Duration::ZERO)?;
        }
        self.judge_settled()
    }

    fn unmet(&mut self, condition: &Condition, when: &str) -> Stop {
        let (seen, objects) = condition.seen_in(&self.world);
        self.fail(format!("{condition}, {when}"), seen, objects)
    }

    fn or_default(&self, within: Option<Duration>) -> Duration {
        within.unwrap_or(self.driver.info().default_timeout)
    }
}
