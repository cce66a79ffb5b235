//! Plays a scenario's steps against a driver.

use std::{iter::Zip, ops::RangeFrom, slice, time::Duration};

use super::{
    quiet::Unrest,
    witness::{Stop, Witness},
};
use crate::{
    backend::{Backend, Driver},
    coverage,
    invariants::Judge,
    observation::World,
    report::{Outcome, StepRef},
    scenario::{Action, BackendName, Condition, Intervention, Scenario, Step, Verb},
    units::{Name, Span, Time},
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
    witness: Witness<'a>,
    steps: Zip<RangeFrom<usize>, slice::Iter<'a, Step>>,
    ending: Result<(), Stop>,
    outcome: Outcome,
}

impl<'a> Play<'a> {
    pub fn new(scenario: &'a Scenario, driver: Box<dyn Driver + 'a>, outcome: Outcome) -> Self {
        let judge = Judge::new(driver.traits().lag, scenario.rules.clone());
        let witness = Witness::new(driver, World::default(), judge, &scenario.known_failures);
        Self { scenario, witness, steps: (1..).zip(&scenario.steps), ending: Ok(()), outcome }
    }

    /// Plays the next step and returns it, unless the run has ended.
    pub fn step(&mut self) -> Option<&'a Step> {
        let (number, step) = self.steps.next().filter(|_| self.ending.is_ok())?;
        let taken = self.witness.take(number, step);
        if !matches!(taken, Ok(Taken::PassedOver)) {
            self.outcome.steps_taken.push(number);
        }
        self.ending = taken.and_then(|_| self.witness.pass(Duration::ZERO));
        Some(step)
    }

    pub fn world(&self) -> &World {
        &self.witness.world
    }

    pub fn now(&self) -> Time {
        self.witness.driver.now()
    }

    pub fn finish(self) -> Outcome {
        let refusal = self.scenario.refusals().next();
        self.finish_with(|witness| match refusal {
            Some(refusal) if !witness.has_known_failures() => {
                Err(witness.fail_at_the_end("a cluster that GKE admits".into(), refusal))
            }
            _ => witness.check_it_was_a_test(),
        })
    }

    /// For a caller that judges the world itself, so that the steps need not.
    pub fn finish_unjudged(self) -> Outcome {
        self.finish_with(|_| Ok(()))
    }

    fn finish_with(mut self, last_check: impl FnOnce(&Witness<'_>) -> Result<(), Stop>) -> Outcome {
        while self.step().is_some() {}
        let ending = self.witness.conclude(self.ending).and_then(|()| last_check(&self.witness));
        self.witness.report(ending, &mut self.outcome);
        self.outcome
    }
}

enum Taken {
    Done,
    /// It is optional, and found nothing to act on.
    PassedOver,
}

impl Witness<'_> {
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
        self.driver.be_hopeful(!matches!(
            step.verb,
            Verb::Hold { .. } | Verb::Wait(_) | Verb::Settle { .. }
        ));
        let done = match &step.verb {
            Verb::Act(action) => self.act(action),
            Verb::Aim(intent) => match intent.resolve(&self.world) {
                Ok(actions) => actions.iter().try_for_each(|action| self.act(action)),
                Err(seen) if step.is_optional => {
                    self.log(self.driver.now(), format!("the step is passed over: {seen}"));
                    return Ok(Taken::PassedOver);
                }
                Err(seen) => {
                    Err(self.fail("something for the step to act on".into(), seen, Vec::new()))
                }
            },
            Verb::Expect { condition, within } => {
                let within = self.or_default(*within);
                match self.watch(within, |witness| condition.holds_in(&witness.world))? {
                    true => Ok(()),
                    false => Err(self.unmet(condition, &format!("within {}", Span(within)))),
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
            Action::Intervene(Intervention::DeletePods { names, .. }) => self.judge.excuse(names),
            _ => {}
        }
        self.driver.act(action)?;
        self.quiet.acted_at(self.driver.now());
        Ok(())
    }

    fn hold(&mut self, condition: &Condition, duration: Duration) -> Result<(), Stop> {
        let mut has_held = false;
        let is_broken = self.watch(duration, |Witness { world, .. }| {
            let holds = condition.holds_in(world);
            has_held |= holds;
            !holds && !condition.lacks_objects_in(world)
        })?;
        match is_broken || !has_held {
            true => Err(self.unmet(condition, &format!("for {}", Span(duration)))),
            false => Ok(()),
        }
    }

    fn wait_for_head(&mut self, cluster: &Name) -> Result<(), Stop> {
        let patience = self.or_default(None);
        if self.watch(patience, |witness| witness.quiet.is_up(&witness.world, cluster))? {
            return Ok(());
        }
        let expected =
            format!("the head of {cluster}, and any autoscaler, to run within {}", Span(patience));
        let seen = match self.world.cluster(cluster) {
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
            match self.quiet.unrest(&self.world, now) {
                None if now >= sure || self.judge.would_pass(&self.world, now) => break,
                None => self.next(sure)?,
                // An actor that has not started by now is not starting, and an invariant says so.
                Some(Unrest::ClaimStarting(_))
                    if now >= deadline && !self.judge.would_pass(&self.world, now) =>
                {
                    break;
                }
                Some(unrest) if now >= deadline => {
                    let objects = unrest.object().into_iter().cloned().collect();
                    let expected = format!("the cluster to settle within {}", Span(within));
                    return Err(self.fail(expected, unrest.to_string(), objects));
                }
                Some(Unrest::TooSoon(until)) => self.next(until.min(deadline))?,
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
        within.unwrap_or(self.driver.traits().patience)
    }
}
